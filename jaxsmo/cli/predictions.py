"""The CSV that `predict` writes."""

import csv
import io
import itertools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxsmo import files
from jaxsmo.cli.options import OutputOptions
from jaxsmo.cli.text import escape_controls, escape_formula
from jaxsmo.data.examples import Examples
from jaxsmo.model.fitted import FittedModel

EXTENSIONS = ".csv", ".tsv"
BATCH_ROW_COUNT = 2**14  # rows converted to text at a time


def compute_columns(model: FittedModel, X: Any, options: OutputOptions) -> dict[str, np.ndarray]:
    """The output columns by name. Several labels in one cell are joined with commas."""
    predicted, top, coverage = model.predict(X), options.top, options.coverage
    if model.multiclass == "multilabel":
        predicted = _join_labels(
            model, (itertools.compress(model.labels or (), r) for r in predicted)
        )
    columns = _split_classes("prediction", model, predicted)
    if coverage is not None and model.svm.task == "regression":
        for name, values in zip(("low", "high"), model.predict_interval(X, coverage), strict=True):
            columns |= _split_classes(name, model, values)
    elif coverage is not None:
        columns["set"] = _join_labels(model, model.predict_set(X, coverage))
    if top is not None:
        ranked = model.predict_top_k(X, top).T
        columns |= {f"top_{rank}": labels for rank, labels in enumerate(ranked, 1)}
    if options.scores:
        columns |= _split_classes("score", model, model.decision_function(X))
    if options.probabilities:
        columns |= _split_classes("probability", model, model.predict_proba(X))
    return columns


def write_predictions(columns: dict[str, np.ndarray], examples: Examples, path: str | None) -> None:
    """Write each input row's ids and predictions. A dropped row has only its ids."""
    is_terminal, text = not path and sys.stdout.isatty(), io.StringIO()

    def format_cells(values: np.ndarray) -> list[Any]:
        cells = values.tolist()
        if values.dtype.kind not in "OU":
            return cells
        escaped = {c: escape_formula(escape_controls(c) if is_terminal else c) for c in set(cells)}
        return [*map(escaped.__getitem__, cells)]

    delimiter = "\t" if path and files.get_extension(path) == ".tsv" else ","
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(escape_formula(escape_controls(name)) for name in (*examples.ids, *columns))
    indices = np.cumsum(examples.kept) - 1
    for start in range(0, len(indices), BATCH_ROW_COUNT):
        rows = slice(start, start + BATCH_ROW_COUNT)
        results = [format_cells(values[indices[rows]]) for values in columns.values()]
        for row in np.flatnonzero(~examples.kept[rows]).tolist():
            for cells in results:
                cells[row] = ""
        writer.writerows(
            zip(*(format_cells(ids[rows]) for ids in examples.ids.values()), *results, strict=True)
        )
    if not path:
        sys.stdout.write(text.getvalue())
        return
    with files.open_atomic(path) as stream:
        stream.write(text.getvalue().encode())


def _join_labels(model: FittedModel, rows: Iterable[Iterable[Any]]) -> np.ndarray:
    """Each row's labels as one line of CSV, so that one with a comma is in quotes."""
    names = {label: str(label) for label in model.labels or ()}
    names |= {
        k: '"{}"'.format(v.replace('"', '""')) for k, v in names.items() if {",", '"'} & set(v)
    }
    return np.array([",".join(map(names.__getitem__, labels)) for labels in rows])


def _split_classes(name: str, model: FittedModel, values: np.ndarray) -> dict[str, np.ndarray]:
    if values.ndim == 1:
        return {name: values}
    return {
        f"{name}_{label}": column
        for label, column in zip(model.labels or model.targets or (), values.T, strict=True)
    }
