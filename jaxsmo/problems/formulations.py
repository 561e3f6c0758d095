"""The SVM formulations, each a short reduction to `Problem`.

For classifiers y > 0 marks the positive class. A row of weight k counts as k copies of it. The
built-in formulations also take a batch of problems, along leading axes.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, get_args

import numpy as np
from jax import lax

from jaxsmo.backend.array_ops import get_namespace, is_traced
from jaxsmo.backend.pytree import Scalar, static
from jaxsmo.backend.sharding import ONE_DEVICE, Shards
from jaxsmo.errors import InputError
from jaxsmo.problems.parameters import FRACTION, NOT_NEGATIVE, POSITIVE, Range, Settings, setting
from jaxsmo.problems.problem import Bias, Problem

HingeLoss = Literal["hinge", "squared_hinge"]
TubeLoss = Literal["epsilon_insensitive", "squared_epsilon_insensitive"]
Penalty = Literal["l2", "l1"]

VARIATION_FIELDS = "loss", "bias", "penalty"  # those that choose the solver
OPEN_FRACTION = Range("above 0 and below 1", lambda value: (value > 0) & (value < 1))


class Formulation(Settings):
    """The base of all formulations: what to learn from the data.

    A subclass declares its parameters as fields, sets `task`, and writes `problem`.

    Example:
        >>> class Pinball(jaxsmo.Formulation):
        ...     C: float = 1.0
        ...     level: float = 0.9
        ...     task = "regression"
        ...     def problem(self, rows, y, weights, shards):
        ...         cap = self.C * weights[None]
        ...         bounds = cap * (self.level - 1), cap * self.level
        ...         return jaxsmo.Problem.of(rows, -y[None], *bounds, totals=[0.0])
        >>> model = jaxsmo.fit(X, X[:, 0] + y, svm=Pinball())
        >>> bool(np.mean(X[:, 0] + y <= model.predict(X) + 0.01) >= 0.9)
        True
    """

    task: ClassVar[Literal["classification", "regression", "novelty"]]

    @property
    def cap(self) -> Scalar:
        """The most that |β| may be for a row of weight 1."""
        return getattr(self, "C", 1.0)

    @property
    def squared(self) -> bool:
        """Whether the loss is squared. Then `cap` is only the scale of β, and no limit to it."""
        return False

    @property
    def variation(self) -> str:
        """The settings that only a solver that keeps w can take, in words; empty if none."""
        return ""

    @property
    def has_l1_penalty(self) -> bool:
        """Whether ‖w‖₁ replaces ½ ‖w‖². `problem` then describes only the loss."""
        return getattr(self, "penalty", "l2") == "l1"

    def problem(self, rows: Any, y: Any, weights: Any, shards: Shards) -> Problem:
        """The program for the kernel matrix's `rows`, with their targets and weights.

        On several devices these are one device's rows, and `shards.sum` adds over the devices.
        """
        raise NotImplementedError

    def clip_to_feasible(self, negative: Any, positive: Any) -> Self:
        """The nearest settings that are feasible for two classes of these total weights."""
        return self


class _Varied(Formulation):
    """A formulation with a choice of `loss` and `bias`."""

    if TYPE_CHECKING:  # the subclasses declare the fields, after their own numbers

        @property
        def loss(self) -> str: ...
        @property
        def bias(self) -> Bias: ...

    losses: ClassVar[tuple[str, ...]]  # the plain one, and then its square

    @property
    def squared(self) -> bool:
        return self.loss != self.losses[0]

    @property
    def variation(self) -> str:
        chosen = ['penalty="l1"'] * self.has_l1_penalty + [f'loss="{self.loss}"'] * self.squared
        return " with ".join(chosen + [f'bias="{self.bias}"'] * (self.bias != "free"))

    def check(self) -> None:
        super().check()
        choices = self.losses, get_args(Bias), get_args(Penalty)
        for name, allowed in zip(VARIATION_FIELDS, choices, strict=True):
            if getattr(self, name, allowed[0]) not in allowed:
                options = " or ".join(f'"{option}"' for option in allowed)
                raise InputError(f"{name} must be {options}, not {getattr(self, name)!r}")
        if self.has_l1_penalty and not self.squared:
            raise InputError(f'penalty="l1" needs loss="squared_hinge", not "{self.loss}"')

    def _varied(self, problem: Problem, weights: Any, shards: Shards) -> Problem:
        """The plain `problem`, with this loss and bias."""
        if self.variation and shards != ONE_DEVICE:
            raise InputError(f"{self.variation} trains on one device only")
        if not self.squared:
            return replace(problem, bias=self.bias)
        # |β| = 2 C weight × error, and no row's loss at the optimum exceeds the whole loss at
        # w = 0. Twice that limit never binds, and spares the solvers infinite bounds.
        xp, dtype, row_weights = problem.xp, problem.lower.dtype, weights[..., None, :]
        loss = (row_weights * problem.linear**2).sum(axis=(-2, -1), keepdims=True)
        limit = _stop_gradient((4 * self.cap * xp.sqrt(row_weights * loss)).astype(dtype))
        lower, upper = (xp.sign(bound) * limit for bound in (problem.lower, problem.upper))
        ridge = (0.5 / (self.cap * xp.where(weights > 0, weights, 1))).astype(dtype)
        return replace(problem, lower=lower, upper=upper, ridge=ridge, bias=self.bias)


class CSVC(_Varied):
    """Classification.

    Args:
        C: the price of a unit of margin violation.
        loss: "hinge", or for the linear kernel "squared_hinge". It is static under `jit`.
        bias: "free"; or for the linear kernel "regularised", as the weight of a feature that is
            always 1, or "none". It is static under `jit`.
        penalty: "l2"; or in `fit` and `tune`, with the squared hinge, "l1", which makes most
            weights exactly zero.

    Example:
        >>> jaxsmo.fit(X, y, svm=jaxsmo.CSVC(C=10)).predict(X[:3]).shape
        (3,)
    """

    C: Scalar = setting(1.0, POSITIVE)
    loss: HingeLoss = static(default="hinge")
    bias: Bias = static(default="free")
    penalty: Penalty = static(default="l2")

    name = "c-svc"
    losses = get_args(HingeLoss)
    task = "classification"

    def problem(self, rows: Any, y: Any, weights: Any, shards: Shards) -> Problem:
        is_positive, cap = y[..., None, :] > 0, self.C * weights[..., None, :]
        sign, upper = 2 * is_positive.astype(cap.dtype) - 1, cap * is_positive
        lower = upper - cap
        return self._varied(Problem.of(rows, -sign, lower, upper, [0.0]), weights, shards)


class NuSVC(Formulation):
    """Classification, with a share of rows in place of a price.

    Args:
        nu: at most this share of the rows violate the margin, and at least this share support it.

    Example:
        >>> bool(jaxsmo.fit(X, y, svm=jaxsmo.NuSVC(nu=0.4)).n_support >= 0.4 * len(X))
        True
    """

    nu: Scalar = setting(0.5, FRACTION)

    name = "nu-svc"
    task = "classification"

    def problem(self, rows: Any, y: Any, weights: Any, shards: Shards) -> Problem:
        half, positive = self.nu * shards.sum(weights.sum(axis=-1)) / 2, weights * (y > 0)
        lower, upper = _stack(0 * weights, positive - weights), _stack(positive, 0 * weights)
        half *= (shards.sum((upper - lower).sum(axis=-1)) != 0).all(axis=-1)  # see `Machine`
        return Problem.of(rows, 0 * lower, lower, upper, [half, -half], half, normalised=True)

    def clip_to_feasible(self, negative: Any, positive: Any) -> Self:
        greatest = 2 * np.minimum(negative, positive) / np.maximum(negative + positive, 1e-300)
        return replace(self, nu=np.minimum(self.nu, np.where(greatest > 0, greatest, 1)))


class SVR(_Varied):
    """Regression.

    Args:
        C: the price of a unit of error beyond epsilon.
        epsilon: errors up to this size are free.
        loss: "epsilon_insensitive", or for the linear kernel "squared_epsilon_insensitive".
        bias: as for `CSVC`.

    Example:
        >>> model = jaxsmo.fit(X, X[:, 0], svm=jaxsmo.SVR(C=100, epsilon=0.1))
        >>> bool(abs(model.predict(X) - X[:, 0]).max() < 0.11)
        True
    """

    C: Scalar = setting(1.0, POSITIVE)
    epsilon: Scalar = setting(0.1, NOT_NEGATIVE)
    loss: TubeLoss = static(default="epsilon_insensitive")
    bias: Bias = static(default="free")

    name = "svr"
    losses = get_args(TubeLoss)
    task = "regression"

    def problem(self, rows: Any, y: Any, weights: Any, shards: Shards) -> Problem:
        linear = _stack(self.epsilon - y, -self.epsilon - y)
        lower, upper = _build_tube_bounds(self.C * weights)
        problem = Problem.of(
            rows, linear, lower, upper, [0.0], _compute_target_range(y, weights, shards)
        )
        return self._varied(problem, weights, shards)


class NuSVR(Formulation):
    """Regression that finds its own epsilon.

    Args:
        C: the price of a unit of error beyond epsilon.
        nu: at most this share of the rows lie beyond epsilon.

    Example:
        >>> bool(jaxsmo.fit(X, X[:, 0], svm=jaxsmo.NuSVR(nu=0.3)).n_support >= 0.3 * len(X))
        True
    """

    C: Scalar = setting(1.0, POSITIVE)
    nu: Scalar = setting(0.5, FRACTION)

    name = "nu-svr"
    task = "regression"

    def problem(self, rows: Any, y: Any, weights: Any, shards: Shards) -> Problem:
        half = self.C * self.nu * shards.sum(weights.sum(axis=-1)) / 2
        lower, upper = _build_tube_bounds(self.C * weights)
        unit = _compute_target_range(y, weights, shards)
        return Problem.of(rows, _stack(-y, -y), lower, upper, [half, -half], unit)


class QuantileSVR(Formulation):
    """Regression of a quantile, by the pinball loss.

    Args:
        C: the price of a unit of that loss.
        quantile: about this share of the targets lie below the prediction.

    Example:
        >>> model = jaxsmo.fit(X, X[:, 0] + y, svm=jaxsmo.QuantileSVR(quantile=0.9))
        >>> bool(np.mean(X[:, 0] + y <= model.predict(X) + 0.01) >= 0.9)
        True
    """

    C: Scalar = setting(1.0, POSITIVE)
    quantile: Scalar = setting(0.5, OPEN_FRACTION)

    name = "quantile-svr"
    task = "regression"

    def problem(self, rows: Any, y: Any, weights: Any, shards: Shards) -> Problem:
        cap, unit = self.C * weights[..., None, :], _compute_target_range(y, weights, shards)
        bounds = cap * (self.quantile - 1), cap * self.quantile
        return Problem.of(rows, -y[..., None, :], *bounds, [0.0], unit)


class OneClass(Formulation):
    """Novelty detection: a region that holds most of the rows. It ignores y.

    Args:
        nu: at most this share of the rows lie outside.

    Example:
        >>> jaxsmo.fit(X, svm=jaxsmo.OneClass(nu=0.1)).predict(X[:1] + 100).tolist()
        [-1]
    """

    nu: Scalar = setting(0.5, FRACTION)

    name = "one-class"
    task = "novelty"

    def problem(self, rows: Any, y: Any, weights: Any, shards: Shards) -> Problem:
        upper, total = weights[..., None, :], self.nu * shards.sum(weights.sum(axis=-1))
        return Problem.of(rows, 0 * upper, 0 * upper, upper, [total], total)


LINEAR_FORMULATIONS = CSVC, SVR, QuantileSVR  # those that a solver that keeps w can train


def _build_tube_bounds(cap: Any) -> tuple[Any, Any]:
    """The bounds of each row's two variables: for a target above the tube, and for one below."""
    return _stack(0 * cap, -cap), _stack(cap, 0 * cap)


def _compute_target_range(y: Any, weights: Any, shards: Shards) -> Any:
    """The range of the targets, or 1 if they are all equal."""
    xp = get_namespace(y, weights)
    extremes = xp.where(weights[..., None, :] > 0, _stack(y, -y), -np.inf)
    width = shards.max(_stop_gradient(extremes).max(axis=-1)).sum(axis=-1)
    return xp.where(width > 0, width, 1)


def _stack(first: Any, second: Any) -> Any:
    return get_namespace(first, second).stack([first, second], axis=-2)


def _stop_gradient(values: Any) -> Any:
    return lax.stop_gradient(values) if is_traced(values) else values
