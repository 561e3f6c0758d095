"""Wide sparse rows, whose products use an inverted index."""

import numpy as np
import pytest
import scipy.sparse

from jaxsmo import CSVC, RBF, SMO, Polynomial, fit
from jaxsmo.kernels.eager import Sources
from tests.support.oracle import build_libsvm_estimator


def make_zipf_documents(row_count, seed=0):
    """Word weights by Zipf's law, with an empty row and a long one, and labels that follow them."""
    rng = np.random.default_rng(seed)
    lengths = np.append([0, 2000], rng.integers(5, 60, row_count - 2))
    row_indices = np.repeat(np.arange(row_count), lengths).astype(np.int32)
    columns = (30_000 ** rng.random(len(row_indices))).astype(np.int32)
    values = rng.random(len(row_indices)) / lengths[row_indices] ** 0.5
    X = scipy.sparse.csr_array((values, (row_indices, columns)), (row_count, 30_000))
    scores = X @ rng.normal(size=30_000)
    return X, np.where(scores > np.median(scores), 1, -1)


def test_inverted_index_matches_dense_kernel():
    X, sources = make_zipf_documents(500)[0], np.array([0, 1, 7, 7, 499])
    operator = Sources(Polynomial(2, 1.0, 1.0), X).build_operator(np.float32)
    assert operator.sources.load(sources)[0].any() and operator.sources.get_rare(sources).nnz
    targets = np.random.default_rng(0).permutation(500)
    values = operator.select_columns(targets).compute_matrix(sources)
    np.testing.assert_allclose(values, ((X[sources] @ X[targets].T).toarray() + 1) ** 2, rtol=1e-5)


@pytest.mark.parametrize("memory", [None, 2**24, 0], ids=["stored", "cached", "recomputed"])
def test_each_storage_mode_matches_libsvm(memory):
    (X, y), kernel = make_zipf_documents(2600), RBF(0.5)
    model = fit(X[:2300], y[:2300], svm=CSVC(5.0), kernel=kernel, solver=SMO(1e-4, memory=memory))
    expected = (
        build_libsvm_estimator(CSVC(5.0), kernel).fit(X[:2300], y[:2300]).decision_function(X)
    )
    assert model.converged
    np.testing.assert_allclose(model.decision_function(X), expected, atol=3e-3)
    np.testing.assert_allclose(model.decision_function(X[:3].toarray()), expected[:3], atol=3e-3)
