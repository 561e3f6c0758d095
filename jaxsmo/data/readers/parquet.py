"""A Parquet file, as a table."""

import dataclasses
from typing import Any

from jaxsmo import files
from jaxsmo.data.readers.frames import read_frame
from jaxsmo.data.tables.series import Series
from jaxsmo.data.tables.table import Table, check_size, check_text_size
from jaxsmo.errors import InputError


def is_parquet(data: bytes) -> bool:
    """Whether the bytes begin with Parquet's signature, and then a page header or a footer."""
    return data.startswith(b"PAR1\x15")


def read_parquet(source: str, data: bytes) -> Table:
    """The table, with the types that pandas recorded. Its index comes first, and is no feature."""
    arrow = files.import_extra("pyarrow", "parquet", f"{source} is a Parquet file")
    try:
        content, metadata = _read_columns(arrow, source, data)
    except (arrow.ArrowException, OSError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"cannot read {source} as a Parquet file: {reason}") from None
    index = [name for name in metadata.get("index_columns", ()) if name in content.column_names]
    table = read_frame(
        source, content.select([*index, *(n for n in content.column_names if n not in index)])
    )
    types = {entry["field_name"]: entry["pandas_type"] for entry in metadata.get("columns", ())}
    columns = [
        Series("category", None, series.load_spelling)
        if types.get(name) == "categorical"
        else series
        for name, series in zip(table.names or (), table.columns, strict=True)
    ]
    return dataclasses.replace(table, columns=columns, origin="file", index_count=len(index))


def _is_vector_type(types: Any, data_type: Any) -> bool:
    is_list = types.is_list(data_type) or types.is_large_list(data_type)
    if not (is_list or types.is_fixed_size_list(data_type)):
        return False
    return types.is_floating(data_type.value_type) or types.is_integer(data_type.value_type)


def _read_columns(arrow: Any, source: str, data: bytes) -> tuple[Any, dict[str, Any]]:
    """The Arrow table, and pandas' metadata. Sizes are checked before anything is expanded."""
    import pyarrow.compute
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(arrow.BufferReader(data))
    schema, groups = file.schema_arrow, map(file.metadata.row_group, range(file.num_row_groups))
    check_size(source, row_count := file.metadata.num_rows, len(schema))
    files.check_expanded_size(sum(group.total_byte_size for group in groups))
    flat = [field.name for field in schema if not arrow.types.is_nested(field.type)]
    vectors = [field.name for field in schema if _is_vector_type(arrow.types, field.type)]
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    check_size(source, row_count, sum(chunk.num_values for chunk in chunks) // max(row_count, 1))
    file = pyarrow.parquet.ParquetFile(arrow.BufferReader(data), read_dictionary=flat)
    content, columns, total_length = file.read(flat + vectors), {}, 0
    for field in schema:
        if field.name not in flat + vectors:  # it cannot be a feature, so it is not expanded
            columns[field.name] = arrow.repeat(arrow.scalar([str(field.type)]), row_count)
            continue
        column = content[field.name]
        for chunk in column.chunks if arrow.types.is_dictionary(column.type) else ():
            if "string" in str(chunk.dictionary.type) or "binary" in str(chunk.dictionary.type):
                lengths = pyarrow.compute.binary_length(chunk.dictionary).take(chunk.indices)
                total_length += pyarrow.compute.sum(lengths).as_py() or 0
                check_text_size(source, pyarrow.compute.max(lengths).as_py() or 0, total_length)
        columns[field.name] = column.cast(field.type)
    return arrow.table(columns), schema.pandas_metadata or {}
