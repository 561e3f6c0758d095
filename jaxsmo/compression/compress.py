"""`compress`: a model of a few synthetic vectors that predicts as a full one does."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxsmo.compression.distillation import Distiller
from jaxsmo.compression.vectors import MAX_VECTOR_COUNT, VECTOR_COUNT
from jaxsmo.data.matrices import Matrix, as_matrix, resize_columns
from jaxsmo.data.tables.encoded_rows import EncodedRows
from jaxsmo.errors import InputError
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.model import Model
from jaxsmo.problems.parameters import FRACTION
from jaxsmo.runtime.compilation import run_eagerly
from jaxsmo.runtime.keys import make_generator

HOLDOUT_DIVISOR = 10  # 1/10 of the rows are held out for the report, and 1/10 to validate a size
MAX_ROW_COUNT = 2**16  # 8 × MAX_VECTOR_COUNT; more rows cost time and change little
MAX_SCORE_COUNT = 2**26  # machines × sampled rows: 0.5 GB
MAX_ENCODED_VALUES = 2**27  # rows × encoded features of a table: 1 GB
INITIAL_VECTOR_COUNT = 16  # the first size tried for a `disagreement` bound
SYNTHETIC_ROWS_PER_CLASS = 4096  # synthetic validation rows for a class with too few real ones
MAX_INTERPOLATION = 0.25  # of the distance from a row of that class to a random row


class _CompressionTuple(NamedTuple):
    model: FittedModel
    agreement: float
    held_out: int


class Compression(_CompressionTuple):
    """What `compress` returns. It unpacks into `model`, `agreement` and `held_out`.

    Attributes:
        model: the small model.
        agreement: the fraction of held-out rows on which it predicts the full model's label. For a
            regression, 1 − RMS difference / standard deviation of the full model's values.
        held_out: the number of those rows, which had no part in fitting it.
        class_agreement: for each label, the lower of the small model's recall and precision
            against the full model's predictions, on all of X. It is empty for a regression, and
            omits a label that neither model predicts.

    Example:
        >>> small, agreement, held_out = jaxsmo.compress(jaxsmo.fit(X, y), X, vectors=16)
        >>> len(small.vectors), held_out
        (16, 8)
    """

    class_agreement: Mapping[Any, float] = MappingProxyType({})


class _Comparison:
    """Compares small models with the full model's predictions on the rows of X."""

    def __init__(self, full: FittedModel, X: Matrix) -> None:
        self._X, self._is_regression = X, full.svm.task == "regression"
        self._labels = full.labels or (-1, 1)
        self._expected = self._predict(full)

    def measure_agreement(self, small: FittedModel) -> tuple[float, dict[Any, float]]:
        """`agreement` and `class_agreement`, as `Compression` defines them."""
        predicted, expected = self._predict(small), self._expected
        if self._is_regression:
            return float(
                1 - np.sqrt(np.mean((predicted - expected) ** 2)) / (expected.std() or 1)
            ), {}
        is_match = predicted == expected
        matches = self._count_rows(
            predicted * is_match if is_match.ndim == 2 else predicted[is_match]
        )
        totals = np.maximum(self._count_rows(predicted), self._count_rows(expected))
        counts = zip(self._labels, matches.tolist(), totals.tolist(), strict=False)
        by_class = {label: matched / total for label, matched, total in counts if total}
        return float(is_match.reshape(len(is_match), -1).all(axis=1).mean()), by_class

    def meets_bound(self, small: FittedModel, disagreement: float) -> bool:
        """Whether 1 − agreement is at most `disagreement`, overall and for each class."""
        overall, by_class = self.measure_agreement(small)
        return min([overall, *by_class.values()]) >= 1 - disagreement

    def find_class_rows(self) -> list[np.ndarray]:
        """For each class, the indices of the rows that the full model assigns to it."""
        expected = self._expected
        if expected.ndim == 2:
            return [*map(np.flatnonzero, expected.T)]
        return [np.flatnonzero(expected == index) for index in range(len(self._labels))]

    def _predict(self, model: FittedModel) -> np.ndarray:
        return model.predict(self._X) if self._is_regression else model.class_numbers(self._X)

    def _count_rows(self, predictions: np.ndarray) -> np.ndarray:
        if predictions.ndim == 2:
            return predictions.sum(axis=0)
        return np.bincount(predictions, minlength=len(self._labels))


@run_eagerly()
def compress(
    model: Model,
    X: Any,
    *,
    vectors: int | None = None,
    disagreement: float | None = None,
    key: Array | int = 0,
) -> Compression:
    """Approximate a model with a few synthetic vectors, which all its machines share.

    The small model keeps the labels, scaling, encoding and probabilities. If the model is already
    that small, or no smaller one agrees well enough, it is returned with a warning.

    Args:
        model: a model from `fit`, `train` or `load`.
        X: (n, d) rows like those that it will predict, such as its training rows. No labels.
        vectors: how many vectors to keep.
        disagreement: in place of `vectors`, the upper bound on 1 − agreement, overall and
            for each class. Sizes are tried in ascending order.
        key: a JAX key or a seed.

    Returns:
        The `Compression`: the small model, and its agreement on rows that it was not fitted to.

    Raises:
        InputError: if the model, the rows or a setting cannot be used.

    Example:
        >>> result = jaxsmo.compress(jaxsmo.fit(X, y), X, vectors=16)
        >>> result.model.reduced, result.agreement > 0.8
        ('compressed', True)
    """
    if not isinstance(model, Model):
        raise InputError(f"compress(model, X): model must be a Model, not a {type(model).__name__}")
    if (vectors is None) == (disagreement is None):
        raise InputError(
            "give either vectors (--vectors) or disagreement (--disagreement); got "
            f"vectors={vectors!r}, disagreement={disagreement!r}"
        )
    VECTOR_COUNT.check("vectors", vectors)
    FRACTION.check("disagreement", disagreement)
    if not model.kernel.reads_features:
        raise InputError("cannot compress a model with a precomputed kernel: it has no features")
    full, generator = FittedModel.of(model), make_generator(key)
    if full.targets:
        raise InputError("cannot compress a model of several targets: fit one for each")
    X = full.as_features(X)
    if isinstance(X, EncodedRows):  # which may be too large to expand in full
        row_count = min(X.shape[0], MAX_ENCODED_VALUES // (1 if X.schema.is_sparse else X.shape[1]))
        X = X[:] if row_count == X.shape[0] else X[generator.choice(X.shape[0], row_count, False)]
    X = resize_columns(full.scaled(X), full.features)
    rows = _sample_rows(full, X, generator)
    holdout_count = rows.shape[0] // HOLDOUT_DIVISOR
    unscaled = replace(full, scaling=None)  # the rows are scaled once, and not at each use
    held_out = _Comparison(unscaled, rows[:holdout_count])
    # A rare class may have no row in a held-out tenth, or even in the sample.
    all_rows = _Comparison(unscaled, rows if full.svm.task == "regression" else X)

    if disagreement is not None:
        validation = _Comparison(unscaled, rows[holdout_count : 2 * holdout_count])
        comparisons = [held_out, validation, all_rows]
        if full.svm.task != "regression":
            allowed_errors, row_limit = holdout_count * disagreement, _get_row_limit(full)
            synthetic_rows = _synthesise_rare_rows(
                X, all_rows, allowed_errors, row_limit, generator
            )
            comparisons += [] if synthetic_rows is None else [_Comparison(unscaled, synthetic_rows)]
        small = _find_smallest_model(
            unscaled,
            Distiller(unscaled, rows[2 * holdout_count :], generator),
            lambda small: all(each.meets_bound(small, disagreement) for each in comparisons),
        )
    elif vectors and vectors < len(full.support):
        small = Distiller(unscaled, rows[holdout_count:], generator).build_model(vectors)
    else:
        small = unscaled
    if small is unscaled:
        cause = f"vectors={vectors} is no reduction"
        cause = cause if vectors else f"no smaller model meets disagreement={disagreement:g}"
        message = f"not compressed: {cause}, so the result is the full model"
        warnings.warn(f"{message} (vectors: {len(full.support):,})", stacklevel=3)
    agreement, _ = held_out.measure_agreement(small)
    # Intervals were calibrated on the full model's errors.
    result_model = replace(small, scaling=full.scaling, nonconformities=None)
    result = Compression(full if small is unscaled else result_model, agreement, holdout_count)
    _, result.class_agreement = all_rows.measure_agreement(small)
    return result


def _get_row_limit(model: FittedModel) -> int:
    return min(MAX_ROW_COUNT, max(MAX_SCORE_COUNT // len(model.biases), HOLDOUT_DIVISOR))


def _sample_rows(model: FittedModel, X: Matrix, generator: np.random.Generator) -> Matrix:
    """A shuffled sample of X, up to the row limit."""
    if X.shape[0] < HOLDOUT_DIVISOR:
        raise InputError(f"compress needs at least {HOLDOUT_DIVISOR} rows, but X has {X.shape[0]}")
    return X[generator.choice(X.shape[0], min(X.shape[0], _get_row_limit(model)), False)]


def _synthesise_rare_rows(
    X: Matrix,
    comparison: _Comparison,
    allowed_errors: float,
    max_row_count: int,
    generator: np.random.Generator,
) -> Matrix | None:
    """Up to `max_row_count` rows near the classes that are too rare to validate; None if none.

    A class is too rare if its proportion of the validation set's `allowed_errors` is under one row.
    A small model can fit that class's few training rows and still fail on new ones.
    """
    row_count, class_rows = X.shape[0], comparison.find_class_rows()
    rare_class_rows = [rows for rows in class_rows if 0 < allowed_errors * len(rows) < row_count]
    if not rare_class_rows:
        return None
    count = min(SYNTHETIC_ROWS_PER_CLASS, max(max_row_count // len(rare_class_rows), 1))
    starts = np.concatenate([generator.choice(rows, count) for rows in rare_class_rows])
    ends = generator.integers(row_count, size=len(starts))
    fractions = generator.uniform(0, MAX_INTERPOLATION, (len(starts), 1))
    return as_matrix(X[starts] * (1 - fractions) + X[ends] * fractions)


def _find_smallest_model(
    full: FittedModel, distiller: Distiller, is_acceptable: Callable[[FittedModel], bool]
) -> FittedModel:
    """The first acceptable model as the size doubles, or one 25% smaller if that is acceptable."""
    max_count = min(len(full.support) - 1, MAX_VECTOR_COUNT)
    doubling_count = math.ceil(math.log2(max(max_count / INITIAL_VECTOR_COUNT, 1)))
    for power in range(doubling_count + (max_count > 0)):
        count = min(INITIAL_VECTOR_COUNT << power, max_count)
        if is_acceptable(small := distiller.build_model(count)):
            smaller = distiller.build_model(math.ceil(0.75 * count))
            return smaller if is_acceptable(smaller) else small
    return full
