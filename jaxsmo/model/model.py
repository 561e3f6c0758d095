"""A trained SVM."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec

from jaxsmo.backend.array_ops import get_namespace
from jaxsmo.backend.pytree import Pytree, static
from jaxsmo.backend.sharding import ONE_DEVICE, Layout
from jaxsmo.backend.xla import use_default_rules
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import Linear, Polynomial
from jaxsmo.model.scoring import compute_machine_scores, compute_machine_weights
from jaxsmo.problems.formulations import Formulation
from jaxsmo.problems.multiclass import Scheme, compute_class_scores, predict_class_indices
from jaxsmo.problems.problem import Status

NO_LABEL = np.iinfo(np.int32).min  # what `predict` gives where the score is NaN


def _map_over_models[F: Callable[..., Any]](method: F) -> F:
    """Let a method take the stack of models that `vmap(train)` returns."""

    @functools.wraps(method)
    @use_default_rules()
    def mapped(self: "Model", *arguments: Any) -> Any:
        if np.ndim(self.status):
            return jax.vmap(lambda model: mapped(model, *arguments))(self)
        return method(self, *arguments)

    return mapped  # type: ignore[return-value]


class Model(Pytree):
    """What `train` returns: machines that each score x as Σ coef K(vector, x) + bias.

    Two classes, a regression and one class have a single machine. It is a pytree, and its methods
    also take the stack of models that `vmap` gives.

    Example:
        >>> model = jaxsmo.train(X, y)
        >>> model.decision_function(X[:5]).shape, bool(model.converged)
        ((5,), True)
    """

    svm: Formulation
    kernel: Kernel
    vectors: Any  # (n, d); with a precomputed kernel (n, 0)
    vector_classes: Any  # (n,) if `coefs` has one-vs-one's layout, else None
    coefs: Any  # (k − 1, n) in that layout, else (machines, n)
    residuals: Any  # what rounding to float32 took off `coefs`, or None
    biases: Any  # (machines,)
    step_counts: Any  # (machines,)
    objective: Any  # the maximised dual, summed over the machines
    gap: Any  # the worst KKT gap
    status: Any  # the worst `Status`
    multiclass: Scheme = static()

    @property
    def coef(self) -> Any:
        """yα, in step with `vectors`: (n,) for one machine, and otherwise `coefs`."""
        return self.coefs[..., 0, :] if self.biases.shape[-1] == 1 else self.coefs

    @property
    def bias(self) -> Any:
        """The bias, or with several machines one for each."""
        return _squeeze_machines(self.biases)

    @property
    def steps(self) -> Any:
        """The solver's steps, or with several machines a count for each."""
        return _squeeze_machines(self.step_counts)

    @property
    def alpha(self) -> Any:
        """The multipliers α, in step with `vectors`."""
        return abs(self.coef)

    @property
    def converged(self) -> Any:
        """Whether the optimum is certified: the true gap is within twice the tolerance."""
        return self.status == int(Status.CONVERGED)

    @property
    def n_support(self) -> Any:
        """The number of support vectors."""
        return (self.coefs != 0).any(axis=-2).sum(axis=-1)

    @property
    def features(self) -> int:
        """The number of columns that prediction takes."""
        return self.vectors.shape[-1 if self.kernel.reads_features else -2]

    @property
    def has_w(self) -> bool:
        """Whether the kernel has an explicit feature map."""
        kernel = self.kernel
        return isinstance(kernel, Linear) or (isinstance(kernel, Polynomial) and kernel.degree == 2)

    @property
    @_map_over_models
    def w(self) -> Any:
        """Σ coef φ(vector), for the linear and quadratic kernels; None for any other.

        The quadratic φ(x) lists coef0, each √(2 gamma coef0) xₐ, each gamma xₐ², and then each
        √2 gamma xₐx_b for a < b. With several machines there is a row for each.
        """
        if not self.has_w:
            return None
        w = self._run_on_shards(compute_machine_weights)
        return w[0] if len(w) == 1 else w

    @_map_over_models
    def pair_scores(self, Z: Any) -> Any:
        """(len(Z), machines): each machine's score. That of a pair (a, b) is positive for b."""
        Z = jnp.asarray(Z)
        if Z.ndim != 2 or Z.shape[1] != self.features:
            raise ValueError(f"Z must have shape (rows, {self.features}), not {Z.shape}")
        return self._run_on_shards(compute_machine_scores, Z)

    @_map_over_models
    def decision_function(self, Z: Any) -> Any:
        """(len(Z),): each row's score. With more than two classes, (len(Z), classes)."""
        return self.from_scores(lambda scores: compute_class_scores(scores, self.multiclass), Z)

    @_map_over_models
    def predict(self, Z: Any) -> Any:
        """±1, or the class index, or the value for regression. For one class, −1 is an outlier.

        Where there is no usable model the scores are NaN, and a label is the least int32.
        """
        return self.from_scores(self._convert_scores, Z)

    def from_scores(self, convert: Callable[[Any], Any], Z: Any) -> Any:
        """`convert(pair_scores(Z))`."""
        return convert(self.pair_scores(Z))

    def _convert_scores(self, scores: Any) -> Any:
        if self.svm.task == "regression":
            return scores[:, 0] if scores.shape[1] == 1 else scores
        indices = predict_class_indices(scores, self.multiclass)
        return self._mask_unusable(scores, 2 * indices - 1 if scores.shape[1] == 1 else indices)

    @staticmethod
    def _mask_unusable(scores: Any, labels: Any) -> Any:
        xp = get_namespace(scores)
        is_unusable = xp.isnan(scores).any(axis=1, keepdims=labels.ndim == 2)
        if labels.dtype.kind not in "if":  # other dtypes have no sentinel value
            return labels
        return xp.where(is_unusable, np.nan if labels.dtype.kind == "f" else NO_LABEL, labels)

    def _run_on_shards(self, function: Callable[..., Any], *replicated: Any) -> Any:
        """`function(self, shards, *whole)`, on whichever devices the vectors lie."""
        layout = Layout.from_array(self.vectors)
        if not layout.axes:
            return function(self, ONE_DEVICE, *replicated)
        by_row = {name: vars(self)[name] for name in ("vectors", "vector_classes")}
        by_column = {name: vars(self)[name] for name in ("coefs", "residuals")}
        others = (
            replace(self, vectors=None, vector_classes=None, coefs=None, residuals=None),
            replicated,
        )

        def run_shard(by_row: dict[str, Any], by_column: dict[str, Any], others: Any) -> Array:
            return function(replace(others[0], **by_row, **by_column), layout.shards, *others[1])

        specs = layout.split(), layout.split(1), None
        run = jax.jit(lambda *arguments: layout.run(run_shard, arguments, specs, PartitionSpec()))
        return run(by_row, by_column, others)

    def __repr__(self) -> str:
        name = type(self).__name__
        settings = ", ".join(_format_settings(part) for part in (self.svm, self.kernel))
        if isinstance(self.status, jax.core.Tracer) or np.ndim(self.status):
            return f"{name}({settings}, batch shape {np.shape(self.status)})"
        status = Status(int(self.status)).name.lower().replace("_", " ")
        return (
            f"{name}({settings}, {self.n_support} support vectors, "
            f"objective {float(self.objective):.6g}, gap {float(self.gap):.2g}, {status})"
        )


def _squeeze_machines(values: Any) -> Any:
    return values[..., 0][()] if values.shape[-1] == 1 else values


def _format_settings(settings: Any) -> str:
    """A formulation or kernel with its plain numbers, leaving out arrays, tracers and functions."""
    fields = (
        f"{name}={float(value):.4g}"
        for name, value in vars(settings).items()
        if isinstance(value, int | float | np.ndarray | np.number | Array)
        and not isinstance(value, jax.core.Tracer)
        and np.ndim(value) == 0
    )
    return f"{type(settings).__name__}({', '.join(fields)})"
