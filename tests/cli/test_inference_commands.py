"""The `predict`, `evaluate` and `inspect` commands."""

import csv
import io
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn import metrics

from tests.support.datasets import make_blobs, make_samples
from tests.support.tables import format_csv


def test_fit_predict_evaluate_and_inspect(run_cli, write_file):
    X, y = make_blobs(90, 3)
    y = np.array(["ant", "bee", "cow"])[y]
    write_file(format_csv(X * [1, 1, 100, 1], y, "a,b,c,d,kind\n"), "train.csv")
    write_file("D,C,B,A\n" + ",".join(map(str, X[0, ::-1] * [1, 100, 1, 1])), "one.csv")
    run_cli(
        "fit",
        "train.csv",
        "--scale",
        "standard",
        "--probability",
        "--class-weight",
        "ant=2,Bee=0.5",
        "--model",
        "m",
    )
    rows = list(
        csv.DictReader(
            io.StringIO(run_cli("predict", "m", "train.csv", "--scores", "--probabilities").out)
        )
    )
    predicted = [row["prediction"] for row in rows]
    assert run_cli("predict", "m", "one.csv", "--scores", "-o", "out.csv").status == 0
    (single_row,) = csv.DictReader(io.StringIO(Path("out.csv").read_text()))
    assert float(single_row["score_ant"]) == pytest.approx(float(rows[0]["score_ant"]))
    assert sum(float(rows[0][f"probability_{label}"]) for label in set(y)) == pytest.approx(1)

    report = run_cli("evaluate", "m", "train.csv", "--json").json
    assert report["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert report["accuracy"] == pytest.approx(np.mean(y == predicted)) and report["auc"] > 0.9
    assert "confusion matrix" in run_cli("evaluate", "m", "train.csv").out
    run_cli("evaluate", "m", "one.csv").assert_error("no label")
    details = run_cli("inspect", "m", "--json").json
    assert (
        np.shape(details["support_vectors"]) == (details["n_support"], 4)
        and len(details["bias"]) == 3
    )
    assert "ant v bee" in run_cli("inspect", "m").out


def test_regression_one_class_and_dropped_rows(run_cli, write_file):
    X, y = make_samples(60, task="regression")
    write_file(format_csv(X, y) + "1,2,?,4,5\n")
    report = run_cli(
        "fit", "data.txt", "--svm", "svr", "--missing", "drop", "--model", "m", "--json"
    ).json
    lines = run_cli("predict", "m", "data.txt").out.splitlines()
    assert report["data"]["dropped"] == 1 and lines[-1] == '""'
    assert report["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(y, np.array(lines[1:-1], float))
    )
    report = run_cli(
        "fit",
        "data.txt",
        "--svm",
        "one-class",
        "--nu",
        0.2,
        "--target",
        "none",
        "--missing",
        "mean",
        "--json",
    ).json
    assert report["data"]["features"] == 5 and 0.6 < report["inliers"] < 0.95


def test_unseen_sparse_feature_contributes_to_distance(run_cli, write_file):
    run_cli("fit", write_file("+1 1:1\n-1 1:-1\n"), "--gamma", 1, "--model", "m")
    line = run_cli("predict", "m", write_file("1:1 5:2\n", "test"), "--scores").out.split()[1]
    assert float(line.split(",")[1]) == pytest.approx(0.01798, abs=1e-5)


def test_predict_writes_one_output_row_per_input_row(run_cli, write_file):
    run_cli("fit", write_file("a,b,y\n1,1,lo\n2,1,lo\n8,9,hi\n9,9,hi\n7,8,hi\n"), "--model", "m")
    write_file("a,b\n1,1\n,\n\n9,9\n,\n", "test")
    cli_result = run_cli("predict", "m", "test")
    assert cli_result.out.split() == ["prediction", "lo", '""', "hi"] and "line 3" in cli_result.err
    assert run_cli("predict", "m", "test", "--missing", "mean").out.split()[1:] == [
        "lo",
        "hi",
        "hi",
    ]


def test_evaluate_accepts_renamed_target_column(run_cli, write_file):
    run_cli("fit", write_file("a,y\n1,lo\n9,hi\n"), "--model", "m")
    write_file("truth,a\nlo,1\nlo,9\n", "test")
    run_cli("evaluate", "m", "test").assert_error("--target")
    assert run_cli("evaluate", "m", "test", "--target", "truth", "--json").json["accuracy"] == 0.5
    run_cli("evaluate", "m", "test", "--target", "a").assert_error("as a feature")


def test_control_characters_and_formulas_are_escaped(run_cli, write_file):
    X, y = make_blobs(40, 4, feature_count=2)
    labels = np.array(["=cmd()", "\x1b[31m[bold]", "-2", "$\\bad{$"])
    write_file(format_csv(5 * X, labels[y], "\x1b]0;x\x07,$\\oops{$,y\n"))
    texts = [
        run_cli("fit", "data.txt", "--kernel", "linear", "--model", "m").out,
        run_cli("inspect", "m").out,
        run_cli("evaluate", "m", "data.txt").out,
    ]
    assert all("\x1b" not in text and "\\x1b[31m[bold]" in text for text in texts)
    assert {"'=cmd()", "-2"} < set(run_cli("predict", "m", "data.txt").out.split())
    assert run_cli("plot", "m", "data.txt", "-o", "plot.svg").status == 0
    ids = {element.get("id") for element in ElementTree.parse("plot.svg").iter()}
    assert "\\x1b[31m[bold]" in ids


@pytest.mark.parametrize("kernel", ["laplacian", "chi-squared"])
def test_laplacian_and_chi_squared_one_vs_rest(run_cli, kernel):
    X, y = make_blobs(90, 3, feature_count=2)
    np.savez("data.npz", X=X + 9, y=y)
    fitted = run_cli(
        "fit", "data.npz", "--kernel", kernel, "--multiclass", "ovr", "--model", "m", "--json"
    )
    assert (
        run_cli("evaluate", "m", "data.npz", "--json").json["accuracy"]
        == fitted.json["accuracy"]
        > 0.6
    )
    assert (
        "rest v 2" in run_cli("inspect", "m").out and run_cli("plot", "m", "data.npz").status == 0
    )
    run_cli("export", "m", "text").assert_error("cannot hold")


def test_evaluate_uses_training_normal_label_and_baseline(run_cli, write_file):
    write_file("x,y\n" + "".join(f"{k / 10},ok\n" for k in range(20)))
    run_cli("fit", "data.txt", "--svm", "one-class", "--target", "y", "--model", "m")
    test = write_file("x,y\n1,ok\n1.1,ok\n9,fraud\n8,fraud\n-7,fraud\n", "test")
    assert run_cli("evaluate", "m", test, "--json").json["auc"] == 1
    run_cli("fit", write_file("x,y\n1,1\n5,2\n3,3\n"), "--svm", "svr", "--model", "m")
    report = run_cli("evaluate", "m", write_file("x,y\n1,11\n5,12\n3,13\n"), "--json").json
    assert report["baseline"]["rmse"] == pytest.approx(10.03, abs=0.01)
