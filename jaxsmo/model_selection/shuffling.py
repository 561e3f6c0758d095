"""A model's scores of some rows, with one column at a time shuffled among them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxsmo.data.matrices import Matrix, compute_squared_norms, densify, is_sparse
from jaxsmo.kernels.base import is_function_of_norms
from jaxsmo.kernels.points import find_origin
from jaxsmo.kernels.standard import Linear
from jaxsmo.model.fitted import FittedModel

MIN_INCREMENTAL_COLUMNS = 256  # from here, updating dot products beats computing them again

# From a span of features and an order of the rows to the scores; None if they cannot change.
Rescore = Callable[[slice, np.ndarray], np.ndarray | None]


def build_rescorer(model: FittedModel, X: Matrix, column_count: int) -> Rescore:
    """The fastest `Rescore` for the model and the rows X."""
    scales_rows = model.scaling and model.scaling.factor is None
    is_wide = column_count >= MIN_INCREMENTAL_COLUMNS
    if is_wide and is_function_of_norms(model.kernel) and not scales_rows:
        return _build_incremental_rescorer(model, model.scaled(X))
    return lambda span, order: _rescore_rows(model, X, span, order)


def _rescore_rows(model: FittedModel, X: Matrix, span: slice, order: np.ndarray) -> Any:
    features = X[:, span].copy()
    if not abs(features[order] - features).max():
        return None
    if is_sparse(X):
        import scipy.sparse

        parts = X[:, : span.start], features[order], X[:, span.stop :]
        return model.pair_scores(scipy.sparse.hstack(parts, "csr"))
    X[:, span] = features[order]
    scores, X[:, span] = model.pair_scores(X), features
    return scores


def _build_incremental_rescorer(model: FittedModel, Z: Matrix) -> Rescore:
    """A shuffle changes only a few terms of each dot product with a vector, or with w."""
    kernel: Any = model.kernel
    is_linear = isinstance(kernel, Linear)
    vectors = model.weight_matrix if is_linear else model.vectors
    coefs = None if is_linear else model.machine_coefs().T
    if not is_sparse(Z) and (origin := find_origin(kernel, vectors)) is not None:
        Z, vectors = Z - origin, vectors - origin
    Z, vectors = Z.astype(float), vectors.astype(float)
    products, norms = densify(Z @ vectors.T), compute_squared_norms(Z)
    vector_norms = compute_squared_norms(vectors)
    Z, vectors = (each.tocsc() if is_sparse(each) else each for each in (Z, vectors))

    def score(products: np.ndarray, norms: np.ndarray) -> np.ndarray:
        values = kernel.evaluate(products, norms[:, None], vector_norms)
        return (values if coefs is None else values @ coefs) + model.biases

    original = score(products, norms)

    def rescore(span: slice, order: np.ndarray) -> np.ndarray | None:
        old, entries = Z[:, span], vectors[:, span]
        if span.stop - span.start < MIN_INCREMENTAL_COLUMNS:
            old, entries = densify(old), densify(entries)
        change = old[order] - old
        rows = np.flatnonzero(compute_squared_norms(change))
        if not len(rows) or (is_linear and not abs(entries).max()):
            return None
        squares, scores = compute_squared_norms(old), original.copy()
        new_products = products[rows] + densify(change[rows] @ entries.T)
        scores[rows] = score(new_products, (norms + squares[order] - squares)[rows])
        return scores

    return rescore
