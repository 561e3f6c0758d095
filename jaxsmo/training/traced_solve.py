"""The traced driver: one whole solve, in float64 inside, with its answer in the caller's dtype."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxsmo.backend.array_ops import apply_if, take
from jaxsmo.backend.precision import cast_floats, trace_in_float64
from jaxsmo.backend.sharding import Shards
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.kernels.traced import build_traced_matrix
from jaxsmo.problems.machine import Machine
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart
from jaxsmo.solvers.base import Solver
from jaxsmo.solvers.certificate import compute_error_bounds, compute_error_variance


@functools.cache
def get_traced_solve(
    shards: Shards, uses_all_rows: bool
) -> Callable[..., tuple[Solution, Machine, Array]]:
    """The function that gives a problem's solution, its machine, and that one's residuals.

    The kernel matrix may be stored only if the problem `uses_all_rows` of X.
    """

    def get_lockstep_size(
        count: int, solver: Solver[Any], kernel: Kernel, X: Array, *_: Any
    ) -> int:
        return 1 if shards.axis else solver.get_lockstep_size(count, (X.shape[0], X.shape[1]))

    def solve(
        solver: Solver[Any],
        kernel: Kernel,
        X: Array,
        problem: Problem,
        start: Array,
        is_valid: Array,
        key: Array,
    ) -> tuple[Solution, Machine, Array]:
        solver, kernel, problem, start = cast_floats((solver, kernel, problem, start), jnp.float64)
        matrix = build_traced_matrix(kernel, X, solver.budget * uses_all_rows, shards)
        warm_start = WarmStart.from_coef(jnp.nan_to_num(start)).adapt(problem, shards)
        state = lax.while_loop(
            lambda state: is_valid & (state.status == Status.RUNNING),
            functools.partial(solver.step, matrix),
            solver.start(matrix, problem, warm_start, key),
        )
        solution = solver.solution(matrix, state)
        machine = Machine.from_solution(problem, solution, shards)
        residual = jnp.zeros(len(problem.rows))
        if X.dtype != jnp.float64:
            machine, residual = _round_to_float32(solver, matrix, problem, solution, machine)
        return cast_floats((solution, machine, residual), X.dtype)

    return trace_in_float64(solve, get_lockstep_size)


def _round_to_float32(
    solver: Solver[Any],
    matrix: KernelMatrix,
    problem: Problem,
    solution: Solution,
    machine: Machine,
) -> tuple[Machine, Array]:
    """The machine with the status of its coefficients as float32 holds them, and their residuals.

    Predictions add the residuals back. Where even that is not enough, the bias is NaN.
    """
    shards, rounding = matrix.shards, take(matrix.rounding, problem.rows)
    residual = machine.coef - lax.reduce_precision(machine.coef, 8, 23)
    remainder = residual - lax.reduce_precision(residual, 8, 23)

    def bound_effect(change: Array) -> Array:
        variance = compute_error_variance(rounding, change, shards)
        return shards.max(compute_error_bounds(rounding.max(), variance)[0])

    tol = problem.scale_tolerance(solver.tol, solution.rho)
    bias = jnp.where(
        bound_effect(remainder) > 0.1 * jnp.maximum(problem.unit, 1), jnp.nan, machine.bias
    )
    if not solver.exact:
        return machine._replace(bias=bias), residual

    def recompute_gap(_: Array) -> Array:
        drift = matrix.exact.select_columns(problem.rows).multiply(change, problem.rows)
        return problem.compute_gap(solution.beta, solution.scores - drift, solution.rho, shards)

    # A quarter of the tolerance on each side of the gap leaves room for the solver's own errors.
    change = residual / machine.scale
    gap = apply_if(bound_effect(change) > tol / 4, recompute_gap, solution.gap)
    is_imprecise = (machine.status == Status.CONVERGED) & ~(gap <= 1.5 * tol)
    status = jnp.where(is_imprecise, int(Status.PRECISION), machine.status)
    return machine._replace(bias=bias, gap=gap * machine.scale, status=status), residual
