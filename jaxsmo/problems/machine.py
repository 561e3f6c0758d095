"""One solved problem, as a score function."""

from typing import Any, NamedTuple, Self

from jaxsmo.backend.sharding import ONE_DEVICE, Shards
from jaxsmo.problems.problem import MIN_MARGIN, Problem, Solution, Status, compute_margin


class Machine(NamedTuple):
    """Σ coef K(row, x) + bias, with the results of its solve. A stack of them has a first axis."""

    coef: Any  # (n,)
    bias: Any
    scale: Any  # of the coefficients, over the solution's
    objective: Any
    gap: Any
    steps: Any
    status: Any

    @classmethod
    def from_solution(
        cls, problem: Problem, solution: Solution, shards: Shards = ONE_DEVICE
    ) -> Self:
        """The solution's score function, scaled to a margin of 1."""
        xp, status = problem.xp, solution.status
        scale = xp.ones(solution.rho.shape[:-1], solution.rho.dtype)
        bias = 0 - solution.rho.mean(axis=-1)  # so that no bias is 0, not −0
        if problem.normalised:
            # With an empty class the totals are zero, and every score is the other class's sign.
            is_one_sided = (problem.totals == 0).all(axis=-1)
            bias = xp.where(
                is_one_sided,
                xp.sign(shards.sum((problem.upper + problem.lower).sum(axis=(-2, -1)))),
                bias,
            )
            margin = compute_margin(solution.rho)
            has_no_margin = (margin <= MIN_MARGIN * problem.unit) & ~is_one_sided
            status = xp.where(has_no_margin, xp.maximum(status, int(Status.NO_MARGIN)), status)
            scale = 1 / xp.where(margin > 0, margin, 1)
        return cls(
            coef=solution.beta.sum(axis=-2) * scale[..., None],
            bias=bias * scale,
            scale=scale,
            objective=solution.objective * scale**2,
            gap=solution.gap * scale,
            steps=solution.steps,
            status=status,
        )
