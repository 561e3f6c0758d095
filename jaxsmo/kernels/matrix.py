"""The kernel matrix as an operator: the only way in which solvers and prediction see the data.

An operator is K(sources, targets) in one precision. It is indexed by arrays that may end in
PADDING, whose entries are never computed or do not count. `eager.py` and `traced.py` build them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.backend.array_ops import (
    apply_if,
    get_namespace,
    select_indices,
    set_at,
    take_indices,
)
from jaxsmo.backend.sharding import ONE_DEVICE, Shards
from jaxsmo.kernels.base import Kernel, ProductKernel

# From this `Kernel.estimate_rounding`, ‖x‖² + ‖z‖² − 2x·z loses a value's tenth digit in float64.
MAX_CANCELLATION = 1e6
DIRECT_ROUNDING = 4.0  # of a kernel value that is computed from the differences x − z
CENTRE_ROW_COUNT = 256  # the mean of this many rows is near enough to the middle of the data


class Columns:
    """Some columns of a kernel matrix, prepared for repeated products."""

    cost: float  # of one value of the latest product, in multiplications

    def multiply(self, coef: Any, sources: Any) -> Any:
        """coef @ K(sources, these columns). Sources with a coefficient of zero are skipped."""
        raise NotImplementedError


class Operator:
    """A kernel matrix in one precision."""

    dtype: Any
    cost: float  # of computing one value, in multiplications

    def prefetch_programs(self) -> None:
        """Start to load or compile the programs that a working-set solve will call."""

    def compute_submatrix(self, rows: Any) -> Any:
        """K(rows, rows), with the rows that the other devices choose. Eagerly, also for a batch."""
        raise NotImplementedError

    def compute_working_matrix(self, rows: Any) -> Any:
        """`compute_submatrix` for the pair steps. It may be padded, and the next overwrites it."""
        return self.compute_submatrix(rows)

    def select_columns(self, targets: Any) -> Columns:
        """The columns at `targets`."""
        raise NotImplementedError

    def select_active_columns(self, targets: Any) -> Columns:
        """`select_columns` for SMO's active rows, whose kernel values may be worth caching."""
        return self.select_columns(targets)

    def multiply_by_class(self, coefs: Any, classes: Any, class_count: int, targets: Any) -> Any:
        """(class_count, len(coefs), len(targets)): coefs @ K, summed over each class of sources."""
        raise NotImplementedError

    def multiply(self, coef: Any, rows: Any, mask: Any, sources: Any = None) -> Any:
        """coef @ K(rows, rows) where `mask` is true, and zero elsewhere.

        `sources` may replace the first `rows`, to mark unused ones as PADDING.
        """
        indices = select_indices(mask)
        columns = self.select_columns(take_indices(rows, indices))
        sums = columns.multiply(coef, rows if sources is None else sources)
        return set_at(get_namespace(coef).zeros_like(coef), indices, sums)


class KernelMatrix(NamedTuple):
    """One kernel matrix twice: `fast` to solve with, and `exact`, in float64, to certify with.

    An entry (i, j) of either is off by about its dtype's epsilon × rounding[i] × rounding[j].
    """

    fast: Operator
    exact: Operator
    rounding: Any  # (n,)
    is_direct: Any = False  # whether distances come from differences, which only `exact` does
    get_features: Any = None  # for the linear kernel: the `Features` of the given rows
    shards: Shards = ONE_DEVICE

    def apply_in_precision[T](
        self, is_precise: Any, function: Callable[[Operator, T], T], value: T
    ) -> T:
        """`function(operator, value)`, with `exact` if `is_precise`, and otherwise `fast`."""
        if self.fast is self.exact:
            return function(self.exact, value)
        value = apply_if(is_precise, lambda value: function(self.exact, value), value)
        return apply_if(~is_precise, lambda value: function(self.fast, value), value)


def can_cancel(kernel: Kernel) -> bool:
    """Whether a kernel takes distances from a matrix product."""
    return kernel.stationary and isinstance(kernel, ProductKernel)


def needs_differences(max_rounding: Any) -> Any:
    """Whether such a kernel, at this `Kernel.estimate_rounding`, must use x − z instead."""
    return ~(get_namespace(max_rounding).asarray(max_rounding) < np.float32(MAX_CANCELLATION))


def make_source_order(count: int) -> np.ndarray:
    """The order in which prediction sums its vectors.

    It is shuffled: in a file that is sorted by label, runs of one sign would inflate the partial
    sums, and with them the rounding errors.
    """
    return np.random.default_rng(0).permutation(count).astype(np.int32)
