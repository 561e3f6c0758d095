"""A model's scores against the user's own labels, and which of those labels is the positive one."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.tables.labels import find_label
from jaxsmo.errors import InputError
from jaxsmo.model import metrics
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.formulations import Formulation, QuantileSVR
from jaxsmo.problems.multiclass import Scheme

MAX_UNSEEN_LABELS = 100  # with more that the model never saw, the column is not the label

# The metrics of a search or an explanation, for each kind of target. The first is the default.
CLASS_METRICS = "accuracy", "balanced_accuracy", "f1", "precision", "recall"
RANKING_METRICS = "auc", "average_precision"
METRICS = {
    "classification": (*CLASS_METRICS, *RANKING_METRICS),
    "novelty": (*RANKING_METRICS, *CLASS_METRICS),
    "multilabel": ("micro_f1", "macro_f1", "accuracy"),
    "regression": ("rmse", "mae", "r2"),
    "quantile regression": ("pinball", "rmse", "mae", "r2"),
    "multi-output regression": ("r2", "rmse", "mae"),  # the targets' units may differ
}
LOWER_IS_BETTER = "rmse", "mae", "pinball"


def validate_metric(metric: str, kind: str) -> str:
    """The metric, if it suits that kind of target."""
    if metric not in METRICS[kind]:
        allowed = ", ".join(METRICS[kind])
        raise InputError(f"the metric for {kind} must be one of {allowed}, not {metric!r}")
    return metric


def get_label_index(positive: Any, labels: Sequence[Any]) -> int:
    """The index of the label that the user has named as the positive one."""
    if (index := find_label(positive, labels)) is None:
        raise InputError(f"the positive label {positive!r} is not among {list(labels[:20])}")
    return index


def choose_positive_label(data: Dataset, positive: Any, task: str) -> Any:
    """The positive label of training data: `positive`, or else the rarer of two."""
    if task == "novelty":
        return np.asarray(positive).item()
    if data.classes is None or data.y.ndim == 2 or len(data.classes) > 2:
        if positive is not None:
            raise InputError(f"positive={positive!r} applies only to two classes, or to one-class")
        return None
    labels = data.classes.tolist()
    if positive is not None:
        return labels[get_label_index(positive, labels)]
    return labels[_find_rarer(np.bincount(data.y, data.weights))]


def compute_baseline(data: Dataset, svm: Formulation, y: Any) -> Any:
    """The best constant prediction for training data. For one class, the commonest label in `y`."""
    if svm.task == "novelty":
        labels = np.asarray(y).tolist() if np.shape(y) == data.weights.shape else [None]
        mode = statistics.mode(labels)
        return mode if isinstance(mode, str | int | float) and mode == mode else None
    if data.classes is not None and data.y.ndim == 1:
        return data.classes.tolist()[np.bincount(data.y, data.weights).argmax()]
    value = np.average(data.y, axis=0, weights=data.weights)
    if isinstance(svm, QuantileSVR):
        value = np.quantile(data.y, svm.quantile, 0, weights=data.weights, method="inverted_cdf")
    if data.y.ndim == 1:
        return float(value)
    return tuple((value if data.classes is None else value > 0.5).tolist())


@dataclasses.dataclass(frozen=True)
class Targets:
    """True labels in the form that the metrics take: indices among `labels`, or else as they are.

    For one class, 0 is an anomaly and 1 is normal, as in the scores.
    """

    kind: str  # a key of METRICS
    y: np.ndarray
    scheme: Scheme | None = None
    labels: tuple[Any, ...] = ()
    positive: int | None = None  # its index among the labels
    quantile: float | None = None  # of the pinball loss

    @classmethod
    def for_regression(cls, y: np.ndarray, svm: Formulation) -> Self:
        """A regression's targets."""
        if isinstance(svm, QuantileSVR):
            return cls("quantile regression", y, quantile=float(svm.quantile))
        return cls("regression" if y.ndim == 1 else "multi-output regression", y)

    @classmethod
    def encode(cls, model: FittedModel, y: np.ndarray, source: str = "y") -> Self | None:
        """The labels, for a model. None if, for one class, they do not show the anomalies."""
        if model.svm.task == "novelty":
            return cls.encode_anomalies(y, model.positive, model.baseline)
        if model.labels is None:
            return cls.for_regression(y, model.svm)
        if model.multiclass == "multilabel":
            return cls("multilabel", y, "multilabel")
        indices = {label: index for index, label in enumerate(model.labels)}
        distinct = list(dict.fromkeys(y.tolist()))
        if not indices.keys() & distinct or len(distinct) > len(indices) + MAX_UNSEEN_LABELS:
            raise InputError(
                f"{source} has labels such as {distinct[:5]}, but the model's are "
                f"{list(indices)[:20]}"
            )
        for label in distinct:  # a class that the model never saw is one that it always gets wrong
            indices.setdefault(label, len(indices))
        codes = np.array([indices[label] for label in y.tolist()])
        positive = indices.get(model.positive)
        if positive is None and len(model.labels) == 2:
            positive = 1 if model.threshold else _find_rarer(np.bincount(codes, minlength=2))
        return cls("classification", codes, model.multiclass, tuple(indices), positive)

    @classmethod
    def encode_anomalies(cls, y: np.ndarray, anomaly: Any, normal: Any = None) -> Self | None:
        """Anomalies have the label `anomaly`, or else any but `normal`, or the rarer of two."""
        distinct, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        labels = distinct.tolist()
        if anomaly is not None:
            is_anomaly = np.arange(len(labels)) == find_label(anomaly, labels)
        elif normal is not None and (index := find_label(normal, labels)) is not None:
            is_anomaly = np.arange(len(labels)) != index
        else:
            is_anomaly = (
                np.arange(len(labels)) == counts.argmin() if len(labels) == 2 else np.zeros(1, bool)
            )
        if anomaly is None and not is_anomaly.any():
            return None
        sides = distinct[is_anomaly].tolist() or [anomaly], distinct[~is_anomaly].tolist()
        names = tuple(side[0] if len(side) == 1 else "rest" for side in sides)
        return cls("novelty", (~is_anomaly[codes]).astype(int), "ovo", names, 0)

    def compute_metrics(self, model: FittedModel, scores: np.ndarray) -> dict[str, Any]:
        """Every metric of a model's `pair_scores` for these rows."""
        if self.kind == "multilabel":  # it never predicts a label that it has not seen
            unseen_count = self.y.shape[1] - scores.shape[1]
            scores = np.pad(scores, ((0, 0), (0, unseen_count)), constant_values=-1)
        # A model of one class, which LIBSVM can write, never predicts a second.
        known = np.arange(max(len(model.labels or ()), 2))
        return metrics.compute_metrics(
            self.y,
            scores - model.cut,
            self.scheme,
            None,
            known,
            len(self.labels),
            self.positive,
            self.quantile,
        )


def _find_rarer(counts: np.ndarray) -> int:
    """The index of the rarer of two classes; of equals, the second."""
    return int(counts[1] <= counts[0])
