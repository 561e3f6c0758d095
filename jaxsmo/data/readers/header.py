"""Whether the top row of a table is a header, and the column names in it."""

import collections
from typing import NamedTuple

from jaxsmo.data.readers.records import Row, get_usual_width
from jaxsmo.data.tables import cells
from jaxsmo.data.tables.numbers import get_decimal_marks, looks_numeric
from jaxsmo.data.tables.roles import LABEL_NAMES
from jaxsmo.data.tables.schema import Schema
from jaxsmo.errors import InputError

MIN_TYPICAL_ROWS = 10  # among fewer, a first row may be unlike all the others by chance


class RowProfile(NamedTuple):
    """The width and the numeric columns that most rows have."""

    width: int
    numeric: list[int]  # the columns that mostly hold numbers

    @classmethod
    def from_rows(cls, rows: list[Row]) -> "RowProfile":
        width = get_usual_width(rows)
        body = [row for row in rows[1:] if len(row) >= width]
        while width > 1 and not any(row[width - 1] for row in rows if len(row) >= width):
            width -= 1  # separators at the ends of the lines
        columns = (
            [row[k] for row in body if not cells.may_be_missing(row[k])] for k in range(width)
        )
        return cls(width, [k for k, column in enumerate(columns) if _is_mostly_numeric(column)])

    def may_be_row(self, row: Row) -> bool:
        """Whether a row has the full width, and no words where the others have numbers."""
        fits = len(row) >= self.width and not any(row[self.width :])
        return fits and not row[0].startswith("#") and not self.has_words(row)

    def is_header(self, top: Row, below: list[Row], known: Schema | None) -> bool | None:
        """Whether the top row names the columns; None if that is ambiguous."""
        if known and _has_known_names(top, known):
            return True
        top, below = top[: self.width], [row for row in below if len(row) >= self.width]
        others = [row for row in below if row[: self.width] != top]
        recurs = find_recurring(top, below, known)
        if not below:  # a lone line of a model's input is a row; a header would have had its names
            return False if known else not any(map(looks_numeric, top))
        if _are_consecutive([cell for cell in top if looks_numeric(cell)]):
            return self._is_numbered_header(top, below, recurs)
        if known and _has_every_feature(top, known):  # among other names, or as numbers
            return None if any(map(looks_numeric, top)) else True
        if not self.numeric:
            is_repeated = len(others) < len(below) and not any(find_recurring(top, others, known))
            return None if is_repeated else _is_header_of_text(below, recurs, known)
        if self.has_numbers(top):
            return None if not known and self._has_outlier_label(top, below, recurs) else False
        if not self.has_words(top):
            return False
        # Among known categories, words may be typos in a row of data.
        recurs = find_recurring(top, others, known)
        text_recurs = [recurs[k] for k in range(len(top)) if k not in self.numeric]
        return None if text_recurs and all(text_recurs) else True

    def get_names(self, header: Row, below: list[Row], location: str) -> list[str]:
        """A name for each column."""
        names = [header[0].removeprefix("#").strip(), *map(str, header[1:])]
        if header[0] == "#" and len(header) > self.width:
            names = header[1:]
        if len(names) == self.width - 1 and _begin_with_row_names(below):  # R gives them no heading
            names = ["", *names]
        if len(names) < self.width or any(names[self.width :]):
            raise InputError(
                f"{location}: the header names {len(names)} columns, but the rows have {self.width}"
            )
        return names[: self.width]

    def _has_outlier_label(self, top: Row, below: list[Row], recurs: list[bool]) -> bool:
        """Whether a numeric top row may be a header, such as wavelengths and the label's name."""
        words = [
            k
            for k, cell in enumerate(top)
            if cell and k not in self.numeric and not looks_numeric(cell)
        ]
        for index in (k for k in words if not recurs[k]):
            counts = collections.Counter(row[index] for row in below)
            is_singleton = len(below) >= MIN_TYPICAL_ROWS and min(counts.values()) > 2
            has_other_type = min(counts.values()) > 1 and all(
                _is_integer(top[k]) and not any(_is_integer(row[k]) for row in below)
                for k in self.numeric
            )
            is_named = top[index].casefold() in LABEL_NAMES and len(counts) > 1
            if (is_singleton and index == len(top) - 1) or has_other_type or is_named:
                return True
        return False

    def _is_numbered_header(self, top: Row, below: list[Row], recurs: list[bool]) -> bool | None:
        """For a top row of consecutive numbers, such as years or pandas' names from 0."""
        numbered = [k for k, cell in enumerate(top) if looks_numeric(cell)]
        words = [k for k, cell in enumerate(top) if cell and not looks_numeric(cell)]
        if words and all(recurs[k] for k in words):
            return False
        first, is_over_text = top[numbered[0]], not set(numbered) <= set(self.numeric)
        is_over_fractions = any(not any(_is_integer(row[k]) for row in below) for k in numbered)
        is_new_label = all(cells.normalise_name(row[len(top) - 1]) != top[-1] for row in below)
        if first != "0":
            has_other_type = len(numbered) > 2 and is_over_fractions and is_new_label
            is_outlier = has_other_type or self._has_outlier_label(top, below, recurs)
            return None if len(first) == 4 or is_over_text or is_outlier else False
        if is_over_text or self.has_words(top):
            return True
        if len(numbered) > 2:
            return True if is_over_fractions or words else None
        return None if is_over_fractions or is_new_label else False  # 0,1 is a common row

    def has_numbers(self, row: Row) -> bool:
        """Whether a row has a number in any column where the others do."""
        return any(looks_numeric(row[k]) for k in self.numeric if k < len(row))

    def has_words(self, row: Row) -> bool:
        """Whether a row has a word in any column where the others have numbers."""
        present = (
            row[k] for k in self.numeric if k < len(row) and not cells.may_be_missing(row[k])
        )
        return not all(map(looks_numeric, present))


def _is_header_of_text(below: list[Row], recurs: list[bool], known: Schema | None) -> bool | None:
    """Without numbers, a header shows only as names that are never among the values."""
    if any(recurs):
        return False if known or 2 * sum(recurs) >= len(recurs) else None
    repeats = [2 * len(set(column)) <= len(below) for column in zip(*below, strict=False)]
    return True if len(below) >= MIN_TYPICAL_ROWS and 2 * sum(repeats) >= len(recurs) else None


def _has_known_names(top: Row, known: Schema) -> bool:
    """Whether most of a row is the model's column names. Small numbers might be values."""
    names = {cells.fold_punctuation(n) for n in known.names if not n.isdecimal() or len(n) > 2}
    return sum(cells.fold_punctuation(cell) in names for cell in top) > len(top) / 2


def _has_every_feature(top: Row, known: Schema) -> bool:
    features = {
        cells.fold_punctuation(column.name) for column in known.columns or () if column.name
    }
    return bool(features) and features <= set(map(cells.fold_punctuation, top))


def find_recurring(top: Row, below: list[Row], known: Schema | None) -> list[bool]:
    """For each cell, whether it is also a value further down, or one of the model's categories."""
    columns = known.columns or () if known else ()
    categories = {cells.fold_case(name) for column in columns for name in column.categories}
    return [
        any(row[k : k + 1] == [cell] for row in below) or cells.fold_case(cell) in categories
        for k, cell in enumerate(top)
    ]


def _are_consecutive(numbers: Row) -> bool:
    # No count of columns or years has ten digits.
    if len(numbers) < 2 or not numbers[0].isdecimal() or len(numbers[0]) >= 10:
        return False
    return numbers == [str(int(numbers[0]) + step) for step in range(len(numbers))]


def _begin_with_row_names(rows: list[Row]) -> bool:
    """Whether the first cells all differ, and are words or whole numbers."""
    first_cells = {row[0] for row in rows}
    return len(first_cells) == len(rows) and not any(map(get_decimal_marks, first_cells))


def _is_integer(cell: str) -> bool:
    return cell.removeprefix("-").isdecimal()


def _is_mostly_numeric(words: list[str]) -> bool:
    return bool(words) and 2 * sum(map(looks_numeric, words)) >= len(words)
