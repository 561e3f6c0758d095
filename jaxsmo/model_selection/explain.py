"""`explain`: which of the user's columns a model relies on, by permutation."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxsmo.data.matrices import Matrix, densify, is_sparse, resize_columns
from jaxsmo.errors import InputError
from jaxsmo.model.evaluation import LOWER_IS_BETTER, METRICS, Targets, validate_metric
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.terms import find_top_terms
from jaxsmo.model_selection.evaluate import convert_examples
from jaxsmo.model_selection.shuffling import MIN_INCREMENTAL_COLUMNS, build_rescorer

MAX_ROW_COUNT = 2000  # a sample of so many ranks the columns; each shuffle must score all of it
MIN_CLASS_ROWS = 20  # in that sample, if the class has as many
# Each column costs `repeats` predictions, so wide data has a smaller sample.
MIN_ROW_COUNT, MAX_CELL_COUNT = 200, 4_000_000

# AUC shows a change in a rare class's scores, where accuracy would not move.
DEFAULT_METRICS = {"classification": "auc", "regression": "r2"}
UNLABELLED_METRIC = "score_change"  # the mean change of the scores, as a share of their spread


@dataclasses.dataclass(frozen=True)
class Importance:
    """How much worse a model's `metric` gets when one column is shuffled.

    Example:
        >>> first = jaxsmo.explain(jaxsmo.fit(X, X[:, 1] > 0), X, X[:, 1] > 0)[0]
        >>> first.column, first.metric, first.importance > 5 * first.std
        ('x2', 'auc', True)
    """

    column: str
    importance: float  # the mean over the shuffles
    std: float  # and their standard deviation
    metric: str
    # For a linear model's text column: by class, the terms that count most in its favour.
    terms: dict[Any, list[str]] = dataclasses.field(default_factory=dict, repr=False, hash=False)


def explain(
    model: FittedModel,
    X: Any,
    y: Any = None,
    *,
    metric: str | None = None,
    repeats: int = 5,
    key: int = 0,
) -> list[Importance]:
    """Shuffle each column in turn, and see how much worse the model gets.

    A column is shuffled whole, with all its categories or terms. Up to 2,000 rows are used, and
    beyond 2,000 columns fewer, down to 200.

    Args:
        model: a model from `fit` or `load`.
        X: (n, d) rows as for `predict`; best, ones that it was not trained on.
        y: (n,) their labels, or the name of a frame's column. Without them, a column's importance
            is how far the scores move, as a share of their spread.
        metric: one of `tune`'s names; by default "auc", or "r2", or for multilabel "micro_f1".
        repeats: how many times to shuffle each column.
        key: a seed.

    Returns:
        An `Importance` for each column, the most important first.

    Raises:
        InputError: if the data or a setting cannot be used.

    Example:
        >>> model = jaxsmo.fit(X, X[:, 2], svm=jaxsmo.SVR())
        >>> jaxsmo.explain(model, X, X[:, 2])[0].column
        'x3'
    """
    model = FittedModel.of(model)
    if not model.kernel.reads_features:
        raise InputError("a precomputed kernel has no columns to explain")
    if repeats < 2:
        raise InputError(f"repeats must be at least 2, to give a spread, not {repeats}")
    spans, examples = _get_spans(model), convert_examples(model, X, y)
    random = np.random.default_rng(key % 2**64)
    targets = None if examples.y is None else Targets.encode(model, examples.y)
    size = min(max(MAX_CELL_COUNT // len(spans), MIN_ROW_COUNT), MAX_ROW_COUNT)
    rows = _sample_rows(examples.X.shape[0], size, targets, random)
    X = resize_columns(examples.X[rows], model.features)
    stays_sparse = is_sparse(X) and model.features >= MIN_INCREMENTAL_COLUMNS
    X = X if stays_sparse else np.array(densify(X))
    targets = targets and dataclasses.replace(targets, y=targets.y[rows])
    metric, compute_loss = _build_loss(model, X, targets, metric)

    importances, terms = [], find_top_terms(model)
    rescore = build_rescorer(model, X, len(spans))
    for name, span in spans:
        shuffled = (rescore(span, random.permutation(len(rows))) for _ in range(repeats))
        losses = np.array([0.0 if scores is None else compute_loss(scores) for scores in shuffled])
        spread = float(losses.std(ddof=1))
        importances.append(
            Importance(name, float(losses.mean()), spread, metric, terms.get(name, {}))
        )
    return sorted(importances, key=lambda entry: -entry.importance)


def _sample_rows(
    row_count: int, size: int, targets: Targets | None, random: np.random.Generator
) -> np.ndarray:
    """Up to `size` random rows, with some of each class however rare it is."""
    order = random.permutation(row_count)
    if row_count > size and targets and targets.scheme:
        y, is_kept = targets.y[order], np.zeros(row_count, bool)
        members = y.T > 0 if y.ndim == 2 else [y == index for index in np.unique(y)]
        for is_member in members:
            is_kept[np.flatnonzero(is_member)[: min(MIN_CLASS_ROWS, size // len(members))]] = True
        order = order[np.argsort(~is_kept, kind="stable")]
    return order[:size]


def _get_spans(model: FittedModel) -> list[tuple[str, slice]]:
    """Each of the user's columns, and the features that it became."""
    schema = model.input_schema
    if not schema.columns:
        return [
            (name, slice(k, k + 1))
            for k, name in enumerate(schema.get_feature_names(model.features))
        ]
    return list(zip((column.title for column in schema.columns), schema.get_spans(), strict=True))


def _build_loss(
    model: FittedModel, X: Matrix, targets: Targets | None, metric: str | None
) -> tuple[str, Callable[[np.ndarray], float]]:
    """The metric's name, and how much worse by it some scores are than those of X."""
    original = model.pair_scores(X)
    if targets is None:
        if metric:
            raise InputError(f"the metric {metric} needs labels")
        return (
            UNLABELLED_METRIC,
            lambda scores: abs(scores - original).mean() / (original.std(axis=0).mean() or 1),
        )
    name = validate_metric(
        metric or DEFAULT_METRICS.get(targets.kind, METRICS[targets.kind][0]), targets.kind
    )
    original_value, sign = (
        targets.compute_metrics(model, original)[name],
        -1 if name in LOWER_IS_BETTER else 1,
    )
    if np.isnan(original_value):
        raise InputError(f"these rows have no {name}, as all their labels are the same")
    return (
        name,
        lambda scores: sign * (original_value - targets.compute_metrics(model, scores)[name]),
    )
