"""A fitted model's scores under a trace, where JAX may have rounded the input to float32."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsmo.backend.array_ops import get_namespace
from jaxsmo.backend.precision import cast_floats
from jaxsmo.data.matrices import densify
from jaxsmo.data.scaling import Scaling
from jaxsmo.errors import InputError
from jaxsmo.kernels.traced import TracedPoints
from jaxsmo.model.model import Model
from jaxsmo.model.prediction import MARGIN_ERROR, compute_walk_variance
from jaxsmo.model.scoring import estimate_vector_rounding
from jaxsmo.problems.multiclass import compute_decision_margin
from jaxsmo.solvers.certificate import FLOAT32_EPSILON

MAX_RELATIVE_SPACING = 1e-4  # between float32 values of a feature, over its standard deviation


def compute_traced_scores(model: Model, scaling: Scaling | None, Z: Array) -> Array:
    """`pair_scores`. What float32 cannot hold is an error or, if the model is traced too, NaN."""
    parts: Any = {field.name: getattr(model, field.name) for field in dataclasses.fields(Model)}
    parts["vectors"] = vectors = densify(model.vectors)
    dtype = jnp.result_type(Z, float)
    plain, scaled = Model(**parts), cast_floats(scaling, dtype)(Z) if scaling else Z
    if dtype == jnp.float64 or not len(vectors):
        return plain.pair_scores(scaled)

    is_coarse = _find_coarse_features(vectors, scaling)
    if isinstance(is_coarse, jax.core.Tracer):
        scores = plain.pair_scores(scaled)
        return jnp.where(
            is_coarse.any() | _find_uncertain_rows(plain, scores)[:, None], jnp.nan, scores
        )
    if is_coarse.any():
        raise InputError(
            f"float32 cannot resolve the values of feature {is_coarse.argmax()}, as they lie far "
            "from zero: predict outside `jit`, or enable float64 (jax.enable_x64)"
        )
    coefs = np.asarray(model.coefs, float)
    rounded = coefs.astype(np.float32)
    return dataclasses.replace(plain, coefs=rounded, residuals=coefs - rounded).pair_scores(scaled)


def _find_coarse_features(vectors: Any, scaling: Scaling | None) -> Any:
    """For each feature, whether float32 is too coarse for it."""
    xp = get_namespace(vectors)
    spread, mean = vectors.std(axis=0), vectors.mean(axis=0)
    if scaling and scaling.offset is not None and scaling.columns is None:
        return FLOAT32_EPSILON * abs(
            scaling.offset * scaling.factor
        ) > MAX_RELATIVE_SPACING * xp.maximum(spread, 1)
    return (FLOAT32_EPSILON * abs(mean) > MAX_RELATIVE_SPACING * spread) & (spread > 0)


def _find_uncertain_rows(model: Model, scores: Array) -> Array:
    """The rows whose prediction the rounding of the model's own numbers may well have changed."""
    origin = model.vectors.mean(axis=0) if model.kernel.stationary else None
    rounding = estimate_vector_rounding(
        model.kernel, TracedPoints(model.vectors, origin, scores.dtype)
    )
    error = FLOAT32_EPSILON * jnp.sqrt(
        rounding.max() * compute_walk_variance(model.coefs, rounding)
    )
    if model.svm.task == "regression":
        return error > MARGIN_ERROR * (jnp.abs(scores[:, 0]) + jnp.abs(model.biases[0]))
    return (error > MARGIN_ERROR) & (error > compute_decision_margin(scores, model.multiclass))
