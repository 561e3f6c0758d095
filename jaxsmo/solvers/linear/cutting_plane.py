"""Cutting planes with a line search: OCAS (Franc and Sonnenburg 2009), with an unregularised bias.

The loss at the best bias is convex in w, and each of its tangent planes is a feasible β. The best
mixture of the planes found so far is a small dual problem, solved by our own pair steps, and its
value is a lower bound on the optimum. The line from the best point towards that mixture gives a
better point, and an upper bound. The next plane is taken a little way on from there.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxsmo.backend.array_ops import get_namespace, matmul, round_up_to_power_of_two
from jaxsmo.backend.pytree import Scalar
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.problems.formulations import CSVC, Formulation
from jaxsmo.problems.parameters import NOT_NEGATIVE, WHOLE, setting
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart, select_status
from jaxsmo.solvers.base import Solver, require_linear, require_plain
from jaxsmo.solvers.linear.primal import bisect, bracket_best_rho, compute_primal, compute_response
from jaxsmo.solvers.smo.subproblem import Subproblem

MAX_STEPS = 10_000
PROBE_FRACTION = 0.1  # where the next plane is taken, between the best point and the mixture


class Planes(NamedTuple):
    """Feasible βs, and the mixture of them with the best dual value. Unused ones are zero."""

    vectors: Any  # (planes, 2, n) each one's β and its scores
    products: Any  # (planes, planes) wₐ·w_b
    heights: Any  # (planes,) Σα
    mixture: Any  # (planes,) it sums to 1
    used_at: Any  # (planes,) the last step at which each was in the mixture

    def add(self, vector: Any, step: Any) -> "Planes":
        """With a new plane in place of the longest unused, or if all are in use, of the least."""
        xp, indices = get_namespace(vector), np.arange(len(self.mixture))
        used_at = xp.where(self.mixture > 0, step, self.used_at)
        is_evicted = indices == _find_first_minimum(used_at + self.mixture)
        # What the mixture had of that plane is merged into the next least.
        is_merged = indices == _find_first_minimum(
            xp.where(is_evicted, np.inf, used_at + self.mixture)
        )
        weights = self.mixture * (is_evicted | is_merged)
        blend = xp.where(weights.sum() > 0, weights / weights.sum(), is_merged)
        change = xp.where(is_merged[:, None], blend, xp.diag(1.0 - is_evicted))  # of the planes
        flat = self.vectors.reshape(len(indices), -1)
        vectors = xp.where(
            is_merged[:, None],
            matmul(blend, flat),
            xp.where(is_evicted[:, None], vector.ravel(), flat),
        )
        row = matmul(vectors[:, : vector.shape[1]], vector[1])
        products = xp.where(
            is_evicted, row[:, None], matmul(matmul(change, self.products), change.T)
        )
        return Planes(
            vectors.reshape(self.vectors.shape),
            xp.where(is_evicted[:, None], row, products),
            xp.where(is_evicted, abs(vector[0]).sum(), matmul(change, self.heights)),
            xp.where(is_merged, weights.sum(), self.mixture * ~is_evicted),
            xp.where(is_evicted, step, used_at),
        )

    def optimise_mixture(self, accuracy: Any) -> "Planes":
        """With the best mixture, to within `accuracy` of the dual value."""
        gradient = matmul(self.products, self.mixture) - self.heights
        centred = gradient - (gradient * self.mixture).sum()
        subproblem = Subproblem(self.products, centred, -self.mixture, 1 - self.mixture)
        return self._replace(
            mixture=self.mixture + subproblem.solve(accuracy, 64 * len(gradient))[0]
        )


class CuttingPlaneState(NamedTuple):
    """The solve between two planes."""

    problem: Problem
    planes: Planes
    best: Any  # (2, n) the best point's coefficients and scores
    rho: Any
    probe: Any  # (n,) the scores at which to take the next plane
    upper: Any  # bounds on the optimum
    lower: Any
    status: Any
    step_count: Any


class CuttingPlane(Solver[CuttingPlaneState]):
    """Cutting planes on the primal, for the linear kernel. It is approximate.

    Args:
        tol: it stops when the primal is certified to be within this share of the optimum.
        max_steps: the most planes to find; by default 10,000.
        memory: it keeps up to 64 planes, and fewer if they would pass this many bytes.

    Example:
        >>> bool(jaxsmo.fit(X, y, kernel=jaxsmo.Linear(), solver=jaxsmo.CuttingPlane()).gap < 1e-3)
        True
    """

    max_steps: Scalar | None = setting(None, NOT_NEGATIVE)
    memory: int | None = setting(None, WHOLE, static=True)

    name = "cutting-plane"
    primal = True
    keeps_w = True

    def select_solver(
        self, svm: Formulation, kernel: Kernel, shape: tuple[int, int], is_sparse: bool = False
    ) -> Solver[Any]:
        require_linear(self.name, svm, kernel, CSVC)
        require_plain(self.name, svm)
        return self

    def start(
        self, matrix: KernelMatrix, problem: Problem, warm_start: WarmStart, key: Any
    ) -> CuttingPlaneState:
        xp, n = problem.xp, len(problem.rows)
        count = min(max(round_up_to_power_of_two(self.budget // (32 * n) + 1) // 2, 8), 64)
        zeros, scores, zero = xp.zeros(count), xp.zeros(n), xp.zeros(())
        planes = Planes(
            xp.zeros((count, 2, n)), xp.zeros((count, count)), zeros, xp.eye(count)[0], zeros - 1
        )
        rho, _ = bracket_best_rho(problem, scores)
        upper = compute_primal(problem, scores, scores, rho)
        status = xp.array(Status.RUNNING, np.int32)
        return CuttingPlaneState(
            problem, planes, xp.zeros((2, n)), rho, scores, upper, zero, status, zero
        )

    def step(self, matrix: KernelMatrix, state: CuttingPlaneState) -> CuttingPlaneState:
        problem = state.problem
        xp = state.problem.xp
        features = matrix.get_features(state.problem.rows)
        beta = _compute_tangent(problem, state.probe)
        plane = xp.stack([beta, features.multiply(features.multiply_transposed(beta))])
        planes = state.planes.add(plane, state.step_count).optimise_mixture(
            (state.upper - state.lower) / 10
        )
        mix = matmul(planes.mixture, planes.vectors.reshape(len(planes.mixture), -1)).reshape(2, -1)
        lower = xp.maximum(state.lower, problem.compute_objective(mix[:1], mix[1]))

        direction = mix - state.best
        # The slope along the line is linear in t, plus a jump wherever a row crosses its margin.
        rate = direction[1] - (bracket_best_rho(problem, mix[1])[0] - state.rho)
        excess = state.best[1] + problem.linear[0] - state.rho
        jumps = (problem.upper - problem.lower)[0] * rate
        constant = (state.best[0] * direction[1] - problem.lower[0] * rate).sum()
        curvature = (direction[0] * direction[1]).sum()
        t, _ = bisect(
            lambda t: constant + t * curvature - (jumps * (excess + t * rate < 0)).sum(),
            xp.zeros(()),
            xp.ones(()),
        )
        best = state.best + t * direction
        rho, _ = bracket_best_rho(problem, best[1])
        upper, step_count = compute_primal(problem, best[0], best[1], rho), state.step_count + 1
        status = select_status(
            (~xp.isfinite(upper + lower), Status.OVERFLOW),
            (upper - lower <= self.tol * lower + 1e-8 * problem.upper.max(), Status.CONVERGED),
            (
                step_count >= (MAX_STEPS if self.max_steps is None else self.max_steps),
                Status.STEP_LIMIT,
            ),
        )
        # A plane at the mixture itself is sure to raise the lower bound, if the last one did not.
        has_stalled = lower - state.lower < 1e-3 * (upper - lower)
        probe = best[1] + xp.where(has_stalled, 1, PROBE_FRACTION) * (mix[1] - best[1])
        return CuttingPlaneState(
            problem, planes, best, rho, probe, upper, lower, status, step_count
        )

    def solution(self, matrix: KernelMatrix, state: CuttingPlaneState) -> Solution:
        gap = state.problem.xp.where(state.upper > 0, 1 - state.lower / state.upper, 0)
        beta, scores, rho = state.best[:1], state.best[1], state.rho[None]
        return Solution(beta, scores, rho, state.upper, gap, state.step_count, state.status)


def _compute_tangent(problem: Problem, scores: Any) -> Any:
    """The loss's tangent at the best bias: rows on the margin count for what makes Σβ = 0."""
    below, above = (
        compute_response(problem, scores, rho) for rho in bracket_best_rho(problem, scores)
    )
    jump = (above - below).sum()
    return below - problem.xp.where(jump > 0, below.sum() / jump, 0) * (above - below)


def _find_first_minimum(values: Any) -> Any:
    return (
        get_namespace(values)
        .where(values == values.min(), np.arange(len(values)), len(values))
        .min()
    )
