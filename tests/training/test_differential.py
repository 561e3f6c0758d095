"""Random problems of every kind against LIBSVM, scored on new rows."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.multiclass import OneVsRestClassifier

import jaxsmo
from jaxsmo import CSVC, RBF, Linear, Polynomial, fit, train
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import (
    build_libsvm_estimator,
    compute_kernel_matrix,
    compute_libsvm_scores,
)
from tests.support.settings import FORMULATIONS


def compute_gaussian(A, B, gamma):
    return jnp.exp(-gamma * ((A[:, None] - B) ** 2).sum(axis=-1))


@pytest.mark.parametrize("seed", range(40))
def test_scores_on_new_rows_match_libsvm(seed):
    rng = np.random.default_rng(seed)
    svm, input_format = (
        FORMULATIONS[seed % 5],
        ["dense", "sparse", "matrix", "function"][seed // 5 % 4],
    )
    row_count, class_count = rng.integers(70, 120), rng.integers(2, 6)
    X, y = (
        make_blobs(row_count + 50, class_count, seed=seed)
        if svm.task == "classification"
        else make_samples(row_count + 50, 4, seed, svm.task)
    )
    (X, Z), y, weights = np.split(X, [row_count]), y[:row_count], rng.uniform(0.8, 1.5, row_count)
    kernels = [RBF(rng.uniform(0.05, 0.6)), Polynomial(2, rng.uniform(0.05, 0.3), 1.0)]
    kernel = kernels[0 if input_format == "function" else rng.integers(2)]
    options = {"decision_function_shape": "ovo"} if svm.task == "classification" else {}
    expected = compute_libsvm_scores(
        build_libsvm_estimator(svm, kernel, **options).fit(X, y, sample_weight=weights), Z
    )
    if input_format == "sparse":
        X, Z = scipy.sparse.csr_array(X), scipy.sparse.csr_array(Z)
    elif input_format == "matrix":
        X, Z, kernel = (
            compute_kernel_matrix(kernel, X, X),
            compute_kernel_matrix(kernel, Z, X),
            jaxsmo.Precomputed(),
        )
    elif input_format == "function":
        kernel = jaxsmo.Custom(compute_gaussian, kernel.gamma)
    model = fit(X, y, svm=svm, kernel=kernel, weights=weights, solver=jaxsmo.SMO(1e-6))
    expected = expected[:, None] if expected.ndim == 1 else -expected
    np.testing.assert_allclose(model.pair_scores(Z), expected, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize(
    ("row_count", "kernel"), [(100, RBF(0.3)), (1400, RBF(0.3)), (300, Linear())], ids=str
)
def test_one_vs_rest_matches_sklearn(row_count, kernel):
    X, y = make_blobs(row_count, 4)
    expected = OneVsRestClassifier(build_libsvm_estimator(CSVC(), kernel)).fit(X, y)
    models = [fit(X, y, kernel=kernel, multiclass="ovr", probability=True)]
    if row_count == 100:
        models.append(train(X, y, kernel=kernel, n_classes=4, multiclass="ovr"))
    for model in models:
        np.testing.assert_allclose(
            model.decision_function(X), expected.decision_function(X), atol=0.02
        )
        assert np.mean(model.predict(X) == expected.predict(X)) > 0.995
    np.testing.assert_allclose(models[0].predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("trainer", [fit, train])
def test_multilabel_matches_sklearn(trainer):
    X, _ = make_samples(120)
    Y = (X[:, :3] + X[:, 3:] ** 2 > 1).astype(int)
    expected = OneVsRestClassifier(build_libsvm_estimator(CSVC(), RBF())).fit(X, Y)
    model = trainer(X, Y)
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=5e-3)
    assert (model.predict(X) == expected.predict(X)).all()
