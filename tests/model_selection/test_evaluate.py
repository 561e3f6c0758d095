"""`evaluate`'s metrics and intervals, against scikit-learn, Wilson's formula and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn import metrics

import jaxsmo
from jaxsmo import InputError
from tests.support.datasets import make_blobs, make_loan_table, make_samples


def assert_matches_bootstrap(result, name, metric, y, predicted):
    assert getattr(result, name) == pytest.approx(metric(y, predicted))
    samples = np.random.default_rng(0).integers(len(y), size=(120, len(y)))
    spread = np.std([metric(y[rows], predicted[rows]) for rows in samples])
    low, high = result.intervals[name]
    assert low < getattr(result, name) < high
    assert high - low == pytest.approx(2 * 1.96 * spread, rel=0.2)


def test_two_classes():
    X, y = make_samples(700)
    model = jaxsmo.fit(X[:60], y[:60], positive=1)
    X, y = X[60:], y[60:]
    result, predicted = jaxsmo.evaluate(model, X, y), model.predict(X)
    for name, rows in ("accuracy", y != 0), ("recall", y > 0), ("precision", predicted > 0):
        test = scipy.stats.binomtest(int((predicted == y)[rows].sum()), int(rows.sum()))
        assert result.intervals[name] == pytest.approx(tuple(test.proportion_ci(method="wilson")))
    scores = model.decision_function(X)
    assert_matches_bootstrap(result, "f1", metrics.f1_score, y, predicted)
    assert_matches_bootstrap(result, "auc", metrics.roc_auc_score, y, scores)
    metric = metrics.average_precision_score
    assert_matches_bootstrap(result, "average_precision", metric, y, scores)


def test_several_classes():
    X, y = make_blobs(600, 4, feature_count=2)
    model = jaxsmo.fit(X[:80], y[:80])
    result, y, predicted = jaxsmo.evaluate(model, X[80:], y[80:]), y[80:], model.predict(X[80:])
    metric = metrics.balanced_accuracy_score
    assert_matches_bootstrap(result, "balanced_accuracy", metric, y, predicted)
    assert_matches_bootstrap(
        result, "f1", lambda *pair: metrics.f1_score(*pair, average="macro"), y, predicted
    )


def test_regression():
    X, y = make_samples(700, task="regression")
    model = jaxsmo.fit(X[:100], y[:100], svm=jaxsmo.QuantileSVR(quantile=0.7))
    result, y, predicted = jaxsmo.evaluate(model, X[100:], y[100:]), y[100:], model.predict(X[100:])
    for name, metric in {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
        "pinball": lambda *pair: metrics.mean_pinball_loss(*pair, alpha=0.7),
    }.items():
        assert_matches_bootstrap(result, name, metric, y, predicted)


def test_perfect_score_has_a_lower_bound_below_one():
    X = np.linspace(-1, 1, 20)[:, None]
    result = jaxsmo.evaluate(jaxsmo.fit(X, X[:, 0] > 0), X, X[:, 0] > 0)
    assert all(0.6 < low < 0.9 and high == 1 for low, high in result.intervals.values())


def test_command_and_function_agree(run_cli):
    make_loan_table(200).to_csv("loans.csv", index=False)
    run_cli("fit", "loans.csv", "--model", "model.npz")
    report = run_cli("evaluate", "model.npz", "loans.csv", "--top", 1, "--json").json
    result = jaxsmo.evaluate(jaxsmo.load("model.npz"), pd.read_csv("loans.csv"), "status", top=1)
    assert {name: tuple(ends) for name, ends in report["intervals"].items()} == result.intervals
    assert result.accuracy == result.top_k_accuracy == report["accuracy"]
    assert "95% interval" in run_cli("evaluate", "model.npz", "loans.csv").out


def test_unusable_labels_are_refused():
    X, y = make_samples(40, task="regression")
    model = jaxsmo.fit(X, y, svm=jaxsmo.SVR())
    for labels, message in (None, "needs y"), (y[1:], "as many"), (y * np.nan, "finite"):
        with pytest.raises(InputError, match=message):
            jaxsmo.evaluate(model, X, labels)
    labels = np.where(y > 0, "high", "low")
    with pytest.raises(InputError, match=r"y\[39\] is missing"):
        jaxsmo.evaluate(jaxsmo.fit(X, labels), X, [*labels[:-1], np.nan])
