"""Data frames and typed arrays as input to the Python API."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxsmo
from jaxsmo import SVR, InputError, OneClass, fit, load
from tests.support.datasets import make_loan_table, make_samples
from tests.support.tables import convert_frame


def test_one_hot_columns_are_matched_by_name(run_cli):
    X, y = make_samples(90, 2)
    frame = pd.DataFrame({"kind": np.where(X[:, 0] > 0, "b", "a"), "size": X[:, 1]})
    frame.assign(y=y).to_csv("data.csv", index=False)
    run_cli("fit", "data.csv", "--model", "m")
    expected = [*map(int, run_cli("predict", "m", "data.csv").out.split()[1:])]
    assert load("m").predict(pd.get_dummies(frame, prefix_sep="=")).tolist() == expected
    with pytest.raises(InputError, match="lacks the column"):
        load("m").predict(pd.get_dummies(frame))


def test_invalid_frame_is_reported_by_row_and_column():
    frame = make_loan_table()
    model = jaxsmo.fit(frame, "status", scale="numeric")
    with pytest.warns(UserWarning, match="'boat' is new"):
        model.predict(frame.assign(home="boat"))
    with pytest.raises(InputError, match="lacks the column 'debt'"):
        model.predict(frame.drop(columns="debt"))
    frame.loc[2, "debt"] = frame.loc[4, "status"] = None
    with pytest.raises(InputError, match=r'row 3, column \d \(debt\).*missing="mean"'):
        jaxsmo.fit(frame, "status")
    assert jaxsmo.fit(frame, "status", scale="numeric", missing="drop").rows == len(frame) - 2


def test_dtypes_resolve_ambiguous_columns():
    frame = make_loan_table()[["opened", "debt", "status"]]
    model = jaxsmo.fit(frame, "status", scale="numeric")
    as_text = frame.assign(opened=frame.opened.dt.strftime("%d/%m/%Y"))
    assert (model.decision_function(as_text) == model.decision_function(frame)).all()
    with pytest.raises(InputError, match="datetime type"):
        jaxsmo.fit(frame.assign(opened="01/02/2024"), "status")
    frame = frame.assign(opened=["a", "A"] * 50)
    with pytest.raises(InputError, match="categorical type"):
        jaxsmo.fit(frame, "status")
    frame = frame.astype({"opened": "category"}).assign(zone=pd.Categorical([1, 2] * 50))
    assert jaxsmo.fit(frame, "status").columns == (
        "opened=A",
        "opened=a",
        "debt",
        "zone=1",
        "zone=2",
    )


def test_array_fit_does_not_import_pandas():
    code = "import sys, jaxsmo; jaxsmo.fit([[0], [1]], [0, 1]); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_frame_and_csv_give_the_same_model(run_cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200), "income": rng.normal(5e4, 2e4, 200)})
    frame = frame.assign(b=rng.random(200) < 0.5, y=np.where(frame.x > 0, "yes", "no"))
    frame.to_csv("t.csv", index=False)
    assert run_cli("fit", "t.csv", "--model", "m.npz").status == 0
    expected = jaxsmo.load("m.npz").decision_function(frame)
    for model in fit(frame, "y"), fit(frame[["x", "income", "b"]], frame.y):
        np.testing.assert_allclose(model.decision_function(frame), expected, atol=1e-6)
    run_cli("fit", "t.csv", "--gamma", 0.1).assert_error("income", "--scale")
    run_cli("tune", "t.csv", "--gamma", "0.1,1").assert_error("income", "--scale")
    with pytest.raises(InputError, match="income.*scale="):
        fit(frame, "y", kernel=jaxsmo.RBF(0.1))
    assert fit(frame[["x", "income"]].to_numpy(), frame.y).scaling is None


def test_frame_labels_are_normalised():
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["no", "no", "yes", "yes ", "?"]})
    assert fit(frame, "y", missing="drop").labels == ("no", "yes")
    assert fit(frame[["x"]], [True, True, False, False, None], missing="drop").labels == (
        False,
        True,
    )


@pytest.mark.parametrize("name", ["a", 2024])
def test_columns_are_matched_by_name(name):
    frame = pd.DataFrame({name: [0.0, 0, 1, 1], "b": [1.0, 1, 0, 0]})
    model, swapped = fit(frame, list("ppqq")), frame[["b", name]]
    for Z in swapped, pa.Table.from_pandas(swapped), pl.from_pandas(swapped), frame.to_numpy():
        assert model.predict(Z).tolist() == list("ppqq")


def test_datetime64_features_and_labels():
    t = np.array(["2024-01-01", "2024-01-02", "2024-06-01", "2024-06-02"], "M8[s]")
    for model in fit(pd.DataFrame({"t": t}), list("aabb")), fit(t[:, None], list("aabb")):
        for unit in "s", "ns", "D":
            assert model.predict(t[:, None].astype(f"M8[{unit}]")).tolist() == list("aabb")
        with pytest.raises(InputError, match="missing|finite"):
            model.predict(np.array([["NaT"]], "M8[s]"))
    labels = t[[0, 0, 3, 3]].astype("M8[ns]")
    assert (fit([[0], [1], [8], [9]], labels).predict([[0], [9]]) == t[[0, 3]]).all()


def test_rows_of_zero_weight_affect_no_statistic():
    frame = pd.DataFrame({"x": [1, 2, 3, 4, None, 1000], "c": list("ababaz"), "y": list("aabbab")})
    examples = convert_frame(frame, weights=[1, 1, 1, 1, 1, 0], missing="mean")
    assert examples.schema.means == pytest.approx([2.5, 0.6, 0.4])
    X = np.random.default_rng(0).normal(size=(60, 1))
    y = np.where(np.arange(60) < 3, 1e6, X[:, 0])
    search = jaxsmo.tune(
        X, y, {"gamma": [0.3]}, svm=SVR(), weights=y < 1e6, metric="r2", refit=False
    )
    assert search.best.score > 0.99


@pytest.mark.parametrize("constant", [[0.3, 0.1 + 0.2] * 50, [0.1, 0.1, 0.1, None] * 25])
def test_nearly_constant_column_is_not_scaled_up(constant):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=100), "c": constant})
    model = fit(frame, frame.x > 0, missing="mean")
    assert np.mean(model.predict(frame.assign(c=frame.c + 0.01)) == (frame.x > 0)) > 0.95


def test_new_category_is_an_anomaly():
    rng = np.random.default_rng(0)
    model = fit(
        pd.DataFrame({"x": rng.normal(size=200), "c": rng.choice(list("abcd"), 200)}),
        svm=OneClass(0.1),
    )
    with pytest.warns(UserWarning, match="'z' is new"):
        assert model.decision_function(pd.DataFrame({"x": 0.0, "c": list("abcdz")})).argmin() == 4
