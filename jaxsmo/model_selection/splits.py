"""The folds of a search: which rows each trains on, and which it is scored on."""

from typing import Any, NamedTuple

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.folds import Split, assign_grouped_folds, assign_stratified_folds
from jaxsmo.errors import InputError
from jaxsmo.problems.parameters import Range

REPEAT_COUNT = Range("a whole number from 1 to 1,000", lambda n: 0 < n <= 1000, dtype_kinds="iu")


class FoldPlan(NamedTuple):
    """How to split any of the rows into folds."""

    folds: Any  # a count, "loo", each row's fold, or a scikit-learn splitter
    groups: Any = None
    times: Any = None
    repeats: int = 1

    def validate(self, row_count: int) -> "FoldPlan":
        """The plan, unless its parts conflict."""
        for name, values in ("groups", self.groups), ("time", self.times):
            if values is not None and np.shape(values) != (row_count,):
                raise InputError(f"{name} must have shape ({row_count},), not {np.shape(values)}")
        REPEAT_COUNT.check("repeats", self.repeats)
        is_count = isinstance(self.folds, int | np.integer)
        for name, is_given in ("time", self.times is not None), ("repeats", self.repeats > 1):
            if is_given and not is_count:
                raise InputError(f"{name} (--{name}) needs folds to be a number")
        if self.times is not None and (self.groups is not None or self.repeats > 1):
            other = "groups (--group)" if self.repeats == 1 else "repeats (--repeats)"
            raise InputError(f"time (--time) cannot be combined with {other}")
        return self

    @property
    def is_random(self) -> bool:
        """Whether any row may share a fold with any other."""
        return isinstance(self.folds, int | str) and self.groups is None and self.times is None

    def limit_folds(self, weights: np.ndarray, max_count: int) -> "FoldPlan":
        """Without repeats, and with at most `max_count` folds, and one for each group or row."""
        if not isinstance(self.folds, int | str):
            return self
        units = np.arange(len(weights)) if self.groups is None else np.asarray(self.groups, str)
        count = min(len(np.unique(units[weights > 0])), max_count)
        return self._replace(
            folds=count if self.folds == "loo" else min(count, self.folds), repeats=1
        )

    def build_splits(
        self, data: Dataset, strata: np.ndarray, random: np.random.Generator
    ) -> list[Split]:
        """The folds of the rows that have weight. A count of folds is stratified."""
        if self.times is not None:
            return _split_by_time(np.asarray(self.times), np.flatnonzero(data.weights), self.folds)
        if hasattr(self.folds, "get_n_splits"):
            return _apply_splitter(self.folds, data, strata, self.groups)
        present, splits = np.flatnonzero(data.weights), []
        for _ in range(self.repeats):
            indices = _assign_folds(self.folds, data, strata, self.groups, random)[present]
            splits += [Split(present[indices == k]) for k in np.unique(indices)]
        return splits


def _split_by_time(times: np.ndarray, rows: np.ndarray, fold_count: int) -> list[Split]:
    """Equal periods after a first one, each with all earlier rows. Equal times stay together."""
    times = times[rows]
    size = len(rows) // (max(fold_count, 0) + 1)
    starts = np.unique(np.sort(times)[len(rows) - size * fold_count :: size or len(rows)])
    if fold_count < 2 or len(starts) < fold_count or starts[0] == times.min():
        raise InputError(
            f"folds={fold_count} must be 2 or more, and few enough to cut the {len(rows):,} rows' "
            f"{len(np.unique(times)):,} distinct times into {fold_count + 1} periods"
        )
    periods = np.searchsorted(starts, times, "right")
    return [Split(rows[periods == k], rows[periods < k]) for k in range(1, fold_count + 1)]


def _apply_splitter(splitter: Any, data: Dataset, strata: np.ndarray, groups: Any) -> list[Split]:
    rows, is_present = np.arange(len(data.y)), data.weights > 0
    try:
        pairs = [(rows[a], rows[b]) for a, b in splitter.split(data.X, strata, groups)]
    except ValueError as error:
        raise InputError(f"folds.split() cannot split these rows: {error}") from None
    for index, pair in enumerate(pairs or [(rows[:0], rows[:0])]):
        for name, side in zip(("training", "validation"), pair, strict=True):
            if not is_present[side].any():
                raise InputError(
                    f"folds.split(): fold {index} has zero total weight in its {name} set"
                )
    return [Split(held[is_present[held]], training) for training, held in pairs]


def get_fold_indices(splits: list[Split], row_count: int) -> np.ndarray:
    """The last fold that holds each row out; −1 if none does."""
    indices = np.full(row_count, -1)
    for index, split in enumerate(splits):
        indices[split.held] = index
    return indices


def _assign_folds(
    folds: Any, data: Dataset, strata: np.ndarray, groups: Any, random: np.random.Generator
) -> np.ndarray:
    row_count, present = len(data.y), np.flatnonzero(data.weights)
    if np.ndim(folds):
        if groups is not None:
            raise InputError("give groups, or each row's fold, but not both")
        if np.shape(folds) != (row_count,) or len(np.unique(np.asarray(folds)[present])) < 2:
            raise InputError(
                f"folds must be a count, or give each of the {row_count} rows one of two or more "
                "folds"
            )
        return np.unique(folds, return_inverse=True)[1]
    max_count, unit = len(present), "rows"
    if groups is not None:
        groups = np.unique(np.asarray(groups).astype(str), return_inverse=True)[1]
        max_count, unit = len(np.unique(groups[present])), "groups"
    folds = max_count if folds == "loo" else folds
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= max_count:
        raise InputError(
            f'folds must be a whole number from 2 to the {max_count} {unit}, or "loo", '
            f"not {folds!r}"
        )
    if groups is None:
        return assign_stratified_folds(strata, data.weights, int(folds), random)
    has_classes = strata.ndim == 1 and strata.dtype.kind == "i"
    classes = strata if has_classes else np.zeros(row_count, int)
    return assign_grouped_folds(groups, classes, data.weights, int(folds), random)
