"""Stratified, grouped and custom folds."""

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics
from sklearn.model_selection import (
    GroupKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)

import jaxsmo
from jaxsmo import tune
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import build_libsvm_estimator


def test_grouped_folds_are_stratified_and_single_rows_are_pooled():
    groups = np.repeat(np.arange(20), 5)
    y, grid = groups < 5, {"C": [1], "gamma": [1]}
    X = 10.0 * y[:, None]
    assert jaxsmo.tune(X, y, grid, groups=groups, metric="f1").best.scores == (1,) * 5
    for metric in "f1", "auc":
        assert jaxsmo.tune(X[::5], y[::5], grid, folds="loo", metric=metric).best.score == 1


def test_folds_are_stratified_and_seeded():
    X, y = make_blobs(120, 3)
    first, same_key, other_key = (
        tune(X, y, {"C": [1], "gamma": [1]}, folds=4, key=key).folds for key in (1, 1, 2)
    )
    assert (first == same_key).all() and (first != other_key).any()
    assert (np.bincount(3 * first + y) == 10).all()


@pytest.mark.parametrize(
    "splitter",
    [TimeSeriesSplit(3), ShuffleSplit(2, random_state=0), GroupKFold(3)],
    ids=["time", "shuffle", "group"],
)
def test_custom_splitter_and_metric_match_sklearn(splitter):
    X, y = make_samples(120)
    y, groups = np.where(y > 0, "yes", "no"), np.arange(120) // 7
    groups = groups if isinstance(splitter, GroupKFold) else None
    metric, grid = sklearn_metrics.matthews_corrcoef, {"C": [1], "gamma": [0.5]}
    search = tune(X, y, grid, folds=splitter, groups=groups, metric=metric)
    estimator, scoring = (
        build_libsvm_estimator(search.best.svm, search.best.kernel),
        sklearn_metrics.make_scorer(metric),
    )
    expected = cross_val_score(estimator, X, y, groups=groups, cv=splitter, scoring=scoring)
    assert search.best.scores == pytest.approx(expected) and search.metric == "matthews_corrcoef"
