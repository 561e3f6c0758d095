"""Equal rows as one weighted row.

That makes the problem smaller. It also puts the rows in an order that depends only on their
values, so a shuffled file, or a weight of k in place of k copies, gives the very same model.
"""

import dataclasses
import functools
from typing import Self

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.matrices import (
    Matrix,
    find_used_columns,
    is_sparse,
    iterate_row_batches,
    select_columns,
)


@dataclasses.dataclass(frozen=True)
class Merger:
    """A map from the rows given to the rows solved for."""

    representatives: np.ndarray  # (m,) for each merged row, the index of one of its given rows
    merged_indices: np.ndarray  # (n,) for each given row, its merged row; m for a row left out

    @classmethod
    def build_identity(cls, row_count: int) -> Self:
        """The map that merges no rows."""
        return cls(np.arange(row_count), np.arange(row_count))

    @classmethod
    def from_dataset(cls, data: Dataset) -> Self:
        """Merge rows with equal features and target, and leave out those of zero weight."""
        X, y = data.X, data.y
        if y.ndim == 2:
            y = np.unique(y, axis=0, return_inverse=True)[1]  # a number for each set of labels
        rows = np.flatnonzero(data.weights)
        if is_sparse(X) and X.shape[1] > X.nnz:
            X = select_columns(X, find_used_columns(X))
        direction = _draw_direction(X.shape[1] + 1)
        # Not BLAS, which may round two equal rows differently.
        fingerprints = X @ direction[1:] if is_sparse(X) else np.einsum("ij,j->i", X, direction[1:])
        fingerprints += y * direction[0]
        rows = rows[np.argsort(fingerprints[rows])]
        collisions = np.flatnonzero(fingerprints[rows[1:]] == fingerprints[rows[:-1]])
        above, below = rows[collisions], rows[collisions + 1]
        is_new = np.ones(len(rows), bool)
        is_new[collisions + 1] = (y[above] != y[below]) | _find_unequal(X, above, below)

        # Shuffled, any range of rows is a random sample. A class's rows then go together.
        representatives = rows[is_new]
        order = np.random.default_rng(0).permutation(len(representatives))
        if data.y.ndim == 1 and data.classes is not None and len(data.classes) > 2:
            order = order[np.argsort(y[representatives[order]].astype(np.int16), kind="stable")]
        positions = np.empty_like(order)
        positions[order] = np.arange(len(order))
        merged = np.full(len(y), len(representatives))
        merged[rows] = positions[np.cumsum(is_new) - 1]
        return cls(representatives[order], merged)

    def sum_values(self, values: np.ndarray) -> np.ndarray:
        """For each merged row, the sum of its given rows' values."""
        return np.bincount(self.merged_indices, values, len(self.representatives) + 1)[:-1]

    def distribute(
        self, coef: np.ndarray, caps: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The support rows, in order, and their shares of the merged coefficients (machines, m).

        Copies are filled one after another, each to `caps` for a unit of weight, so that few
        become support vectors.
        """
        rows = np.flatnonzero(
            np.append(coef.any(axis=0), False)[self.merged_indices] & (weights > 0)
        )
        order = np.argsort(self.merged_indices[rows], kind="stable")
        merged, weight = self.merged_indices[rows[order]], weights[rows[order]]
        is_first, is_last = (
            np.diff(merged, prepend=-1) > 0,
            np.diff(merged, append=len(self.representatives)) > 0,
        )
        before = np.cumsum(weight) - weight
        before -= np.maximum.accumulate(np.where(is_first, before, 0))
        coef, caps = coef[:, merged], caps[:, merged]
        remainder, capacity, tolerance = abs(coef) - caps * before, caps * weight, 1e-9 * abs(coef)
        # The last copy takes the rest.
        is_filled = np.where(
            is_last, abs(remainder - capacity) <= tolerance, remainder >= capacity - tolerance
        )
        shares = np.where(is_filled, capacity, np.where(remainder > tolerance, remainder, 0))
        shares = np.where(is_first & is_last, coef, np.sign(coef) * shares)[:, np.argsort(order)]
        return rows[shares.any(axis=0)], shares[:, shares.any(axis=0)]


@functools.lru_cache(maxsize=4)
def _draw_direction(count: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=count)


def _find_unequal(X: Matrix, above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Whether each row at `above` differs from its partner at `below`."""
    if is_sparse(X):
        return np.diff((X[above] != X[below]).indptr) > 0
    both = zip(iterate_row_batches(X, above), iterate_row_batches(X, below), strict=True)
    parts = ((first != second).any(axis=1) for (_, first), (_, second) in both)
    return np.concatenate([np.zeros(0, bool), *parts])
