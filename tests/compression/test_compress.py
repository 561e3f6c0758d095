"""`compress`: reducing a fitted model's vector count."""

import dataclasses
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import precision_recall_fscore_support

import jaxsmo
from jaxsmo import compress
from tests.support.environment import DATA_DIRECTORY
from tests.support.landmarks import (
    CLASSES,
    KERNEL,
    POINTS,
    TARGETS,
    TASKS,
    VECTOR_COUNT,
    X,
    Z,
    fit_exact,
    fit_landmarks,
    y,
)
from tests.support.oracle import build_libsvm_estimator
from tests.support.settings import get_type_name


def make_wide_sparse_rows():
    """Four informative features followed by 50,000 sparse noise features."""
    rare = scipy.sparse.random_array((500, 50_000), density=1e-4, rng=0)
    return scipy.sparse.hstack([X, 0.1 * rare], format="csr")


@pytest.mark.parametrize("svm", TASKS, ids=get_type_name)
def test_compressed_model_agrees_with_libsvm(svm):
    targets = TARGETS if svm.task == "regression" else y
    compressed, reported, held_out = compress(
        fit_exact(X, targets, svm=svm), X, vectors=VECTOR_COUNT
    )
    assert (compressed.vectors.shape, compressed.reduced, held_out) == (
        (VECTOR_COUNT, 4),
        "compressed",
        50,
    )
    assert not compressed.converged
    expected, actual = (
        build_libsvm_estimator(svm, KERNEL).fit(X, targets).predict(Z),
        compressed.predict(Z),
    )
    if svm.task == "regression":
        agreement = 1 - np.sqrt(np.mean((actual - expected) ** 2)) / expected.std()
    else:
        agreement = np.mean(actual == expected)
    assert agreement > 0.9 and reported == pytest.approx(agreement, abs=0.05)


def test_compressing_keeps_labels_scaling_and_probabilities(tmp_path):
    rows, labels = 1e3 + 50 * POINTS, np.array(list("abcd"))[CLASSES]
    full = fit_exact(rows, labels, scale="standard", probability=True)
    jaxsmo.save(compress(full, rows, vectors=VECTOR_COUNT).model, tmp_path / "small")
    compressed = jaxsmo.load(tmp_path / "small")
    assert compressed.coefs.shape == (6, VECTOR_COUNT) and compressed.reduced == "compressed"
    assert np.mean(compressed.predict(rows) == full.predict(rows)) > 0.98
    assert abs(compressed.predict_proba(rows) - full.predict_proba(rows)).mean() < 0.01


def test_held_out_rows_do_not_affect_compression():
    full = fit_exact()
    first = compress(full, X, vectors=VECTOR_COUNT).model
    held_out_indices = np.random.default_rng([0, 0, 0]).choice(500, 500, False)[:50]
    changed = X.copy()
    changed[held_out_indices] *= 2
    np.testing.assert_array_equal(
        compress(full, changed, vectors=VECTOR_COUNT).model.coefs, first.coefs
    )


def test_disagreement_bound_selects_vector_count():
    full = fit_exact()
    compressed = compress(full, Z, disagreement=0.05).model
    assert (
        len(compressed.vectors) <= 16 and np.mean(compressed.predict(X) != full.predict(X)) < 0.05
    )
    with pytest.warns(UserWarning, match="not compressed: vectors=500"):
        unchanged, agreement, _ = compress(full, X, vectors=500)
    assert (unchanged.n_support, unchanged.reduced, agreement) == (full.n_support, None, 1)


def test_disagreement_bound_holds_for_a_rare_class(monkeypatch):
    monkeypatch.setattr("jaxsmo.compression.distillation.MAX_STEP_COUNT", 0)  # skip gradient steps
    rng = np.random.default_rng(0)
    rows, new_rows = rng.normal(size=(6000, 8)), rng.normal(size=(100_000, 8))
    full = jaxsmo.fit(rows, abs(rows[:, :4]).max(axis=1) > 3.3, svm=jaxsmo.CSVC(10))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        result = compress(full, rows, disagreement=0.01)
    assert result.agreement >= 0.99 and result.class_agreement == {False: 1, True: 1}
    assert result.model.predict(rows[full.predict(rows)]).all()
    assert result.model.predict(new_rows[full.predict(new_rows)]).mean() > 0.95


@pytest.mark.parametrize(
    ("labels", "svm"),
    [
        (CLASSES, jaxsmo.CSVC()),
        (np.stack([CLASSES > 1, CLASSES == 0], axis=1), jaxsmo.CSVC()),
        (None, jaxsmo.OneClass(0.3)),
    ],
    ids=["multiclass", "multilabel", "one-class"],
)
def test_class_agreement_is_the_lower_of_recall_and_precision(labels, svm):
    full = fit_exact(POINTS, labels, svm=svm)
    result = compress(full, scipy.sparse.csr_array(POINTS), disagreement=0.2)
    precision, recall, *_ = precision_recall_fscore_support(
        full.predict(POINTS), result.model.predict(POINTS), average=None
    )
    assert tuple(result.class_agreement) == (full.labels or (-1, 1))
    np.testing.assert_allclose([*result.class_agreement.values()], np.minimum(precision, recall))
    assert result.model.reduced == "compressed" and min(result.class_agreement.values()) >= 0.8
    assert pickle.loads(pickle.dumps(result)).class_agreement == result.class_agreement


def test_compress_command_reports_class_agreement_and_no_reduction(run_cli):
    np.savez("data.npz", X=X, y=y)
    jaxsmo.save(fit_exact(), "classifier.npz")
    command = "compress", "classifier.npz", "data.npz", "--vectors", VECTOR_COUNT
    report = run_cli(*command, "--json").json
    assert report["compressed"] and [row["label"] for row in report["class_agreement"]] == [-1, 1]
    assert "agreement for each class, on all 500 rows" in run_cli(*command).out

    jaxsmo.save(
        fit_exact(X[:16], TARGETS[:16], svm=jaxsmo.SVR(), kernel=jaxsmo.RBF(2.0)), "svr.npz"
    )
    cli_result = run_cli("compress", "svr.npz", "data.npz", "--disagreement", 0.0001, "--json")
    assert cli_result.json["compressed"] is False and cli_result.json["class_agreement"] == []
    assert "warning: not compressed: no smaller model meets disagreement=0.0001" in cli_result.err


def test_chi_squared_vectors_stay_non_negative():
    rows = np.maximum(X, 0)
    full = fit_exact(rows, kernel=jaxsmo.ChiSquared(0.3))
    compressed, agreement, _ = compress(full, rows, vectors=VECTOR_COUNT)
    assert compressed.vectors.min() >= 0 and agreement > 0.9


def test_sparse_rows_give_sparse_vectors():
    rows = make_wide_sparse_rows()
    compressed, full = fit_landmarks(rows), fit_exact()  # the rare features hardly change it
    full = dataclasses.replace(full, vectors=rows[full.support])
    assert scipy.sparse.issparse(compressed.vectors) and compressed.vectors.shape[0] == VECTOR_COUNT
    assert np.mean(compressed.predict(rows) == full.predict(rows)) > 0.9
    smaller, agreement, _ = compress(full, rows, vectors=VECTOR_COUNT)
    assert smaller.vectors.shape[0] == VECTOR_COUNT and agreement > 0.85


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (X, {}, "either vectors"),
        (X, {"vectors": 5, "disagreement": 0.1}, "either vectors"),
        (X, {"vectors": 2.5}, "vectors must be a whole number"),
        (X, {"disagreement": 0}, "disagreement must be above 0"),
        (X[:9], {"vectors": 5}, "at least 10 rows"),
        (X[:, :3], {"vectors": 5}, "takes 4 features"),
    ],
)
def test_invalid_compress_arguments_are_rejected(rows, settings, message):
    with pytest.raises(jaxsmo.InputError, match=message):
        compress(fit_exact(), rows, **settings)


def test_max_vectors_option_and_compress_command(run_cli):
    data = DATA_DIRECTORY / "iris-versicolor.txt"
    assert "yes (landmarks)" in run_cli("fit", data, "--max-vectors", VECTOR_COUNT).out
    assert run_cli("fit", data, "--model", "full").status == 0
    run_cli("compress", "full", data).assert_error("--vectors")
    run_cli("compress", "full", data, "--vectors", 8, "--model", "full").assert_error("full")
    report = run_cli(
        "compress", "full", data, "--vectors", VECTOR_COUNT, "--model", "small", "--json"
    ).json
    assert (report["vectors"], report["held_out"]) == (VECTOR_COUNT, 15) and report[
        "agreement"
    ] > 0.9
    assert "yes (compressed)" in run_cli("inspect", "small").out
    run_cli("fit", data, "--resume", "small").assert_error("not training rows")
