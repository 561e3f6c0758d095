"""A sheet of an Excel or OpenDocument workbook, as a table. Its cells keep their types."""

import io
import re
import zipfile
from typing import Any

import numpy as np

from jaxsmo import files
from jaxsmo.data.readers.layout import find_layout
from jaxsmo.data.readers.records import Record, select_lines
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.tables.schema import Schema
from jaxsmo.data.tables.series import Series, format_cell
from jaxsmo.data.tables.table import Table, check_text_size
from jaxsmo.errors import InputError

OLD_EXCEL_SIGNATURE = b"\xd0\xcf\x11\xe0"
OPENDOCUMENT_SIGNATURE = b"application/vnd.oasis.opendocument.spreadsheet"
ARCHIVE_SIGNATURES = b"xl/workbook.", OPENDOCUMENT_SIGNATURE
# A sheet is loaded as the whole rectangle around its cells. A mostly empty one must be smaller.
MAX_CELL_COUNT, MAX_SPARSE_CELL_COUNT, MIN_DENSITY = 2**26, 2**21, 0.01
CELL_PATTERN = re.compile(rb'<(?:\w+:)?c\b[^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
SHARED_CELL_PATTERN = re.compile(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d{1,9})')


def is_workbook(data: bytes) -> bool:
    """Whether the bytes are those of an .xlsx, .xlsb, .xls or .ods file."""
    is_archive = files.is_archive(data) and any(mark in data for mark in ARCHIVE_SIGNATURES)
    return is_archive or data.startswith(OLD_EXCEL_SIGNATURE)


def read_workbook(source: str, data: bytes, options: ReadOptions, known: Schema | None) -> Table:
    """The table. A sheet may have a title, empty rows and footnotes, as delimited text may."""
    calamine = files.import_extra("python_calamine", "excel", f"{source} is a workbook")
    try:
        if files.is_archive(data):
            _check_archive(source, zipfile.ZipFile(io.BytesIO(data)))
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        name = _select_sheet(source, book, options.sheet)
        lists_merges = OPENDOCUMENT_SIGNATURE not in data  # calamine cannot list those of .ods
        sheet = book.get_sheet_by_name(name, load_merged_cells=lists_merges)
        merged_ranges = sheet.merged_cell_ranges if lists_merges else ()
        _check_area(
            source, (sheet.total_height + 1) * (sheet.total_width + 1), sheet.height * sheet.width
        )
        rows = sheet.to_python(skip_empty_area=False)
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(f"cannot read {source} as a workbook: {error}") from None
    for (first, column), (last, _) in merged_ranges:
        for row in rows[first + 1 : last + 1]:
            row[column : column + 1] = rows[first][column : column + 1]
    start, stop = select_lines(len(rows), options)
    width = len(rows[0]) if rows else 0
    margin = next((k for k in range(width) if any(row[k] != "" for row in rows[start:stop])), 0)

    def iterate_records(first: int, last: int) -> Any:
        for line in range(first, last):
            yield Record([*map(format_cell, rows[line][margin:])], line, line + 1)

    layout = find_layout(source, iterate_records, start, stop, options, known)
    body = {
        line + 1: rows[line][margin : margin + layout.width]
        for line in range(layout.start, layout.stop)
    }
    for line in body:
        if any(cell != "" for cell in rows[line - 1][margin + layout.width :]):
            raise InputError(
                f"{source}, row {line}: it has a cell outside the table's {layout.width} columns"
            )
    filled = {line: row for line, row in body.items() if any(str(cell).strip() for cell in row)}
    columns = [_convert_cells(cells) for cells in zip(*filled.values(), strict=True)]
    skipped = tuple(line for line in body if line not in filled)
    return layout.build_table(columns, np.array(list(filled)), origin="file", skipped_lines=skipped)


def _convert_cells(cells: tuple[Any, ...]) -> Series:
    if {type(cell) for cell in cells if cell != ""} <= {int, float}:
        return Series.from_array(
            np.array([np.nan if cell == "" else cell for cell in cells], float)
        )
    return Series.from_array(np.array([None if cell == "" else cell for cell in cells], object))


def _select_sheet(source: str, book: Any, requested: str | None) -> str:
    """The name of the `requested` sheet, which may be a number; or of the only non-empty one."""
    names = book.sheet_names
    if requested is None:
        filled = [n for n in names if book.get_sheet_by_name(n, load_merged_cells=False).height]
        if len(filled) < 2:
            return (filled or names)[0]
    elif requested in names:
        return requested
    elif requested.isdecimal() and 0 < int(requested) <= len(names):
        return names[int(requested) - 1]
    raise InputError(f"{source} has the sheets {', '.join(names)}: choose one with --sheet")


def _check_archive(source: str, archive: zipfile.ZipFile) -> None:
    """Refuse an .xlsx file that exceeds the limits, before the parser allocates memory."""
    files.check_expanded_size(sum(entry.file_size for entry in archive.infolist()))
    names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
    shared = b"".join(archive.read(name) for name in names if "sharedstrings" in name.lower())
    lengths = np.array([*map(len, re.split(rb"</(?:\w+:)?si>", shared))])
    for sheet in (archive.read(name) for name in names if "worksheets/" in name.lower()):
        used = lengths.take(np.array(SHARED_CELL_PATTERN.findall(sheet), int), mode="clip")
        check_text_size(source, int(used.max(initial=0)), int(used.sum()))
        if references := CELL_PATTERN.findall(sheet):
            letters = max({each[0] for each in references}, key=lambda name: (len(name), name))
            width = sum(26**power * (code - 64) for power, code in enumerate(letters[::-1]))
            _check_area(source, width * max(int(each[1]) for each in references), len(references))


def _check_area(source: str, area: int, cell_count: int) -> None:
    limit = MAX_CELL_COUNT if cell_count >= MIN_DENSITY * area else MAX_SPARSE_CELL_COUNT
    if area > limit:
        raise InputError(
            f"{source}: a sheet's {cell_count:,} cells span {area:,} positions, over the limit of "
            f"{limit:,}; delete any stray cell far from the table, or save the sheet as CSV"
        )
