"""`tune` against independent fits on the same folds."""

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics
from sklearn.metrics import f1_score
from sklearn.model_selection import (
    PredefinedSplit,
    cross_val_score,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxsmo
from jaxsmo import CSVC, RBF, SVR, InputError, Linear, NuSVC, tune
from jaxsmo.model_selection import cross_validation
from tests.support.datasets import make_blobs, make_loan_table, make_samples
from tests.support.oracle import build_libsvm_estimator

GRID = {"C": [0.1, 1, 10, 1000], "gamma": [0.05, 0.5]}
SCORING = {"rmse": "neg_root_mean_squared_error", "auc": "roc_auc"}


def test_multilabel_is_tuned_by_f1():
    X, _ = make_samples(120)
    Y = (X[:, :3] > 0.5).astype(int)
    search = jaxsmo.tune(X, Y, {"C": [1], "gamma": [0.3]}, folds=2, metric="macro_f1")
    is_held_out = search.folds == 0
    expected = OneVsRestClassifier(build_libsvm_estimator(CSVC(), RBF(0.3))).fit(
        X[~is_held_out], Y[~is_held_out]
    )
    assert search.best.scores[0] == pytest.approx(
        f1_score(Y[is_held_out], expected.predict(X[is_held_out]), average="macro")
    )


@pytest.mark.parametrize(
    ("data", "grid", "options"),
    [
        (make_samples(120), GRID, {}),
        (make_samples(120), GRID, {"metric": "auc", "scale": "standard"}),
        (
            make_samples(120),
            {"C": [0.1, 10], "gamma": ["scale"], "kernel": [Linear(), RBF()]},
            {"metric": "f1", "positive": 1},
        ),
        (make_samples(120), {"nu": [0.3, 0.6], "gamma": [0.5]}, {"svm": NuSVC()}),
        (make_samples(120, task="regression"), GRID | {"epsilon": [0.1, 0.5]}, {"svm": SVR()}),
        (
            make_blobs(121, 4),
            {"C": [1, 10, 1000], "gamma": [0.2]},
            {"metric": "balanced_accuracy", "class_weight": "balanced"},
        ),
        (make_samples(1500), {"C": [0.3, 3], "gamma": [0.2]}, {}),
    ],
)
def test_scores_match_independent_fits(data, grid, options):
    search = tune(*data, grid, folds=3, **options)
    assert len(search.trials) == np.prod([len(values) for values in grid.values()])
    for trial in search.trials:
        weighting = {"class_weight": "balanced"} if "class_weight" in options else {}
        estimator = build_libsvm_estimator(trial.svm, trial.kernel, **weighting)
        if "scale" in options:
            estimator = make_pipeline(StandardScaler(), estimator)
        scoring = SCORING.get(search.metric, search.metric)
        expected = cross_val_score(
            estimator, *data, cv=PredefinedSplit(search.folds), scoring=scoring
        )
        np.testing.assert_allclose(
            trial.scores, abs(expected), atol=2.1e-3, rtol=2e-3, err_msg=str(trial)
        )
    ranked = [trial.score for trial in search.trials]
    assert ranked == pytest.approx(sorted(ranked, reverse=search.metric != "rmse"))
    assert search.model.svm == search.best.svm and search.model.converged


@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": {2: 0}},
        {"class_weight": "balanced", "scale": "range"},
        {"multiclass": "ovr"},
    ],
    ids=str,
)
def test_each_fold_matches_fit_on_its_rows(options):
    X, y = make_blobs(150, 3)
    X[y == 2] *= 9
    search = tune(X, y, {"C": [1], "gamma": ["scale"]}, folds=3, **options)
    for fold, score in enumerate(search.best.scores):
        is_held_out = search.folds == fold
        assert score == np.mean(
            jaxsmo.fit(X[~is_held_out], y[~is_held_out], **options).predict(X[is_held_out])
            == y[is_held_out]
        )


def test_default_grid_and_its_edges():
    X, y = make_samples(120)
    assert tune(1000 * X, y).best.score > 0.75
    assert tune(X, y, {"C": [0.001, 0.01, 1], "gamma": [0.3]}).edges == ["C"]


def test_infeasible_nu_ranks_last():
    search = tune(*make_samples(121), {"nu": [0.4, 1.0], "gamma": [0.5]}, svm=NuSVC())
    assert search.best.svm.nu == 0.4 and np.isnan(search.trials[-1].score)


def test_single_row_class():
    X, y = make_blobs(60, 2)
    y[0] = 2
    assert tune(X, y, {"C": [1, 10], "kernel": [Linear(), RBF(0.2)]}).best.score > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"c": [1]}}, "setting 'c'"),
        ({"grid": {"C": 1}}, "list of values"),
        ({"grid": {"C": [-1]}}, "C must be"),
        ({"folds": 1}, "folds"),
        ({"kernel": jaxsmo.Precomputed(), "scale": "range"}, "needs features"),
        ({"metric": "rmse"}, "accuracy"),
        ({"svm": jaxsmo.OneClass(), "positive": 7}, "label 7 is not among"),
        ({"groups": [0, 1] * 10}, "the 2 groups"),
    ],
)
def test_invalid_settings_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        tune(*make_samples(20), **options)


def test_imputation_and_target_scaling_are_fitted_per_fold():
    frame = make_loan_table().assign(branch=np.arange(100) // 9).drop(columns="status")
    frame.loc[::3, "debt"] = None
    options = {"svm": SVR(epsilon=None), "scale": "numeric", "missing": "mean"}
    grid = {"C": [1], "gamma": ["scale"], "epsilon": [None]}
    search = tune(frame, "income", grid, folds=3, groups="branch", **options)
    assert (frame.assign(fold=search.folds).groupby("branch").fold.nunique() == 1).all()
    for fold, score in enumerate(search.best.scores):
        is_held_out = search.folds == fold
        model = jaxsmo.fit(frame[~is_held_out].drop(columns="branch"), "income", **options)
        expected = sklearn_metrics.root_mean_squared_error(
            frame.income[is_held_out], model.predict(frame[is_held_out])
        )
        assert score == pytest.approx(expected, rel=1e-3)


def test_scaling_and_class_weights_are_searched():
    grid = {"scale": ["none", "numeric"], "class_weight": [None, "balanced"]}
    search = tune(make_loan_table(), "status", grid | {"C": [0.1], "gamma": ["scale"]}, metric="f1")
    assert len(search.trials) == 4 and search.model.scaling
    assert (search.best.scale, search.best.class_weight) == ("numeric", "balanced")


def test_default_range_is_extended_past_its_best_value():
    X = make_samples(120)[0][:, :1]
    search = tune(X, np.sin(12 * X[:, 0]), {"C": [10]}, svm=SVR(), folds=3)
    assert len(search.axes["gamma"]) > 6 and len(search.axes["epsilon"]) >= 3
    assert "gamma" not in search.edges
    assert len(search.trials) == len(search.axes["gamma"]) * len(search.axes["epsilon"])


def test_slow_folds_use_looser_tolerance_unless_solver_is_given(monkeypatch):
    tolerances, create_batch = [], cross_validation.SolvedBatch
    monkeypatch.setattr(
        cross_validation,
        "SolvedBatch",
        lambda *a: tolerances.append(a[0].solver.tol) or create_batch(*a),
    )
    (X, y), grid = make_samples(1500), {"C": [30, 300, 3000], "gamma": [0.2]}
    strict = tune(X, y, grid, solver=jaxsmo.Auto(), folds=3, refit=False)
    assert set(tolerances) == {1e-3}
    search = tune(X, y, grid, folds=3)
    assert set(tolerances) == {1e-3, 1e-2} and search.model.gap <= 2e-3
    scores = [{trial.svm.C: trial.score for trial in result.trials} for result in (search, strict)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_wide_rows_with_several_gammas(scale):
    X, y = make_samples(600)
    X = 5 + X @ np.random.default_rng(0).normal(size=(4, 256))
    grid = {"C": [1], "gamma": [1e-4, 1e-3, 3e-3]}
    search = tune(X, y, grid, folds=3, scale=scale, metric="auc", refit=False)
    for trial in search.trials:
        scaler = StandardScaler(with_std=scale != "none")
        estimator = make_pipeline(scaler, build_libsvm_estimator(trial.svm, trial.kernel))
        folds = PredefinedSplit(search.folds)
        expected = cross_val_score(estimator, X, y, cv=folds, scoring="roc_auc")
        assert trial.scores == pytest.approx(expected, abs=5e-4)
