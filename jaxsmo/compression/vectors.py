"""Selection of representative vectors by weighted k-means, and their kernel operator."""

import numpy as np

from jaxsmo.data.matrices import (
    Matrix,
    find_used_columns,
    is_better_dense,
    is_sparse,
    narrow_columns,
)
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.blocks import BlockOperator
from jaxsmo.kernels.eager import Sources
from jaxsmo.problems.parameters import Range

MAX_VECTOR_COUNT = 8192  # several matrices are vectors × vectors, and take 0.5 GB each at this size
VECTOR_COUNT = Range(
    f"a whole number from 1 to {MAX_VECTOR_COUNT:,}",
    lambda n: 0 < n <= MAX_VECTOR_COUNT,
    dtype_kinds="iu",
)
# A coarse k-means suffices: the vectors or their coefficients are optimised afterwards.
ROWS_PER_CENTRE, KMEANS_ITERATIONS = 12, 4
BLOCK_ROW_COUNT = 1024  # rows whose distances to all centres are computed together


def must_stay_sparse(X: Matrix) -> bool:
    """Whether X is too large and sparse to densify, which synthetic vectors require."""
    return is_sparse(X) and not is_better_dense(X)


def sample_weighted(weights: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Up to `count` indices, sampled by weight without replacement, using exponential keys."""
    count = min(count, int(np.count_nonzero(weights)))
    with np.errstate(divide="ignore", over="ignore"):
        keys = generator.exponential(size=len(weights)) / weights
    indices = np.argpartition(keys, count - 1)[:count]
    return indices[np.argsort(keys[indices])]


def find_centres(
    X: Matrix, rows: np.ndarray, weights: np.ndarray, count: int, generator: np.random.Generator
) -> tuple[Matrix, np.ndarray]:
    """Up to `count` k-means centres of the weighted X[rows], and each centre's initial row.

    For sparse X the centres are the initial rows, because means would be dense.
    """
    sampled_rows = rows[sample_weighted(weights, ROWS_PER_CENTRE * count, generator)]
    initial_rows = sampled_rows[:count]
    if is_sparse(X):
        return X[initial_rows].astype(float), initial_rows

    sample = X[sampled_rows].astype(float)
    centres, sample_mean = sample[:count].copy(), sample.mean(axis=0)
    blocks = np.array_split(sample - sample_mean, len(sample) // BLOCK_ROW_COUNT + 1)
    for _ in range(KMEANS_ITERATIONS):
        shifted = centres - sample_mean
        half_norms = np.vecdot(shifted, shifted) / 2
        nearest = np.concatenate(
            [(block @ shifted.T - half_norms).argmax(axis=1) for block in blocks]
        )
        clusters, cluster_sizes = np.unique(nearest, return_counts=True)
        sums = np.add.reduceat(
            sample[np.argsort(nearest)], np.cumsum(cluster_sizes) - cluster_sizes
        )
        centres[clusters] = sums / cluster_sizes[:, None]
    return centres, initial_rows


def build_operator(kernel: Kernel, vectors: Matrix, X: Matrix) -> BlockOperator:
    """K(vectors, X), in float64."""
    if is_sparse(vectors) and kernel.norm:
        columns = find_used_columns(vectors)
        X, vectors = (narrow_columns(part, columns, kernel.norm) for part in (X, vectors))
    return Sources(kernel, vectors).build_operator(np.float64, X)
