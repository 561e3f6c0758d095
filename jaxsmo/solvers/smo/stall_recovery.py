"""When pair steps stall: an interior-point solve of the free rows and the worst violators."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxsmo.backend.array_ops import PADDING, find_top_indices, is_traced, matmul, set_at, take
from jaxsmo.backend.device_config import get_device_config
from jaxsmo.kernels.matrix import Operator
from jaxsmo.solvers.certificate import compute_error_variance
from jaxsmo.solvers.smo.cost_model import (
    DOUBLE_STEP_RATIO,
    STEP_COST,
    estimate_interior_point_work,
)
from jaxsmo.solvers.smo.interior_point import solve_interior_point
from jaxsmo.solvers.smo.state import SMOState, Stopping, count_true

MIN_ROW_COUNT, MAX_ROW_COUNT = 256, 2048  # of its working set: the largest takes a second or two
INITIAL_RANK = 200.0  # a guess at `SMOState.interior_rank`, which makes the first solve cheap
STEPS_PER_ROW = 20  # a well-conditioned solve takes fewer pair steps for each row
# After the first, the k-th solve waits for pair steps that cost k / this as much as it does. So
# they come quickly while they may be finishing the job, and cannot take over if they are not.
EAGER_SOLVE_COUNT = 8
# Within this many tolerances of the end, pair steps mostly get there first, and are given longer.
NEAR_TOLERANCES, NEAR_COST_FACTOR = 1000, 4


def has_stalled(state: SMOState, stopping: Stopping) -> Any:
    """Whether pair steps have cost more than an interior-point solve would, and one would fit."""
    xp, progress = state.problem.xp, state.progress
    step_ratio = xp.where(state.is_precise, DOUBLE_STEP_RATIO, 1)
    is_slow = progress.step_count * step_ratio > STEPS_PER_ROW * stopping.row_count
    if not is_traced(is_slow) and not is_slow:
        return is_slow
    factor = xp.where(
        state.interior_point_solve_count > 0,
        state.interior_point_solve_count / EAGER_SOLVE_COUNT,
        1,
    )
    is_near = progress.gap < NEAR_TOLERANCES * progress.get_target_gap(state.problem, stopping)
    factor = xp.where(is_near, xp.maximum(factor, NEAR_COST_FACTOR), factor)
    step_work = step_ratio * STEP_COST * get_device_config().working_set_size
    spent = (progress.step_count - state.step_count_at_interior_point) * step_work
    free_count, row_count = _count_rows(state)
    return (
        is_slow
        & (free_count <= 1.5 * MAX_ROW_COUNT)
        & (spent > factor * estimate_interior_point_work(row_count))
    )


def _count_rows(state: SMOState) -> tuple[Any, Any]:
    """The free rows, and the rows to solve for: those, with half as many violators again.

    Pair steps leave many rows free that belong on a bound. A set that is well above the rank puts
    its own there, so a few small sets do the work of a large one.
    """
    xp, free_count = state.problem.xp, count_true(state.problem.is_free(state.beta).any(axis=0))
    count = xp.clip(
        xp.minimum(1.5 * free_count, 2 * state.interior_rank) + 128, MIN_ROW_COUNT, MAX_ROW_COUNT
    )
    return free_count, xp.minimum(count, count_true(state.is_current))


def solve_stalled_rows(operator: Operator, state: SMOState, violations: Any, tol: Any) -> SMOState:
    """The state with the free rows and worst violators solved, by a float64 `operator`."""
    problem, xp, count = state.problem, state.problem.xp, _count_rows(state)[1]
    is_free = problem.is_free(state.beta).any(axis=0) & state.is_current
    priority = xp.where(is_free, np.inf, violations.max(axis=(0, 1)))
    size = min(MAX_ROW_COUNT, len(priority)) if is_traced(count) else int(count)
    indices = find_top_indices(priority, size)
    indices = xp.where(take(priority, indices) > -np.inf, indices, PADDING)

    part, beta = problem.select(indices), take(state.beta, indices) * (indices >= 0)
    K = xp.asarray(operator.compute_submatrix(part.rows))
    fixed_scores = take(state.scores, indices) - matmul(K, beta.sum(axis=0))
    part = replace(part, linear=part.linear + fixed_scores, totals=part.sum_groups(beta))
    beta, is_definite = solve_interior_point(part, K, take(state.rounding, indices), beta, tol)

    all_beta = set_at(state.beta, indices, beta)
    change, progress = all_beta.sum(axis=0) - state.coef, state.progress
    # The change is passed on in float64, so it adds to the errors only once those are float64's.
    variance = compute_error_variance(state.rounding, change) * state.is_precise
    return state._replace(
        beta=all_beta,
        scores=state.scores + operator.multiply(change, problem.rows, state.is_current),
        interior_point_solve_count=xp.where(
            is_definite, state.interior_point_solve_count + 1, np.inf
        ),
        interior_rank=count_true(part.is_free(beta).any(axis=0)),
        step_count_at_interior_point=progress.step_count,
    ).update_progress(
        variance=progress.variance + variance,
        work=progress.work + estimate_interior_point_work(count),
    )
