"""A typed, columnar table: what every reader produces."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np

from jaxsmo.data.tables import cells
from jaxsmo.data.tables.series import Series
from jaxsmo.errors import InputError

MAX_VALUE_COUNT = 2**30  # of a table, or of its features: 8 GB of float64
MAX_CELL_LENGTH = 2**17  # characters, as in the `csv` module
MAX_TEXT_LENGTH = 2**30  # characters in all the cells of a binary file


def check_size(source: str, row_count: int, width: int) -> None:
    """Raise InputError for a matrix that is over the limit."""
    if row_count * width > MAX_VALUE_COUNT:
        raise InputError(
            f"{source}: {row_count:,} rows of {width:,} features pass the limit of "
            f"{MAX_VALUE_COUNT:,} values"
        )


def check_text_size(source: str, max_length: int, total_length: int) -> None:
    """Raise InputError if a file's shared strings would expand beyond the limits."""
    if max_length > MAX_CELL_LENGTH or total_length > MAX_TEXT_LENGTH:
        raise InputError(
            f"{source} has cells of up to {max_length:,} characters, and {total_length:,} in all: "
            f"the limits are {MAX_CELL_LENGTH:,} and {MAX_TEXT_LENGTH:,}"
        )


@dataclasses.dataclass(frozen=True)
class Table:
    """Columns of equal length, with what is needed to locate a cell in a message."""

    source: str
    names: list[str] | None
    columns: Sequence[Series]
    lines: np.ndarray  # (rows,) each row's number in the source, from 1
    origin: Literal["text", "file", "npz", "frame"] = "text"  # a "file" has rows, not lines
    separator: str = ""  # of delimited text; a frame's text is read as if between commas
    decimal: str | None = None  # the decimal mark of its text, if anything settles it
    date_order: str | None = None  # as the user states it
    weights: np.ndarray | None = None  # (rows,) if the format has them
    has_label: bool | None = None  # whether the last column is a label, if the format says
    targets: np.ndarray | None = None  # (rows, k) several labels or targets; NaN where missing
    target_names: tuple[Any, ...] = ()
    index_count: int = 0  # leading columns that are pandas' index
    skipped_lines: tuple[int, ...] = ()  # of empty rows and totals, which `predict` leaves empty
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.columns or not len(self.lines):
            raise InputError(f"{self.source} has no rows of data")

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.columns)

    def get_name(self, index: int) -> str:
        """A column's name; empty without a header."""
        return self.names[index] if self.names else ""

    def describe_column(self, index: int) -> str:
        """A column as messages name it."""
        name = self.get_name(index)
        return f"column {index + 1} ({name})" if name else f"column {index + 1}"

    def describe_row(self, row: int) -> str:
        """A row as messages name it."""
        return f"{self.source}, {'line' if self.origin == 'text' else 'row'} {self.lines[row]}"

    def make_error(self, row: int | None, index: int, problem: str) -> InputError:
        """An error about a cell, or without a `row` about a column."""
        location = self.source if row is None else self.describe_row(row)
        return InputError(f"{location}, {self.describe_column(index)}: {problem}")

    def choose_advice(self, for_file: str, for_frame: str) -> str:
        """How to fix a fault: the commands have options, and a frame has types."""
        return for_frame if self.origin == "frame" else for_file

    def format_ignore_advice(self, index: int) -> str:
        """How to exclude a column."""
        method = self.choose_advice(f"--ignore {index + 1}", "the frame's `drop`")
        return f"leave it out with {method}"

    @property
    def categorical_advice(self) -> str:
        """How to declare that a column holds categories."""
        action = self.choose_advice("name it with --categorical", "give it a categorical type")
        return f"if the column holds categories, {action}"

    def find_name(self, name: str) -> int | None:
        """The index of the column with this name, or else with a similar one."""
        for get_key, indices_by_key in self._name_indexes:
            first, *others = indices_by_key.get(get_key(name), [None])
            if others:
                columns = f"columns {first + 1} and {others[0] + 1}"
                raise InputError(f"{self.source}: {columns} are both named {name!r}")
            if first is not None:
                return first
        return None

    def find_column(self, name: str) -> int:
        """The index of the column with this name, or this number from 1."""
        if (index := self.find_name(name)) is not None:
            return index
        if name.removeprefix("-").isdecimal() and 0 < abs(number := int(name)) <= self.width:
            return number - 1 if number > 0 else self.width + number
        names = ", ".join(self.names[:30]) if self.names else f"1 to {self.width}, with no header"
        raise InputError(f"{self.source} has no column {name!r}: its columns are {names}")

    def select_rows(self, rows: Any) -> Self:
        """The table of some rows."""
        parts = {name: getattr(self, name) for name in ("lines", "weights", "targets")}
        parts = {name: part[rows] for name, part in parts.items() if part is not None}
        columns = [series.select(rows) for series in self.columns]
        return dataclasses.replace(self, columns=columns, **parts)

    @functools.cached_property
    def _name_indexes(self) -> list[tuple[Callable[[str], str], dict[str, list[Any]]]]:
        """The columns by their names' keys, for each comparison from the strictest."""
        indexes: list[Any] = []
        for get_key in (str, cells.normalise_name, cells.fold_punctuation):
            indices_by_key = collections.defaultdict(list)
            for index, name in enumerate(self.names or ()):
                indices_by_key[get_key(name)].append(index)
            indexes.append((get_key, dict(indices_by_key)))
        return indexes
