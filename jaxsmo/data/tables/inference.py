"""Inferring each column's type, once, at training. Encoding then checks it on every cell."""

import collections
import dataclasses
import statistics
from collections.abc import Callable

import numpy as np

from jaxsmo.data.tables import categories, cells, dates, numbers, tfidf, tokens
from jaxsmo.data.tables.encoding import check_not_nested, find_date_order
from jaxsmo.data.tables.schema import MAX_DENSE_CATEGORIES, Column
from jaxsmo.data.tables.series import Series
from jaxsmo.data.tables.table import Table
from jaxsmo.data.tables.vectors import VECTOR_PATTERN, read_vectors

MAX_DISTINCT_FRACTION = 0.9  # of the rows: with more distinct values, a column has no categories
MAX_UNREPEATED_COUNT = 5  # categories that need not recur, as in a table of a few rows
MIN_SENTENCE_WORDS = 4
MIN_UNIT_VALUES = 3  # two values such as "36 months" and "60 months" are categories
MAX_UNIT_CATEGORIES = 20  # such as "< 1 year", "2 years" and "10+ years"
SAMPLE_SIZE = 500  # distinct cells, which show a column's type


def infer_column(table: Table, index: int, similar: str, is_declared: bool = False) -> Column:
    """A column's type. With `is_declared`, the user says that it holds categories."""
    series, column = table.columns[index], Column(index, table.get_name(index))
    if series.kind == "nested" and not is_declared:
        return _infer_vectors(table, column)
    check_not_nested(table, index)
    if is_empty(series):
        raise table.make_error(
            None, index, f"it has no values; {table.format_ignore_advice(index)}"
        )
    if not is_declared and series.kind in ("number", "date", "duration"):
        return dataclasses.replace(column, kind=series.kind)
    if not is_declared and series.kind == "text":
        if _is_mostly(series, lambda word: bool(VECTOR_PATTERN.fullmatch(word))):
            return _infer_vectors(table, column)
        if _is_mostly(series, _looks_like_date):
            return _infer_dates(table, column)
        if is_numeric(series) or _has_word_unit(table, index):
            return dataclasses.replace(column, unit=infer_unit(table, index))
        if _is_mostly(series, lambda word: dates.parse_duration(word) is not None):
            _check_durations(table, index)
            return dataclasses.replace(column, kind="duration")
        if is_free_text(series):
            return tfidf.infer_terms(table, column)
    _check_categories(table, index, is_declared or series.kind != "text")
    names = categories.list_names(table, index, similar, is_declared)
    if set(map(str.casefold, names)) <= {"true", "false"} and similar != "keep":
        names = sorted(set(map(str.capitalize, names)))  # each program has its own spelling
    return dataclasses.replace(
        column, kind="category", categories=tuple(names), is_declared=is_declared
    )


def is_empty(series: Series) -> bool:
    """Whether every cell is missing."""
    if series.kind == "nested":
        return False
    if series.values is not None:
        return bool(np.isnan(series.values[0]) and np.isnan(series.values).all())
    is_missing = cells.may_be_missing if series.kind == "text" else series.is_missing
    return all(map(is_missing, series.text.words))


def is_numeric(series: Series) -> bool:
    """Whether a column is mostly numbers, so that any other cell in it is a mistake."""
    return series.kind == "number" or (
        series.kind == "text" and _is_mostly(series, numbers.looks_numeric)
    )


def infer_unit(table: Table, index: int) -> str:
    """The unit of a column's numbers. Raise InputError if only some of them have it."""
    series = table.columns[index]
    if series.values is not None:
        return ""
    quantities = [_parse_quantity(table, word) for word in series.text.words[:SAMPLE_SIZE]]
    units = collections.Counter(each.unit for each in quantities if each and abs(each.value) > 0)
    unit = max(units, key=units.__getitem__, default="")
    if unit and "" in units:
        code = next(code for code, q in enumerate(quantities) if q and q.value and not q.unit)
        problem = f"{series.text.words[code]!r} lacks the unit of the others, {unit}"
        raise table.make_error(series.text.find_row(code), index, problem)
    return unit


def _sample_words(series: Series) -> dict[str, int]:
    """The first distinct words that are surely present, with their numbers of rows."""
    pairs = zip(series.text.words[:SAMPLE_SIZE], series.text.count_rows().tolist(), strict=False)
    return {word: count for word, count in pairs if not cells.may_be_missing(word)}


def _is_mostly(series: Series, matches: Callable[[str], bool]) -> bool:
    """Whether half the rows match; or half the distinct words, as a placeholder may be common."""
    counts = _sample_words(series)
    matching = [count for word, count in counts.items() if matches(word)]
    has_many = len(matching) > 4 and 2 * len(matching) >= len(counts)
    return has_many or 2 * sum(matching) >= sum(counts.values())


def _parse_quantity(table: Table, word: str) -> numbers.Quantity | None:
    return numbers.parse_quantity(word, table.decimal or numbers.get_decimal_marks(word)[:1] or ".")


def _has_word_unit(table: Table, index: int) -> bool:
    """Whether a column holds numbers such as "5 kg", and not codes such as "5A" and "5B"."""
    words = list(_sample_words(table.columns[index]))
    quantities = {w: q for w in words if (q := _parse_quantity(table, w)) and q.unit}
    if len({each.value for each in quantities.values()}) < MIN_UNIT_VALUES:
        return False
    has_one_unit = len({each.unit for each in quantities.values()}) == 1
    has_spaces = all(len(word.split()) > 1 for word in quantities)
    min_count = len(words) if len(words) <= MAX_UNIT_CATEGORIES else len(words) / 2
    return (has_one_unit or has_spaces) and len(quantities) >= min_count


def _looks_like_date(word: str) -> bool:
    is_date = bool(dates.get_readings(dates.split_time(word)[0]))
    return is_date or bool(dates.DATE_LIKE_PATTERN.match(word))


def _infer_dates(table: Table, column: Column) -> Column:
    words, years = table.columns[column.index].text.words, []
    order = table.date_order or find_date_order(table, column.index)
    if dates.parse_iso_dates([word for word in words if word]) is None:
        for readings in map(dates.get_readings, {dates.split_time(word)[0] for word in words}):
            years += [
                each.year for key, each in readings.items() if key in (None, order) or not order
            ]
    first_year = dates.choose_first_year(years)
    return dataclasses.replace(column, kind="date", date_order=order, first_year=first_year)


def _check_durations(table: Table, index: int) -> None:
    """Raise InputError if a cell such as 59:30, beside 1:02:33, may be minutes and seconds."""
    text = table.columns[index].text
    if any(word.count(":") == 2 for word in text.words):
        for code, word in enumerate(text.words):
            if word.count(":") == 1 and (dates.parse_duration(word) or 0) >= dates.SECONDS_PER_DAY:
                problem = f"{word!r} may begin with hours or with minutes: write it as H:MM:SS"
                raise table.make_error(text.find_row(code), index, problem)


def _infer_vectors(table: Table, column: Column) -> Column:
    length = read_vectors(table.select_rows(slice(SAMPLE_SIZE)), column.index).shape[1]
    length = length or read_vectors(table, column.index).shape[1]
    return dataclasses.replace(column, kind="vector", length=length)


def _count_values(series: Series) -> tuple[int, int]:
    """The distinct values that are not missing, and the rows that have them."""
    is_present = np.array([not series.is_missing(word) for word in series.text.words])
    return int(is_present.sum()), int(series.text.count_rows()[is_present].sum())


def is_free_text(series: Series) -> bool:
    """Whether most cells have several words, and they recur too little to be categories."""

    def count_words(cell: str) -> int:
        return len(cell.split()) + (
            0 if cell.isascii() else sum(map(tokens.is_unspaced, cell)) // 2
        )

    if (
        statistics.median(map(count_words, list(_sample_words(series)) or [""]))
        < MIN_SENTENCE_WORDS
    ):
        return False
    count, row_count = _count_values(series)
    return count > min(row_count / 2, MAX_DENSE_CATEGORIES)


def _check_categories(table: Table, index: int, is_declared: bool) -> None:
    """Raise InputError unless a column's values recur, as categories do."""
    count, row_count = _count_values(series := table.columns[index])
    if not is_declared and count > max(MAX_DISTINCT_FRACTION * row_count, MAX_UNREPEATED_COUNT):
        problem = (
            f"{count:,} different values in {row_count:,} rows, such as "
            f"{next(iter(_sample_words(series)))[:60]!r}, are not numbers, dates or categories"
        )
        id_advice = table.choose_advice(f", or if it identifies the rows give --id {index + 1}", "")
        text_advice = table.choose_advice("--text", "text=")
        raise table.make_error(
            None,
            index,
            f"{problem}: {table.format_ignore_advice(index)}{id_advice}; if it is free text, name "
            f"it with {text_advice}; {table.categorical_advice}",
        )
