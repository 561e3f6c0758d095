"""A small problem whose kernel matrix is in memory, and its solve by pair steps."""

import functools
import threading
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsmo.backend.array_ops import (
    allocate_aligned,
    copy_padded,
    get_item,
    get_namespace,
    is_traced,
    pad_to_multiple,
    round_up,
    set_item,
)
from jaxsmo.backend.device_config import get_current_device, get_device_config
from jaxsmo.kernels.tiles import BUFFER_SHAPE
from jaxsmo.runtime.compilation import Program
from jaxsmo.solvers.smo.pair_steps import StepVectors, run_pair_steps
from jaxsmo.solvers.smo.vector_ops import BLOCK_SIZE, BlockedVectors, WholeVectors

# Subproblems in one call on a CPU. With more, an operation of the step loop would read from 256 kB
# of vectors, and XLA would not make the loop one kernel, which costs 2 µs a step.
MAX_BATCH_SIZE = 32
GPU_STEPS_PER_CHECK = 8  # without the Pallas kernel, each check is a round trip to the host
NEVER_SKIPPED = 2  # neither parity of a step
_buffers = threading.local()


class Subproblem(NamedTuple):
    """minimise ½ δᵀKδ + gradient·δ, for lower ≤ δ ≤ upper, keeping each group's sum at zero.

    In the eager driver it may be a batch, along a first axis.
    """

    K: Any  # (q, q), or the result of `Operator.compute_working_matrix`
    gradient: Any  # (q,)
    lower: Any  # (q,)
    upper: Any  # (q,)
    groups: Any = None  # (q,) of 0 and 1, if there are two

    def solve(self, target_gap: Any, max_steps: Any) -> tuple[Any, Any]:
        """δ once the gap is down to `target_gap` or `max_steps` are taken, and the step count."""
        skipped = NEVER_SKIPPED if self.groups is None else 1 - self.groups
        vectors, stop = (self.gradient, self.lower, self.upper, skipped), (target_gap, max_steps)
        if not is_traced(self.gradient) and get_device_config().is_cpu:
            return _solve_in_buffer(self.K, vectors, stop)
        xp, size, dtype = get_namespace(self.gradient), self.gradient.shape[-1], self.K.dtype
        vectors = xp.stack(xp.broadcast_arrays(*vectors), axis=-2).astype(dtype)
        stop = xp.stack(xp.broadcast_arrays(*stop), axis=-1).astype(dtype)
        result = (_get_program() if xp is jnp else _solve_on_gpu)(self.K, vectors, stop)
        return result[..., :size], result[..., -1].astype(float)


def apply_delta(beta: Any, lower: Any, upper: Any, delta: Any, max_delta: Any) -> Any:
    """β + δ, where within rounding of a bound is on it. `max_delta` is the greatest |δ|."""
    xp, epsilon = get_namespace(beta), float(np.finfo(delta.dtype).eps)
    slack, new = 2 * epsilon * xp.minimum(max_delta.astype(float), upper - lower), beta + delta
    new = xp.where(new >= upper - slack, upper, xp.where(new <= lower + slack, lower, new))
    return xp.where(delta == 0, beta, new)


@Program
def solve_with_xla(K: Array, vectors: Array, stop: Array) -> Array:
    """δ and then the step count, on any device.

    `vectors` are the gradient, the two bounds and the skipped parities. `stop` is the target gap
    and the most steps.
    """
    config, size = get_device_config(), len(K)

    def run(K: Array, vectors: Array, stop: Array) -> Array:
        diagonal = K.ravel()[:: size + 1]
        ops = WholeVectors(K, lax.iota(f"int{8 * K.dtype.itemsize}", size))
        if config.is_cpu:
            diagonal, vectors = (pad_to_multiple(each, BLOCK_SIZE) for each in (diagonal, vectors))
            ops = BlockedVectors(pad_to_multiple(K, BLOCK_SIZE), size)
        elif not config.pallas:
            ops.steps_per_check = GPU_STEPS_PER_CHECK
        start, max_steps = StepVectors.start(vectors[0]), stop[1].astype(jnp.int32)
        last, step_count = run_pair_steps(ops, (diagonal, *vectors[1:]), start, stop[0], max_steps)
        return jnp.append(last.delta[:size], step_count.astype(K.dtype))

    # On a CPU, steps in lockstep would be many times slower than in turn.
    return (jax.custom_batching.sequential_vmap(run) if config.is_cpu else run)(K, vectors, stop)


@Program
def solve_with_pallas(K: Array, vectors: Array, stop: Array) -> Array:
    """The same as one kernel, on an NVIDIA GPU."""
    from jaxsmo.solvers.smo.pallas import run_kernel

    # Under `jit` it is not known until lowering whether the data is on the GPU after all.
    return lax.platform_dependent(
        K, vectors, stop, cuda=run_kernel, default=solve_with_xla.function
    )


@Program
def solve_each(
    K: Array, vectors: tuple[Array, ...], stops: Array, shape: Array
) -> tuple[Array, Array]:
    """δ and the step counts of `shape[0]` subproblems of `shape[1]` variables, on a CPU.

    Their matrices follow one another down K, and their vectors each start a new block.
    """
    (count, size), (gradient, *constraints) = shape, vectors
    stride, diagonal = round_up(size, BLOCK_SIZE), jnp.zeros_like(gradient)

    def read_diagonal(row: Array, diagonal: Array) -> Array:
        index, column = lax.div(row, size), lax.rem(row, size)
        value = lax.dynamic_slice(K, (row, column), (1, 1), allow_negative_indices=False)[0]
        return set_item(diagonal, index * stride + column, value)

    def solve_one(index: Array, carry: tuple[StepVectors, Array]) -> tuple[StepVectors, Array]:
        ops = BlockedVectors(K, size, index * size, index * stride)
        target_gap, max_steps = get_item(stops, index)
        last, step_count = run_pair_steps(
            ops, (diagonal, *constraints), carry[0], target_gap, max_steps.astype(jnp.int32)
        )
        return last, set_item(carry[1], index, step_count)

    diagonal = lax.fori_loop(jnp.int32(0), count * size, read_diagonal, diagonal)
    first = StepVectors.start(gradient), jnp.zeros(len(stops), jnp.int32)
    last, step_counts = lax.fori_loop(jnp.int32(0), count, solve_one, first)
    return last.delta, step_counts


def prefetch_program(dtype: Any) -> None:
    """Start to load or compile the eager driver's program for pair steps in `dtype`."""
    config = get_device_config()
    if config.is_cpu:
        solve_each.prefetch(*_get_buffers(dtype), np.int32([0, 0]))
    else:
        program = solve_with_pallas if config.pallas else solve_with_xla
        program.prefetch(*_describe_arguments(config.working_set_size, dtype))


def uses_pallas() -> bool:
    """Whether pair steps run in the Pallas kernel: the card supports it, and it builds."""
    return get_device_config().pallas and _can_build_pallas(get_current_device())


@functools.cache
def _can_build_pallas(device: Any) -> bool:
    arguments = _describe_arguments(get_device_config().working_set_size, np.float32)
    try:
        solve_with_pallas.prefetch(*arguments).wait()
    except Exception:  # whatever the cause, XLA's loop remains
        return False
    return True


def _get_program() -> Program:
    return solve_with_pallas if uses_pallas() else solve_with_xla


def _describe_arguments(size: int, dtype: Any) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(shape, dtype) for shape in ((size, size), (4, size), (2,))]


def _solve_on_gpu(K: Any, vectors: np.ndarray, stop: np.ndarray) -> np.ndarray:
    if K.ndim == 3:
        return np.stack([*map(_solve_on_gpu, K, vectors, stop)])
    size = max(get_device_config().working_set_size, len(K))
    K = K if len(K) == size else copy_padded(K, (size, size))
    return np.asarray(_get_program()(K, copy_padded(vectors, (4, size)), stop))


def _get_buffers(dtype: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...], np.ndarray]:
    """This thread's arguments for `solve_each`. They use memory only where they are written."""
    if (buffers := vars(_buffers).get(dtype)) is None:
        vectors = tuple(allocate_aligned((4, MAX_BATCH_SIZE * BLOCK_SIZE), dtype))
        buffers = (
            allocate_aligned(BUFFER_SHAPE, dtype),
            vectors,
            allocate_aligned((MAX_BATCH_SIZE, 2), dtype),
        )
        vars(_buffers)[dtype] = buffers
    return buffers


def _solve_in_buffer(K: Any, vectors: tuple[Any, ...], stop: tuple[Any, Any]) -> tuple[Any, Any]:
    *batch_shape, size = vectors[0].shape
    count, stride = batch_shape[0] if batch_shape else 1, round_up(size, BLOCK_SIZE)
    matrix, vector_buffers, stops = _get_buffers(K.dtype)
    capacity = min(len(matrix) // size, MAX_BATCH_SIZE * BLOCK_SIZE // stride)
    deltas, step_counts = [], []
    for start in range(0, count, capacity):
        part = slice(start, start + capacity) if batch_shape else ...
        length = min(count - start, capacity)
        if K.shape == BUFFER_SHAPE:
            matrix = K
        else:
            matrix[: length * size, :size] = K[part].reshape(-1, size)
        for buffer, vector in zip(vector_buffers, vectors, strict=True):
            rows = buffer[: length * stride].reshape(length, stride)
            rows[:, :size], rows[:, size:] = vector[part] if np.ndim(vector) == 2 else vector, 0
        for column, value in enumerate(stop):
            stops[:length, column] = value[part] if np.ndim(value) else value
        delta, steps = solve_each(matrix, vector_buffers, stops, np.int32([length, size]))
        deltas.append(np.asarray(delta)[: length * stride].reshape(length, stride)[:, :size])
        step_counts.append(np.asarray(steps)[:length])
    return np.concatenate(deltas).reshape(*batch_shape, size), np.concatenate(
        step_counts, dtype=float
    ).reshape(batch_shape)[()]
