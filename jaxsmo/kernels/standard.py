"""The kernels that come with jaxsmo. A new one is a class here, and a name in `jaxsmo.__all__`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsmo.backend.array_ops import get_namespace, matmul
from jaxsmo.backend.pytree import Scalar, static
from jaxsmo.backend.xla import exp_nonpositive
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import FORMULA_COST, READ_COST, Kernel, ProductKernel
from jaxsmo.problems.parameters import FINITE, NOT_NEGATIVE, POSITIVE, WHOLE, setting

ELEMENTWISE_COST = 4  # of a feature's term, where no matrix product can sum the terms


class Linear(ProductKernel):
    """K(x, z) = x·z.

    Example:
        >>> jaxsmo.Linear()(np.array([[1.0, 2.0]]), np.array([[3.0, 4.0]])).tolist()
        [[11.0]]
    """

    name = "linear"

    def evaluate(self, xz: Any, xx: Any, zz: Any) -> Any:
        return xz

    def bound_rounding(self, norms: Any) -> Any:
        return norms


class Polynomial(ProductKernel):
    """K(x, z) = (gamma x·z + coef0) ^ degree.

    Args:
        degree: a whole number. It is static under `jit`.
        gamma: a number, or "scale" for 1 / (features × the variance of X).
        coef0: the constant.

    Example:
        >>> quadratic = jaxsmo.Polynomial(degree=2, gamma=1.0, coef0=1.0)
        >>> quadratic(np.array([[1.0]]), np.array([[2.0]])).tolist()
        [[9.0]]
    """

    degree: int = setting(3, WHOLE, static=True)
    gamma: Any = setting("scale", NOT_NEGATIVE)
    coef0: Scalar = setting(0.0, FINITE)

    name = "polynomial"

    def evaluate(self, xz: Any, xx: Any, zz: Any) -> Any:
        return (self.gamma * xz + self.coef0) ** self.degree

    def bound_rounding(self, norms: Any) -> Any:
        return self.degree * (self.gamma * norms + abs(self.coef0)) ** self.degree


class RBF(ProductKernel):
    """K(x, z) = exp(−gamma ‖x − z‖²).

    Args:
        gamma: a number; or (d,), one for each feature's squared difference; or "scale" for
            1 / (features × the variance of X).
        spread: σ, in place of gamma = 1 / (2σ²).

    Example:
        >>> K = jaxsmo.RBF(spread=1.0)(np.array([[0.0]]), np.array([[2.0]]))
        >>> round(K.item(), 4)
        0.1353
    """

    gamma: Any = setting("scale", NOT_NEGATIVE._replace(allows_vectors=True))
    spread: Scalar | None = setting(None, POSITIVE)

    name = "rbf"
    stationary = True

    def resolve_gamma(self, feature_count: int, get_variance: Callable[[], Any]) -> Self:
        if np.shape(self.gamma) not in ((), (feature_count,)):
            raise InputError(
                f"there are {feature_count} features, but gamma has shape {np.shape(self.gamma)}"
            )
        if self.spread is None:
            return super().resolve_gamma(feature_count, get_variance)
        if self.gamma is not None:
            raise InputError("give the RBF kernel a gamma or a spread, not both")
        return replace(self, gamma=0.5 / self.spread**2, spread=None)

    def matrix(self, X: Array, Z: Array) -> Array:
        return jnp.exp(-(self.gamma * (X[:, None] - Z[None]) ** 2).sum(axis=-1))

    def evaluate(self, xz: Any, xx: Any, zz: Any) -> Any:
        return exp_nonpositive(2 * self.gamma * xz - self.gamma * xx - self.gamma * zz)

    @property
    def norm(self) -> int | None:  # type: ignore[override]
        return None if np.ndim(self.gamma) else 2

    def compute_tile(self, X: Any, Z: Any, x_norms: Any, z_norms: Any) -> Any:
        if self.norm:
            return super().compute_tile(X, Z, x_norms, z_norms)
        gamma = self.gamma.astype(X.dtype)
        x_norms, z_norms = matmul(X**2, gamma), matmul(Z**2, gamma)
        return RBF(1.0).evaluate(matmul(X, (gamma[None] * Z).T), x_norms[:, None], z_norms[None])

    def bound_rounding(self, norms: Any) -> Any:
        return 1 + 2 * get_namespace(self.gamma).max(self.gamma) * norms

    def estimate_rounding(self, X: Any) -> Any:
        return 1 + 2 * (self.gamma * X**2).sum(axis=1)


class Sigmoid(ProductKernel):
    """K(x, z) = tanh(gamma x·z + coef0). It is not positive definite, so optima are local.

    Args:
        gamma: a number, or "scale" for 1 / (features × the variance of X).
        coef0: the constant.

    Example:
        >>> bool(jaxsmo.fit(X, y, kernel=jaxsmo.Sigmoid(gamma=0.01, coef0=-0.5)).converged)
        True
    """

    gamma: Any = setting("scale", NOT_NEGATIVE)
    coef0: Scalar = setting(0.0, FINITE)

    name = "sigmoid"

    def evaluate(self, xz: Any, xx: Any, zz: Any) -> Any:
        return get_namespace(xz).tanh(self.gamma * xz + self.coef0)

    def bound_rounding(self, norms: Any) -> Any:
        return 2 + self.gamma * norms + abs(self.coef0)


class ElementwiseKernel(Kernel):
    """K(x, z) = exp(−gamma Σ distance(xₐ, zₐ)), for a distance that is |x| between x and zero."""

    norm = 1

    def compute_distance(self, x: Array, z: Array) -> Array:
        """One feature's term."""
        raise NotImplementedError

    def matrix(self, X: Array, Z: Array) -> Array:
        return jnp.exp(
            -vars(self)["gamma"] * self.compute_distance(X[:, :, None], Z.T[None]).sum(axis=1)
        )

    def estimate_cost(self, feature_count: float) -> float:
        return ELEMENTWISE_COST * feature_count + FORMULA_COST


class Laplacian(ElementwiseKernel):
    """K(x, z) = exp(−gamma Σ |xₐ − zₐ|).

    Args:
        gamma: a number, or "scale" for 1 / (features × the standard deviation of X).

    Example:
        >>> K = jaxsmo.Laplacian(gamma=0.5)(np.array([[0.0, 1.0]]), np.array([[1.0, 0.0]]))
        >>> round(K.item(), 4)
        0.3679
    """

    gamma: Any = setting("scale", NOT_NEGATIVE)

    name = "laplacian"
    stationary = True

    def compute_distance(self, x: Array, z: Array) -> Array:
        return jnp.abs(x - z)

    def _get_term_size(self, variance: Any) -> Any:
        return variance**0.5


class ChiSquared(ElementwiseKernel):
    """K(x, z) = exp(−gamma Σ (xₐ − zₐ)² / (xₐ + zₐ)), for histograms: no feature may be negative.

    Args:
        gamma: a number, or "scale" for 1 / (features × the standard deviation of X).

    Example:
        >>> K = jaxsmo.ChiSquared(gamma=0.5)(np.array([[0.0, 1.0]]), np.array([[1.0, 0.0]]))
        >>> round(K.item(), 4)
        0.3679
    """

    gamma: Any = setting("scale", NOT_NEGATIVE)

    name = "chi-squared"
    nonnegative = True

    def compute_distance(self, x: Array, z: Array) -> Array:
        return (x - z) ** 2 / jnp.where(x + z == 0, 1, x + z)

    def _get_term_size(self, variance: Any) -> Any:
        return variance**0.5


class Custom(Kernel):
    """A JAX function of two matrices, as a kernel. A bare function stands for `Custom(function)`.

    Args:
        function: `function(X, Z)`, or `function(X, Z, params)`, of shape (len(X), len(Z)). It is
            called on tiles, so entry (i, j) must depend on no rows but X[i] and Z[j].
        params: any pytree of arrays. It is traced, so it can change and be differentiated.

    Example:
        >>> cubic = jaxsmo.Custom(lambda X, Z, shift: (X @ Z.T / 4 + shift) ** 3, params=1.0)
        >>> bool(jaxsmo.fit(X, y, kernel=cubic).converged)
        True
    """

    function: Callable[..., Array] = static()
    params: Any = None

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.function(X, Z) if self.params is None else self.function(X, Z, self.params)


class Precomputed(Kernel):
    """X holds kernel values: a row for each point, and a column for each training point.

    Example:
        >>> model = jaxsmo.fit(X @ X.T, y, kernel=jaxsmo.Precomputed())
        >>> model.predict(X[:3] @ X.T).shape
        (3,)
    """

    name = "precomputed"
    reads_features = False

    def is_pairwise(self, X: Array) -> Array:
        return jnp.array(True)

    def estimate_rounding(self, X: Any) -> Any:
        return get_namespace(X).maximum(X.max(axis=1), -X.min(axis=1))

    def estimate_cost(self, feature_count: float) -> float:
        return READ_COST

    @staticmethod
    def find_asymmetry(K: Any, transposed: Any, largest: Any) -> Any:
        """Where K differs from its transpose by more than six digits in a file would explain."""
        return abs(K - transposed) > 1e-4 * largest


def as_kernel(kernel: Any) -> Kernel:
    """A bare function as a `Custom` kernel, and anything else as it is."""
    return Custom(kernel) if callable(kernel) and not isinstance(kernel, Kernel | type) else kernel
