"""Distillation: fitting a small model to a full model's scores, in its scaled feature space."""

import math
from dataclasses import replace

import numpy as np

from jaxsmo.compression.reduced_set import ReducedSetProblem
from jaxsmo.compression.vectors import find_centres, must_stay_sparse
from jaxsmo.data.matrices import Matrix, densify, is_sparse
from jaxsmo.errors import InputError
from jaxsmo.kernels.user_kernels import fingerprint_kernel
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.multiclass import compute_decision_margin
from jaxsmo.problems.problem import Status

MIN_ROW_COUNT = 8192  # fewer rows are augmented by interpolation, to prevent overfitting
BOUNDARY_QUANTILE = 0.15  # rows with a margin below this quantile have a weight of at least 1/2
MAX_MULTIPLICATIONS = 4e11  # for optimising the vectors: up to ten seconds on two cores
MAX_STEP_COUNT = 300


class Distiller:
    """Builds small models that approximate `model`'s scores on X. `model` must have no scaling."""

    def __init__(self, model: FittedModel, X: Matrix, generator: np.random.Generator) -> None:
        convert = next(
            (type(part) for part in (X, model.vectors) if must_stay_sparse(part)), densify
        )
        X, self._support_vectors = _augment_rows(convert(X), generator), convert(model.vectors)
        self._model, self._generator = model, generator
        kernel, scores = fingerprint_kernel(model.kernel, model.features), model.pair_scores(X)
        self._problem = ReducedSetProblem(kernel, X, scores, _compute_row_weights(model, scores))

    def build_model(self, vector_count: int) -> FittedModel:
        """A model on `vector_count` vectors."""
        full, weights = self._model, abs(self._model.coefs).sum(axis=0)
        rows = np.arange(len(weights))
        vectors, initial_rows = find_centres(
            self._support_vectors, rows, weights, vector_count, self._generator
        )
        vectors = self._problem.optimise_vectors(
            vectors, MAX_MULTIPLICATIONS, MAX_STEP_COUNT, self._generator
        )
        coefs, biases = self._problem.solve(vectors)
        if not np.isfinite(coefs).all():
            raise InputError("cannot compress the model: its kernel values overflow")
        return replace(
            full,
            vectors=vectors,
            vector_classes=None,
            coefs=coefs,
            biases=biases,
            support=full.support[initial_rows],
            objective=math.nan,
            gap=math.nan,
            status=max(Status(int(full.status)), Status.FINISHED),
            precision="float32",  # the predictor falls back to float64 where float32 is imprecise
            reduced="compressed",
        )


def _compute_row_weights(model: FittedModel, scores: np.ndarray) -> np.ndarray:
    """Each row's weight: decreasing with its decision margin, or uniform for regression."""
    if model.svm.task == "regression":
        return np.ones(len(scores))
    batches = np.array_split(scores, scores.size // 2**20 + 1)  # bounds the (rows, k, k) arrays
    margins = np.concatenate(
        [compute_decision_margin(batch - model.cut, model.multiclass) for batch in batches]
    )
    margin_scale = np.quantile(margins, BOUNDARY_QUANTILE) or 1
    return 1 / (1 + (margins / margin_scale) ** 2)


def _augment_rows(X: Matrix, generator: np.random.Generator) -> Matrix:
    """A dense X, extended to `MIN_ROW_COUNT` by interpolating between random pairs of rows."""
    missing_count = MIN_ROW_COUNT - X.shape[0]
    if missing_count <= 0 or is_sparse(X):
        return X
    start, end = X[generator.integers(len(X), size=(2, missing_count))]
    fractions = generator.uniform(0, 0.5, (missing_count, 1))
    return np.concatenate([X, start + fractions * (end - start)])
