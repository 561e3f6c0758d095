"""Encoding a table as features by a schema. A cell that violates the schema raises InputError."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxsmo.data.tables import categories, cells, dates, numbers, tfidf
from jaxsmo.data.tables.encoded_rows import EncodedRows, find_missing
from jaxsmo.data.tables.schema import Column, Schema
from jaxsmo.data.tables.table import Table
from jaxsmo.data.tables.vectors import read_vectors
from jaxsmo.errors import InputError

SERIAL_DATE_PATTERN = re.compile(r"\d{5}([.,]\d+)?")


def encode_table(
    table: Table, schema: Schema, indices: Sequence[int]
) -> tuple[EncodedRows, list[str]]:
    """The features of the schema's columns at `indices`, and notes on unknown categories."""
    arrays, notes = [], []
    for column, index in zip(schema.columns or (), indices, strict=True):
        array = encode_column(table, index, column, schema.similar)
        if column.kind == "category" and (is_unknown := array == categories.UNKNOWN).any():
            row, text = int(is_unknown.argmax()), table.columns[index].text
            note = f"{text.words[text.codes[row]]!r} is new, so it counts as none of the categories"
            notes.append(str(table.make_error(row, index, note)))
            array[is_unknown & column.has_other] = len(column.categories)
        if schema.missing == "error":
            check_complete(table, index, find_missing(array))
        arrays.append(array)
    return EncodedRows(table.source, schema, arrays), notes


def encode_column(table: Table, index: int, column: Column, similar: str = "error") -> Any:
    """The column as one of the `arrays` of `EncodedRows`."""
    series = table.columns[index]
    if column.kind == "vector":
        return read_vectors(table, index, column.length)
    check_not_nested(table, index)
    if column.kind == "text":
        return tfidf.encode_terms(table, index, column)
    if column.kind == "category":
        indices = categories.encode_names(table, index, column.categories, similar)
        return np.where(indices == categories.MISSING, np.nan, indices)
    # A typed number is taken to be in the column's unit, but that of a percentage is unclear.
    is_typed = series.kind in (column.kind, "number", "boolean") and column.unit != "%"
    is_typed &= column.kind == "number" or series.kind == column.kind or table.origin == "npz"
    if series.values is not None and is_typed:
        values = series.values
    elif column.kind == "date":
        values = _parse_dates(table, index, column)
    elif column.kind == "duration":
        values = _parse_words(table, index, dates.parse_duration, lambda _: "is not a duration")
    else:
        values = _parse_numbers(table, index, column.unit)
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def check_not_nested(table: Table, index: int) -> None:
    """Raise InputError for a column of lists or structures."""
    if table.columns[index].kind == "nested":
        raise table.make_error(None, index, "its cells are lists, but single values are expected")


def check_complete(table: Table, index: int, is_missing: np.ndarray) -> None:
    """Raise InputError for the first of a column's missing values."""
    if is_missing.any():
        row, text = int(is_missing.argmax()), table.columns[index].text
        word = text.words[text.codes[row]]
        problem = f"{word!r} is missing or not finite" if word else "the value is missing"
        if table.columns[index].kind == "nested":
            problem = "the vector is missing, or has an entry that is not finite"
        advice = table.choose_advice(
            "give --missing drop to leave such rows out, or --missing mean to fill them in",
            'fit with missing="mean" to fill in such values, or leave their rows out',
        )
        raise table.make_error(row, index, f"{problem}; {advice}")


def find_date_order(table: Table, index: int) -> str | None:
    """The one order of fields that reads every date of a column; None if none depends on it."""
    text, orders, ambiguous_code = table.columns[index].text, set(dates.ORDERS), None
    if dates.parse_iso_dates([word for word in text.words if word]) is not None:
        return None
    readings = [dates.get_readings(dates.split_time(word)[0]) for word in text.words]
    readings = [{} if None in each else each for each in readings]
    for each in readings:
        orders = orders & each.keys() or orders  # a cell that fits no order raises when parsed
    for code, each in enumerate(readings):
        if ambiguous_code is None and len({each[order] for order in orders & each.keys()}) > 1:
            ambiguous_code = code
    if ambiguous_code is None:
        return orders.pop() if len(orders) == 1 else None
    choices = " or ".join(sorted(orders))
    advice = table.choose_advice(f"give --dates {choices}", "give the column a datetime type")
    problem = f"{text.words[ambiguous_code]!r} may be a date in the order {choices}: {advice}"
    raise table.make_error(text.find_row(ambiguous_code), index, problem)


def _parse_words(
    table: Table, index: int, parse: Callable[[str], float | None], explain: Callable[[str], str]
) -> np.ndarray:
    """Each row's value from `parse`, which gives None for a word that is missing or wrong."""
    text = table.columns[index].text
    values = [*map(parse, text.words)]
    for code in [code for code, value in enumerate(values) if value is None]:
        if not cells.may_be_missing(word := text.words[code]):
            problem = f"{word[:80]!r} {explain(word)}; {table.categorical_advice}"
            raise table.make_error(text.find_row(code), index, problem)
    return np.array(values, float)[text.codes]


def _parse_dates(table: Table, index: int, column: Column) -> np.ndarray:
    words, codes = table.columns[index].text
    is_present = np.array([*map(bool, words)])
    if (present := dates.parse_iso_dates([word for word in words if word])) is not None:
        values = np.full(len(words), np.nan)
        values[is_present] = present
        return values[codes]
    # If training saw no date that depends on the order, it is part of this file's dialect.
    order = table.date_order or column.date_order or find_date_order(table, index)
    first_year = column.first_year or dates.DEFAULT_FIRST_YEAR

    def explain(word: str) -> str:
        if SERIAL_DATE_PATTERN.fullmatch(word):
            return "is not a date; if it is a spreadsheet's serial number, format it as a date"
        return f"is not a date in the order {order} (--dates)" if order else "is not a date"

    return _parse_words(table, index, lambda w: dates.parse_date(w, order, first_year), explain)


def _parse_numbers(table: Table, index: int, unit: str) -> np.ndarray:
    decimal = table.decimal

    def parse(word: str) -> float | None:
        marks = "" if decimal else numbers.get_decimal_marks(word)
        if marks == ".," or not (quantity := numbers.parse_quantity(word, decimal or marks or ".")):
            return None
        is_bare = not quantity.unit and (unit != "%" or not quantity.value)
        return quantity.value if is_bare or quantity.unit == unit else None

    def explain(word: str) -> str:
        marks = numbers.get_decimal_marks(word)
        if marks == ".," and not decimal:
            advice = 'say which is the decimal mark, with --decimal "." or --decimal ","'
            advice = table.choose_advice(advice, "give the column a numeric type")
            return f"has a mark that may be for decimals or thousands: {advice}"
        if marks and decimal and decimal not in marks:
            return f'is not a number, as the decimal mark (--decimal) is "{decimal}"'
        if numbers.parse_quantity(word, decimal or "."):
            return f"is not a number like the others, whose unit is {unit or 'none'}"
        if not table.names and word == table.columns[index].text.words[0]:
            return "is not a number; if this line names the columns, give --header"
        return "is not a number" + table.choose_advice(" (--na names a missing value)", "")

    return _parse_words(table, index, parse, explain)


def locate_columns(
    table: Table, schema: Schema, target: str | None
) -> tuple[list[int], int | None]:
    """The indices of the schema's columns in another table, and of its label if it has one.

    The user may name the `target`, or say that there is "none".
    """
    columns = schema.columns or ()
    stated = None if target in (None, "none") else table.find_column(str(target))
    if table.names and schema.is_named:
        indices, label = _locate_by_name(table, schema)
    elif target and table.width - (stated is not None) == len(columns):
        indices, label = [index for index in range(table.width) if index != stated], stated
    else:
        indices, label = _locate_by_position(table, schema)
    label, last = stated if target else label, table.width - 1
    if label in indices or (
        table.has_label and last in indices and schema.target == schema.width - 1
    ):
        title = table.describe_column(last if label is None else label)
        raise InputError(f"{table.source}: the model needs the label, {title}, as a feature")
    return indices, label


def _locate_by_name(table: Table, schema: Schema) -> tuple[list[int], int | None]:
    columns, has_same_width = schema.columns or (), table.width == schema.width
    indices: list[Any] = [column.index for column in columns]
    if not has_same_width or any(table.get_name(c.index) != c.name for c in columns):
        indices = [table.find_name(column.name) for column in columns]
    if None in indices:
        name = columns[indices.index(None)].name
        raise InputError(f"{table.source} lacks the column {name!r}, which the model needs")
    if len(set(indices)) < len(indices):
        title = table.describe_column(int(np.bincount(indices).argmax()))
        raise InputError(f"{table.source}: {title} matches two of the model's columns")
    label = table.find_name(schema.target_name) if schema.target_name else None
    if not schema.target_name and has_same_width:
        label = schema.target
    return indices, None if label in indices else label


def _locate_by_position(table: Table, schema: Schema) -> tuple[list[int], int | None]:
    own, target = [column.index for column in schema.columns or ()], schema.target
    start = table.index_count if own[0] == 0 and not schema.names else 0  # training had no index
    width = table.width - start
    if width == schema.width:
        return [start + index for index in own], None if target is None else start + target
    if width == len(own):
        return list(range(start, table.width)), None
    # If it had lost an ignored column instead of the label, it could be just as wide.
    if target is not None and width == schema.width - 1 != len(own) + 1:
        return [start + index - (index > target) for index in own], None
    raise InputError(
        f"{table.source} has {table.width} columns: give it a header, or all {schema.width} "
        f"columns of the training file, or just the {len(own)} features"
    )
