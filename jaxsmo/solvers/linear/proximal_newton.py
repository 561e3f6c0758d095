"""The solver for an L1 penalty: minimise ‖w‖₁ + C Σ weight × max(0, 1 − y score)².

Each step minimises the penalty plus the loss's quadratic model, over a working set of features
(Yuan, Ho and Lin 2012). That is a regression's dual in which the rows are features, so the sweeps
of coordinate descent solve it. The bias is the weight of a last feature that is always 1.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxsmo.backend.array_ops import is_traced
from jaxsmo.backend.pytree import Scalar
from jaxsmo.data.matrices import Matrix, is_sparse
from jaxsmo.errors import InputError
from jaxsmo.kernels.features import Features
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.problems.parameters import NOT_NEGATIVE, setting
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart, select_status
from jaxsmo.solvers.base import Solver
from jaxsmo.solvers.linear.sweeps import DescentPoint, sweep_rows

MAX_STEPS = 1000
MIN_NEW_FEATURES = 128  # a working set takes this many violators, or as many as it has weights
MAX_HESSIAN_WIDTH = 2048
# A model is solved to this fraction of the violation, in rounds that each double the sweeps.
VIOLATION_FRACTION, FIRST_SWEEP_COUNT, MAX_ROUND_COUNT = 0.1, 4, 8
MAX_HALVING_COUNT, SUFFICIENT_DECREASE = 40, 0.01  # of the line search
DAMPING = 1e-10  # of the Hessian's diagonal, as columns may be collinear


class ProximalState(NamedTuple):
    """The solve between two steps."""

    problem: Problem
    prices: np.ndarray  # (features + 1,) the penalty on each weight; infinite for an absent bias
    w: np.ndarray  # with the bias last
    scores: np.ndarray  # with the bias
    gradient: np.ndarray  # of the loss
    objective: float
    gap: float  # the relative duality gap
    step_count: int
    status: Any


class ProximalNewton(Solver[ProximalState]):
    """`Auto`'s choice for `penalty="l1"`. `tol` bounds the objective's relative excess."""

    max_steps: Scalar | None = setting(None, NOT_NEGATIVE)

    primal = True
    keeps_w = True

    def start(
        self, matrix: KernelMatrix, problem: Problem, warm_start: WarmStart, key: Any
    ) -> ProximalState:
        if is_traced(problem.lower):
            raise InputError('train does not take penalty="l1": use fit')
        row_count, feature_count = matrix.get_features(problem.rows).shape
        bias_price = {"regularised": 1, "free": 0, "none": np.inf}[problem.bias]
        prices = np.append(np.ones(feature_count), bias_price)
        return self._evaluate(
            matrix, problem, prices, np.zeros(len(prices)), np.zeros(row_count), 0
        )

    def step(self, matrix: KernelMatrix, state: ProximalState) -> ProximalState:
        problem, prices, w = state.problem, state.prices, state.w
        features = matrix.get_features(problem.rows)
        curvatures = (_compute_beta(problem, state.scores) != 0) / problem.ridge
        violations = _compute_violations(w, state.gradient, prices)
        indices, factor = _factorise_hessian(features, curvatures, w, violations)
        direction = np.zeros(len(w))
        direction[indices] = _minimise_model(
            factor, w[indices], state.gradient[indices], prices[indices], violations.max()
        )
        change = features.multiply(direction[:-1]) + direction[-1]
        slope = state.gradient @ direction + _sum_penalty(w + direction, prices)
        slope -= _sum_penalty(w, prices)
        for length in 0.5 ** np.arange(MAX_HALVING_COUNT):
            new_w, scores = w + length * direction, state.scores + length * change
            objective = _compute_objective(problem, new_w, scores, prices)
            if objective < state.objective + SUFFICIENT_DECREASE * length * min(slope, 0):
                return self._evaluate(matrix, problem, prices, new_w, scores, state.step_count + 1)
        return state._replace(status=np.int32(Status.PRECISION))

    def solution(self, matrix: KernelMatrix, state: ProximalState) -> Solution:
        beta, (w, bias) = _compute_beta(state.problem, state.scores), np.split(state.w, [-1])
        summary = state.objective, state.gap, state.step_count, state.status
        return Solution(beta[None], state.scores - bias, -bias, *summary, w=w)

    def _evaluate(
        self, matrix: KernelMatrix, problem: Problem, prices: Any, w: Any, scores: Any, count: int
    ) -> ProximalState:
        """The state at w. Its gap is to the dual objective at β, scaled to be feasible."""
        beta = _compute_beta(problem, scores)
        gradient = -np.append(
            matrix.get_features(problem.rows).multiply_transposed(beta), beta.sum()
        )
        excess = abs(gradient[prices == 1]).max(initial=1)
        dual = abs(beta).sum() / excess - beta**2 @ problem.ridge / (2 * excess**2)
        dual -= (prices[-1] == 0) * abs(gradient[-1]) * (abs(w[-1]) + 1)  # a free bias needs Σβ = 0
        objective = _compute_objective(problem, w, scores, prices)
        gap = max(1 - dual / objective, 0) if objective else 0
        status = select_status(
            (~np.isfinite(objective + excess), Status.OVERFLOW),
            (gap <= self.tol, Status.CONVERGED),
            (count >= (MAX_STEPS if self.max_steps is None else self.max_steps), Status.STEP_LIMIT),
        )
        return ProximalState(problem, prices, w, scores, gradient, objective, gap, count, status)


def _compute_beta(problem: Problem, scores: np.ndarray) -> np.ndarray:
    """Minus the loss's derivative for each score."""
    y = -problem.linear[0]
    return y * np.maximum(1 - y * scores, 0) * problem.is_present / problem.ridge


def _sum_penalty(w: np.ndarray, prices: np.ndarray) -> float:
    return abs(w[w != 0]) @ prices[w != 0]


def _compute_objective(problem: Problem, w: Any, scores: Any, prices: Any) -> float:
    return _sum_penalty(w, prices) + _compute_beta(problem, scores) ** 2 @ problem.ridge / 2


def _compute_violations(w: np.ndarray, gradient: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """The size of each weight's least subgradient."""
    at_zero = np.maximum(abs(gradient) - prices, 0)
    return np.where(w == 0, at_zero, abs(gradient + np.copysign(prices, w)))


def _factorise_hessian(
    features: Features, curvatures: np.ndarray, w: np.ndarray, violations: np.ndarray
) -> tuple[np.ndarray, Matrix]:
    """A working set of features, and A with a row for each such that AAᵀ is their Hessian."""
    count = max(np.count_nonzero(w), MIN_NEW_FEATURES)
    candidates = np.flatnonzero((w == 0) & (violations > 0))
    indices = np.union1d(np.flatnonzero(w), candidates[np.argsort(-violations[candidates])[:count]])
    # With many rows, a Cholesky factor's are far shorter than the features' columns.
    if len(w) <= MAX_HESSIAN_WIDTH and 2 * len(w) ** 2 <= features.count_entries():
        hessian = features.sum_outer_products(curvatures, np.zeros(len(w) - 1))
        hessian += np.diag(DAMPING * hessian.diagonal() + 1e-300)
        return indices, np.linalg.cholesky(hessian)[indices]
    columns, roots = features.get_columns()[indices], np.sqrt(curvatures)
    if not is_sparse(columns):
        return indices, columns * roots
    columns.data *= roots[columns.indices]
    columns.eliminate_zeros()
    return indices, columns


def _minimise_model(
    factor: Matrix, w: np.ndarray, gradient: np.ndarray, prices: np.ndarray, violation: float
) -> np.ndarray:
    """The d that nearly minimises gradient·d + ½ ‖Aᵀd‖² + prices·|w + d|, where A is `factor`."""
    rows, zeros = Features(factor), np.zeros(len(w))
    # Each weight is a variable that is positive plus one that is negative.
    terms = gradient + prices, gradient - prices, zeros, zeros - np.inf, zeros + np.inf, zeros
    table = np.stack([*terms, zeros, rows.norms], axis=1)
    new_w, image, zero = w, np.zeros(rows.block_width), np.zeros(())
    for round_index in range(MAX_ROUND_COUNT):
        point = DescentPoint(np.stack([new_w.clip(min=0), new_w.clip(max=0)]), image, zero)
        order = np.random.default_rng(round_index).permutation(len(w))
        sweep_count = np.int32(FIRST_SWEEP_COUNT << round_index)
        point = sweep_rows(rows, table, zero, point, order, sweep_count)[0]
        new_w, image = point.beta.sum(axis=0), np.array(point.w)
        new_gradient = gradient + rows.multiply(image[: rows.shape[1]])
        if _compute_violations(new_w, new_gradient, prices).max() <= VIOLATION_FRACTION * violation:
            break
    return new_w - w
