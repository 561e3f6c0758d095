"""The positive class, thresholds, and the metrics and reports that depend on them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

import jaxsmo
from tests.support.datasets import make_loan_table, make_samples


@pytest.fixture
def predict(run_cli):
    """Run `predict` with the model file m, and parse its output."""
    return lambda *arguments: pd.read_csv(
        io.StringIO(run_cli("predict", "m", *arguments).out), skip_blank_lines=False
    )


@pytest.fixture
def frame(run_cli):
    """The loan table, also written to t.csv, with a fitted model saved as m."""
    make_loan_table().to_csv("t.csv", index=False)
    assert run_cli("fit", "t.csv", "--probability", "--model", "m").status == 0
    return make_loan_table()


@pytest.mark.parametrize(
    ("options", "label", "sign"), [([], "bad", -1), (["--positive", "Good"], "good", 1)]
)
def test_metrics_and_thresholds_use_positive_class(run_cli, frame, predict, options, label, sign):
    rows = predict("t.csv", "--scores", "--probabilities", "--threshold", -0.5, *options)
    y_true, is_selected = frame.status == label, sign * rows.score > -0.5
    assert ((rows.prediction == label) == is_selected).all()
    report = run_cli("evaluate", "m", "t.csv", "--threshold", -0.5, *options, "--json").json
    expected = metrics.precision_recall_fscore_support(y_true, is_selected, average="binary")[:3]
    (class_report,) = (entry for entry in report["per_class"] if entry["label"] == label)
    for section in (report, class_report):
        assert [section[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(y_true, sign * rows.score))
    assert report["average_precision"] == pytest.approx(
        metrics.average_precision_score(y_true, sign * rows.score)
    )
    is_above_threshold = predict("t.csv", "--threshold", "20%", *options).prediction == label
    assert (is_above_threshold == (rows[f"probability_{label}"] > 0.2)).all()


def test_invalid_positive_label_or_threshold_is_rejected(run_cli, frame):
    run_cli("evaluate", "m", "t.csv", "--positive", "ugly").assert_error("'ugly'", "'bad'")
    run_cli("predict", "m", "t.csv", "--threshold", "high").assert_error("--threshold")
    run_cli("fit", "t.csv", "--target", "debt", "--svm", "svr", "--positive", 1).assert_error(
        "two classes"
    )
    run_cli("tune", "t.csv", "--tune-threshold", "--metric", "auc").assert_error("f1")


def test_tuned_threshold_is_saved_and_improves_f1(run_cli, frame, predict):
    command = "tune", "t.csv", "t.csv", "-C", 0.05, "--gamma", "scale", "--metric", "f1", "--json"
    untuned, tuned = (
        run_cli(*command).json,
        run_cli(*command, "--tune-threshold", "--model", "m").json,
    )
    assert tuned["best"]["score"] > untuned["best"]["score"] + 0.3
    rows = predict("t.csv", "--scores")
    assert ((rows.prediction == "bad") == (-rows.score > tuned["best"]["threshold"])).all()
    assert tuned["test"]["f1"] == metrics.f1_score(frame.status, rows.prediction, pos_label="bad")
    flipped = run_cli("evaluate", "m", "t.csv", "--positive", "good", "--json").json
    assert flipped["confusion"] == tuned["test"]["confusion"]


def test_group_column_is_excluded_from_features_after_resume(run_cli, frame):
    options = "--group", "home", "--folds", 2, "-C", 1, "--gamma", "scale", "--model", "m"
    weights = "--class-weight", "none,bad=5,good=1"
    trials = run_cli("tune", "t.csv", *options, *weights, "--json").json["trials"]
    assert {trial["class_weight"] for trial in trials} == {"none", "bad=5,good=1"}
    assert run_cli("fit", "t.csv", "--resume", "m", "--json").json["data"]["features"] == 3


def test_one_class_is_scored_and_tuned_on_labelled_anomalies(run_cli, predict):
    X, is_anomaly = make_samples(100)[0], np.arange(100) < 8
    X[is_anomaly] *= 5
    pd.DataFrame(X).add_prefix("x").assign(kind=np.where(is_anomaly, "odd", "fine")).to_csv("t.csv")
    options = "t.csv", "--svm", "one-class", "--target", "kind", "--model", "m", "--json"
    report = run_cli("fit", *options).json
    rows = predict("t.csv", "--scores")
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(is_anomaly, -rows.score))
    assert report["precision"] == metrics.precision_score(is_anomaly, rows.prediction < 0)
    search = run_cli("tune", *options, "--gamma", "scale", "--tune-threshold").json
    assert search["best"]["score"] > 0.7
    assert run_cli("evaluate", "m", "t.csv", "--json").json["precision"] > report["precision"]


def test_explain_ranks_original_columns(run_cli, frame):
    report = run_cli("explain", "m", "t.csv", "--plot", "chart.png", "--json").json["importance"]
    columns = [entry["column"] for entry in report]
    assert columns[0] == "debt" and set(columns) == {"debt", "income", "home", "opened"}
    assert report[0]["importance"] > 3 * report[0]["std"] > 0 and Path("chart.png").exists()
    model = jaxsmo.load("m")
    expected = [entry | {"terms": {}} for entry in report]
    assert [vars(entry) for entry in jaxsmo.explain(model, frame, "status")] == expected
    assert jaxsmo.explain(model, frame)[0].column == "debt"


def test_linear_weights_are_sorted_by_magnitude(run_cli, frame):
    text = run_cli("fit", "t.csv", "--kernel", "linear").out
    rows = text.partition("largest first\n")[2].partition("\n\n")[0].splitlines()[1:]
    magnitudes = [abs(float(row.split()[-1])) for row in rows]
    assert len(magnitudes) == 5 and magnitudes == sorted(magnitudes, reverse=True)


@pytest.mark.parametrize("name", ["t.libsvm", "t.npz"])
def test_multilabel_through_every_command(run_cli, write_file, predict, name):
    X = make_samples(90)[0]
    y = (X[:, :3] > 0).astype(int)
    np.savez("t.npz", X=X, y=y)
    dump_svmlight_file(X, y, "t.libsvm", zero_based=False, multilabel=True)
    assert "training micro F1" in run_cli("fit", name, "--model", "m").out
    predictions = jaxsmo.fit(X, y).predict(X)
    expected = [",".join(map(str, np.flatnonzero(row))) for row in predictions]
    assert predict(name).prediction.fillna("").tolist() == expected
    report = run_cli("evaluate", "m", name, "--json").json
    for average in ("micro", "macro"):
        assert report[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(y, predictions, average=average)
        )
    search = run_cli("tune", name, name, "-C", "1,4", "--gamma", 0.25, "--json").json
    assert search["metric"] == "micro_f1" and search["test"]["micro_f1"] > 0.9
    assert run_cli("inspect", "m", "--json").json["classes"] == [0, 1, 2]
    assert run_cli("plot", "m", name).status == 0
    unseen = run_cli(
        "evaluate", "m", write_file("0 1:2 2:-2 3:-2\n7 1:-2 2:-2 3:-2\n"), "--json"
    ).json
    assert unseen["accuracy"] == 0.5
    run_cli("fit", name, "--svm", "one-class").assert_error("several labels")
