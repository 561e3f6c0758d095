"""Tables serialised as CSV, Parquet and Excel."""

import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.training_input import convert_training


def format_csv(X, y, header=""):
    return header + "".join(
        ",".join(map(str, [*row, label])) + "\n" for row, label in zip(X, y, strict=True)
    )


def convert_frame(frame, y="y", task="classification", weights=None, **options):
    return convert_training(frame, y, weights, task, ReadOptions(**{"missing": "error"} | options))


def write_parquet(table):
    stream = io.BytesIO()
    pq.write_table(table if isinstance(table, pa.Table) else pa.Table.from_pandas(table), stream)
    return stream.getvalue()


def write_workbook(rows):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(stream)
    return stream.getvalue()


def format_column(cells):
    """A CSV whose first column has these cells."""
    return "v,n,y\n" + "".join(f'"{c}",{7 * k % 5},{"ab"[k % 2]}\n' for k, c in enumerate(cells))
