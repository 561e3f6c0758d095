"""What a solver is.

`train` traces a solver's steps inside one loop. `fit` runs them from Python, on NumPy arrays.
Either way its sums are in float64, whatever the dtype of the kernel values.
"""

import math
from dataclasses import replace
from typing import Any, ClassVar

from jaxsmo.backend.array_ops import take
from jaxsmo.backend.device_config import get_device_config
from jaxsmo.backend.pytree import Scalar
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.matrix import KernelMatrix
from jaxsmo.kernels.standard import Linear
from jaxsmo.problems.formulations import Formulation
from jaxsmo.problems.parameters import POSITIVE, Settings, setting
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart, select_status
from jaxsmo.solvers.certificate import is_certified


class Solver[State](Settings):
    """The base of all solvers: an algorithm, as three pure functions of a typed state.

    A subclass declares its parameters as fields, and writes `start`, `step` and `solution`. The
    state is a pytree with a `status`, and `step` is called while that is `RUNNING`.

    Args:
        tol: the tolerance, in the solver's own measure.

    Example:
        >>> from typing import NamedTuple
        >>> class IdleState(NamedTuple):
        ...     problem: jaxsmo.Problem
        ...     status: jax.Array
        >>> class Idle(jaxsmo.Solver[IdleState]):
        ...     def start(self, matrix, problem, warm_start, key):
        ...         return IdleState(problem, jnp.int32(jaxsmo.Status.RUNNING))
        ...     def step(self, matrix, state):
        ...         return state._replace(status=jnp.int32(jaxsmo.Status.FINISHED))
        ...     def solution(self, matrix, state):
        ...         beta = state.problem.feasible(0 * state.problem.lower)
        ...         scores = matrix.exact.compute_submatrix(state.problem.rows) @ beta.sum(axis=0)
        ...         return self.solution_at(state.problem, beta, scores, 0.0, state.status)
        >>> jaxsmo.fit(X, y, solver=Idle()).status.name
        'FINISHED'
    """

    tol: Scalar = setting(1e-3, POSITIVE)

    # Whether a converged solve satisfies the KKT conditions, which gradients rely on. Such a
    # solver is also indifferent to the order of the rows, so `fit` may merge the equal ones.
    exact: ClassVar[bool] = False
    # Whether its `objective` is the primal, and its `gap` a fraction of that.
    primal: ClassVar[bool] = False
    # Whether it reads the rows' features, and no kernel values.
    keeps_w: ClassVar[bool] = False

    @property
    def budget(self) -> int:
        """The most bytes to spend on kernel values: `memory`, or what suits the device."""
        memory = getattr(self, "memory", None)
        return get_device_config().memory if memory is None else memory

    def start(
        self, matrix: KernelMatrix, problem: Problem, warm_start: WarmStart, key: Any
    ) -> State:
        """The first state."""
        raise NotImplementedError

    def step(self, matrix: KernelMatrix, state: State) -> State:
        """Make progress. `fit` looks for Ctrl-C and its time limit between steps."""
        raise NotImplementedError

    def solution(self, matrix: KernelMatrix, state: State) -> Solution:
        """The answer so far."""
        raise NotImplementedError

    @staticmethod
    def solution_at(problem: Problem, beta: Any, scores: Any, steps: Any, status: Any) -> Solution:
        """The solution at β, with every score known."""
        rho = problem.compute_rho(beta, scores)
        objective = problem.compute_objective(beta, scores)
        gap = problem.compute_gap(beta, scores, rho)
        return Solution(beta, scores, rho, objective, gap, steps, status)

    # The rest is for jaxsmo's own solvers.

    def select_solver(
        self, svm: Formulation, kernel: Kernel, shape: tuple[int, int], is_sparse: bool = False
    ) -> "Solver[Any]":
        # The solver to run on X of this shape. If this one cannot, the error names one that can.
        require_plain(self.name or type(self).__name__, svm)
        return self

    def select_sharded_solver(self, kernel: Kernel) -> "Solver[Any]":
        raise InputError(
            f"{type(self).__name__} runs on one device; the smo solver runs on several"
        )

    def get_batch_size(self, count: int, row_count: int) -> int:
        # How many of `count` problems the eager driver gives it at once, along a first axis.
        return 1

    def get_lockstep_size(self, count: int, shape: tuple[int, int]) -> int:
        # How many of the `count` solves of a `vmap` run in lockstep.
        config, (row_count, feature_count) = get_device_config(), shape
        if row_count > config.traced_tile_shape[0]:
            return 1
        size = config.working_set_size
        byte_count = 8 * (row_count + size) * (size + 3 * min(feature_count, 2**13))
        byte_count += 8 * 6 * feature_count**2 * self.keeps_w  # a Hessian, with its temporaries
        return divide_evenly(count, min(self.budget // byte_count, config.max_batch_size))

    def halt(self, matrix: KernelMatrix, state: State) -> State:
        # The state for a true `solution` of an unfinished solve. A step limit forces a full test.
        if not (self.exact and self.is_builtin()):
            return state
        return replace(self, max_steps=0.0).step(matrix, state)  # type: ignore[call-arg]

    def certify(
        self, matrix: KernelMatrix, problem: Problem, beta: Any, scores: Any, steps: Any
    ) -> Solution:
        # The solution at a feasible β with fresh float64 scores: converged, or still running.
        solution = self.solution_at(problem, beta, scores, steps, None)
        rounding = take(matrix.rounding, problem.rows)
        if problem.bias == "regularised":  # which adds 1 to each kernel value
            rounding = (rounding**2 + 1) ** 0.5
        is_optimal = is_certified(rounding, problem, solution, self.tol)
        return solution._replace(status=select_status((is_optimal, Status.CONVERGED)))


def divide_evenly(count: int, max_size: int) -> int:
    """The size of the fewest equal batches, of at most `max_size`, that hold `count` problems."""
    return math.ceil(count / math.ceil(count / max(max_size, 1)))


def require_linear(name: str, svm: Formulation, kernel: Kernel, *formulations: type) -> None:
    """Refuse what a solver that keeps w cannot do."""
    if not isinstance(kernel, Linear):
        raise InputError(
            f"the {name} solver needs the linear kernel, not {type(kernel).__name__}; the "
            "smo solver takes any"
        )
    if svm.has_l1_penalty:
        require_plain(name, svm)
    if not isinstance(svm, formulations):
        raise InputError(f"the {name} solver cannot train {type(svm).__name__}; the smo solver can")


def require_plain(name: str, svm: Formulation) -> None:
    """Refuse a squared loss, a bias that is not free, and an L1 penalty."""
    if svm.has_l1_penalty:
        raise InputError(f'the {name} solver cannot train penalty="l1"; the default, auto, can')
    if svm.variation:
        raise InputError(
            f"the {name} solver cannot train {svm.variation}; with the linear kernel, the newton "
            "and coordinate-descent solvers can"
        )
