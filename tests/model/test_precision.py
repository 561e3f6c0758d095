"""Predicted labels equal those computed in float64 from exact distances."""

import dataclasses

import jax
import numpy as np
import pytest
import scipy.sparse

import jaxsmo
from jaxsmo import CSVC, RBF, SMO, InputError, NuSVC, Polynomial, fit, train
from jaxsmo.problems.multiclass import predict_class_indices
from tests.support.datasets import CANCER_X, CANCER_Y, make_blobs, make_samples
from tests.support.oracle import compute_kernel_matrix


def compute_exact_scores(model, Z):
    vectors = scipy.sparse.csr_array(model.vectors).toarray()
    coefs = scipy.sparse.csr_array(model.machine_coefs()).toarray()
    return compute_kernel_matrix(model.kernel, Z, vectors) @ coefs.T + model.biases


def assert_labels_are_exact(model, Z):
    """Compare with float64 labels, for dense and sparse input and several batch sizes."""
    expected = compute_exact_scores(model, Z)[:, 0] > 0
    for rows in (Z, scipy.sparse.csr_array(Z), Z[:1], Z[:40]):
        np.testing.assert_array_equal(model.decision_function(rows) > 0, expected[: rows.shape[0]])


@pytest.mark.parametrize("row_count", [300, 1400])
@pytest.mark.parametrize("trainer", [fit, train])
def test_distances_are_not_lost_to_cancellation(row_count, trainer):
    X, y = (
        1.7e12 + 3e10 * np.random.default_rng(0).random((row_count, 1)),
        np.arange(row_count) % 2 * 2 - 1,
    )
    X = np.unique(X.astype(np.float32), axis=0)
    model = trainer(X, y[: len(X)], svm=CSVC(10.0), kernel=RBF(1.0))
    assert model.converged
    np.testing.assert_allclose(model.decision_function(X), y[: len(X)], atol=2e-3)


def test_sparse_fit_with_large_offset_predicts_dense_rows():
    X, y = make_samples(400)
    model = fit(scipy.sparse.csr_array(X + 1.7e9), y, kernel=RBF(0.3))
    assert_labels_are_exact(model, X + 1.7e9)
    assert (model.predict(X + 1.7e9) == fit(X, y, kernel=RBF(0.3)).predict(X)).mean() > 0.995


def test_wide_sparse_rows_with_large_offset():
    X, y = make_samples(600)
    word_features = scipy.sparse.random_array((600, 4000), density=1e-3, format="csr", rng=0)
    near, far = (scipy.sparse.hstack([X + offset, word_features], "csr") for offset in (0, 1.7e9))
    expected = fit(near, y, kernel=RBF(0.3)).decision_function(near[:50])
    np.testing.assert_allclose(
        fit(far, y, kernel=RBF(0.3)).decision_function(far[:50]), expected, atol=5e-3
    )


@pytest.mark.parametrize("row_count", [400, 2400])
def test_distant_clusters_with_small_C(row_count):
    X, y = make_samples(row_count)
    X[::2] += 1e4
    assert_labels_are_exact(fit(X, y, svm=CSVC(1e-4), kernel=RBF(0.5)), X)


def test_unconverged_model_matches_float64_labels():
    assert_labels_are_exact(
        fit(CANCER_X, CANCER_Y, svm=NuSVC(0.05), solver=SMO(max_steps=2e4), warn=False), CANCER_X
    )


@pytest.mark.parametrize("seed", range(6))
def test_boundary_rows_match_float64_labels(seed):
    X, y = make_blobs(1400, 2 + seed % 2, seed=seed)
    model = fit(
        X, y, svm=CSVC(10.0**seed / 100), kernel=[RBF(0.2), Polynomial(2, 0.1, 1)][seed // 2 % 2]
    )
    low, high = X[y == 0][:200], X[y == 1][:200]
    for _ in range(26):
        middle = (low + high) / 2
        is_positive = compute_exact_scores(model, middle)[:, :1] > 0
        low, high = np.where(is_positive, low, middle), np.where(is_positive, middle, high)
    expected = predict_class_indices(compute_exact_scores(model, middle), "ovo")
    np.testing.assert_array_equal(model.predict(middle), expected)


@pytest.mark.parametrize("huge", [-3.4e38, 1e300])
def test_huge_value_is_an_outlier_in_any_batch(huge):
    X, _ = make_samples(1400)
    model, Z = fit(X, svm=jaxsmo.OneClass(0.1)), X.copy()
    Z[0, 1] = huge
    for count in (1, 64, 1400):
        assert model.decision_function(Z[:count])[0] == pytest.approx(model.bias)
    if abs(huge) < 1e39:
        traced = train(X[:100], svm=jaxsmo.OneClass(0.1))
        assert traced.decision_function(Z[:64])[0] == pytest.approx(float(traced.bias))


def test_kernel_overflow_error_names_the_row():
    X, y = make_samples(50)
    with pytest.raises(InputError, match="row 1 .*overflow"):
        fit(X, y, kernel=Polynomial()).predict([[0, 0, 0, 0], [1e200, 0, 0, 0]])


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_jit_rejects_features_beyond_float32_precision(scale):
    X, y = make_samples(300)
    X[:, 0] += 1.7e9
    model = fit(X, y, scale=scale, kernel=RBF(0.3))
    with pytest.raises(InputError, match="float32 .* feature 0"):
        jax.jit(model.predict)(X)
    assert np.isnan(jax.jit(lambda model, Z: model.decision_function(Z))(model, X)).all()
    with jax.enable_x64(True):
        np.testing.assert_array_equal(jax.jit(model.predict)(X), model.predict(X))


@pytest.mark.parametrize("class_count", [2, 3, 16])
def test_cancellation_in_partial_sums_changes_no_label(class_count):
    """With vectors sorted by label and a small gamma, partial sums far exceed the scores."""
    X, y = make_blobs(60, class_count)
    model, vectors_per_class = fit(X, y, kernel=RBF(0.001)), 16_000 // class_count
    rng, vector_classes = np.random.default_rng(0), np.arange(class_count).repeat(vectors_per_class)
    coefs = np.where(np.arange(class_count - 1)[:, None] < vector_classes, 3.0, -3.0)
    model = dataclasses.replace(
        model,
        vectors=rng.normal(size=(len(vector_classes), 4)),
        coefs=coefs,
        vector_classes=None if class_count == 2 else vector_classes,
        support=np.arange(len(vector_classes)),
        precision="float32",
    )
    Z = 0.02 * rng.normal(size=(300, 4))
    model = dataclasses.replace(
        model, biases=model.biases - compute_exact_scores(model, Z).mean(axis=0)
    )
    expected = predict_class_indices(compute_exact_scores(model, Z), "ovo")
    assert len(set(expected)) > 1
    np.testing.assert_array_equal(model.predict(Z), expected)
    if class_count == 3:
        np.testing.assert_array_equal(jax.jit(model.predict)(Z), expected)
