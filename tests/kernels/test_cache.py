"""Stored, cached and recomputed kernel rows."""

import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from jaxsmo import CSVC, RBF, SMO, fit
from jaxsmo.kernels import cache
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import build_libsvm_estimator, compute_kkt_gap


@pytest.mark.parametrize(
    "memory", [0, 2**24, 2**30], ids=["recomputed", "partly cached", "fully cached"]
)
def test_cached_and_recomputed_rows_reach_the_optimum(memory):
    X, y = make_samples(3500, 240)
    model = fit(X, y, svm=CSVC(20), solver=SMO(memory=memory))
    assert model.converged and compute_kkt_gap(model, X, y) <= 2e-3


@pytest.mark.parametrize("memory", [7 * 2**20, 20 * 2**20], ids=["partly cached", "fully cached"])
def test_cached_sparse_rows_match_libsvm(memory):
    X = scipy.sparse.random_array((2100, 9000), density=0.012, format="csr", rng=0)
    y = np.sign(X @ np.random.default_rng(0).normal(size=9000))
    model = fit(X, y, svm=CSVC(5), solver=SMO(memory=memory))
    K = rbf_kernel(X, gamma=model.kernel.gamma)
    expected = SVC(C=5, kernel="precomputed", tol=1e-5).fit(K, y).decision_function(K)
    assert model.converged
    np.testing.assert_allclose(model.decision_function(X), expected, atol=5e-3)


def test_cheap_kernel_is_cached_only_in_long_solves(monkeypatch):
    allocated, create_cache = [], cache.RowCache
    monkeypatch.setattr(cache, "RowCache", lambda *a: allocated.append(a) or create_cache(*a))
    X, y = make_samples(5000, 24)
    for C, is_cached in (0.1, False), (300, True):
        allocated.clear()
        model = fit(X, y, svm=CSVC(C))
        assert model.converged and compute_kkt_gap(model, X, y) <= 2e-3
        assert bool(allocated) == is_cached or jax.default_backend() != "cpu"


@pytest.mark.parametrize("rows_per_class", [4, 20])
def test_many_classes_of_few_wide_rows_share_one_stored_matrix(rows_per_class):
    X, y = make_blobs(40 * rows_per_class, 40, 400)
    model, expected = (
        fit(X, y),
        build_libsvm_estimator(CSVC(), RBF()).set_params(decision_function_shape="ovo"),
    )
    Z = X[:50] + np.random.default_rng(1).normal(0, 3, (50, 400))
    scores = expected.fit(X, y).decision_function(Z)
    np.testing.assert_allclose(model.pair_scores(Z), -scores, atol=5e-3)
    assert model.converged and (model.predict(X) == y).all()
