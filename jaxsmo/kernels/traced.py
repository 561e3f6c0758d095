"""The traced driver's kernel matrix: loops over tiles of dense rows, under static shapes."""

import dataclasses
import functools
from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxsmo.backend.array_ops import (
    PADDING,
    add_window,
    get_item,
    get_window,
    make_indices,
    matmul,
    matvec,
    pad_to_multiple,
    round_up_to_power_of_two,
    select_indices,
    take,
    take_indices,
)
from jaxsmo.backend.device_config import get_device_config
from jaxsmo.backend.sharding import ONE_DEVICE, Shards
from jaxsmo.backend.tiling import fold_windows, map_windows
from jaxsmo.backend.xla import cast_varying_like, get_batch_max
from jaxsmo.kernels.base import Kernel, ProductKernel
from jaxsmo.kernels.features import TracedFeatures
from jaxsmo.kernels.matrix import (
    CENTRE_ROW_COUNT,
    DIRECT_ROUNDING,
    Columns,
    KernelMatrix,
    Operator,
    can_cancel,
    make_source_order,
    needs_differences,
)
from jaxsmo.kernels.standard import Linear, Precomputed
from jaxsmo.kernels.storage import Storage, choose_storage

SINGLE_TILE_SIZE = 256  # up to this many rows are faster to multiply, and to compile, unselected


@dataclasses.dataclass(frozen=True)
class TracedPoints:
    """The rows of `values - origin`, read as `dtype` without copying the matrix."""

    values: Array  # (n, d)
    origin: Array | None
    dtype: Any

    @classmethod
    def centre(cls, values: Array, kernel: Kernel, shards: Shards = ONE_DEVICE) -> Self:
        """In float64, and if the kernel allows, about the mean of a sample of the rows."""
        sample = values[:: len(values) // CENTRE_ROW_COUNT + 1].astype(jnp.float64)
        origin = shards.sum(sample.mean(axis=0)) / shards.count
        return cls(values, origin if kernel.stationary else None, jnp.float64)

    def uncentre(self, condition: Array) -> Self:
        """About zero if `condition`: beside an outlier, the mean would round differences."""
        return replace(self, origin=jnp.where(condition, 0, self.origin))  # type: ignore[arg-type]

    def materialise(self, dtype: Any) -> "TracedPoints":
        """A copy stored as `dtype`, shifted before it is rounded."""
        values = self.values if self.origin is None else self.values - self.origin[None]
        return TracedPoints(values.astype(dtype), None, dtype)

    def get_rows(self, indices: Array) -> Array:
        """(len(indices), d)."""
        rows = take(self.values, indices, axis=0).astype(self.dtype)
        return rows if self.origin is None else rows - self.origin[None]

    def estimate_rounding(self, kernel: Kernel) -> Array:
        """`Kernel.estimate_rounding` for every row."""
        indices = make_indices(len(self.values))
        return map_windows(lambda part: kernel.estimate_rounding(self.get_rows(part)), indices)


@dataclasses.dataclass(frozen=True)
class TracedOperator(Operator):
    """K(sources, targets). A `Precomputed` kernel's targets have a column for each source."""

    kernel: Kernel
    sources: TracedPoints
    targets: TracedPoints
    is_direct: Any = None  # whether to take distances from differences, not from a product
    shards: Shards = ONE_DEVICE
    differentiable: bool = False  # in reverse mode; then only PADDING skips a source

    @property
    def dtype(self) -> Any:
        return self.targets.dtype

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self.kernel.estimate_cost(self.targets.values.shape[1])

    def load_sources(self, indices: Array) -> Array:
        """The sources at `indices`, with those that the other devices choose."""
        if not self.kernel.reads_features:
            return indices
        return self.shards.gather(self.sources.get_rows(indices))

    def compute_tile(self, targets: Array, sources: Array) -> Array:
        """(targets, sources), for target indices and the result of `load_sources`."""
        if not self.kernel.reads_features:
            entries = self.targets.values.at[targets[:, None], sources[None]]
            return entries.get(mode="clip", wrap_negative_indices=False).astype(self.dtype)
        X = self.targets.get_rows(targets)

        def use_product() -> Array:
            return self.kernel.compute_tile(X, sources, *((A * A).sum(1) for A in (X, sources)))

        def use_differences() -> Array:
            return self.kernel.compute_matrix(X, sources)

        if self.is_direct is None:
            return use_product()
        return lax.cond(get_batch_max(self.is_direct), use_differences, use_product)

    def compute_submatrix(self, rows: Array) -> Array:
        return self.shards.gather(self.compute_tile(rows, self.load_sources(rows)))

    def select_columns(self, targets: Array) -> "TracedColumns":
        return TracedColumns(self, targets)

    def multiply_by_class(self, coefs: Any, classes: Any, class_count: int, targets: Any) -> Array:
        columns, is_used = self.select_columns(targets), (coefs != 0).any(axis=0)
        order = make_source_order(coefs.shape[1])
        coefs, is_used = take(coefs, order), take(is_used, order)

        def multiply_class(index: Any) -> Array:
            is_member = is_used if classes is None else is_used & (take(classes, order) == index)
            return columns.multiply(coefs, jnp.where(is_member, order, PADDING))

        if class_count == 1:
            return multiply_class(0)[None]
        return lax.map(multiply_class, make_indices(class_count))


class TracedColumns(Columns):
    """The columns at `targets`. `multiply` also takes several rows of coefficients."""

    def __init__(self, operator: TracedOperator, targets: Array) -> None:
        self.operator, self.cost, self.length = operator, operator.cost, len(targets)
        self.size = min(
            get_device_config().traced_tile_shape[0], round_up_to_power_of_two(self.length)
        )
        self.size = self.length if self.length <= SINGLE_TILE_SIZE else self.size
        self.targets = pad_to_multiple(targets, self.size, PADDING)
        self.count = jnp.sum(targets >= 0, dtype=jnp.int32)

    def multiply(self, coef: Array, sources: Array) -> Array:
        operator, shards = self.operator, self.operator.shards
        is_used = sources >= 0
        if not operator.differentiable:
            is_used &= jnp.atleast_2d(coef != 0).any(axis=0)
        size, weights = len(sources), jnp.where(is_used[None], jnp.atleast_2d(coef), 0)
        count: Any = size
        if size > SINGLE_TILE_SIZE:
            size = get_device_config().traced_tile_shape[1] // min(shards.count, 8)
            indices = pad_to_multiple(select_indices(is_used), size, PADDING)
            weights = take(weights, indices) * (indices >= 0)
            sources = take_indices(sources, indices)
            count = shards.max(jnp.sum(is_used, dtype=jnp.int32))
        zeros = jnp.zeros((len(weights), len(self.targets)), coef.dtype)
        zeros = cast_varying_like(zeros, (operator.kernel, weights, self.targets, self._values))

        def fold_sources(visit: Any, carry: Any) -> Any:
            def visit_window(start: Array, carry: Any) -> Any:
                chunk = get_window(weights, start, size).astype(operator.dtype)
                return visit(chunk, get_window(sources, start, size), carry)

            return _fold(visit_window, carry, count, size, len(sources), operator.differentiable)

        def add_chunk(chunk: Array, indices: Array, sums: Array) -> Array:
            rows, chunk = operator.load_sources(indices), shards.gather(chunk, axis=-1)
            is_real = shards.gather(indices)[None] >= 0

            def multiply_tile(targets: Array) -> Array:
                K = operator.compute_tile(targets, rows)
                K = K if isinstance(operator.kernel, ProductKernel) else jnp.where(is_real, K, 0)
                return matvec(K, chunk[0])[None] if len(chunk) == 1 else matmul(chunk, K.T)

            return self._add_to_targets(multiply_tile, sums)

        def add_to_w(chunk: Array, indices: Array, w: Array) -> Array:
            return w + matmul(chunk, operator.sources.get_rows(indices))

        if isinstance(operator.kernel, Linear):
            w = jnp.zeros((len(weights), operator.targets.values.shape[1]), coef.dtype)
            w = shards.sum(fold_sources(add_to_w, cast_varying_like(w, zeros))).astype(
                operator.dtype
            )
            sums = self._add_to_targets(
                lambda at: matmul(w, operator.targets.get_rows(at).T), zeros
            )
        else:
            sums = fold_sources(add_chunk, zeros)
        return sums[:, : self.length].reshape(*coef.shape[:-1], self.length)

    @property
    def _values(self) -> tuple[Array, Array]:
        return self.operator.sources.values, self.operator.targets.values

    def _add_to_targets(self, compute: Any, sums: Array) -> Array:
        def add_tile(start: Array, sums: Array) -> Array:
            return add_window(sums, start, compute(get_window(self.targets, start, self.size)))

        differentiable = self.operator.differentiable
        return _fold(add_tile, sums, self.count, self.size, len(self.targets), differentiable)


def _fold(visit: Any, carry: Any, count: Any, size: int, length: int, differentiable: bool) -> Any:
    if length <= SINGLE_TILE_SIZE and size == length:
        return visit(jnp.int32(0), carry)
    return fold_windows(visit, carry, count, size, length, differentiable)


def build_traced_matrix(
    kernel: Kernel, X: Array, memory: int, shards: Shards = ONE_DEVICE
) -> KernelMatrix:
    """The kernel matrix of X's rows, with fast values in X's dtype. `memory` may store them."""
    points = TracedPoints.centre(X, kernel, shards)
    single, rounding = points.materialise(X.dtype), points.estimate_rounding(kernel)
    is_direct = None
    if can_cancel(kernel):
        is_direct = needs_differences(shards.max(rounding.max()))
        points = points.uncentre(is_direct)
        rounding = jnp.where(is_direct, DIRECT_ROUNDING, rounding)
    exact = TracedOperator(kernel, points, points, is_direct, shards)
    fast = exact if X.dtype == jnp.float64 else TracedOperator(kernel, single, single, None, shards)
    if should_store(kernel, X, memory, shards):
        is_exact, fast = fast is exact, _store_matrix(fast)
        exact = fast if is_exact else exact
    is_direct = jnp.array(False) if is_direct is None else is_direct
    features = functools.partial(TracedFeatures, X)
    return KernelMatrix(fast, exact, jnp.sqrt(rounding.astype(float)), is_direct, features, shards)


def should_store(kernel: Kernel, X: Any, memory: int, shards: Shards = ONE_DEVICE) -> bool:
    """Whether the traced driver stores the matrix of X's rows. It has no cache."""
    if shards.axis or not get_device_config().is_cpu or not kernel.reads_features:
        return False
    cost, byte_count = kernel.estimate_cost(X.shape[1]), X.shape[0] ** 2 * X.dtype.itemsize
    storage = choose_storage(kernel, cost, X.shape[0], byte_count <= memory, can_cache=False)
    return storage == Storage.STORED


def _store_matrix(operator: TracedOperator) -> "TracedOperator":
    indices = make_indices(len(operator.targets.values))
    sources = operator.load_sources(indices)
    K = map_windows(lambda targets: operator.compute_tile(targets, sources), indices, 256)
    points = TracedPoints(K, None, K.dtype)
    return _StoredOperator(Precomputed(), points, points)


class _StoredOperator(TracedOperator):
    """A symmetric matrix in memory, whose products read whole rows."""

    def select_columns(self, targets: Array) -> Any:
        return _StoredColumns(self, targets)


class _StoredColumns(TracedColumns):
    def multiply(self, coef: Array, sources: Array) -> Array:
        K, indices = self.operator.targets.values, select_indices((sources >= 0) & (coef != 0))
        weights = pad_to_multiple((take(coef, indices) * (indices >= 0)).astype(K.dtype), 8)
        rows = pad_to_multiple(take(sources, indices), 8)

        def add_rows(start: Array, total: Array) -> Array:
            terms = (
                get_item(weights, start + k) * get_item(K, get_item(rows, start + k))
                for k in range(8)
            )
            return total + sum(terms)

        count = jnp.sum(indices >= 0, dtype=jnp.int32)
        sums = fold_windows(add_rows, jnp.zeros(len(K), coef.dtype), count, 8, len(rows))
        return take(sums, self.targets[: self.length])
