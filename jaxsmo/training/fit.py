"""`fit`: training on the host, with checked input, any labels, and a compact model."""

import contextlib
import functools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import jax
import numpy as np
from jax import Array

from jaxsmo.data.dataset import ClassWeight
from jaxsmo.data.examples import Examples
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.training_input import convert_training
from jaxsmo.errors import ConvergenceWarning, InputError, Interrupted
from jaxsmo.formats.model_file import load
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import Linear
from jaxsmo.model.evaluation import choose_positive_label, compute_baseline
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.formulations import Formulation
from jaxsmo.problems.problem import Status
from jaxsmo.runtime.compilation import run_eagerly
from jaxsmo.runtime.devices import Devices, select_devices
from jaxsmo.runtime.keys import get_key_data, make_generator
from jaxsmo.runtime.monitor import Monitor
from jaxsmo.runtime.progress import ProgressBar
from jaxsmo.solvers.base import Solver
from jaxsmo.training.assembly import TrainedBatch, assemble_model, collect_field
from jaxsmo.training.calibration import calibrate
from jaxsmo.training.config import MAX_COEF_COUNT, TrainingConfig, choose_scale, has_width
from jaxsmo.training.conformal import calibrate_intervals
from jaxsmo.training.executor import Executor, Stopped
from jaxsmo.training.prepare import Prepared, prepare
from jaxsmo.training.target import TargetUnits
from jaxsmo.training.validation import check_feasible, describe_machine
from jaxsmo.training.warm_start import get_resumed_coefs, get_resumed_start

LANDMARK_HINT = "quicker: --max-vectors"


def fit(
    X: Any,
    y: Any = None,
    *,
    svm: Formulation | None = None,
    kernel: Kernel | Callable[..., Array] | None = None,
    solver: Solver[Any] | None = None,
    key: Array | int = 0,
    weights: Any = None,
    class_weight: ClassWeight = None,
    scale: str | None = None,
    missing: str = "error",
    text: Sequence[str] | str = (),
    positive: Any = None,
    multiclass: Literal["ovo", "ovr"] | None = None,
    max_vectors: int | None = None,
    probability: bool = False,
    intervals: bool = False,
    progress: bool = False,
    time_limit: float | None = None,
    resume: FittedModel | str | os.PathLike[str] | None = None,
    devices: Devices = 1,
    warn: bool = True,
) -> FittedModel:
    """Train an SVM on concrete data.

    Args:
        X: (n, d) an array, a SciPy sparse matrix, or a pandas, polars or Arrow frame, which may
            have categories, dates, text, vectors and ids; (n, n) for `Precomputed()`.
        y: (n,) any labels, of two or more classes; (n, k) of 0 and 1 for multilabel; (n,) or (n, k)
            targets for regression; unused by `OneClass`. Or the name of one of the frame's
            columns, or a list of several.
        svm: what to learn; by default `CSVC()`, with a squared loss for a linear model of text.
        kernel: a kernel, or a JAX function of two matrices; by default `RBF()`, or with text
            `Linear()`.
        solver: by default, the fastest exact one for the kernel and the problem's shape.
        key: a JAX key or a seed, for calibration and the solvers that have any randomness.
        weights: (n,) a row of weight k counts as k copies of it.
        class_weight: a factor for each label, or "balanced".
        scale: "standard" or "range" scales the features, and stores the scaling in the model.
            "numeric" standardises all but columns of 0 and 1, and a regression's target too. It
            is the default for a frame, as for a file, and "none" is for an array. "l2" scales each
            row to length 1.
        missing: whether a frame's missing value is an "error", makes us "drop" its row, or becomes
            its column's "mean".
        text: a frame's columns of free text, if they are not recognised as such.
        positive: of two classes, the positive one for metrics and thresholds; by default the rarer.
        multiclass: a machine for each pair of classes, or for each class against the rest. The
            default is "ovo", but "ovr" for a linear model of text, or of very many vectors.
        max_vectors: train an approximate model on so many landmarks, in time linear in the rows.
        probability: whether to calibrate the model, for `predict_proba`.
        intervals: whether to calibrate it for `predict_interval` or `predict_set`.
        progress: whether to show a bar on standard error.
        time_limit: seconds after which to return the model so far, marked as interrupted.
        resume: a model to start from, or its file, of these rows or of others.
        devices: how many devices to spread the rows over, or "all".
        warn: whether a solve that does not converge raises a ConvergenceWarning.

    Returns:
        The `FittedModel`.

    Raises:
        InputError: if the data or a setting cannot be used.
        Interrupted: on Ctrl-C. It is a KeyboardInterrupt whose `result` is the model so far.

    Example:
        >>> model = jaxsmo.fit(X, np.where(y > 0, "yes", "no"), svm=jaxsmo.CSVC(C=10))
        >>> model.predict(X[:2]).tolist()
        ['yes', 'no']
    """
    config = TrainingConfig.build(
        svm=svm,
        kernel=kernel,
        solver=solver,
        key=key,
        class_weight=class_weight,
        scale=scale,
        positive=positive,
        multiclass=multiclass,
        max_vectors=max_vectors,
        probability=probability,
        intervals=intervals,
        progress=progress,
        time_limit=time_limit,
        devices=devices,
    )
    resumed_model = load(resume) if isinstance(resume, str | os.PathLike) else resume
    if not isinstance(resumed_model, FittedModel | None):
        raise InputError(
            f"resume takes a model from fit or its path, not a {type(resume).__name__}"
        )
    options, is_precomputed = (
        ReadOptions(missing=missing, text=np.atleast_1d(text).astype(str).tolist()),
        not config.kernel.reads_features,
    )
    schema = resumed_model.schema if resumed_model else None
    examples = convert_training(X, y, weights, config.svm.task, options, is_precomputed, schema)
    model = fit_examples(examples, config, resumed_model)
    if warn:
        warn_if_unconverged(model)
    return model


@run_eagerly()
def fit_examples(
    examples: Examples, config: TrainingConfig, resumed_model: FittedModel | None = None
) -> FittedModel:
    """`fit`, for a validated `config`, starting from any `resumed_model`. It does not warn."""
    config = config.adapt_defaults(examples)
    devices = select_devices(config.devices)
    monitor = Monitor(config.time_limit, devices)
    data = examples.build_dataset(config.svm.task)
    config.check_data(data)
    scale = config.scale or choose_scale(examples, [config.kernel], has_width(config.kernel))
    positive = choose_positive_label(data, config.positive, config.svm.task)
    units = TargetUnits.fit(data, config.svm, scale)
    config = config._replace(svm=units.standardise_svm(config.svm), scale=scale)
    prepared = prepare(units.standardise_data(data), config, devices)
    check_feasible(config.svm, prepared.split, prepared.data.classes, prepared.counts)
    initial_coefs = nonconformities = None
    if resumed_model:
        coefs = get_resumed_coefs(prepared, resumed_model, examples.schema)
        initial_coefs = units.standardise_coefs(coefs)

    executor = Executor(get_key_data(config.key), monitor)
    with monitor:
        batches = _train_machines(executor, prepared, config, initial_coefs)
        if config.intervals and all(each.result.status < Status.OVERFLOW for each in batches):
            with contextlib.suppress(Stopped):
                nonconformities = calibrate_intervals(
                    executor, prepared, config, batches, data.weights
                )
    model = units.restore_model(assemble_model(prepared, config, batches, nonconformities))
    if model.labels and positive not in model.labels:  # a class weight of zero has removed it
        positive = None
    baseline = compute_baseline(data, config.svm, examples.y)
    model = replace(model, positive=positive, baseline=baseline)
    if (
        resumed_model
        and resumed_model.threshold
        and config.positive in (None, resumed_model.positive)
    ):
        model = replace(model, positive=resumed_model.positive, threshold=resumed_model.threshold)
    model = model if examples.origin == "matrix" else model.with_schema(examples.schema)
    model = model.on(config.devices if config.devices == 1 or jax.process_count() == 1 else "all")
    if monitor.is_interrupted:
        raise Interrupted(model)
    if model.status == Status.NO_MARGIN and prepared.data.classes is not None:
        worst = int(collect_field(prepared, batches, "status", 0).argmax())
        machine = describe_machine(prepared.split, prepared.data.classes, worst)
        raise InputError(f"{machine}: {model.diagnosis}")
    if model.status >= Status.OVERFLOW:
        raise InputError(model.diagnosis)
    return model


def warn_if_unconverged(model: FittedModel) -> None:
    """Raise a ConvergenceWarning at the caller's caller, if the solve stopped early."""
    if model.status > Status.FINISHED:
        warnings.warn(f"not converged: {model.diagnosis}", ConvergenceWarning, stacklevel=3)


def _train_machines(
    executor: Executor, prepared: Prepared, config: TrainingConfig, coefs: Any
) -> list[TrainedBatch]:
    """The batches of machines that were solved, in order, starting from any `coefs`."""
    svm, key_data, matrix = config.svm, get_key_data(config.key), prepared.matrix
    batches, split = prepared.machine_batches, prepared.split
    has_many_coefs = len(split) > 1 and math.prod(split.coef_shape) > MAX_COEF_COUNT
    keeps_only_w = has_many_coefs and prepared.solver.keeps_w and split.vector_classes is None

    splits = config.calibration_splits if config.probability else ()
    held_fractions = np.array([prepared.compute_held_fractions(each.held) for each in splits])

    def train_batch(index: int) -> TrainedBatch:
        machines, sigmoids = batches[index], None
        batch = prepared.build_batch(svm, machines)
        if coefs is not None:
            batch = batch._replace(warm_start=get_resumed_start(prepared, coefs, machines))
        result = executor.solve_batch(
            batch, functools.partial(bar.report_gap, index, (0, 1), batch.solver.tol)
        )
        if config.probability and result.status < Status.OVERFLOW:
            counts = prepared.counts[batch.samples.rows]
            random = make_generator(key_data, machines[0])
            with contextlib.suppress(Stopped):
                fractions = held_fractions[:, batch.samples.rows] if len(held_fractions) else None
                sigmoids = calibrate(executor, batch, result, counts, random, fractions)
        bar.update(index, 1)
        if keeps_only_w:
            result = result.keep_only_w(prepared.compute_w(machines, result))
        return TrainedBatch(machines, result, sigmoids)

    is_distributed = len(matrix.devices) > 1
    # With landmarks the matrix's kernel is linear too.
    allows_landmarks = matrix.kernel.reads_features and not isinstance(matrix.kernel, Linear)
    with ProgressBar(
        len(batches),
        config.progress,
        LANDMARK_HINT if allows_landmarks and not is_distributed else "",
    ) as bar:
        trained = executor.map_jobs(train_batch, range(len(batches)), prepared.is_threaded)
    return [batch for batch in trained if batch is not None]
