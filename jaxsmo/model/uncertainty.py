"""95% confidence intervals of the metrics, for a test set of independent rows.

A metric's standard error is the norm of the rows' influences: its derivatives for their weights.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.model import metrics
from jaxsmo.model.evaluation import Targets
from jaxsmo.problems.multiclass import predict_class_indices

Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


class Influence(NamedTuple):
    """What each row contributes to a metric's error."""

    values: np.ndarray  # (rows,)
    row_count: float  # of the rows that the metric rests on

    def bound_fraction(self, value: float) -> Interval:
        """Wilson's interval, for as many trials as would have this standard error."""
        variance = self.values @ self.values
        is_inside = 0 < value < 1 and variance > 1e-30
        count = value * (1 - value) / variance if is_inside else self.row_count
        centre = value * count + Z**2 / 2
        radius = Z * (count * value * (1 - value) + Z**2 / 4) ** 0.5
        low, high = (float((centre + side * radius) / (count + Z**2)) for side in (-1, 1))
        return max(min(low, float(value)), 0.0), min(max(high, float(value)), 1.0)

    def bound_positive(self, value: float) -> Interval:
        """The interval that is symmetric in the value's logarithm."""
        factor = float(np.exp(Z * np.linalg.norm(self.values) / value)) if value else 1
        return value / factor, value * factor


def bound_proportion(is_hit: np.ndarray) -> Interval:
    """The interval of the fraction of true values."""
    return _differentiate_ratio(is_hit).bound_fraction(is_hit.mean())


def compute_intervals(targets: Targets, scores: np.ndarray, values: Any) -> dict[str, Interval]:
    """An interval for each of the metrics' `values`, from the machines' scores less any cut."""
    if targets.scheme is None:
        return _bound_regression(targets, scores, values)
    predicted, y = predict_class_indices(scores, targets.scheme), targets.y
    if y.ndim == 2:
        predicted = np.pad(predicted, ((0, 0), (0, y.shape[1] - predicted.shape[1])))
        correct, counted = 2 * y * predicted, y + predicted
        influences = {
            "accuracy": _differentiate_ratio((y == predicted).all(axis=1)),
            "micro_f1": _differentiate_ratio(correct.sum(axis=1), counted.sum(axis=1)),
            "macro_f1": _differentiate_ratio(correct, counted),
        }
    else:
        influences = _differentiate_classes(targets, predicted)
        known = np.arange(len(targets.labels))
        rankings = metrics.list_rankings(y, scores, targets.scheme, known, targets.positive)
        parts = [_differentiate_ranking(*ranking) for ranking in rankings]
        row_count = sum(min(is_positive.sum(), (~is_positive).sum()) for is_positive, _ in rankings)
        for name, each in zip(("auc", "average_precision"), zip(*parts, strict=True), strict=False):
            influences[name] = Influence(np.mean(each, axis=0), row_count)
    return {
        name: influence.bound_fraction(values[name])
        for name, influence in influences.items()
        if np.isfinite(values[name])
    }


def _differentiate_ratio(numerators: np.ndarray, denominators: Any = 1) -> Influence:
    """For the mean over columns of Σ numerators / Σ denominators."""
    numerators = numerators.reshape(len(numerators), -1)
    denominators = np.broadcast_to(np.transpose(denominators), numerators.T.shape).T
    totals = denominators.sum(axis=0, dtype=float)
    inverses = 1 / np.where(totals > 0, totals, np.inf)
    values = numerators @ inverses - denominators @ (numerators.sum(axis=0) * inverses**2)
    return Influence(values / len(totals), totals.sum())


def _differentiate_classes(targets: Targets, predicted: np.ndarray) -> dict[str, Influence]:
    y, positive = targets.y, targets.positive
    counted = np.union1d(y, predicted) if positive is None else np.array([positive])
    is_actual, is_predicted = y[:, None] == counted, predicted[:, None] == counted
    is_correct, is_member = is_actual & is_predicted, y[:, None] == np.unique(y)
    return {
        "accuracy": _differentiate_ratio(y == predicted),
        "balanced_accuracy": _differentiate_ratio(is_member & (y == predicted)[:, None], is_member),
        "precision": _differentiate_ratio(is_correct, is_predicted),
        "recall": _differentiate_ratio(is_correct, is_actual),
        "f1": _differentiate_ratio(is_correct, (is_actual.astype(np.int8) + is_predicted) / 2),
    }


@np.errstate(all="ignore")  # with one class there is no metric
def _differentiate_ranking(is_positive: np.ndarray, scores: np.ndarray) -> tuple[Any, Any]:
    """The rows' influences on the AUC, as in DeLong's test, and on the average precision."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    negatives, positives = metrics.count_by_score(is_positive, scores)[:, ::-1]
    negative_count, positive_count = negatives.sum(), positives.sum()
    below = 1 - (negatives.cumsum() - negatives / 2) / negative_count
    above = (positives.cumsum() - positives / 2) / positive_count
    auc = below @ positives / positive_count
    on_auc = (below - auc) / positive_count, (above - auc) / negative_count

    # A row also changes the precision at every score from its own down.
    counts = (positives + negatives).cumsum()
    precision = positives.cumsum() / counts
    gain, loss = ((positives * each / counts)[::-1].cumsum()[::-1] for each in (1, precision))
    own = precision - precision @ positives / positive_count
    on_precision = (own + gain - loss) / positive_count, -loss / positive_count
    first, second = (np.where(is_positive, a[ranks], b[ranks]) for a, b in (on_auc, on_precision))
    return first, second


def _bound_regression(targets: Targets, scores: np.ndarray, values: Any) -> dict[str, Interval]:
    y = targets.y.reshape(scores.shape)
    squares = (scores - y) ** 2
    # The root's derivative weighs each target's squares.
    losses = {"rmse": squares / (2 * np.maximum(squares.mean(axis=0), 1e-300) ** 0.5)}
    losses["mae"] = abs(scores - y)
    if targets.quantile is not None:
        losses["pinball"] = metrics.compute_pinball_losses(y, scores, targets.quantile)
    intervals = {
        name: _differentiate_ratio(loss).bound_positive(values[name])
        for name, loss in losses.items()
    }
    if np.isfinite(values["r2"]):
        unexplained = _differentiate_ratio(squares, (y - y.mean(axis=0)) ** 2)
        low, high = unexplained.bound_positive(1 - values["r2"])
        intervals["r2"] = 1 - high, 1 - low
    return intervals
