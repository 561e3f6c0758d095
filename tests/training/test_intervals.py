"""Conformal intervals and sets, by their coverage on real data; and quantile regression."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import QuantileRegressor

import jaxsmo
from jaxsmo import SVR, InputError, QuantileSVR
from tests.support.datasets import make_blobs, make_samples


def test_intervals_cover_held_out_targets():
    X, y = load_diabetes(return_X_y=True)
    folds, is_covered = np.arange(len(y)) % 4, np.zeros((2, len(y)), bool)
    for held in (folds == fold for fold in range(4)):
        model = jaxsmo.fit(X[~held], y[~held], svm=SVR(30), scale="numeric", intervals=True)
        for row, coverage in zip(is_covered, (0.5, 0.9), strict=True):
            low, high = model.predict_interval(X[held], coverage)
            row[held] = (low <= y[held]) & (y[held] <= high)
    np.testing.assert_allclose(is_covered.mean(axis=1), [0.5, 0.9], atol=0.05)


@pytest.mark.parametrize(("scheme", "class_count"), [("ovo", 2), ("ovo", 10), ("ovr", 10)])
def test_sets_cover_held_out_labels(scheme, class_count):
    X, y = load_digits(return_X_y=True)
    X, y, held = X[:, 18:22], y % class_count, np.arange(len(y)) % 2 == 0
    model = jaxsmo.fit(X[~held], y[~held], multiclass=scheme, intervals=True)
    sets = model.predict_set(X[held])
    assert np.mean([*map(list.__contains__, sets, y[held])]) == pytest.approx(0.9, abs=0.035)
    assert all(map(list.__contains__, sets, model.predict(X[held])))


def test_related_rows_do_not_leak_into_calibration():
    X, y = make_samples(700, 20, task="regression")
    rows, grid = np.arange(400) // 4, {"C": [10], "gamma": [0.05]}
    similar = X[rows] + np.random.default_rng(0).normal(0, 0.05, (400, 20))
    for model in (
        jaxsmo.fit(X[rows], y[rows], svm=SVR(10), intervals=True),
        jaxsmo.tune(similar, y[rows], grid, svm=SVR(), groups=rows, intervals=True).model,
        jaxsmo.tune(similar, y[rows], grid, svm=SVR(), time=rows, intervals=True).model,
    ):
        low, high = model.predict_interval(X[100:])
        assert np.mean((low <= y[100:]) & (y[100:] <= high)) > 0.85
    model = jaxsmo.tune(similar, y[rows] > 0, grid, groups=rows, probability=True).model
    confidence = model.predict_proba(X[100:]).max(axis=1).mean()
    assert confidence == pytest.approx(np.mean(model.predict(X[100:]) == (y[100:] > 0)), abs=0.06)


def test_class_of_one_row_is_calibrated():
    X, y = make_blobs(40, 2)
    model = jaxsmo.fit(X, np.append(y[:-1], 2), intervals=True)
    assert np.isfinite(model.nonconformities).all() and len(model.predict_set(X)) == 40


def test_commands_write_intervals_and_sets(run_cli):
    X, y = make_samples(120, task="regression")
    np.savetxt("values.txt", np.c_[X, y]), np.savetxt("classes.txt", np.c_[X, y > 0])
    run_cli("fit", "values.txt", "--svm", "svr", "--intervals", "--model", "values.npz")
    output = run_cli("predict", "values.npz", "values.txt", "--coverage", 0.8).out
    expected = jaxsmo.fit(X, y, svm=SVR(epsilon=None), scale="numeric", intervals=True)
    written = pd.read_csv(io.StringIO(output))[["low", "high"]].T
    np.testing.assert_allclose(written, expected.predict_interval(X, 0.8), atol=1e-6)
    run_cli("tune", "classes.txt", "-C", 1, "--gamma", 1, "--intervals", "--model", "classes.npz")
    assert '"0,1"' in run_cli("predict", "classes.npz", "classes.txt", "--coverage", 0.99).out
    run_cli("predict", "classes.npz", "classes.txt", "--coverage", 0.999).assert_error("120 rows")
    run_cli("predict", "classes.npz", "classes.txt", "--coverage", 90).assert_error("fraction")


def test_unsupported_uses_are_refused():
    X, y = make_samples(60)
    for labels, options, message in [
        (y, {"svm": jaxsmo.OneClass()}, "OneClass"),
        (y, {"max_vectors": 9}, "max_vectors"),
        (X > 0, {}, "multilabel"),
    ]:
        with pytest.raises(InputError, match=message):
            jaxsmo.fit(X, labels, intervals=True, **options)
    model = jaxsmo.fit(X, y, intervals=True)
    with pytest.raises(InputError, match="predict_set"):
        model.predict_interval(X)
    with pytest.raises(InputError, match="intervals=True"):
        jaxsmo.compress(model, X, vectors=4).model.predict_set(X)


@pytest.mark.parametrize("solver", [jaxsmo.SMO, jaxsmo.Newton, jaxsmo.CoordinateDescent])
def test_linear_quantile_matches_the_linear_program(solver):
    X, y = make_samples(80, task="regression")
    svm = QuantileSVR(100, 0.8)
    model = jaxsmo.fit(X, y, svm=svm, kernel=jaxsmo.Linear(), solver=solver(1e-5))
    expected = QuantileRegressor(quantile=0.8, alpha=0).fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=0.03)


def test_tune_scores_a_quantile_by_the_pinball_loss(run_cli):
    X, y = make_samples(90, task="regression")
    folds, svm, grid = np.arange(90) % 3, QuantileSVR(quantile=0.9), {"C": [1, 8], "gamma": [0.2]}
    search = jaxsmo.tune(X, y, grid, svm=svm, folds=folds, solver=jaxsmo.Auto(1e-6))
    for trial in search.trials:
        model = jaxsmo.fit(X[folds > 0], y[folds > 0], svm=trial.svm, kernel=trial.kernel)
        errors = (y - model.predict(X))[folds == 0]
        assert trial.scores[0] == pytest.approx(
            np.maximum(0.9 * errors, -0.1 * errors).mean(), 0.02
        )
    np.savetxt("values.txt", np.c_[X, y])
    arguments = "values.txt", "--svm", "quantile-svr", "--quantile", 0.9, "--json"
    report = run_cli("tune", *arguments, "-C", 1, "--gamma", 0.2).json
    assert (report["metric"], report["best"]["quantile"]) == ("pinball", 0.9)
    assert run_cli("fit", *arguments).json["beats_baseline"]
