"""From an earlier model back to starts for its machines."""

from typing import Any

import numpy as np

from jaxsmo.data.matrices import resize_columns
from jaxsmo.data.tables.schema import Schema
from jaxsmo.errors import InputError
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.problem import WarmStart
from jaxsmo.training.prepare import Prepared

# Two rows are the same if they differ by less than this fraction of the data's spread: far more
# than scaling them back and forth can round, and far less than a million rows lie apart.
SAME_ROW_TOLERANCE = 1e-11


def get_resumed_coefs(prepared: Prepared, model: FittedModel, schema: Schema) -> np.ndarray:
    """An earlier model's coefficients on the merged rows, for those of its vectors that are there.

    They are only a start, which the solver makes feasible, so a wrong match costs time alone.
    """
    feature_indices = None
    if schema.is_named and model.columns:  # a table may have gained or lost a category
        indices = {name: index for index, name in enumerate(model.columns)}
        feature_indices = np.array([indices.get(name, -1) for name in schema.get_feature_names()])
    _check_resumable(prepared, model, feature_indices is not None)
    rows, is_found = _find_vector_rows(prepared, model, feature_indices)
    merged, count = (
        prepared.merger.merged_indices[rows[is_found]],
        len(prepared.merger.representatives),
    )
    return np.stack([np.bincount(merged, row[is_found], count + 1)[:-1] for row in model.coefs])


def get_resumed_start(prepared: Prepared, coefs: np.ndarray, machines: np.ndarray) -> WarmStart:
    """Some machines' start, from `get_resumed_coefs`."""
    rows, columns = prepared.split.get_coef_indices(machines)
    return WarmStart.from_coef(coefs[rows, columns] * (columns >= 0))


def _check_resumable(prepared: Prepared, model: FittedModel, is_named: bool) -> None:
    data, reads_features = prepared.data, prepared.kernel.reads_features
    labels = None if data.classes is None else tuple(data.classes.tolist())
    if model.svm.has_l1_penalty:
        raise InputError('cannot resume: a model with penalty="l1" holds only w')
    if model.reduced == "weights":
        raise InputError(
            "cannot resume: the model holds only w; save it with vectors=True (--keep-vectors)"
        )
    if model.reduced:
        raise InputError(
            f"cannot resume: the model's vectors are not training rows ({model.reduced})"
        )
    if model.labels != labels:
        raise InputError(f"cannot resume: the model's classes are {model.labels}, not {labels}")
    if model.targets != data.target_names:
        raise InputError(
            f"cannot resume: the model's targets are {model.targets}, not {data.target_names}"
        )
    if model.multiclass != prepared.split.scheme:
        raise InputError(f"cannot resume: the model has multiclass={model.multiclass!r}")
    if model.kernel.reads_features != reads_features:
        raise InputError("cannot resume: only one of the two kernels is precomputed")
    if reads_features and model.features != data.X.shape[1] and not (model.open_ended or is_named):
        raise InputError(
            f"cannot resume: the model has {model.features:,} features, and X {data.X.shape[1]:,}"
        )
    if not prepared.solver.exact:
        raise InputError("cannot resume with this solver, which always starts afresh; smo can")


def _find_vector_rows(
    prepared: Prepared, model: FittedModel, feature_indices: Any
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the model's vectors, a row of the data, and whether that row is the vector.

    It is the row in the vector's old position if that is the same, and otherwise any that is.
    """
    data = prepared.data
    indices = np.minimum(model.support, len(data.y) - 1)
    if not prepared.kernel.reads_features:
        return indices, indices == model.support
    vectors = model.scaling.invert(model.vectors) if model.scaling else model.vectors
    if feature_indices is None:
        vectors = resize_columns(vectors, data.X.shape[1])
    else:
        vectors = resize_columns(vectors, model.features + 1)[:, feature_indices]  # −1 is zeros
    vectors = prepared.scaling(vectors) if prepared.scaling else vectors
    # Rows are compared by their projections on a random direction, with a step for each class.
    direction = np.random.default_rng(0).normal(size=data.X.shape[1])
    projections, expected = data.X @ direction, vectors @ direction
    tolerance = SAME_ROW_TOLERANCE * (np.ptp(projections) or 1)
    if model.labels and model.multiclass == "ovo":
        classes = model.coefs[0] > 0 if model.vector_classes is None else model.vector_classes
        projections, expected = (
            projections + 4 * tolerance * data.y,
            expected + 4 * tolerance * classes,
        )
    order = np.argsort(projections)
    nearest_rows = order[
        np.searchsorted(projections[order], expected - tolerance).clip(max=len(order) - 1)
    ]
    rows = np.where(abs(projections[indices] - expected) <= tolerance, indices, nearest_rows)
    return rows, abs(projections[rows] - expected) <= tolerance
