"""NumPy's files as tables: a .npz of X and y, or a .npy matrix with a file of labels."""

import numpy as np

from jaxsmo import files
from jaxsmo.data.matrices import as_numbers
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.tables.series import Series
from jaxsmo.data.tables.table import Table
from jaxsmo.errors import InputError


def read_matrix(source: str, X: np.ndarray, options: ReadOptions) -> Table:
    """One column of vectors, and then any labels."""
    if X.ndim != 2 or not X.size or X.dtype.kind not in "fiub":
        raise InputError(f"{source} must hold numbers (rows, features), not {X.dtype} {X.shape}")
    columns, targets = [Series.from_nested(X)], None
    if options.labels:
        y, name = (
            _read_labels(options.labels, options.encoding),
            files.describe_path(options.labels),
        )
        if len(y) != len(X):
            row = min(len(X), len(y)) + 1
            cause = f"row {row:,} has no label" if len(y) < len(X) else f"label {row:,} has no row"
            header = "; a label file takes no header" if len(y) == len(X) + 1 else ""
            raise InputError(
                f"{source} has {len(X):,} rows, but {name} has {len(y):,} labels: {cause}{header}"
            )
        if y.ndim == 1 or y.shape[1:] == (1,):
            columns.append(Series.from_array((y.astype(int) if y.dtype == bool else y).ravel()))
        else:
            targets = as_numbers(y.reshape(len(y), -1), name)
    lines, has_label = np.arange(len(X)) + 1, len(columns) > 1
    return Table(source, None, columns, lines, "npz", has_label=has_label, targets=targets)


def _read_labels(path: str, encoding: str | None) -> np.ndarray:
    """The array of a .npy file, or the lines of a text without its last empty ones."""
    name, content = files.describe_path(path), files.read_array_or_bytes(path)
    if isinstance(content, np.ndarray):
        return np.atleast_1d(content)
    lines = files.decode_lines(content, name, encoding)[:]
    while lines and not lines[-1].strip():
        lines.pop()
    return np.array(lines, object)


def read_arrays(source: str, arrays: dict[str, np.ndarray]) -> Table:
    """X and y, side by side."""
    X, y, targets = arrays.get("X", np.zeros(0)), arrays.get("y"), None
    if y is not None and y.ndim == 2 and len(y) == len(X) and y.shape[1] > 1:
        targets, y = as_numbers(y, f"{source}'s y"), None
    is_matrix = X.ndim == 2 and X.size and X.dtype.kind in "fiub"
    if not is_matrix or (y is not None and y.shape != X.shape[:1]):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:8])
        raise InputError(
            f"{source} must hold numbers X (rows, features) and labels y (rows), or for "
            f"multilabel or several targets y (rows, columns); it has {shapes}"
        )
    labels = [] if y is None else [y.astype(int) if y.dtype == bool else y]
    columns = [*map(Series.from_array, [*np.asarray(X.T, float, order="C"), *labels])]
    lines = np.arange(len(X)) + 1
    return Table(
        source,
        None,
        columns,
        lines,
        "npz",
        decimal=".",
        has_label=bool(labels),
        targets=targets,
    )
