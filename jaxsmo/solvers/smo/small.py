"""SMO for a problem that is no larger than one working set.

There is nothing to select, shrink or cache: the whole kernel matrix is held in float64. The eager
driver solves many such problems as one batch, along a first axis.
"""

import operator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsmo.backend.array_ops import apply_if, get_namespace, round_up_to_power_of_two, take
from jaxsmo.backend.device_config import get_device_config
from jaxsmo.backend.pytree import Scalar
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart, select_status
from jaxsmo.runtime.threads import get_thread_count
from jaxsmo.solvers.base import Solver, divide_evenly
from jaxsmo.solvers.certificate import compute_noise_floor, is_certified
from jaxsmo.solvers.smo.interior_point import solve_interior_point
from jaxsmo.solvers.smo.state import Stopping
from jaxsmo.solvers.smo.subproblem import Subproblem, apply_delta

RUN_LENGTH = 2**16  # pair steps that cost about one interior-point solve, which follows a whole run
MAX_STALL_COUNT = 4
MAX_RETRY_COUNT = 8  # runs that may end short of the tolerance, through rounding
BATCH_VALUE_COUNT = 2**19  # of the kernel matrices that stay in the processor's cache together


class SmallState(NamedTuple):
    """The solve between two runs of pair steps."""

    problem: Problem
    K: Any  # (n, n)
    rounding: Any  # (n,) as in `KernelMatrix`
    solution: Solution
    retry_count: Any

    @property
    def status(self) -> Any:
        """Each problem's status."""
        return self.solution.status


class SmallSMO(Solver[SmallState]):
    """What `SMO` becomes on a few hundred rows."""

    max_steps: Scalar | None = None

    exact = True

    def get_batch_size(self, count: int, row_count: int) -> int:
        per_thread = -(-count // get_thread_count()) if count * row_count > 2048 else count
        return divide_evenly(count, min(BATCH_VALUE_COUNT // max(row_count, 8) ** 2, per_thread))

    def get_lockstep_size(self, count: int, shape: tuple[int, int]) -> int:
        if not get_device_config().is_cpu:
            return super().get_lockstep_size(count, shape)
        # On a CPU the pair steps run in turn, but all else is far faster in a batch.
        height, width = map(round_up_to_power_of_two, (shape[0], max(*shape, 16)))
        return divide_evenly(count, BATCH_VALUE_COUNT // (height * width))

    def start(
        self, matrix: KernelMatrix, problem: Problem, warm_start: WarmStart, key: Any
    ) -> SmallState:
        xp = problem.xp
        K = xp.asarray(matrix.exact.compute_submatrix(problem.rows))
        beta = problem.feasible(warm_start.beta)
        # nu-SVC's tolerance follows its margin, which is taken to be wide until steps show it.
        rho = problem.unit[..., None] * np.array([1.0, -1.0])[: problem.totals.shape[-1]]
        zero = xp.zeros(problem.unit.shape)
        status = xp.full(zero.shape, Status.RUNNING, np.int32)
        solution = Solution(beta, _multiply(K, beta), rho, zero, zero, zero, status)
        return SmallState(
            problem, K, take(matrix.rounding, problem.rows) * (problem.rows >= 0), solution, zero
        )

    def step(self, matrix: KernelMatrix, state: SmallState) -> SmallState:
        problem, old, xp = state.problem, state.solution, state.problem.xp
        is_running = old.status == int(Status.RUNNING)
        stopping = Stopping(self.tol, self.max_steps, problem.count_rows())
        steps_left = stopping.count_steps_left(problem, old.rho, old.steps)
        noise = compute_noise_floor(state.rounding, old.beta.sum(axis=-2))
        target_gap = problem.scale_tolerance(self.tol, old.rho) / 2
        max_steps = xp.minimum(steps_left, RUN_LENGTH) * is_running
        delta, steps = _build_subproblem(state).solve(xp.maximum(target_gap, noise), max_steps)

        max_delta = abs(delta).max(axis=-1)[..., None, None]
        beta = apply_delta(
            old.beta, problem.lower, problem.upper, delta.reshape(old.beta.shape), max_delta
        )
        is_exhausted = old.steps + steps >= MAX_STALL_COUNT * RUN_LENGTH
        is_stalled = (steps == RUN_LENGTH) & (steps < steps_left) & ~is_exhausted
        beta = self._solve_stalled(state, beta, is_stalled)
        new = self.solution_at(problem, beta, _multiply(state.K, beta), old.steps + steps, None)
        retry_count = state.retry_count + (steps < RUN_LENGTH)
        status = select_status(
            (~xp.isfinite(new.objective), Status.OVERFLOW),
            (is_certified(state.rounding, problem, new, self.tol), Status.CONVERGED),
            (steps + 1 > steps_left, Status.STEP_LIMIT),
            (
                (retry_count > MAX_RETRY_COUNT) | (is_exhausted & (noise > 2 * target_gap)),
                Status.PRECISION,
            ),
        )
        new = new._replace(status=xp.where(is_running, status, old.status))
        return state._replace(solution=new, retry_count=retry_count)

    def solution(self, matrix: KernelMatrix, state: SmallState) -> Solution:
        return state.solution

    def _solve_stalled(self, state: SmallState, beta: Any, is_stalled: Any) -> Any:
        arguments = state.problem, state.K, state.rounding
        if not is_stalled.ndim:
            return apply_if(
                is_stalled, lambda beta: solve_interior_point(*arguments, beta, self.tol)[0], beta
            )
        for index in np.flatnonzero(is_stalled):
            problem, K, rounding = jax.tree.map(operator.itemgetter(index), arguments)
            beta[index] = solve_interior_point(problem, K, rounding, beta[index], self.tol)[0]
        return beta


def _multiply(K: Any, beta: Any) -> Any:
    """Kc. Traced in a batch, the sum is several times faster than a matrix product."""
    coef = beta.sum(axis=-2)
    return np.matvec(K, coef) if get_namespace(K, coef) is np else (K * coef[None]).sum(axis=1)


def _build_subproblem(state: SmallState) -> Subproblem:
    """The whole problem, about the current β."""
    problem, beta, scores = state.problem, state.solution.beta, state.solution.scores
    (copies, n), group_count = beta.shape[-2:], problem.totals.shape[-1]
    gradient = problem.compute_gradient(beta, scores) - state.solution.rho[..., None]
    vectors = (
        v.reshape(*beta.shape[:-2], -1)
        for v in (gradient, problem.lower - beta, problem.upper - beta)
    )
    K = state.K if copies == 1 else problem.xp.tile(state.K, (copies, copies))
    return Subproblem(K, *vectors, np.arange(copies * n) // n if group_count > 1 else None)  # type: ignore[call-arg]
