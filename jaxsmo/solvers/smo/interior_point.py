"""Mehrotra's interior-point method, for a problem whose kernel matrix is at hand.

Pair steps crawl when K is ill-conditioned, as with a large C or unscaled features. This takes a few
dozen Newton steps whatever the conditioning, each with one Cholesky factorisation.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsmo.backend.array_ops import (
    factor_cholesky,
    is_traced,
    matmul,
    solve_cholesky,
    solve_positive_definite,
    while_loop,
)
from jaxsmo.problems.problem import Problem

MAX_STEPS = 90  # most take 15 to 30, and up to 70 if C is a trillion times the multipliers
BOUNDARY_FRACTION = 0.995  # of the way to the nearest bound that a step may go
RIDGE = 2e-15  # of K's diagonal, times the root of its size: what rounding leaves of a null space
BOUND_SIGNS = np.array([1.0, -1.0])[:, None, None]  # of β in the slack to each bound


class InteriorPoint(NamedTuple):
    """A point strictly inside the bounds, or a direction from one."""

    beta: Any  # (copies, n)
    scores: Any  # (n,)
    slack: Any  # (2, copies, n) the distance to the lower bound, and to the upper
    multiplier: Any  # (2, copies, n) of those bounds
    rho: Any  # (groups,)


def solve_interior_point(
    problem: Problem, K: Any, rounding: Any, beta: Any, tol: Any
) -> tuple[Any, Any]:
    """The optimum, or `beta` if that is no worse; and whether K is positive semi-definite.

    An indefinite problem has many local optima, and is left to pair steps. `rounding` is as in
    `KernelMatrix`: where distances cancel, it makes K less definite than its diagonal suggests.
    """
    xp = problem.xp
    if is_traced(K):  # XLA would move the first factorisation out of the caller's conditional
        K, beta = jax.lax.optimization_barrier((K, beta))
    ridge = RIDGE * len(K) ** 0.5 * xp.maximum(K.diagonal(), rounding**2 / 10) + 1e-300
    is_definite = xp.isfinite(factor_cholesky(K + xp.diag(100 * ridge))[-1, -1])

    def step(carry: Any) -> tuple[InteriorPoint, Any, Any, Any]:
        point, answer, _, step_count = carry
        point = _take_newton_step(problem, K, ridge, point)
        tolerance = problem.scale_tolerance(tol, point.rho)
        rounded, gap = _round_to_bounds(problem, K, point, tolerance)
        is_solved, has_failed = gap <= tolerance / 2, ~xp.isfinite(point.beta.sum())
        # Where float64 cannot hold the optimum, the last point inside the bounds is the best known.
        answer = xp.where(has_failed, answer, xp.where(is_solved, rounded, point.beta))
        return (
            point,
            answer,
            ~(is_solved | has_failed) & (step_count + 1 < MAX_STEPS),
            step_count + 1,
        )

    start = _make_start(problem, K), beta, is_definite, np.int32(0)
    new_beta = problem.feasible(while_loop(lambda carry: carry[2], step, start)[1])
    change = new_beta - beta  # the gain from it is far more exact than two objectives' difference
    gain = -(change * (matmul(K, (beta + change / 2).sum(axis=0)) + problem.linear)).sum()
    return xp.where(gain > 0, new_beta, beta), is_definite


def _make_start(problem: Problem, K: Any) -> InteriorPoint:
    """Midway between the bounds, with multipliers as large as the gradient there."""
    xp = problem.xp
    is_present = problem.lower < problem.upper
    beta = (problem.lower + problem.upper) / 2
    slack, scores = xp.where(is_present, problem.upper - beta, 1), matmul(K, beta.sum(axis=0))
    multiplier = is_present * (abs(scores + problem.linear).max() + problem.unit)
    return InteriorPoint(
        beta, scores, xp.stack([slack] * 2), xp.stack([multiplier] * 2), 0 * problem.totals
    )


def _round_to_bounds(
    problem: Problem, K: Any, point: InteriorPoint, tolerance: Any
) -> tuple[Any, Any]:
    """β with each variable on its nearer bound if its multiplier is significant; and the gap."""
    xp, is_nearer_lower = problem.xp, point.slack[0] <= point.slack[1]
    at_lower, at_upper = xp.stack([is_nearer_lower, ~is_nearer_lower]) & (
        point.multiplier > tolerance / 8
    )
    change = xp.where(at_lower, -point.slack[0], xp.where(at_upper, point.slack[1], 0))
    beta = problem.clip(
        xp.where(at_lower, problem.lower, xp.where(at_upper, problem.upper, point.beta))
    )
    gap = problem.compute_gap(beta, point.scores + matmul(K, change.sum(axis=0)), point.rho)
    # The sums must be restored afterwards, which may move the scores by this much.
    return beta, gap + abs(problem.sum_groups(change)).max() * K.diagonal().max()


def _take_newton_step(problem: Problem, K: Any, ridge: Any, point: InteriorPoint) -> InteriorPoint:
    """A step towards the optimum, corrected by how far a predictor step would get."""
    xp, is_present = problem.xp, problem.lower < problem.upper
    curvature = (point.multiplier / point.slack).sum(axis=0) + ridge
    solve = _build_linear_solver(problem, K, xp.where(is_present, 1 / curvature, 0))
    excess = point.scores + problem.linear - point.rho[:, None]
    deficit = problem.totals - problem.sum_groups(point.beta)

    def find_direction(products: Any) -> InteriorPoint:
        """Towards the point where each slack × multiplier is as in `products`."""
        barrier = products / point.slack
        beta, rho = solve((BOUND_SIGNS * barrier).sum(axis=0) - excess, deficit)
        slack = BOUND_SIGNS * beta
        multiplier = barrier - point.multiplier - point.multiplier * slack / point.slack
        return InteriorPoint(beta, 0 * point.scores, slack, multiplier * is_present, rho)

    def move(direction: InteriorPoint, fraction: float) -> InteriorPoint:
        multipliers = xp.where(is_present, point.multiplier, 1)
        shrinkage = xp.maximum(
            -direction.slack / point.slack, -direction.multiplier / multipliers
        ).max()
        length = fraction / xp.maximum(shrinkage, fraction)
        return jax.tree.map(lambda value, change: value + length * change, point, direction)

    def average_products(point: InteriorPoint) -> Any:
        return (point.slack * point.multiplier).sum() / (2 * is_present.sum(dtype=float))

    predictor, average = find_direction(0.0), average_products(point)
    target = average * (average_products(move(predictor, 1.0)) / average) ** 3
    new = move(find_direction(target - predictor.slack * predictor.multiplier), BOUNDARY_FRACTION)
    # Small steps update the scores. Recomputed, their rounding would differ at each step, and the
    # multipliers could never settle below it.
    change = new.beta - point.beta
    is_small = abs(change).max() < 1e-2 * abs(new.beta).max()
    scores = matmul(K, xp.where(is_small, change, new.beta).sum(axis=0))
    return new._replace(scores=xp.where(is_small, point.scores + scores, scores))


def _build_linear_solver(
    problem: Problem, K: Any, compliance: Any
) -> Callable[[Any, Any], tuple[Any, Any]]:
    """The function of r and t that gives x and ρ with Kx + x / compliance − ρ = r, and Σx = t.

    A row's copies share their entries of K, so the matrix that is factored is only n × n.
    """
    xp, total, group_count = problem.xp, compliance.sum(axis=0), len(problem.totals)
    root, fractions = xp.sqrt(total), compliance / xp.where(total > 0, total, 1)
    factor = factor_cholesky(xp.eye(len(K)) + root[:, None] * K * root)

    def solve_unconstrained(sides: Any) -> Any:
        mean = (fractions * sides).sum(axis=1, keepdims=True)
        sums = root * solve_cholesky(factor, root * mean[:, 0])
        return compliance * (sides - mean) + fractions * sums[:, None]

    members = xp.broadcast_to(xp.eye(group_count)[:, :, None], (group_count, *compliance.shape))
    responses = solve_unconstrained(members)  # to a unit of each group's ρ
    coupling = problem.sum_groups(responses)

    def solve(sides: Any, totals: Any) -> tuple[Any, Any]:
        x = solve_unconstrained(sides[None])[0]
        deficit = totals - problem.sum_groups(x)
        rho = (
            deficit / coupling[0]
            if group_count == 1
            else solve_positive_definite(coupling, deficit)
        )
        return x + (rho[:, None, None] * responses).sum(axis=0), rho

    return solve
