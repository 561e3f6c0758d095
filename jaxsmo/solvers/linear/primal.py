"""For the approximate linear solvers: the primal objective, and the best bias for a given w."""

from collections.abc import Callable
from typing import Any

from jaxsmo.backend.array_ops import get_namespace, while_loop
from jaxsmo.problems.problem import Problem

BISECTION_COUNT = 30


def compute_response(problem: Problem, scores: Any, rho: Any) -> Any:
    """The β that the primal loss stands for: C y where the margin is violated, else 0."""
    return (problem.lower + (problem.upper - problem.lower) * (scores + problem.linear < rho))[0]


def compute_primal(problem: Problem, coef: Any, scores: Any, rho: Any) -> Any:
    """½‖w‖² + C Σ hinge, for w = Xᵀ coef with those `scores`, and the bias −ρ."""
    loss = compute_response(problem, scores, rho) * (rho - scores - problem.linear[0])
    return (coef * scores / 2 + loss).sum()


def bracket_best_rho(problem: Problem, scores: Any) -> tuple[Any, Any]:
    """Two values of ρ, very near each other, that enclose the one with the least primal loss."""
    gradient, widths = scores + problem.linear[0], (problem.upper - problem.lower)[0]
    least, limit = problem.lower.sum(), abs(scores).max() + 2
    return bisect(lambda rho: least + (widths * (gradient < rho)).sum(), -limit, limit)


def bisect(increasing: Callable[[Any], Any], low: Any, high: Any) -> tuple[Any, Any]:
    """A billionth of [low, high], around the root of an `increasing` function."""
    xp = get_namespace(low, high)

    def halve(carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        low, high, count = carry
        is_below = increasing(middle := (low + high) / 2) < 0
        return xp.where(is_below, middle, low), xp.where(is_below, high, middle), count + 1

    return while_loop(lambda carry: carry[2] < BISECTION_COUNT, halve, (low, high, xp.zeros(())))[
        :2
    ]
