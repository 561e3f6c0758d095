"""One solve's cache of kernel rows, for the eager driver."""

from typing import Any

import numpy as np

from jaxsmo.kernels.base import READ_COST
from jaxsmo.kernels.blocks import BlockColumns, BlockOperator
from jaxsmo.kernels.matrix import Columns, Operator
from jaxsmo.kernels.storage import (
    GATHER_COST,
    ROW_USE_COUNT,
    WRITE_COST,
    Storage,
    choose_storage,
    sum_rows,
)

MIN_CAPACITY = 2048  # rows: the largest working set
MIN_GATHER_GAIN = 3  # a submatrix is read from the cache if computing a value costs this many reads


class RowCache:
    """Rows of K over fixed `columns`, in a flat `buffer`. The least recently used are evicted."""

    def __init__(self, columns: BlockColumns, buffer: np.ndarray, row_count: int) -> None:
        width = len(columns.targets)
        capacity = min(len(buffer) // width, row_count)
        self.columns, self.values = columns, buffer[: capacity * width].reshape(capacity, width)
        self.slots, self.positions = np.full((2, row_count), -1, np.int32)  # by row of the matrix
        self.positions[columns.targets] = np.arange(width)
        self._owners, self._used_at = np.zeros((2, capacity), np.int64)  # by slot
        self.size = self._clock = 0
        self.wasted_work = 0.0  # on columns that were no longer active

    def ensure_rows_cached(self, rows: np.ndarray, candidates: np.ndarray) -> int:
        """Compute any of `rows` that are missing, and return how many rows were computed.

        Missing `candidates` take the place of the padding in the last block.
        """
        self._clock += 1
        slots = self.slots[rows]
        self._used_at[slots[slots >= 0]] = self._clock
        if not len(missing := np.unique(rows[slots < 0])):
            return 0
        candidates = candidates[(candidates >= 0) & (self.slots[candidates] < 0)]
        padding_count = -len(missing) % self.columns.operator.source_shape[1]
        if self.size + len(missing) + padding_count <= len(self.values):
            missing = np.union1d(missing, candidates[:padding_count])
        slots = np.arange(self.size, min(self.size + len(missing), len(self.values)))
        if shortfall := len(missing) - len(slots):
            evicted = np.argpartition(self._used_at[: self.size], shortfall)[:shortfall]
            self.slots[self._owners[evicted]], slots = -1, np.append(slots, evicted)
        self.size = min(self.size + len(missing), len(self.values))

        def write_tile(rows: slice, columns: slice, tile: np.ndarray) -> None:
            self.values[slots[rows], columns] = tile

        self.columns.visit_tiles(missing, write_tile)
        self.slots[missing], self._owners[slots], self._used_at[slots] = slots, missing, self._clock
        return len(missing)


class CachingOperator(Operator):
    """`operator` for one solve of `row_count` rows, with up to `memory` bytes of cached rows.

    When it starts its cache, it frees that of any `predecessor`, so the two share the memory.
    """

    def __init__(
        self, operator: BlockOperator, row_count: int, memory: int, predecessor: Any = None
    ) -> None:
        self._predecessor = predecessor
        self.operator, self.dtype, self.cost = operator, operator.dtype, operator.cost
        self.cache: RowCache | None = None
        self._row_count, self._buffer = row_count, np.empty(0, self.dtype)
        self._capacity = min(
            memory // self.dtype.itemsize, row_count * max(row_count, MIN_CAPACITY)
        )
        self._is_used = np.zeros(operator.sources.count, bool)
        self._use_count = self._distinct_count = 0

    def prefetch_programs(self) -> None:
        self.operator.prefetch_programs()

    def compute_submatrix(self, rows: np.ndarray) -> Any:
        return self.operator.compute_submatrix(rows)

    def compute_working_matrix(self, rows: np.ndarray) -> Any:
        cache = self.cache
        if cache is None or self.cost < MIN_GATHER_GAIN * GATHER_COST:
            return self.operator.compute_working_matrix(rows)
        rows = np.where(rows < 0, rows[0], rows)
        slots, positions = cache.slots[rows], cache.positions[rows]
        cached, missing = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        if positions.min() < 0 or 4 * len(cached) < len(rows):
            return self.operator.compute_working_matrix(rows)
        K = np.empty((len(rows), len(rows)), self.dtype)
        offsets = slots[cached].astype(np.intp) * cache.values.shape[1]
        K[cached] = known = cache.values.ravel().take(offsets[:, None] + positions)
        block = np.empty((len(missing), len(rows)), self.dtype)
        block[:, cached] = known[:, missing].T
        block[:, missing] = self.operator.select_columns(rows[missing]).compute_matrix(
            rows[missing]
        )
        K[missing] = block
        return K

    def select_columns(self, targets: np.ndarray) -> Columns:
        return CachedColumns(self, targets, is_active=False)

    def select_active_columns(self, targets: np.ndarray) -> Columns:
        return CachedColumns(self, targets, is_active=True)

    def update_cache(self, columns: BlockColumns, sources: np.ndarray, is_covered: bool) -> None:
        """Record a use of `sources`, and start a cache over the active `columns` if that pays."""
        self._use_count += len(sources)
        self._distinct_count += int((~self._is_used[sources]).sum())
        self._is_used[sources], width = True, len(columns.targets)
        if is_covered and self.cache:
            refill_work = min(self.cache.size, width) * width * (self.cost + WRITE_COST)
            if self.cache.wasted_work <= refill_work:
                return
        use_count = max(self._use_count / self._distinct_count, ROW_USE_COUNT)
        can_cache = self._capacity >= MIN_CAPACITY * width
        kernel = self.operator.kernel
        storage = choose_storage(kernel, self.cost, self._row_count, False, can_cache, 1, use_count)
        if storage == Storage.CACHED:
            if isinstance(other := self._predecessor, CachingOperator):
                other.cache, other._buffer = None, np.empty(0, other.dtype)
            if not len(self._buffer):
                self._buffer = np.empty(self._capacity, self.dtype)
            self.cache = RowCache(columns, self._buffer, len(self._is_used))


class CachedColumns(Columns):
    """Columns that are read from the cache where it covers them. Active ones also fill it."""

    def __init__(self, operator: CachingOperator, targets: np.ndarray, is_active: bool) -> None:
        self._operator, self._is_active, self.cost = operator, is_active, operator.cost
        self._columns = operator.operator.select_columns(targets)
        self._cache: RowCache | None = None
        self._positions: np.ndarray | None = None  # of the targets in `_cache`, if it has them all

    def multiply(self, coef: np.ndarray, sources: np.ndarray) -> np.ndarray:
        used, count = coef.nonzero()[0], len(self._columns.targets)
        unused, cost = sources[coef == 0], self._operator.cost
        coef, sources = coef[used], sources[used]
        if self._is_active and len(used):
            self._operator.update_cache(self._columns, sources, self._find_cache() is not None)
        cache = self._find_cache() if len(used) and count else None
        width = 0 if cache is None else cache.values.shape[1]
        if cache is None or width * READ_COST > count * cost:
            if cache and self._is_active:
                cache.wasted_work += len(used) * count * (cost - READ_COST)
            self.cost = cost
            return self._columns.multiply(coef, sources)
        if self._is_active:
            computing = cache.ensure_rows_cached(sources, unused) * cost
            reading = len(used) * READ_COST
            # Unless they are evicted first, inactive columns serve the reconstruction of scores.
            is_full = cache.size == len(cache.values)
            cache.wasted_work += (reading + computing * is_full) * (width - count)
            self.cost = (reading + computing) * width / (len(used) * count)
        slots = cache.slots[sources]
        is_cached = slots >= 0
        sums = sum_rows(cache.values, slots[is_cached], coef[is_cached])[self._positions]
        return (
            sums if is_cached.all() else sums + self._columns.multiply(coef * ~is_cached, sources)
        )

    def _find_cache(self) -> RowCache | None:
        if (cache := self._operator.cache) is not self._cache and cache:
            positions = cache.positions[self._columns.targets]
            self._cache, self._positions = cache, positions if (positions >= 0).all() else None
        return None if self._positions is None else self._cache
