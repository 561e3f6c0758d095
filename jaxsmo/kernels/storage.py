"""Whether kernel values are stored, cached or recomputed; and the eager driver's stored matrix."""

import enum
import functools
import itertools
from typing import Any

import numpy as np

from jaxsmo.kernels.base import READ_COST, Kernel
from jaxsmo.kernels.blocks import BlockOperator, sum_by_class
from jaxsmo.kernels.matrix import Columns, Operator
from jaxsmo.kernels.standard import Linear
from jaxsmo.runtime.threads import SharedResults, Task, get_thread_count, map_parallel

# In multiplications of a matrix product: writing a value to fresh memory, and reading one from an
# arbitrary position.
WRITE_COST, GATHER_COST = 60, 130
# A typical solve needs this fraction of the rows, each this many times, and this many values of
# its working sets' matrices for each row.
USED_FRACTION, ROW_USE_COUNT, WORKING_VALUES_PER_ROW = 0.4, 1.5, 2000
MAX_WHOLE_ROWS = 512  # up to here, a solve needs its whole matrix at once
STRIP_WIDTH = 1024  # columns of a stored matrix that one thread fills at a time
SUM_LENGTH = 128  # stored rows that are summed in their own dtype
MIN_THREADED_VALUES = 2**20
MIN_SLICED_ROWS = 40  # a submatrix of fewer rows is gathered faster than it is copied by slices


class Storage(enum.Enum):
    """Where a product's kernel values come from."""

    RECOMPUTED = enum.auto()
    CACHED = enum.auto()  # each solve keeps the rows that it has needed
    STORED = enum.auto()  # the whole matrix is computed once, for every solve


def choose_storage(
    kernel: Kernel,
    cost: float,
    row_count: int,
    can_store: bool,
    can_cache: bool = True,
    pass_count: float = 1,
    row_use_count: float = ROW_USE_COUNT,
) -> Storage:
    """The cheapest storage for solves of `row_count` rows, whose values each have this `cost`.

    Together the solves cover the matrix `pass_count` times. Each uses the rows that it needs
    `row_use_count` times.
    """
    if row_count <= MAX_WHOLE_ROWS:
        return Storage.STORED if can_store and pass_count > 1 else Storage.RECOMPUTED
    used = 0 if isinstance(kernel, Linear) else USED_FRACTION  # its products go through w
    working, reading = WORKING_VALUES_PER_ROW / row_count, used * row_use_count * READ_COST
    costs = {Storage.RECOMPUTED: (used * row_use_count + working) * cost}
    if can_cache:
        costs[Storage.CACHED] = used * (cost + WRITE_COST) + reading + working * cost
    if can_store:
        filling = (0.6 * cost + 1.5 * WRITE_COST) / pass_count
        costs[Storage.STORED] = filling + reading + working * min(cost, GATHER_COST)
    return min(costs, key=costs.__getitem__)


def sum_rows(matrix: np.ndarray, indices: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """coef @ matrix[indices] in float64. As a sparse product, it does not copy the rows."""
    import scipy.sparse

    def sum_part(start: int) -> np.ndarray:
        weights = coef[start : start + step].astype(matrix.dtype)
        pointers = np.append(np.arange(0, len(weights), SUM_LENGTH), len(weights))
        parts = weights, indices[start : start + step], pointers
        selection = scipy.sparse.csr_array(parts, (len(pointers) - 1, len(matrix)))
        return (selection @ matrix).sum(axis=0, dtype=float)

    is_large = len(indices) * matrix.shape[1] >= MIN_THREADED_VALUES
    step = max(-(-len(indices) // (get_thread_count() if is_large else 1)), 1)
    return sum(map_parallel(sum_part, range(0, len(indices), step)), np.zeros(matrix.shape[1]))


def _find_runs(rows: np.ndarray) -> list[list[tuple[slice, slice]]] | None:
    """For each problem, its positions and its rows as two slices; None if it needs more.

    A class's rows are consecutive, so a pair of classes has two runs.
    """
    rows = np.atleast_2d(rows)
    is_break = (np.diff(rows) != 1) & (rows[:, 1:] >= 0)
    if (is_break.sum(axis=1) > 1).any() or ((rows[:, :-1] < 0) & (rows[:, 1:] >= 0)).any():
        return None
    middles, counts = is_break.argmax(axis=1) + 1, (rows >= 0).sum(axis=1)
    starts = rows[:, 0], rows[np.arange(len(rows)), middles]
    return [
        [(slice(m), slice(first, first + m)), (slice(m, n), slice(second, second + n - m))]
        for first, second, m, n in np.stack([*starts, middles, counts], axis=1).tolist()
    ]


class StoredOperator(Operator):
    """A whole symmetric matrix in memory: the given one, or `source`'s, at its first use."""

    def __init__(self, dtype: Any, matrix: Any = None, source: BlockOperator | None = None) -> None:
        self.dtype, self._matrix, self._source = np.dtype(dtype), matrix, source
        self._is_filled, self._results = source is None, SharedResults()
        self._recomputes = source is not None and source.cost < GATHER_COST
        self.cost = source.cost if source and self._recomputes else GATHER_COST

    def get_matrix(self) -> np.ndarray:
        """The matrix. Every thread that waits for it helps to fill it."""
        if not self._is_filled:
            tasks, queue = self._results.get("tasks", self._create_tasks)
            map_parallel(lambda _: [task.run() for task in queue], range(get_thread_count()))
            for task in tasks:
                task.get_result()
            self._is_filled = True
        return self._matrix

    def _create_tasks(self) -> tuple[list[Task[None]], Any]:
        source: Any = self._source
        count = source.sources.count
        K = self._matrix = np.empty((count, count), self.dtype)
        uses_symmetry = source.cost > GATHER_COST  # writing a transposed tile is slow
        width = STRIP_WIDTH // 2 if uses_symmetry else STRIP_WIDTH

        def fill_strip(start: int) -> None:
            stop = min(start + width, count)

            def write_tile(rows: slice, columns: slice, tile: np.ndarray) -> None:
                K[:, start:stop][rows, columns] = tile
                for first in range(rows.start, min(rows.stop, start) if uses_symmetry else 0, 64):
                    part = tile[first - rows.start :][
                        :64
                    ]  # which stays in cache while it is transposed
                    K[start:stop][columns, first : first + len(part)] = part.T

            sources = range(stop if uses_symmetry else count)
            source.select_columns(range(start, stop)).visit_tiles(sources, write_tile)

        starts = reversed(range(0, count, width))
        tasks = [Task(functools.partial(fill_strip, start)) for start in starts]
        return tasks, iter(tasks)

    def compute_submatrix(self, rows: np.ndarray) -> Any:
        if rows.shape[-1] < MIN_SLICED_ROWS or (runs := _find_runs(rows)) is None:
            return self.gather(rows, rows).astype(self.dtype, copy=False)
        K, result = self.get_matrix(), np.zeros((*rows.shape, rows.shape[-1]), self.dtype)
        for submatrix, pair in zip(result.reshape(-1, *result.shape[-2:]), runs, strict=True):
            for (target_rows, rows_of_K), (target_columns, columns) in itertools.product(
                pair, pair
            ):
                submatrix[target_rows, target_columns] = K[rows_of_K, columns]
        return result

    def compute_working_matrix(self, rows: np.ndarray) -> Any:
        if self._source and self._recomputes:
            return self._source.compute_working_matrix(rows)
        return self.compute_submatrix(rows)

    def gather(self, sources: Any, targets: Any) -> np.ndarray:
        """K(sources, targets), with any batch axes that those have."""
        K, sources, targets = (
            self.get_matrix(),
            *(np.maximum(a, 0, dtype=np.intp) for a in (sources, targets)),
        )
        return K.ravel().take(sources[..., :, None] * K.shape[1] + targets[..., None, :])

    def select_columns(self, targets: np.ndarray) -> "StoredColumns":
        return StoredColumns(self, targets)

    def multiply_by_class(self, coefs: Any, classes: Any, class_count: int, targets: Any) -> Any:
        return sum_by_class(self.select_columns(targets), coefs, classes, class_count, self.dtype)


class StoredColumns(Columns):
    """Columns of a stored matrix. A product reads whole rows, unless few of their values count."""

    def __init__(self, operator: StoredOperator, targets: np.ndarray) -> None:
        self.operator, self.targets, self.cost = operator, targets, READ_COST

    def multiply(self, coef: np.ndarray, sources: Any) -> np.ndarray:
        used, K = coef.nonzero()[0], self.operator.get_matrix()
        coef, sources, sums = coef[used], np.asarray(sources)[used], np.zeros(len(self.targets))
        if K.shape[1] * READ_COST <= len(self.targets) * GATHER_COST:
            self.cost = READ_COST * K.shape[1] / len(self.targets)
            return sum_rows(K, sources, coef)[self.targets]

        def add_tile(rows: slice, _: slice, tile: np.ndarray) -> None:
            sums[:] += coef[rows].astype(tile.dtype) @ tile

        self.cost = GATHER_COST
        self.visit_tiles(sources, add_tile)
        return sums

    def visit_tiles(self, sources: Any, consume: Any) -> None:
        """As for `BlockColumns`."""
        for start in range(0, len(sources), SUM_LENGTH):
            rows = slice(start, min(start + SUM_LENGTH, len(sources)))
            consume(rows, slice(None), self.operator.gather(sources[rows], self.targets))
