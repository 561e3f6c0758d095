"""Exported models, run by onnxruntime."""

import csv
import dataclasses
import datetime
import io
import json
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse
from onnx.reference import ReferenceEvaluator

import jaxsmo
from jaxsmo import CSVC, fit
from jaxsmo import sklearn as estimators
from jaxsmo.data.scaling import Scaling
from jaxsmo.formats.onnx import write_onnx, writer
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import build_libsvm_estimator, compute_libsvm_scores
from tests.support.settings import get_type_name

X, y = make_samples(120)
Z = make_samples(501, seed=1)[0]
POINTS, CLASSES = make_blobs(120, 4)
NAMES = np.array(["ash", "élm", "oak", "yew"])


def export_graph(model):
    stream = io.BytesIO()
    write_onnx(model, stream)
    onnx.checker.check_model(stream.getvalue(), full_check=True)
    return stream.getvalue()


def run_graph(graph, inputs):
    """onnxruntime's outputs, after checking that the reference evaluator gives the same."""
    expected = pytest.importorskip("onnxruntime").InferenceSession(graph).run(None, inputs)
    with np.errstate(over="ignore", invalid="ignore"):  # its Sigmoid computes both branches
        evaluated = ReferenceEvaluator(graph).run(None, inputs)
    for actual, output in zip(evaluated, expected, strict=True):
        if output.dtype.kind == "f":
            np.testing.assert_allclose(actual, output, atol=1e-9, strict=True)
        else:
            assert actual.tolist() == output.tolist()
    return expected


def export_and_run(model, rows=Z):
    return run_graph(export_graph(model), {"X": rows})


@pytest.fixture(scope="module")
def model():
    return jaxsmo.fit(X, y)


@pytest.mark.parametrize(
    "svm", [jaxsmo.CSVC(3), jaxsmo.SVR(), jaxsmo.OneClass(0.3)], ids=get_type_name
)
def test_each_task_matches_libsvm(svm):
    kernel = jaxsmo.RBF(0.3)
    model = jaxsmo.fit(X, y, svm=svm, kernel=kernel)
    predictions, *scores = export_and_run(model)
    expected = compute_libsvm_scores(build_libsvm_estimator(svm, kernel).fit(X, y), Z)
    np.testing.assert_allclose(scores[0][:, 0] if scores else predictions, expected, atol=5e-3)
    np.testing.assert_allclose(predictions, model.predict(Z), atol=1e-5)


@pytest.mark.parametrize(
    "kernel",
    [
        jaxsmo.Linear(),
        jaxsmo.Polynomial(3, 0.2, -1.0),
        jaxsmo.Sigmoid(0.1, -0.5),
        jaxsmo.Laplacian(0.3),
        jaxsmo.ChiSquared(0.3),
    ],
    ids=get_type_name,
)
def test_each_kernel_matches_its_definition(model, kernel):
    vectors, rows = np.maximum(model.vectors, 0), np.maximum(Z, 0)
    scores = export_and_run(dataclasses.replace(model, kernel=kernel, vectors=vectors), rows)[1]
    expected = np.asarray(kernel(rows, vectors), float) @ model.coef + model.bias
    np.testing.assert_allclose(scores[:, 0], expected, rtol=1e-5, atol=1e-4)


def test_distances_are_accurate_for_distant_clusters(model):
    vectors = model.vectors + 1e8 * (np.arange(len(model.vectors)) % 2)[:, None]
    rows = vectors + 0.5
    K = np.exp(-model.kernel.gamma * ((rows[:, None] - vectors) ** 2).sum(axis=2))
    scores = export_and_run(dataclasses.replace(model, vectors=vectors), rows)[1]
    np.testing.assert_allclose(scores[:, 0], K @ model.coef + model.bias, atol=1e-9)


@pytest.mark.parametrize(
    ("labels", "multiclass"),
    [
        (NAMES[CLASSES], "ovo"),
        (CLASSES + 0.5, "ovr"),
        (CLASSES > 1, "ovo"),
        (np.stack([CLASSES > 1, CLASSES % 2, CLASSES == 0], axis=1), "ovo"),
    ],
    ids=["votes", "one-vs-rest", "binary", "multilabel"],
)
def test_labels_scaling_and_probabilities(labels, multiclass, monkeypatch):
    monkeypatch.setattr(writer, "BLOCK_VALUES", 5000)  # several blocks, and the last not full
    settings = {"scale": "standard", "multiclass": multiclass, "probability": True}
    model, rows = jaxsmo.fit(1e9 + POINTS, labels, **settings), 1e9 + 2 * Z
    for count in (len(rows), 1):
        predictions, scores, probabilities = export_and_run(model, rows[:count])
        assert predictions.tolist() == model.predict(rows[:count]).tolist()
        np.testing.assert_allclose(scores, model.pair_scores(rows[:count]), atol=1e-5)
        np.testing.assert_allclose(probabilities, model.predict_proba(rows[:count]), atol=1e-5)
    assert [len(part) for part in export_and_run(model, rows[:0])] == [0, 0, 0]


@pytest.mark.parametrize("offset", [0, 1e8], ids=["products", "differences"])
def test_per_feature_gamma(model, offset):
    gamma = np.array([0.5, 0.0, 0.1, 2.0])
    vectors = model.vectors + offset * (np.arange(len(model.vectors)) % 2)[:, None]
    rows = vectors + 0.5
    K = np.exp(-(gamma * (rows[:, None] - vectors) ** 2).sum(axis=2))
    scores = export_and_run(
        dataclasses.replace(model, kernel=jaxsmo.RBF(gamma), vectors=vectors), rows
    )[1]
    np.testing.assert_allclose(scores[:, 0], K @ model.coef + model.bias, atol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "targets"),
    [
        (estimators.LinearSVC(), NAMES[CLASSES % 2]),
        (estimators.LinearSVC(fit_intercept=False), CLASSES),
        (estimators.LinearSVC(class_weight={"oak": 3}, intercept_scaling=5), NAMES[CLASSES]),
        (estimators.LinearSVR(), POINTS[:, 0]),
        (estimators.SVC(), NAMES[CLASSES]),
    ],
    ids=["binary", "no-intercept", "class-weights", "regression", "kernel"],
)
def test_estimators_are_exported_with_their_class_order(estimator, targets, tmp_path):
    path = jaxsmo.save(estimator.fit(POINTS, targets), tmp_path / "model.onnx", "onnx")
    predictions = run_graph(path, {"X": Z})[0]
    if not hasattr(estimator, "classes_"):
        np.testing.assert_allclose(predictions, estimator.predict(Z), atol=1e-9)
        return
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    assert json.loads(metadata["classes"]) == estimator.classes_.tolist()
    loaded = jaxsmo.load(jaxsmo.save(estimator, tmp_path / "model.npz"))
    assert predictions.tolist() == estimator.predict(Z).tolist() == loaded.predict(Z).tolist()


def test_break_ties_estimator_is_rejected(tmp_path):
    with pytest.raises(jaxsmo.InputError, match="break_ties=True"):
        jaxsmo.save(estimators.SVC(break_ties=True).fit(POINTS, CLASSES), tmp_path / "m", "onnx")


def test_tied_votes_and_classes_without_vectors():
    model = jaxsmo.fit(POINTS, CLASSES)
    tied = dataclasses.replace(model, biases=np.array([1.0, -1, -1, 1, 0, -1]))
    for mask in (model.vector_classes != 1, model.vector_classes < 0):
        parts = {name: vars(model)[name][mask] for name in ("vectors", "vector_classes", "support")}
        subset = dataclasses.replace(tied, **parts, coefs=model.coefs[:, mask])
        assert export_and_run(subset, 9 * Z)[0].tolist() == subset.predict(9 * Z).tolist()


def test_sparse_vectors_and_their_scaling(model):
    scaling = Scaling(None, np.array([2.0, 0.5]), np.array([0, 3]))
    sparse = dataclasses.replace(
        model, vectors=scipy.sparse.csr_array(model.vectors), scaling=scaling
    )
    expected = model.pair_scores(Z * [2, 1, 1, 0.5])
    np.testing.assert_allclose(export_and_run(sparse)[1], expected, atol=1e-5)


def test_table_with_categories_and_missing_values(run_cli, write_file):
    trees = NAMES[CLASSES].astype(object)
    trees[::7], sizes = "?", np.where(np.arange(120) % 5, POINTS[:, 0], np.nan)
    labels = np.where((CLASSES == 1) ^ (POINTS[:, 0] > 0), "yes", "no")

    def write_table(name):
        rows = [("size", "value", "y"), *zip(sizes, trees, labels, strict=True)]
        return write_file("".join("{},{},{}\n".format(*row) for row in rows), name)

    options = "--missing", "mean", "--scale", "range", "--model", "m.npz"
    assert run_cli("fit", write_table("train.csv"), *options).status == 0
    trees[1::7] = "fir"
    expected = [
        *csv.reader(run_cli("predict", "m.npz", write_table("new.csv"), "--scores").out.split())
    ][1:]
    assert run_cli("export", "m.npz", "m.onnx").status == 0
    predictions, scores = run_graph("m.onnx", {"size": sizes, "value_2": trees})
    assert predictions.tolist() == [label for label, _ in expected]
    np.testing.assert_allclose(scores[:, 0], [float(score) for _, score in expected], atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel": jaxsmo.Precomputed()}, "a precomputed kernel"),
        ({"kernel": jaxsmo.Custom(lambda X, Z: X @ Z.T)}, "a custom kernel"),
        ({"labels": (datetime.date.min, datetime.date.max)}, "labels that are not text"),
        ({"vectors": scipy.sparse.csr_array((50, 2**24))}, "over 2 GB"),
    ],
)
def test_unsupported_model_is_rejected(model, change, message):
    with pytest.raises(jaxsmo.InputError, match=message):
        write_onnx(dataclasses.replace(model, **change), io.BytesIO())


def test_missing_onnx_error_names_the_extra(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(jaxsmo.InputError, match=r"jaxsmo\[onnx\]"):
        write_onnx(model, io.BytesIO())


def test_cell_normalisation_matches_predict(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    frame = pd.DataFrame({"job": ["Private"] * 5 + ["State", "Own"], "x": [0.0] * 6 + [1]})
    model = fit(frame, list("aaaaabb"), svm=CSVC(10), missing="mean")
    cells = ["n/a", "Null", " Private", "pRIVATE  ", "'State'", "NA", "own", "Private"]
    session = runtime.InferenceSession(jaxsmo.save(model, tmp_path / "m.onnx"))
    scores = session.run(["scores"], {"job": np.array(cells, object), "x": np.zeros(8)})[0]
    np.testing.assert_allclose(
        scores, model.pair_scores(pd.DataFrame({"job": cells, "x": 0.0})), atol=1e-5
    )
    for labels, expected in (["a", "b"], ""), ([3, 4], np.iinfo(np.int64).min):
        session = runtime.InferenceSession(
            jaxsmo.save(fit([[0.0], [1.0]], labels), tmp_path / "m.onnx")
        )
        predicted = session.run(["label"], {"X": np.array([[np.nan], [0], [np.inf]])})[0]
        assert predicted.tolist() == [expected, labels[0], expected]
