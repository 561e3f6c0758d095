"""A table's encoded columns, the statistics that training fits to them, and their features."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsmo.data.dataset import compute_present_means
from jaxsmo.data.matrices import Matrix, find_nonfinite_rows, is_sparse
from jaxsmo.data.tables import tfidf
from jaxsmo.data.tables.schema import Column, Schema
from jaxsmo.data.tables.table import check_size

BLOCK_VALUE_COUNT = 2**17  # features that are written together, within the processor's cache


@dataclasses.dataclass(frozen=True)
class EncodedRows:
    """A feature matrix with one array for each column. Indexing rows expands them to features."""

    source: str
    schema: Schema
    # Numbers, category indices or vectors, with NaN where missing; or a text's term frequencies.
    arrays: Sequence[Any]

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and the features."""
        return self.arrays[0].shape[0], self.schema.get_spans()[-1].stop

    def __getitem__(self, rows: Any) -> Matrix:
        """Some rows' features. A missing value is its feature's mean, or NaN without one."""
        selected = self.select(rows)
        pairs = [*zip(self.schema.columns or (), selected.arrays, strict=True)]
        if self.schema.is_sparse:
            import scipy.sparse

            return scipy.sparse.hstack([_expand_sparse(*pair) for pair in pairs], "csr")
        if (
            len(pairs) == 1
            and selected.arrays[0].ndim == 2
            and not selected.find_incomplete_rows().any()
        ):
            return selected.arrays[0]  # which may be memory-mapped
        check_size(self.source, *selected.shape)
        X, spans = np.zeros(selected.shape), self.schema.get_spans()
        step = max(BLOCK_VALUE_COUNT // X.shape[1], 1024)
        for start in range(0, len(X), step):
            for (column, array), span in zip(pairs, spans, strict=True):
                _write_features(column, array[start : start + step], X[start : start + step, span])
        return X

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[:]

    def select(self, rows: Any) -> "EncodedRows":
        """Some of the rows, unexpanded."""
        if isinstance(rows, slice) and rows == slice(None):
            return self
        return dataclasses.replace(self, arrays=[array[rows] for array in self.arrays])

    def insert_missing_rows(self, positions: np.ndarray) -> "EncodedRows":
        """With a row of missing values before each of the `positions`."""
        rows = np.insert(np.arange(self.shape[0]), positions, -1)
        arrays = self.select(rows).arrays
        for array in arrays:
            if is_sparse(array):
                array.data *= (rows >= 0).repeat(np.diff(array.indptr))
            else:
                array[rows < 0] = np.nan
        return dataclasses.replace(self, arrays=arrays)

    def find_incomplete_rows(self) -> np.ndarray:
        """Which rows have a missing value."""
        return np.logical_or.reduce([*map(find_missing, self.arrays)])

    def fit_statistics(self, weights: np.ndarray) -> "EncodedRows":
        """With the means and the terms' weights of these weighted rows in the schema."""
        pairs = zip(self.schema.columns or (), self.arrays, strict=True)
        columns = tuple(_fit_column(column, array, weights) for column, array in pairs)
        return dataclasses.replace(self, schema=dataclasses.replace(self.schema, columns=columns))


def find_missing(array: Any) -> np.ndarray:
    """Which rows of one column's array are missing. An empty text is not."""
    if is_sparse(array):
        return np.zeros(array.shape[0], bool)
    return np.isnan(array) if array.ndim == 1 else find_nonfinite_rows(array)


def _fit_column(column: Column, array: Any, weights: np.ndarray) -> Column:
    if column.kind == "text":
        return tfidf.fit_term_weights(column, array, weights)
    if column.is_sparse:  # a missing value is none of the categories
        return column
    if column.kind == "category":
        is_known = array >= 0
        totals = np.bincount(array[is_known].astype(int), weights[is_known], column.width)
        means = totals / (totals.sum() or 1)
    else:
        matrix = array.reshape(len(array), -1)
        is_missing = ~np.isfinite(matrix) if find_missing(array).any() else None
        means = compute_present_means(matrix, is_missing, weights)
    return dataclasses.replace(column, means=tuple(means.tolist()))


def _write_features(column: Column, array: np.ndarray, output: np.ndarray) -> None:
    """Write one column's features over the zeros of `output`."""
    if column.kind == "category":
        known = np.flatnonzero(array >= 0)
        output[known, array[known].astype(int)] = 1
    else:
        output[:] = array.reshape(output.shape)
    if (is_missing := ~np.isfinite(array).reshape(len(array), array[:1].size)).any():
        np.copyto(output, column.means or np.nan, where=is_missing)


def _expand_sparse(column: Column, array: Any) -> Matrix:
    import scipy.sparse

    if column.kind == "text":
        return tfidf.weigh_terms(column, array)
    shape = len(array), column.width
    if column.kind != "category":
        _write_features(column, array, features := np.zeros(shape))
        return scipy.sparse.csr_array(features)
    known = np.flatnonzero(array >= 0).astype(np.int32)
    positions = known, array[known].astype(np.int32)
    features = scipy.sparse.csr_array((np.ones(len(known)), positions), shape)
    if not column.means:
        return features
    return features + scipy.sparse.csr_array(np.isnan(array)[:, None]) @ scipy.sparse.csr_array(
        [column.means]
    )
