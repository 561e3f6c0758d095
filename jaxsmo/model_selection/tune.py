"""`tune`: choosing settings by cross-validation over a grid."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from jax import Array

from jaxsmo.data.dataset import ClassWeight, Dataset
from jaxsmo.data.examples import Examples
from jaxsmo.data.folds import Split
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.training_input import convert_times, convert_training
from jaxsmo.errors import InputError, Interrupted
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import as_kernel
from jaxsmo.model.evaluation import Targets
from jaxsmo.model_selection.criterion import Criterion, HeldOut, Metric, encode_training_targets
from jaxsmo.model_selection.grid import Grid, collect_axes
from jaxsmo.model_selection.results import Search
from jaxsmo.model_selection.splits import FoldPlan, get_fold_indices
from jaxsmo.model_selection.trials import Experiment
from jaxsmo.problems.formulations import Formulation
from jaxsmo.problems.multiclass import predict_class_indices
from jaxsmo.runtime.compilation import run_eagerly
from jaxsmo.runtime.devices import Devices, select_devices
from jaxsmo.runtime.keys import make_generator
from jaxsmo.solvers.base import Solver
from jaxsmo.training.calibration import FOLD_COUNT
from jaxsmo.training.config import TrainingConfig, choose_scale, has_width
from jaxsmo.training.fit import fit_examples, warn_if_unconverged


class Goal(NamedTuple):
    """What a search varies, and how it compares settings."""

    grid: Mapping[str, Any]
    plan: FoldPlan
    metric: Metric | None
    tunes_threshold: bool
    is_nested: bool


def tune(
    X: Any,
    y: Any,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    svm: Formulation | None = None,
    kernel: Kernel | Callable[..., Array] | None = None,
    solver: Solver[Any] | None = None,
    folds: Any = 5,
    groups: Any = None,
    time: Any = None,
    repeats: int = 1,
    nested: bool = False,
    metric: Metric | None = None,
    positive: Any = None,
    threshold: bool = False,
    key: Array | int = 0,
    weights: Any = None,
    class_weight: ClassWeight = None,
    scale: str | None = None,
    missing: str = "error",
    text: Sequence[str] | str = (),
    multiclass: Literal["ovo", "ovr"] | None = None,
    max_vectors: int | None = None,
    probability: bool = False,
    intervals: bool = False,
    progress: bool = False,
    devices: Devices = 1,
    refit: bool = True,
) -> Search:
    """Cross-validate every setting of a grid, and fit the best.

    Args:
        X: (n, d) the features, as for `fit`.
        y: (n,) the labels or targets, as for `fit`. For `OneClass` they mark the anomalies.
        grid: values for fields of `svm` and of the kernel, as in {"C": [1, 10], "gamma": [0.1, 1]};
            "kernel", "scale" and "class_weight" may be listed too. If it leaves out C (or nu), or
            an epsilon or RBF gamma that is not set, those get a default range, which is extended
            while the best value is at its end.
        svm: what to learn, with the settings that the grid leaves out.
        kernel: likewise.
        solver: as for `fit`.
        folds: how many stratified folds to draw from `key`, "loo" to leave one out, each
            row's fold, or a scikit-learn splitter.
        groups: (n,) or the name of a frame's column: rows of one group stay in one fold.
        time: (n,) numbers or dates, or the name of a frame's column: each fold is then scored on
            rows later than those that it trains on.
        repeats: how many times to draw the folds.
        nested: whether also to score the whole search on outer folds, as `nested_score`.
        metric: "accuracy" (the default), "balanced_accuracy", "f1", "precision", "recall", "auc"
            (the default for one class) or "average_precision"; for regression "rmse" (the default),
            "mae" or "r2", and for a quantile "pinball" (the default); for several targets "r2"
            by default; for multilabel "micro_f1" (the default), "macro_f1" or "accuracy". Or a
            function of the true and the predicted labels that is greater for better ones; with
            `weights`, it is also given `sample_weight`.
        positive: the positive label, or the one that marks anomalies; by default the rarer.
        threshold: whether to choose the threshold too, from held-out scores, and store it in the
            model. The metric is then "f1" by default.
        key: a JAX key or a seed.
        weights: (n,) as for `fit`. They also weigh the metric.
        class_weight: as for `fit`, and like `scale` fitted inside each fold.
        scale: as for `fit`.
        missing: as for `fit`. Means are fitted inside each fold.
        text: as for `fit`. The terms and their weights are fitted inside each fold.
        multiclass: as for `fit`.
        max_vectors: as for `fit`. Each fold chooses its own landmarks.
        probability: whether to calibrate the final model.
        intervals: whether to calibrate it for intervals or sets.
        progress: whether to show a bar on standard error.
        devices: how many of this host's devices take folds in turn, or "all".
        refit: whether to fit the best setting to all the rows.

    Returns:
        The `Search`, with a `Trial` for each setting.

    Raises:
        InputError: if the data or a setting cannot be used.
        Interrupted: on Ctrl-C. Its `result` is the search so far, without a model.

    Example:
        >>> search = jaxsmo.tune(X, y, {"C": [1, 10], "gamma": [0.1, 1]}, metric="f1")
        >>> len(search.trials), search.model.svm == search.best.svm
        (4, True)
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
        devices=devices,
    )
    group, time_column = (each if isinstance(each, str) else None for each in (groups, time))
    texts, is_precomputed = (
        np.atleast_1d(text).astype(str).tolist(),
        not config.kernel.reads_features,
    )
    options = ReadOptions(missing=missing, text=texts, group=group, time=time_column)
    examples = convert_training(X, y, weights, config.svm.task, options, is_precomputed)
    plan = FoldPlan(
        examples.select_kept(folds),
        examples.groups if group else examples.select_kept(groups),
        examples.times
        if time_column or time is None
        else examples.select_kept(convert_times(time)),
        repeats,
    )
    search = tune_examples(
        examples, config, Goal(grid or {}, plan, metric, threshold, nested), refit
    )
    if search.model:
        warn_if_unconverged(search.model)
    return search


@run_eagerly()
def tune_examples(examples: Examples, config: TrainingConfig, goal: Goal, refits: bool) -> Search:
    """`tune`, for a validated `config`."""
    grid, plan = goal.grid, goal.plan
    if examples.repeated_ids and plan.is_random:
        name = examples.repeated_ids[0]
        raise InputError(
            f"the column {name!r} is named as an id but its values recur, so folds would share "
            f"them and overstate the score: give --group {name} (groups={name!r}) to keep each in "
            f"one fold, or --categorical {name} (a categorical type) if it is a feature"
        )
    if goal.is_nested and hasattr(plan.folds, "get_n_splits"):
        raise InputError('nested=True needs folds to be a number, "loo" or each row\'s fold')
    if grid.keys() & {"kernel", *vars(config.kernel)}:
        config = config._replace(defaulted=config.defaulted - {"kernel"})
    config = config.adapt_defaults(examples)
    data = examples.build_dataset(config.svm.task)
    config.check_data(data)
    targets, random = encode_training_targets(data, examples.y, config), make_generator(config.key)
    splits = plan.validate(len(data.y)).build_splits(data, targets.y, random)
    if not config.scale and "scale" not in grid:
        config = config._replace(scale=_choose_default_scale(examples, config, grid))
    search = _search_grid(data, targets, splits, config, goal)
    try:
        if goal.is_nested:
            scores = _score_nested(data, targets, splits, config, goal, random)
            search = dataclasses.replace(search, nested_scores=scores)
        if not refits:
            return search
        positive = None if targets.positive is None else targets.labels[targets.positive]
        config = config._replace(**search.best.config_fields, positive=positive, devices=1)
        # Related rows would leak between calibration's own folds too.
        if (config.probability or config.intervals) and not plan.is_random:
            splits = plan.limit_folds(data.weights, FOLD_COUNT).build_splits(
                data, targets.y, random
            )
            config = config._replace(calibration_splits=splits[::-1])  # the latest period first
        model = fit_examples(examples, config)
    except KeyboardInterrupt:
        raise Interrupted(search) from None
    model = dataclasses.replace(model, threshold=search.best.threshold or 0.0)
    return dataclasses.replace(search, model=model)


@run_eagerly()
def predict_held_out(examples: Examples, config: TrainingConfig, fold_count: int) -> np.ndarray:
    """Each row's prediction by the one of `fold_count` stratified folds that holds it out."""
    data = examples.build_dataset(config.svm.task)
    splits = FoldPlan(fold_count).build_splits(data, data.y, make_generator(config.key))
    folds, parts = _build_experiment(data, splits, None, config).score_held_out(config), []
    for held in folds:
        indices = predict_class_indices(held.scores, "ovo")
        classes = np.array([-1, 1]) if held.classes is None else held.classes
        parts.append(held.scores[:, 0] if config.svm.task == "regression" else classes[indices])
    return np.concatenate(parts)[np.argsort(np.concatenate([held.rows for held in folds]))]


def _build_experiment(
    data: Dataset, splits: list[Split], criterion: Criterion | None, config: TrainingConfig
) -> Experiment:
    devices = select_devices(config.devices, local=True)
    return Experiment(data, splits, criterion, config.key, devices, config.progress)


def _search_grid(
    data: Dataset, targets: Targets, splits: list[Split], config: TrainingConfig, goal: Goal
) -> Search:
    """The search on these folds, without a model."""
    criterion = Criterion.build(goal.metric, targets, data.weights, goal.tunes_threshold, splits)
    grids = Grid.build_all(config._replace(probability=False, intervals=False), goal.grid, data)
    experiment = _build_experiment(data, splits, criterion, config)
    trials, grids = experiment.search(grids)
    folds = get_fold_indices(splits, len(data.y))
    search = Search(criterion.name, trials, collect_axes(grids), folds)
    if experiment.is_interrupted:
        raise Interrupted(search)
    if np.isnan(search.best.score):
        raise InputError(
            f"no setting can be scored by {search.metric} on every fold: a fold trains on only one "
            "class, a target is constant, or no setting gives a model; try fewer folds"
        )
    return search


def _score_nested(
    data: Dataset,
    targets: Targets,
    splits: list[Split],
    config: TrainingConfig,
    goal: Goal,
    random: np.random.Generator,
) -> tuple[float, ...]:
    """Each outer fold's score, for the best setting of a search on its training rows alone."""
    folds: list[HeldOut] = []
    for number, split in enumerate(splits, 1):
        training = data.select_fold(split.count_copies(len(data.y)))
        plan = goal.plan.limit_folds(training.weights, len(data.y))
        try:
            inner = plan.build_splits(training, targets.y, random)
            best = _search_grid(training, targets, inner, config, goal).best
        except InputError as error:
            raise InputError(f"nested search inside fold {number}: {error}") from None
        experiment = _build_experiment(data, [split], None, config)
        (held,) = experiment.score_held_out(config._replace(**best.config_fields))
        cut = (best.threshold or 0) * (1 if targets.positive else -1)
        folds.append(held._replace(scores=held.scores - cut))
    criterion = Criterion.build(goal.metric, targets, data.weights, goal.tunes_threshold, splits)
    criterion = dataclasses.replace(criterion, tunes_threshold=False)
    if criterion.is_pooled:
        return criterion.score_folds(folds)[0]
    return tuple(map(criterion.score_fold, folds))


def _choose_default_scale(
    examples: Examples, config: TrainingConfig, grid: Mapping[str, Any]
) -> str:
    kernels = [*map(as_kernel, grid.get("kernel", [config.kernel]))]
    widths = [
        width for name in ("gamma", "spread") for width in np.ravel(grid.get(name, [])).tolist()
    ]
    is_given = any(map(has_width, kernels)) or any(width not in (None, "scale") for width in widths)
    return choose_scale(examples, kernels, is_given)
