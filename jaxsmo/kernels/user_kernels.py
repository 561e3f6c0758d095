"""A user's own kernel in the eager driver, identified by what it computes.

JAX identifies a function by its identity. One that reads a variable which has since changed would
run the program compiled for the old value, and a new but equal one would be compiled again.
"""

import dataclasses
import hashlib
import uuid
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxsmo.backend.precision import cast_floats
from jaxsmo.data.matrices import Matrix, densify
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import Custom
from jaxsmo.runtime.compilation import Program


@dataclasses.dataclass(frozen=True)
class Fingerprinted:
    """A function that equals any other with the same traced program and constants."""

    function: Callable[..., Any] = dataclasses.field(compare=False)
    fingerprint: str

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def runs_user_code(kernel: Kernel) -> bool:
    """Whether a kernel is a user's function or subclass."""
    return isinstance(kernel, Custom) or not kernel.is_builtin()


def fingerprint_kernel(kernel: Kernel, feature_count: int) -> Kernel:
    """The kernel as it computes now, in the form that programs are compiled for."""
    if not runs_user_code(kernel):
        return kernel
    leaves, structure = jax.tree.flatten(kernel)

    def compute_matrix(X: Any, Z: Any, leaves: list[Any]) -> Any:
        return jax.tree.unflatten(structure, leaves).compute_matrix(X, Z)

    def compute_in_float32(X: Any, Z: Any, leaves: list[Any]) -> Any:
        return compute_matrix(*cast_floats((X, Z, leaves), np.float32)).astype(X.dtype)

    rows = [jax.ShapeDtypeStruct((count, feature_count), np.float64) for count in (2, 3)]
    try:
        with jax.enable_x64(True):
            traced = jax.jit(compute_matrix).trace(*rows, leaves)
            text = traced.lower().as_text()
    except (TypeError, ValueError, NotImplementedError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"the kernel must be a JAX function of two matrices: {reason}") from error
    if "callback" in text:
        # The text does not show what a callback computes, so such a kernel equals no other. It may
        # run on one of XLA's threads, where float64 is enabled only if the caller has enabled it.
        function = compute_matrix if jax.config.jax_enable_x64 else compute_in_float32
        return Custom(Fingerprinted(function, uuid.uuid4().hex), leaves)
    digest = hashlib.sha256(text.encode())
    for constant in _collect_constants(traced.jaxpr):  # the text omits large ones
        digest.update(np.asarray(constant).tobytes())
    return Custom(Fingerprinted(compute_matrix, digest.hexdigest()), leaves)


def is_pairwise(kernel: Kernel, X: Matrix) -> bool:
    """`Kernel.is_pairwise` on a few rows of X, for the result of `fingerprint_kernel`."""
    if not runs_user_code(kernel):
        return True
    return bool(_test_pairwise(kernel, densify(X[np.arange(5) * X.shape[0] // 5]).astype(float)))


@Program
def _test_pairwise(kernel: Kernel, rows: jax.Array) -> jax.Array:
    return kernel.is_pairwise(rows)


def _collect_constants(jaxpr: Any) -> list[Any]:
    """The arrays that a traced function has closed over, at any depth."""
    constants = list(getattr(jaxpr, "consts", ()))
    for equation in jaxpr.eqns:
        constants += [value.val for value in equation.invars if hasattr(value, "val")]
        for inner in jax.tree.leaves(equation.params):
            constants += _collect_constants(inner) if hasattr(inner, "eqns") else []
    return constants
