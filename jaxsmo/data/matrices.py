"""Feature matrices on the host: a NumPy array, or a SciPy CSR array."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxsmo.data.tables.dates import convert_times
from jaxsmo.errors import InputError

Matrix = Any


def is_sparse(X: Any) -> bool:
    """Whether X is a SciPy sparse matrix. SciPy is slow to import, so only its users do that."""
    return hasattr(type(X), "tocsr")


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """X as a two-dimensional, finite matrix of float32 or float64, copied only if it must be."""
    if is_sparse(X):
        import scipy.sparse

        X = scipy.sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    else:
        X = as_numbers(X, name)
    if X.ndim != 2 or not X.shape[1]:
        raise InputError(f"{name} must have shape (rows, features), not {X.shape}")
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float64)
    values = X.data if is_sparse(X) else X
    with np.errstate(all="ignore"):
        may_be_invalid = not np.isfinite(np.einsum(values, range(values.ndim), []))
    if may_be_invalid and not np.isfinite(values).all():
        positions = np.argwhere(~np.isfinite(values))[0]
        row, column = (
            (axis[positions[0]] for axis in X.tocoo().coords) if is_sparse(X) else positions
        )
        raise InputError(f"{name}[{row}, {column}] is {X[row, column]}: values must be finite")
    return X


def as_numbers(values: Any, name: str) -> np.ndarray:
    """An array of real numbers. Dates become days since 1970, and durations seconds."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "Mm":
            return convert_times(array)
        if array.dtype.kind == "c":
            raise TypeError("some are complex")
        is_single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
        return array.astype(np.float32 if is_single else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None


def densify(X: Matrix) -> np.ndarray:
    """X as a NumPy array."""
    return X.toarray() if is_sparse(X) else X


def is_better_dense(X: Matrix) -> bool:
    """Whether a sparse X is small or full enough that a dense copy is affordable, and faster."""
    size = X.shape[0] * X.shape[1]
    return size <= 2**20 or size <= 4 * X.nnz or (size <= 2**25 and size <= 40 * X.nnz)


def find_used_columns(X: Matrix) -> np.ndarray:
    """The columns in which a sparse X has entries; at least one."""
    if X.shape[1] <= X.nnz:
        return np.flatnonzero(np.bincount(X.indices))
    return np.unique(X.indices) if X.nnz else np.zeros(1, int)


def select_columns(X: Matrix, columns: np.ndarray) -> Matrix:
    """X[:, columns], for sorted columns, in time and memory that follow a sparse X's entries."""
    if not is_sparse(X):
        return X[:, columns]
    positions = find_indices(columns, X.indices)
    is_kept = columns[positions] == X.indices
    pointers = np.concatenate([[0], np.cumsum(is_kept)])[X.indptr]
    return type(X)(
        (X.data[is_kept], positions[is_kept], pointers), shape=(X.shape[0], len(columns))
    )


def find_indices(columns: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Where each index is among the sorted `columns`; any valid position if it is not there."""
    if columns[-1] > 4 * len(indices):
        return np.minimum(np.searchsorted(columns, indices), len(columns) - 1)
    table = np.zeros(columns[-1] + 1, np.int32)
    table[columns] = np.arange(len(columns))
    return table.take(indices, mode="clip")


def compact_columns(X: Matrix, ignores_empty_columns: Any, may_be_sparse: bool) -> Matrix:
    """A sparse X without its empty columns if they are ignored, and dense if that is better."""
    if not is_sparse(X) or not may_be_sparse:
        return densify(X)
    X = select_columns(X, find_used_columns(X)) if ignores_empty_columns else X
    return X.toarray() if is_better_dense(X) else X


def iterate_row_batches(
    X: np.ndarray, rows: np.ndarray | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """A dense X[rows], or all of X, in parts that fit the processor's cache, with their slices."""
    count, step = len(X if rows is None else rows), max(2**16 // X.shape[1], 1)
    for start in range(0, count, step):
        positions = slice(start, min(start + step, count))
        if rows is None:
            yield positions, X[positions]
        else:
            yield (
                positions,
                X.take(rows[positions], axis=0) if X.flags.c_contiguous else X[rows[positions]],
            )


def compute_squared_norms(X: Matrix) -> np.ndarray:
    """Each row's sum of squares, in float64."""
    if is_sparse(X):
        return X.astype(np.float64).power(2).sum(axis=1)
    return np.einsum("ij,ij->i", X, X, dtype=np.float64)


def find_nonfinite_rows(X: np.ndarray) -> np.ndarray:
    """Which rows have an infinity or a NaN."""
    parts = (~np.isfinite(part).all(axis=1) for _, part in iterate_row_batches(X))
    return np.concatenate([np.zeros(0, bool), *parts])


def normalise_rows(X: Matrix) -> Matrix:
    """X with each row scaled to unit length, in NumPy or JAX. A row of zeros stays as it is."""
    is_concrete = is_sparse(X) or isinstance(X, np.ndarray)
    squares = compute_squared_norms(X) if is_concrete else (X * X).sum(axis=1)
    norms = (squares + (squares == 0)) ** 0.5
    if is_sparse(X):
        return type(X)((X.data / norms.repeat(np.diff(X.indptr)), X.indices, X.indptr), X.shape)
    return X / norms.astype(X.dtype)[:, None]


def compute_row_moments(X: Matrix, entry: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sum and sum of squares, with one `entry` taken off all of a dense X's."""
    if is_sparse(X):
        return X.sum(axis=1, dtype=np.float64), compute_squared_norms(X)
    parts = (part - np.float64(entry) for _, part in iterate_row_batches(X))
    sums, squares = zip(
        *((np.einsum("ij->i", p), compute_squared_norms(p)) for p in parts), strict=True
    )
    return np.concatenate(sums), np.concatenate(squares)


def check_not_negative(X: Matrix, name: str, consumer: str) -> None:
    """Refuse a negative entry, which `consumer` cannot take."""
    if X.shape[0] and X.min() < 0:
        row, column = (int(axis[0]) for axis in (X < 0).nonzero())
        raise InputError(
            f"{name}[{row}, {column}] is {X[row, column]:g}, after any scaling, but "
            f"{consumer} takes no negative feature"
        )


def compute_outside_norms(X: Matrix, columns: np.ndarray, order: Any) -> np.ndarray:
    """Each row's norm of that order, over all but the sorted `columns`."""
    with np.errstate(over="ignore"):
        if not is_sparse(X):
            return np.linalg.norm(np.delete(X, columns, axis=1).astype(float), order, axis=1)
        is_outside = columns[find_indices(columns, X.indices)] != X.indices
        terms = np.where(is_outside, abs(X.data), 0).astype(float) ** order
    return type(X)((terms, X.indices, X.indptr), X.shape).sum(axis=1) ** (1 / order)


def append_column(X: Matrix, column: np.ndarray) -> Matrix:
    """X with one more column."""
    if not is_sparse(X):
        return np.column_stack([X, column])
    import scipy.sparse

    return scipy.sparse.hstack([X, type(X)(column[:, None])], format="csr")


def narrow_columns(X: Matrix, columns: np.ndarray, order: Any) -> Matrix:
    """X[:, columns], and one more column with each row's norm of that order over the others."""
    return append_column(select_columns(X, columns), compute_outside_norms(X, columns, order))


def resize_columns(X: Matrix, width: int) -> Matrix:
    """X with columns cut off, or with columns of zeros added."""
    if not is_sparse(X):
        return np.pad(X[:, :width], ((0, 0), (0, max(width - X.shape[1], 0))))
    X = X.copy()
    X.resize((X.shape[0], width))
    return X
