"""The check between runs of working sets: certify the optimum, or decide how the solve goes on."""

from typing import Any

import numpy as np

from jaxsmo.backend.array_ops import apply_if
from jaxsmo.backend.sharding import Shards
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.problems.problem import Status, compute_kkt_gap, compute_rho_shift, select_status
from jaxsmo.solvers.certificate import (
    FLOAT32_EPSILON,
    FLOAT64_EPSILON,
    compute_error_bounds,
    compute_error_variance,
    compute_noise_floor,
)
from jaxsmo.solvers.smo.state import SMOState, Stopping, count_true

MAX_ATTEMPTS = 4  # to certify in one precision: the first or second succeeds, if any does
MAX_OBJECTIVE_ERROR = 2e-4  # from the errors' bounds, as a fraction of the objective
TYPICAL_ERROR = 0.1  # the greatest error among the scores, as a fraction of their mean bound


def check_convergence(
    matrix: KernelMatrix, state: SMOState, stopping: Stopping
) -> tuple[SMOState, Any]:
    """The state with its gap, status and precision decided; and its violations."""
    problem, shards, xp = state.problem, matrix.shards, state.problem.xp
    violations, was_stuck = state.compute_violations(), state.progress.is_stuck
    worst = problem.find_worst(violations, shards)
    shift = compute_rho_shift(worst)
    violations = violations + xp.stack([shift, -shift])[:, :, None]
    state = state.update_progress(
        gap=compute_kkt_gap(worst), rho=state.progress.rho + shift, is_stuck=was_stuck & False
    )
    are_scores_current = count_true(~state.is_current & (problem.rows >= 0), shards) == 0
    is_within_target = are_scores_current & (
        state.gap <= state.progress.get_target_gap(problem, stopping)
    )
    objective = problem.compute_objective(state.beta, state.scores, shards)

    def certify(carry: tuple[SMOState, Any, Any]) -> tuple[SMOState, Any, Any]:
        return _certify(matrix, carry[0], violations, objective, stopping)

    state, violations, gap_bound = apply_if(
        is_within_target, certify, (state, violations, xp.array(np.inf))
    )
    progress, coef = state.progress, state.coef
    is_precision_exhausted = was_stuck | (state.attempt_count >= MAX_ATTEMPTS)
    status = select_status(
        (~xp.isfinite(objective + progress.variance), Status.OVERFLOW),
        (gap_bound <= 2 * problem.scale_tolerance(stopping.tol, progress.rho), Status.CONVERGED),
        (is_precision_exhausted & state.is_precise, Status.PRECISION),
        (
            stopping.count_steps_left(problem, progress.rho, progress.step_count) < 1,
            Status.STEP_LIMIT,
        ),
    )
    # Float64 starts with no score known, so that the next step computes them all.
    restarts = (status == int(Status.RUNNING)) & is_precision_exhausted
    errors = _bound_errors(state, coef, shards)
    mean_error = shards.sum((errors * (problem.rows >= 0)).sum()) / stopping.row_count
    typical_error = xp.where(restarts, 0, TYPICAL_ERROR * mean_error)
    noise_floor = xp.maximum(compute_noise_floor(state.rounding, coef, shards), typical_error)
    state = state._replace(status=status).update_progress(noise_floor=noise_floor)
    return apply_if(restarts, _restart_in_float64, state), violations


def _restart_in_float64(state: SMOState) -> SMOState:
    zeros = state.problem.xp.zeros_like(state.scores)
    return state._replace(
        is_current=state.is_current & False,
        anchor_coef=zeros,
        anchor_scores=zeros,
        exact_coef=zeros,
        is_precise=state.is_precise | True,
        attempt_count=0 * state.attempt_count,
    ).update_progress(variance=zeros[0], gap=zeros[0])


def _bound_errors(state: SMOState, coef: Any, shards: Shards) -> Any:
    """A bound on each score's rounding error.

    The kernel values' own errors count for the whole change since the scores were exact, and those
    of the sums for each step on the way.
    """
    change = coef - state.exact_coef * ~state.is_precise
    variance = state.progress.variance + compute_error_variance(state.rounding, change, shards)
    return state.problem.xp.where(
        state.is_precise, FLOAT64_EPSILON, FLOAT32_EPSILON
    ) * compute_error_bounds(state.rounding, variance)


def _certify(
    matrix: KernelMatrix, state: SMOState, violations: Any, objective: Any, stopping: Stopping
) -> tuple[SMOState, Any, Any]:
    """The state and its violations, and a bound on its true gap.

    Scores whose error could hide a violation, or show in the objective, are recomputed in float64.
    """
    problem, shards, coef, xp = state.problem, matrix.shards, state.coef, state.problem.xp
    errors = _bound_errors(state, coef, shards)
    tol = problem.scale_tolerance(stopping.tol, state.progress.rho)
    objective_error = shards.sum(((coef * errors) ** 2).sum()) ** 0.5
    is_uncertain = violations.max(axis=(0, 1)) + errors > 0.99 * tol
    is_uncertain |= (coef != 0) & (objective_error > MAX_OBJECTIVE_ERROR * abs(objective))
    # If the errors have kept the steps from the tolerance, they go on from wholly exact scores.
    refreshes_all = state.progress.noise_floor > tol
    is_uncertain |= refreshes_all & (problem.rows >= 0)

    exact = matrix.exact.multiply(
        coef * (count_true(is_uncertain, shards) > 0), problem.rows, is_uncertain
    )
    scores = xp.where(is_uncertain, exact, state.scores)
    exact_errors = compute_error_bounds(
        state.rounding, compute_error_variance(state.rounding, coef, shards)
    )
    errors = xp.where(is_uncertain, FLOAT64_EPSILON * exact_errors, errors)
    state = state._replace(
        scores=scores,
        anchor_scores=scores,
        exact_coef=xp.where(refreshes_all, coef, state.exact_coef),
        attempt_count=state.attempt_count + 1,
    )
    violations = state.compute_violations()
    gap, gap_bound = (
        compute_kkt_gap(problem.find_worst(each, shards))
        for each in (violations, violations + errors)
    )
    variance = state.progress.variance * ~refreshes_all
    return state.update_progress(gap=gap, variance=variance), violations, gap_bound
