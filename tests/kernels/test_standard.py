"""The built-in kernels."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel
from sklearn.svm import SVC

import jaxsmo
from jaxsmo import CSVC, RBF, fit
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import build_libsvm_estimator, compute_kernel_matrix


@pytest.mark.parametrize("row_count", [100, 1400])
@pytest.mark.parametrize(
    ("kernel_class", "sklearn_kernel"),
    [(jaxsmo.Laplacian, laplacian_kernel), (jaxsmo.ChiSquared, chi2_kernel)],
)
def test_laplacian_and_chi_squared_match_sklearn(kernel_class, sklearn_kernel, row_count, tmp_path):
    X, y = make_blobs(row_count + 50, 2)
    (X, Z), y = np.split(np.maximum(X + 1, 0), [row_count]), y[:row_count]
    expected = SVC(kernel="precomputed", tol=1e-6).fit(sklearn_kernel(X, gamma=0.4), y)
    jaxsmo.save(fit(X, y, kernel=kernel_class(0.4)), tmp_path / "model")
    scores = jaxsmo.load(tmp_path / "model").decision_function(Z)
    np.testing.assert_allclose(
        scores, expected.decision_function(sklearn_kernel(Z, X, gamma=0.4)), atol=5e-3
    )


def test_default_gamma_kernel_is_callable():
    X, _ = make_samples(9)
    np.testing.assert_allclose(
        RBF()(X, X), compute_kernel_matrix(RBF(1 / (4 * X.var())), X, X), atol=1e-6
    )


@pytest.mark.parametrize("row_count", [100, 1400])
def test_per_feature_gamma_is_fitted_and_saved(row_count, tmp_path):
    (X, y), gamma = make_samples(row_count), np.array([0.5, 0.1, 0.0, 1.0])
    expected = (
        build_libsvm_estimator(CSVC(), RBF(1.0))
        .fit(X * gamma**0.5, y)
        .decision_function(X * gamma**0.5)
    )
    jaxsmo.save(fit(X, y, kernel=RBF(gamma)), tmp_path / "model")
    np.testing.assert_allclose(
        jaxsmo.load(tmp_path / "model").decision_function(X), expected, atol=5e-3
    )
    with pytest.raises(jaxsmo.InputError, match="a gamma for each feature"):
        jaxsmo.save(jaxsmo.load(tmp_path / "model"), tmp_path / "exported", "libsvm")
    with pytest.raises(jaxsmo.InputError, match="4 features.*3"):
        fit(X, y, kernel=RBF(gamma[:3]))
