"""What a search optimises: a metric of held-out scores, perhaps at the best threshold for it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.folds import Split
from jaxsmo.errors import InputError
from jaxsmo.model import metrics
from jaxsmo.model.evaluation import (
    METRICS,
    RANKING_METRICS,
    Targets,
    choose_positive_label,
    get_label_index,
    validate_metric,
)
from jaxsmo.problems.multiclass import predict_class_indices
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.prepare import split_classes

Metric = str | Callable[..., float]

THRESHOLD_COUNT = 50  # to try: they are then 2% of recall apart, which is within its noise


class HeldOut(NamedTuple):
    """The machines' scores of the rows that a fold held out."""

    rows: np.ndarray
    scores: np.ndarray
    classes: np.ndarray | None = None  # those that the fold trained on


@dataclasses.dataclass(frozen=True)
class Criterion:
    """A metric, and the targets and weights of all the rows."""

    metric: Metric
    targets: Targets
    weights: np.ndarray | None
    tunes_threshold: bool
    is_pooled: bool  # whether all folds' rows are scored together, as some fold has no metric

    @classmethod
    def build(
        cls,
        metric: Metric | None,
        targets: Targets,
        weights: np.ndarray,
        tunes_threshold: bool,
        splits: Sequence[Split],
    ) -> Self:
        """A validated criterion, with the default metric for the targets' kind."""
        if tunes_threshold and targets.positive is None:
            raise InputError("threshold=True applies only to two classes, or to one-class")
        metric = metric or ("f1" if tunes_threshold else METRICS[targets.kind][0])
        if not callable(metric):
            validate_metric(metric, targets.kind)
        if tunes_threshold and metric in RANKING_METRICS:
            raise InputError(f"no threshold changes {metric}: choose one by a metric such as f1")
        has_constant_fold = any(
            (targets.y[each.held] == targets.y[each.held[0]]).all() for each in splits
        )
        is_pooled = has_constant_fold and metric not in ("accuracy", "mae", "pinball")
        return cls(
            metric, targets, None if (weights == 1).all() else weights, tunes_threshold, is_pooled
        )

    @property
    def name(self) -> str:
        """The metric's name."""
        return getattr(self.metric, "__name__", "metric") if callable(self.metric) else self.metric

    @property
    def needs_all_folds(self) -> bool:
        """Whether a fold's score comes from `score_folds`, and not from `score_fold`."""
        return self.is_pooled or self.tunes_threshold

    def score_fold(self, held: HeldOut) -> float:
        """The metric of one fold."""
        targets = self.targets
        if callable(self.metric):
            return self._score_predictions(held.rows, self._predict(held))
        y, weights, known = (
            targets.y[held.rows],
            self._get_weights(held.rows),
            self._get_known(held),
        )
        return float(
            metrics.compute_metrics(
                y,
                held.scores,
                targets.scheme,
                weights,
                known,
                len(targets.labels),
                targets.positive,
                targets.quantile,
            )[self.metric]
        )

    def score_folds(self, folds: Sequence[HeldOut]) -> tuple[tuple[float, ...], float | None]:
        """Each fold's metric, and any threshold: the best for all folds.

        A fold is scored at the other folds' best threshold. Pooled, every fold has the same score.
        """
        rows = np.concatenate([held.rows for held in folds])
        if not self.tunes_threshold:
            if all(np.array_equal(held.classes, folds[0].classes) for held in folds):  # type: ignore[arg-type]
                scores = np.concatenate([held.scores for held in folds])
                return (self.score_fold(HeldOut(rows, scores, folds[0].classes)),) * len(
                    folds
                ), None
            predicted = np.concatenate([*map(self._predict, folds)])
            return (self._score_predictions(rows, predicted),) * len(folds), None
        if self.is_pooled:
            pooled = HeldOut(rows, np.concatenate([held.scores for held in folds]))
            candidates = self._list_thresholds([pooled])
            values = [self._score_threshold(pooled, each) for each in candidates]
            return (max(values),) * len(folds), float(candidates[np.argmax(values)])
        candidates = self._list_thresholds(folds)
        table = np.array(
            [[self._score_threshold(held, each) for each in candidates] for held in folds]
        )
        total = table.sum(axis=0)
        return tuple(
            float(fold_scores[(total - fold_scores).argmax()]) for fold_scores in table
        ), float(candidates[total.argmax()])

    def _get_known(self, held: HeldOut) -> np.ndarray:
        """The index, among the targets' labels, of each class that the fold trained on."""
        if held.classes is None or self.targets.kind != "classification":
            return np.arange(2)
        trained = set(held.classes.tolist())
        return np.flatnonzero([label in trained for label in self.targets.labels])

    def _predict(self, held: HeldOut) -> np.ndarray:
        if self.targets.scheme is None:
            return held.scores.reshape(-1, *self.targets.y.shape[1:])
        predicted = predict_class_indices(held.scores, self.targets.scheme)
        return self._get_known(held)[predicted] if self.targets.labels else predicted

    def _list_thresholds(self, folds: Sequence[HeldOut]) -> np.ndarray:
        """Zero, and points just below the positive rows' scores; the nearest to zero first."""
        scores = np.concatenate([self._get_positive_scores(held) for held in folds])
        y = np.concatenate([self.targets.y[held.rows] for held in folds])
        distinct = np.unique(scores)
        indices = np.searchsorted(distinct, np.sort(scores[y == self.targets.positive]))
        indices = indices[:: len(indices) // THRESHOLD_COUNT + 1]
        thresholds = np.append(0.0, (distinct[indices] + distinct[np.maximum(indices - 1, 0)]) / 2)
        return thresholds[np.argsort(abs(thresholds), kind="stable")]

    def _get_positive_scores(self, held: HeldOut) -> np.ndarray:
        return held.scores[:, 0] * (1 if self.targets.positive else -1)

    def _score_threshold(self, held: HeldOut, threshold: float) -> float:
        is_second = (self._get_positive_scores(held) > threshold) == bool(self.targets.positive)
        return self._score_predictions(held.rows, is_second.astype(int))

    def _score_predictions(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        y, weights, labels = self.targets.y[rows], self._get_weights(rows), self.targets.labels
        if not callable(self.metric):
            confusion = metrics.build_confusion(y, predicted, len(labels), weights)
            return metrics.score_classes(confusion, self.targets.positive).get(self.metric, np.nan)
        if labels:
            y, predicted = np.array(labels)[y], np.array(labels)[predicted]
        return float(
            self.metric(y, predicted, **{} if weights is None else {"sample_weight": weights})
        )

    def _get_weights(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]


def encode_training_targets(data: Dataset, y: Any, config: TrainingConfig) -> Targets:
    """The targets of training rows. One class trains without `y`, which marks its anomalies."""
    if config.svm.task == "novelty":
        return _encode_anomalies(y, len(data.y), config.positive)
    positive = choose_positive_label(data, config.positive, config.svm.task)
    if data.classes is None:
        return Targets.for_regression(data.y, config.svm)
    if data.y.ndim == 2:
        return Targets("multilabel", data.y, "multilabel")
    labels, scheme = tuple(data.classes.tolist()), split_classes(data, config.multiclass).scheme
    return Targets(
        "classification",
        data.y,
        scheme,
        labels,
        None if positive is None else labels.index(positive),
    )


def _encode_anomalies(y: Any, row_count: int, positive: Any) -> Targets:
    if np.shape(y) != (row_count,):
        raise InputError("a one-class SVM is tuned on labels that mark the anomalies (--target)")
    if positive is not None:
        get_label_index(positive, np.unique(y).tolist())
    targets = Targets.encode_anomalies(np.asarray(y), positive)
    if targets is None or not targets.y.any():
        raise InputError(
            "to tune a one-class SVM the labels must be of two kinds, or the anomalies' must be "
            "named as the positive one (--positive)"
        )
    return targets
