"""Checked training data: features, coded targets and weights."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np

from jaxsmo.data.matrices import Matrix, as_matrix, as_numbers, densify, iterate_row_batches
from jaxsmo.errors import InputError

MAX_CLASS_COUNT = 1000
MULTILABEL_RULE = "a multilabel classifier needs zeros and ones; for numbers use SVR (--svm svr)"

ClassWeight = Mapping[Any, float] | Literal["balanced"] | None


class ClassLabels(np.ndarray):
    """`y.view(ClassLabels)` declares that y holds classes, however few rows each one has."""


@dataclasses.dataclass(frozen=True)
class Dataset:
    """For classification, `y` indexes the sorted `classes`, each of which has some weight.

    For multilabel, `y` has a column of zeros and ones for each class. For a multi-output
    regression, it has a column for each of the `target_names`.
    """

    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    classes: np.ndarray | None
    # X with the means and terms of rows of these weights, if it depends on any.
    encode_fold: Callable[[np.ndarray], Matrix] | None = None
    quantities: np.ndarray | None = None  # of a sparse table: the only features to scale
    target_names: tuple[Any, ...] | None = None

    @classmethod
    def from_arrays(cls, X: Any, y: Any, weights: Any, task: str) -> Self:
        """Validate the arguments of `fit`."""
        return cls.from_matrix(as_matrix(X), y, weights, task)

    @classmethod
    def from_matrix(cls, X: Matrix, y: Any, weights: Any, task: str) -> Self:
        """Check the targets and weights for a matrix that is known to be valid."""
        row_count = X.shape[0]
        if not row_count:
            raise InputError("X has no rows")
        weights = np.ones(row_count) if weights is None else validate_weights(weights, row_count)
        if task == "novelty":
            return cls(X, np.zeros(row_count), weights, None)
        if y is None:
            raise InputError(f"{task} needs y")
        if np.ndim(y) == 2 and (count := np.shape(y)[1]) > 1:
            names = getattr(y, "column_names", None) or list(getattr(y, "columns", range(count)))
            columns = validate_columns(y, row_count, task)
            if task == "regression":
                return cls(X, columns, weights, None, target_names=tuple(names))
            return cls(X, columns, weights, np.array(names))
        if task == "regression":
            return cls(X, _validate_finite(y, row_count, "y"), weights, None)
        if isinstance(y, list) and len({isinstance(label, str) for label in y}) > 1:
            y = np.array(y, object)  # NumPy would turn a NaN among texts into "nan"
        classes, codes = _encode_labels(
            _validate_vector(np.asarray(y), row_count, "y"), isinstance(y, ClassLabels)
        )
        return cls(X, codes, weights, classes)._drop_empty_classes()

    def select_fold(self, counts: np.ndarray) -> Self:
        """With weights multiplied by `counts`, and a table's statistics fitted to those rows."""
        weights = self.weights * counts
        X = self.encode_fold(weights) if self.encode_fold else self.X
        return dataclasses.replace(self, X=X, weights=weights)

    def get_class_weights(self, setting: ClassWeight) -> np.ndarray:
        """Each class's factor. "balanced" gives every class the same total weight."""
        assert self.classes is not None
        if isinstance(setting, str) and setting == "balanced":
            totals = np.bincount(self.y, self.weights, len(self.classes))
            return totals.sum() / len(totals) / np.where(totals > 0, totals, np.inf)
        if not isinstance(setting, Mapping | None):
            raise InputError(f'class_weight must be a mapping or "balanced", not {setting!r}')
        labels, setting = self.classes.tolist(), setting or {}
        # As in scikit-learn, an unknown key is an error only if some class has no key.
        unknown = [label for label in setting if label not in labels]
        if unknown and set(labels) - set(setting):
            raise InputError(f"class_weight names {unknown[0]!r}, but the classes are {labels}")
        factors = as_numbers([setting.get(label, 1.0) for label in labels], "class_weight")
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise InputError(f"class weights must be finite and not negative, not {dict(setting)}")
        return factors

    def apply_class_weights(self, setting: ClassWeight) -> Self:
        """With class weights multiplied in, and without the classes that have no weight."""
        if self.classes is None or self.y.ndim == 2:
            if setting is not None:
                raise InputError("class weights apply only to classification with one label a row")
            return self
        weights = (
            self.weights
            if setting is None
            else self.weights * self.get_class_weights(setting)[self.y]
        )
        return dataclasses.replace(self, weights=weights)._drop_empty_classes()

    def _drop_empty_classes(self) -> Self:
        assert self.classes is not None
        is_kept = np.bincount(self.y, self.weights, len(self.classes)) > 0
        if is_kept.sum() < 2:
            description = (
                f"1 class, {self.classes[is_kept].tolist()[0]!r}" if is_kept.any() else "none"
            )
            qualifier = "" if is_kept.all() else " among the rows of positive weight"
            raise InputError(
                f"classification needs at least two classes, but there is {description}{qualifier}"
            )
        codes = np.maximum(np.cumsum(is_kept) - 1, 0)[self.y]
        return dataclasses.replace(self, y=codes, classes=self.classes[is_kept])


def compute_present_means(
    X: np.ndarray, is_missing: np.ndarray | None, weights: np.ndarray
) -> np.ndarray:
    """Each column's weighted mean over the values that are not missing; zero if it has none."""
    if is_missing is None:
        return np.einsum("i,ij->j", weights / weights.sum(), X)
    is_present = ~is_missing
    # Measured from one of its values, a constant column's mean is exact.
    origin = np.nan_to_num(
        X[(is_present & (weights > 0)[:, None]).argmax(axis=0), np.arange(X.shape[1])]
    )
    sums = totals = np.zeros(X.shape[1])
    for rows, part in iterate_row_batches(X):
        sums = sums + weights[rows] @ np.where(is_present[rows], part - origin, 0)
        totals = totals + weights[rows] @ is_present[rows]
    return np.where(totals > 0, origin + sums / np.where(totals > 0, totals, 1), 0)


def validate_weights(weights: Any, row_count: int) -> np.ndarray:
    """A weight for each row, from those or from one for all."""
    weights = np.full(row_count, weights) if isinstance(weights, numbers.Real) else weights
    weights = _validate_finite(weights, row_count, "weights")
    if (weights < 0).any():
        row = np.argmax(weights < 0)
        raise InputError(f"weights[{row}] is {weights[row]:g}: a weight cannot be negative")
    if not weights.any():
        raise InputError("every weight is zero")
    return weights


def _validate_vector(values: np.ndarray, row_count: int, name: str) -> np.ndarray:
    if values.shape not in ((row_count,), (row_count, 1)):
        raise InputError(
            f"X has {row_count} rows, so {name} must have shape ({row_count},), not {values.shape}"
        )
    return values.ravel()


def _validate_finite(values: Any, row_count: int, name: str) -> np.ndarray:
    values = _validate_vector(as_numbers(values, name), row_count, name).astype(np.float64)
    if not np.isfinite(values).all():
        row = np.argmax(~np.isfinite(values))
        raise InputError(f"{name}[{row}] is {values[row]}: values must be finite")
    return values


def validate_columns(y: Any, row_count: int, task: str) -> np.ndarray:
    """A y of several columns: a regression's finite targets, or else zeros and ones."""
    values, is_regression = as_numbers(densify(y), "y"), task == "regression"
    if len(values) != row_count or values.shape[1] > MAX_CLASS_COUNT:
        raise InputError(
            f"X has {row_count} rows, so y must have shape ({row_count},), or for multilabel or "
            f"several targets up to {MAX_CLASS_COUNT:,} columns; it has shape {values.shape}"
        )
    if not (is_valid := np.isfinite(values) if is_regression else np.isin(values, (0, 1))).all():
        row, column = np.argwhere(~is_valid)[0]
        rule = "values must be finite" if is_regression else MULTILABEL_RULE
        raise InputError(f"y[{row}, {column}] is {values[row, column]:g}: {rule}")
    return values.astype(np.float64 if is_regression else np.int8)


def _encode_labels(y: np.ndarray, is_declared: bool) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's index among them."""
    y = y.astype(f"{y.dtype.kind}8[us]") if y.dtype.kind in "Mm" else y  # which Python's types hold
    try:
        classes = np.unique(
            _validate_finite(y, len(y), "y").astype(y.dtype) if y.dtype.kind == "f" else y
        )
    except TypeError:
        raise InputError("y has a missing label, or mixes labels of different types") from None
    if any(label is None or label != label for label in classes[-MAX_CLASS_COUNT - 1 :]):
        raise InputError("y has a missing label")
    if is_declared or isinstance(classes[0], str | bytes):  # text is never a regression target
        if len(classes) > MAX_CLASS_COUNT:
            raise InputError(
                f"there are {len(classes):,} classes; the limit is {MAX_CLASS_COUNT:,}"
            )
        return classes, np.searchsorted(classes, y)
    has_fractions = classes.dtype.kind == "f" and (classes % 1 != 0).any()
    if len(classes) > min(20 if has_fractions else MAX_CLASS_COUNT, max(len(y) // 2, 50)):
        raise InputError(
            f"the {len(y):,} rows have {len(classes):,} distinct labels, too many to be classes: "
            "to predict a number, use regression (SVR, or --svm svr); if they are classes, give "
            "them as text (--categorical)"
        )
    return classes, np.searchsorted(classes, y)
