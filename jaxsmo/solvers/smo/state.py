"""The state of an SMO solve, and the rules for stopping it.

Only the active rows' scores are updated after each working set. The others are reconstructed from
an anchor: the last point at which every score was known.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxsmo.backend.sharding import ONE_DEVICE, Shards
from jaxsmo.problems.problem import Problem, compute_margin

# Well-posed problems have taken up to a tenth of this many pair steps, plus this many for each row.
MAX_STEPS, MAX_STEPS_PER_ROW = 2e7, 2e3
THIN_MARGIN = 1e-4  # a nu-SVC margin below this is mostly none at all, and resolving it is slow


class Stopping(NamedTuple):
    """When to stop."""

    tol: Any
    max_steps: Any  # None for the default
    row_count: Any

    def count_steps_left(self, problem: Problem, rho: Any, step_count: Any) -> Any:
        """How many more pair steps the solve may take."""
        if self.max_steps is not None:
            return self.max_steps - step_count
        limit = MAX_STEPS + MAX_STEPS_PER_ROW * self.row_count
        if problem.normalised:
            limit = problem.xp.where(compute_margin(rho) < THIN_MARGIN, limit / 20, limit)
        return limit - step_count


class Progress(NamedTuple):
    """The scalars that each working set updates."""

    rho: Any  # (groups,)
    gap: Any  # among the rows whose scores are current
    noise_floor: Any  # the gap below which steps would only follow rounding errors
    variance: Any  # of the errors that the scores have accumulated: see `compute_error_variance`
    step_count: Any
    last_step_count: Any  # of the latest working set
    iteration_count: Any  # of working sets
    work: Any  # in multiplications of a matrix product
    is_stuck: Any  # whether no β changed: every update was below floating-point resolution

    def get_target_gap(self, problem: Problem, stopping: Stopping) -> Any:
        """The gap to aim for."""
        return problem.xp.maximum(problem.scale_tolerance(stopping.tol, self.rho), self.noise_floor)

    def is_finished(self, problem: Problem, stopping: Stopping) -> Any:
        """Whether working sets have nothing left to do. They aim a little below the target."""
        needs_steps = (self.gap > 0.99 * self.get_target_gap(problem, stopping)) & ~self.is_stuck
        return ~needs_steps | (stopping.count_steps_left(problem, self.rho, self.step_count) < 1)


class SMOState(NamedTuple):
    """A feasible β with its scores Kc."""

    problem: Problem
    rounding: Any  # (n,) as in `KernelMatrix`
    beta: Any  # (copies, n)
    scores: Any  # (n,)
    is_current: Any  # (n,) which scores are up to date
    anchor_coef: Any  # (n,)
    anchor_scores: Any  # (n,)
    exact_coef: Any  # (n,) c when every score was last exact
    progress: Progress
    status: Any
    is_precise: Any  # whether kernel values are in float64
    attempt_count: Any  # to certify, in this precision
    anchor_work: Any
    interior_point_solve_count: (
        Any  # interior-point solves so far; infinite if the kernel is indefinite
    )
    interior_rank: Any  # the free rows that the last one left, about the rank of K that matters
    step_count_at_interior_point: Any  # the pair steps before the last one

    @property
    def coef(self) -> Any:
        """c: the sum of each row's variables."""
        return self.beta.sum(axis=0)

    @property
    def gap(self) -> Any:
        """The latest KKT gap."""
        return self.progress.gap

    def update_progress(self, **changes: Any) -> "SMOState":
        """With some fields of `progress` replaced."""
        return self._replace(progress=self.progress._replace(**changes))

    def compute_violations(self) -> Any:
        """`Problem.compute_violations`, and −∞ for the rows whose scores are not current."""
        violations = self.problem.compute_violations(self.beta, self.scores, self.progress.rho)
        return violations + self.problem.xp.where(self.is_current, 0, -np.inf)


def count_true(mask: Any, shards: Shards = ONE_DEVICE) -> Any:
    """How many entries are true over all devices, as a float."""
    return shards.sum(mask.sum(dtype=np.int32)).astype(float)
