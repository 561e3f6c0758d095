"""Derivatives of a solution, from the KKT conditions rather than from the steps that found it.

Near the optimum, a variable at a bound follows its bound, and the free ones move so that

    gradient = ρ  for each of them,   and   each group keeps its total.

Differentiating those equations gives one symmetric linear system in the free variables. A bias that
is not free has no total to keep, and its ρ follows from β.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxsmo.backend.array_ops import (
    PADDING,
    make_indices,
    matmul,
    select_indices,
    set_at,
    solve_cholesky,
    take,
    take_indices,
)
from jaxsmo.backend.precision import trace_in_float64
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.traced import TracedOperator, TracedPoints
from jaxsmo.problems.problem import Problem, Solution

MAX_FACTORED = 1024  # free variables whose matrix is factored; conjugate gradients take any beyond
MAX_ITERATIONS = 2000  # a system that needs more is too ill-conditioned to trust, and gives NaN


def attach_derivatives(solution: Solution, kernel: Kernel, X: Array, problem: Problem) -> Solution:
    """`solution`, with the derivatives of β, ρ and the objective. Its values stay."""
    fixed = lax.stop_gradient(problem)
    free, used = fixed.is_free(solution.beta), jnp.any(solution.beta != 0, axis=0)
    has_free = fixed.group(free).any(axis=1) & (problem.bias == "free")
    origin = lax.stop_gradient(X).mean(axis=0) if kernel.stationary else None
    points = TracedPoints(X, origin, X.dtype)
    operator = TracedOperator(kernel, points, points, differentiable=True)
    sources = jnp.where(used, problem.rows, PADDING)

    def fill_bounded(free_values: Array) -> Array:
        lower_or_zero = jnp.where(solution.beta < 0, problem.lower, 0)
        bound = jnp.where(solution.beta > 0, problem.upper, lower_or_zero)
        return jnp.where(free, free_values, bound)

    def compute_scores(beta: Array, mask: Array) -> Array:
        return operator.multiply(beta.sum(axis=0), problem.rows, mask, sources)

    def compute_kkt_residuals(unknown: Array) -> Array:
        free_values, rho = _split(unknown, free)
        beta = fill_bounded(free_values)
        shared = rho if problem.bias == "free" else problem.compute_fixed_rho(beta)
        excess = (
            problem.compute_gradient(beta, compute_scores(beta, free.any(axis=0))) - shared[:, None]
        )
        deficit = problem.totals - problem.group(beta).sum(axis=1)
        return jnp.append(jnp.where(free, excess, free_values), jnp.where(has_free, deficit, rho))

    def tangent_solve(matvec: Callable[[Array], Array], right_side: Array) -> Array:
        solve = functools.partial(_solve_kkt_system, *lax.stop_gradient((kernel, X, problem)), free)
        return lax.custom_linear_solve(
            matvec, right_side, lambda _, right_side: solve(right_side), symmetric=True
        )

    unknowns = jnp.append(solution.beta, solution.rho)
    root = lax.custom_root(compute_kkt_residuals, unknowns, _keep_value, tangent_solve)
    beta = fill_bounded(_split(root, free)[0])

    def compute_rho() -> Array:
        if problem.bias != "free":
            return problem.compute_fixed_rho(beta)
        # ρ is the mean free gradient or, with none free, midway between the two that bind.
        violations = fixed.compute_violations(solution.beta, solution.scores, solution.rho)
        binds = fixed.group(
            (violations == fixed.find_worst(violations)[:, :, None]) & (violations > -jnp.inf)
        )
        binding = binds / jnp.maximum(binds.sum(axis=-1, keepdims=True), 1)
        selection = jnp.where(has_free[:, None], fixed.group(free), binding.sum(axis=0))
        gradient = problem.compute_gradient(
            beta, compute_scores(beta, selection.reshape(free.shape).any(axis=0))
        )
        return (selection * problem.group(gradient)).sum(axis=1) / selection.sum(axis=1)

    def compute_objective() -> Array:
        return problem.compute_objective(beta, compute_scores(beta, used))

    return solution._replace(
        beta=beta,
        rho=_attach_formula(solution.rho, compute_rho),
        objective=_attach_formula(solution.objective, compute_objective),
    )


def _split(vector: Array, variables: Array) -> tuple[Array, Array]:
    """A vector's part for the variables, in their shape, and its part for the groups."""
    return vector[: variables.size].reshape(variables.shape), vector[variables.size :]


def _keep_value[T](_: Any, value: T) -> T:
    return value


def _attach_formula(value: Array, formula: Callable[[], Array]) -> Array:
    """`value`, with the derivative of `formula()`, which is evaluated only for derivatives."""
    return lax.custom_root(lambda estimate: estimate - formula(), value, _keep_value, _keep_value)


@trace_in_float64
def _solve_kkt_system(
    kernel: Kernel, X: Array, problem: Problem, free: Array, sides: Array
) -> Array:
    """(z, l) with Kz − l on the free variables, and −Σz in each group, equal to `sides`.

    Adding a multiple of each group's 11ᵀ makes K definite where only the sums did; a regularised
    bias adds it anyway. A small ridge shares a change evenly among equal points, where K is
    singular.
    """
    variable_sides, group_sides = _split(sides, free)
    points = TracedPoints.centre(X, kernel)
    operator = TracedOperator(kernel, points, points)
    groups, n = len(group_sides), free.shape[1]
    order = select_indices(free.ravel())
    rows, is_real = take_indices(jnp.tile(problem.rows, len(free)), order), order >= 0
    members = (is_real & (order // n % groups == make_indices(groups)[:, None])).astype(jnp.float64)

    size = min(MAX_FACTORED, free.size)
    block = operator.compute_submatrix(rows[:size]) * is_real[:size] * is_real[:size, None]
    scale = jnp.abs(block).max() + ~is_real[0]
    ridge = jnp.full(free.size, scale * (1e-11 if X.dtype == jnp.float64 else 1e-7))
    if problem.ridge is not None:  # a squared loss makes the system definite
        ridge = take(problem.ridge, order % n).astype(jnp.float64)
    ones = members * {"free": scale, "regularised": 1.0, "none": 0.0}[problem.bias] ** 0.5
    members *= problem.bias == "free"
    diagonal = jnp.diag(jnp.where(is_real, ridge, scale)[:size])
    block += matmul(ones[:, :size].T, ones[:, :size]) + diagonal
    factor = lax.linalg.cholesky(block)

    def multiply(z: Array) -> Array:
        scores = is_real * operator.select_columns(rows).multiply(z, rows)
        return scores + matmul(matmul(z, ones.T), ones) + ridge[None] * z

    def precondition(residual: Array) -> Array:
        return (residual / scale).at[:, :size].set(solve_cholesky(factor, residual[:, :size]))

    sums = -group_sides.astype(jnp.float64)
    initial = is_real * take(variable_sides.ravel(), order) + scale * matmul(sums, members)
    solved = _run_conjugate_gradients(
        multiply, precondition, jnp.concatenate([initial[None], members])
    )
    has_free, coupling = members.any(axis=1), matmul(members, solved.T)
    deficit = jnp.where(has_free, sums - coupling[:, 0], -sums)
    rho = jnp.linalg.solve(coupling[:, 1:] + jnp.diag(~has_free), deficit)
    z = set_at(jnp.zeros(free.size), order, solved[0] + matmul(rho, solved[1:])).reshape(free.shape)
    return jnp.append(jnp.where(free, z, variable_sides), rho).astype(X.dtype)


def _run_conjugate_gradients(
    multiply: Callable[[Array], Array], precondition: Callable[[Array], Array], right_side: Array
) -> Array:
    """The solution for each row of `right_side`; NaN if any is not reached."""

    def dot(a: Array, b: Array) -> Array:
        return jnp.sum(a * b, axis=1, keepdims=True)

    def divide(a: Array, b: Array) -> Array:
        return jnp.where(b != 0, a / b, 0)

    def step(carry: Any) -> Any:
        x, residual, direction, size, steps = carry
        estimate = precondition(residual)
        new_size = dot(residual, estimate)
        direction = estimate + divide(new_size, size) * direction
        image = multiply(direction)
        length = divide(new_size, dot(direction, image))
        return x + length * direction, residual - length * image, direction, new_size, steps + 1

    def is_inexact(residual: Array) -> Array:
        return jnp.any(dot(residual, residual) > 1e-16 * dot(right_side, right_side))

    def should_continue(carry: Any) -> Array:
        _, residual, _, _, steps = carry
        return is_inexact(residual) & (steps < MAX_ITERATIONS)

    zeros = 0 * right_side
    initial = zeros, right_side, zeros, zeros[:, :1], jnp.int32(0)
    x, residual, *_ = lax.while_loop(should_continue, step, initial)
    return jnp.where(is_inexact(residual), jnp.nan, x)
