"""The commands that train: `fit` and `tune`."""

import dataclasses
import math
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import typer

from jaxsmo import files
from jaxsmo.cli import display, parsing, reports
from jaxsmo.cli.inference import read_examples, widen_model
from jaxsmo.cli.options import ColumnOptions, FileOptions, ModelOptions, SearchOptions
from jaxsmo.cli.runtime import describe_device, is_first_process, leave_hosts
from jaxsmo.cli.text import print_note, print_warnings
from jaxsmo.data.examples import Examples
from jaxsmo.data.model_input import InputSpec, LabelUse
from jaxsmo.data.training_input import read_training
from jaxsmo.errors import InputError, Interrupted
from jaxsmo.formats import model_file
from jaxsmo.kernels.base import Kernel
from jaxsmo.model.evaluation import Targets, get_label_index
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model_selection.evaluation_report import Report, build_evaluation_report
from jaxsmo.model_selection.splits import FoldPlan
from jaxsmo.model_selection.tune import Goal, tune_examples
from jaxsmo.problems.problem import Status
from jaxsmo.runtime.devices import Devices, select_devices
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.fit import fit_examples


class TrainingCommand(NamedTuple):
    """The options that both commands take."""

    options: ModelOptions
    columns: ColumnOptions
    file: FileOptions
    devices: Devices
    model_path: str | None
    as_json: bool
    show_all: bool

    def restore_options(self, resumed_model: FittedModel) -> Self:
        """The command, with its omitted options restored from `resumed_model`."""
        if math.isnan(resumed_model.objective) and not resumed_model.reduced:
            raise InputError(
                "cannot resume a LIBSVM model: the format does not record its training row indices"
            )
        options = parsing.restore_options(self.options, resumed_model)
        if resumed_model.scaling and options.scale in (None, "none"):
            raise InputError("the model to resume has scaled features: give the same --scale again")
        return self._replace(
            options=dataclasses.replace(options, scale=options.scale or "none"),
            columns=parsing.restore_options(self.columns, resumed_model),
            file=parsing.restore_options(self.file, resumed_model),
        )

    def read_training(
        self,
        path: str,
        task: str,
        kernel: Kernel,
        search: SearchOptions = SearchOptions(),
        resumed_model: FittedModel | None = None,
    ) -> Examples:
        """The training file."""
        options = dataclasses.replace(
            parsing.parse_read_options(self.file, self.columns),
            group=search.group,
            time=search.time,
        )
        schema = resumed_model.schema if resumed_model else None
        return read_training(path, options, task, not kernel.reads_features, schema)

    def read_test(self, path: str, training: Examples, task: str) -> Examples:
        """The test file. It is read before training, so that its errors are reported early."""
        labels = training.labels if task == "classification" else training.classes
        spec = InputSpec(
            training.schema, training.X.shape[1], task, labels, training.classes is not None
        )
        return read_examples(
            spec,
            path,
            dataclasses.replace(self.file, rows=None, labels=self.columns.test_labels),
            LabelUse.REQUIRED,
        )

    def build_config(self, **settings: Any) -> TrainingConfig:
        """The validated config: the options that both commands share, and further `settings`."""
        options, solver = self.options, parsing.parse_solver(self.options)
        config = TrainingConfig(
            solver=solver if options.tol or options.memory or solver.name != "auto" else None,
            key=options.seed,
            positive=options.positive,
            multiclass=options.multiclass or "ovo",
            max_vectors=options.max_vectors,
            probability=options.probability,
            intervals=options.intervals,
            progress=sys.stderr.isatty() and is_first_process(),
            devices=self.devices,
        )
        values = {
            "svm": options.svm or options.loss or options.bias or options.penalty,
            "kernel": options.kernel or options.gamma or options.spread,
            "multiclass": options.multiclass,
        }
        defaulted = frozenset(name for name, value in values.items() if not value)
        return config._replace(defaulted=defaulted)._replace(**settings).validate()

    def check_model_path(self, *input_paths: str | None) -> None:
        """Raise InputError if `model_path` is unwritable, an input, or standard output."""
        if self.model_path and is_first_process():
            model_file.check_native_path(
                self.model_path,
                [*input_paths, self.file.labels, self.columns.test_labels, files.STANDARD_OUTPUT],
            )

    def store_options(
        self,
        model: FittedModel,
        examples: Examples,
        scale: str,
        class_weight: Any,
        group: str | None = None,
    ) -> FittedModel:
        """The model, with the options to resume it with."""
        texts = [class_weight] if isinstance(class_weight, str) else None
        if isinstance(class_weight, dict):
            texts = [f"{label}={weight}" for label, weight in class_weight.items()]
        options = dataclasses.replace(
            self.options,
            scale=scale,
            class_weight=texts,
            multiclass="ovr" if model.multiclass == "ovr" else None,
        )
        # `fit` has no groups, so it must ignore the group column.
        ignored = [*(self.columns.ignore or ()), *filter(None, [group])]
        columns = dataclasses.replace(
            self.columns, ignore=ignored or None, weight=examples.weight_column
        )
        stored = parsing.serialise_options(options, columns, self.file)
        return dataclasses.replace(model, schema=dataclasses.replace(model.schema, options=stored))

    def save_model(self, model: FittedModel) -> str | None:
        """Save the model if that was requested, and return the path that was written."""
        if not self.model_path:
            return None
        if self.options.keep_vectors and model.reduced == "weights":
            print_note("warning: --keep-vectors has no effect, as this fit keeps only w")
        keeps_vectors = self.options.keep_vectors and model.reduced != "weights"
        with print_warnings():
            return model_file.save(model, self.model_path, vectors=keeps_vectors or None)

    def run_timed(
        self, function: Callable[[], Any], examples: Examples, task: str
    ) -> tuple[Any, Report]:
        """`function`'s result, which is partial after Ctrl-C, and the report's common fields."""
        start, is_interrupted = time.perf_counter(), False
        try:
            with print_warnings():
                result = function()
        except Interrupted as interruption:
            result, is_interrupted = interruption.result, True
        return result, {
            "seconds": time.perf_counter() - start,
            "interrupted": is_interrupted,
            "data": reports.build_data_report(examples, task),
            "solver": self.options.solver.lower(),
            "primal": parsing.parse_solver(self.options).primal,
            "device": describe_device(getattr(getattr(result, "model", result), "platform", None)),
            "devices": len(select_devices(self.devices)),
        }


def run_fit(
    command: TrainingCommand, arguments: list[str], time_limit: float | None, resume: str | None
) -> None:
    """Train, save, score and report."""
    train_path, test_path, options = parsing.parse_fit_arguments(arguments, command.options)
    command = command._replace(options=options)
    resumed_model = model_file.load(resume) if resume else None
    command = command.restore_options(resumed_model) if resumed_model else command
    options, choices = command.options, parsing.parse_choices(command.options, resumed_model)
    svm, kernel = choices.build_single()
    config = command.build_config(svm=svm, kernel=kernel, time_limit=time_limit)
    config = config._replace(defaulted=frozenset()) if resumed_model else config
    command.check_model_path(train_path, test_path)
    training = command.read_training(train_path, svm.task, kernel, resumed_model=resumed_model)
    scoring_data = command.read_test(test_path, training, svm.task) if test_path else training
    scale = parsing.get_single("scale", choices.parse_scales(options.scale, training))
    class_weight = parsing.get_single(
        "class-weight", parsing.parse_class_weights(options.class_weight, training)
    )
    config = config._replace(scale=scale, class_weight=class_weight).validate()
    if svm.task == "novelty":
        config = config._replace(
            positive=_choose_anomaly_label(options.positive, training, scoring_data)
        )

    model, report = command.run_timed(
        lambda: fit_examples(training, config, resumed_model), training, svm.task
    )
    is_first = is_first_process()
    local_device_count = min(report["devices"], len(select_devices("all", True)))
    leave_hosts()
    if not is_first:
        return
    model = command.store_options(model, training, scale, class_weight)
    report["model"] = command.save_model(model)
    weights = training.build_dataset(svm.task).apply_class_weights(class_weight).weights
    report |= reports.build_model_report(model)
    report |= reports.list_free_support(model, training, weights)
    report |= {"accuracy": None, "scored_on": "test" if test_path else "training"}
    if not report["interrupted"]:
        report |= build_evaluation_report(
            widen_model(model, scoring_data).on(local_device_count), scoring_data
        )
    display.print_report(report, command.as_json, display.format_fit(report, command.show_all))
    _warn_if_unfinished(model, report["model"])
    if report["interrupted"]:
        raise typer.Exit(130)


def run_tune(
    command: TrainingCommand,
    train_path: str,
    test_path: str | None,
    search_options: SearchOptions,
    plot_path: str | None,
) -> None:
    """Search, save the best model, and report."""
    svm, kernels, values = choices = parsing.parse_choices(command.options)
    if "quantile" in values:  # it defines the metric, so it is not searched
        svm = dataclasses.replace(
            svm, quantile=parsing.get_single("quantile", values.pop("quantile"))
        )  # type: ignore[call-arg]
    config = command.build_config(svm=svm, kernel=kernels[0])
    folds = parsing.parse_folds(search_options.folds)
    command.check_model_path(train_path, test_path)
    if plot_path:
        from jaxsmo.cli.plots import figures
        from jaxsmo.cli.plots.search import draw_heat_map

        figures.check_path(plot_path, [train_path, test_path, command.model_path])
    training = command.read_training(train_path, svm.task, kernels[0], search_options)
    test = command.read_test(test_path, training, svm.task) if test_path else None
    grid: dict[str, Any] = {"kernel": kernels} if len(kernels) > 1 else {}
    grid |= values | {
        "scale": choices.parse_scales(command.options.scale, training),
        "class_weight": parsing.parse_class_weights(command.options.class_weight, training),
    }
    plan = FoldPlan(folds, training.groups, training.times, search_options.repeats)
    metric = parsing.parse_metric(search_options.metric)
    goal = Goal(grid, plan, metric, search_options.tune_threshold, search_options.nested)
    should_refit = bool(command.model_path or test)

    search, report = command.run_timed(
        lambda: tune_examples(training, config, goal, should_refit),
        training,
        svm.task,
    )
    report |= reports.build_search_report(search)
    report |= {"folds": int(search.folds.max()) + 1, "model": None}
    if search.model:
        best = search.best
        model = command.store_options(
            search.model, training, best.scale, best.class_weight, search_options.group
        )
        report["model"] = command.save_model(model)
        _warn_if_unfinished(model, report["model"])
        if test:
            report["test"] = build_evaluation_report(widen_model(model, test), test)
            report["test"]["scored_on"] = "test"
    display.print_report(report, command.as_json, display.format_tune(report, command.show_all))
    if plot_path and search.trials:
        figures.save_figure(draw_heat_map(search), plot_path)
    if report["interrupted"]:
        print_note(
            "warning: interrupted: only the finished settings are shown, and no model was trained"
        )
        raise typer.Exit(130)


def _choose_anomaly_label(positive: str | None, training: Examples, test: Examples) -> Any:
    """The anomaly label of a one-class model, from `positive` or the labels; None if unknown."""
    labels = [*(training.labels or ()), *(test.labels or ())]
    if positive is not None:  # the label may occur only in later files
        return labels[get_label_index(positive, labels)] if len(set(labels)) > 1 else positive
    targets = None if training.y is None else Targets.encode_anomalies(training.y, None)
    return targets and targets.labels[0]


def _warn_if_unfinished(model: FittedModel, path: str | None) -> None:
    if model_file.is_unfinished(model):
        is_resumable = path and model.status == Status.INTERRUPTED and not model.reduced
        advice = f"; continue with --resume {path}" if is_resumable else ""
        print_note(f"warning: not converged: {model.diagnosis}{advice}")
