"""Feature scaling, fitted on the training rows and stored with the model."""

from typing import Any, NamedTuple, Self

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.matrices import (
    Matrix,
    densify,
    find_indices,
    find_used_columns,
    is_better_dense,
    is_sparse,
    normalise_rows,
    select_columns,
)
from jaxsmo.errors import InputError

METHODS = "none", "numeric", "standard", "range", "l2"
CONSTANT_ULPS = 4  # a column whose range is at most this many ULPs is constant


def validate_method(method: str) -> str:
    """The name of a scaling method."""
    if method not in METHODS:
        raise InputError(f"scale must be one of {', '.join(METHODS)}, not {method!r}")
    return method


class Scaling(NamedTuple):
    """x ↦ (x − offset) × factor.

    Large sparse data is only multiplied, as a shift would make it dense: `offset` is then None, and
    `factor` covers just the `columns` in use. A sparse table has an offset and a factor for the
    `columns` that are quantities. Without a `factor`, each row is scaled to unit length.
    """

    offset: Any
    factor: Any
    columns: Any = None

    @classmethod
    def fit(cls, method: str, data: Dataset) -> Self | None:
        """The method "standard" gives zero mean and unit variance, and "range" gives [−1, 1].

        "numeric" is "standard", but leaves columns of 0 and 1 alone: standardised, a rare category
        would outweigh every other column.
        """
        if validate_method(method) == "none":
            return None
        if method == "l2":
            return cls(None, None)
        if data.quantities is None:
            return cls._fit_columns(method, data.X, data.weights)
        if not len(data.quantities):
            return None
        quantities = select_columns(data.X, data.quantities).toarray()
        return cls._fit_columns(method, quantities, data.weights)._replace(columns=data.quantities)

    @classmethod
    def _fit_columns(cls, method: str, X: Matrix, weights: np.ndarray) -> Self:
        columns = find_used_columns(X) if is_sparse(X) and not is_better_dense(X) else None
        X = densify(X) if columns is None else select_columns(X, columns)
        resolution = CONSTANT_ULPS * np.finfo(X.dtype).eps
        X = X[weights > 0].astype(np.float64, copy=False)
        fractions = weights[weights > 0] / weights.sum()
        low, high = (densify(end(axis=0)).ravel() for end in (X.min, X.max))
        if method == "range":
            centre = (high + low) / 2
            width = (high - low) / 2 if columns is None else np.maximum(high, -low)
        else:
            centre = fractions @ X
            variance = (
                fractions @ (X - centre) ** 2 if columns is None else fractions @ X**2 - centre**2
            )
            width = np.sqrt(np.maximum(variance, 0))
        if method == "numeric":
            is_indicator = _find_indicators(X, (low == 0) & (high == 1))
            centre, width = np.where(is_indicator, 0, centre), np.where(is_indicator, 1, width)
        varies = high - low > resolution * np.maximum(abs(high), abs(low))
        factor = 1 / np.where(varies & (width > 0), width, 1)
        return cls(centre if columns is None else None, factor, columns)

    def __call__(self, X: Matrix) -> Matrix:
        """X, scaled."""
        if self.factor is None:
            return normalise_rows(X)
        if self.columns is None:
            return (densify(X) - self.offset) * self.factor
        if self.offset is not None:
            X = X - self._broadcast_offset(X)
        indices = X.indices if is_sparse(X) else np.arange(X.shape[1])
        positions = find_indices(self.columns, indices)
        factor = np.where(self.columns[positions] == indices, self.factor[positions], 1)
        if is_sparse(X):
            return type(X)((X.data * factor, X.indices, X.indptr), X.shape)
        return X * factor

    def invert(self, X: Matrix) -> Matrix:
        """Scaled rows in their original units."""
        if self.factor is None:
            return X
        offset = None if self.offset is None else -self.offset * self.factor
        if self.columns is not None:
            return self._replace(offset=offset, factor=1 / self.factor)(X)
        return X / self.factor + self.offset

    def _broadcast_offset(self, X: Matrix) -> Matrix:
        """The offset of each of X's features, in a form that can be subtracted from X."""
        offset = np.zeros((1, X.shape[1]))
        offset[:, self.columns] = self.offset
        return type(X)(np.ones((X.shape[0], 1))) @ type(X)(offset) if is_sparse(X) else offset


def _find_indicators(X: Matrix, candidates: np.ndarray) -> np.ndarray:
    """Which of the columns that span [0, 1] hold just 0, 1 and an imputed mean."""
    if is_sparse(X):
        return candidates & ((X == 1).sum(axis=0) == (X != 0).sum(axis=0))
    is_indicator, rest = candidates.copy(), X[:, candidates] % 1
    is_indicator[candidates] = ((rest == 0) | (rest == rest.max(axis=0))).all(axis=0)
    return is_indicator
