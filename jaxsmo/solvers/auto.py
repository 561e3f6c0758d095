"""The default: whichever exact solver is fastest for the problem's shape."""

from typing import Any

from jaxsmo.backend.device_config import get_device_config
from jaxsmo.backend.pytree import Scalar
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import Linear
from jaxsmo.problems.formulations import LINEAR_FORMULATIONS, Formulation
from jaxsmo.problems.parameters import NOT_NEGATIVE, WHOLE, setting
from jaxsmo.solvers.base import Solver
from jaxsmo.solvers.linear.coordinate_descent import CoordinateDescent
from jaxsmo.solvers.linear.newton import MAX_FEATURES, Newton
from jaxsmo.solvers.linear.proximal_newton import ProximalNewton
from jaxsmo.solvers.smo.solver import SMO

MAX_NEWTON_FEATURES = 2048  # beyond, factoring the Hessian costs more than many sweeps
MIN_NEWTON_ROWS = 129  # on fewer, even many pair steps cost less than a few factorisations
MIN_DESCENT_ROWS = 2049  # SMO's kernel matrix of fewer is small, however wide they are


class Auto(Solver[Any]):
    """`SMO`; but for a linear kernel, `Newton` if narrow and `CoordinateDescent` if sparse.

    Args:
        tol: the KKT gap to reach.
        max_steps: the most steps, as for the solver that is chosen.
        memory: the most bytes to spend on cached kernel values, as for `SMO`.

    Example:
        >>> bool(jaxsmo.fit(X, y, solver=jaxsmo.Auto(tol=1e-5)).converged)
        True
    """

    max_steps: Scalar | None = setting(None, NOT_NEGATIVE)
    memory: int | None = setting(None, WHOLE, static=True)

    name = "auto"

    def select_solver(
        self, svm: Formulation, kernel: Kernel, shape: tuple[int, int], is_sparse: bool = False
    ) -> Solver[Any]:
        (row_count, feature_count), is_linear = shape, isinstance(kernel, Linear)
        is_narrow = feature_count <= MAX_NEWTON_FEATURES
        if svm.variation:
            if not is_linear:
                name = type(kernel).__name__
                raise InputError(f"{svm.variation} needs the linear kernel, not {name}")
            if svm.has_l1_penalty:
                return ProximalNewton(self.tol, self.max_steps)
            # Coordinate descent takes one row at a time, which leaves a GPU idle.
            is_narrow |= not get_device_config().is_cpu and feature_count <= MAX_FEATURES
            return (Newton if is_narrow else CoordinateDescent)(self.tol, self.max_steps)
        if is_linear and isinstance(svm, LINEAR_FORMULATIONS):
            # A Newton step costs rows × features², while SMO crawls when rows far outnumber them.
            if is_narrow and row_count >= MIN_NEWTON_ROWS and feature_count**2 <= 16 * row_count:
                return Newton(self.tol, self.max_steps)
            # Dense rows may share a large mean, which slows single steps but not SMO's pairs.
            if is_sparse and not is_narrow and row_count >= MIN_DESCENT_ROWS:
                return CoordinateDescent(self.tol, self.max_steps)
        return SMO(self.tol, self.max_steps, self.memory).select_solver(svm, kernel, shape)

    def select_sharded_solver(self, kernel: Kernel) -> Solver[Any]:
        return SMO(self.tol, self.max_steps, self.memory).select_sharded_solver(kernel)
