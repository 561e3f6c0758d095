"""Several targets: a multi-output regression against one fit for each, and multilabel columns."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn import svm as libsvm

import jaxsmo
from jaxsmo import RBF, SVR, InputError
from tests.support.datasets import make_samples

X, Y = make_samples(90, task="regression")
TABLE = pd.DataFrame(X).add_prefix("x").assign(price=1e4 * Y + 5e4, days=X[:, 2] ** 2)
NAMES = ["price", "days"]
TARGET_OPTIONS = "--target", "price", "--target", "days"


def test_each_target_gets_libsvms_model():
    targets = np.c_[Y, X[:, 2] ** 2, -Y]
    model = jaxsmo.fit(X, targets, svm=SVR(3), kernel=RBF(0.3), solver=jaxsmo.Auto(1e-6))
    expected = [libsvm.SVR(C=3, gamma=0.3, tol=1e-6).fit(X, y).predict(X) for y in targets.T]
    np.testing.assert_allclose(model.predict(X).T, expected, atol=1e-4)


@pytest.mark.parametrize("svm", [SVR(epsilon=None), SVR(epsilon=0.3), jaxsmo.NuSVR()])
def test_each_target_is_standardised_alone(svm, tmp_path):
    options = {"svm": svm, "solver": jaxsmo.Auto(1e-6)}
    model = jaxsmo.load(jaxsmo.save(jaxsmo.fit(TABLE, NAMES, **options), tmp_path / "model.npz"))
    features = TABLE.drop(columns=NAMES)
    expected = [jaxsmo.fit(features, TABLE[name], **options).predict(TABLE) for name in NAMES]
    np.testing.assert_allclose(model.predict(TABLE).T, expected, rtol=1e-4, atol=1e-4)
    assert (model.targets, model.svm) == (tuple(NAMES), svm)


def test_targets_are_matched_by_name():
    model = jaxsmo.fit(TABLE.drop(columns=NAMES), TABLE[NAMES], svm=SVR())
    expected = jaxsmo.evaluate(model, TABLE, NAMES)
    for y in NAMES[::-1], TABLE[NAMES[::-1]], TABLE[NAMES].to_numpy():
        assert jaxsmo.evaluate(model, TABLE, y) == expected
    assert [entry["target"] for entry in expected.per_target] == NAMES and expected.r2 > 0.6
    with pytest.raises(InputError, match="price"):
        jaxsmo.evaluate(model, TABLE, TABLE[NAMES].add_prefix("other "))


def test_commands_on_several_targets(run_cli):
    TABLE.to_csv("train.csv", index=False), TABLE.iloc[:, ::-1].to_csv("test.csv", index=False)
    arguments = "train.csv", "test.csv", "--svm", "svr", *TARGET_OPTIONS
    assert (
        "bias of each target" in run_cli("fit", *arguments, "--intervals", "--model", "m.npz").out
    )
    model = jaxsmo.load("m.npz")
    output = run_cli("predict", "m.npz", "test.csv", "--coverage", 0.9).out
    written = pd.read_csv(io.StringIO(output))
    np.testing.assert_allclose(
        written[["prediction_price", "prediction_days"]], model.predict(TABLE)
    )
    widths = (written[["high_price", "high_days"]] - model.predict(TABLE)).iloc[0]
    assert widths.high_price > 1000 * widths.high_days > 0
    report = run_cli("evaluate", "m.npz", "test.csv", "--json").json
    assert report["r2"] == pytest.approx(jaxsmo.evaluate(model, TABLE, NAMES).r2)
    assert "price" in run_cli("evaluate", "m.npz", "test.csv").out
    resumed = run_cli("fit", "train.csv", "--resume", "m.npz", "--json").json
    assert resumed["objective"] == pytest.approx(model.objective, 1e-4)
    assert run_cli("tune", *arguments, "-C", "1,4", "--json").json["metric"] == "r2"
    assert run_cli("explain", "m.npz", "test.csv", "--json").json["importance"][0]["column"] == "x2"
    run_cli("export", "m.npz", "m.libsvm").assert_error("several targets")
    run_cli("compress", "m.npz", "test.csv", "--vectors", 5).assert_error("several targets")
    run_cli("fit", "train.csv", *TARGET_OPTIONS).assert_error("line 2", "price", "--svm svr")


def test_onnx_graph_predicts_every_target(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = jaxsmo.fit(X, TABLE[NAMES], svm=SVR(), scale="numeric")
    session = onnxruntime.InferenceSession(jaxsmo.save(model, tmp_path / "model.onnx"))
    np.testing.assert_allclose(session.run(None, {"X": X})[0], model.predict(X), atol=1e-5)


def test_label_columns_give_a_multilabel_classifier(run_cli):
    labels = TABLE.assign(price=np.where(Y > 0, "Yes", "no"), days=X[:, 2] > 0)
    labels.to_csv("train.csv", index=False)
    run_cli("fit", "train.csv", *TARGET_OPTIONS, "--model", "model.npz")
    expected = jaxsmo.fit(X, np.c_[Y > 0, X[:, 2] > 0], scale="numeric").decision_function(X)
    for model in jaxsmo.load("model.npz"), jaxsmo.fit(labels, NAMES):
        np.testing.assert_allclose(model.decision_function(labels), expected, atol=1e-6)
    assert run_cli("evaluate", "model.npz", "train.csv", "--json").json["micro_f1"] > 0.8


def test_missing_target_is_an_error_or_drops_its_row():
    table = TABLE.assign(days=TABLE.days.where(TABLE.index != 4))
    with pytest.raises(InputError, match=r"row 5.*days"):
        jaxsmo.fit(table, NAMES, svm=SVR())
    assert jaxsmo.fit(table, NAMES, svm=SVR(), missing="drop").rows == 89
