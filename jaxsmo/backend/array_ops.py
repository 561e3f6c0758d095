"""The array operations in which the eager driver and the traced one differ.

An algorithm takes its namespace from `get_namespace`. The eager driver runs it on NumPy arrays of
their true sizes. The traced driver runs it on JAX arrays of static sizes, so an index array may end
in `PADDING`. Reading at `PADDING` gives an arbitrary entry, and writing there does nothing.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

PADDING = -1
ALIGNMENT = 64  # bytes: JAX on a CPU reads a NumPy array with this alignment without copying it


def get_namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is a JAX array, and otherwise NumPy."""
    for array in arrays:
        if type(array) is not np.ndarray and isinstance(array, Array):
            return jnp
    return np


def is_traced(value: Any) -> bool:
    """Whether `value` is a tracer."""
    return isinstance(value, jax.core.Tracer)


def round_up(count: Any, size: int) -> Any:
    """The least multiple of `size` that is at least `count`."""
    return (count + size - 1) // size * size


def round_up_to_power_of_two(count: int) -> int:
    """The least power of two that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


def get_padded_size(count: int) -> int:
    """The padding rule of compiled programs: 8, multiples of 16, then eight sizes per doubling."""
    return 8 if count <= 8 else round_up(count, max(16, round_up_to_power_of_two(count) // 16))


def allocate_aligned(shape: tuple[int, ...], dtype: Any, zeroed: bool = True) -> np.ndarray:
    """A NumPy array with `ALIGNMENT`. A large one uses memory only where it is written."""
    byte_count = np.dtype(dtype).itemsize
    for size in shape:
        byte_count *= size
    memory = (np.zeros if zeroed else np.empty)(byte_count + ALIGNMENT, np.uint8)
    start = -memory.__array_interface__["data"][0] % ALIGNMENT
    return memory[start : start + byte_count].view(dtype).reshape(shape)


def copy_padded(array: Any, shape: tuple[int, ...], dtype: Any = None) -> np.ndarray:
    """An aligned array of `shape`: `array` at the start of each axis, and zeros elsewhere."""
    padded = allocate_aligned(shape, dtype or array.dtype)
    padded[*map(slice, array.shape)] = array
    return padded


def pad_to_multiple(array: Any, size: int, value: Any = 0) -> Any:
    """`array` with its last axis extended by `value` to a multiple of `size`."""
    if not (extra := -array.shape[-1] % size):
        return array
    xp = get_namespace(array)
    return xp.concatenate([array, xp.full((*array.shape[:-1], extra), value, array.dtype)], -1)


def take(array: Any, indices: Any, axis: int = -1) -> Any:
    """The entries of `array` at `indices` along `axis`."""
    if get_namespace(array, indices) is np:
        return array.take(indices, axis, mode="clip")
    key = (slice(None),) * (axis % array.ndim) + (indices,)
    return jnp.asarray(array).at[key].get(mode="clip", wrap_negative_indices=False)


def take_indices(array: Any, indices: Any) -> Any:
    """`take` from an index array, with `PADDING` wherever `indices` has it."""
    return get_namespace(array, indices).where(indices < 0, PADDING, take(array, indices))


def set_at(array: Any, indices: Any, values: Any) -> Any:
    """A copy of `array` with `values` at the distinct `indices` of its last axis."""
    if get_namespace(array, indices, values) is jnp:
        return array.at[..., indices].set(values, mode="drop", wrap_negative_indices=False)
    if len(indices) and indices[-1] < 0:
        count = np.count_nonzero(indices >= 0)
        indices, values = indices[:count], values[..., :count]
    array = array.copy()
    array[..., indices] = values
    return array


def add_at(array: Any, indices: Any, values: Any) -> Any:
    """A copy of the vector `array` with `values` added at `indices`, which may repeat."""
    if get_namespace(array, indices, values) is jnp:
        return array.at[indices].add(values, mode="drop", wrap_negative_indices=False)
    return array + np.bincount(indices + 1, values, len(array) + 1)[1:]


def select_indices(mask: Any, size: int | None = None) -> Any:
    """The indices at which the vector `mask` is true, in order; with `size`, exactly that many."""
    if get_namespace(mask) is np:
        indices = mask.nonzero()[0]
        if size is None:
            return indices
        return np.concatenate([indices[:size], np.full(max(size - len(indices), 0), PADDING)])
    ranks = jnp.where(mask, jnp.cumsum(mask, dtype=jnp.int32) - 1, PADDING)
    return set_at(jnp.full(size or len(mask), PADDING, jnp.int32), ranks, make_indices(len(mask)))


def select_distinct(queue: Any, size: int, bound: int) -> Any:
    """The first `size` distinct entries of `queue`, which are `PADDING` or below `bound`."""
    xp = get_namespace(queue)
    ranks, first = xp.arange(len(queue), dtype=np.int32), xp.full(bound + 1, len(queue), np.int32)
    if xp is np:
        first[queue[::-1]] = ranks[::-1]
    else:
        first = first.at[queue].min(ranks)
    return take_indices(queue, select_indices((first[queue] == ranks) & (queue >= 0), size))


def find_argmax(values: Any, axis: int) -> Any:
    """`argmax`. Traced, it compares in float32: float64 does not lower in a float32 `jit`."""
    if get_namespace(values) is np:
        return values.argmax(axis)
    return lax.argmax(values.astype(jnp.float32), axis % values.ndim, jnp.int32)


def find_top_indices(values: Any, count: int) -> Any:
    """The indices of the `count` greatest values along the last axis, greatest first."""
    if get_namespace(values) is np:
        return (-values).argsort(axis=-1)[..., :count]
    return lax.top_k(values.astype(jnp.float32), count)[1]


def matmul(left: Any, right: Any) -> Any:
    """A product at full precision: a GPU would otherwise round float32 inputs to ten bits."""
    if get_namespace(left, right) is np:
        return left @ right
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def matvec(matrix: Array, vector: Array) -> Array:
    """`matmul` for a vector. A CPU is exact by default, and four times slower if asked to be."""
    on_cpu = functools.partial(jnp.matmul, precision=lax.Precision.DEFAULT)
    return lax.platform_dependent(matrix, vector, cpu=on_cpu, default=matmul)


def factor_cholesky(matrix: Any) -> Any:
    """The lower Cholesky factor; NaN if `matrix` is not positive definite."""
    if get_namespace(matrix) is jnp:
        return lax.linalg.cholesky(matrix, symmetrize_input=False)
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


def solve_cholesky(factor: Any, rows: Any) -> Any:
    """rows @ (factor factorᵀ)⁻¹, for a lower triangular `factor`."""
    if get_namespace(factor, rows) is np:
        import scipy.linalg  # only here: the import takes longer than most fits

        return scipy.linalg.cho_solve((factor.T, False), rows.T, check_finite=False).T
    half = lax.linalg.triangular_solve(factor, rows, lower=True, transpose_a=True)
    return lax.linalg.triangular_solve(factor, half, lower=True)


def solve_positive_definite(matrix: Any, vector: Any) -> Any:
    """matrix⁻¹ @ vector; NaN if `matrix` is singular."""
    if get_namespace(matrix, vector) is jnp:
        return solve_cholesky(factor_cholesky(matrix), vector[None])[0]
    scale = np.diagonal(matrix) ** -0.5  # pivoting, unlike Cholesky's method, depends on the scale
    try:
        return scale * np.linalg.solve(scale[:, None] * matrix * scale, scale * vector)
    except np.linalg.LinAlgError:
        return np.full_like(vector, np.nan)


def while_loop[T](condition: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
    """`lax.while_loop` if the condition is traced, and otherwise Python's loop."""
    while not is_traced(proceed := condition(state)):
        if not proceed:
            return state
        state = body(state)
    return lax.while_loop(condition, body, state)


def apply_if[T](condition: Any, function: Callable[[T], T], value: T) -> T:
    """`function(value)` if `condition` holds, and otherwise `value`."""
    if not is_traced(condition):
        return function(value) if condition else value
    # A loop that runs at most once: under `vmap`, `lax.cond` would copy the data for each solve.
    done = jnp.array(False)
    return lax.while_loop(
        lambda carry: carry[0], lambda carry: (done, function(carry[1])), (condition, value)
    )[1]


def make_indices(count: int) -> Array:
    """0, 1, ..., count − 1, as a JAX array."""
    return lax.iota(jnp.int32, count)


def get_item(array: Array, index: Any) -> Array:
    """`array[index]`, for a traced index that is in range."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def set_item(array: Array, index: Any, value: Array) -> Array:
    """`array` with `value`, one row or several, from a traced index that is in range."""
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def get_window(array: Array, start: Any, size: int) -> Array:
    """`size` entries of the last axis, from the traced index `start`."""
    if size == array.shape[-1]:  # under `vmap`, the slice would be a gather
        return array
    return lax.dynamic_slice_in_dim(array, start, size, -1, allow_negative_indices=False)


def add_window(array: Array, start: Any, values: Array) -> Array:
    """`array` with `values` added to its last axis, from the traced index `start`."""
    total = get_window(array, start, values.shape[-1]) + values.astype(array.dtype)
    if total.shape == array.shape:
        return total
    return lax.dynamic_update_slice_in_dim(array, total, start, -1, allow_negative_indices=False)
