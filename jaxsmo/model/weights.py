"""A linear model that holds only w: each machine's one vector, with a coefficient of 1."""

import dataclasses
from typing import Any

import numpy as np

from jaxsmo.data.matrices import Matrix, densify, is_sparse
from jaxsmo.errors import InputError
from jaxsmo.kernels.standard import Linear
from jaxsmo.model.fitted import FittedModel

MAX_KEPT_BYTES = 2**20  # of support vectors that a linear model keeps by default


def build_weight_fields(w: Matrix, support_count: int | None = None) -> dict[str, Any]:
    """The fields of a `FittedModel` that hold this w, in whichever form is smaller.

    `support_count` is the number of support vectors that w was summed from, if that is known.
    """
    if is_sparse(w) and _count_bytes(w) >= 8 * w.shape[0] * w.shape[1]:
        w = densify(w)
    return {
        "vectors": w,
        "vector_classes": None,
        "coefs": np.eye(w.shape[0]),
        "support": np.zeros(w.shape[0], int),
        "reduced": "weights",
        "support_count": None if support_count is None else int(support_count),
    }


def drop_vectors(model: FittedModel) -> FittedModel:
    """The model without its support vectors. It predicts the same."""
    if not isinstance(model.kernel, Linear):
        name = type(model.kernel).__name__
        raise InputError(f"only a linear model can do without its vectors, and this one is {name}")
    w = model.weight_matrix
    w = type(model.vectors)(w) if is_sparse(model.vectors) else w  # it may be the smaller form
    return dataclasses.replace(model, **build_weight_fields(w, model.n_support))


def drop_large_vectors(model: FittedModel) -> FittedModel:
    """A linear model with only w, unless its support vectors cost little. Any other stays."""
    size = _count_bytes(model.vectors) + _count_bytes(model.coefs)
    identity_bytes = 8 * len(model.biases) ** 2
    if not isinstance(model.kernel, Linear) or size <= max(MAX_KEPT_BYTES, identity_bytes):
        return model
    reduced = drop_vectors(model)
    return reduced if _count_bytes(reduced.vectors) + identity_bytes < size else model


def _count_bytes(X: Matrix) -> int:
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if is_sparse(X) else X.nbytes
