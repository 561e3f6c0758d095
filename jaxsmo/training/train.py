"""`train`: the whole fit as one pure function."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxsmo.backend.array_ops import is_traced
from jaxsmo.backend.derivatives import call_without_derivatives, forbid_derivatives, with_derivative
from jaxsmo.backend.device_config import get_device_config, use_array_device
from jaxsmo.backend.sharding import ONE_DEVICE, Layout, Shards
from jaxsmo.backend.xla import cast_varying_like, use_default_rules
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel, compute_variance
from jaxsmo.kernels.standard import RBF, Precomputed, as_kernel
from jaxsmo.model.model import Model
from jaxsmo.problems.class_split import ClassSplit
from jaxsmo.problems.formulations import CSVC, Formulation
from jaxsmo.problems.machine import Machine
from jaxsmo.problems.multiclass import Scheme, select_scheme
from jaxsmo.problems.parameters import validate_settings
from jaxsmo.problems.problem import Problem, Status
from jaxsmo.runtime.compilation import check_not_forked
from jaxsmo.solvers.auto import Auto
from jaxsmo.solvers.base import Solver
from jaxsmo.training.gradients import attach_derivatives
from jaxsmo.training.traced_solve import get_traced_solve


class TrainingSettings(NamedTuple):
    """How to train."""

    svm: Formulation
    kernel: Kernel
    solver: Solver[Any]
    key: Array


@use_default_rules()
def train(
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    svm: Formulation = CSVC(),
    kernel: Kernel | Callable[..., Array] = RBF(),
    solver: Solver[Any] | None = None,
    key: Array | None = None,
    weights: ArrayLike | None = None,
    n_classes: int = 2,
    multiclass: Literal["ovo", "ovr"] = "ovo",
    start: Model | None = None,
) -> Model:
    """Train an SVM, as a pure function that works under `jit`, `vmap` and `grad`.

    Values cannot be checked under `jit`, so look at the model's `status` or `converged`. Where
    there is no usable model, its scores are NaN. Concrete labels that are out of range raise.

    Args:
        X: (n, d) features, or (n, n) kernel values for `Precomputed()`. The model has its dtype.
            If its rows are sharded over several devices, so is the solve.
        y: (n,) labels ±1, or 0 to `n_classes` − 1 with more than two; (n, k) of 0 and 1 for
            multilabel; (n,) targets for regression; unused by `OneClass`.
        svm: what to learn.
        kernel: a kernel, or a JAX function of two matrices.
        solver: by default, the fastest exact one for the kernel and the problem's shape.
        key: the randomness of the solvers that have any; by default `jax.random.key(0)`.
        weights: (n,) a row of weight k counts as k copies of it.
        n_classes: the number of classes. It is static under `jit`.
        multiclass: a machine for each pair of classes, or for each class. It is static under `jit`.
        start: a model of as many rows and classes to start from. It changes only the time taken.

    Returns:
        The `Model`, with an entry for every row.

    Example:
        >>> model = jax.jit(jaxsmo.train)(X, y, svm=jaxsmo.CSVC(C=10.0), kernel=jaxsmo.RBF(0.5))
        >>> bool(model.converged)
        True
    """
    check_not_forked()
    svm = validate_settings(svm, Formulation, "svm", traced=True)
    kernel = validate_settings(as_kernel(kernel), Kernel, "kernel", traced=True)
    solver = validate_settings(solver or Auto(), Solver, "solver", traced=True)
    X, raw_inputs = jnp.asarray(X), (y, weights)
    if X.ndim != 2 or not X.size or not (kernel.reads_features or X.shape[0] == X.shape[1]):
        expected = "(rows, features)" if kernel.reads_features else "(rows, rows)"
        raise InputError(f"X must have shape {expected}, not {X.shape}")
    if y is None and svm.task != "novelty":
        raise InputError(f"{type(svm).__name__} needs y")
    if X.dtype != jnp.float64:
        X = X.astype(jnp.float32 if jnp.issubdtype(X.dtype, jnp.floating) else float)
    y, weights = (
        jnp.ones(len(X), X.dtype) if v is None else jnp.asarray(v, X.dtype) for v in raw_inputs
    )
    is_classifier = svm.task == "classification"
    if n_classes < 2 or (n_classes > 2 and not is_classifier):
        raise InputError(f"{type(svm).__name__} cannot take n_classes={n_classes}")
    is_multilabel = is_classifier and y.ndim == 2 and y.shape[1] > 1
    class_count = y.shape[1] if is_multilabel else n_classes * is_classifier
    scheme = select_scheme(multiclass, class_count, is_multilabel)
    if y.shape[: 1 if is_multilabel else None] != (len(X),) or weights.shape != (len(X),):
        raise InputError(
            f"y and weights must have shape ({len(X)},), not {y.shape} and {weights.shape}"
        )
    _check_concrete_labels(*raw_inputs, class_count)
    shape = ClassSplit(y, class_count, scheme).coef_shape
    if start is not None and start.coefs.shape != shape:
        raise InputError(f"start must have coefs of shape {shape}, not {start.coefs.shape}")
    coefs = jnp.zeros(shape, X.dtype) if start is None else jnp.asarray(start.coefs, X.dtype)
    with use_array_device(X):
        layout = Layout.from_array(X)
        solver = (
            solver.select_sharded_solver(kernel)
            if layout.axes
            else solver.select_solver(svm, kernel, (len(X), X.shape[1]))
        )
        settings = TrainingSettings(svm, kernel, solver, jax.random.key(0) if key is None else key)
        return _train(X, y, weights, coefs, settings, class_count, scheme, layout)


def _find_invalid_labels(y: Any, class_count: int) -> Any:
    """(n,): which rows' labels are out of range."""
    if y.ndim == 2:
        return ((y != 0) & (y != 1)).any(axis=1)
    if class_count > 2:
        return y != y.round().clip(0, class_count - 1)
    return (abs(y) != 1) & (class_count == 2)


def _check_concrete_labels(y: Any, weights: Any, class_count: int) -> None:
    leaves = jax.tree.leaves((y, weights))
    if not class_count or any(
        is_traced(a) or not getattr(a, "is_fully_addressable", True) for a in leaves
    ):
        return
    y = np.asarray(y, float)
    is_invalid = _find_invalid_labels(y, class_count) & (
        weights is None or np.asarray(weights) != 0
    )
    if is_invalid.any():
        row = int(is_invalid.argmax())
        expected = (
            "0 and 1"
            if y.ndim == 2
            else "-1 and 1"
            if class_count == 2
            else f"0 to {class_count - 1}"
        )
        raise InputError(
            f"y[{row}] is {y[row]}, but train takes the labels {expected} here: convert them, set "
            "n_classes, or use fit, which takes any labels"
        )


@functools.partial(jax.jit, static_argnames=("class_count", "scheme"))
def _train(
    X: Array,
    y: Array,
    weights: Array,
    start: Array,
    settings: TrainingSettings,
    class_count: int,
    scheme: Scheme,
    layout: Layout,
) -> Model:
    rows, columns, replicated = layout.split(), layout.split(1), PartitionSpec()
    kernel, coefs, residuals, machines = layout.run(
        functools.partial(
            _train_shard, class_count=class_count, scheme=scheme, shards=layout.shards
        ),
        (X, y, weights, start, settings),
        (rows, rows, rows, columns, None),
        (replicated, columns, columns, replicated),
    )
    return Model(
        svm=settings.svm,
        kernel=kernel,
        vectors=X if kernel.reads_features else X[:, :0],
        vector_classes=ClassSplit(y.astype(jnp.int32), class_count, scheme).vector_classes,
        coefs=coefs,
        residuals=None if X.dtype == jnp.float64 else residuals,
        biases=machines.bias,
        step_counts=machines.steps,
        objective=machines.objective.sum(),
        gap=machines.gap.max(),
        status=machines.status.max(),
        multiclass=scheme,
    )


def _train_shard(
    X: Array,
    y: Array,
    weights: Array,
    start: Array,
    settings: TrainingSettings,
    class_count: int,
    scheme: Scheme,
    shards: Shards,
) -> tuple[Kernel, Array, Array, Machine]:
    """On one device's rows: the kernel with its gamma, coefficients, residuals and machines."""
    shifted = X - shards.max(lax.stop_gradient(X[0, 0]))
    moments = shifted.sum(axis=1), (shifted**2).sum(axis=1), weights, X.shape[1], shards
    kernel = settings.kernel.resolve_gamma(X.shape[1], lambda: compute_variance(*moments))
    is_valid = _is_valid(X, y, weights, settings, kernel, class_count, shards)
    settings = settings._replace(kernel=kernel)
    if class_count and y.ndim == 1:
        y = (y > 0 if class_count == 2 else y).astype(jnp.int32)
    split = ClassSplit(y, class_count, scheme)
    uses_all_rows = split.vector_classes is None
    if not uses_all_rows:
        _ = split.class_order  # computed here, it is not traced inside the loop

    def train_machine(index: Array) -> tuple[Machine, Array, tuple[Array, Array]]:
        """Its machine, its residuals, and the indices of its coefficients in the model's."""
        samples, indices = jax.tree.map(
            lambda stack: stack[0],
            (split.get_samples(index[None], weights), split.get_coef_indices(index[None])),
        )
        problem = settings.svm.problem(samples.rows, samples.y, samples.weights, shards)
        machine_start = start[index] if uses_all_rows else start[indices] * (indices[1] >= 0)
        return *_solve(
            X, problem, machine_start, is_valid, settings, shards, uses_all_rows
        ), indices

    def train_batch(tables: Array, batch: Array) -> tuple[Array, Machine]:
        if len(batch) == 1:
            machines, residuals, indices = jax.tree.map(lambda a: a[None], train_machine(batch[0]))
        else:
            machines, residuals, indices = jax.vmap(train_machine)(batch)
        values = jnp.stack([machines.coef, residuals])
        tables = tables.at[:, *indices].set(values, mode="drop", wrap_negative_indices=False)
        return tables, machines._replace(coef=None)

    if len(split) == 1:
        machine, residual, _ = jax.tree.map(lambda a: a[None], train_machine(np.int32(0)))  # type: ignore[arg-type]
        return kernel, machine.coef, residual, machine._replace(coef=None)
    # The machines go a batch at a time, the last filled up with repeats: all at once would take
    # memory for every row in every pair.
    batch_count = math.ceil(len(split) / (1 if shards.axis else get_device_config().max_batch_size))
    batches = np.resize(
        np.arange(len(split), dtype=np.int32), (batch_count, math.ceil(len(split) / batch_count))
    )
    zeros = cast_varying_like(
        jnp.zeros((2, *start.shape), X.dtype), (X, y, weights, start, settings)
    )
    (coefs, residuals), machines = lax.scan(train_batch, zeros, jnp.asarray(batches))
    return kernel, coefs, residuals, jax.tree.map(lambda a: a.ravel()[: len(split)], machines)


def _is_valid(
    X: Array,
    y: Array,
    weights: Array,
    settings: TrainingSettings,
    kernel: Kernel,
    class_count: int,
    shards: Shards,
) -> Array:
    """Whether the labels, the parameters and the kernel are in range."""
    kernel, X, parameters = lax.stop_gradient((kernel, X, settings[:3]))
    is_invalid = _find_invalid_labels(y, class_count)
    if kernel.nonnegative:
        is_invalid |= jnp.any(X < 0, axis=1)
    if isinstance(kernel, Precomputed):
        is_invalid |= kernel.find_asymmetry(X, X.T, jnp.abs(X).max()).any(axis=1)
    is_valid = ~jnp.any(is_invalid & (weights != 0)) & kernel.is_pairwise(X)
    for each in parameters:
        is_valid &= each.is_in_range()
    return shards.max((~is_valid).astype(jnp.int32)) == 0


def _solve(
    X: Array,
    problem: Problem,
    start: Array,
    is_valid: Array,
    settings: TrainingSettings,
    shards: Shards,
    uses_all_rows: bool,
) -> tuple[Machine, Array]:
    """A problem's machine with its derivatives, and what rounding took off its coefficients."""
    _, kernel, solver, key = settings
    is_valid &= problem.is_feasible(shards)
    solution, machine, residual = call_without_derivatives(
        get_traced_solve(shards, uses_all_rows), solver, kernel, X, problem, start, is_valid, key
    )
    status = jnp.where(is_valid, machine.status, int(Status.INVALID))
    nan_if_unusable = jnp.where(status < Status.OVERFLOW, 0, jnp.nan).astype(machine.bias.dtype)
    machine = machine._replace(
        bias=machine.bias + nan_if_unusable,
        objective=machine.objective + nan_if_unusable,
        status=status,
    )
    if not solver.exact or shards != ONE_DEVICE:
        name = type(solver).__name__ if shards == ONE_DEVICE else "a solve on several devices"
        return forbid_derivatives(machine, (kernel, X, problem), name), residual
    formula = Machine.from_solution(problem, attach_derivatives(solution, kernel, X, problem))
    # An unusable model's derivatives are NaN, as its scores are.
    nan_if_unusable *= sum(
        jnp.sum(leaf).astype(nan_if_unusable.dtype)
        for leaf in jax.tree.leaves((kernel, X, problem))
    )
    return machine._replace(
        coef=with_derivative(machine.coef, formula.coef),
        bias=with_derivative(machine.bias, formula.bias + nan_if_unusable),
        objective=with_derivative(machine.objective, formula.objective + nan_if_unusable),
    ), residual
