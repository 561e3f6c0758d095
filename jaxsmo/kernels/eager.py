"""One data set's kernel matrix for the eager driver, in the form and on the device that suit it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxsmo.backend.array_ops import get_padded_size, round_up_to_power_of_two
from jaxsmo.backend.device_config import get_device_config, use_device
from jaxsmo.data.matrices import Matrix, compute_squared_norms, densify, is_sparse
from jaxsmo.kernels.base import Kernel, is_function_of_norms
from jaxsmo.kernels.blocks import BlockOperator, Differences
from jaxsmo.kernels.cache import CachingOperator
from jaxsmo.kernels.features import Features, RowView
from jaxsmo.kernels.inverted_index import SparseOperator, SparsePoints, choose_common_columns
from jaxsmo.kernels.matrix import (
    DIRECT_ROUNDING,
    KernelMatrix,
    Operator,
    can_cancel,
    needs_differences,
)
from jaxsmo.kernels.points import DevicePoints, MaterialisedPoints, Points, find_origin
from jaxsmo.kernels.standard import Linear
from jaxsmo.kernels.storage import MAX_WHOLE_ROWS, Storage, StoredOperator, choose_storage
from jaxsmo.kernels.tiles import measure_rounding
from jaxsmo.runtime.devices import is_local
from jaxsmo.runtime.threads import SharedResults, map_parallel

ROUNDING_BLOCK_VALUES = 2**18  # features of the rows whose rounding one call measures
# A linear solver reads such a matrix in place. Narrower rows are too slow to gather at each pass.
MIN_VIEW_WIDTH, MIN_VIEW_VALUES = 256, 2**25


class Sources:
    """The rows X[rows] as the sources of a kernel matrix, whose targets may be other rows.

    With `devices`, products are spread over them. With `is_direct`, distances are from differences.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        rows: np.ndarray | None = None,
        devices: list[Any] | None = None,
        is_direct: bool = False,
    ) -> None:
        self.kernel, self.X, self.rows, self.devices = kernel, X, rows, devices
        self.is_direct, self._results = is_direct, SharedResults()
        self._origin = None if is_direct else find_origin(kernel, X, rows)
        self._choice = None
        if is_sparse(X) and is_function_of_norms(kernel) and not is_direct:
            self.X, self.rows = X if rows is None else X[rows], None
            self._choice = choose_common_columns(self.X)

    def build_operator(self, dtype: Any, Z: Matrix | None = None) -> BlockOperator:
        """K(these rows, Z), computed as `dtype`; without Z, among these rows."""
        sources = self._get_points(dtype)
        targets = sources if Z is None else self._build_points(Z, None, dtype, is_kept=False)
        if self._choice:
            return SparseOperator(self.kernel, sources, targets, self._choice.cost, self.devices)
        kernel = Differences(self.kernel) if self.is_direct else self.kernel
        return BlockOperator(kernel, sources, targets, self.devices)

    def estimate_rounding(self, Z: Matrix | None = None) -> np.ndarray:
        """`Kernel.estimate_rounding` for the rows of Z; without Z, for these rows."""
        kernel: Any = self.kernel
        X, rows = (self.X, self.rows) if Z is None else (Z, None)
        points = Points(X, rows, self._origin, float, self._get_width(np.float64))
        if is_function_of_norms(kernel):
            return kernel.bound_rounding(self._compute_norms(points, Z is None))
        size = min(max(ROUNDING_BLOCK_VALUES // round_up_to_power_of_two(points.width), 32), 2048)
        indices = (
            range(points.count)[start : start + size] for start in range(0, points.count, size)
        )
        parts = [measure_rounding(kernel, points.pack(part, (1, size))) for part in indices]
        return np.concatenate([np.zeros(0), *parts])[: points.count]

    def _compute_norms(self, points: Points, is_own: bool) -> np.ndarray:
        if is_sparse(points.X) and self._origin is None:
            return compute_squared_norms(points.X)[
                slice(None) if points.rows is None else points.rows
            ]
        if is_own:  # the float32 rows are needed anyway, and an estimate needs few digits
            norms = self._get_points(np.float32).load(range(points.count))[1].astype(float)
            if 1e-30 < norms.max(initial=0) < 1e30:
                return norms
        step = ROUNDING_BLOCK_VALUES // points.width + 1
        parts = [range(points.count)[start:][:step] for start in range(0, points.count, step)]
        return np.concatenate([np.zeros(0), *map_parallel(lambda p: points.load(p)[1], parts)])

    def _get_points(self, dtype: Any) -> Any:
        return self._results.get(dtype, lambda: self._build_points(self.X, self.rows, dtype, True))

    def _build_points(self, X: Matrix, rows: Any, dtype: Any, is_kept: bool) -> Any:
        if self._choice:
            return SparsePoints(X if is_sparse(X) else type(self.X)(X), self._choice, dtype)
        points = Points(X, rows, self._origin, dtype, self._get_width(dtype))
        # Certifying reads few rows in float64, so a copy of them all would not pay.
        if is_sparse(X) or not is_kept or (dtype == np.float64 and points.count > 2**14):
            return points
        is_resident = not get_device_config().is_cpu and len(self.devices or [None]) == 1
        return (DevicePoints if is_resident and dtype == np.float32 else MaterialisedPoints)(points)

    def _get_width(self, dtype: Any) -> int:
        width = self.X.shape[1]
        if not self.kernel.norm:
            return width
        # Float64 is a small part of most solves, so its programs are fewer.
        return get_padded_size(
            width
            if dtype == np.float32 or width > 128
            else 32
            if width <= 32
            else 64
            if width <= 64
            else 128
        )


class SharedMatrix:
    """The kernel matrix of X[rows], as all the solves on those rows share it.

    A typical solve has `solve_size` rows, and together they cover the matrix `pass_count`
    times. It may be stored in `memory` bytes.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        rows: np.ndarray,
        devices: list[Any],
        memory: int,
        solve_size: int,
        pass_count: float,
    ) -> None:
        self.kernel, self.devices, self._X, self._rows = kernel, devices, X, rows
        self._memory, self._solve_size, self._pass_count = memory, solve_size, pass_count
        self._results = SharedResults()

    def get_features(self) -> Features:
        """The rows themselves, for the linear kernel."""
        X, rows = self._X, self._rows
        is_large = not is_sparse(X) and X.shape[1] >= MIN_VIEW_WIDTH and X.size >= MIN_VIEW_VALUES
        return self._results.get(
            "features",
            lambda: Features(RowView(X, rows) if is_large else X[rows].astype(float, copy=False)),
        )

    def get_matrix(self, keeps_w: bool = False) -> KernelMatrix:
        """The matrix without a cache. For a solver that `keeps_w`, it has only the features."""
        if keeps_w:
            rounding, unused = np.sqrt(self.get_features().norms), Operator()
            return KernelMatrix(unused, unused, rounding, np.False_, self._make_selector())
        with use_device(next(filter(is_local, self.devices))):
            return self._results.get("matrix", self._build_matrix)

    def open_for_solve(self, keeps_w: bool, row_count: int, memory: int) -> KernelMatrix:
        """The matrix for one solve of `row_count` rows, which may cache up to `memory` bytes."""
        matrix = self.get_matrix(keeps_w)
        can_cache = get_device_config().is_cpu and len(self.devices) == 1
        if not can_cache or isinstance(self.kernel, Linear) or row_count <= MAX_WHOLE_ROWS:
            return matrix

        fast, exact = matrix.fast, matrix.exact
        if isinstance(fast, BlockOperator):
            fast = CachingOperator(fast, row_count, memory)
        else:  # the stored matrix has taken its part
            memory = max(memory - 4 * row_count**2, 0)
        if isinstance(exact, BlockOperator):
            exact = CachingOperator(exact, row_count, memory, predecessor=fast)
        return matrix._replace(fast=fast, exact=exact)

    def _make_selector(self) -> Callable[[np.ndarray], Features]:
        """`KernelMatrix.get_features` for one solve, whose rows are the same at every step."""
        results = SharedResults()
        return lambda rows: results.get("rows", lambda: self.get_features().select(rows))

    def _build_matrix(self) -> KernelMatrix:
        kernel = self.kernel
        if not kernel.reads_features:
            K = np.ascontiguousarray(densify(self._X), float)
            stored = StoredOperator(np.float32, K), StoredOperator(np.float64, K)
            return KernelMatrix(*stored, np.sqrt(kernel.estimate_rounding(K)), np.False_)
        build = functools.partial(Sources, kernel, self._X, self._rows, self.devices)
        rounding = (sources := build()).estimate_rounding()
        if can_cancel(kernel) and needs_differences(rounding.max()):
            sources, rounding = build(is_direct=True), np.full(len(rounding), DIRECT_ROUNDING)
        single, double = (sources.build_operator(dtype) for dtype in (np.float32, np.float64))
        # A small solve takes float64 alone. A larger one mostly needs it for a few rows.
        is_small = self._solve_size <= MAX_WHOLE_ROWS
        fast = single if is_small else self._store_if_faster(single)
        exact = self._store_if_faster(double) if is_small else double
        return KernelMatrix(fast, exact, np.sqrt(rounding), np.bool_(sources.is_direct))

    def _store_if_faster(self, operator: BlockOperator) -> Any:
        fits = len(self._rows) ** 2 * operator.dtype.itemsize <= self._memory
        can_store = fits and get_device_config().is_cpu and len(self.devices) == 1
        storage = choose_storage(
            self.kernel, operator.cost, self._solve_size, can_store, True, self._pass_count
        )
        return (
            StoredOperator(operator.dtype, source=operator)
            if storage == Storage.STORED
            else operator
        )
