"""A column whose cells are vectors of one length, such as embeddings."""

import re
from typing import Any

import numpy as np

from jaxsmo.data.matrices import as_numbers
from jaxsmo.data.tables import cells
from jaxsmo.data.tables.table import Table, check_size
from jaxsmo.errors import InputError

# A list or an array of two or more numbers, as Python, JSON or NumPy writes it into a text cell.
VECTOR_PATTERN = re.compile(r"\[\s*[-+]?\.?\d[\d.eE+-]*[\s,]+[-+.\d][^\[\]]*\]")


def read_vectors(table: Table, index: int, length: int = 0) -> np.ndarray:
    """(rows, length), with NaN for a missing cell. By default the first cell sets the length."""
    series = table.columns[index]
    if series.items is not None and series.items.ndim == 2:
        _check_length(table, 0, index, series.items.shape[1], length)
        return as_numbers(series.items, table.source)
    items: Any = series.items
    if items is None:
        items = np.array(series.text.words, object)[series.text.codes]
    vectors = {}
    for row, item in enumerate(items):
        if (vector := _convert_cell(table, row, index, item)) is not None:
            vectors[row], length = vector, length or len(vector)
            _check_length(table, row, index, len(vector), length)
    check_size(table.source, len(items), length)
    is_single = all(vector.dtype == np.float32 for vector in vectors.values())
    matrix = np.full((len(items), length), np.nan, np.float32 if is_single else float)
    for row, vector in vectors.items():
        matrix[row] = vector
    return matrix


def _convert_cell(table: Table, row: int, index: int, item: Any) -> np.ndarray | None:
    """A cell's vector; None if it is missing."""
    if item is None or (isinstance(item, str | float) and cells.may_be_missing(str(item))):
        return None
    entries = item.strip("[]").replace(",", " ").split() if isinstance(item, str) else item
    try:
        has_text = not isinstance(item, str) and np.asarray(item).dtype.kind in "US"
        if (vector := as_numbers(entries, "")).ndim == 1 and len(vector) and not has_text:
            return vector
    except (InputError, ValueError):
        pass
    problem = f"{' '.join(str(item).split())[:60]!r} is not a vector of numbers"
    raise table.make_error(
        row, index, f"{problem}: correct it, or {table.format_ignore_advice(index)}"
    )


def _check_length(table: Table, row: int, index: int, actual: int, expected: int) -> None:
    if expected and actual != expected:
        problem = f"the vector has {actual:,} entries, but {expected:,} are expected"
        raise table.make_error(row, index, problem)
