"""One typed column of a table, whatever its source."""

import collections
import dataclasses
import datetime
import decimal
import functools
import itertools
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from jaxsmo.data.tables import cells, dates
from jaxsmo.data.tables.numbers import TypedNumber, simplify_number
from jaxsmo.data.tables.tokens import TermCounts, count_terms

# "category" is declared by the source, "text" is for inference to decide, and "nested" is lists.
Kind = Literal["number", "date", "duration", "boolean", "category", "text", "nested"]


class Words(NamedTuple):
    """A column's distinct cells as text, empty if missing, and each row's index among them."""

    words: list[str]
    codes: np.ndarray

    @staticmethod
    def from_cells(values: Collection[Any]) -> "Words":
        """From each row's cell: text, or any other hashable value."""
        builder = WordsBuilder()
        builder.extend(values)
        return builder.build()

    def count_rows(self) -> np.ndarray:
        """How many rows have each word."""
        return np.bincount(self.codes, minlength=len(self.words))

    def find_row(self, code: int) -> int:
        """The first row with that word."""
        return int(np.argmax(self.codes == code))

    def select(self, rows: Any) -> "Words":
        """Those of some rows."""
        is_used = np.bincount(codes := self.codes[rows], minlength=len(self.words)) > 0
        return Words([*itertools.compress(self.words, is_used)], (is_used.cumsum() - 1)[codes])


class WordsBuilder:
    """Collects a column's cells, a part at a time."""

    def __init__(self) -> None:
        self._codes: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
        self._parts = [np.zeros(0, np.int32)]

    def extend(self, values: Collection[Any]) -> None:
        """Append rows."""
        self._parts.append(np.fromiter(map(self._codes.__getitem__, values), np.int32, len(values)))

    def build(self) -> Words:
        """The column so far."""
        return Words([*map(format_cell, self._codes)], np.concatenate(self._parts))


@dataclasses.dataclass(frozen=True)
class Series:
    """A column. Its text is loaded on demand, as most columns of numbers never need it."""

    kind: Kind
    values: np.ndarray | None  # float64 numbers, days or seconds; NaN where missing
    load_spelling: Callable[[], Words]
    items: np.ndarray | None = None  # if it is "nested": each row's object, or a matrix

    @classmethod
    def from_nested(cls, items: np.ndarray) -> Self:
        """A column of lists, arrays or structures."""
        return cls("nested", None, lambda: Words([""], np.zeros(len(items), int)), items)

    @classmethod
    def from_words(cls, words: Words, kind: Kind = "text") -> Self:
        """A column of text."""
        return cls(kind, None, lambda: words)

    @classmethod
    def from_array(cls, array: np.ndarray, kind: Kind | None = None) -> Self:
        """From a NumPy vector of any dtype. A "category" has that `kind` whatever its dtype."""

        def spell() -> Words:
            distinct, codes = np.unique(array, return_inverse=True)
            return Words([*map(format_cell, distinct)], codes)

        if array.ndim > 1:
            return cls.from_nested(array)
        if array.dtype.kind in "OUST":
            items = array.tolist()
            if not kind and array.dtype.kind == "O":
                types = set(map(type, items)) - {type(None)}
                if any(issubclass(t, Iterable) and not issubclass(t, str | bytes) for t in types):
                    return cls.from_nested(array)
                if types == {bool}:
                    return cls("boolean", np.array(items, float), lambda: Words.from_cells(items))
                if bool in types:  # as keys, True and 1 are equal
                    items = [*map(format_cell, items)]
            return cls.from_words(Words.from_cells(items), kind or "text")
        if kind:
            return cls(kind, None, spell)
        if array.dtype.kind in "Mm":
            kind = "date" if array.dtype.kind == "M" else "duration"
            return cls(kind, dates.convert_times(array), spell)
        kind = "boolean" if array.dtype.kind == "b" else "number"
        return cls(kind, array.astype(float, copy=False), spell)

    @functools.cached_property
    def spelling(self) -> Words:
        """The cells as the source spells them, which is how ids are written back."""
        words, codes = self.load_spelling()
        return Words([cells.clean_cell(word, '"') for word in words], codes)

    @functools.cached_property
    def text(self) -> Words:
        """The cells without any single quotes around them."""
        words, codes = self.spelling
        if "'" in "".join(words):
            words = [*map(cells.clean_cell, words)]
        return Words(words, codes)

    @functools.cached_property
    def term_counts(self) -> TermCounts:
        """The terms of the cells of `text`, as free text."""
        return count_terms(["" if cells.may_be_missing(w) else w for w in self.text.words])

    def is_missing(self, word: str) -> bool:
        """Whether one of its words has no value. Declared categories may have any name."""
        return not word if self.kind == "category" else cells.is_missing(word)

    def select(self, rows: Any) -> "Series":
        """Some of its rows."""
        values, items = (None if each is None else each[rows] for each in (self.values, self.items))
        return Series(self.kind, values, lambda: self.spelling.select(rows), items)

    def mark_missing(self, missing_words: Collection[str]) -> "Series":
        """With the cells that are spelled as one of `missing_words` emptied."""
        words, codes = self.text
        is_marked = np.array([word in missing_words for word in words])
        values = None if self.values is None else np.where(is_marked[codes], np.nan, self.values)
        words = ["" if word in missing_words else word for word in words]
        return Series(self.kind, values, lambda: Words(words, codes), self.items)


def format_cell(value: Any) -> str:
    """A typed cell as a text file would spell it: empty if it is missing."""
    if isinstance(value, str):
        return value
    if value is None or str(value) in cells.MISSING_SPELLINGS:
        return ""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        number = simplify_number(float(value))
        return TypedNumber(number if isinstance(number, int) else value)
    if isinstance(value, decimal.Decimal):
        return TypedNumber(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
