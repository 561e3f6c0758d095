"""Embeddings: .npy files, vectors in cells, rows of unit length, and the top k labels."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import top_k_accuracy_score
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

import jaxsmo
from jaxsmo import InputError, Linear
from jaxsmo.kernels import eager
from jaxsmo.training import config
from jaxsmo.training import fit as fit_module


def make_embeddings(row_count=120, width=12, class_count=5):
    random = np.random.default_rng(0)
    y = np.arange(row_count) % class_count
    X = random.normal(size=(class_count, width))[y] + random.normal(0, 1.5, (row_count, width))
    return (X * random.uniform(1, 9, (row_count, 1))).astype(np.float32), y


X, Y = make_embeddings()


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", np.longdouble])
def test_npy_of_any_float_type_gives_the_model_of_its_array(run_cli, write_file, dtype):
    np.save("X.npy", stored := np.asfortranarray(X.astype(dtype)))
    labels = write_file("".join(f"class {label}\r\n" for label in Y) + "\r\n")
    report = run_cli("fit", "X.npy", "--labels", labels, "--model", "model.npz", "--json").json
    expected = jaxsmo.fit(stored, Y)
    assert report["objective"] == pytest.approx(expected.objective)
    lines = run_cli("predict", "model.npz", "X.npy").out.splitlines()
    assert lines[1:] == [f"class {label}" for label in expected.predict(stored)]


def test_npy_and_text_files_serve_each_others_models(run_cli):
    np.save("X.npy", X), np.save("y.npy", Y), np.savetxt("X.txt", np.column_stack([X, Y]))
    arguments = "X.npy", "X.npy", "--labels", "y.npy", "--test-labels", "y.npy"
    accuracy = run_cli("fit", *arguments, "--model", "array.npz", "--json").json["accuracy"]
    run_cli("fit", "X.txt", "--scale", "none", "--model", "table.npz")
    for data in ("array.npz", "X.txt"), ("table.npz", "X.npy", "--labels", "y.npy"):
        assert run_cli("evaluate", *data, "--json").json["accuracy"] == accuracy


def test_npy_errors_name_the_row(run_cli):
    np.save("X.npy", X), np.save("y.npy", Y), np.save("short.npy", Y[:100])
    np.save("nan.npy", np.where(np.arange(120)[:, None] == 6, np.nan, X))
    run_cli("fit", "X.npy").assert_error("--labels")
    run_cli("fit", "X.npy", "--labels", "short.npy").assert_error("row 101 has no label")
    run_cli("fit", "nan.npy", "--labels", "y.npy").assert_error("row 7", "not finite")
    run_cli("fit", "y.npy", "--labels", "y.npy").assert_error("(rows, features)")
    run_cli("fit", "X.npy", "--labels", "y.npy", "--model", "y.npy").assert_error("y.npy")


def test_vectors_in_cells_of_each_container(run_cli):
    frame, expected = pd.DataFrame({"embedding": list(X), "label": Y}), jaxsmo.fit(X, Y)
    lists = {"embedding": X.tolist(), "label": Y}
    for table in (
        frame,
        pa.table(lists),
        pl.DataFrame(lists),
        pl.DataFrame(lists | {"embedding": X}),
    ):
        model = jaxsmo.fit(table, "label", scale="none")
        np.testing.assert_allclose(model.pair_scores(table), expected.pair_scores(X), atol=1e-6)
    frame.to_parquet("cells.parquet"), pd.DataFrame(lists).to_csv("cells.csv", index=False)
    for path in "cells.parquet", "cells.csv":
        report = run_cli("fit", path, "--scale", "none", "--json").json
        assert report["objective"] == pytest.approx(expected.objective)


@pytest.mark.parametrize(
    ("cell", "message"), [([1.0, 2.0], "2 entries"), (None, "missing"), (["a"], "not a vector")]
)
def test_invalid_vector_is_reported_with_its_row(cell, message):
    with pytest.raises(InputError, match=f"row 4.*{message}"):
        jaxsmo.fit(pd.DataFrame({"v": [*X[:3], cell, *X[4:]]}), Y)


def test_l2_scaling_makes_the_linear_kernel_a_cosine(tmp_path):
    rows = np.where(np.arange(120)[:, None] == 3, 0, X.astype(float))
    model = jaxsmo.fit(rows, Y, kernel=Linear(), scale="l2", solver=jaxsmo.Auto(1e-6))
    peer = SVC(kernel="linear", tol=1e-6, decision_function_shape="ovo").fit(normalize(rows), Y)
    expected = -peer.decision_function(normalize(rows))
    jaxsmo.save(model, tmp_path / "model.npz")
    for scores in (
        jaxsmo.load(tmp_path / "model.npz").pair_scores(7 * rows),
        jax.jit(model.pair_scores)(rows),
    ):
        np.testing.assert_allclose(scores, expected, atol=1e-4)
    onnxruntime = pytest.importorskip("onnxruntime")
    jaxsmo.save(model, tmp_path / "model.onnx")
    scores = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": rows})[1]
    np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize(("class_count", "scheme"), [(2, "ovo"), (5, "ovo"), (5, "ovr")])
def test_top_k_starts_with_the_prediction(class_count, scheme):
    model = jaxsmo.fit(X, Y % class_count, svm=jaxsmo.CSVC(0.1), multiclass=scheme)
    ranked = model.predict_top_k(X, class_count)
    assert (ranked[:, 0] == model.predict(X)).all()
    assert (np.sort(ranked) == np.arange(class_count)).all()
    with pytest.raises(InputError, match=f"k must be .* {class_count} classes"):
        model.predict_top_k(X, class_count + 1)


def test_top_k_on_the_command_line(run_cli):
    np.save("X.npy", X), np.save("y.npy", Y)
    run_cli("fit", "X.npy", "--labels", "y.npy", "-C", 0.1, "--model", "model.npz")
    report = run_cli("evaluate", "model.npz", "X.npy", "--labels", "y.npy", "--top", 2, "--json")
    expected = top_k_accuracy_score(Y, jaxsmo.load("model.npz").decision_function(X), k=2)
    assert report.json["top_k_accuracy"] == pytest.approx(expected)
    header = run_cli("predict", "model.npz", "X.npy", "--top", 2).out.splitlines()[0]
    assert header == "prediction,top_1,top_2"


@pytest.mark.parametrize("solver", [jaxsmo.CoordinateDescent(), jaxsmo.Newton()])
def test_large_linear_model_reads_rows_in_place_and_keeps_only_w(monkeypatch, solver):
    monkeypatch.setattr(eager, "MIN_VIEW_VALUES", 0)
    for module in fit_module, config:
        monkeypatch.setattr(module, "MAX_COEF_COUNT", 0)
    rows, labels = make_embeddings(600, 256, 3)
    svm, frame = jaxsmo.CSVC(1, "squared_hinge", "regularised"), pd.DataFrame({"v": list(rows)})
    model = jaxsmo.fit(frame, labels, svm=svm, kernel=Linear(), solver=solver, scale="l2")
    assert (model.multiclass, model.reduced, model.converged) == ("ovr", "weights", True)
    expected = LinearSVC(tol=1e-6).fit(normalize(rows), labels).coef_
    np.testing.assert_allclose(model.w, expected, atol=2e-3)
