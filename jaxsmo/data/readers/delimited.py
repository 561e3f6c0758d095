"""Delimited text as a table. The `csv` module reads any file, and pyarrow a large, regular one."""

import functools
import importlib.util
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxsmo.data.readers.dialect import SPACES, Text
from jaxsmo.data.readers.layout import TableLayout, find_layout
from jaxsmo.data.readers.records import Record, select_lines
from jaxsmo.data.tables import cells, dates
from jaxsmo.data.tables.numbers import find_decimal_mark, looks_numeric
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.tables.schema import Schema
from jaxsmo.data.tables.series import Series, Words, WordsBuilder
from jaxsmo.data.tables.table import Table, check_size
from jaxsmo.errors import InputError
from jaxsmo.files import Lines

MIN_ARROW_CELLS = 2**18  # fewer are read in less time than pyarrow takes to import
CHUNK_CELL_COUNT = 2**16


def read_delimited(source: str, lines: Lines, options: ReadOptions, known: Schema | None) -> Table:
    """The table. If it is a model's input, `known` is that model's schema."""
    start, stop = select_lines(len(lines), options)
    text = Text(source, lines, options.separator or "", options.quotes is not False)
    if not text.separator:
        separator = ";" if _is_one_column(lines, known) else text.find_separator(start, stop)
        text = text._replace(separator=separator)
    layout = find_layout(source, text.iterate_records, start, stop, options, known)
    if not layout.sample:
        raise InputError(f"{source} has no rows of data")
    _check_single_quotes(source, layout.sample[-1], layout.start + len(layout.sample))
    check_size(source, line_count := layout.stop - layout.start, layout.width)
    samples = [*itertools.zip_longest(*layout.sample, fillvalue="")]
    decimal = options.decimal or find_decimal_mark(samples, text.separator)
    reader, result = _ColumnReader(text, layout, decimal, options.quotes is None), None
    numeric = {
        k
        for k in range(min(layout.width, len(samples)))
        if reader.parse_numbers(samples[k]) is not None
    }
    if (
        line_count * layout.width >= MIN_ARROW_CELLS
        and text.separator.isascii()
        and importlib.util.find_spec("pyarrow")
    ):
        result = reader.read_with_arrow(
            numeric, {k for k, each in enumerate(samples) if _are_iso_dates(each)}
        )
    columns, row_lines, skipped = result or reader.read(numeric)
    return layout.build_table(
        columns, row_lines, separator=text.separator, decimal=decimal, skipped_lines=skipped
    )


def _are_iso_dates(column: Sequence[str]) -> bool:
    return dates.parse_iso_dates([cell for cell in column if cell]) is not None


def _is_one_column(lines: Lines, known: Schema | None) -> bool:
    """Only a model can tell one column with decimal commas from two columns of whole numbers."""
    if not (known and known.columns and len(known.columns) == 1):
        return False
    top, *rest = [line.strip() for line in lines if line.strip()] or [""]
    is_named = cells.fold_punctuation(top) == cells.fold_punctuation(known.columns[0].name)
    return is_named or (known.decimal == "," and all(map(looks_numeric, rest or [top])))


def _check_single_quotes(source: str, row: list[str], line: int) -> None:
    """Single quotes do not keep a cell whole. If every row has such a cell, no row is ragged."""
    for first, second in itertools.pairwise(row):
        if first.startswith("'") and second.endswith("'") and (first + second).count("'") == 2:
            raise InputError(
                f"{source}, line {line}: a cell that holds the separator must be in double "
                "quotes, not single ones"
            )


# The columns, the line number of each row, and the line numbers of empty rows.
Columns = tuple[list[Series], np.ndarray, tuple[int, ...]]


class _ColumnReader:
    """Reads the columns that hold only bare numbers as numbers, and the others as text."""

    def __init__(
        self, text: Text, layout: TableLayout, decimal: str | None, checks_quotes: bool
    ) -> None:
        self._text, self._layout, self._checks_quotes = text, layout, checks_quotes
        self._decimal, self._other_marks = decimal, "_.,".replace(decimal or " ", "")

    def parse_numbers(self, column: Sequence[str]) -> np.ndarray | None:
        """The cells' values; None unless each is missing, or a number with no thousands mark."""
        joined = "\n".join(column)
        if not joined.isascii() or any(mark in joined for mark in self._other_marks):
            return None
        column = [cell.replace(",", ".") for cell in column] if "," in joined else column
        try:
            return np.array(column, float)
        except ValueError:
            column = ["nan" if cells.may_be_missing(cell.strip()) else cell for cell in column]
        try:
            return np.array(column, float)
        except ValueError:
            return None

    def read(self, numeric: set[int]) -> Columns:
        """Read with the `csv` module. The `numeric` columns are tried as numbers."""
        numbers: dict[int, list[Any]] = {index: [] for index in numeric}
        texts = {k: WordsBuilder() for k in range(self._layout.width) if k not in numeric}
        lines: list[int] = []
        skipped: list[int] = []
        for chunk in self._iterate_chunks(lines, skipped):
            for index, builder in texts.items():
                builder.extend(chunk[index])
            for index, parts in numbers.items():
                parts.append(self.parse_numbers(chunk[index]))
        if failed := {k for k, parts in numbers.items() if any(part is None for part in parts)}:
            return self.read(numeric - failed)

        def build_series(index: int) -> Series:
            if index in texts:
                return Series.from_words(texts[index].build())
            return Series("number", np.concatenate(numbers[index]), lambda: self._read_words(index))

        return (
            [*map(build_series, range(self._layout.width))] * bool(lines),
            np.array(lines),
            tuple(skipped),
        )

    def read_with_arrow(self, numeric: set[int], iso_dates: set[int]) -> Columns | None:
        """`read` with pyarrow; None unless each line is one row with the sample's types."""
        import pyarrow as pa

        layout, text_type = self._layout, pa.dictionary(pa.int32(), pa.string())
        number_type = pa.float64() if self._decimal or self._text.separator == "," else pa.int64()
        types = [
            number_type if k in numeric else pa.timestamp("us") if k in iso_dates else text_type
            for k in range(layout.width)
        ]
        try:
            content = self._parse_with_arrow(dict(enumerate(types)))
        except pa.ArrowException:
            return None
        if content.num_rows != layout.stop - layout.start:
            return None

        def convert_words(column: Any) -> Words:
            column = column.combine_chunks()
            return Words(column.dictionary.to_pylist(), np.asarray(column.indices))

        def build_series(index: int) -> Series:
            if types[index] == text_type:
                return Series.from_words(convert_words(content[index]))
            series = Series.from_array(content[index].to_numpy())
            return Series(
                series.kind,
                series.values,
                lambda: convert_words(self._parse_with_arrow({index: text_type})[0]),
            )

        columns, is_empty = (
            [*map(build_series, range(layout.width))],
            np.ones(content.num_rows, bool),
        )
        content = None  # the columns' closures outlive this call
        for series in columns:
            if series.values is not None:
                is_empty &= np.isnan(series.values)
            else:
                is_empty &= np.array([not word for word in series.text.words])[series.text.codes]
            if not is_empty.any():
                return columns, np.arange(layout.start, layout.stop) + 1, ()
        return None

    def _parse_with_arrow(self, types: dict[int, Any]) -> Any:
        """An Arrow table of the columns that have `types`."""
        import pyarrow.csv

        (_, lines, separator, has_quotes), layout = self._text, self._layout
        missing = [
            case(word) for word in (*cells.MISSING_WORDS, "na") for case in (str.lower, str.upper)
        ]
        return pyarrow.csv.read_csv(
            pyarrow.BufferReader(lines.get_bytes(layout.start, layout.stop)),
            pyarrow.csv.ReadOptions(
                column_names=[*map(str, range(layout.width))], block_size=2**22
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char='"' if has_quotes else False),
            pyarrow.csv.ConvertOptions(
                column_types={str(index): each for index, each in types.items()},
                include_columns=[*map(str, types)],
                null_values=missing,
                decimal_point=self._decimal or ".",
            ),
        )

    def _read_words(self, index: int) -> Words:
        builder = WordsBuilder()
        for chunk in self._iterate_chunks([], []):
            builder.extend(chunk[index])
        return builder.build()

    def _iterate_chunks(self, lines: list[int], skipped: list[int]) -> Iterator[list[Any]]:
        """Yield chunks of columns. Append the line numbers to `lines`, or if empty `skipped`."""
        text, (source, _, width, start, stop, *_) = self._text, self._layout

        def iterate_rows() -> Iterator[list[str]]:
            for record in text.iterate_records(start, stop, is_strict=True):
                row, line = record.cells, record.start
                if not (row and row[0].strip()) and not any(map(str.strip, row)):
                    has_cells = '"' in text.lines[line] or (
                        text.separator != SPACES and len(row) > 1
                    )
                    skipped.extend([line + 1] if has_cells or width == 1 else [])
                    continue
                if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
                    raise InputError(
                        f"{source}, line {line + 1}: it has {len(row)} columns, where the others "
                        f"have {width}; if it is not part of the table, give the table's --rows"
                    )
                if record.stop > line + 1 and self._checks_quotes:
                    self._check_spanning_quotes(record)
                lines.append(line + 1)
                yield row

        for rows in itertools.batched(iterate_rows(), max(CHUNK_CELL_COUNT // width, 64)):
            yield [*zip(*rows, strict=False)]

    def _check_spanning_quotes(self, record: Record) -> None:
        """Raise InputError if each line would be a row too, were quotes ordinary characters."""
        if self._is_regular_unquoted:
            raise InputError(
                f"{self._text.source}, line {record.start + 1}: a quote joins this line with the "
                f"next {record.stop - record.start - 1}, but each may be a row: give --quotes if "
                "it is one cell, or --no-quotes"
            )

    @functools.cached_property
    def _is_regular_unquoted(self) -> bool:
        layout, text = self._layout, self._text._replace(has_quotes=False)
        records = text.iterate_records(layout.start, layout.stop)
        return layout.width > 1 and all(len(each.cells) in (0, layout.width) for each in records)
