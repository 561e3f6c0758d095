"""Checks that a kernel and a formulation suit concrete data."""

import numpy as np

from jaxsmo.data.matrices import Matrix, check_not_negative, densify
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import Precomputed
from jaxsmo.kernels.user_kernels import fingerprint_kernel, is_pairwise
from jaxsmo.problems.class_split import ClassSplit
from jaxsmo.problems.formulations import Formulation


def validate_kernel(kernel: Kernel, X: Matrix) -> Kernel:
    """The kernel in the form for programs, once it is known to suit X."""
    if kernel.nonnegative:
        check_not_negative(X, "X", f"the {kernel.name} kernel")
    if not kernel.reads_features:
        _check_kernel_matrix(X)
    kernel = fingerprint_kernel(kernel, X.shape[1])
    if not is_pairwise(kernel, X):
        raise InputError(
            "the kernel function's value for two rows depends on the other rows that it is given, "
            "so it cannot be called on tiles: compute the whole matrix, and use Precomputed()"
        )
    return kernel


def _check_kernel_matrix(K: Matrix) -> None:
    if K.shape[0] != K.shape[1]:
        raise InputError(f"a precomputed kernel matrix must be square, but X has shape {K.shape}")
    K = densify(K)
    largest, side = max(K.max(), -K.min()), 256  # tiles that stay in the processor's cache
    for top in range(0, len(K), side):
        for left in range(0, top + 1, side):
            tile, mirror = (K[a : a + side, b : b + side] for a, b in ((top, left), (left, top)))
            if (is_wrong := Precomputed.find_asymmetry(tile, mirror.T, largest)).any():
                i, j = np.argwhere(is_wrong)[0] + (top, left)
                raise InputError(
                    f"a precomputed kernel matrix must be symmetric, but X[{i}, {j}] is "
                    f"{K[i, j]:g} and X[{j}, {i}] is {K[j, i]:g}"
                )


def check_feasible(
    svm: Formulation, split: ClassSplit, classes: np.ndarray | None, weights: np.ndarray
) -> None:
    """Refuse parameters that some machine cannot meet, class weights aside."""
    if classes is None:
        return
    totals = weights @ split.y if split.y.ndim == 2 else np.bincount(split.y, weights, len(classes))
    sides = (
        totals[split.pairs.T]
        if split.scheme == "ovo"
        else np.stack(
            [totals, weights @ (1 - split.y) if split.y.ndim == 2 else weights.sum() - totals]
        )
    )
    for name, limits in vars(svm.clip_to_feasible(*sides)).items():
        value = getattr(svm, name)
        if limits is not value and value > limits.min() * (1 + 1e-12):
            worst, limit = limits.argmin(), limits.min()
            raise InputError(
                f"{name} = {value:g} is infeasible: {describe_machine(split, classes, worst)} "
                f"weigh {sides[0, worst]:g} and {sides[1, worst]:g}, so the feasible range is "
                f"0 < {name} <= {np.floor(limit * 1e4 + 1e-9) / 1e4 or limit:.4g}"
            )


def describe_machine(split: ClassSplit, classes: np.ndarray, index: int) -> str:
    """A machine's classes, in words."""
    if split.scheme != "ovo":
        return f"class {classes.tolist()[index]!r} and the rest"
    return "classes {!r} and {!r}".format(*classes[split.pairs[index]].tolist())
