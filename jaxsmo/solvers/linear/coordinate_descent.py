"""An exact solver for wide data: dual coordinate descent with shrinking (Hsieh and others 2008).

It keeps w = Xᵀβ, so a variable's gradient costs one row, and so does moving it to its best value.

The bias is the multiplier of Σβ = 0 or, if regularised, of Σβ = bias. Within a sweep it moves as
the weight of a small constant feature, and after each it takes the method of multipliers' step.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.backend.array_ops import (
    PADDING,
    apply_if,
    get_namespace,
    select_indices,
    set_at,
    take,
)
from jaxsmo.backend.pytree import Scalar
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.problems.formulations import LINEAR_FORMULATIONS, Formulation
from jaxsmo.problems.parameters import NOT_NEGATIVE, setting
from jaxsmo.problems.problem import (
    Problem,
    Solution,
    Status,
    WarmStart,
    compute_kkt_gap,
    select_status,
)
from jaxsmo.solvers.base import Solver, require_linear
from jaxsmo.solvers.linear.sweeps import (
    DescentPoint,
    build_row_table,
    pad_like_program,
    sweep_rows,
)

MAX_SWEEPS = 100_000  # most are over few rows; ill-conditioned data needs thousands
# The shrunk rows are tested each time that the gap has fallen by this factor, so that the sweeps
# do not refine the answer to the wrong problem.
TEST_RATIO = 30
# A few rows, such as near copies, hold a solve up. Those within this factor of the worst violation
# get up to this many further visits before a sweep, for at most half of its cost.
SLOW_ROW_RATIO, MAX_EXTRA_VISITS = 8, 32
MIN_TEST_GAP = (
    1e-6  # tolerances: if sweeps at such a gap still fail the test, rounding is the cause
)
# The constant feature's square, as a fraction of a row's. A larger one would shorten every step.
BIAS_FRACTION = 0.03
# Multiplying by a prime above any count of rows shuffles them, at a fraction of a sort's cost.
PRIMES = np.array([2654435761, 2246822519, 3266489917, 4294967291, 2147483659, 3037000493])


class DescentState(NamedTuple):
    """The solve between two sweeps."""

    problem: Problem
    table: Any  # see `build_row_table`
    point: DescentPoint
    constant: Any  # the square of the constant feature
    is_active: Any  # (n,) the rows that are not shrunk
    is_slow: Any  # (n,) those among them that get further visits
    test_gap: Any  # the gap, in tolerances, at which to test next
    solution: Solution  # at the last test
    status: Any
    sweep_count: Any


class CoordinateDescent(Solver[DescentState]):
    """The optimum for a linear kernel on wide sparse data, in the memory of its entries and w.

    Args:
        tol: the KKT gap to reach, as for `SMO`.
        max_steps: the most sweeps over the rows that are not shrunk; by default 100,000.

    Example:
        >>> jaxsmo.fit(X, y, kernel=jaxsmo.Linear(), solver=jaxsmo.CoordinateDescent()).w.shape
        (4,)
    """

    max_steps: Scalar | None = setting(None, NOT_NEGATIVE)

    name = "coordinate-descent"
    exact = True
    keeps_w = True

    def select_solver(
        self, svm: Formulation, kernel: Kernel, shape: tuple[int, int], is_sparse: bool = False
    ) -> Solver[Any]:
        require_linear(self.name, svm, kernel, *LINEAR_FORMULATIONS)
        return self

    def start(
        self, matrix: KernelMatrix, problem: Problem, warm_start: WarmStart, key: Any
    ) -> DescentState:
        xp, features = problem.xp, matrix.get_features(problem.rows)
        beta, is_present = problem.clip(warm_start.beta), problem.is_present
        squares = take(matrix.rounding, problem.rows) ** 2
        mean_square = (is_present * squares).sum() / is_present.sum(dtype=float)
        constant = BIAS_FRACTION * xp.where(mean_square > 0, mean_square, 1)
        constant = xp.minimum(constant, {"free": np.inf, "regularised": 1, "none": 0}[problem.bias])
        w = features.multiply_transposed(beta.sum(axis=0))
        zero, status = xp.zeros(()), xp.array(Status.RUNNING, np.int32)
        return DescentState(
            problem=problem,
            table=build_row_table(problem, squares),
            point=DescentPoint(
                beta,
                pad_like_program(w, (features.block_width,)),
                -problem.compute_fixed_rho(beta)[0],
            ),
            constant=constant,
            is_active=is_present,
            is_slow=is_present & False,
            test_gap=xp.maximum(2 / TEST_RATIO / self.tol, 1.0),  # a classifier's first gap is 2
            solution=Solution(beta, 0 * squares, zero[None], zero, zero, zero, status),
            status=status,
            sweep_count=zero,
        )

    def step(self, matrix: KernelMatrix, state: DescentState) -> DescentState:
        problem, xp = state.problem, state.problem.xp
        features = matrix.get_features(problem.rows)
        point, gap, masks = _sweep_active_rows(features, state)
        tolerance, sweep_count = problem.scale_tolerance(self.tol, None), state.sweep_count + 1

        def test(_: Any) -> tuple[Solution, Any]:
            beta = problem.feasible(point.beta)
            scores = features.multiply(features.multiply_transposed(beta.sum(axis=0)))
            solution = self.certify(matrix, problem, beta, scores, sweep_count)
            violations = problem.compute_violations(beta, scores, solution.rho)
            return solution, _select_rows(problem, beta, violations)

        is_exhausted = sweep_count >= (MAX_SWEEPS if self.max_steps is None else self.max_steps)
        is_due = (gap <= state.test_gap * tolerance) | is_exhausted | ~xp.isfinite(gap)
        solution, (is_active, is_slow) = apply_if(is_due, test, (state.solution, masks))
        next_gap = xp.maximum(solution.gap / tolerance / TEST_RATIO, 1)
        next_gap = xp.where(state.test_gap > 1, next_gap, state.test_gap / 2)
        test_gap = xp.where(is_due, next_gap, state.test_gap)
        status = select_status(
            (is_due & ~xp.isfinite(gap + solution.objective), Status.OVERFLOW),
            (is_due & (solution.status == int(Status.CONVERGED)), Status.CONVERGED),
            (test_gap < MIN_TEST_GAP, Status.PRECISION),
            (is_exhausted, Status.STEP_LIMIT),
        )
        state = state._replace(point=point, is_active=is_active, is_slow=is_slow, status=status)
        return state._replace(test_gap=test_gap, solution=solution, sweep_count=sweep_count)

    def solution(self, matrix: KernelMatrix, state: DescentState) -> Solution:
        return state.solution._replace(status=state.status)


def _sweep_active_rows(features: Any, state: DescentState) -> tuple[DescentPoint, Any, Any]:
    """The point after a sweep, the gap that the sweep met, and the next `_select_rows`."""
    problem, xp, constant = state.problem, state.problem.xp, state.constant
    sweep = functools.partial(sweep_rows, features, state.table, constant)
    indices, slow_indices = (
        _shuffle_rows(mask, state.sweep_count) for mask in (state.is_active, state.is_slow)
    )
    active_count, slow_count = (m.sum(dtype=np.int32) for m in (state.is_active, state.is_slow))
    visit_count = xp.minimum(active_count // xp.maximum(2 * slow_count, 1), MAX_EXTRA_VISITS)
    point = apply_if(
        slow_count * visit_count > 0,
        lambda point: sweep(point, slow_indices, visit_count)[0],
        state.point,
    )
    active, old = problem.select(indices), take(point.beta, indices) * (indices >= 0)
    point, scores = sweep(point, indices, xp.ones((), np.int32))
    violations = active.compute_violations(old, scores, 0 * active.totals)
    excess = point.beta.sum() - (problem.bias == "regularised") * point.bias
    # Removing the excess will move scores: all of them, or those of a row that makes it up.
    effect = 2 * constant / BIAS_FRACTION if problem.bias == "free" else constant > 0
    gap = xp.maximum(compute_kkt_gap(active.find_worst(violations)), effect * abs(excess))
    masks = _select_rows(active, take(point.beta, indices), violations)
    masks = set_at(xp.zeros((2, len(state.is_active)), bool), indices, masks)
    return point._replace(bias=point.bias + constant * excess), gap, masks


def _shuffle_rows(mask: Any, sweep_count: Any) -> Any:
    """The indices at which `mask` is true, in another order for each sweep."""
    xp, indices, seed = get_namespace(mask), select_indices(mask), sweep_count.astype(np.int64)
    positions, count = xp.arange(len(indices), dtype=np.int64), mask.sum(dtype=np.int32)
    products = (positions + seed * seed % 2**20) * take(PRIMES, seed % len(PRIMES))
    return xp.where(positions < count, take(indices, products % xp.maximum(count, 1)), PADDING)


def _select_rows(problem: Problem, beta: Any, violations: Any) -> Any:
    """(2, n): which rows stay active, and which of those are slow to converge."""
    violations = violations.max(axis=0)
    worst = violations.max(initial=0)
    # A variable is shrunk if it is pressed to its bound by more than the worst violation.
    is_active = (problem.is_free(beta) | (violations >= -worst)).any(axis=0)
    return problem.xp.stack([is_active, (violations > worst / SLOW_ROW_RATIO).any(axis=0)])
