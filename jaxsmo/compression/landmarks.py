"""Training with `max_vectors`: landmark selection, and the Nyström kernel matrix."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.compression.reduced_set import MIN_STEP_COUNT, ReducedSetProblem
from jaxsmo.compression.vectors import (
    build_operator,
    find_centres,
    must_stay_sparse,
    sample_weighted,
)
from jaxsmo.data.dataset import Dataset
from jaxsmo.data.duplicates import Merger
from jaxsmo.data.matrices import Matrix, densify, is_sparse
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.eager import SharedMatrix
from jaxsmo.kernels.features import Features
from jaxsmo.kernels.nystroem import NystroemMatrix, compute_whitening
from jaxsmo.kernels.standard import Linear
from jaxsmo.runtime.devices import get_host_device

PILOT_ROW_COUNT = 2**14  # the sample size for landmark selection, or 4 per landmark if that is more
MAX_MULTIPLICATIONS = 4e10  # for optimising the landmarks: a small fraction of the solve's cost
BASE_SAMPLING_WEIGHT = 0.1  # added to each row's pilot loss, after division by the mean loss


class Landmarks(NamedTuple):
    """The vectors of a model trained with `max_vectors`."""

    vectors: Matrix
    initial_rows: np.ndarray  # each vector's initial training row


def choose_landmarks(data: Dataset, merger: Merger, kernel: Kernel, count: int) -> Landmarks:
    """Up to `count` landmarks, concentrated where support vectors are expected.

    A least-squares pilot model on k-means centres gives each row a loss. New centres are sampled by
    that loss, and then optimised to fit the targets. None of this depends on C.
    """
    X = data.X if must_stay_sparse(data.X) else densify(data.X)
    generator = np.random.default_rng(0)
    weights = merger.sum_values(data.weights)
    sample = sample_weighted(weights, max(PILOT_ROW_COUNT, 4 * count), generator)
    rows, weights = merger.representatives[sample], weights[sample]
    vectors, initial_rows = find_centres(X, rows, weights, count, generator)
    targets = _encode_targets(data, rows)
    if not np.ptp(targets):  # constant targets, as in novelty detection
        return Landmarks(vectors, initial_rows)
    pilot = ReducedSetProblem(kernel, X[rows], targets, weights)
    scores = pilot.compute_scores(vectors)
    errors = scores - targets if data.classes is None else np.maximum(1 - targets * scores, 0)
    losses = np.sum(errors**2, axis=1)
    if 0 < losses.mean() < np.inf:
        sampling_weights = weights * (losses / losses.mean() + BASE_SAMPLING_WEIGHT)
        vectors, initial_rows = find_centres(X, rows, sampling_weights, count, generator)
    vectors = pilot.optimise_vectors(vectors, MAX_MULTIPLICATIONS, MIN_STEP_COUNT, generator)
    return Landmarks(vectors, initial_rows)


def _encode_targets(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """(rows, columns): the values for a regression, and otherwise ±1 for each class."""
    y = data.y[rows].reshape(len(rows), -1)
    if data.classes is None:
        return y
    return 2.0 * (y if data.y.ndim == 2 else y == np.arange(len(data.classes))) - 1


class LandmarkMatrix(SharedMatrix):
    """The kernel matrix of X[rows], approximated by inner products of Nyström features.

    The features are stored if they fit in `memory`, and otherwise computed at every pass.
    """

    def __init__(
        self, kernel: Kernel, X: Matrix, rows: np.ndarray, landmarks: Landmarks, memory: int
    ) -> None:
        vectors, indices = landmarks.vectors, range(landmarks.vectors.shape[0])
        K = build_operator(kernel, vectors, vectors).select_columns(indices).compute_matrix(indices)
        self.landmarks, self.whitening = landmarks, compute_whitening(K)
        operator = build_operator(kernel, vectors, X if is_sparse(vectors) else densify(X))
        features: Any = NystroemMatrix(operator, self.whitening, rows)
        features = features.store() if 4 * math.prod(features.shape) <= memory else features
        self._features = Features(features)
        super().__init__(
            Linear(), features, np.arange(len(rows)), [get_host_device()], 0, len(rows), 1
        )

    def get_features(self) -> Features:
        return self._features
