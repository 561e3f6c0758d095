"""Reading a data file, in whichever format its content shows."""

import dataclasses

from jaxsmo import files
from jaxsmo.data.readers.arff import is_arff, read_arff
from jaxsmo.data.readers.arrays import read_arrays, read_matrix
from jaxsmo.data.readers.delimited import read_delimited
from jaxsmo.data.readers.libsvm import SparseRows, is_libsvm, read_libsvm_data
from jaxsmo.data.readers.parquet import is_parquet, read_parquet
from jaxsmo.data.readers.workbook import is_workbook, read_workbook
from jaxsmo.data.tables.inference import SAMPLE_SIZE
from jaxsmo.data.tables.numbers import find_decimal_mark
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.tables.schema import Schema
from jaxsmo.data.tables.table import Table
from jaxsmo.data.tables.totals import drop_totals_row
from jaxsmo.errors import InputError


def read_file(
    path: files.PathLike,
    options: ReadOptions,
    known: Schema | None = None,
    is_multilabel: bool = False,
) -> Table | SparseRows:
    """A file's content. If it is a model's input, `known` is that model's schema."""
    content = _read_content(path, options, known, is_multilabel)
    return apply_options(content, options, known) if isinstance(content, Table) else content


def apply_options(
    table: Table, options: ReadOptions, known: Schema | None = None, keeps_rows: bool = False
) -> Table:
    """The steps that every source takes once it is a table. Unless it `keeps_rows`, totals go."""
    columns = [
        series.mark_missing(options.na) if options.na else series for series in table.columns
    ]
    decimal = options.decimal or table.decimal
    if not decimal:
        texts = (each.text.words for each in columns if each.kind == "text")
        marked = (
            [w for w in words if "." in w or "," in w][:SAMPLE_SIZE] + words[:SAMPLE_SIZE]
            for words in texts
        )
        decimal = find_decimal_mark(marked, table.separator) or (known.decimal if known else None)
    table = dataclasses.replace(table, columns=columns, decimal=decimal, date_order=options.dates)
    return table if keeps_rows else drop_totals_row(table)


def _read_content(
    path: files.PathLike, options: ReadOptions, known: Schema | None, is_multilabel: bool
) -> Table | SparseRows:
    data, source = files.read_array_or_bytes(path), files.describe_path(path)
    if not isinstance(data, bytes):
        if options.rows:
            raise InputError(f"--rows applies to delimited text and workbooks, not to {source}")
        return read_matrix(source, data, options)
    if options.labels:
        raise InputError(f"--labels applies to a .npy file, and {source} is none: use --target")
    if is_workbook(data):
        return read_workbook(source, data, options, known)
    if options.rows and (is_parquet(data) or files.is_archive(data)):
        raise InputError(f"--rows applies to delimited text and workbooks, and {source} is neither")
    if is_parquet(data):
        return read_parquet(source, data)
    if files.is_archive(data):
        return read_arrays(source, files.decode_arrays(data, source))
    if b"\0" in data[:4096] and not options.encoding:
        raise InputError(
            f"{source} is not UTF-8 text, a workbook, Parquet, .npy or .npz; if it is text, give "
            "its --encoding, such as utf-16, or utf-8 if the NUL bytes in it only pad its cells"
        )
    lines = files.decode_lines(data, source, options.encoding)
    del data
    if not options.rows and is_arff(lines):
        return read_arff(source, lines[:])
    if not (options.rows or options.separator) and is_libsvm(lines):
        return read_libsvm_data(source, lines[:], bool(known and known.serials), is_multilabel)
    return read_delimited(source, lines, options, known)
