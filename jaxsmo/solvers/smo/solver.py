"""The default solver: working-set SMO with shrinking.

A step reconstructs the inactive rows' scores if that is due, checks for convergence, shrinks the
active set, and optimises working sets within it until the next check.
"""

from typing import Any

import numpy as np

from jaxsmo.backend.array_ops import apply_if, is_traced, take
from jaxsmo.backend.pytree import Scalar
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.kernels.storage import MAX_WHOLE_ROWS
from jaxsmo.problems.formulations import Formulation
from jaxsmo.problems.parameters import NOT_NEGATIVE, WHOLE, setting
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart
from jaxsmo.solvers.base import Solver, require_plain
from jaxsmo.solvers.certificate import compute_error_variance, needs_float64
from jaxsmo.solvers.smo.convergence import check_convergence
from jaxsmo.solvers.smo.shrinking import reconstruct_scores, shrink_and_optimise
from jaxsmo.solvers.smo.small import SmallSMO
from jaxsmo.solvers.smo.stall_recovery import INITIAL_RANK, has_stalled, solve_stalled_rows
from jaxsmo.solvers.smo.state import Progress, SMOState, Stopping
from jaxsmo.solvers.smo.subproblem import prefetch_program


class SMO(Solver[SMOState]):
    """Working-set SMO, for every kernel and formulation.

    Args:
        tol: the KKT gap to reach.
        max_steps: the most pair steps; by default twenty million, plus two thousand for each row.
        memory: the most bytes to spend on stored or cached kernel values; by default 1 GB.

    Example:
        >>> bool(jaxsmo.fit(X, y, solver=jaxsmo.SMO(tol=1e-6)).gap <= 1e-6)
        True
    """

    max_steps: Scalar | None = setting(None, NOT_NEGATIVE)
    memory: int | None = setting(None, WHOLE, static=True)

    name = "smo"
    exact = True

    def select_solver(
        self, svm: Formulation, kernel: Kernel, shape: tuple[int, int], is_sparse: bool = False
    ) -> Solver[Any]:
        require_plain(self.name, svm)
        return SmallSMO(self.tol, self.max_steps) if shape[0] <= MAX_WHOLE_ROWS else self

    def select_sharded_solver(self, kernel: Kernel) -> Solver[Any]:
        if not kernel.reads_features:
            raise InputError("a precomputed kernel matrix cannot be spread over several devices")
        return self

    def start(
        self, matrix: KernelMatrix, problem: Problem, warm_start: WarmStart, key: Any
    ) -> SMOState:
        xp, shards, rounding = problem.xp, matrix.shards, take(matrix.rounding, problem.rows)
        is_precise = matrix.is_direct | (matrix.fast is matrix.exact)
        is_precise |= needs_float64(rounding, problem, self.tol, shards)
        if not is_traced(is_precise):
            operator = matrix.exact if is_precise else matrix.fast
            prefetch_program(operator.dtype)
            operator.prefetch_programs()
        is_trusted = warm_start.is_precise | ~is_precise
        anchor_coef, anchor_scores = warm_start.coef * is_trusted, warm_start.scores * is_trusted
        zero, variance = xp.zeros(()), compute_error_variance(rounding, anchor_coef, shards)
        count, is_stuck = xp.zeros((), np.int32), xp.zeros((), bool)
        return SMOState(
            problem=problem,
            rounding=rounding,
            beta=problem.feasible(warm_start.beta, shards),
            scores=anchor_scores,
            is_current=xp.zeros(len(rounding), bool),
            anchor_coef=anchor_coef,
            anchor_scores=anchor_scores,
            exact_coef=xp.zeros(len(rounding)),
            progress=Progress(
                rho=0 * problem.totals,
                gap=zero,  # no score is current, so the first step begins by reconstructing all
                noise_floor=zero,
                variance=variance,
                step_count=zero,
                last_step_count=zero,
                iteration_count=count,
                work=zero,
                is_stuck=is_stuck,
            ),
            status=xp.array(Status.RUNNING, np.int32),
            is_precise=is_precise,
            attempt_count=count,
            anchor_work=zero,
            interior_point_solve_count=zero,
            interior_rank=zero + INITIAL_RANK,
            step_count_at_interior_point=zero,
        )

    def step(self, matrix: KernelMatrix, state: SMOState) -> SMOState:
        stopping = Stopping(self.tol, self.max_steps, state.problem.count_rows(matrix.shards))
        state = reconstruct_scores(matrix, state, stopping)
        state, violations = check_convergence(matrix, state, stopping)
        proceeds = state.status == int(Status.RUNNING)
        proceeds &= ~state.progress.is_finished(state.problem, stopping)
        if not matrix.shards.axis:  # an interior-point solve needs its rows on one device
            is_stalled = proceeds & has_stalled(state, stopping)
            state = apply_if(
                is_stalled,
                lambda s: solve_stalled_rows(matrix.exact, s, violations, self.tol),
                state,
            )
            proceeds &= ~is_stalled
        return apply_if(
            proceeds, lambda s: shrink_and_optimise(matrix, s, violations, stopping), state
        )

    def solution(self, matrix: KernelMatrix, state: SMOState) -> Solution:
        problem, point = state.problem, (state.beta, state.scores, matrix.shards)
        return Solution(
            beta=state.beta,
            scores=state.scores,
            rho=problem.compute_rho(*point),
            objective=problem.compute_objective(*point),
            gap=state.gap,
            steps=state.progress.step_count,
            status=state.status,
            is_precise=state.is_precise,
        )
