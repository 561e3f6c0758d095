"""A file or a frame as a model's input, encoded by the model's schema."""

import dataclasses
import enum
import warnings
from typing import Any, NamedTuple

import numpy as np

from jaxsmo import files
from jaxsmo.data.examples import Examples
from jaxsmo.data.matrices import resize_columns
from jaxsmo.data.readers import frames
from jaxsmo.data.readers.detection import apply_options, read_file
from jaxsmo.data.readers.libsvm import SparseRows
from jaxsmo.data.sparse_input import build_sparse_examples
from jaxsmo.data.tables import labels, roles
from jaxsmo.data.tables.encoded_rows import EncodedRows
from jaxsmo.data.tables.encoding import encode_table, locate_columns
from jaxsmo.data.tables.inference import is_numeric
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.tables.schema import Column, Schema
from jaxsmo.data.tables.table import Table
from jaxsmo.data.tables.targets import attach_targets, describe_targets, locate_targets
from jaxsmo.errors import InputError


class LabelUse(enum.Enum):
    """What a command does with a file's labels."""

    IGNORED = enum.auto()
    OPTIONAL = enum.auto()
    REQUIRED = enum.auto()


class InputSpec(NamedTuple):
    """What a model expects of its input."""

    schema: Schema
    feature_count: int
    task: str
    labels: tuple[Any, ...] | None
    is_multilabel: bool = False  # or a regression of several targets, which `labels` then names
    # LIBSVM text leaves zeros out, so its data may have more features than the model has seen.
    may_be_wider: bool = False
    is_constant: bool = False  # whether the model has no support vectors, and so reads no feature


def read_input(
    spec: InputSpec, path: files.PathLike, options: ReadOptions, use: LabelUse
) -> Examples:
    """Read a file, with its labels if it has them and `use` allows."""
    schema = dataclasses.replace(spec.schema, missing=options.missing or spec.schema.missing)
    spec, options = (
        spec._replace(schema=schema),
        dataclasses.replace(options, na=options.na or schema.na),
    )
    content = read_file(path, options, schema, spec.is_multilabel)
    if isinstance(content, SparseRows):
        examples = _convert_libsvm(spec, content, use)
    else:
        examples = _convert_table(spec, content, options, use)
    if use is LabelUse.REQUIRED and examples.y is None and spec.task != "novelty":
        if spec.schema.targets:
            names = ", ".join(column.title for column in spec.schema.targets)
            raise InputError(f"{examples.source} must have a column for each target: {names}")
        option = "--target (for .npy, --labels)" if examples.origin == "npz" else "--target"
        raise InputError(
            f"{examples.source} has no label column: name one with {option}, or use "
            "`jaxsmo predict`, which needs none"
        )
    if examples.X.shape[1] < spec.feature_count:  # LIBSVM text leaves its last zeros out
        examples = dataclasses.replace(examples, X=resize_columns(examples.X, spec.feature_count))
    return _align_classes(examples, spec)


def encode_frame(schema: Schema, Z: Any) -> EncodedRows:
    """The features of every row of a frame, or of an array of dates or objects."""
    table = frames.read_frame("Z", Z, [column.name for column in schema.columns or ()])
    table = apply_options(table, ReadOptions(na=schema.na), schema, keeps_rows=True)
    if table.names and not all(table.find_name(c.name) is not None for c in schema.columns or ()):
        if set(features := schema.get_feature_names()) <= set(table.names):  # already one-hot
            schema = Schema.from_names(features)
        elif table.names == [*map(str, range(table.width))]:  # a frame that was made from an array
            table = dataclasses.replace(table, names=None)
    if schema.missing != "mean":  # no row can be dropped, as each must get its prediction
        schema = dataclasses.replace(schema, missing="error")
    X, notes = encode_table(table, schema, locate_columns(table, schema, None)[0])
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return X


def convert_labelled_frame(spec: InputSpec, X: Any, y: Any) -> Examples:
    """A frame's usable rows, with the labels y, which may name one of its columns."""
    table = frames.read_labelled_frame("X", X, y, None)[0]
    table = apply_options(table, ReadOptions(na=spec.schema.na), spec.schema)
    names = frames.get_target_names(X, y) or ["-1" if table.has_label else "none"]
    table, options = dataclasses.replace(table, has_label=None), ReadOptions().with_targets(names)
    return _align_classes(_convert_table(spec, table, options, LabelUse.OPTIONAL), spec)


def _convert_table(spec: InputSpec, table: Table, options: ReadOptions, use: LabelUse) -> Examples:
    """A table's features and labels; or, if its labels are ignored, its ids."""
    schema = _choose_schema(spec, table, options.target, use)
    if schema.missing == "mean" and not schema.means:
        raise InputError("--missing mean needs a model that was trained on a table")
    indices, target = locate_columns(table, schema, options.target)
    X, notes = encode_table(table, schema, indices)
    if use is not LabelUse.IGNORED and not options.target and table.targets is None:
        columns = describe_targets(table, options.targets, spec.task)
        table = attach_targets(
            table, columns or locate_targets(table, schema), spec.task, schema.missing
        )

    def read_labels(index: int) -> labels.Labels:
        if spec.task == "novelty":
            return labels.read_anomaly_labels(table, index)
        if spec.task == "regression" or spec.labels is None:
            return labels.read_targets(table, index, schema.target_unit)
        return labels.read_known_classes(table, index, schema.similar, spec.labels)

    reader = None if use is LabelUse.IGNORED else read_labels
    examples = Examples.from_table(table, X, target, reader, spec.task).drop_rows()
    examples = dataclasses.replace(examples, notes=(*examples.notes, *notes))
    if use is not LabelUse.IGNORED:
        return examples.with_integer_labels()
    id_indices = [table.find_column(options.id)] if options.id not in (None, "none") else []
    ids = {}
    for index in id_indices if options.id else roles.locate_ids(table, schema):
        words, codes = table.columns[index].spelling
        name = table.get_name(index)
        ids["id" if not name or name.startswith("__index") else name] = np.array(words, object)[
            codes
        ]
    return _restore_skipped_rows(dataclasses.replace(examples, ids=ids), table)


def _choose_schema(spec: InputSpec, table: Table, target: str | None, use: LabelUse) -> Schema:
    """The model's schema, or its equivalent if only one side has all features in one vector."""
    schema, columns = spec.schema, spec.schema.columns or ()
    if table.origin == "npz" and table.columns[0].kind == "nested":
        if not schema.is_numeric:
            raise InputError(f"{table.source} is an array, but the model needs text columns")
        vector = Column(0, "", "vector", length=spec.feature_count, means=tuple(schema.means))
        return dataclasses.replace(
            schema, columns=(vector,), width=2, target=1, target_name="", ids=()
        )
    is_from_array = len(columns) == 1 and columns[0].kind == "vector" and not columns[0].name
    if columns and not (is_from_array and table.width >= spec.feature_count > 2):
        return schema
    return _number_columns(spec, table, target, use)


def _number_columns(spec: InputSpec, table: Table, target: str | None, use: LabelUse) -> Schema:
    """The schema of a table whose columns the model knows only by number."""
    width = table.width - table.index_count
    has_label = target != "none" if target else table.has_label
    count = width - (_has_label(spec, table, width, use) if has_label is None else has_label)
    if count < spec.feature_count or (count > spec.feature_count and not spec.may_be_wider):
        raise InputError(
            f"{table.source} has {count} columns of features, "
            f"but the model takes {spec.feature_count}"
        )
    return dataclasses.replace(Schema.from_names([""] * count), missing=spec.schema.missing)


def _has_label(spec: InputSpec, table: Table, width: int, use: LabelUse) -> bool:
    """Whether the last column is a label, when neither the user nor the file says."""
    extra_count = width - spec.feature_count
    if extra_count <= 0 or not spec.may_be_wider:
        return extra_count == 1
    is_required = use is LabelUse.REQUIRED and spec.task != "novelty"
    if spec.is_constant or (
        extra_count == 1 and (is_required or not is_numeric(table.columns[-1]))
    ):
        return True
    raise InputError(
        f"{table.source} has {width} columns, and the model has seen {spec.feature_count} features "
        "of LIBSVM text, which may have more: name the label with --target, or give --target none"
    )


def _convert_libsvm(spec: InputSpec, rows: SparseRows, use: LabelUse) -> Examples:
    if not spec.schema.is_numeric:
        raise InputError(f"{rows.source} is LIBSVM text, but the model needs text columns")
    has_labels = use is not LabelUse.IGNORED and not np.isnan(rows.leading).all()
    if has_labels and spec.is_multilabel and spec.task == "regression":
        raise InputError(f"{rows.source} is LIBSVM text, which cannot hold several targets")
    known = spec.labels if spec.is_multilabel else None
    return build_sparse_examples(rows, spec.schema, spec.task if has_labels else None, known)


def _align_classes(examples: Examples, spec: InputSpec) -> Examples:
    """With a multilabel y's columns in the model's order."""
    if examples.y is None or not (examples.classes or spec.is_multilabel):
        return examples
    if not spec.is_multilabel:
        raise InputError(f"{examples.source} has several labels a row, but the model predicts one")
    if examples.origin == "libsvm":
        return examples
    y = align_label_columns(examples.y, examples.classes or (), spec.labels or ())
    return dataclasses.replace(examples, y=y, classes=spec.labels)


def align_label_columns(
    y: np.ndarray, names: tuple[Any, ...], known: tuple[Any, ...]
) -> np.ndarray:
    """A multilabel y with its columns in the order of `known`, by name if both have names."""
    are_named = [bool(each) and each != tuple(range(len(each))) for each in (names, known)]
    if y.shape[1:] != (len(known),) or (all(are_named) and set(names) != set(known)):
        raise InputError(
            f"the model predicts {len(known)} labels a row, {list(known[:20])}, so y must have a "
            f"column for each; "
            f"it has {list(names[:20]) or y.shape}"
        )
    return y[:, [*map(names.index, known)]] if set(names) == set(known) else y


def _restore_skipped_rows(examples: Examples, table: Table) -> Examples:
    """With an entry for each empty row, so that predictions line up with the file."""
    if not table.skipped_lines:
        return examples
    positions = np.searchsorted(table.lines, table.skipped_lines)
    ids = {name: np.insert(cells, positions, "") for name, cells in examples.ids.items()}
    examples, is_inside = dataclasses.replace(examples, ids=ids), positions < len(table.lines)
    if examples.schema.missing == "mean":  # then no row was dropped
        X, kept = examples.X.insert_missing_rows(positions[is_inside]), is_inside
        return dataclasses.replace(examples, X=X, kept=np.insert(examples.kept, positions, kept))
    note = f"{table.source}, line {table.skipped_lines[0]}: this row gets an empty prediction"
    kept = np.insert(examples.kept, positions, False)
    return dataclasses.replace(examples, kept=kept, notes=(*examples.notes, note))
