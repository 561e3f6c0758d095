"""Assembly of a model's ONNX graph and file."""

import json
from typing import IO, Any

import numpy as np
from onnx import helper

from jaxsmo.formats.onnx import decisions
from jaxsmo.formats.onnx.graph import Graph, Value
from jaxsmo.formats.onnx.inputs import build_features, build_inputs
from jaxsmo.formats.onnx.scores import KERNELS, build_scores, count_values_per_row
from jaxsmo.formats.onnx.text import TOKENISER_DOMAIN
from jaxsmo.formats.validation import reject_unsupported
from jaxsmo.kernels.standard import Linear
from jaxsmo.model.fitted import FittedModel

# (opset, IR version): ONNX 1.12's for old runtimes, and 1.15's for RegexFullMatch on categories.
NUMERIC_VERSIONS, TEXT_VERSIONS = (17, 8), (20, 9)
MAX_VALUE_COUNT = 2**28 - 2**24  # float64 values: the 2 GB file limit, less 128 MB for the graph
# Kernel values per block of rows. A block fits in the CPU cache, and memory does not grow with rows
# × vectors.
BLOCK_VALUES = 2**19
MAX_CATEGORY_COUNT = 10_000  # each is a node of the graph


def write_model(model: FittedModel, stream: IO[bytes]) -> None:
    """Write the graph: the label or value, then any scores, then any probabilities."""
    _check_exportable(model)
    graph = Graph()
    zeros, scores, *probabilities = _score_in_blocks(graph, model, build_inputs(graph, model))
    scores, *probabilities = (graph.Add(output, zeros) for output in (scores, *probabilities))
    if model.targets:
        graph.add_output(scores, float, ("rows", len(model.targets)), "value")
    elif model.svm.task == "regression":
        graph.add_output(graph.Reshape(scores, [-1]), float, ("rows",), "value")
    else:
        indices, labels = decisions.predict_class_indices(graph, model, scores), _get_labels(model)
        shape = ("rows", len(model.biases)) if model.multiclass == "multilabel" else ("rows",)
        is_invalid = graph.IsNaN(zeros if len(shape) == 2 else graph.Reshape(zeros, [-1]))
        indices = graph.Where(is_invalid, len(labels) - 1, indices)
        graph.add_output(graph.Gather(labels, indices), labels.dtype, shape, "label")
        graph.add_output(scores, float, ("rows", len(model.biases)), "scores")
    for output in probabilities:
        graph.add_output(output, float, ("rows", len(model.labels or ())), "probabilities")
    has_strings = any(c.kind in ("category", "text") for c in model.input_schema.columns or ())
    opset, ir_version = TEXT_VERSIONS if has_strings else NUMERIC_VERSIONS
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(TOKENISER_DOMAIN, 1)] * model.input_schema.has_text
    onnx_model = helper.make_model(
        graph.build(), opset_imports=opsets, ir_version=ir_version, producer_name="jaxsmo"
    )
    if model.labels:
        classes = json.dumps(np.array(model.labels).tolist())
        helper.set_model_props(onnx_model, {"classes": classes, "multiclass": model.multiclass})
    if model.targets:
        helper.set_model_props(onnx_model, {"targets": json.dumps(model.targets)})
    stream.write(onnx_model.SerializeToString())


def _score_in_blocks(
    graph: Graph, model: FittedModel, inputs: list[tuple[Value, Any]]
) -> list[Value]:
    """A column of zeros, with NaN for a row that is not finite; the scores; any probabilities."""
    row_count = graph.Shape(inputs[0][0], end=1)
    max_height = max(BLOCK_VALUES // max(count_values_per_row(model), model.features), 1)
    block_count = graph.Max(graph.Div(graph.Add(row_count, max_height - 1), max_height), 1)
    block_height = graph.Max(
        graph.Div(graph.Add(row_count, graph.Sub(block_count, 1)), block_count), 1
    )
    padding_count = graph.Sub(graph.Mul(block_count, block_height), row_count)

    def pad_rows(value: Value, is_text: bool) -> Value:
        if is_text:
            return graph.Concat(value, graph.Expand([""], padding_count), axis=0)
        return graph.Pad(value, graph.Concat([0, 0], padding_count, [0], axis=0))

    inputs = [(pad_rows(value, bool(text)), text) for value, text in inputs]

    def score_block(graph: Graph, block_index: Value) -> list[Value]:
        start = graph.Mul(block_index, block_height)
        stop = graph.Add(start, block_height)
        X = build_features(
            graph, model, [(graph.Slice(v, start, stop), text) for v, text in inputs]
        )
        outputs = [graph.sum(graph.Mul(X, 0.0), 1, keepdims=True), build_scores(graph, model, X)]
        if model.platt is None:
            return outputs
        return [*outputs, decisions.build_probabilities(graph, model, outputs[1])]

    stacked_outputs = graph.add_loop(graph.Squeeze(block_count), score_block)
    # The widths are explicit because onnx.reference concatenates a loop's outputs into rank 2.
    widths = 1, len(model.biases), len(model.labels or ())
    return [
        graph.Slice(graph.Reshape(stack, [-1, width]), [0], row_count)
        for stack, width in zip(stacked_outputs, widths, strict=False)
    ]


def _get_labels(model: FittedModel) -> np.ndarray:
    """The label of each class index, followed by a sentinel for rows that are not finite."""
    labels = np.array((0, 1) if model.multiclass == "multilabel" else model.labels or (-1, 1))
    if labels.dtype.kind in "biu":
        return np.append(labels.astype(np.int64), np.iinfo(np.int64).min)
    if labels.dtype.kind == "U":
        return np.append(labels, "?" * (max(map(len, labels)) + 1) if "" in labels else "")
    return np.append(labels, np.nan) if labels.dtype.kind == "f" else labels


def _check_exportable(model: FittedModel) -> None:
    kernel, (vector_count, features) = model.kernel, model.vectors.shape
    value_count = vector_count * (features * (1 + kernel.nonnegative) + len(model.coefs))
    value_count = features * len(model.biases) if isinstance(kernel, Linear) else value_count
    has_object_labels = _get_labels(model).dtype.kind not in "Ubiuf"
    is_large = value_count > MAX_VALUE_COUNT
    is_unsupported = {
        f"a {kernel.name or 'custom'} kernel": type(kernel) not in KERNELS,
        f"a column of over {MAX_CATEGORY_COUNT:,} categories": any(
            len(column.categories) > MAX_CATEGORY_COUNT
            for column in model.input_schema.columns or ()
        ),
        "labels that are not text, numbers or booleans": has_object_labels,
        f"over 2 GB, which {vector_count:,} dense vectors would take; compress it": is_large,
    }
    reject_unsupported("ONNX", is_unsupported)
