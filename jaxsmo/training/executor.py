"""The eager driver: solving a batch of problems, for `fit`, `tune` and calibration alike."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmo.backend.device_config import use_device
from jaxsmo.backend.sharding import ONE_DEVICE
from jaxsmo.backend.xla import use_default_rules
from jaxsmo.kernels.eager import SharedMatrix
from jaxsmo.problems.class_split import Samples
from jaxsmo.problems.formulations import Formulation
from jaxsmo.problems.machine import Machine
from jaxsmo.problems.problem import Problem, Solution, Status, WarmStart
from jaxsmo.runtime.devices import is_local
from jaxsmo.runtime.keys import as_typed_key
from jaxsmo.runtime.monitor import Monitor
from jaxsmo.runtime.threads import get_thread_count, map_parallel
from jaxsmo.solvers.base import Solver


class Batch(NamedTuple):
    """Problems on one kernel matrix, and how to solve them. The first axis indexes problems."""

    matrix: SharedMatrix
    svm: Formulation
    solver: Solver[Any]
    samples: Samples
    warm_start: WarmStart | None = None


class Result(NamedTuple):
    """A batch's answers, with a first axis of problems."""

    machines: Machine
    warm_start: WarmStart  # for similar problems; it is at the solver's scale
    w: np.ndarray | None  # as in `Solution`
    capped_fractions: np.ndarray  # of the nonzero variables, those that are at a bound

    @property
    def status(self) -> Status:
        """The worst status."""
        return Status(int(self.machines.status.max()))

    @property
    def scores(self) -> np.ndarray:
        """Each machine's score, with its bias, for each of its rows, even of zero weight."""
        return self.warm_start.scores * self.machines.scale[:, None] + self.machines.bias[:, None]

    def keep_only_w(self, w: np.ndarray) -> "Result":
        """With `w` in place of every array that has an entry for each row."""
        warm_start = WarmStart(None, None, None, self.warm_start.is_precise)
        return self._replace(machines=self.machines._replace(coef=None), warm_start=warm_start, w=w)


class Stopped(Exception):
    """Raised instead of starting a solve, once the work must stop."""


class Executor:
    """Runs jobs on threads, and their solves step by step under a `Monitor`."""

    def __init__(self, key_data: np.ndarray, monitor: Monitor) -> None:
        self._key_data, self.monitor, self._thread_count = key_data, monitor, 1

    def map_jobs[T, R](
        self, job: Callable[[T], R], items: Sequence[T], in_parallel: bool
    ) -> list[R | None]:
        """`job` of each item, started in order. It is None for a job that raised `Stopped`."""

        def run_job(item: T) -> R | None:
            try:
                return job(item)
            except Stopped:
                return None
            except BaseException:
                self.monitor.cancel()
                raise

        self._thread_count = min(get_thread_count(), len(items)) if in_parallel else 1
        return map_parallel(run_job, items, self._thread_count)

    def check_running(self) -> None:
        """Raise `Stopped` if the work must stop."""
        if self.monitor.should_stop():
            raise Stopped

    def solve_batch(
        self, batch: Batch, report_gap: Callable[[float], None] | None = None
    ) -> Result:
        """The batch's result. If the work must stop, its unfinished problems are INTERRUPTED."""
        self.check_running()
        solver, (count, row_count) = batch.solver, batch.samples.rows.shape
        problems = _build_problems(batch.svm, batch.samples)
        start = (batch.warm_start or WarmStart.from_coef(np.zeros((count, row_count)))).adapt(
            problems
        )
        inputs = (problems, start) if count > 1 else jax.tree.map(lambda a: a[0], (problems, start))
        with use_device(next(filter(is_local, batch.matrix.devices))), _allow_user_code(solver):
            memory = solver.budget // self._thread_count
            matrix = batch.matrix.open_for_solve(solver.keeps_w, row_count, memory)
            state = solver.start(matrix, inputs[0], inputs[1], self._get_key(solver))
            while (is_running := np.asarray(state.status) == Status.RUNNING).any():
                if self.monitor.should_stop():
                    state = solver.halt(matrix, state)
                    break
                state = solver.step(matrix, state)
                self.monitor.has_progress = True
                if report_gap and hasattr(state, "gap"):
                    report_gap(float(state.gap))
            solution = solver.solution(matrix, state)
        solution = jax.tree.map(
            lambda a: np.asarray(a) if count > 1 else np.asarray(a)[None], solution
        )
        is_interrupted = is_running & (solution.status > Status.FINISHED)
        status = np.where(is_interrupted, int(Status.INTERRUPTED), solution.status)
        return _build_result(problems, solution._replace(status=status))

    def _get_key(self, solver: Solver[Any]) -> Any:
        # Built-in solvers wrap the key inside their programs: wrapping it here would compile.
        return self._key_data if solver.is_builtin() else as_typed_key(self._key_data)


@contextlib.contextmanager
def _allow_user_code(settings: Formulation | Solver[Any]) -> Iterator[None]:
    """A user's subclass may call `jax.numpy`, which must then keep float64."""
    if settings.is_builtin():
        yield
        return
    with jax.enable_x64(True), use_default_rules(), jax.ensure_compile_time_eval():
        yield


def _build_problems(svm: Formulation, samples: Samples) -> Problem:
    """The formulation's problems, with a first axis. A user's subclass takes one at a time."""
    svm_for_each = svm.clip_to_feasible(*samples.sum_class_weights())
    if svm.is_builtin():
        return svm_for_each.problem(*samples, ONE_DEVICE)
    problems = []
    with _allow_user_code(svm):
        for problem_samples in map(Samples, *samples):
            clipped_svm = svm.clip_to_feasible(*problem_samples.sum_class_weights())
            rows, y, weights = map(jnp.asarray, problem_samples)
            problems.append(clipped_svm.problem(rows, y, weights, ONE_DEVICE))
        return jax.tree.map(lambda *leaves: np.stack(leaves), *problems)


def _build_result(problems: Problem, solution: Solution) -> Result:
    beta = solution.beta[:, [0, -1]]  # a warm start has two copies, so a single one is repeated
    count = len(beta)
    is_precise = np.broadcast_to(solution.is_precise, count)
    warm_start = WarmStart(beta, solution.beta.sum(axis=1), solution.scores, is_precise)
    is_nonzero = solution.beta != 0
    capped_counts = (is_nonzero & ~problems.is_free(solution.beta)).sum(axis=(1, 2))
    fractions = capped_counts / np.maximum(is_nonzero.sum(axis=(1, 2)), 1)
    return Result(Machine.from_solution(problems, solution), warm_start, solution.w, fractions)
