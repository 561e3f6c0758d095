"""Simplified SMO, exactly as M. J. Zaki's assignment states it.

A round visits each j in order and, for each, every other i in a fresh random order. The first round
tries every pair. Later rounds pass over the multipliers at a bound, which are therefore never freed
again: the solve can stop short of the optimum, and it reports the KKT gap that it leaves.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsmo.backend.array_ops import (
    copy_padded,
    get_item,
    get_padded_size,
    is_traced,
    make_indices,
    matmul,
)
from jaxsmo.backend.pytree import Scalar
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.problems.formulations import CSVC, Formulation
from jaxsmo.problems.parameters import POSITIVE, WHOLE, setting
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart, select_status
from jaxsmo.runtime.compilation import Program
from jaxsmo.runtime.keys import as_typed_key
from jaxsmo.solvers.base import Solver, require_plain
from jaxsmo.solvers.pair_update import Variable, update_pair

STEP_VALUE_COUNT = 2e8  # kernel values that one call of `step` reads: about a tenth of a second
NEAR_BOUND = 1e-5  # the assignment's `tol`: a multiplier this near 0 or C is at that bound


class Sweep(NamedTuple):
    """The solve between two values of j."""

    beta: Any  # (n,)
    errors: Any  # (n,) E without the bias, which cancels
    round_beta: Any  # (n,) β when the round began
    status: Any
    round: Any
    j: Any
    step_count: Any


class SimplifiedState(NamedTuple):
    """The problem and its sweep. The eager driver pads the arrays with absent rows."""

    problem: Problem
    K: Any  # (n, n)
    bounds: Any  # (2, n)
    key: Any
    sweep: Sweep

    @property
    def status(self) -> Any:
        """The solve's status."""
        return self.sweep.status


def draw_visiting_order(key: Array, round: Array, j: Array, eligible: Array) -> Array:
    """The eligible i in the random order for this round and j, and then the others.

    Each i draws its own rank, so the order of two rows does not depend on which others take part.
    """
    key = jax.random.fold_in(jax.random.fold_in(key, round), j)
    rank = jax.random.uniform(key, eligible.shape, jnp.float32)
    return lax.top_k(jnp.where(eligible, rank, -1), len(eligible))[1]


class SimplifiedSMO(Solver[SimplifiedState]):
    """The textbook's SMO. It stops short of the optimum, with the status `FINISHED`.

    Args:
        tol: it stops after a round that changes α by at most this, the book's ε.
        max_rounds: the most rounds.
        memory: the most bytes for the kernel matrix, which it holds whole.

    Example:
        >>> jaxsmo.fit(X, y, solver=jaxsmo.SimplifiedSMO(), key=1).status.name
        'FINISHED'
    """

    max_rounds: Scalar = setting(10_000, POSITIVE)
    memory: int | None = setting(None, WHOLE, static=True)

    name = "simplified"

    def select_solver(
        self, svm: Formulation, kernel: Kernel, shape: tuple[int, int], is_sparse: bool = False
    ) -> Solver[Any]:
        rows = shape[0]
        if not isinstance(svm, CSVC):
            raise InputError("the simplified solver trains only C-SVC; the smo solver trains all")
        require_plain(self.name, svm)
        if 8 * rows**2 > self.budget:
            raise InputError(
                f"the simplified solver holds the whole kernel matrix, and {rows:,} rows need "
                f"{8 * rows**2 / 2**30:.1f} GB, over the memory budget; the smo solver does not"
            )
        return self

    def start(
        self, matrix: KernelMatrix, problem: Problem, warm_start: WarmStart, key: Any
    ) -> SimplifiedState:
        xp, beta = problem.xp, problem.feasible(warm_start.beta)[0]
        K = xp.asarray(matrix.exact.compute_submatrix(problem.rows))
        errors = matmul(K, beta) + problem.linear[0]
        vectors = xp.stack([beta, errors, problem.lower[0], problem.upper[0]])
        if not is_traced(K):
            size = get_padded_size(len(K))
            K, vectors = copy_padded(K, (size, size)), copy_padded(vectors, (4, size))
        counters = np.int32(Status.RUNNING), np.int32(0), np.int32(0), np.float64(0)
        sweep = Sweep(vectors[0], vectors[1], vectors[0], *counters)
        return SimplifiedState(problem, K, vectors[2:], key, sweep)

    def step(self, matrix: KernelMatrix, state: SimplifiedState) -> SimplifiedState:
        arguments = self.tol, self.max_rounds, state.K, state.bounds, state.key, state.sweep
        return state._replace(sweep=Sweep(*map(state.problem.xp.asarray, _run_sweep(*arguments))))

    def solution(self, matrix: KernelMatrix, state: SimplifiedState) -> Solution:
        problem, sweep, xp = state.problem, state.sweep, state.problem.xp
        beta, errors = sweep.beta[None, : len(problem.rows)], sweep.errors[: len(problem.rows)]
        solution = self.solution_at(
            problem, beta, errors - problem.linear[0], sweep.step_count, sweep.status
        )
        # The assignment's bias: the mean over the multipliers that it counts as free.
        at_lower, at_upper = beta - problem.lower <= NEAR_BOUND, problem.upper - beta <= NEAR_BOUND
        rounded = xp.where(at_lower, problem.lower, xp.where(at_upper, problem.upper, beta))
        rounded = xp.where(at_lower & at_upper, beta, rounded)
        return solution._replace(rho=problem.compute_rho(rounded, solution.scores))


@Program
def _run_sweep(
    tol: Array, max_rounds: Array, K: Array, bounds: Array, key: Array, sweep: Sweep
) -> tuple[Array, ...]:
    """The sweep's fields after some more values of j, each with all its i."""
    key = as_typed_key(key)
    (lower, upper), indices, size = bounds, make_indices(len(K)), len(K)

    def visit_next(sweep: Sweep) -> Sweep:
        j, is_free = sweep.j, (sweep.beta - lower > NEAR_BOUND) & (upper - sweep.beta > NEAR_BOUND)
        # An i changes only at its own visit, so testing them all now is testing each at its visit.
        is_tried = (is_free | (sweep.round == 0)) & (lower < upper)
        is_eligible = is_tried & get_item(is_tried, j) & (indices != j)
        order, count = draw_visiting_order(key, sweep.round, j, is_eligible), is_eligible.sum()
        beta, errors = _pair_with_each(j, order, count, K, lower, upper, (sweep.beta, sweep.errors))

        next_j = jnp.where(is_tried & (indices > j), indices, size).min()
        is_over = next_j == size
        status = select_status(
            (~jnp.isfinite(errors.sum()), Status.OVERFLOW),
            (is_over & (jnp.linalg.norm(beta - sweep.round_beta) <= tol), Status.FINISHED),
            (sweep.round + is_over >= max_rounds, Status.STEP_LIMIT),
        )
        round_beta, j = jnp.where(is_over, beta, sweep.round_beta), jnp.where(is_over, 0, next_j)
        return Sweep(
            beta, errors, round_beta, status, sweep.round + is_over, j, sweep.step_count + count
        )

    def is_running(current: Sweep) -> Array:
        is_within_budget = (current.step_count - sweep.step_count) * size < STEP_VALUE_COUNT
        return (current.status == Status.RUNNING) & is_within_budget

    return tuple(lax.while_loop(is_running, visit_next, sweep))


def _pair_with_each(
    j: Array, order: Array, count: Array, K: Array, lower: Array, upper: Array, start: Any
) -> tuple[Array, Array]:
    """β and the errors after pairing j with the first `count` of `order`."""
    diagonal = jnp.diagonal(K)

    def visit(position: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (beta, errors), i = carry, get_item(order, position)
        old_i, old_j = (Variable(*(get_item(a, k) for a in (beta, lower, upper))) for k in (i, j))
        size = get_item(diagonal, i) + get_item(diagonal, j)
        curvature = size - 2 * get_item(get_item(K, j), i)
        # The pair is skipped when κ = 0, which for equal rows it is only to within rounding.
        # When L = H the update moves nothing.
        is_flat = jnp.abs(curvature) <= 1e-14 * jnp.abs(size)
        slope = jnp.where(is_flat, 0, get_item(errors, j) - get_item(errors, i))
        new_i, new_j = update_pair(old_i, old_j, slope, curvature)
        errors += (new_i - old_i.value) * get_item(K, i) + (new_j - old_j.value) * get_item(K, j)
        indices = make_indices(len(beta))
        return jnp.where(indices == i, new_i, jnp.where(indices == j, new_j, beta)), errors

    return lax.fori_loop(0, count, visit, start)
