"""Assigning rows to folds, for cross-validation and for calibration."""

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """One fold. A splitter's may leave rows out of both sides, or take some twice."""

    held: np.ndarray  # rows
    training: np.ndarray | None = None  # rows; None for all the others

    def count_copies(self, row_count: int) -> np.ndarray:
        """How many times it trains on each row."""
        if self.training is None:
            return 1 - np.bincount(self.held, minlength=row_count)
        return np.bincount(self.training, minlength=row_count)


def assign_stratified_folds(
    y: np.ndarray, weights: np.ndarray, fold_count: int, random: np.random.Generator
) -> np.ndarray:
    """Each row's fold. Rows with weight are shuffled, sorted by y, and assigned in turn."""
    order = random.permutation(np.flatnonzero(weights))
    order = order[np.lexsort(np.atleast_2d(y[order].T))]
    folds = np.zeros(len(y), int)
    folds[order] = np.arange(len(order)) % fold_count
    return folds


def assign_grouped_folds(
    groups: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    fold_count: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Each row's fold, with no group split, and with each class spread as evenly as that allows.

    Groups are sorted by their largest fraction of a class, descending. Each is assigned to the
    fold with the fewest rows of its classes.
    """
    fractions = np.zeros((groups.max() + 1, classes.max() + 1))
    np.add.at(fractions, (groups, classes), weights > 0)
    sizes, fractions = fractions.sum(axis=1), fractions / np.maximum(fractions.sum(axis=0), 1)
    order = random.permutation(len(fractions))
    folds, totals, fold_sizes = (
        np.zeros(len(fractions), int),
        np.zeros((fold_count, fractions.shape[1])),
        np.zeros(fold_count),
    )
    for group in order[np.argsort(-fractions[order].max(axis=1), kind="stable")]:
        fold = folds[group] = np.lexsort((fold_sizes, (totals @ fractions[group]).round(12)))[0]
        totals[fold] += fractions[group]
        fold_sizes[fold] += sizes[group]
    return folds[groups]
