"""The rows of LIBSVM text, as features and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsmo.data.dataset import MAX_CLASS_COUNT
from jaxsmo.data.examples import Examples
from jaxsmo.data.readers.libsvm import SparseRows
from jaxsmo.data.tables.numbers import MAX_EXACT_INTEGER, simplify_number
from jaxsmo.data.tables.schema import Schema
from jaxsmo.errors import InputError

DROP_ADVICE = "give --missing drop to leave such rows out"


def build_sparse_examples(
    rows: SparseRows, schema: Schema, task: str | None, known: Sequence[Any] | None = None
) -> Examples:
    """The usable rows, with labels for the `task` if there is one.

    If they are for a multilabel model, its classes are `known`.
    """
    X, first = rows.X, schema.first_index
    if rows.first_index < first and not schema.serials:
        raise rows.make_entry_error(
            X.indices == 0, "the model's features are numbered from 1, not 0"
        )
    kept, classes = np.ones(X.shape[0], bool), None
    if task == "classification" and (rows.label_sets or known):
        y, classes = _build_indicators(rows, known or ())
    elif task and rows.label_sets:
        has_several = np.array([len(labels) > 1 for labels in rows.label_sets])
        raise rows.make_row_error(
            has_several, "only classification can use several labels for a row"
        )
    else:
        y, kept = _read_single_labels(rows, schema, task)
    if (is_missing := ~np.isfinite(X.data)).any():
        if schema.missing != "drop":
            raise rows.make_entry_error(is_missing, f"the value is not finite; {DROP_ADVICE}")
        kept[X.tocoo().coords[0][is_missing]] = False
    if schema.serials:
        X = rows.get_kernel_values(schema.serials)
    else:
        X = type(X)((X.data, X.indices - first, X.indptr), (X.shape[0], X.shape[1] - first))
    label_source = "none" if y is None else "first on each line"
    examples = Examples(
        rows.source, X, y, schema, kept, label_source, origin="libsvm", classes=classes
    )
    return examples.drop_rows().with_integer_labels()


def _read_single_labels(
    rows: SparseRows, schema: Schema, task: str | None
) -> tuple[Any, np.ndarray]:
    """The labels, or None if the `task` uses none; and the mask of rows to keep."""
    y = rows.leading[:, 0]
    kept = np.isfinite(y)
    if task is None or (task == "novelty" and not kept.all()):
        return None, np.ones(len(y), bool)
    if not kept.all() and schema.missing == "error":
        raise rows.make_row_error(~kept, f"the label is missing; {DROP_ADVICE}")
    if task == "classification" and (is_huge := kept & (abs(y) >= MAX_EXACT_INTEGER)).any():
        raise rows.make_row_error(is_huge, "the label has too many digits for float64")
    return y, kept


def _build_indicators(rows: SparseRows, known: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
    """A column of zeros and ones for each class: the `known` ones, and then any others."""
    singles = ([simplify_number(y)] if np.isfinite(y) else [] for y in rows.leading[:, 0].tolist())
    label_sets: Sequence[Sequence[Any]] = rows.label_sets or list(singles)
    classes = (*known, *sorted(set().union(*label_sets) - set(known)))
    if not 2 <= len(classes) <= MAX_CLASS_COUNT:
        raise InputError(
            f"{rows.source} has {len(classes):,} labels; multilabel takes 2 to {MAX_CLASS_COUNT:,}"
        )
    indices = {label: index for index, label in enumerate(classes)}
    y = np.zeros((len(label_sets), len(classes)), np.int8)
    for row, labels in zip(y, label_sets, strict=True):
        row[[indices[label] for label in labels]] = 1
    return y, classes
