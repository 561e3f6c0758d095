"""A pandas, polars or Arrow frame, as a table."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from jaxsmo.data.dataset import validate_weights
from jaxsmo.data.matrices import as_numbers, densify
from jaxsmo.data.tables.numbers import MAX_EXACT_INTEGER
from jaxsmo.data.tables.series import Kind, Series
from jaxsmo.data.tables.table import Table, check_size
from jaxsmo.errors import InputError


def is_frame(X: Any) -> bool:
    """Whether X is a data frame. This imports nothing."""
    return hasattr(type(X), "columns") or hasattr(type(X), "column_names")


def get_column_names(X: Any) -> tuple[Any, ...] | None:
    """A frame's column names; None for anything else."""
    return (
        tuple(X.column_names if hasattr(type(X), "column_names") else X.columns)
        if is_frame(X)
        else None
    )


def read_frame(source: str, frame: Any, needed: Sequence[str] = ()) -> Table:
    """A frame's table, or an array's. If it has all the `needed` columns, it may have no others."""
    if not is_frame(frame):
        return _build_table(source, None, [(column, None) for column in np.asarray(frame).T])
    return _build_table(source, *_convert_frame(source, frame, needed))


def get_target_names(frame: Any, y: Any) -> list[str]:
    """The frame's columns that y names; none if it holds the labels themselves."""
    if isinstance(y, str):
        return [y]
    if not (isinstance(y, list | tuple) and y and all(isinstance(each, str) for each in y)):
        return []
    is_named = len(set(y)) == len(y) and set(y) <= set(map(str, get_column_names(frame) or ()))
    return list(y) if is_named or (len(y) != len(frame) and len(set(y)) == len(y)) else []


def read_labelled_frame(source: str, frame: Any, y: Any, weights: Any) -> tuple[Table, Any]:
    """A frame's table, with y appended unless it names columns; and any non-text labels."""
    names, vectors = _convert_frame(source, frame)
    table, row_count, labels = _build_table(source, names, vectors), len(vectors[0][0]), None
    weights = None if weights is None else validate_weights(weights, row_count)
    if len(y_names := get_target_names(frame, y)) > 1:
        return dataclasses.replace(table, weights=weights), None
    y = y_names[0] if y_names else y
    if isinstance(y, str):
        if y not in names:
            raise InputError(f"{source} has no column {y!r}")
        labels = vectors[names.index(y)][0]
    elif y is None:
        table = dataclasses.replace(table, has_label=False)
    elif len(shape := np.shape(y)) == 2 and shape[1] > 1:
        if shape[0] != row_count:
            raise InputError(f"{source} has {row_count} rows, but y has shape {shape}")
        targets, classes = as_numbers(densify(y), "y"), get_column_names(y) or ()
        table = dataclasses.replace(table, has_label=False, targets=targets, target_names=classes)
    else:
        if shape[:1] != (row_count,):
            raise InputError(f"{source} has {row_count} rows, but y has shape {shape}")
        (labels, kind), name = _convert_labels(y), getattr(y, "name", None)
        name = name if isinstance(name, str) and name not in names else ""
        columns = [*table.columns, Series.from_array(labels, kind)]
        table = dataclasses.replace(table, names=[*names, name], columns=columns, has_label=True)
    if labels is not None and labels.dtype.kind in "OUST":
        is_text = any(issubclass(t, str | bytes | Collection) for t in set(map(type, labels)))
        labels = None if is_text else labels
    return dataclasses.replace(table, weights=weights), labels


def _build_table(source: str, names: list[str] | None, vectors: Sequence[Any]) -> Table:
    lines = np.arange(len(vectors[0][0]) if vectors else 0) + 1
    check_size(source, len(lines), len(vectors))
    index_count = sum(
        name.startswith("__index_level_") or (not name and not k)
        for k, name in enumerate(names or ())
    )
    columns = [Series.from_array(*vector) for vector in vectors]
    # Where the typed numbers would be written with points, as in its CSV, so would the text.
    has_point = any(
        each.kind == "number" and (each.values[:100] % 1 > 0).any()
        for each in columns
        if each.values is not None
    )
    return Table(
        source,
        names,
        columns,
        lines,
        "frame",
        ",",
        "." if has_point else None,
        index_count=index_count,
    )


def _convert_frame(
    source: str, frame: Any, needed: Sequence[str] = ()
) -> tuple[list[str], list[Any]]:
    """A frame's names, and each column's array and declared kind. A stored index comes first."""
    import narwhals.stable.v2 as nw

    try:
        columns = [*nw.from_native(frame, eager_only=True).iter_columns()]
    except (TypeError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise InputError(
            f"{source} must be an eager frame with distinct column names: {reason}"
        ) from None
    if needed and set(needed) <= {str(column.name) for column in columns}:
        kept = set(needed)
        columns = [column for column in columns if str(column.name) in kept]
    columns.sort(key=lambda column: not str(column.name).startswith("__index_level_"))
    return [str(column.name).strip() for column in columns], [*map(_convert_series, columns)]


def _convert_labels(y: Any) -> tuple[np.ndarray, Kind | None]:
    import narwhals.stable.v2 as nw

    if is_frame(y):
        return _convert_frame("y", y)[1][0]
    if isinstance(series := nw.from_native(y, series_only=True, pass_through=True), nw.Series):
        return _convert_series(series)
    array = np.asarray(densify(y)).ravel()
    if array.dtype.kind == "U":  # NumPy has converted any NaN to "nan"
        array = np.array(y, object).ravel()
    return array, None


def _convert_series(series: Any) -> tuple[np.ndarray, Kind | None]:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if dtype in (nw.List, nw.Array) and not series.null_count():
        return series.to_numpy(), None
    has_nulls = dtype.is_integer() and 0 < series.null_count() < len(series)
    if has_nulls and max(int(series.max()), -int(series.min())) < MAX_EXACT_INTEGER:
        series = series.cast(nw.Float64)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    is_typed = series.dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration)
    if is_typed or ((dtype.is_integer() or dtype == nw.Boolean) and not series.null_count()):
        return series.to_numpy(), None
    items = np.fromiter(series.to_list(), object, len(series))
    items[series.is_null().to_numpy()] = None
    return items, "category" if dtype in (nw.Categorical, nw.Enum) else None
