"""The reduced-set method: fit a kernel expansion on a few vectors to target scores.

The weighted least-squares problem is linear in the coefficients, which have a closed form. The
vectors are optimised by Adam on the remaining error (variable projection), in batches of rows.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsmo.backend.array_ops import (
    factor_cholesky,
    get_namespace,
    matmul,
    round_up,
    solve_cholesky,
)
from jaxsmo.backend.precision import cast_floats
from jaxsmo.compression.vectors import build_operator
from jaxsmo.data.matrices import Matrix, is_sparse
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.points import find_origin
from jaxsmo.runtime.compilation import Program

# Relative to the mean squared kernel value. It keeps the coefficients small enough for prediction
# in float32.
RELATIVE_RIDGE = 1e-6
STEP_RIDGE = 1e-4  # the same for an Adam step, whose moments are from float32 products
ADAM_DECAYS = 0.8, 0.95  # β₁ and β₂: lower than usual, as there are few steps

TILE_VALUE_COUNT = 2**23  # kernel values in memory at once
# The minimum batch size, per vector and in total, at which the least-squares fit does not overfit.
ROWS_PER_VECTOR, MIN_BATCH_SIZE = 3, 1024
MIN_STEP_COUNT = 20  # fewer Adam steps increase the error
LEARNING_RATE = 0.1  # the initial step size, relative to the features' standard deviation
ELEMENTWISE_COST = 200  # of a kernel value and its derivative, in multiplications


class Moments(NamedTuple):
    """Weighted sums over rows, where k is a row's kernel values and then a 1 for the bias."""

    squares: Any  # Σ k kᵀ
    products: Any  # Σ scores kᵀ

    @classmethod
    def from_batch(cls, K: Any, scores: Any, weights: Any) -> "Moments":
        """For the rows of K (rows, vectors), in NumPy or JAX."""
        sqrt_weights = weights[:, None] ** 0.5
        design = get_namespace(K).concatenate([K * sqrt_weights, sqrt_weights], axis=1)
        return cls(matmul(design.T, design), matmul((scores * sqrt_weights).T, design))

    def solve(self, relative_ridge: float = RELATIVE_RIDGE) -> tuple[Any, Any]:
        """The coefficients (machines, vectors) and the biases."""
        # The biases are eliminated first, so that they are not regularised.
        xp = get_namespace(self.squares)
        total_weight = self.squares[-1, -1]
        sums = self.squares[-1, :-1]
        centred = self.squares[:-1, :-1] - xp.outer(sums, sums) / total_weight
        ridge = relative_ridge * self.squares.diagonal()[:-1].mean() + np.finfo(sums.dtype).tiny
        factor = factor_cholesky(centred + ridge * xp.eye(len(sums)))
        means = self.products[:, -1] / total_weight
        coefs = solve_cholesky(factor, self.products[:, :-1] - xp.outer(means, sums))
        return coefs, means - matmul(coefs, sums) / total_weight


@Program
def apply_adam_step(
    kernel: Kernel, X: Array, scores: Array, step_size: Array, state: tuple[Array, Array, Array]
) -> tuple[Array, Array, Array]:
    """One Adam step of about `step_size` per feature, on a batch of rows and their scores.

    `state` is the vectors, and the running averages of their gradient and of its square.
    """
    vectors, mean, mean_square = state
    K, pullback = jax.vjp(
        lambda Z: kernel.compute_tile(X, Z, (X * X).sum(1), (Z * Z).sum(1)), vectors
    )
    moments = Moments.from_batch(K, scores, jnp.ones(len(X), X.dtype))
    coefs, biases = cast_floats(cast_floats(moments, jnp.float64).solve(STEP_RIDGE), X.dtype)
    residuals = matmul(K, coefs.T) + biases[None] - scores
    gradient = jnp.nan_to_num(pullback(matmul(residuals, coefs))[0], posinf=0, neginf=0)
    mean = ADAM_DECAYS[0] * mean + (1 - ADAM_DECAYS[0]) * gradient
    mean_square = ADAM_DECAYS[1] * mean_square + (1 - ADAM_DECAYS[1]) * gradient**2
    # One scale per vector, so that features with a negligible gradient do not change.
    rms = jnp.sqrt(mean_square.mean(axis=1, keepdims=True))
    vectors -= step_size * mean / jnp.where(rms > 0, rms, 1)
    return jnp.maximum(vectors, 0) if kernel.nonnegative else vectors, mean, mean_square


class ReducedSetProblem:
    """Weighted least squares between a kernel expansion on X and `scores` (rows, machines)."""

    def __init__(self, kernel: Kernel, X: Matrix, scores: np.ndarray, weights: np.ndarray) -> None:
        self._kernel, self._X, self._scores, self._weights = kernel, X, scores, weights

    def solve(self, vectors: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The optimal coefficients and biases for fixed `vectors`."""
        operator, vector_count = build_operator(self._kernel, vectors, self._X), vectors.shape[0]
        moments, tile_height = Moments(0, 0), TILE_VALUE_COUNT // vector_count
        for start in range(0, self._X.shape[0], tile_height):
            rows = slice(start, start + tile_height)
            columns = operator.select_columns(range(self._X.shape[0])[rows])
            K = columns.compute_matrix(range(vector_count))
            tile = Moments.from_batch(K.T, self._scores[rows], self._weights[rows])
            moments = Moments(*map(np.add, moments, tile))
        return moments.solve()

    def compute_scores(self, vectors: Matrix) -> np.ndarray:
        """The scores that `solve`'s coefficients give."""
        coefs, biases = self.solve(vectors)
        operator = build_operator(self._kernel, vectors, self._X)
        return operator.multiply_by_class(coefs, None, 1, range(self._X.shape[0]))[0].T + biases

    def optimise_vectors(
        self,
        vectors: Matrix,
        max_multiplications: float,
        max_step_count: int,
        generator: np.random.Generator,
    ) -> Matrix:
        """The vectors after about `max_multiplications` of Adam. Sparse ones are unchanged.

        Large sets therefore get few steps or none; they also gain the least from optimisation.
        """
        vector_count, feature_count = vectors.shape
        batch_size = max(round_up(ROWS_PER_VECTOR * vector_count, 256), MIN_BATCH_SIZE)
        entry_cost = vector_count + 3 * self._scores.shape[1] + 2 * feature_count + ELEMENTWISE_COST
        step_cost = batch_size * vector_count * entry_cost
        step_count = min(int(max_multiplications / step_cost), max_step_count)
        if step_count < MIN_STEP_COUNT or is_sparse(vectors):
            return vectors
        probabilities = self._weights / self._weights.sum()
        batches = generator.choice(len(self._X), (step_count, batch_size), p=probabilities)
        feature_std = math.sqrt(self._X.var(axis=0, dtype=float).mean())
        origin = find_origin(self._kernel, self._X)
        origin = np.zeros(feature_count) if origin is None else origin
        start = (vectors - origin).astype(np.float32)
        state = start, 0 * start, 0 * start
        step_sizes = np.linspace(
            LEARNING_RATE * feature_std, 0, step_count, False, dtype=np.float32
        )
        for batch, step_size in zip(batches, step_sizes, strict=True):
            X, scores = (
                a.astype(np.float32) for a in (self._X[batch] - origin, self._scores[batch])
            )
            state = apply_adam_step(self._kernel, X, scores, step_size, state)
        return np.asarray(state[0]) + origin
