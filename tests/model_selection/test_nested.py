"""Nested, repeated and time-ordered folds, and the default grid's range."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, PredefinedSplit, TimeSeriesSplit, cross_val_score
from sklearn.svm import SVC, SVR

import jaxsmo
from jaxsmo import InputError
from tests.support.datasets import make_samples

GRID = {"C": [0.3, 30], "gamma": [0.05, 1]}
EXACT = jaxsmo.Auto(1e-6)


def test_nested_scores_match_scikit_learn():
    (X, y), folds = make_samples(120), np.arange(120) % 4
    search = jaxsmo.tune(X, y, GRID, folds=folds, nested=True, metric="auc", solver=EXACT)
    for fold, score in enumerate(search.nested_scores):
        rows = folds != fold
        peer = GridSearchCV(SVC(tol=1e-6), GRID, cv=PredefinedSplit(folds[rows]), scoring="roc_auc")
        assert score == pytest.approx(peer.fit(X[rows], y[rows]).score(X[~rows], y[~rows]))


def test_nested_score_of_noise_is_below_the_best_score():
    random = np.random.default_rng(1)
    X, y = random.normal(size=(60, 5)), np.arange(60) % 2
    search = jaxsmo.tune(X, y, {"C": [1, 10, 100], "gamma": [0.1, 0.3, 1, 3]}, nested=True)
    assert search.nested_score < search.best.score and len(search.nested_scores) == 5


def test_repeats_draw_other_folds():
    X, y = make_samples(60)
    once, twice = (jaxsmo.tune(X, y, {"C": [1], "gamma": [1]}, repeats=n).best for n in (1, 2))
    assert twice.scores[:5] == once.scores != twice.scores[5:] and len(twice.scores) == 10


def test_time_folds_match_time_series_split(run_cli):
    X, y = make_samples(103, task="regression")
    metric, peer = "neg_root_mean_squared_error", SVR(gamma=0.2, tol=1e-6)
    expected = -cross_val_score(peer, X, y, cv=TimeSeriesSplit(4), scoring=metric)
    days = pd.date_range("2024-01-01", periods=103).strftime("%d/%m/%Y")
    table = pd.DataFrame(X).add_prefix("x").assign(day=days, y=y).sample(frac=1, random_state=0)
    table.to_csv("series.csv", index=False)
    options = "--svm svr -C 1 --gamma 0.2 --epsilon 0.1 --scale none --tol 1e-6 --folds 4 --json"
    arguments = "tune", "series.csv", "--time", "day", "--ignore", "day", *options.split()
    np.testing.assert_allclose(run_cli(*arguments).json["best"]["scores"], expected, rtol=1e-4)
    assert len(run_cli(*arguments, "--nested").json["nested_scores"]) == 4


def test_nested_search_has_no_more_inner_folds_than_groups():
    search = jaxsmo.tune(*make_samples(60), GRID, groups=np.arange(60) % 5, nested=True)
    assert len(search.nested_scores) == 5


def test_rows_of_one_time_stay_in_one_fold():
    (X, y), times = make_samples(70), np.arange(70) // 7
    folds = jaxsmo.tune(
        X, y, GRID, time=pd.Series(pd.to_datetime(times, unit="D", utc=True)), folds=3
    ).folds
    assert (np.diff(folds) >= 0).all() and not np.diff(folds)[np.diff(times) == 0].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 2, "folds": "loo"}, "repeats"),
        ({"repeats": 0}, "repeats must be"),
        ({"time": np.arange(40), "groups": np.arange(40)}, "combined with groups"),
        ({"time": np.arange(40) // 20}, "2 distinct times"),
        ({"time": ["May"] * 40}, "number, a date"),
        ({"nested": True, "folds": TimeSeriesSplit()}, "nested"),
    ],
)
def test_conflicting_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        jaxsmo.tune(*make_samples(40), GRID, **options)


def test_default_range_of_c_follows_the_kernels_scale():
    X, y = make_samples(60)
    small, large = (jaxsmo.tune(factor * X, y, kernel=jaxsmo.Linear()) for factor in (1, 64))
    assert large.axes["C"] == [C / 64**2 for C in small.axes["C"]]
    assert len({trial.score for trial in large.trials}) > 1


def test_tied_grid_grows_at_both_ends():
    X, y = np.zeros((40, 2)), np.arange(40) % 4 > 0
    values = jaxsmo.tune(X, y, kernel=jaxsmo.Linear()).axes["C"]
    assert values[0] < 1 / 16 and values[-1] > 256
