"""The matrix X of a problem's rows, for the solvers that keep w. Its products are in float64."""

import copy
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsmo.backend.array_ops import (
    PADDING,
    add_window,
    allocate_aligned,
    copy_padded,
    get_item,
    get_padded_size,
    get_window,
    matmul,
    pad_to_multiple,
    round_up,
    round_up_to_power_of_two,
    select_indices,
    set_item,
    take,
    take_indices,
)
from jaxsmo.backend.tiling import fold_windows, map_windows
from jaxsmo.data.matrices import Matrix, append_column, compute_squared_norms, densify, is_sparse
from jaxsmo.runtime.threads import SharedResults

BATCH_VALUE_COUNT = 2**19  # features of the rows that are gathered together
CHUNK_SIZE = 64  # features of one dense row that are processed together
BLOCK_ROW_COUNT, BLOCK_VALUE_COUNT = 2048, 2**21  # the most that a row block holds
MIN_ENTRY_CAPACITY = 2**24  # of a sparse matrix; the unused part takes no memory


class DenseBlock(NamedTuple):
    """A row block: the rows `values[indices]`, for a JAX loop over a few at a time."""

    values: Any
    indices: Any

    def multiply(self, start: Array, size: int, w: Array) -> Array:
        """`size` rows from `start`, times w."""
        if size > 1:
            return jnp.sum(self._load(start, size) * w[None], axis=1)

        def add_chunk(chunk: Array, total: Array) -> Array:
            offset, values = self._load_chunk(start, chunk)
            return total + values * get_window(w, offset, len(values))

        size = self._get_chunk_size()
        return lax.fori_loop(jnp.int32(0), len(w) // size, add_chunk, jnp.zeros(size)).sum()[None]

    def add_to(self, start: Array, coefs: Array, w: Array) -> Array:
        """w plus the rows from `start`, each times its entry of `coefs`."""
        if len(coefs) > 1:
            return w + jnp.sum(self._load(start, len(coefs)) * coefs[:, None], axis=0)

        def add_chunk(chunk: Array, w: Array) -> Array:
            offset, values = self._load_chunk(start, chunk)
            return add_window(w, offset, coefs * values)

        count = jnp.where(coefs[0] != 0, len(w) // self._get_chunk_size(), 0).astype(jnp.int32)
        return lax.fori_loop(jnp.int32(0), count, add_chunk, w)

    def _load(self, start: Array, size: int) -> Array:
        return take(self.values, get_window(self.indices, start, size), 0).astype(float)

    def _get_chunk_size(self) -> int:
        width = self.values.shape[1]
        return width if width % CHUNK_SIZE else CHUNK_SIZE

    def _load_chunk(self, row: Array, chunk: Array) -> tuple[Array, Array]:
        """A chunk's first column and values. XLA makes one vectorised kernel of a loop of these."""
        size = self._get_chunk_size()
        start = get_item(self.indices, row).astype(chunk.dtype), chunk * size
        values = lax.dynamic_slice(self.values, start, (1, size), allow_negative_indices=False)
        return start[1], values[0].astype(float)


class SparseBlock(NamedTuple):
    """The same for rows in CSR form. `columns` and `values` are those of the whole matrix."""

    ranges: Any  # (rows, 2) each one's first entry, and the one after its last
    columns: Any
    values: Any

    def multiply(self, start: Array, size: int, w: Array) -> Array:
        """As for `DenseBlock`."""

        def multiply_row(row: Array) -> Array:
            def add_entry(entry: Array, total: Array) -> Array:
                return total + get_item(self.values, entry) * get_item(
                    w, get_item(self.columns, entry)
                )

            return lax.fori_loop(*self._get_range(row), add_entry, jnp.zeros(()))

        if size == 1:
            return multiply_row(start)[None]
        return lax.map(multiply_row, start + jnp.arange(size, dtype=start.dtype))

    def add_to(self, start: Array, coefs: Array, w: Array) -> Array:
        """As for `DenseBlock`."""

        def add_row(offset: Any, w: Array) -> Array:
            coef, (first, stop) = get_item(coefs, offset), self._get_range(start + offset)

            def add_entry(entry: Array, w: Array) -> Array:
                column = get_item(self.columns, entry)
                return set_item(
                    w, column, get_item(w, column) + get_item(self.values, entry) * coef
                )

            return lax.fori_loop(first, jnp.where(coef != 0, stop, first), add_entry, w)

        return add_row(0, w) if len(coefs) == 1 else lax.fori_loop(0, len(coefs), add_row, w)

    def _get_range(self, row: Array) -> tuple[Array, Array]:
        first, stop = get_item(self.ranges, row)
        return first, stop


class RowView:
    """X[rows] without a copy."""

    def __init__(self, X: np.ndarray, rows: np.ndarray) -> None:
        self.X, self.rows, self.shape = X, rows, (len(rows), X.shape[1])

    def __getitem__(self, indices: Any) -> np.ndarray:
        return self.X[self.rows[indices]]

    def select(self, indices: np.ndarray) -> "RowView":
        """Some of the rows."""
        return RowView(self.X, self.rows[indices])


class Features:
    """X for the eager driver: a matrix, or an object that computes its rows when indexed."""

    def __init__(self, X: Matrix, norms: np.ndarray | None = None) -> None:
        self._X, self.shape, self._results = X, X.shape, SharedResults()
        width = get_padded_size(self.shape[1])
        self.block_width = round_up(width, CHUNK_SIZE) if width > 32 else width  # of a block's w
        if norms is not None:
            self.norms = norms

    @functools.cached_property
    def norms(self) -> Any:
        """Each row's squared norm."""
        return np.concatenate([compute_squared_norms(X) for _, X in self._iterate_batches()])

    def select(self, rows: np.ndarray) -> "Features":
        """The features of some rows."""
        if np.array_equal(rows, np.arange(self.shape[0])):
            return self
        return Features(
            self._X[rows] if hasattr(self._X, "dtype") else self._X.select(rows), self.norms[rows]
        )

    def load(self, indices: Any) -> Matrix:
        """The rows at `indices`, in float64."""
        return self._X[indices].astype(float, copy=False)

    def count_entries(self) -> int:
        """The number of stored values."""
        return self._X.nnz if is_sparse(self._X) else self.shape[0] * self.shape[1]

    def get_columns(self) -> Matrix:
        """Xᵀ in float64, with a last row of ones."""

        def transpose() -> Matrix:
            columns = append_column(self.load(slice(None)), np.ones(self.shape[0])).T
            return columns.tocsr() if is_sparse(columns) else np.ascontiguousarray(columns)

        return self._results.get("columns", transpose)

    def multiply(self, w: Any) -> Any:
        """X @ w."""
        return np.concatenate([X @ w for _, X in self._iterate_batches()])

    def multiply_transposed(self, coef: Any) -> Any:
        """Xᵀ @ coef, for coefficients (n,) or (n, k)."""
        used = np.flatnonzero(coef if coef.ndim == 1 else coef.any(axis=1))
        batches = self._iterate_batches(used if 4 * len(used) < len(coef) else None)
        return sum(
            (X.T @ coef[rows] for rows, X in batches), np.zeros((self.shape[1], *coef.shape[1:]))
        )

    def sum_outer_products(self, weights: Any, centre: Any) -> Any:
        """Σ weight (x − centre, 1)(x − centre, 1)ᵀ."""
        total = np.zeros((self.shape[1] + 1,) * 2)
        for sign in (1, -1):  # BLAS needs half the work for a matrix times its own transpose
            for rows, X in self._iterate_batches(np.flatnonzero(sign * weights > 0)):
                scaled = np.ones((X.shape[0], len(total)))
                np.subtract(densify(X), centre, scaled[:, :-1])
                scaled *= np.sqrt(sign * weights[rows])[:, None]
                total += sign * (scaled.T @ scaled)
        return total

    def iterate_blocks(self, indices: Any, multiple: int = 1) -> Iterator[tuple[slice, int, Any]]:
        """The rows at `indices` as row blocks: each one's part of `indices`, capacity and rows.

        Every block but the last has a `multiple` of rows.
        """
        capacity = BLOCK_ROW_COUNT
        if not is_sparse(self._X):
            capacity = min(
                BLOCK_VALUE_COUNT // round_up_to_power_of_two(self.block_width), capacity
            )
        capacity = max(capacity // multiple, 1) * multiple
        for start in range(0, len(indices), capacity):
            rows = indices[start : start + capacity]
            yield slice(start, start + len(rows)), capacity, self._pack_block(rows, capacity)

    def _pack_block(self, rows: np.ndarray, capacity: int) -> DenseBlock | SparseBlock:
        if is_sparse(X := self._X):
            ranges = np.zeros((capacity, 2), np.int32 if X.nnz < 2**31 else np.int64)
            ranges[: len(rows), 0], ranges[: len(rows), 1] = X.indptr[rows], X.indptr[rows + 1]
            return SparseBlock(ranges, *self._results.get("entries", self._pad_entries))
        if isinstance(X, RowView):
            rows, X = X.rows[rows], X.X
        values = allocate_aligned((capacity, self.block_width), getattr(X, "dtype", float), False)
        if isinstance(X, np.ndarray) and X.flags.c_contiguous and X.shape[1] == self.block_width:
            X.take(rows, 0, values[: len(rows)], "clip")
        else:
            values[: len(rows), : X.shape[1]], values[: len(rows), X.shape[1] :] = X[rows], 0
        return DenseBlock(values, np.arange(capacity, dtype=np.int32))

    def _pad_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """A sparse X's columns and values, in a capacity that few exceed. X shares them."""
        X, capacity = self._X, max(MIN_ENTRY_CAPACITY, round_up_to_power_of_two(self._X.nnz))
        columns = copy_padded(X.indices, (capacity,), np.int32)
        values = copy_padded(X.data, (capacity,), float)
        self._X = shared = copy.copy(X)
        shared.data = values[: X.nnz]
        shared.indices = columns[: X.nnz] if X.indices.dtype == np.int32 else X.indices
        return columns, values

    def _iterate_batches(self, indices: np.ndarray | None = None) -> Iterator[tuple[Any, Matrix]]:
        if indices is None and getattr(self._X, "dtype", "") == np.float64:
            yield slice(None), self._X
            return
        indices = np.arange(self.shape[0]) if indices is None else indices
        step = max(BATCH_VALUE_COUNT // self.shape[1], 256)
        for start in range(0, len(indices), step):
            yield indices[start : start + step], self.load(indices[start : start + step])


class TracedFeatures:
    """The same for the traced driver: the rows of a dense X at `rows`, which may end in PADDING."""

    TILE_SIZE = 1024

    def __init__(self, X: Array, rows: Array) -> None:
        self._X, self._rows = X, rows
        self.shape, self.block_width = (len(rows), X.shape[1]), X.shape[1]

    @property
    def norms(self) -> Array:
        """As for `Features`."""
        return map_windows(lambda rows: (self._load(rows) ** 2).sum(axis=1), self._rows)

    def multiply(self, w: Array) -> Array:
        """As for `Features`."""
        return map_windows(lambda rows: matmul(self._load(rows), w), self._rows, self.TILE_SIZE)

    def multiply_transposed(self, coef: Array) -> Array:
        """As for `Features`."""
        zeros = jnp.zeros((self.shape[1], *coef.shape[1:]))
        return self._sum_tiles(lambda X, coef: matmul(coef, X).T, coef.T, zeros)

    def sum_outer_products(self, weights: Array, centre: Array) -> Array:
        """As for `Features`."""

        def sum_tile(X: Array, weights: Array) -> Array:
            X = jnp.pad(X - centre[None], ((0, 0), (0, 1)), constant_values=1)
            return matmul(X.T * weights[None], X)

        return self._sum_tiles(sum_tile, weights, jnp.zeros((self.shape[1] + 1,) * 2))

    def iterate_blocks(self, indices: Array, multiple: int = 1) -> Iterator[tuple[slice, int, Any]]:
        """As for `Features`. There is one block."""
        yield slice(None), len(indices), DenseBlock(self._X, take(self._rows, indices).clip(0))

    def _load(self, rows: Array) -> Array:
        return take(self._X, rows, axis=0).astype(float)

    def _sum_tiles(self, sum_tile: Any, weights: Array, zeros: Array) -> Array:
        """Σ `sum_tile(rows, their weights)`, over the rows with a nonzero weight (..., n)."""
        is_used = jnp.atleast_2d(weights != 0).any(axis=0)
        size = min(self.TILE_SIZE // 2, self.shape[0])
        indices = pad_to_multiple(select_indices(is_used), size, PADDING)

        def add_tile(start: Array, total: Array) -> Array:
            part = get_window(indices, start, size)
            X = self._load(take_indices(self._rows, part))
            return total + sum_tile(X, take(weights, part) * (part >= 0))

        return fold_windows(add_tile, zeros, is_used.sum(dtype=jnp.int32), size, len(indices))
