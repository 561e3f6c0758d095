"""A table's label column: numbers, or text that comes back as it was spelled."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsmo.data.tables import categories, cells, numbers
from jaxsmo.data.tables.encoding import check_not_nested, encode_column
from jaxsmo.data.tables.inference import infer_unit, is_numeric
from jaxsmo.data.tables.schema import Column
from jaxsmo.data.tables.table import Table

# More distinct fractions than this are a quantity, however they are padded with zeros. They stay
# numbers, so that `fit` can refuse them as classes and suggest regression.
MAX_FRACTION_COUNT = 20
FLOAT_DIGITS = 15  # a fraction with more digits is a program's rounding, not a spelling

Labels = tuple[np.ndarray, np.ndarray]  # each row's label, and whether that is missing


def read_targets(table: Table, index: int, unit: str = "") -> Labels:
    """The column as numbers."""
    kind: Any = table.columns[index].kind
    column = Column(index, "", kind if kind in ("date", "duration") else "number", unit)
    y = encode_column(table, index, column)
    return y, np.isnan(y)


def read_classes(table: Table, index: int, similar: str, missing: str, is_declared: bool) -> Labels:
    """A training table's classes. If they are declared to be categories, they are text."""
    series = table.columns[index]
    check_not_nested(table, index)
    if not is_declared and table.origin != "frame" and _are_numbers(table, index):
        return read_targets(table, index)
    names = categories.list_names(table, index, similar, is_declared)
    for name in names if series.kind == "text" and not is_declared else ():
        if cells.may_be_missing(name) or (name == "None" and missing != "error"):
            advice = table.choose_advice(
                f"give --categorical {index + 1} to keep it, or --na {name}",
                "give the column a categorical type to keep it, or replace it with a null",
            )
            row = series.text.find_row(series.text.words.index(name))
            raise table.make_error(
                row, index, f"{name!r} may be a class or a missing label: {advice}"
            )
    return _select_labels(names, categories.encode_names(table, index, names, similar))


def read_anomaly_labels(table: Table, index: int) -> Labels:
    """The labels that score a one-class model. They train nothing, so no spelling is an error."""
    return read_classes(table, index, "keep", "error", not _are_numbers(table, index))


def read_known_classes(table: Table, index: int, similar: str, known: Sequence[Any]) -> Labels:
    """Another table's classes, spelled as the model's `known` ones are."""
    check_not_nested(table, index)
    is_number = [type(k) in (int, float) and abs(k) < numbers.MAX_EXACT_INTEGER for k in known]
    if all(is_number) and is_numeric(table.columns[index]):
        return read_targets(table, index)
    spelled = [*map(str, known)]
    own = categories.list_names(table, index, "keep", any(map(cells.is_missing, spelled)))
    matches = dict(zip(own, categories.match_names(own, spelled, similar).tolist(), strict=True))
    own = [name for name in own if matches[name] >= 0 or not cells.may_be_missing(name)]
    labels = [name if matches[name] < 0 else known[matches[name]] for name in own]
    return _select_labels(labels, categories.encode_names(table, index, own, "keep"))


def find_label(label: Any, labels: Sequence[Any]) -> int | None:
    """The index of a label that the user has typed, or given as another type."""
    (index,) = categories.match_names([str(label).strip()], [*map(str, labels)], "merge")
    return None if index < 0 else int(index)


def _select_labels(labels: list[Any], indices: np.ndarray) -> Labels:
    return np.array([*labels, ""], object)[np.maximum(indices, -1)], indices < 0


def _are_numbers(table: Table, index: int) -> bool:
    """Whether the classes convert losslessly to numbers. A word that occurs once is a typo."""
    series = table.columns[index]
    if series.kind != "category" and (not is_numeric(series) or infer_unit(table, index)):
        return False
    words, decimal = series.text.words, table.decimal or "."
    present = [code for code, word in enumerate(words) if not cells.may_be_missing(word)]
    values = {code: numbers.parse_number(words[code], decimal) for code in present}
    if others := [code for code, value in values.items() if value is None]:
        is_typo = series.text.count_rows()[others] == 1
        return bool(is_typo.any()) and series.kind != "category" and len(others) < len(values)
    distinct: set[Any] = set(values.values())
    if len(distinct) > MAX_FRACTION_COUNT and not all(value.is_integer() for value in distinct):
        return True
    return all(_is_canonical(words[code], value or 0.0, table) for code, value in values.items())


def _is_canonical(word: str, value: float, table: Table) -> bool:
    """Whether a number, written out again, is the same name as the word that it was read from."""
    if not math.isfinite(value) or (len(word) > FLOAT_DIGITS and not value.is_integer()):
        return True
    decimal = "." if isinstance(word, numbers.TypedNumber) else table.decimal
    return cells.normalise_name(word, decimal) == str(numbers.simplify_number(value))
