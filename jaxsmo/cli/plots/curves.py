"""ROC, precision-recall and calibration curves, for a model with a positive class."""

import numpy as np

from jaxsmo.cli.plots.figures import Axes
from jaxsmo.cli.text import escape_controls
from jaxsmo.data.matrices import Matrix
from jaxsmo.model import metrics
from jaxsmo.model.evaluation import Targets
from jaxsmo.model.fitted import FittedModel

BIN_COUNT = 10  # equal-frequency bins of the calibration curve
CHANCE_STYLE = {"color": "grey", "linestyle": ":", "linewidth": 1}
AXIS_LIMITS = -0.02, 1.02


def draw_curves(panels: list[Axes], model: FittedModel, X: Matrix, targets: Targets) -> None:
    """Draw one curve per panel. On the first two, a dot marks the model's threshold."""
    assert targets.positive is not None
    is_positive = targets.y == targets.positive
    name = escape_controls(targets.labels[targets.positive])
    scores = model.decision_function(X) * (1 if targets.positive else -1)
    counts = metrics.count_by_score(is_positive, scores)
    false_positives, true_positives = counts[:, ::-1].cumsum(axis=1)
    recall = true_positives / true_positives[-1]
    precision = true_positives / (true_positives + false_positives)
    is_selected = scores > model.threshold

    roc, precision_recall, calibration = panels
    roc.plot(np.append(0, false_positives / false_positives[-1]), np.append(0, recall))
    roc.plot([0, 1], [0, 1], **CHANCE_STYLE)  # type: ignore[arg-type]
    roc.plot(is_selected[~is_positive].mean(), is_selected[is_positive].mean(), "ko")
    roc.set(
        xlabel="false positive rate", ylabel=f"recall of {name}", xlim=AXIS_LIMITS, ylim=AXIS_LIMITS
    )
    roc.set_title(f"ROC: AUC {metrics.compute_auc(is_positive, scores):.3f}")

    precision_recall.step(np.append(0, recall), np.append(precision[0], precision))
    precision_recall.axhline(is_positive.mean(), **CHANCE_STYLE)  # type: ignore[arg-type]
    if is_selected.any():
        precision_recall.plot(
            is_selected[is_positive].mean(), is_positive[is_selected].mean(), "ko"
        )
    precision_recall.set(
        xlabel=f"recall of {name}", ylabel="precision", xlim=AXIS_LIMITS, ylim=AXIS_LIMITS
    )
    precision_recall.set_title(
        f"precision-recall: average {metrics.compute_average_precision(is_positive, scores):.3f}"
    )

    calibration.set_ylabel(f"fraction of rows that are {name}")
    if model.platt is None:
        _draw_calibration(calibration, scores, is_positive)
        calibration.set(xlabel=f"score for {name}", title="calibration of the scores")
    else:
        _draw_calibration(calibration, model.predict_proba(X)[:, targets.positive], is_positive)
        calibration.plot([0, 1], [0, 1], **CHANCE_STYLE)  # type: ignore[arg-type]
        calibration.set(xlabel=f"probability of {name}", xlim=AXIS_LIMITS, title="calibration")


def _draw_calibration(axes: Axes, values: np.ndarray, is_positive: np.ndarray) -> None:
    bins = np.array_split(np.argsort(values), min(BIN_COUNT, len(values)))
    axes.plot(
        [values[rows].mean() for rows in bins], [is_positive[rows].mean() for rows in bins], "o-"
    )
    axes.set_ylim(AXIS_LIMITS)
