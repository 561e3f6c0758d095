"""Nyström features: φ(x) = K(x, landmarks) W, whose inner products approximate the kernel."""

from typing import Any

import numpy as np

from jaxsmo.kernels.blocks import BlockOperator

# Eigenvalues below this fraction of the greatest are dropped. They would add next to nothing to
# the kernel, and need huge coefficients that cancel.
MIN_EIGENVALUE_RATIO = 1e-9


def compute_whitening(K: np.ndarray) -> np.ndarray:
    """The W for which Wᵀ K W is the identity on the eigenvectors that are kept."""
    values, vectors = np.linalg.eigh(np.nan_to_num(K))
    is_kept = values > MIN_EIGENVALUE_RATIO * np.abs(values).max()
    return vectors * np.where(is_kept, values, np.inf) ** -0.5


class NystroemMatrix:
    """The features of `operator`'s targets at `rows`, computed whenever some are read."""

    def __init__(self, operator: BlockOperator, whitening: np.ndarray, rows: np.ndarray) -> None:
        self._operator, self._whitening, self._rows = operator, whitening, rows
        self.shape = len(rows), len(whitening)

    def __getitem__(self, indices: Any) -> np.ndarray:
        columns = self._operator.select_columns(self._rows[indices])
        return columns.compute_matrix(range(self.shape[1])).T @ self._whitening

    def select(self, indices: np.ndarray) -> "NystroemMatrix":
        """Some of the rows, still computed on demand."""
        return NystroemMatrix(self._operator, self._whitening, self._rows[indices])

    def store(self) -> np.ndarray:
        """All the features, rounded to float32."""
        features = np.empty(self.shape, np.float32)
        for start in range(0, len(features), step := 4096):
            features[start : start + step] = self[start : start + step]
        return features
