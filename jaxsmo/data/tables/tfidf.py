"""A column of free text as TF-IDF features: (1 + log count) × weight, scaled to unit length."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxsmo.data.matrices import normalise_rows
from jaxsmo.data.tables.schema import Column
from jaxsmo.data.tables.table import Table
from jaxsmo.data.tables.tokens import pack_keys

MAX_TERM_COUNT = 2**18  # of one column: the rarest terms beyond this are left out
MIN_PAIR_ROWS = 2  # most pairs of words occur in only one row
# Pairs are rarer than words, and at their full weight would take most of a row's length.
PAIR_WEIGHT = 0.5


def infer_terms(table: Table, column: Column) -> Column:
    """The column as text, with the terms that enough of the weighted rows contain."""
    series = table.columns[column.index]
    words, keys, counts = term_counts = series.term_counts
    if not len(keys):
        advice = table.format_ignore_advice(column.index)
        raise table.make_error(None, column.index, f"it has no words; {advice}")
    row_counts = _count_rows(counts, np.bincount(series.text.codes, table.weights, counts.shape[0]))
    is_pair = keys % (len(words) + 1) > 0
    row_counts *= ~is_pair | (row_counts >= MIN_PAIR_ROWS)
    cutoff = np.sort(row_counts)[-MAX_TERM_COUNT - 1] if len(keys) > MAX_TERM_COUNT else 0
    # A cutoff at the greatest count would leave no term.
    cutoff = float(cutoff) if cutoff < row_counts.max() else 0
    terms = term_counts.get_terms(np.flatnonzero(row_counts > cutoff))
    return dataclasses.replace(column, kind="text", terms=tuple(terms), cutoff=cutoff)


def encode_terms(table: Table, index: int, column: Column) -> Any:
    """(rows, terms): 1 + log count for each of the column's terms that a row has, as CSR."""
    series, (word_indices, known_keys) = table.columns[index], _index_terms(column.terms)
    words, keys, counts = series.term_counts
    unknown = len(word_indices) - 1  # the index of a word that is in no term
    indices = np.array([-1, *(word_indices.get(word, unknown) for word in words)])
    first, second = np.divmod(keys, len(words) + 1)
    keys = pack_keys(indices[first + 1], indices[second], len(word_indices))
    positions = np.searchsorted(known_keys, keys).clip(max=len(known_keys) - 1)
    is_known = known_keys[positions] == keys
    counts = counts[:, np.flatnonzero(is_known)]
    parts = (
        1 + np.log(counts.data),
        positions[is_known].astype(np.int32)[counts.indices],
        counts.indptr,
    )
    return type(counts)(parts, (counts.shape[0], len(known_keys)))[series.text.codes]


def fit_term_weights(column: Column, frequencies: Any, weights: np.ndarray) -> Column:
    """With each term's smoothed inverse document frequency; zero if these rows would omit it."""
    row_counts = _count_rows(frequencies, weights)
    word_indices, keys = _index_terms(column.terms)
    is_pair = keys % (len(word_indices) + 1) > 0
    idf = 1 + np.log((1 + weights.sum()) / (1 + row_counts))
    is_kept = (row_counts > column.cutoff) & (~is_pair | (row_counts >= MIN_PAIR_ROWS))
    term_weights = (idf * np.where(is_pair, PAIR_WEIGHT, 1) * is_kept).round(4)
    return dataclasses.replace(column, term_weights=tuple(term_weights.tolist()))


def weigh_terms(column: Column, frequencies: Any) -> Any:
    """The features, from `encode_terms`. A row with no known term is all zeros."""
    values = frequencies.data * np.array(column.term_weights)[frequencies.indices]
    parts = values, frequencies.indices, frequencies.indptr
    return normalise_rows(type(frequencies)(parts, frequencies.shape))


def is_consistent(column: Column) -> bool:
    """Whether a loaded column's terms are in order, each with a finite weight."""
    if column.kind != "text":
        return True
    is_sorted = (np.diff(_index_terms(column.terms)[1]) > 0).all()
    return bool(is_sorted and np.isfinite(column.term_weights).sum() == len(column.terms) > 0)


def _count_rows(counts: Any, weights: np.ndarray) -> np.ndarray:
    """The total weight of the rows that have each term."""
    return np.bincount(counts.indices, weights.repeat(np.diff(counts.indptr)), counts.shape[1])


@functools.lru_cache(maxsize=8)
def _index_terms(terms: tuple[str, ...]) -> tuple[dict[str, int], np.ndarray]:
    """Each word's index, with a last one for "", and the terms' keys, which are ascending."""
    parts = [term.partition(" ") for term in terms]
    words = [word for word, space, _ in parts if not space]
    indices = {word: index for index, word in enumerate([*words, ""])}
    first = np.array([indices[part[0]] for part in parts])
    second = np.array([indices[part[2]] for part in parts])
    return indices, pack_keys(first, np.where(second == len(words), -1, second), len(indices))
