"""The one quadratic program behind every SVM, and its optimality conditions.

    minimise ½ cᵀKc + Σ linear·β,   where c sums each row's variables,
    subject to lower ≤ β ≤ upper, and each group of variables having a fixed total.

β is the signed multiplier yα. Each row of data has one or two variables, so the arrays have shape
(copies, n), after any axes of a batch. There is one group, or one for each copy. A variable with
both bounds at zero is absent, which gives padding, held-out folds and zero weights alike.

With the gradient g = Kc + linear, β is optimal when no variable that can rise has a lower gradient
than one of its group that can fall. The largest such difference is the KKT gap (Fan, Chen and Lin
2005), and the gradient that a group's free variables share is its ρ, as LIBSVM calls it.

There are two variations. A squared loss adds ½ Σ ridge·β². A bias that is not free lifts the fixed
total, and settles ρ: at 0 for no bias, or at −Σβ for a regularised one, which adds ½ (Σβ)².
"""

import enum
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from jaxsmo.backend.array_ops import get_namespace, take, take_indices, while_loop
from jaxsmo.backend.pytree import Pytree, static
from jaxsmo.backend.sharding import ONE_DEVICE, Shards

# A nu-SVC margin below this fraction of the largest that the weights allow counts as none.
MIN_MARGIN = 1e-9

Bias = Literal["free", "regularised", "none"]


class Status(enum.IntEnum):
    """How a solve ended, from best to worst. From `OVERFLOW` on, there is no usable model.

    Example:
        >>> jaxsmo.fit(X, y).status == jaxsmo.Status.CONVERGED
        True
    """

    CONVERGED = 0  # the gap is certified to be within twice the tolerance
    FINISHED = 1  # the solver met its own stopping rule, which does not certify an optimum
    RUNNING = 2
    INTERRUPTED = 3  # a time limit or Ctrl-C
    STEP_LIMIT = 4
    PRECISION = 5  # rounding errors are larger than the tolerance
    OVERFLOW = 6  # a kernel value or score is not finite
    NO_MARGIN = 7  # nu-SVC found no margin between the classes
    INVALID = 8  # a label, weight, parameter or kernel is out of range


class Problem(Pytree):
    """The quadratic program that a `Formulation` makes and a `Solver` solves.

    It is: minimise ½ cᵀKc + Σ linear·β, where c sums each row's variables, with β within its
    bounds, and a fixed total for all variables together or for each copy of the rows. Its arrays
    are NumPy's in `fit`, and JAX's in `train`.

    Example:
        >>> ones = jnp.ones((1, 3))
        >>> jaxsmo.Problem.of(jnp.arange(3), -ones, 0 * ones, ones, totals=[1.0]).lower.shape
        (1, 3)
    """

    rows: Any  # (n,) the row of the kernel matrix that each column stands for, or PADDING
    linear: Any  # (copies, n)
    lower: Any  # (copies, n)
    upper: Any  # (copies, n)
    totals: Any  # (groups,)
    unit: Any  # the size of the gradients; below 1, the tolerance shrinks with it
    # Whether the solution will be divided by its margin, half the distance between two ρ.
    normalised: bool = static(default=False)
    ridge: Any = None  # (n,) for a squared loss
    bias: Bias = static(default="free")

    @classmethod
    def of(
        cls,
        rows: Any,
        linear: Any,
        lower: Any,
        upper: Any,
        totals: Any,
        unit: Any = 1.0,
        normalised: bool = False,
    ) -> Self:
        """A problem with its numbers in the dtype of `linear`. `totals` has one for each group."""
        xp = get_namespace(rows, linear, lower, upper, unit, *totals)
        batch_zeros = xp.zeros(rows.shape[:-1], linear.dtype)
        totals = xp.stack([batch_zeros + total for total in totals], axis=-1)
        numbers = (xp.asarray(part, linear.dtype) for part in (lower, upper, totals))
        unit = xp.asarray(batch_zeros + unit, linear.dtype)
        return cls(rows, linear, *numbers, unit, normalised)  # type: ignore[call-arg]

    @property
    def xp(self) -> Any:
        """The array namespace: NumPy or `jax.numpy`."""
        return get_namespace(self.lower)

    @property
    def is_present(self) -> Any:
        """(n,): which rows have a variable that is not absent."""
        return (self.lower < self.upper).any(axis=-2)

    def count_rows(self, shards: Shards = ONE_DEVICE) -> Any:
        """The number of rows that are not padding, as a float."""
        return shards.sum((self.rows >= 0).sum(axis=-1, dtype=self.lower.dtype))

    def is_feasible(self, shards: Shards = ONE_DEVICE) -> Any:
        """Whether any β meets the constraints."""
        min_totals, max_totals = (
            shards.sum(self.sum_groups(bound)) for bound in (self.lower, self.upper)
        )
        is_reachable = (min_totals * (1 + 1e-6) <= self.totals) & (
            self.totals <= max_totals * (1 + 1e-6)
        )
        return (shards.sum((self.lower > self.upper).sum((-2, -1))) == 0) & is_reachable.all(
            axis=-1
        )

    def group(self, values: Any) -> Any:
        """(..., copies, n) as (..., groups, members)."""
        (*batch, copies, n), group_count = values.shape, self.totals.shape[-1]
        return values.reshape(*batch, group_count, copies * n // group_count)

    def sum_groups(self, values: Any) -> Any:
        """(groups,): the sum of `values` over each group."""
        return self.group(values).sum(axis=-1)

    def select(self, indices: Any) -> Self:
        """The problem in the rows at `indices`. Where those are PADDING, the rows are absent."""
        lower, upper = (take(bound, indices) * (indices >= 0) for bound in (self.lower, self.upper))
        ridge = None if self.ridge is None else take(self.ridge, indices)
        rows, linear = take_indices(self.rows, indices), take(self.linear, indices)
        return replace(self, rows=rows, linear=linear, lower=lower, upper=upper, ridge=ridge)

    def clip(self, beta: Any) -> Any:
        """`beta`, moved within the bounds."""
        xp = get_namespace(beta, self.lower)
        return xp.minimum(xp.maximum(beta, self.lower), self.upper)

    def is_free(self, beta: Any) -> Any:
        """Which variables are strictly between their bounds."""
        return (self.lower < beta) & (beta < self.upper)

    def feasible(self, guess: Any, shards: Shards = ONE_DEVICE) -> Any:
        """A feasible β near `guess`, reached by moving few variables, the free ones first."""
        if self.bias != "free":
            return self.clip(guess)
        xp, lower, upper = self.xp, self.group(self.lower), self.group(self.upper)
        is_earlier = np.arange(shards.count) < shards.index

        def sum_members(values: Any) -> Any:
            return shards.sum(values.sum(axis=-1, keepdims=True))

        def get_deficit(beta: Any) -> Any:
            return self.totals[..., None] - sum_members(beta)

        def fill(carry: tuple[Any, Any]) -> tuple[Any, Any]:
            attempt, beta = carry
            deficit = get_deficit(beta)
            bound = xp.where(deficit > 0, upper, lower)
            is_movable = (attempt > 0) | ((lower < beta) & (beta < upper))
            capacity = abs(bound - beta) * is_movable
            on_devices = shards.gather(capacity.sum(axis=-1, keepdims=True), axis=-1)
            offset = (on_devices * is_earlier).sum(axis=-1, keepdims=True)
            remaining = abs(deficit) - (offset + capacity.cumsum(axis=-1) - capacity)
            epsilon = 1e-13 * (abs(deficit) + sum_members(abs(beta)))
            moved = beta + xp.sign(deficit) * remaining
            moved = xp.where(remaining >= capacity - epsilon, bound, moved)
            return attempt + 1, xp.where(is_movable & (remaining > epsilon), moved, beta)

        def is_unfinished(carry: tuple[Any, Any]) -> Any:
            return (carry[0] < 2) & get_deficit(carry[1]).any()

        return while_loop(is_unfinished, fill, (0, self.group(self.clip(guess))))[1].reshape(
            self.lower.shape
        )

    def compute_gradient(self, beta: Any, scores: Any) -> Any:
        """(copies, n), from the scores Kc. The bias has no part in it."""
        gradient = scores[..., None, :] + self.linear
        return gradient if self.ridge is None else gradient + self.ridge[..., None, :] * beta

    def compute_violations(self, beta: Any, scores: Any, rho: Any) -> Any:
        """(2, copies, n): how far each gradient lies below its ρ, and how far above it.

        Where the variable cannot rise, or fall, it is −∞. At the optimum, none is positive.
        """
        xp, excess = self.xp, self.compute_gradient(beta, scores) - rho[..., None]
        rising = xp.where(beta < self.upper, -excess, -np.inf)
        return xp.stack([rising, xp.where(beta > self.lower, excess, -np.inf)])

    def find_worst(self, violations: Any, shards: Shards = ONE_DEVICE) -> Any:
        """(2, groups): the greatest of `violations` on each side of each group."""
        worst = shards.max(self.group(violations).max(axis=-1, initial=-np.inf))
        # Only a free ρ can move, and so trade one side's slack for the other's violation.
        return worst if self.bias == "free" else self.xp.maximum(worst, 0)

    def compute_gap(self, beta: Any, scores: Any, rho: Any, shards: Shards = ONE_DEVICE) -> Any:
        """The KKT gap."""
        return compute_kkt_gap(self.find_worst(self.compute_violations(beta, scores, rho), shards))

    def compute_rho(self, beta: Any, scores: Any, shards: Shards = ONE_DEVICE) -> Any:
        """(groups,): the mean free gradient or, with none free, the middle of the allowed range."""
        xp = self.xp
        if self.bias != "free":
            return self.compute_fixed_rho(beta)
        is_free = self.is_free(beta)
        terms = xp.stack([xp.where(is_free, self.compute_gradient(beta, scores), 0), is_free])
        total, count = shards.sum(self.sum_groups(terms))
        worst = self.find_worst(self.compute_violations(beta, scores, 0 * self.totals), shards)
        return xp.where(count > 0, total / count, compute_rho_shift(worst))

    def compute_fixed_rho(self, beta: Any) -> Any:
        """(1,): the ρ of a bias that is not free."""
        return -self.sum_groups(beta) if self.bias == "regularised" else 0 * self.totals

    def compute_objective(self, beta: Any, scores: Any, shards: Shards = ONE_DEVICE) -> Any:
        """The dual objective as it is usually stated, to be maximised."""
        terms = beta * (self.compute_gradient(beta, scores) + self.linear)
        value = -shards.sum(terms.sum(axis=(-2, -1))) / 2
        return value - beta.sum(axis=(-2, -1)) ** 2 / 2 if self.bias == "regularised" else value

    def scale_tolerance(self, tol: Any, rho: Any) -> Any:
        """The gap to reach, so that `tol` holds at the scale of the finished model."""
        xp = self.xp
        if not self.normalised:
            return tol * xp.minimum(self.unit, 1)
        return tol * xp.minimum(xp.maximum(compute_margin(rho), MIN_MARGIN * self.unit), 1)


def compute_rho_shift(worst: Any) -> Any:
    """How far to move each ρ to balance its worst violations, or to cancel the only one."""
    xp, (up, down) = get_namespace(worst), worst
    up, down = xp.where(up > -np.inf, up, -down), xp.where(down > -np.inf, down, -up)
    return xp.where(up < np.inf, (down - up) / 2, 0)


def compute_kkt_gap(worst: Any) -> Any:
    """The KKT gap, from the worst violations."""
    return (worst[0] + worst[1]).max(axis=-1, initial=0)


def compute_margin(rho: Any) -> Any:
    """Half the distance between the ρ of two groups."""
    return (rho[..., 0] - rho[..., -1]) / 2


def select_status(*rules: tuple[Any, Status]) -> Any:
    """The status of the first rule whose condition holds; RUNNING if none does."""
    xp, status = get_namespace(*(condition for condition, _ in rules)), np.int32(Status.RUNNING)
    for condition, outcome in reversed(rules):
        status = xp.where(condition, np.int32(outcome), status)
    return status


class WarmStart(NamedTuple):
    """A β to start near, which need not be feasible, and any c whose scores Kc are known."""

    beta: Any  # (copies, n)
    coef: Any  # (n,)
    scores: Any  # (n,)
    is_precise: Any  # whether the scores are from float64 kernel values

    @classmethod
    def from_coef(cls, coef: Any) -> Self:
        """Near the coefficients `coef`, with no scores known. Its β suits any number of copies."""
        xp = get_namespace(coef)
        zeros = xp.zeros_like(coef)
        return cls(xp.stack([coef, coef], axis=-2), zeros, zeros, xp.ones(coef.shape[:-1], bool))

    def adapt(self, problem: Problem, shards: Shards = ONE_DEVICE) -> Self:
        """With β in the problem's shape, and at its scale: a model's is divided by the margin."""
        xp, beta = problem.xp, self.beta[..., : problem.lower.shape[-2], :]
        if problem.normalised:
            bound = xp.where(beta > 0, problem.upper, problem.lower)
            size = shards.sum((abs(beta) * (bound != 0)).sum(axis=(-2, -1)))
            factor = abs(problem.totals).sum(axis=-1) / xp.where(size > 0, size, 1)
            beta = beta * factor[..., None, None]
        return self._replace(beta=beta)


class Solution(NamedTuple):
    """What a `Solver` has found, in the order of the problem's rows.

    Example:
        >>> jaxsmo.Solution._fields[:7]
        ('beta', 'scores', 'rho', 'objective', 'gap', 'steps', 'status')
    """

    beta: Any  # (copies, n)
    scores: Any  # (n,) Kc
    rho: Any  # (groups,)
    objective: Any
    gap: Any
    steps: Any
    status: Any
    is_precise: Any = True  # whether the kernel values were float64
    w: Any = None  # for the linear kernel, if Σ c x would lose it to rounding
