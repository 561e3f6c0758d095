"""The role of each column of a training table: the label, an id, a feature, or none."""

import dataclasses
import re

import numpy as np

from jaxsmo.data.tables.encoding import check_not_nested, locate_columns
from jaxsmo.data.tables.inference import (
    MAX_DISTINCT_FRACTION,
    infer_column,
    is_empty,
    is_free_text,
    is_numeric,
)
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.tables.schema import Column, Schema
from jaxsmo.data.tables.table import Table
from jaxsmo.data.tables.tfidf import infer_terms
from jaxsmo.errors import InputError

MAX_LABEL_VALUES = 20  # this few whole numbers may be classes
LABEL_NAMES = {"y", "label", "labels", "class", "target", "outlier", "anomaly"}
ID_NAME_PATTERN = re.compile(
    r"(?i:(.*[\W_])?(uu|gu)?id|id[\W_].*|(customer|client|user|row|order|patient|account)id"
    r"|identifier|index|row[\W_]?(names?|number)|unnamed: 0(\.\d+)?|__index_level_\d+__)"
    r"|.*[a-z\d]I[dD]"
)


def infer_schema(
    table: Table, options: ReadOptions, task: str, earlier: Schema | None = None
) -> Schema:
    """Which columns are features, and their types. The means are not yet known.

    To resume a model with an `earlier` schema, the columns of the same names keep their roles.
    """
    declared, excluded = (
        set(map(table.find_column, options.categorical)),
        _find_excluded(table, options),
    )
    texts = set(map(table.find_column, options.text))
    if both := texts & declared:
        raise table.make_error(None, min(both), "it cannot be both --text and --categorical")
    ids, earlier_columns = _find_ids(table, options, declared | texts | excluded), {}
    if earlier and earlier.is_named and table.names and not options.ignore:
        indices, target = locate_columns(table, earlier, options.target)
        earlier_columns = dict(zip(indices, earlier.columns or (), strict=True))
        target = None if options.targets else table.width - 1 if table.has_label else target
        if target is None and task != "novelty" and table.has_label is None and not options.targets:
            raise InputError(
                f"{table.source} lacks the model's label {earlier.target_name!r}: give --target"
            )
        indices = [index for index in indices if index not in excluded]
        ids = set(locate_ids(table, earlier))
    else:
        others = excluded | texts
        target = _find_target(table, options, task, others if options.target else others | ids)
        unused = excluded | ids | {target}
        indices = [
            index
            for index in range(table.width)
            if index not in unused and not _is_margin(table, index)
        ]
    if not indices:
        raise InputError(f"{table.source} has no feature columns, only {table.width} in all")

    def infer(index: int) -> Column:
        old, own_table = earlier_columns.get(index), table
        if index in texts or (old and old.kind == "text"):
            check_not_nested(table, index)
            return infer_terms(table, Column(index, table.get_name(index)))
        if old and old.date_order and not table.date_order:
            own_table = dataclasses.replace(table, date_order=old.date_order)
        is_declared = index in declared or bool(old and old.is_declared)
        column = infer_column(own_table, index, options.similar, is_declared)
        # Encoded as all zeros, a new category would be nearer to the known ones than they are to
        # each other.
        return dataclasses.replace(
            column, has_other=task == "novelty" and column.kind == "category"
        )

    return Schema(
        tuple(map(infer, indices)),
        table.width,
        target,
        target_name="" if target is None else table.get_name(target),
        missing=options.missing or "error",
        na=tuple(options.na),
        similar=options.similar,
        decimal=table.decimal,
        ids=tuple(Column(index, table.get_name(index)) for index in sorted(ids - {target})),
    )


def locate_ids(table: Table, schema: Schema) -> list[int]:
    """The indices of the training table's ids in another table, which need not have them."""
    indices = []
    for column in schema.ids:
        if table.names and column.name:
            indices.append(table.find_name(column.name))
        elif table.width == schema.width and not table.names or column.index < table.index_count:
            indices.append(column.index)
    return [index for index in indices if index is not None]


def find_repeated_ids(table: Table, schema: Schema, options: ReadOptions) -> tuple[str, ...]:
    """The features with an id's name. Their values recur, which would leak between folds."""
    declared = set(map(table.find_column, options.categorical))
    return tuple(
        column.name
        for column in schema.columns or ()
        if _may_be_id(table, column.index) and column.index not in declared
        if options.id != "none" and table.columns[column.index].kind != "category"
    )


def _is_margin(table: Table, index: int) -> bool:
    return bool(table.names) and not table.get_name(index) and is_empty(table.columns[index])


def _find_excluded(table: Table, options: ReadOptions) -> set[int]:
    """The columns to which the user has given another role."""
    id_name = None if options.id == "none" else options.id
    names = *options.ignore, *options.targets, options.weight, options.group, id_name
    return {table.find_column(name) for name in names if name}


def _find_ids(table: Table, options: ReadOptions, assigned: set[int]) -> set[int]:
    """The index, `options.id`, and unassigned columns with an id's name and distinct values."""
    ids = {index for index in range(table.index_count) if not _is_margin(table, index)} - assigned
    if options.id == "none":
        return ids
    for index in set(range(table.width)) - assigned:
        if _may_be_id(table, index):
            distinct_count = len(table.columns[index].text.words)
            ids |= {index} if distinct_count >= MAX_DISTINCT_FRACTION * len(table.lines) else set()
    return ids | {table.find_column(options.id)} if options.id else ids


def _may_be_id(table: Table, index: int) -> bool:
    """Whether a column has a name such as customer_id or PassengerId, and no fractions."""
    values = table.columns[index].values
    if not ID_NAME_PATTERN.fullmatch(table.get_name(index).strip()):
        return False
    return values is None or not (values[np.isfinite(values)] % 1).any()


def _find_target(table: Table, options: ReadOptions, task: str, unused: set[int]) -> int | None:
    """The label column's index: by default, the last in use."""
    if options.targets:
        return None
    if options.target == "none" or (table.has_label is False and not options.target):
        if task != "novelty" and table.targets is None and table.origin != "frame":
            advice = ": give --labels FILE" if table.columns[0].kind == "nested" else ""
            raise InputError(
                f"{task} needs a label column, and {table.source} is read with none{advice}"
            )
        return None
    if options.target:
        if (index := table.find_column(options.target)) in unused:
            title = table.describe_column(index)
            raise InputError(f"{table.source}: the label, {title}, has another use")
        return index
    index = table.width - 1 if table.has_label else max(set(range(table.width)) - unused, default=0)
    is_text = table.columns[index].kind == "text" and is_free_text(table.columns[index])
    if is_text and task != "novelty" and not table.has_label:
        raise table.make_error(None, index, "it is free text: name the label column with --target")
    if task != "novelty" or table.has_label:
        return index
    if index > 0 and not is_text and _may_be_label(table, index):
        raise InputError(
            f"{table.source}: a one-class model needs no label, but {table.describe_column(index)} "
            f"may be one: give --target {index + 1} to set it aside, or --target none to use it"
        )
    return None


def _may_be_label(table: Table, index: int) -> bool:
    """Whether a column is text, is named as labels are, or has a few unexplained whole numbers."""
    name, series = table.get_name(index), table.columns[index]
    if series.kind == "nested":
        return False
    if name.casefold() in LABEL_NAMES or not (
        is_numeric(series) or series.kind in ("date", "duration")
    ):
        return True
    if series.values is None:
        values = {word.removeprefix("+") for word in series.text.words if word}
    else:
        values = {f"{value:g}" for value in np.unique(series.values[np.isfinite(series.values)])}
    if name and not name.isdecimal():
        return values == {"-1", "1"}
    return len(values) <= MAX_LABEL_VALUES and all(v.lstrip("-").isdecimal() for v in values)
