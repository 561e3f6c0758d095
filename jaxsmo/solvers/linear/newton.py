"""An exact solver for the linear kernel that works on w: augmented Lagrangian with Newton steps.

Given w and a bias, each variable responds smoothly: β = clip(anchor − width × gradient / band),
with `width` the distance between its bounds. Newton's method finds the w with w = Xᵀβ and Σβ = 0.
Its Hessian is the identity plus the outer products of just the rows inside the band. Then the
anchor moves to β and the band narrows, until β meets the same KKT test as SMO's.

Under a squared loss β responds smoothly already, as clip(−gradient / ridge), and needs no band.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.backend.array_ops import (
    apply_if,
    get_namespace,
    is_traced,
    pad_to_multiple,
    solve_positive_definite,
    take,
    while_loop,
)
from jaxsmo.backend.pytree import Scalar
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.problems.formulations import LINEAR_FORMULATIONS, Formulation
from jaxsmo.problems.parameters import NOT_NEGATIVE, setting
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart, select_status
from jaxsmo.solvers.base import Solver, require_linear
from jaxsmo.solvers.certificate import compute_noise_floor

MAX_FEATURES = 8192  # the Hessian is features × features
MAX_STEPS = 1000
BAND_RATIO = 4  # by which the band narrows at each move of the anchor
MAX_TEST_COUNT = 20  # failed KKT tests after which rounding is taken to be the cause


class PrimalPoint(NamedTuple):
    """The point that Newton's method moves."""

    w: Any  # (d,)
    centre: Any  # (d,) X is taken about this, which keeps the bias apart from w
    bias: Any
    scores: Any  # (n,) Xw + bias
    summed_coef: Any  # (n,) the coefficients that `total` is the sum for
    total: Any  # (d,) Xᵀ summed_coef
    stiffness: Any  # (n,) the weights that `hessian` is the sum for
    hessian: Any  # (d + 1, d + 1) Σ stiffness (x, 1)(x, 1)ᵀ


class NewtonState(NamedTuple):
    """The solve between two Newton steps."""

    problem: Problem
    point: PrimalPoint
    anchor: Any  # (copies, n)
    band: Any
    solution: Solution  # the last candidate that was tested
    status: Any
    test_count: Any
    step_count: Any


class Newton(Solver[NewtonState]):
    """The optimum for a linear kernel, in a few dozen passes over many rows of few features.

    Args:
        tol: the KKT gap to reach, as for `SMO`.
        max_steps: the most Newton steps; by default 1,000.

    Example:
        >>> jaxsmo.fit(X, y, kernel=jaxsmo.Linear(), solver=jaxsmo.Newton()).w.shape
        (4,)
    """

    max_steps: Scalar | None = setting(None, NOT_NEGATIVE)

    exact = True
    keeps_w = True
    name = "newton"

    def select_solver(
        self, svm: Formulation, kernel: Kernel, shape: tuple[int, int], is_sparse: bool = False
    ) -> Solver[Any]:
        require_linear(self.name, svm, kernel, *LINEAR_FORMULATIONS)
        if shape[1] > MAX_FEATURES:
            limit = f"at most {MAX_FEATURES:,} features"
            raise InputError(
                f"the newton solver takes {limit}; coordinate-descent takes any number"
            )
        return self

    def start(
        self, matrix: KernelMatrix, problem: Problem, warm_start: WarmStart, key: Any
    ) -> NewtonState:
        xp, features = problem.xp, matrix.get_features(problem.rows)
        zero, zeros, w = xp.zeros(()), xp.zeros(features.shape[0]), xp.zeros(features.shape[1])
        anchor, status = problem.clip(warm_start.beta), xp.array(Status.RUNNING, np.int32)
        solution = Solution(anchor, zeros, xp.zeros(1), zero, zero, zero, status)
        centre = w  # only a free bias can make up for a shift of the rows
        if problem.bias == "free":
            is_present = problem.is_present
            centre = features.multiply_transposed(
                is_present / xp.maximum(is_present.sum(dtype=float), 1)
            )
        # As wide as the targets, and wider if C is so large that the first steps would be stiff.
        squares = take(matrix.rounding, problem.rows) ** 2 - (centre**2).sum()
        stiffness = ((problem.upper - problem.lower) * squares).sum() / problem.count_rows()
        band = xp.clip(stiffness / 100, 2 * problem.unit, 1e6 * problem.unit)
        point = PrimalPoint(w, centre, zero, zeros, zeros, w, zeros, xp.zeros((len(w) + 1,) * 2))
        return NewtonState(problem, point, anchor, band, solution, status, zero, zero)

    def step(self, matrix: KernelMatrix, state: NewtonState) -> NewtonState:
        problem = state.problem
        xp = state.problem.xp
        features = matrix.get_features(state.problem.rows)
        anchor, widths = state.anchor, problem.upper - problem.lower
        compliance = widths / state.band  # β's move for a unit of gradient
        if problem.ridge is not None:
            anchor, compliance = 0 * anchor, (widths > 0) / problem.ridge[None]
        point, beta, gain, is_solved = _take_newton_step(
            features, problem, state.point, anchor, compliance
        )
        step_count, is_near, moves_anchor = state.step_count + 1, True, is_solved
        if problem.ridge is None:
            # The band has done its job once Newton's gain is small beside the violations it hides.
            change = abs(beta - state.anchor)
            hidden = change / xp.maximum(compliance, 1e-300)
            is_near = 2 * hidden.max() <= problem.scale_tolerance(self.tol, None)
            moves_anchor = is_solved | (~is_near & (gain <= 0.1 * (hidden * change).sum()))
        is_exhausted = step_count >= (MAX_STEPS if self.max_steps is None else self.max_steps)
        is_candidate = is_near & is_solved

        def test(carry: tuple[Solution, PrimalPoint]) -> tuple[Solution, PrimalPoint]:
            return self._test(matrix, features, problem, point, beta, step_count)

        solution, point = apply_if(is_candidate | is_exhausted, test, (state.solution, point))
        test_count = state.test_count + is_candidate
        status = select_status(
            (~xp.isfinite(gain), Status.OVERFLOW),
            (is_candidate & (solution.status == int(Status.CONVERGED)), Status.CONVERGED),
            (test_count >= MAX_TEST_COUNT, Status.PRECISION),
            (is_exhausted, Status.STEP_LIMIT),
        )
        anchor = xp.where(moves_anchor, beta, state.anchor)
        band = xp.where(moves_anchor & xp.logical_not(is_near), state.band / BAND_RATIO, state.band)
        return NewtonState(problem, point, anchor, band, solution, status, test_count, step_count)

    def solution(self, matrix: KernelMatrix, state: NewtonState) -> Solution:
        return state.solution._replace(status=state.status)

    def _test(
        self,
        matrix: KernelMatrix,
        features: Any,
        problem: Problem,
        point: PrimalPoint,
        beta: Any,
        steps: Any,
    ) -> tuple[Solution, PrimalPoint]:
        """β made feasible and put to the KKT test; and the point with its sums recomputed."""
        beta = problem.feasible(beta)
        w = features.multiply_transposed(coef := beta.sum(axis=0))
        solution = self.certify(matrix, problem, beta, features.multiply(w), steps)
        tolerance = problem.scale_tolerance(self.tol, None)
        if (
            is_traced(w)
            or 8 * compute_noise_floor(take(matrix.rounding, problem.rows), coef) < tolerance
        ):
            return solution, point

        # A huge column makes Xᵀβ cancel, so the scores come from Newton's own w. A Newton step from
        # there ends on a w that is exactly Xᵀβ' for a β' next to β. The test is made at that point.
        scores = features.multiply(point.w)
        point = point._replace(
            scores=scores - point.centre @ point.w + point.bias,
            summed_coef=coef,
            total=w - coef.sum() * point.centre,
        )
        direction, _, shift = _find_direction(features, problem, point, coef, point.stiffness.max())
        solution = self.solution_at(problem, beta, scores, steps, None)
        is_optimal = solution.gap + 2 * abs(shift).max() <= tolerance
        solution = solution._replace(
            status=select_status((is_optimal, Status.CONVERGED)), w=point.w
        )
        return solution, point


def _find_direction(
    features: Any, problem: Problem, point: PrimalPoint, coef: Any, max_compliance: Any
) -> tuple[Any, Any, Any]:
    """Newton's direction in w and then the bias, its predicted gain, and the scores' change."""
    xp, d, penalty = problem.xp, len(point.w), float(problem.bias != "free")
    gradient = xp.append(point.w - point.total, penalty * point.bias - coef.sum())
    # A free bias has no curvature if no row is in the band.
    bias_ridge = penalty or (1e-6 * max_compliance + 1e-300) * ~point.stiffness.any()
    ridge = xp.append(xp.ones(d), bias_ridge) + 1e-15 * point.hessian.diagonal()
    size = d + (problem.bias != "none")
    direction = -solve_positive_definite(
        (point.hessian + xp.diag(ridge))[:size, :size], gradient[:size]
    )
    direction = pad_to_multiple(direction, d + 1)
    shift = features.multiply(direction[:-1]) + (
        direction[-1] - (point.centre * direction[:-1]).sum()
    )
    return direction, -(gradient * direction).sum(), shift


def _take_newton_step(
    features: Any, problem: Problem, point: PrimalPoint, anchor: Any, compliance: Any
) -> tuple[PrimalPoint, Any, Any, Any]:
    """The next point, its β, the predicted gain, and whether the point is the minimum."""
    unclipped = anchor - compliance * (point.scores + problem.linear)
    coef, is_free = problem.clip(unclipped).sum(axis=0), problem.is_free(unclipped)
    point = _update_sums(features, point, coef, (compliance * is_free).sum(axis=0))
    direction, gain, shift = _find_direction(features, problem, point, coef, compliance.max())
    dw, db, rate = direction[:-1], direction[-1], compliance * shift

    def compute_slope(t: Any) -> Any:
        regulariser_slope = ((point.w + t * dw) * dw).sum() + (problem.bias != "free") * (
            point.bias + t * db
        ) * db
        return regulariser_slope - (problem.clip(unclipped - t * rate) * shift).sum()

    t = _search_line(compute_slope, -gain)
    beta = problem.clip(unclipped - t * rate)
    # Within one set of free variables the function is quadratic, and a full step ends on it.
    is_exact = (abs(t - 1) < 1e-3) & (problem.is_free(beta) == is_free).all()
    is_solved = is_exact | (gain <= 1e-14 * abs((beta * problem.linear).sum()))
    point = point._replace(
        w=point.w + t * dw, bias=point.bias + t * db, scores=point.scores + t * shift
    )
    return point, beta, gain, is_solved


def _update_sums(features: Any, point: PrimalPoint, coef: Any, stiffness: Any) -> PrimalPoint:
    """The point with its sums for these coefficients and this stiffness."""
    # Late in a solve few rows enter or leave the band, and it is faster to count only those.
    xp = get_namespace(coef)
    change = stiffness - point.stiffness
    coef_change = coef - point.summed_coef
    keeps_sum = (stiffness != 0).sum(dtype=np.int32) > 2 * (change != 0).sum(dtype=np.int32)
    hessian = features.sum_outer_products(xp.where(keeps_sum, change, stiffness), point.centre)
    total = (
        point.total + features.multiply_transposed(coef_change) - coef_change.sum() * point.centre
    )
    hessian += point.hessian * keeps_sum
    return point._replace(summed_coef=coef, total=total, stiffness=stiffness, hessian=hessian)


def _search_line(compute_slope: Callable[[Any], Any], first_slope: Any) -> Any:
    """Nearly the t in (0, 1] where an increasing slope is zero: the Illinois method."""
    xp = get_namespace(first_slope)

    def narrow(carry: Any) -> Any:
        far, far_slope, near, near_slope, count = carry
        secant = near - near_slope * (near - far) / (near_slope - far_slope)
        # The root may be orders of magnitude below 1, so every third try halves the logarithm.
        middle = xp.where(far * near > 0, xp.sqrt(far * near), (far + near) / 16)
        slope = compute_slope(t := xp.where(count % 3 == 2, middle, secant))
        has_crossed = slope * near_slope < 0
        far_slope = xp.where(has_crossed, near_slope, far_slope / 2)
        return xp.where(has_crossed, near, far), far_slope, t, slope, count + 1

    def is_inexact(carry: Any) -> Any:
        _, _, t, slope, count = carry
        return (
            (abs(slope) > -0.1 * first_slope)
            & ((t < 1) | (slope > 0))
            & (count < 60)
            & (first_slope < 0)
        )

    one = xp.ones(())
    return while_loop(
        is_inexact, narrow, (0 * one, first_slope, one, compute_slope(one), np.int32(0))
    )[2]
