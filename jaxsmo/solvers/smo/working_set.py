"""Optimising the active rows, one working set after another.

A working set is solved for the change in β, with gradients measured from their ρ, so float32 rounds
only small numbers however large β and the scores are.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxsmo.backend.array_ops import (
    PADDING,
    apply_if,
    find_argmax,
    find_top_indices,
    get_namespace,
    is_traced,
    pad_to_multiple,
    round_up,
    round_up_to_power_of_two,
    select_distinct,
    set_at,
    take,
    take_indices,
    while_loop,
)
from jaxsmo.backend.device_config import get_device_config
from jaxsmo.backend.sharding import Shards
from jaxsmo.kernels.matrix import Columns, KernelMatrix, Operator
from jaxsmo.kernels.tiles import MAX_TILE_SIZE
from jaxsmo.problems.problem import Problem, compute_kkt_gap, compute_rho_shift
from jaxsmo.solvers.certificate import compute_error_variance
from jaxsmo.solvers.smo.cost_model import (
    ITERATION_COST,
    SELECTION_COST,
    STEP_COST,
    estimate_kernel_work,
)
from jaxsmo.solvers.smo.state import Progress, Stopping, count_true
from jaxsmo.solvers.smo.subproblem import Subproblem, apply_delta

# A working set is solved to this fraction of the gap: the others' violations make more useless.
GAP_FRACTION = 0.1
# A solve is early while its working sets take this range of steps for each variable: most steps
# move one to its bound. With fewer, few rows violate, and others would only waste kernel values.
MIN_EARLY_STEPS, MAX_EARLY_STEPS = 0.25, 0.5
# In an early set, one variable in this many is a worst violator, and the rest may fall short of
# violating by this fraction of the gap.
EARLY_VIOLATOR_DIVISOR, EARLY_GAP_FRACTION = 16, 0.1
MAX_STEPS_PER_VARIABLE = 16  # beyond this, a new working set gains more than further steps
MAX_WORKING_COST = 200  # of a kernel value: beyond it, a smaller set only means more iterations
WHOLE_SET_RATIO = 2  # an active set of up to this many working sets is solved as one
SIDE_SIGNS = np.array([-1.0, 1.0])[:, None, None]  # of a gradient in its violations


class ActiveSet(NamedTuple):
    """The problem in the active rows. A variable indexes its flattened (copies, n) arrays."""

    problem: Problem
    rounding: Any  # (n,)
    count: Any  # of the rows that are not padding


class Iterate(NamedTuple):
    """What a working set changes."""

    beta: Any  # (copies, n)
    scores: Any  # (n,)
    offsets: Any  # (2, copies, n) the violations at scores of zero; −∞ where a bound is reached
    variables: Any  # the latest working set
    progress: Progress


def optimise_active_set(
    matrix: KernelMatrix,
    is_precise: Any,
    active: ActiveSet,
    start: tuple[Any, Any, Progress],
    stopping: Stopping,
    max_work: Any,
) -> tuple[Any, Any, Progress]:
    """β, the scores and the progress, once the gap is closed or the work has passed `max_work`."""
    (beta, scores, progress), problem, shards = start, active.problem, matrix.shards
    operators = matrix.exact, matrix.fast
    columns = {id(each): each.select_active_columns(problem.rows) for each in operators}

    def should_continue(iterate: Iterate) -> Any:
        return ~iterate.progress.is_finished(problem, stopping) & (iterate.progress.work < max_work)

    def optimise(iterate: Iterate) -> Iterate:
        return _optimise_working_set(matrix, is_precise, columns, active, iterate, stopping)

    def run_iteration(iterate: Iterate) -> Iterate:
        iterate = _select_working_set(active, iterate, shards)
        return apply_if(~iterate.progress.is_finished(problem, stopping), optimise, iterate)

    size = _choose_size(problem, matrix.fast.cost, shards)
    offsets = problem.compute_violations(beta, 0 * scores, 0 * progress.rho)
    first = Iterate(beta, scores, offsets, problem.xp.full(size, PADDING, np.int32), progress)
    last = while_loop(should_continue, run_iteration, first)
    return last.beta, last.scores, last.progress


def _choose_size(problem: Problem, cost: float, shards: Shards) -> int:
    """This device's share of a working set, for kernel values of this `cost`."""
    config, variable_count = get_device_config(), problem.lower.size
    if is_traced(problem.lower) or not config.is_cpu:
        return max(config.working_set_size // round_up_to_power_of_two(shards.count), 8)
    # A larger set means fewer iterations, but its own matrix costs its square.
    size = int((ITERATION_COST / min(cost, MAX_WORKING_COST)) ** 0.5)
    if variable_count <= min(WHOLE_SET_RATIO * size, MAX_TILE_SIZE):
        return variable_count
    return min(round_up(size, 256), MAX_TILE_SIZE)


def _select_working_set(active: ActiveSet, iterate: Iterate, shards: Shards) -> Iterate:
    """The iterate with the next working set, and with the gap that its worst violators show.

    Half are the worst violators. The previous set's free variables come next, which stops the solve
    from zigzagging between sets. The worst violators often lie close together, where a few steps
    satisfy them all, so an evenly spaced sample of violators follows. Early in a solve the sample
    is most of the set: the more evenly it covers the data, the more of it can move at once.
    """
    problem, progress, size = active.problem, iterate.progress, len(iterate.variables)
    xp, (copies, n) = problem.xp, iterate.beta.shape
    violations = iterate.offsets + SIDE_SIGNS * (iterate.scores - progress.rho[:, None])
    if size == copies * n:
        worst = shards.max(problem.group(violations).max(axis=-1))
        variables = xp.arange(size, dtype=np.int32)
        progress = progress._replace(
            gap=compute_kkt_gap(worst), rho=progress.rho + compute_rho_shift(worst)
        )
        is_real = xp.tile(problem.rows >= 0, copies)
        return iterate._replace(variables=xp.where(is_real, variables, PADDING), progress=progress)
    violators, worst = _find_violators(problem.group(violations), size)
    worst = shards.max(worst)

    step_ratio = progress.last_step_count / size
    is_early = (step_ratio >= MIN_EARLY_STEPS) & (step_ratio < MAX_EARLY_STEPS)
    stride = xp.maximum(active.count // size, 1)
    rows = xp.arange(size, dtype=np.int32) * stride + progress.iteration_count % stride
    sample = (rows[:, None] + n * np.arange(copies, dtype=np.int32)).ravel()
    sample = xp.where(xp.repeat(rows < active.count, copies), sample, PADDING)
    min_violation = -EARLY_GAP_FRACTION * is_early * compute_kkt_gap(worst)
    is_violator = take(violations.reshape(2, -1), sample).max(axis=0) > min_violation
    is_free = take(iterate.offsets.reshape(2, -1), iterate.variables).min(axis=0) > -np.inf
    previous = xp.where(is_free, iterate.variables, PADDING)
    sample = xp.where(is_violator, sample, PADDING)
    is_deferred = is_early & (np.arange(size // 2) >= max(size // EARLY_VIOLATOR_DIVISOR, 4))
    leading = xp.where(is_deferred, PADDING, violators[: size // 2])
    queue = xp.concatenate([leading, previous, sample, violators])
    return iterate._replace(
        variables=select_distinct(queue, size, copies * n).astype(np.int32),
        progress=progress._replace(
            gap=compute_kkt_gap(worst), rho=progress.rho + compute_rho_shift(worst)
        ),
    )


def _find_violators(violations: Any, count: int) -> tuple[Any, Any]:
    """About the `count` worst violators, from each side of each group in turn; and the worst.

    `violations` is (2, groups, members). Only the worst of each strided lane is ranked.
    """
    xp, (_, group_count, member_count) = get_namespace(violations), violations.shape
    side_count, lane_count = 2 * group_count, 2 * count
    lanes = pad_to_multiple(violations.reshape(side_count, -1), lane_count, -np.inf)
    members = find_argmax(lanes.reshape(side_count, -1, lane_count), axis=1) * lane_count
    members = members + np.arange(lane_count, dtype=np.int32)
    side = np.arange(side_count, dtype=np.int32)[:, None]
    values = take(lanes.ravel(), members + side * lanes.shape[1])
    top = find_top_indices(values, count // side_count) + side * lane_count
    variables = take(members.ravel(), top) + side % group_count * member_count
    variables = xp.where(take(values.ravel(), top) > -np.inf, variables, PADDING)
    return variables.T.ravel(), values.max(axis=1).reshape(2, group_count)


def _optimise_working_set(
    matrix: KernelMatrix,
    is_precise: Any,
    columns: dict[int, Columns],
    active: ActiveSet,
    iterate: Iterate,
    stopping: Stopping,
) -> Iterate:
    """The iterate with its working set solved, and the change passed on to the active scores."""
    problem, variables, progress = active.problem, iterate.variables, iterate.progress
    xp, n, group_count = problem.xp, len(iterate.scores), len(progress.rho)
    is_used, shards = variables >= 0, matrix.shards
    indices, groups = xp.where(is_used, variables % n, PADDING), variables // n % group_count
    beta, lower, upper = (
        take(a.ravel(), variables) * is_used for a in (iterate.beta, problem.lower, problem.upper)
    )
    linear, rows = take(problem.linear.ravel(), variables), take_indices(problem.rows, indices)
    gradient = take(iterate.scores, indices) + linear - take(progress.rho, groups)

    subproblem = Subproblem(
        K=None,
        gradient=shards.gather(gradient),
        lower=shards.gather(lower - beta),
        upper=shards.gather(upper - beta),
        groups=shards.gather(groups) if group_count > 1 else None,
    )
    size, active_count = len(subproblem.gradient), shards.max(active.count)
    is_subset = len(variables) < iterate.beta.size
    relative_target = GAP_FRACTION * progress.gap if is_subset else 0.0
    target_gap = xp.maximum(relative_target, progress.get_target_gap(problem, stopping) / 2)
    steps_left = stopping.count_steps_left(problem, progress.rho, progress.step_count)
    max_steps = xp.minimum(MAX_STEPS_PER_VARIABLE * size, steps_left)

    def solve(operator: Operator, _: Any) -> tuple[Any, Any]:
        K = operator.compute_working_matrix(rows)
        delta, step_count = subproblem._replace(K=K).solve(target_gap, max_steps)
        new = apply_delta(beta, lower, upper, shards.get_local(delta), abs(delta).max())
        return new, step_count

    new, step_count = matrix.apply_in_precision(is_precise, solve, (beta, progress.step_count))
    members = groups == np.arange(group_count)[:, None]
    new = _restore_totals(beta, new, lower, upper, members, shards)
    change = new - beta
    moved_count = count_true(change != 0, shards)

    def update_scores(operator: Operator, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        selected = columns[id(operator)]
        scores = carry[0] + selected.multiply(change, rows)
        work = estimate_kernel_work(moved_count * active_count, selected.cost)
        return scores, carry[1] + work + estimate_kernel_work(size**2, operator.cost)

    carry = iterate.scores, STEP_COST * size * step_count
    scores, work = matrix.apply_in_precision(is_precise, update_scores, carry)
    offsets = xp.stack(
        [xp.where(new < upper, -linear, -np.inf), xp.where(new > lower, linear, -np.inf)]
    )
    progress = progress._replace(
        variance=progress.variance
        + compute_error_variance(take(active.rounding, indices), change, shards),
        step_count=progress.step_count + step_count,
        last_step_count=step_count,
        iteration_count=progress.iteration_count + 1,
        work=progress.work + work + ITERATION_COST + SELECTION_COST * active_count.astype(float),
        is_stuck=moved_count == 0,
    )
    return Iterate(
        set_at(iterate.beta.ravel(), variables, new).reshape(iterate.beta.shape),
        scores,
        set_at(iterate.offsets.reshape(2, -1), variables, offsets).reshape(iterate.offsets.shape),
        variables,
        progress,
    )


def _restore_totals(
    old: Any, new: Any, lower: Any, upper: Any, members: Any, shards: Shards
) -> Any:
    """`new`, with the moved free variables absorbing the rounding error of each group's sum."""
    xp, change = get_namespace(new), (new - old) * members
    capacity = xp.minimum(new - lower, upper - new) * (change != 0)
    drift, total = (shards.sum(part.sum(axis=1, keepdims=True)) for part in (change, capacity))
    return new - (capacity * (drift / xp.maximum(total, 2 * abs(drift) + 1e-300))).sum(axis=0)
