"""Kernel functions, subclasses and precomputed matrices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

import jaxsmo
from jaxsmo import CSVC, RBF, InputError, Linear, fit
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import build_libsvm_estimator, compute_kernel_matrix


@pytest.mark.parametrize("row_count", [100, 1500])
def test_kernel_functions_and_matrices_match_libsvm(row_count):
    (X, y), kernel = make_blobs(row_count, 3), RBF(0.3)
    expected = (
        -build_libsvm_estimator(CSVC(), kernel, decision_function_shape="ovo")
        .fit(X, y)
        .decision_function(X)
    )
    K = compute_kernel_matrix(kernel, X, X)
    function = jaxsmo.Custom(
        lambda A, B, gamma: jnp.exp(-gamma * ((A[:, None] - B) ** 2).sum(axis=-1)), 0.3
    )
    np.testing.assert_allclose(fit(X, y, kernel=function).pair_scores(X), expected, atol=5e-3)
    np.testing.assert_allclose(
        fit(K, y, kernel=jaxsmo.Precomputed()).pair_scores(K), expected, atol=5e-3
    )


@pytest.mark.parametrize("row_count", [4, 1000])
@pytest.mark.parametrize("trainer", [fit, jaxsmo.train])
def test_padding_rows_are_not_passed_to_user_kernel(trainer, row_count):
    def compute_cosine(A, B):
        return (A / jnp.linalg.norm(A, axis=1)[:, None]) @ (
            B / jnp.linalg.norm(B, axis=1)[:, None]
        ).T

    X, y = make_samples(row_count, 8)
    if row_count == 4:
        X, y = np.array([[1.0, 0], [2, 1], [0, 1], [1, 2]]), np.array([1, 1, -1, -1])
    unit = X / np.linalg.norm(X, axis=1)[:, None]
    expected = build_libsvm_estimator(CSVC(), Linear()).fit(unit, y).decision_function(unit)
    np.testing.assert_allclose(
        trainer(X, y, kernel=compute_cosine).decision_function(X), expected, atol=0.01
    )
    if trainer is fit:
        X[2] = 0
        with pytest.raises(InputError, match="not numbers"):
            fit(X, y, kernel=compute_cosine)


def test_batch_dependent_kernel_is_not_tiled():
    from jaxsmo.sklearn import SVC

    def compute_kernel(A, B):
        return (A @ B.T / (B.shape[1] * B.var()) + 1) ** 2

    X, y = make_samples(60)
    expected = (
        type(build_libsvm_estimator(CSVC(), Linear()))(kernel=compute_kernel)
        .fit(X, y)
        .decision_function(X)
    )
    np.testing.assert_allclose(
        SVC(kernel=compute_kernel).fit(X, y).decision_function(X), expected, atol=0.01
    )
    with pytest.raises(InputError, match="other rows.*Precomputed"):
        fit(X, y, kernel=compute_kernel)


def test_kernel_subclass_works_in_tune_and_train():
    class Cauchy(jaxsmo.Kernel):
        width: float = 1.0

        def matrix(self, X, Z):
            return 1 / (1 + ((X[:, None] - Z[None]) ** 2).sum(axis=-1) / self.width**2)

    X, y = make_samples(300)
    K = 1 / (1 + cdist(X, X, "sqeuclidean") / 4)
    expected = SVC(kernel="precomputed", tol=1e-6).fit(K, y).decision_function(K)
    search = jaxsmo.tune(X, y, {"C": [1], "width": [0.01, 2]}, kernel=Cauchy(), folds=2)
    for model in (search.model, jax.jit(jaxsmo.train)(X, y, kernel=Cauchy(2.0))):
        np.testing.assert_allclose(model.decision_function(X), expected, atol=5e-3)
