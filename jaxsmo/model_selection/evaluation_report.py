"""A model's metrics on a data set, compared with a constant baseline, as plain data."""

from typing import Any

import numpy as np

from jaxsmo.data.examples import Examples
from jaxsmo.data.matrices import is_sparse
from jaxsmo.model import metrics
from jaxsmo.model.evaluation import Targets
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.uncertainty import bound_proportion, compute_intervals

Report = dict[str, Any]

# Class weights trade accuracy for recall, so a model also beats the baseline if its balanced
# accuracy exceeds chance by this margin.
MIN_BALANCED_GAIN = 0.1
MIN_R2 = 0.01  # a nearly constant model can have an R² just above zero
MAX_SCALE_RATIO = 10  # of columns' standard deviations; it is squared in a distance
RARE_FRACTION = 0.3  # below this fraction of the rows, an SVM often never predicts a class
SAMPLE_ROW_COUNT = 2000


def build_evaluation_report(
    model: FittedModel, examples: Examples, has_intervals: bool = False, top: int | None = None
) -> Report:
    """Every metric, the baseline's, and the likely cause if the model is no better than that."""
    scores, hits = model.pair_scores(examples.X), {}
    if model.svm.task == "novelty":
        hits["inliers"] = scores > model.cut
    if top is not None:
        hits["top_k_accuracy"] = _find_top_hits(model, examples, top)
    report: Report = {name: float(is_hit.mean()) for name, is_hit in hits.items()}
    report |= {} if top is None else {"top_k": top}
    intervals = {name: bound_proportion(is_hit) for name, is_hit in hits.items()}
    targets = None if examples.y is None else Targets.encode(model, examples.y, examples.source)
    if targets:
        report |= targets.compute_metrics(model, scores)
        report |= _compare_with_baseline(model, examples, targets, scores, report)
        if has_intervals:
            intervals = compute_intervals(targets, scores - model.cut, report) | intervals
    return report | ({"intervals": intervals} if has_intervals else {})


def _compare_with_baseline(
    model: FittedModel, examples: Examples, targets: Targets, scores: np.ndarray, report: Report
) -> Report:
    """The report, with the baseline's metrics and those of each class or target."""
    report = dict(report)
    if targets.scheme is None:
        y, quantile = targets.y, targets.quantile
        value = y.mean(axis=0) if model.baseline is None else np.array(model.baseline)
        constant = metrics.score_regression(y, value, quantile=quantile)
        baseline = {"name": "the mean" if quantile is None else "the quantile"} | constant
        name = "r2" if quantile is None else "pinball"
        loss, constant_loss = (
            each[name] if quantile else 1 - each[name] for each in (report, constant)
        )
        is_uninformative = loss > (1 - MIN_R2) * constant_loss > 0
        if model.targets:
            report["per_target"] = [
                {"target": target}
                | metrics.score_regression(y[:, k], scores[:, [k]], None, quantile)
                for k, target in enumerate(model.targets)
            ]
    elif targets.kind == "multilabel":
        majority = targets.y.mean(axis=0) > 0.5 if model.baseline is None else model.baseline
        majority = np.pad(majority, (0, targets.y.shape[1] - len(majority)))
        constant_y = np.broadcast_to(majority, targets.y.shape)
        baseline = {"name": "each label's majority"} | metrics.score_multilabel(
            targets.y, constant_y
        )
        is_uninformative = report["micro_f1"] <= baseline["micro_f1"]
        predicted = scores > 0
        predicted = np.pad(predicted, ((0, 0), (0, targets.y.shape[1] - predicted.shape[1])))
        counts = (part.sum(axis=0) for part in (targets.y * predicted, targets.y, predicted))
        report["per_class"] = _list_class_metrics(examples.classes or (), *counts)
    else:
        confusion = report["confusion"]
        report |= _build_class_report(model, targets, confusion)
        baseline, is_uninformative = _compare_with_majority(
            report, targets, confusion.sum(axis=1), model.baseline
        )
    cause = _find_likely_cause(model, examples, targets) if is_uninformative else None
    return report | {
        "baseline": baseline,
        "beats_baseline": not is_uninformative,
        "likely_cause": cause,
    }


def _find_top_hits(model: FittedModel, examples: Examples, k: int) -> np.ndarray:
    """Whether each row's label, or any of its labels, is among the `k` likeliest."""
    labels, y = model.predict_top_k(examples.X, k).astype(object), np.asarray(examples.y)
    if y.ndim == 1:
        return (labels == y[:, None]).any(axis=1)
    known = enumerate(model.labels or ())
    return np.any([(labels == label).any(axis=1) & (y[:, i] > 0) for i, label in known], axis=0)


def _build_class_report(model: FittedModel, targets: Targets, confusion: np.ndarray) -> Report:
    counts = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    return {
        "labels": list(targets.labels),
        "confusion": confusion.tolist(),
        "per_class": _list_class_metrics(targets.labels, *counts),
        "positive": None if targets.positive is None else targets.labels[targets.positive],
        "threshold": model.threshold,
    }


def _list_class_metrics(labels: tuple[Any, ...], *counts: np.ndarray) -> list[Report]:
    columns = {"rows": counts[1]} | metrics.score_each_class(*counts)
    return [
        {"label": label} | {name: values[index].item() for name, values in columns.items()}
        for index, label in enumerate(labels)
    ]


def _compare_with_majority(
    report: Report, targets: Targets, row_counts: np.ndarray, label: Any
) -> tuple[Any, bool]:
    """The baseline that always predicts `label`, and whether the model fails to beat it."""
    majority = targets.labels.index(label) if label in targets.labels else int(row_counts.argmax())
    accuracy, class_count = row_counts[majority] / row_counts.sum(), np.count_nonzero(row_counts)
    if targets.kind == "novelty":
        prevalence = row_counts[0] / row_counts.sum()
        baseline = {"name": "chance", "auc": 0.5, "average_precision": prevalence}
        return baseline, bool(report["auc"] <= 0.5)
    has_balanced_gain = report["balanced_accuracy"] >= 1 / class_count + MIN_BALANCED_GAIN
    baseline = {"name": f"always {targets.labels[majority]}", "accuracy": accuracy}
    return baseline, bool(
        class_count > 1 and report["accuracy"] <= accuracy and not has_balanced_gain
    )


def _find_likely_cause(model: FittedModel, examples: Examples, targets: Targets) -> str:
    causes = []
    sample = examples.X[:SAMPLE_ROW_COUNT]
    if model.scaling is None and model.kernel.reads_features and not is_sparse(sample):
        feature_stds = sample.std(axis=0)
        if feature_stds.max() > MAX_SCALE_RATIO * feature_stds.min(
            where=feature_stds > 0, initial=np.inf
        ):
            causes.append("the columns are on very different scales")
    is_unscaled = targets.scheme is None and model.target_scale is None
    if is_unscaled and not 1 / MAX_SCALE_RATIO < targets.y.std() < MAX_SCALE_RATIO:
        causes.append("the target's units do not suit C and epsilon")
    if causes:
        return f"{', and '.join(causes)}: fit with --scale numeric"
    if targets.kind == "classification":
        counts = np.bincount(targets.y)
        if counts[counts > 0].min() < RARE_FRACTION / (1 - RARE_FRACTION) * counts.max():
            return "a class is rare: fit with --class-weight balanced, or choose a --threshold"
    return "the settings do not suit the data, or the columns are uninformative: try `jaxsmo tune`"
