"""Metrics against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from jaxsmo.model import metrics


@pytest.mark.parametrize("class_count", [2, 4])
def test_metrics_match_scikit_learn(class_count):
    rng = np.random.default_rng(0)
    (y_true, predicted), scores = rng.integers(0, class_count, (2, 200)), rng.integers(0, 9, 200)
    actual = metrics.score_classes(metrics.build_confusion(y_true, predicted, class_count))
    expected = sklearn_metrics.precision_recall_fscore_support(
        y_true, predicted, average="binary" if class_count == 2 else "macro"
    )
    assert [actual[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
    assert metrics.compute_auc(y_true, scores) == pytest.approx(
        sklearn_metrics.roc_auc_score(y_true == 1, scores)
    )
    assert metrics.score_regression(y_true, scores)["r2"] == pytest.approx(
        sklearn_metrics.r2_score(y_true, scores)
    )
