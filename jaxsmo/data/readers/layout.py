"""Locating the header and the data rows in a text file or a sheet."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.data.readers.header import RowProfile, find_recurring
from jaxsmo.data.readers.margins import count_title_rows, find_footnotes, is_units_row
from jaxsmo.data.readers.records import MAX_MARGIN_ROWS, Record, Row, take_sample
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.tables.schema import Schema
from jaxsmo.data.tables.series import Series
from jaxsmo.data.tables.table import Table
from jaxsmo.errors import InputError


class TableLayout(NamedTuple):
    """A table's header, and the lines `start:stop` of its rows."""

    source: str
    names: list[str] | None
    width: int
    start: int
    stop: int
    sample: list[Row]  # its first rows
    notes: tuple[str, ...]

    def build_table(self, columns: Sequence[Series], lines: np.ndarray, **fields: Any) -> Table:
        """The table, without any repetitions of its header, as in two files that were joined."""
        has_index = self.names is not None and not self.names[0] and self.width > 1
        table = Table(
            self.source,
            self.names,
            columns,
            lines,
            index_count=int(has_index),
            notes=self.notes,
            **fields,
        )
        if not self.names or any(series.kind != "text" for series in columns):
            return table
        is_header = np.ones(len(lines), bool)
        for name, (words, codes) in zip(self.names, (each.text for each in columns), strict=True):
            is_header &= np.array([word.lstrip("\ufeff") == name for word in words])[codes]
        if not is_header.any():
            return table
        skipped = tuple(sorted((*table.skipped_lines, *lines[is_header].tolist())))
        return dataclasses.replace(table.select_rows(~is_header), skipped_lines=skipped)


def find_layout(
    source: str,
    iterate_records: Callable[[int, int], Iterator[Record]],
    start: int,
    stop: int,
    options: ReadOptions,
    known: Schema | None,
) -> TableLayout:
    """The layout within the lines `start:stop`. A model's input has a `known` schema."""
    if not (sample := take_sample(iterate_records(start, stop))):
        raise InputError(f"{source} has no rows of data")
    last_lines = range(max(stop - 2 * MAX_MARGIN_ROWS, sample[0].stop), stop)
    tail = [each for line in last_lines for each in iterate_records(line, line + 1)]
    footnotes = [] if options.rows else find_footnotes(tail, sample)
    notes = tuple(
        f"{source}, line {each.start + 1} is a footnote, and is left out" for each in footnotes[:1]
    )
    stop = footnotes[0].start if footnotes else stop
    while stop > start and not any(map(str.strip, next(iterate_records(stop - 1, stop)).cells)):
        stop -= 1
    sample = [record for record in sample if record.start < stop] or sample
    rows, stated = [record.cells for record in sample], options.header
    profile = RowProfile.from_rows(rows)
    first = 0 if options.rows else count_title_rows(profile, sample, known)
    has_header = profile.is_header(rows[first], rows[first + 1 :], known)
    # With no header under it, what looked like a padded title may be a row with missing values.
    if not (has_header if stated is None else stated and has_header is not False):
        while first and profile.may_be_row(rows[first - 1]):
            first -= 1
            has_header = False if find_recurring(rows[first], rows[first + 1 :], known)[0] else None
    location = f"{source}, line {sample[first].start + 1}"
    if stated is None and has_header is None:
        raise InputError(
            f"{location}: cannot tell whether this line names the columns: give --header or "
            "--no-header, and if the table begins elsewhere its --rows"
        )
    if has_header if stated is None else stated:
        names = profile.get_names(rows[first], rows[first + 1 :], location)
        if rows[first + 1 :] and is_units_row(
            profile, rows[first + 1], rows[first + 2 :], options.na
        ):
            first += 1
            notes += (f"{source}, line {sample[first].start + 1} holds units, and is left out",)
        return TableLayout(
            source, names, profile.width, sample[first].stop, stop, rows[first + 1 :], notes
        )
    # With no title or header, even rows of empty cells at the very top are part of the table.
    return TableLayout(
        source,
        None,
        profile.width,
        sample[first].start if first else start,
        stop,
        rows[first:],
        notes,
    )
