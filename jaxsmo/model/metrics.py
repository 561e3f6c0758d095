"""Scores for predictions. Classes are given by index."""

from statistics import fmean
from typing import Any

import numpy as np

from jaxsmo.problems.multiclass import Scheme, compute_class_scores, predict_class_indices


def compute_metrics(
    y: np.ndarray,
    scores: np.ndarray,
    scheme: Scheme | None,
    weights: np.ndarray | None = None,
    known: np.ndarray | None = None,
    class_count: int = 0,
    positive: int | None = None,
    quantile: float | None = None,
) -> dict[str, Any]:
    """Every metric, from the machines' `scores`. A regression has no `scheme`.

    `known` gives the index, among y's `class_count`, of each class that the model has. Of
    two, one is `positive`: by default the second.
    """
    if scheme is None:
        return score_regression(y, scores, weights, quantile)
    predicted = predict_class_indices(scores, scheme)
    if scheme == "multilabel":
        return score_multilabel(y, predicted, weights)
    assert known is not None
    confusion = build_confusion(y, known[predicted], class_count, weights)
    rankings = list_rankings(y, scores, scheme, known, positive)
    areas = {
        name: fmean([compute_area(*each, weights) for each in rankings] or [np.nan])
        for name, compute_area in (
            ("auc", compute_auc),
            ("average_precision", compute_average_precision),
        )
    }
    return score_classes(confusion, positive) | areas | {"confusion": confusion}


def list_rankings(
    y: np.ndarray, scores: np.ndarray, scheme: Scheme, known: np.ndarray, positive: int | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each class that a ranking metric averages over: its rows, and all rows' scores."""
    ranking = compute_class_scores(scores, scheme)
    if ranking.ndim == 1:
        target_class = known[1] if positive is None else positive
        return [(y == target_class, ranking if target_class == known[1] else -ranking)]
    present = np.flatnonzero(np.isin(known[: ranking.shape[1]], y))
    return [(y == known[index], ranking[:, index]) for index in present]


def build_confusion(
    y: np.ndarray, predicted: np.ndarray, class_count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """(k, k): how many rows of each true class were given each class."""
    return np.bincount(y * class_count + predicted, weights, class_count**2).reshape(
        class_count, class_count
    )


def score_each_class(
    correct: np.ndarray, actual_counts: np.ndarray, predicted_counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Each class's precision, recall and F1, from its counts of rows."""
    return {
        "precision": _divide(correct, predicted_counts),
        "recall": _divide(correct, actual_counts),
        "f1": _divide(2 * correct, actual_counts + predicted_counts),
    }


def score_classes(confusion: np.ndarray, positive: int | None = None) -> dict[str, float]:
    """From a confusion matrix. Precision, recall and F1 are those of the `positive` class.

    Without one they are the second's of two, or means over the classes that occur, in truth or in
    prediction.
    """
    correct, actual_counts, predicted_counts = (
        confusion.diagonal(),
        confusion.sum(axis=1),
        confusion.sum(axis=0),
    )
    positive = 1 if positive is None and len(confusion) == 2 else positive
    counted = actual_counts + predicted_counts > 0 if positive is None else [positive]
    by_class = score_each_class(correct, actual_counts, predicted_counts)
    return {
        "accuracy": float(correct.sum() / confusion.sum()),
        "balanced_accuracy": float(by_class["recall"][actual_counts > 0].mean()),
    } | {name: float(values[counted].mean()) for name, values in by_class.items()}


def score_multilabel(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """The fraction of rows with every label right, and F1 over all labels and as their mean."""
    weights = np.ones(len(y)) if weights is None else weights
    correct, counted = 2 * weights @ (y * predicted), weights @ (y + predicted)
    return {
        "accuracy": float(np.average((y == predicted).all(axis=1), weights=weights)),
        "micro_f1": float(_divide(correct.sum(), counted.sum())),
        "macro_f1": float(_divide(correct, counted).mean()),
    }


def count_by_score(y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> Any:
    """(2, distinct scores): the negative rows and the positive ones at each, from the lowest."""
    _, rank = np.unique(scores, return_inverse=True)
    return np.bincount(2 * rank + (y == 1), weights, 2 * rank.max() + 2).reshape(-1, 2).T


def compute_average_precision(
    y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The precision at each positive row's score, averaged; NaN if there is none."""
    negatives, positives = count_by_score(y, scores, weights)[:, ::-1]
    precision = _divide(np.cumsum(positives), np.cumsum(positives + negatives))
    return positives @ precision / positives.sum() if positives.any() else np.nan


def compute_auc(y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The area under the ROC curve; NaN with one class."""
    negatives, positives = count_by_score(y, scores, weights)
    pairs = negatives.sum() * positives.sum()
    return positives @ (np.cumsum(negatives) - negatives / 2) / pairs if pairs else np.nan


def score_regression(
    y: np.ndarray, predicted: Any, weights: np.ndarray | None = None, quantile: float | None = None
) -> dict[str, float]:
    """RMSE, MAE, R², which is NaN if the truth is constant, and for a quantile the pinball loss.

    With several targets, each is the mean of their own.
    """

    def average(values: np.ndarray) -> np.ndarray:
        return np.average(values, 0, weights)

    y = y.reshape(len(y), -1)
    predicted = np.reshape(predicted, (-1, y.shape[1]))  # a constant is one row
    squared, variance = average((predicted - y) ** 2), average((y - average(y)) ** 2)
    values = {
        "rmse": squared**0.5,
        "mae": average(abs(predicted - y)),
        "r2": 1 - squared / np.where(variance > 0, variance, np.nan),
    }
    if quantile is not None:
        values["pinball"] = average(compute_pinball_losses(y, predicted, quantile))
    return {name: float(value.mean()) for name, value in values.items()}


def compute_pinball_losses(y: np.ndarray, predicted: Any, quantile: float) -> np.ndarray:
    """Each row's loss, whose mean is least at that quantile of y."""
    return np.maximum(quantile * (y - predicted), (quantile - 1) * (y - predicted))


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, 1)
