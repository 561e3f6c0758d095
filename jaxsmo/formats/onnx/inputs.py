"""A graph's inputs and their encoding as features, according to the model's schema."""

import numpy as np

from jaxsmo.data.tables.categories import build_patterns
from jaxsmo.data.tables.schema import Column
from jaxsmo.errors import InputError
from jaxsmo.formats.onnx.graph import Graph, Value
from jaxsmo.formats.onnx.text import encode_text
from jaxsmo.model.fitted import FittedModel

OUTPUT_NAMES = "label", "value", "scores", "probabilities"


def build_inputs(graph: Graph, model: FittedModel) -> list[tuple[Value, Column | None]]:
    """The features of one matrix input, or of an input for each column if any is not numeric.

    A text's features are too many for all rows at once, so its strings are given with its column.
    """
    schema = model.input_schema
    columns = schema.columns or ()
    if all(column.kind in ("number", "vector") for column in columns):
        return [(graph.add_input(float, ("rows", model.features), "X"), None)]
    return [
        (graph.add_input(str, ("rows",), name), column)
        if column.kind == "text"
        else (_encode_column(graph, column, name, schema.similar, schema.na), None)
        for column, name in zip(columns, _choose_input_names(columns), strict=True)
    ]


def build_features(
    graph: Graph, model: FittedModel, inputs: list[tuple[Value, Column | None]]
) -> Value:
    """Scaled (rows, features), from some rows of `build_inputs`."""
    schema = model.input_schema
    parts = (
        encode_text(graph, text, value, schema.na) if text else value for value, text in inputs
    )
    X = graph.Concat(*parts, axis=1)
    if schema.missing == "mean":
        means = np.array(schema.means, float)
        for column, span in zip(schema.columns or (), schema.get_spans(), strict=True):
            means[span] = np.nan if column.kind == "text" else means[span]  # it stays invalid
        X = graph.Where(graph.Less(graph.Abs(X), np.inf), X, means)
    if not (scaling := model.scaling):
        return X
    if scaling.factor is None:
        return graph.normalise_rows(X)
    offset, factor = np.zeros(model.features), np.ones(model.features)
    columns = slice(None) if scaling.columns is None else scaling.columns
    offset[columns], factor[columns] = (
        0 if scaling.offset is None else scaling.offset,
        scaling.factor,
    )
    return graph.Mul(graph.Sub(X, offset), factor)


def _choose_input_names(columns: tuple[Column, ...]) -> list[str]:
    names = [column.title for column in columns]
    for index, name in enumerate(names):
        if name in (*OUTPUT_NAMES, *names[:index]):
            names[index] = f"{name}_{columns[index].index + 1}"
    if len(set(names)) < len(names):
        raise InputError(f"cannot export the model: ONNX input names must be distinct, not {names}")
    return names


def _encode_column(
    graph: Graph, column: Column, name: str, similar: str, na_values: tuple[str, ...]
) -> Value:
    """A column's features, which are NaN for a missing value."""
    if column.kind == "vector":
        return graph.add_input(float, ("rows", column.length), name)
    if column.kind != "category":
        return graph.Unsqueeze(graph.add_input(float, ("rows",), name), [1])
    distinct_values, _, codes = graph.add_node("Unique", [graph.add_input(str, ("rows",), name)], 3)

    def match_pattern(pattern: str) -> Value:
        return graph.Unsqueeze(graph.RegexFullMatch(distinct_values, pattern=pattern), [1])

    patterns, missing_pattern = build_patterns(column.categories, similar, na_values)
    one_hot = graph.cast(graph.Concat(*map(match_pattern, patterns), axis=1), float)
    is_unknown = graph.Equal(graph.sum(one_hot, 1, keepdims=True), 0.0)
    if column.has_other:
        one_hot = graph.Concat(one_hot, graph.cast(is_unknown, float), axis=1)
    return graph.Gather(
        graph.Where(graph.And(is_unknown, match_pattern(missing_pattern)), np.nan, one_hot), codes
    )
