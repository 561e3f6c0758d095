"""A `Model`'s scores and w: differentiable in its own dtype, with the values of float64."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsmo.backend.array_ops import get_namespace, make_indices
from jaxsmo.backend.derivatives import with_value
from jaxsmo.backend.precision import cast_floats, trace_in_float64
from jaxsmo.backend.sharding import Shards
from jaxsmo.kernels.base import Kernel, ProductKernel
from jaxsmo.kernels.matrix import can_cancel, needs_differences
from jaxsmo.kernels.standard import Polynomial
from jaxsmo.kernels.traced import TracedOperator, TracedPoints
from jaxsmo.model.prediction import Expansion, compute_walk_variance
from jaxsmo.problems.multiclass import get_coef_row, list_pairs


def _widen_model(model: Any) -> Any:
    """The model in float64, with its residuals added to its coefficients."""
    wide = cast_floats(model, jnp.float64)
    if wide.residuals is None:
        return wide
    return replace(wide, coefs=wide.coefs + wide.residuals, residuals=None)


def _get_expansion(model: Any, shards: Shards) -> Expansion:
    scheme = None if model.svm.task == "regression" else model.multiclass
    return Expansion(model.coefs, model.vector_classes, model.biases, scheme, shards)


def _centre_points(model: Any, Z: Array) -> tuple[TracedPoints, TracedPoints]:
    """The vectors and Z, centred on the support vectors so that less is lost to rounding."""
    origin, dtype = None, model.coefs.dtype
    if model.kernel.stationary:
        is_used = jnp.any(model.coefs != 0, axis=0).astype(dtype)[:, None]
        total = jnp.sum(model.vectors.astype(dtype) * is_used, axis=0)
        origin = lax.stop_gradient(total / jnp.maximum(is_used.sum(), 1))
    return TracedPoints(model.vectors, origin, dtype), TracedPoints(Z, origin, dtype)


def estimate_vector_rounding(kernel: Kernel, vectors: TracedPoints) -> Array:
    """`Kernel.estimate_rounding` for a model's vectors. Precomputed ones add no rounding."""
    if kernel.reads_features:
        return vectors.estimate_rounding(kernel)
    return jnp.ones(len(vectors.values), vectors.dtype)


@jax.jit
def compute_machine_scores(model: Any, shards: Shards, Z: Array) -> Array:
    """The scores in the model's dtype, with the values of the uncertain ones from float64."""
    if not len(Z) or not model.coefs.shape[1]:
        return jnp.zeros((len(Z), 1), model.biases.dtype) + model.biases[None]
    operator = TracedOperator(model.kernel, *_centre_points(model, Z), differentiable=True)
    sums, size = _get_expansion(model, shards).compute_sums(operator, make_indices(len(Z)))
    return with_value(sums + model.biases[None], _refine_scores, model, shards, Z, sums, size)


@trace_in_float64
def _refine_scores(model: Any, shards: Shards, Z: Array, sums: Array, size: Array) -> Array:
    model, is_direct = _widen_model(model), None
    kernel, (vectors, points) = model.kernel, _centre_points(model, Z)
    vector_rounding = estimate_vector_rounding(kernel, vectors)
    rounding = jnp.full(len(Z), vector_rounding.max())  # where it would have to be measured
    if isinstance(kernel, ProductKernel) or not kernel.reads_features:
        rounding = points.estimate_rounding(kernel) ** (1 if kernel.reads_features else 2)
    if can_cancel(kernel):
        is_direct = needs_differences(jnp.maximum(rounding.max(), vector_rounding.max()))
        vectors, points = vectors.uncentre(is_direct), points.uncentre(is_direct)
    operator = TracedOperator(kernel, vectors, points, is_direct)
    walk_lengths = jnp.sqrt(
        rounding * shards.sum(compute_walk_variance(model.coefs, vector_rounding))
    )
    scores = _get_expansion(model, shards).refine_scores(
        (sums, size), walk_lengths, [lambda: operator]
    )
    return scores.astype(sums.dtype)


def compute_machine_weights(model: Any, shards: Shards) -> Any:
    """(machines, terms)."""
    classes, coefs = model.vector_classes, model.coefs
    if classes is not None:
        a, b = (each[:, None] for each in list_pairs(len(coefs) + 1).T)
        is_in_pair = (classes[None] == a) | (classes[None] == b)
        coefs = jnp.where(
            is_in_pair,
            coefs[get_coef_row(classes[None], a, b), make_indices(len(classes))[None]],
            0,
        )
    w = shards.sum(jax.vmap(lambda coef: sum_features(model.kernel, model.vectors, coef))(coefs))
    return w if model.residuals is None else with_value(w, _compute_exact_weights, model, shards)


@trace_in_float64
def _compute_exact_weights(model: Any, shards: Shards) -> Array:
    return compute_machine_weights(_widen_model(model), shards).astype(model.coefs.dtype)


def sum_features(kernel: Kernel, X: Any, coef: Any) -> Any:
    """Σ coef φ(x) over the rows of X, which may be a NumPy, JAX or sparse matrix."""
    with jax.default_matmul_precision("highest"):
        first = X.T @ coef
        if not isinstance(kernel, Polynomial):
            return first
        second = kernel.gamma * X.T @ (X * coef[:, None])
    second = second.toarray() if hasattr(second, "toarray") else second
    constant = kernel.coef0 * coef.sum(keepdims=True)
    linear = (2 * kernel.gamma * kernel.coef0) ** 0.5 * first
    cross = 2**0.5 * second[np.triu_indices(len(second), 1)]
    return get_namespace(coef).concat([constant, linear, second.diagonal(), cross])
