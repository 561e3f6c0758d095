"""Setting aside the rows that are far from violating, and reconstructing their scores."""

from typing import Any

import numpy as np

from jaxsmo.backend.array_ops import apply_if, select_indices, set_at, take
from jaxsmo.backend.device_config import get_device_config
from jaxsmo.kernels.matrix import KernelMatrix, Operator
from jaxsmo.solvers.certificate import compute_error_variance
from jaxsmo.solvers.smo.cost_model import (
    RECONSTRUCTION_INTERVAL,
    estimate_kernel_work,
    get_next_check,
)
from jaxsmo.solvers.smo.state import SMOState, Stopping, count_true
from jaxsmo.solvers.smo.working_set import ActiveSet, optimise_active_set

# A row stays active while it is within this fraction of the gap, plus this many tolerances, of
# violating. With less, too many come back; with more, too few leave.
ACTIVE_GAP_FRACTION, ACTIVE_TOLERANCES = 0.25, 10


def reconstruct_scores(matrix: KernelMatrix, state: SMOState, stopping: Stopping) -> SMOState:
    """The state with every score current, if the active rows are done or enough work has passed."""
    problem, progress, shards = state.problem, state.progress, matrix.shards
    coef, is_stale = state.coef, ~state.is_current & (problem.rows >= 0)
    change = coef - state.anchor_coef
    value_count = count_true(change != 0, shards) * count_true(is_stale, shards) / shards.count
    work = estimate_kernel_work(value_count, matrix.fast.cost)
    is_due = progress.work - state.anchor_work >= RECONSTRUCTION_INTERVAL * work
    is_due |= progress.is_finished(problem, stopping)

    def add_change(operator: Operator, scores: Any) -> Any:
        return scores + operator.multiply(change, problem.rows, is_stale)

    def reconstruct(state: SMOState) -> SMOState:
        scores = matrix.apply_in_precision(state.is_precise, add_change, state.anchor_scores)
        scores = problem.xp.where(is_stale, scores, state.scores)
        chunk_size = get_device_config().traced_tile_shape[1]
        variance = compute_error_variance(state.rounding, change, shards, chunk_size) * (work > 0)
        return state._replace(
            scores=scores,
            is_current=problem.rows >= 0,
            anchor_coef=coef,
            anchor_scores=scores,
            anchor_work=progress.work + work,
        ).update_progress(variance=progress.variance + variance, work=progress.work + work)

    return apply_if(is_due, reconstruct, state)


def shrink_and_optimise(
    matrix: KernelMatrix, state: SMOState, violations: Any, stopping: Stopping
) -> SMOState:
    """The state after working sets among the rows near violating, until the next check is due."""
    problem, progress, shards = state.problem, state.progress, matrix.shards
    margin = ACTIVE_GAP_FRACTION * progress.gap + ACTIVE_TOLERANCES * progress.get_target_gap(
        problem, stopping
    )
    is_active = violations.max(axis=(0, 1)) > -margin  # which every free variable is
    indices = select_indices(is_active)
    active = ActiveSet(
        problem.select(indices), take(state.rounding, indices), is_active.sum(dtype=np.int32)
    )
    start = take(state.beta, indices) * (indices >= 0), take(state.scores, indices), progress
    max_work = get_next_check(progress.work, stopping.row_count / shards.count)
    beta, scores, progress = optimise_active_set(
        matrix, state.is_precise, active, start, stopping, max_work
    )
    return state._replace(
        beta=set_at(state.beta, indices, beta),
        scores=set_at(state.scores, indices, scores),
        is_current=is_active,
        progress=progress,
    )
