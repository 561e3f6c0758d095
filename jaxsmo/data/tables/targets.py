"""Several label columns of a table: a regression's targets, or a multilabel classifier's."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxsmo.data.dataset import MULTILABEL_RULE
from jaxsmo.data.tables import cells
from jaxsmo.data.tables.encoding import check_complete, check_not_nested
from jaxsmo.data.tables.inference import infer_unit
from jaxsmo.data.tables.labels import read_targets
from jaxsmo.data.tables.schema import Column, Schema
from jaxsmo.data.tables.table import Table
from jaxsmo.errors import InputError

INDICATORS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}


def describe_targets(table: Table, names: Sequence[str], task: str) -> tuple[Column, ...]:
    """The columns of these names or numbers."""
    indices = [*map(table.find_column, names)]
    if task == "novelty" and indices:
        raise InputError(f"a one-class model takes one label column, not {', '.join(names)}")
    if len(set(indices)) < len(indices):
        raise InputError(f"{table.source}: the targets {', '.join(names)} name a column twice")
    return tuple(
        Column(k, table.get_name(k), unit=infer_unit(table, k) if task == "regression" else "")
        for k in indices
    )


def locate_targets(table: Table, schema: Schema) -> tuple[Column, ...]:
    """The schema's targets in another table; none unless it has them all."""
    if not (table.names and schema.is_named):
        return schema.targets if table.width == schema.width else ()
    indices = [table.find_name(column.name) for column in schema.targets]
    pairs = zip(schema.targets, indices, strict=True)
    found = tuple(dataclasses.replace(c, index=index) for c, index in pairs if index is not None)
    return found if len(found) == len(indices) else ()


def attach_targets(table: Table, columns: Sequence[Column], task: str, missing: str) -> Table:
    """The table with the values of any `columns` as its `targets`."""
    if not columns:
        return table
    values = [
        read_targets(table, column.index, column.unit)[0]
        if task == "regression"
        else _read_indicators(table, column.index)
        for column in columns
    ]
    for column, vector in zip(columns, values, strict=True) if missing == "error" else ():
        check_complete(table, column.index, np.isnan(vector))
    names = tuple(column.title for column in columns)
    return dataclasses.replace(table, targets=np.stack(values, axis=1), target_names=names)


def _read_indicators(table: Table, index: int) -> np.ndarray:
    check_not_nested(table, index)
    text = table.columns[index].text
    values = [INDICATORS.get(cells.normalise_name(word).casefold(), np.nan) for word in text.words]
    for code, (word, value) in enumerate(zip(text.words, values, strict=True)):
        if np.isnan(value) and not cells.may_be_missing(word):
            raise table.make_error(text.find_row(code), index, f"it is {word!r}: {MULTILABEL_RULE}")
    return np.array(values, float)[text.codes]
