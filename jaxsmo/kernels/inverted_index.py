"""Kernel values of wide sparse rows, whose products touch only the entries that two rows share.

The targets are indexed by column. In text most shared entries are in a few common columns, and a
matrix product is faster for those.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsmo.backend.array_ops import allocate_aligned, get_item, get_window, matmul, set_item
from jaxsmo.backend.precision import cast_floats
from jaxsmo.data.matrices import Matrix, compute_squared_norms, select_columns
from jaxsmo.kernels.base import FORMULA_COST, Kernel
from jaxsmo.kernels.blocks import BlockOperator
from jaxsmo.kernels.points import Blocks, Indices, MaterialisedPoints, Points
from jaxsmo.kernels.tiles import MAX_TILE_SIZE, get_block, run_on_buffer, write_tiles
from jaxsmo.runtime.compilation import Program

COMMON_WIDTHS = np.array([32, 64, 128, 256, 512])
# In multiplications of a matrix product: an entry that two rows share, and the passes over a value.
SHARED_ENTRY_COST, PASS_COST = 70, 40
MIN_ENTRY_CAPACITY = 2**19  # of packed rows: unused entries cost nothing


class ColumnChoice(NamedTuple):
    """The columns to hold dense."""

    common: np.ndarray  # sorted
    width: int  # with their padding
    cost: float  # of one kernel value


def choose_common_columns(X: Matrix) -> ColumnChoice:
    """The fastest choice for rows like X's."""
    density = np.bincount(X.indices, minlength=X.shape[1]) / max(X.shape[0], 1)
    order = np.argsort(-density, kind="stable")
    shared_beyond = np.append(np.cumsum(density[order[::-1]] ** 2)[::-1], 0)
    costs = COMMON_WIDTHS + SHARED_ENTRY_COST * shared_beyond.take(COMMON_WIDTHS, mode="clip")
    width = int(COMMON_WIDTHS[costs.argmin()])
    return ColumnChoice(np.sort(order[:width]), width, costs.min() + PASS_COST + FORMULA_COST)


class SparsePoints(MaterialisedPoints):
    """Sparse rows: their common columns, dense, with the whole rows' norms; and the rest."""

    def __init__(self, X: Matrix, choice: ColumnChoice, dtype: Any) -> None:
        self._whole, self._choice = X, choice
        super().__init__(Points(X, None, None, dtype, choice.width))
        self.is_dense = True

    def _convert(self) -> tuple[np.ndarray, np.ndarray]:
        common = select_columns(self._whole, self._choice.common)
        self._points = Points(common, None, None, self.dtype, self.width)
        self._norms = compute_squared_norms(self._whole)
        return super()._convert()

    def get_rare(self, indices: Indices) -> Matrix:
        """The rows at `indices`, without their entries in the common columns."""
        return self._results.get("rare", self._remove_common)[np.maximum(indices, 0)]

    def _remove_common(self) -> Matrix:
        rare, is_common = self._whole.astype(self.dtype), np.zeros(self._whole.shape[1], bool)
        is_common[self._choice.common] = True
        rare.data[is_common[rare.indices]] = 0
        rare.eliminate_zeros()
        return rare


class SparseSources(NamedTuple):
    """Packed sources: their common columns, and their other entries in the order of their rows."""

    blocks: Blocks
    pointers: Any  # the first entry of each block
    owners: Any  # each entry's row within its block
    values: Any
    columns: Any  # or, for a program, where each entry's column starts and stops in the index


class SparseTargets(NamedTuple):
    """Packed targets: their common columns, and their other entries by column."""

    blocks: Blocks
    rows: Any
    values: Any
    pointers: Any  # the first entry of each column; a program does not take it


def fill_sparse_matrix(
    K: Array, kernel: Any, sources: SparseSources, targets: SparseTargets, counts: Array
) -> Array:
    """`fill_matrix` for sparse rows."""
    (starts, stops), size = sources.columns, targets.blocks.norms.shape[1]
    shape = sources.blocks.norms.shape[1], targets.blocks.norms.size

    def add_column(entry: Array, products: Array) -> Array:
        offset, value = get_item(sources.owners, entry) * shape[1], get_item(sources.values, entry)

        def add_entry(position: Array, products: Array) -> Array:
            output = offset + get_item(targets.rows, position)
            total = get_item(products, output) + value * get_item(targets.values, position)
            return set_item(products, output, total)

        return lax.fori_loop(get_item(starts, entry), get_item(stops, entry), add_entry, products)

    def prepare_row(row: Any) -> Callable[[Any], Any]:
        first, stop = (get_item(sources.pointers, row + offset) for offset in (0, 1))
        rare = lax.fori_loop(
            first, stop, add_column, jnp.zeros(shape[0] * shape[1], K.dtype)
        ).reshape(shape)
        Z, z_norms = get_block(sources.blocks, row)

        def compute_tile(column: Any) -> Any:
            X, x_norms = get_block(targets.blocks, column)
            products = matmul(Z, X.T) + get_window(rare, column * size, size)
            tile = cast_floats(kernel, K.dtype).evaluate(products, z_norms[:, None], x_norms[None])
            return tile, row, column

        return compute_tile

    return write_tiles(K, prepare_row, counts)


fill_sparse_buffer = Program(fill_sparse_matrix, donated=(0,))


class SparseOperator(BlockOperator):
    """K(sources, targets) on a CPU, for sparse rows and a kernel of their products and norms."""

    sources: SparsePoints
    targets: SparsePoints
    has_product_program = False

    def __init__(
        self,
        kernel: Kernel,
        sources: SparsePoints,
        targets: SparsePoints,
        cost: float,
        devices: Any,
    ) -> None:
        super().__init__(kernel, sources, targets, devices)
        self.cost, self.is_cpu = cost, True
        self.target_shape = (MAX_TILE_SIZE // 256, 256)
        self.source_shape = (MAX_TILE_SIZE // 64, 64)
        self.source_count = MAX_TILE_SIZE

    def prefetch_programs(self) -> None:
        pass

    def uses_numpy(self, source_count: int, target_count: int) -> bool:
        return False

    def pack_sources(self, indices: Indices) -> SparseSources:
        rare, (capacity, size) = self.sources.get_rare(indices), self.source_shape
        owners = np.repeat(np.arange(len(indices), dtype=np.int32) % size, np.diff(rare.indptr))
        pointers = rare.indptr.take(np.arange(capacity + 1) * size, mode="clip").astype(np.int32)
        entries = _pad_entries(owners), _pad_entries(rare.data)
        return SparseSources(super().pack_sources(indices), pointers, *entries, rare.indices)

    def pack_targets(self, indices: Indices) -> SparseTargets:
        rare = self.targets.get_rare(indices).tocsc()
        entries = _pad_entries(rare.indices.astype(np.int32, copy=False)), _pad_entries(rare.data)
        return SparseTargets(
            super().pack_targets(indices), *entries, rare.indptr.astype(np.int32, copy=False)
        )

    def fill_buffer(self, sources: Any, source_count: int, targets: Any, columns: slice) -> Array:
        pointers = np.asarray(targets.pointers)
        ranges = [_pad_entries(each.take(sources.columns)) for each in (pointers, pointers[1:])]
        packed = sources._replace(columns=ranges), targets._replace(pointers=None)
        return run_on_buffer(
            fill_sparse_buffer,
            self.dtype,
            self.kernel,
            *packed,
            self.count_blocks(source_count, columns),
        )

    def load_linear(self, points: Any, indices: Indices) -> Any:
        return points.X[np.asarray(indices)]


def _pad_entries(entries: np.ndarray) -> np.ndarray:
    capacity = MIN_ENTRY_CAPACITY
    while capacity < len(entries):
        capacity *= 4
    padded = allocate_aligned((capacity,), entries.dtype, zeroed=False)
    padded[: len(entries)] = entries
    return padded
