"""From data to problems that are ready to solve: the one path, for `fit` and for every fold."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jaxsmo.backend.array_ops import round_up_to_power_of_two
from jaxsmo.backend.device_config import get_current_device, use_device
from jaxsmo.compression.landmarks import LandmarkMatrix, choose_landmarks
from jaxsmo.data.dataset import Dataset
from jaxsmo.data.duplicates import Merger
from jaxsmo.data.matrices import (
    Matrix,
    compact_columns,
    compute_row_moments,
    compute_squared_norms,
    is_better_dense,
    is_sparse,
)
from jaxsmo.data.scaling import Scaling
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel, compute_variance
from jaxsmo.kernels.eager import SharedMatrix
from jaxsmo.kernels.standard import Linear
from jaxsmo.problems.class_split import ClassSplit
from jaxsmo.problems.formulations import LINEAR_FORMULATIONS, Formulation
from jaxsmo.problems.multiclass import select_scheme
from jaxsmo.runtime.devices import get_host_device, is_local
from jaxsmo.runtime.threads import SharedResults
from jaxsmo.solvers.auto import Auto
from jaxsmo.solvers.base import Solver
from jaxsmo.solvers.certificate import FLOAT64_EPSILON
from jaxsmo.solvers.linear.coordinate_descent import CoordinateDescent
from jaxsmo.solvers.linear.newton import MAX_FEATURES, Newton
from jaxsmo.solvers.smo.solver import SMO
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.executor import Batch, Result
from jaxsmo.training.validation import validate_kernel

MAX_THREADED_ROWS = 2**16  # a longer solve keeps the cores busy alone, and needs the memory
MIN_GPU_WORK = 2e9  # multiplications in a machine's kernel matrix: a CPU is faster on fewer
# Coordinate descent takes few sweeps while C × a row's squared norm is small.
MIN_DENSE_DESCENT_ROWS, MIN_DESCENT_FEATURES, MAX_DESCENT_STIFFNESS = 4097, 256, 16


class FoldResources:
    """What the folds of one data set have in common: merged rows, and perhaps a kernel matrix."""

    def __init__(self, data: Dataset, fold_count: int, solve_count: int, memory: int) -> None:
        self.data, self.fold_count = data, fold_count  # the data with every row's own weight
        self.solve_count = solve_count  # of each machine, in each fold
        self.memory = memory  # for one stored kernel matrix
        self.results = SharedResults()


@dataclasses.dataclass(frozen=True)
class Prepared:
    """Scaled and weighted data, its merged rows and machines, and the settings for them."""

    data: Dataset
    kernel: Kernel  # with a number for its gamma
    get_solver: Callable[[int], Solver[Any]]  # by a machine's row count
    scaling: Scaling | None
    merger: Merger
    split: ClassSplit  # of the merged rows
    weights: np.ndarray  # of the merged rows
    counts: np.ndarray  # the same without class weights
    matrix: SharedMatrix

    @functools.cached_property
    def solver(self) -> Solver[Any]:
        """The solver of the largest machine."""
        return self.get_solver(self.split.row_counts.max())

    @functools.cached_property
    def machine_batches(self) -> list[np.ndarray]:
        """The machines' indices, largest first, in the batches that their solvers take."""
        row_counts = self.split.row_counts
        remaining, batches = np.argsort(-row_counts, kind="stable"), []
        while len(remaining):
            row_count = int(row_counts[remaining[0]])
            size = self.get_solver(row_count).get_batch_size(len(row_counts), row_count)
            batches.append(remaining[:size])
            remaining = remaining[size:]
        return batches

    @property
    def is_threaded(self) -> bool:
        """Whether the batches should run on several threads at once."""
        is_large = self.split.row_counts.max() > MAX_THREADED_ROWS and not self.solver.keeps_w
        return len(self.matrix.devices) == 1 and not is_large

    def build_batch(self, svm: Formulation, machines: np.ndarray, weights: Any = None) -> Batch:
        """The batch that solves some machines from the start, with any other row `weights`."""
        samples = self.split.get_samples(machines, self.weights if weights is None else weights)
        if np.ndim(epsilon := getattr(svm, "epsilon", 0)):  # each target has its own
            svm = dataclasses.replace(svm, epsilon=np.asarray(epsilon)[machines, None])  # type: ignore[call-arg]
        return Batch(self.matrix, svm, self.get_solver(samples.rows.shape[1]), samples)

    def compute_held_fractions(self, held: np.ndarray) -> np.ndarray:
        """The fraction of each merged row's weight that the data's rows `held` have."""
        weights = np.bincount(held, self.data.weights[held], len(self.data.y))
        return self.merger.sum_values(weights) / np.where(self.weights > 0, self.weights, 1)

    def compute_w(self, machines: np.ndarray, result: Result) -> np.ndarray:
        """(machines, features): each one's w in the matrix's features, for a linear problem."""
        if result.w is not None:
            return result.w
        features, rows = self.matrix.get_features(), self.split.get_coef_indices(machines)[1]
        coefs = [
            np.bincount(indices.clip(0), coef, features.shape[0])
            for indices, coef in zip(rows, result.machines.coef, strict=True)
        ]
        return features.multiply_transposed(np.stack(coefs, axis=1)).T

    def build_coef_table(self, batches: Iterable[tuple[np.ndarray, Any]]) -> np.ndarray:
        """An array in the layout of a model's coefficients, from machines and their values."""
        table = np.zeros(self.split.coef_shape)
        for machines, values in batches:
            rows, columns = self.split.get_coef_indices(machines)
            is_real = columns >= 0
            table[rows[is_real], columns[is_real]] = np.broadcast_to(values, is_real.shape)[is_real]
        return table


def prepare(
    data: Dataset,
    config: TrainingConfig,
    devices: list[Any] | None = None,
    resources: FoldResources | None = None,
) -> Prepared:
    """Validate the config for the data, and choose the solver, device and kernel matrix.

    Only rows of positive weight have any effect. Those that a fold holds out stay in the kernel
    matrix, to be scored.
    """
    kernel = config.kernel.fill_defaults()
    counts = data.weights
    devices = devices or [get_current_device()]
    if scaling := Scaling.fit(config.scale, data):
        data = dataclasses.replace(data, X=scaling(data.X))
    data = data.apply_class_weights(config.class_weight)

    if config.max_vectors and config.max_vectors >= np.count_nonzero(data.weights):
        select_solver(config, data, len(data.y), len(devices))  # which checks the settings
        config = config._replace(max_vectors=None)  # the exact model is within the budget

    @functools.cache
    def select_for_size(row_count: int) -> Solver[Any]:
        with use_device(get_host_device()):  # where every solver but SMO runs
            return select_solver(config, data, row_count, len(devices))

    solver = select_for_size(len(data.y))
    memory = (config.solver or solver).budget
    resources = resources or FoldResources(data, 1, 1 + 2 * config.probability, memory)
    merger = resources.results.get("merger", lambda: _merge_rows(resources.data, kernel, solver))
    split = split_classes(data, config.multiclass, merger.representatives)
    # From the merged rows, so that a weight and a repetition give the same solver and gamma.
    solver = select_for_size(max_row_count := int(split.row_counts.max()))
    counts = merger.sum_values(counts * (data.weights > 0))
    kernel = resolve_gamma(kernel, data.X, counts, merger.representatives)

    def build_matrix(fold_count: int) -> SharedMatrix:
        # Pairs of classes together cover the matrix twice, and other machines once each.
        pass_count = (
            fold_count
            * resources.solve_count
            * (min(len(split), 2) if split.scheme == "ovo" else len(split))
        )
        validated_kernel, X = validate_kernel(kernel, data.X), data.X
        # Empty columns cost a solver that keeps w only their weights: less than a copy of X would.
        if not (solver.keeps_w and is_sparse(X) and X.shape[1] <= X.nnz and not is_better_dense(X)):
            X = compact_columns(X, validated_kernel.norm, kernel.reads_features)
        selected_devices = _select_devices(devices, solver, validated_kernel, X, max_row_count)
        return SharedMatrix(
            validated_kernel,
            X,
            merger.representatives,
            selected_devices,
            resources.memory,
            int(np.median(split.row_counts)) if len(split) > 1 else max_row_count,
            pass_count,
        )

    matrix: SharedMatrix
    if config.max_vectors:  # each fold takes its landmarks from its own rows, as `fit` would
        validated_kernel, memory = validate_kernel(kernel, data.X), min(memory, resources.memory)
        fold_merger = merger if resources.data is data else _merge_rows(data, kernel, solver)
        landmarks = choose_landmarks(data, fold_merger, validated_kernel, config.max_vectors)
        matrix = LandmarkMatrix(validated_kernel, data.X, merger.representatives, landmarks, memory)
    elif scaling or config.kernel.depends_on_data:
        matrix = build_matrix(1)
    else:  # it is the same for every fold
        matrix = resources.results.get(
            ("matrix", *devices), lambda: build_matrix(resources.fold_count)
        )
    return Prepared(
        data,
        kernel,
        lambda count: select_for_size(min(round_up_to_power_of_two(int(count)), max_row_count)),
        scaling,
        merger,
        split,
        merger.sum_values(data.weights),
        counts,
        matrix,
    )


def split_classes(data: Dataset, multiclass: str, rows: Any = slice(None)) -> ClassSplit:
    """The machines for some of the data's rows."""
    if data.classes is None and data.y.ndim == 2:
        return ClassSplit(data.y[rows], data.y.shape[1], "multioutput")
    class_count = 0 if data.classes is None else len(data.classes)
    return ClassSplit(
        data.y[rows], class_count, select_scheme(multiclass, class_count, data.y.ndim == 2)
    )


def select_solver(
    config: TrainingConfig, data: Dataset, row_count: int, device_count: int = 1
) -> Solver[Any]:
    """The solver to run on a machine of `row_count` rows."""
    requested = (config.solver or Auto()).fill_defaults()
    kernel, X, feature_count = config.kernel, data.X, data.X.shape[1]
    if config.max_vectors is not None:
        if device_count > 1:
            raise InputError("max_vectors trains on one device: leave out devices")
        kernel, feature_count = Linear(), config.max_vectors
    if device_count > 1:
        return requested.select_sharded_solver(kernel)
    solver = requested.select_solver(config.svm, kernel, (row_count, feature_count), is_sparse(X))
    if isinstance(requested, Auto) and _suits_descent(config, X, row_count):
        return CoordinateDescent(requested.tol, requested.max_steps)
    if (
        isinstance(requested, Auto)
        and not isinstance(solver, Newton)
        and _needs_newton(config, X, solver.tol)
    ):
        return Newton(requested.tol, requested.max_steps)
    return solver


def _suits_descent(config: TrainingConfig, X: Matrix, row_count: int) -> bool:
    """Whether a linear problem has many wide rows of about unit length, as embeddings are."""
    is_large = row_count >= MIN_DENSE_DESCENT_ROWS and X.shape[1] >= MIN_DESCENT_FEATURES
    if not (is_large and _is_linear_problem(config)):
        return False
    squares = compute_squared_norms(X[:: X.shape[0] // 256 + 1])
    return bool(config.svm.cap * squares.max() <= MAX_DESCENT_STIFFNESS)


def _is_linear_problem(config: TrainingConfig) -> bool:
    is_linear = isinstance(config.kernel, Linear) and isinstance(config.svm, LINEAR_FORMULATIONS)
    return is_linear and not (config.max_vectors or config.svm.has_l1_penalty)


def _needs_newton(config: TrainingConfig, X: Matrix, tol: Any) -> bool:
    """Whether a linear problem has a column too large for float64's kernel values."""
    if not _is_linear_problem(config) or X.shape[1] > MAX_FEATURES:
        return False
    largest = np.float64(max(X.max(), -X.min()))
    return bool(100 * FLOAT64_EPSILON * largest**2 * config.svm.cap * X.shape[0] ** 0.5 > tol)


def _select_devices(
    devices: list[Any], solver: Solver[Any], kernel: Kernel, X: Matrix, row_count: int
) -> list[Any]:
    """`devices`; or the host's CPU, for a problem that is small, sequential or sparse."""
    work = row_count**2 * kernel.estimate_cost(X.shape[1])
    is_parallel = (
        isinstance(solver, SMO) and not isinstance(kernel, Linear) and kernel.reads_features
    )
    suits_gpu = is_parallel and not is_sparse(X) and work >= MIN_GPU_WORK
    if suits_gpu or devices[0].platform == "cpu" or not all(map(is_local, devices)):
        return devices
    return [get_host_device()]


def resolve_gamma(kernel: Kernel, X: Matrix, weights: np.ndarray, rows: np.ndarray) -> Kernel:
    """The kernel with a number for its gamma, from the weighted X[rows] if it has none."""

    def get_variance() -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            sums, squares = compute_row_moments(X, X[rows[weights.argmax()], 0])
            used = rows[weights > 0]
            return float(
                compute_variance(sums[used], squares[used], weights[weights > 0], X.shape[1])
            )

    return kernel.resolve_gamma(X.shape[1], get_variance)


def _merge_rows(data: Dataset, kernel: Kernel, solver: Solver[Any]) -> Merger:
    """Equal rows merged, if the solver cannot tell the difference."""
    if solver.exact and kernel.reads_features:
        return Merger.from_dataset(data)
    return Merger.build_identity(len(data.y))
