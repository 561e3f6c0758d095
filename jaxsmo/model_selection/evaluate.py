"""`evaluate`: a model's metrics on labelled rows, each with its confidence interval."""

import dataclasses
import types
from typing import Any

import numpy as np

from jaxsmo.data.dataset import Dataset, validate_columns
from jaxsmo.data.examples import Examples
from jaxsmo.data.model_input import align_label_columns, convert_labelled_frame
from jaxsmo.data.readers.frames import get_column_names, is_frame
from jaxsmo.errors import InputError
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.model import Model
from jaxsmo.model_selection.evaluation_report import build_evaluation_report


class Evaluation(types.SimpleNamespace):
    """An attribute for each metric that `jaxsmo evaluate --json` has for this kind of model.

    `intervals` maps each metric's name to the low and the high end of its 95% interval.

    Example:
        >>> result = jaxsmo.evaluate(jaxsmo.fit(X[:60], y[:60]), X[60:], y[60:])
        >>> low, high = result.intervals["accuracy"]
        >>> low < result.accuracy <= high
        True
    """

    intervals: dict[str, tuple[float, float]]

    def __repr__(self) -> str:
        parts = (
            f"{name}={vars(self)[name]:.4g} [{low:.4g}, {high:.4g}]"
            for name, (low, high) in self.intervals.items()
        )
        return f"Evaluation({', '.join(parts)})"


def evaluate(model: Model, X: Any, y: Any = None, *, top: int | None = None) -> Evaluation:
    """Score a model on rows that it was not trained on.

    Args:
        model: a model from `fit`, `train` or `load`.
        X: (n, d) rows as for `predict`.
        y: their labels or targets, as for `fit`. A one-class model needs none.
        top: also give `top_k_accuracy`, for so many of the likeliest labels.

    Returns:
        The `Evaluation`, with attributes such as `accuracy`, `f1` and `auc`, or `rmse` and `r2`.

    Raises:
        InputError: if the data cannot be used.

    Example:
        >>> model = jaxsmo.fit(X[:60], X[:60, 0], svm=jaxsmo.SVR(C=10))
        >>> jaxsmo.evaluate(model, X[60:], X[60:, 0]).r2 > 0.8
        True
    """
    model = FittedModel.of(model)
    if y is None and model.svm.task != "novelty":
        raise InputError(f"evaluate needs y, the true targets of this {model.svm.task}")
    report = build_evaluation_report(model, convert_examples(model, X, y), True, top)
    return Evaluation(**report)


def convert_examples(model: FittedModel, X: Any, y: Any) -> Examples:
    """Python's rows and any labels, as a model's input."""
    if is_frame(X) and y is not None and model.input_schema.columns:
        return convert_labelled_frame(model.input_spec, X, y)
    if isinstance(y, str):
        raise InputError(
            f"y={y!r} names a column, which needs a frame and a model that was fitted on one"
        )
    X, spec = model.as_features(X), model.input_spec
    if not X.shape[0]:
        raise InputError("X has no rows")
    if y is not None and np.shape(y)[:1] != X.shape[:1]:
        raise InputError(f"X has {X.shape[0]} rows, and y must have as many, not {np.shape(y)}")
    examples = dataclasses.replace(Examples.from_arrays(X, None, None), source="y")
    if y is None:
        return examples
    if spec.is_multilabel and spec.labels:
        names = get_column_names(y) or () if is_frame(y) else ()
        y = align_label_columns(np.asarray(y), names, spec.labels)
        y = validate_columns(y, len(y), spec.task)
        return dataclasses.replace(examples, y=y, classes=spec.labels)
    if np.size(y) != X.shape[0]:
        raise InputError(f"the model predicts one value a row, but y has shape {np.shape(y)}")
    if spec.task == "regression":
        return dataclasses.replace(examples, y=Dataset.from_matrix(X, y, None, spec.task).y)
    labels = np.ravel(np.array(y, object) if isinstance(y, list) else y)
    if labels.dtype.kind in "fO":
        is_missing = [_is_missing(label) for label in labels.tolist()]
        if any(is_missing):
            raise InputError(f"y[{is_missing.index(True)}] is missing: leave that row out")
    return dataclasses.replace(examples, y=np.ravel(y))


def _is_missing(label: Any) -> bool:
    return not isinstance(label, str) and str(label) in ("None", "nan", "<NA>", "NaT")
