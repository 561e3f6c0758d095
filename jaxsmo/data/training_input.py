"""From a file, a frame or an array to training examples, and the schema that the model stores."""

import dataclasses
from typing import Any

import numpy as np

from jaxsmo import files
from jaxsmo.data.examples import Examples
from jaxsmo.data.readers import frames
from jaxsmo.data.readers.detection import apply_options, read_file
from jaxsmo.data.readers.libsvm import SparseRows
from jaxsmo.data.sparse_input import build_sparse_examples
from jaxsmo.data.tables import categories, labels, roles
from jaxsmo.data.tables.encoding import encode_column, encode_table
from jaxsmo.data.tables.inference import infer_column, infer_unit
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.tables.schema import Schema
from jaxsmo.data.tables.table import Table
from jaxsmo.data.tables.targets import attach_targets, describe_targets, locate_targets
from jaxsmo.errors import InputError

MISSING_POLICIES = "error", "drop", "mean"


def read_training(
    path: files.PathLike,
    options: ReadOptions,
    task: str,
    is_precomputed: bool = False,
    earlier: Schema | None = None,
) -> Examples:
    """Read a file of features or of kernel values. `earlier` is the schema of a model to resume."""
    content = read_file(path, options, earlier)
    if isinstance(content, SparseRows):
        return _convert_libsvm(content, options, task, is_precomputed)
    return _convert_table(content, options, task, earlier).with_integer_labels()


def convert_training(
    X: Any,
    y: Any,
    weights: Any,
    task: str,
    options: ReadOptions,
    is_precomputed: bool = False,
    earlier: Schema | None = None,
) -> Examples:
    """The arguments of `fit`. A frame takes the same steps as a file, and y may name its column."""
    if options.missing not in MISSING_POLICIES:
        raise InputError(f'missing must be "error", "drop" or "mean", not {options.missing!r}')
    if is_precomputed or not frames.is_frame(X):
        names_columns = isinstance(y, str) or options.group or options.time or options.text
        if options.missing != "error" or names_columns:
            raise InputError(
                "missing, text, and a column's name as y, groups or time, need X to be a frame"
            )
        return Examples.from_arrays(X, y, weights)
    table, typed_labels = frames.read_labelled_frame("X", X, y, weights)
    options = options.with_targets(frames.get_target_names(X, y))
    complete = apply_options(table, options)
    examples = _convert_table(complete, options, task, earlier, typed_labels)
    if examples.y is not None and examples.y.dtype == object and typed_labels is not None:
        examples = dataclasses.replace(examples, y=np.array(examples.y.tolist()))
    kept = np.append(examples.kept, np.zeros(len(table.lines) - len(complete.lines), bool))
    return dataclasses.replace(examples, kept=kept)


def convert_times(times: Any) -> np.ndarray:
    """Python's numbers or dates as numbers, read as a column of them would be."""
    if np.ndim(times) != 1 or not len(times):
        raise InputError(f"time must have a number or a date for each row, not {times!r:.60}")
    table = frames.read_frame("time", np.asarray(times)[:, None])
    if np.isnan(values := _read_times(table, 0)).any():
        raise InputError(f"time[{np.isnan(values).argmax()}] is missing")
    return values


def _convert_table(
    table: Table, options: ReadOptions, task: str, earlier: Schema | None, typed_labels: Any = None
) -> Examples:
    """A table's examples. `typed_labels` are a frame's non-text labels, which keep their type."""
    weights = _read_weights(table, options)
    table = dataclasses.replace(table, weights=None if weights is None else np.nan_to_num(weights))
    has_absent_rows = weights is not None and 0 < np.count_nonzero(weights) < len(weights)
    present = table.select_rows(weights != 0) if has_absent_rows else table
    if earlier and not (options.target or options.targets or table.has_label is not None):
        options = options.with_targets([c.name or str(c.index + 1) for c in earlier.targets])
    schema = roles.infer_schema(present, options, task, earlier)
    targets = describe_targets(present, options.targets, task)
    if earlier and {c.name for c in targets} == {c.name for c in earlier.targets} - {""}:
        targets = locate_targets(present, earlier)  # in the model's order
    schema = dataclasses.replace(schema, targets=targets)
    table = attach_targets(table, schema.targets, task, schema.missing)
    if task == "regression" and schema.target is not None:
        schema = dataclasses.replace(schema, target_unit=infer_unit(present, schema.target))

    def read_labels(index: int) -> labels.Labels:
        if task == "regression":
            return labels.read_targets(table, index, schema.target_unit)
        if typed_labels is not None:
            words, codes = table.columns[index].text
            return typed_labels[: len(codes)], np.array([not word for word in words])[codes]
        is_declared = index in map(table.find_column, options.categorical)
        if task == "novelty":
            return labels.read_anomaly_labels(table, index)
        return labels.read_classes(table, index, options.similar, schema.missing, is_declared)

    indices = [column.index for column in schema.columns or ()]
    X = encode_table(table, schema, indices)[0]
    examples = Examples.from_table(table, X, schema.target, read_labels, task)
    if options.weight and weights is not None:
        examples = examples.require(table, table.find_column(options.weight), np.isnan(weights))
    if options.group:
        index = table.find_column(options.group)
        names = categories.list_names(table, index, "keep")
        groups = categories.encode_names(table, index, names, "keep")
        examples = dataclasses.replace(examples.require(table, index, groups < 0), groups=groups)
    if options.time:
        times = _read_times(table, index := table.find_column(options.time))
        examples = dataclasses.replace(examples.require(table, index, np.isnan(times)), times=times)
    used = {*indices, schema.target, *(column.index for column in schema.ids + schema.targets)}
    examples = dataclasses.replace(
        examples,
        weights=weights,
        weight_column=options.weight
        and (table.get_name(table.find_column(options.weight)) or options.weight),
        repeated_ids=roles.find_repeated_ids(table, schema, options),
        unused_columns=tuple(
            table.get_name(k) or f"column {k + 1}" for k in range(table.width) if k not in used
        ),
    )
    return _fit_statistics(examples.drop_rows())


def _read_weights(table: Table, options: ReadOptions) -> np.ndarray | None:
    if not options.weight:
        return table.weights
    index = table.find_column(options.weight)
    weights = labels.read_targets(table, index)[0]
    if (weights < 0).any():
        raise table.make_error(int(np.argmax(weights < 0)), index, "a weight cannot be negative")
    return weights if table.weights is None else weights * table.weights


def _read_times(table: Table, index: int) -> np.ndarray:
    column = infer_column(table, index, "keep")
    if column.kind not in ("number", "date", "duration"):
        raise table.make_error(None, index, "a time must be a number, a date or a duration")
    return encode_column(table, index, column)


def _fit_statistics(examples: Examples) -> Examples:
    """With the means and the terms' weights in the schema, and with X expanded by them."""
    rows, weights = examples.X, examples.weights
    fitted = rows.fit_statistics(np.ones(rows.shape[0]) if weights is None else weights)
    examples = dataclasses.replace(examples, X=fitted[:], schema=fitted.schema)
    if not (rows.schema.has_text or rows.find_incomplete_rows().any()):
        return examples
    return dataclasses.replace(
        examples, encode_fold=lambda weights: rows.fit_statistics(weights)[:]
    )


def _convert_libsvm(
    rows: SparseRows, options: ReadOptions, task: str, is_precomputed: bool
) -> Examples:
    others = [options.ignore, options.weight, options.categorical, options.text, options.targets]
    others += [options.group, options.time, options.id]
    if options.target not in (None, "none") or any(others):
        raise InputError(f"{rows.source} is LIBSVM text, which has no columns to name")
    serials = rows.get_serials() if is_precomputed else ()
    first_index = 1 if serials else rows.first_index
    schema = Schema(first_index=first_index, missing=options.missing or "error", serials=serials)
    return build_sparse_examples(rows, schema, task)
