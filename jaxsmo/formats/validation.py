"""Checks on a model that was loaded, and on one that is to be exported."""

from typing import get_args

import numpy as np

from jaxsmo.data.matrices import is_sparse
from jaxsmo.data.tables.tfidf import is_consistent
from jaxsmo.errors import InputError
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.multiclass import Scheme
from jaxsmo.problems.problem import Status


def validate_model(model: FittedModel) -> FittedModel:
    """The model, if its fields are consistent. Prediction does not check shapes or indices."""
    vector_count, feature_count = model.vectors.shape
    class_count = max(
        len(model.labels or model.targets or ()), 2
    )  # a model with fewer still has one machine
    machine_count = (
        class_count * (class_count - 1) // 2 if model.multiclass == "ovo" else class_count
    )
    vector_classes, support = model.vector_classes, model.support
    scaling, schema = model.scaling, model.schema
    scaling = scaling if scaling and any(part is not None for part in scaling) else None
    values = model.vectors.data if is_sparse(model.vectors) else model.vectors
    numbers = (
        values,
        model.coefs,
        model.biases,
        model.platt,
        model.nonconformities,
        *(scaling or ()),
    )
    is_classifier, labels = model.svm.task == "classification", model.labels or ()
    are_classes_valid = vector_classes is None or (
        vector_classes.shape == (vector_count,)
        and np.isin(vector_classes, range(class_count)).all()
    )
    scaled_count = feature_count if not scaling or scaling.columns is None else len(scaling.columns)
    named_count = schema.get_spans()[-1].stop if schema and schema.columns else None
    checks = {
        "labels": (model.labels is not None) == is_classifier and len(set(labels)) == len(labels),
        "coefficients": model.coefs.shape
        == (machine_count if vector_classes is None else class_count - 1, vector_count),
        "bias": model.biases.shape == (machine_count,),
        "classes": are_classes_valid,
        "support": support.shape == (vector_count,)
        and ((support >= 0) & (support < model.rows)).all(),
        "support count": model.support_count is None
        or (type(model.support_count) is int and model.support_count >= 0),
        "sigmoids": model.platt is None or model.platt.shape == (machine_count, 2),
        "targets": bool(model.targets) == (model.multiclass == "multioutput"),
        "nonconformities": model.nonconformities is None
        or model.nonconformities.shape[1:] == (len(model.targets or [0]),),
        "scaling": not scaling or len(scaling.factor) == scaled_count,
        "offset": not scaling
        or (
            scaling.columns is not None
            if scaling.offset is None
            else len(scaling.offset) == scaled_count
        ),
        "terms": not schema or all(map(is_consistent, schema.columns or ())),
        "multiclass": model.multiclass in get_args(Scheme),
        "status": model.status < Status.OVERFLOW,
        "columns": named_count is None or named_count == model.features,
        "precision": model.precision in ("float32", "float64"),
        "kernel": getattr(model.kernel, "gamma", 0) is not None,
        "numbers": all(part is None or np.isfinite(part).all() for part in numbers),
    }
    if failed := [part for part, is_valid in checks.items() if not is_valid]:
        raise ValueError(f"invalid {failed[0]}")
    return model


def reject_unsupported(format_name: str, is_unsupported: dict[str, bool]) -> None:
    """Raise InputError naming each key of `is_unsupported` whose value is true."""
    if unsupported := [feature for feature, applies in is_unsupported.items() if applies]:
        features = " or ".join(unsupported)
        raise InputError(f"cannot export the model: {format_name}'s format cannot hold {features}")
