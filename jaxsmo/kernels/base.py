"""What a kernel is. Its fields are traced, so a new value never recompiles, and has a gradient."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsmo.backend.array_ops import get_namespace, make_indices, matmul, take
from jaxsmo.backend.precision import cast_floats
from jaxsmo.backend.sharding import ONE_DEVICE, Shards
from jaxsmo.errors import InputError
from jaxsmo.problems.parameters import Settings

# In multiplications of a matrix product: a kernel's formula, and reading a value from memory.
FORMULA_COST, READ_COST = 20, 12
MEASURED_ROW_COUNT = 32  # rounding errors are measured among this many rows at a time


class Kernel(Settings):
    """The base of all kernels. A subclass declares its parameters as fields, and writes `matrix`.

    It is then a frozen dataclass and a pytree, and works in `train`, `fit` and `tune`. Its rounding
    errors are measured, so it needs no error bound.

    Example:
        >>> class Cauchy(jaxsmo.Kernel):
        ...     width: float = 1.0
        ...     def matrix(self, X, Z):
        ...         return 1 / (1 + ((X[:, None] - Z[None]) ** 2).sum(axis=-1) / self.width**2)
        >>> bool(jaxsmo.fit(X, y, kernel=Cauchy(2.0)).converged)
        True
    """

    # Whether only differences of points matter, so that the data may be centred.
    stationary: ClassVar[bool] = False
    # Whether X holds features, rather than kernel values.
    reads_features: ClassVar[bool] = True
    # If p, columns in which one of two rows is zero count only through the other's p-norm there.
    # Then columns of zeros may be added or left out.
    norm: ClassVar[int | None] = None
    # Whether it is defined only for features that are not negative.
    nonnegative: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if isinstance(gamma := vars(self).get("gamma"), str) and gamma == "scale":
            object.__setattr__(self, "gamma", None)  # `jit` takes None, but no string
        elif isinstance(gamma, list | tuple):
            object.__setattr__(self, "gamma", np.array(gamma))

    def __call__(self, X: ArrayLike, Z: ArrayLike) -> Array:
        """The matrix K(X, Z), of shape (len(X), len(Z)). A gamma of "scale" is that of Z."""
        dtype = jnp.result_type(X, Z, float)
        X, Z = jnp.asarray(X, dtype), jnp.asarray(Z, dtype)
        if X.ndim != 2 or X.shape[1:] != Z.shape[1:]:
            raise ValueError(f"a kernel takes two matrices of one width, not {X.shape}, {Z.shape}")
        return self.resolve_gamma(Z.shape[1], Z.var).compute_matrix(X, Z)

    def matrix(self, X: Array, Z: Array) -> Array:
        """(len(X), len(Z)), in JAX. Entry (i, j) must depend on no rows but X[i] and Z[j]."""
        raise NotImplementedError(f"{type(self).__name__} must define matrix(self, X, Z)")

    @property
    def depends_on_data(self) -> bool:
        """Whether its gamma is left to the data."""
        return vars(self).get("gamma", 0) is None and vars(self).get("spread") is None

    def resolve_gamma(self, feature_count: int, get_variance: Callable[[], Any]) -> Self:
        """With a number for a gamma that was left to the data."""
        if not self.depends_on_data:
            return self
        size = self._get_term_size(get_variance())
        return replace(self, gamma=1 / (feature_count * size + (size <= 0)))  # type: ignore[call-arg]

    def _get_term_size(self, variance: Any) -> Any:
        """The size of one feature's term in the sum that gamma multiplies."""
        return variance

    def compute_matrix(self, X: Array, Z: Array) -> Array:
        """`matrix`, in X's dtype and at full precision."""
        with jax.default_matmul_precision("highest"):
            K = cast_floats(self, X.dtype).matrix(X, Z)
        if K.shape != (len(X), len(Z)):
            raise InputError(
                f"a kernel function must return shape (len(X), len(Z)): given {X.shape} and "
                f"{Z.shape}, it returned {K.shape}"
            )
        return K.astype(X.dtype)

    def compute_tile(self, X: Any, Z: Any, x_norms: Any, z_norms: Any) -> Any:
        """K(X, Z) in the fastest way, given each row's squared norm."""
        return self.compute_matrix(X, Z)

    def is_pairwise(self, X: Array) -> Array:
        """Whether values among a few rows of X stay the same when other rows are added."""
        sample = take(X, make_indices(5) * len(X) // 5, axis=0)
        extended = jnp.concatenate([sample, 3 * sample + 1, 0 * sample])
        separate, joint = (
            self.compute_matrix(sample[:2], sample[1:4]),
            self.compute_matrix(extended, extended),
        )
        tolerance = jnp.finfo(X.dtype).eps ** 0.4 * jnp.abs(joint[:5, :5]).max()
        return ~(jnp.abs(separate - joint[:2, 1:4]).max() > tolerance)

    def estimate_rounding(self, X: Any) -> Any:
        """For each row of a float64 X, its kernel values' rounding error in units of epsilon."""

        def measure(rows: Array) -> Array:
            single = rows.astype(jnp.float32)
            exact, rounded = self.compute_matrix(rows, rows), self.compute_matrix(single, single)
            error = jnp.abs(exact - rounded.astype(exact.dtype)).max() / 2**-23
            return jnp.abs(exact).max(axis=1) + error

        indices = make_indices(-(-len(X) // MEASURED_ROW_COUNT) * MEASURED_ROW_COUNT)
        groups = take(X, indices, axis=0).reshape(-1, MEASURED_ROW_COUNT, X.shape[1])
        return jax.lax.map(measure, groups).ravel()[: len(X)]

    def estimate_cost(self, feature_count: float) -> float:
        """The cost of one kernel value, in multiplications."""
        return feature_count + FORMULA_COST


class ProductKernel(Kernel):
    """A function of x·z, x·x and z·z, so that one matrix product gives a whole tile."""

    norm = 2

    def evaluate(self, xz: Any, xx: Any, zz: Any) -> Any:
        """The kernel's formula, in NumPy or JAX."""
        raise NotImplementedError

    def bound_rounding(self, norms: Any) -> Any:
        """`estimate_rounding`, from the rows' squared norms."""
        raise NotImplementedError

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.evaluate(X @ Z.T, (X * X).sum(axis=1)[:, None], (Z * Z).sum(axis=1)[None])

    def compute_tile(self, X: Any, Z: Any, x_norms: Any, z_norms: Any) -> Any:
        kernel = self if get_namespace(X, Z) is np else cast_floats(self, X.dtype)
        return kernel.evaluate(matmul(X, Z.T), x_norms[:, None], z_norms[None])

    def is_pairwise(self, X: Array) -> Array:
        return jnp.array(True)

    def estimate_rounding(self, X: Any) -> Any:
        return self.bound_rounding((X * X).sum(axis=1))


def is_function_of_norms(kernel: Kernel) -> bool:
    """Whether `evaluate` and `bound_rounding` alone describe the kernel."""
    return isinstance(kernel, ProductKernel) and kernel.norm == 2


def compute_variance(
    sums: Any, squares: Any, weights: Any, feature_count: int, shards: Shards = ONE_DEVICE
) -> Any:
    """The variance of X's entries, from each row's sum and sum of squares, in NumPy or JAX.

    Subtract any one entry of X from the others first, or a large mean will cancel the variance.
    """
    count, first, second = (
        shards.sum((weights * part).sum()) for part in (feature_count, sums, squares)
    )
    return (second / count - (first / count) ** 2).clip(0)
