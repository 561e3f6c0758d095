"""Pegasos: stochastic subgradient descent on the primal (Shalev-Shwartz, Singer and Srebro 2007).

With λ = 1 / (nC) and the step 1 / (λt), the iterate is a mean: wₜ = (n / t) Σ βₛxₛ over the t
rows drawn so far, where βₛ is C y if the row violated its margin when drawn, and else 0. The answer
is the average of the iterates, each weighted by its t, which is again a sum over the rows drawn.

Two things make it converge sooner without changing the problem. The rows are centred, which frees
the bias from w; it then takes the same steps, without the pull towards zero. And t starts late,
where the steps are no longer so large that they only throw w about.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsmo.backend.array_ops import add_at, apply_if, get_item, get_namespace, set_item, take
from jaxsmo.backend.pytree import Scalar
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.problems.formulations import CSVC, Formulation
from jaxsmo.problems.parameters import COUNT, NOT_NEGATIVE, POSITIVE, setting
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart, select_status
from jaxsmo.runtime.compilation import Program
from jaxsmo.runtime.keys import as_typed_key
from jaxsmo.solvers.base import Solver, require_linear, require_plain
from jaxsmo.solvers.linear.primal import bracket_best_rho, compute_primal
from jaxsmo.solvers.linear.sweeps import pad_like_program

DRAW_COUNT = 8192  # the most rows that one call of `step` draws, unless a batch has more
MIN_DRAWS, MIN_EPOCHS = 20_000, 8  # before this many, progress is too noisy to judge by
BIAS_RATE = 0.1  # the bias steps as would the weight of a feature with this share of the variance
EXCESS_FRACTION = 0.35  # of `tol`, for the estimated excess: the true one may be 3 times that


class Sums(NamedTuple):
    """The iterate, as sums over the draws so far."""

    total: Any  # (padded features, 1) Σ βₛxₛ
    signed: Any  # Σ βₛ
    projected: Any  # Σ βₛ (xₛ − centre)·centre
    bias: Any  # for centred rows
    t: Any  # steps


class PegasosState(NamedTuple):
    """The solve between two runs of steps."""

    problem: Problem
    centre: Any  # (n,) the centre, as a mixture of rows
    projections: Any  # (n,) x·centre
    variance: Any  # the mean of ‖x − centre‖²
    delay: Any  # the t at which the steps begin
    sums: Sums
    drawn: Any  # (2, n) for each row, its Σ βₛ weighted in two ways, for the average
    key: Any
    checks: Any  # t and the average's primal objective, at the last two checks
    status: Any


class Pegasos(Solver[PegasosState]):
    """Stochastic subgradient steps on the primal, for the linear kernel. It is approximate.

    Args:
        tol: it stops when its progress suggests that less than this share of the primal is left.
        epochs: the most draws, as a multiple of the rows.
        delay: the first step is that of t = delay × n C × the rows' variance; with 0 it is 1 / λ.
        batch: the rows drawn for each step; 1 is the lecture's algorithm.

    Example:
        >>> jaxsmo.fit(X, y, kernel=jaxsmo.Linear(), solver=jaxsmo.Pegasos(), key=1).w.shape
        (4,)
    """

    tol: Scalar = setting(0.01, POSITIVE)
    epochs: Scalar = setting(10_000, POSITIVE)
    delay: Scalar = setting(3.0, NOT_NEGATIVE)
    batch: int = setting(32, COUNT, static=True)

    name = "pegasos"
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
    ) -> PegasosState:
        xp = problem.xp
        features = matrix.get_features(problem.rows)
        cap = (problem.upper - problem.lower)[0]
        # A sample makes the centre, as each of its rows becomes a support vector.
        ranks = (cap > 0).cumsum(dtype=np.int32)
        is_sampled = (cap > 0) & (ranks % (ranks[-1] // 512 + 1) == 0)
        centre = is_sampled / is_sampled.sum(dtype=float)
        projections = features.multiply(features.multiply_transposed(centre))
        squares = (
            take(matrix.rounding, problem.rows) ** 2
            - 2 * projections
            + (centre * projections).sum()
        )
        variance = xp.maximum((cap * squares).sum() / cap.sum(), 1e-12)
        delay = self.delay * cap.sum() * variance / self.batch
        sums = Sums(xp.zeros(features.block_width), *xp.zeros(4))
        drawn, checks = xp.zeros((2, len(cap))), xp.array([[0, np.inf]] * 2)
        status = xp.array(Status.RUNNING, np.int32)
        return PegasosState(
            problem, centre, projections, variance, delay, sums, drawn, key, checks, status
        )

    def step(self, matrix: KernelMatrix, state: PegasosState) -> PegasosState:
        problem = state.problem
        xp = state.problem.xp
        sums = state.sums
        row_count = state.problem.count_rows()
        step_count = max(min(DRAW_COUNT, len(problem.rows)) // self.batch, 1)
        bits = _draw_bits(state.key, sums.t, np.empty((max(DRAW_COUNT, self.batch), 0)))
        indices = (xp.asarray(bits)[: step_count * self.batch] * (row_count / 2**32)).astype(
            np.int32
        )
        draws = xp.stack(
            [take((problem.lower + problem.upper)[0], indices), take(state.projections, indices)],
            axis=1,
        )
        scalars = xp.stack(
            [
                row_count / self.batch,
                state.delay,
                state.variance,
                (state.centre * state.projections).sum(),
            ]
        )
        betas = []
        for part, capacity, rows in matrix.get_features(problem.rows).iterate_blocks(
            indices, self.batch
        ):
            block, size = pad_like_program(draws[part], (capacity, 2)), len(draws[part])
            *fields, beta = _descend(
                rows, block.reshape(-1, self.batch, 2), scalars, sums, np.int32(size // self.batch)
            )
            sums = Sums(*map(xp.asarray, fields))
            betas.append(xp.asarray(beta).ravel()[:size])

        beta = xp.concatenate(betas)
        earlier = xp.repeat(
            _sum_weights(state.delay, state.sums.t + xp.arange(step_count)), self.batch
        )
        drawn = xp.stack(
            [add_at(state.drawn[0], indices, beta), add_at(state.drawn[1], indices, earlier * beta)]
        )
        is_exhausted = sums.t * self.batch >= self.epochs * row_count
        is_due = (sums.t >= 2**0.5 * state.checks[1, 0]) & (sums.t * self.batch >= row_count)
        state = state._replace(sums=sums, drawn=drawn)
        return apply_if(
            is_due | is_exhausted, lambda state: self._check(matrix, state, is_exhausted), state
        )

    def solution(self, matrix: KernelMatrix, state: PegasosState) -> Solution:
        problem, xp = state.problem, state.problem.xp
        coef, scores, rho, objective = self._average(matrix, state)
        # Any feasible β bounds the optimum from below: shrink the heavier class until they balance.
        beta = problem.clip(coef)[0]
        up, down = xp.maximum(beta, 0).sum(), -xp.minimum(beta, 0).sum()
        beta = beta * xp.minimum(up, down) / xp.maximum(xp.where(beta > 0, up, down), 1e-300)
        bound = (
            abs(beta).sum()
            - (matrix.get_features(problem.rows).multiply_transposed(beta) ** 2).sum() / 2
        )
        gap = 1 - xp.maximum(bound, 0) / objective
        is_certified = (state.status == int(Status.FINISHED)) & (gap <= self.tol)
        status = xp.where(is_certified, np.int32(Status.CONVERGED), state.status)
        return Solution(coef[None], scores, rho[None], objective, gap, state.sums.t, status)

    def _average(self, matrix: KernelMatrix, state: PegasosState) -> tuple[Any, Any, Any, Any]:
        """The averaged iterate's coefficients, scores, best rho and primal objective."""
        problem, features = state.problem, matrix.get_features(state.problem.rows)
        t = problem.xp.maximum(state.sums.t, 1)
        weighted = _sum_weights(state.delay, t) * state.drawn[0] - state.drawn[1]
        coef = weighted * problem.count_rows() / self.batch / (t * (t + 1) / 2)
        coef -= coef.sum() * state.centre
        scores = features.multiply(features.multiply_transposed(coef))
        rho, _ = bracket_best_rho(problem, scores)
        return coef, scores, rho, compute_primal(problem, coef, scores, rho)

    def _check(self, matrix: KernelMatrix, state: PegasosState, is_exhausted: Any) -> PegasosState:
        """The excess falls about as 1 / t, so the progress between checks measures it."""
        xp, objective = state.problem.xp, self._average(matrix, state)[-1]
        t, (earlier_t, earlier_objective) = state.sums.t, state.checks.T
        excess = abs(earlier_objective - objective) * (state.delay + earlier_t) / (t - earlier_t)
        is_long_enough = t * self.batch >= MIN_DRAWS + MIN_EPOCHS * state.problem.count_rows()
        is_settled = is_long_enough & (excess <= EXCESS_FRACTION * self.tol * objective).all()
        status = select_status(
            (~xp.isfinite(objective), Status.OVERFLOW), (is_settled | is_exhausted, Status.FINISHED)
        )
        return state._replace(
            checks=xp.stack([state.checks[1], xp.stack([t, objective])]), status=status
        )


@Program
def _draw_bits(key: Array, t: Array, shape_carrier: Array) -> Array:
    """Random words for the steps from `t`, as many as `shape_carrier` has rows."""
    return jax.random.bits(
        jax.random.fold_in(as_typed_key(key), t.astype(jnp.uint32)),
        (len(shape_carrier),),
        jnp.uint32,
    )


@Program
def _descend(
    rows: Any, draws: Array, scalars: Array, sums: Sums, count: Array
) -> tuple[Array, ...]:
    """The fields of `sums` after `count` steps, and then each draw's β."""
    (rows_per_draw, delay, variance, centre_norm), batch = scalars, draws.shape[1]

    def take_step(index: Array, carry: tuple[Sums, Array]) -> tuple[Sums, Array]:
        (sums, betas), (cap, projection) = carry, get_item(draws, index).T  # `cap` is C y
        rate = rows_per_draw / jnp.maximum(delay + sums.t, 1)
        products = rows.multiply(index * batch, batch, sums.total)
        products -= sums.signed * projection + sums.projected
        beta = jnp.where(jnp.sign(cap) * (rate * products + sums.bias) < 1, cap, 0)
        return Sums(
            total=rows.add_to(index * batch, beta, sums.total),
            signed=sums.signed + beta.sum(),
            projected=sums.projected + jnp.sum(beta * (projection - centre_norm)),
            bias=sums.bias + BIAS_RATE * variance * rate * beta.sum(),
            t=sums.t + 1,
        ), set_item(betas, index, beta)

    sums, betas = lax.fori_loop(jnp.int32(0), count, take_step, (sums, jnp.zeros(draws.shape[:2])))
    return *sums, betas


def _sum_weights(delay: Any, t: Any) -> Any:
    """Σ s / (delay + s) for s up to t, as an integral: the weight of the first t iterates."""
    return t - delay * get_namespace(delay, t).log1p(t / (delay + 0.5))
