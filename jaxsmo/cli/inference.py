"""The commands that use a saved model: `predict`, `evaluate`, `explain`, `plot` and the rest."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import NamedTuple

from jaxsmo import files
from jaxsmo.cli import display, parsing, predictions, reports
from jaxsmo.cli.options import DecisionOptions, FileOptions, OutputOptions
from jaxsmo.cli.text import escape_controls, print_note, print_warnings
from jaxsmo.cli.threshold import apply_decision_options
from jaxsmo.compression.compress import compress
from jaxsmo.data.examples import Examples
from jaxsmo.data.matrices import densify
from jaxsmo.data.model_input import InputSpec, LabelUse, read_input
from jaxsmo.errors import InputError
from jaxsmo.formats import model_file
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model_selection.evaluation_report import build_evaluation_report
from jaxsmo.model_selection.explain import explain
from jaxsmo.runtime.devices import Devices

MAX_VECTOR_VALUE_COUNT = 5_000_000  # the limit on support vector values in `inspect --json`


class InferenceCommand(NamedTuple):
    """A saved model, and the file to use it on."""

    devices: Devices
    model_path: str
    data_path: str
    file: FileOptions
    decision: DecisionOptions = DecisionOptions()

    @property
    def input_paths(self) -> list[str]:
        """The model's and the data's paths."""
        return [self.model_path, self.data_path, *filter(None, [self.file.labels])]

    def load_model(self) -> FittedModel:
        """Load the model. If that fails, detect swapped MODEL and DATA arguments."""
        if self.model_path == self.data_path == "-":
            raise InputError("only one of MODEL and DATA can be standard input")
        try:
            return _load_model(self.model_path)
        except InputError as error:
            with contextlib.suppress(InputError):
                if Path(self.data_path).is_file() and model_file.load(self.data_path):
                    error = InputError(
                        f"{error}. {self.data_path} is a model: give MODEL first, then DATA"
                    )
            raise error from None

    def read_data(
        self, model: FittedModel, label_use: LabelUse, id: str | None = None
    ) -> tuple[FittedModel, Examples]:
        """Read the data. Return the model, with the decision options applied, and the examples."""
        examples = read_examples(model.input_spec, self.data_path, self.file, label_use, id)
        model = apply_decision_options(widen_model(model, examples), self.decision, examples)
        return model.on(self.devices), examples


def read_examples(
    spec: InputSpec, path: str, file: FileOptions, label_use: LabelUse, id: str | None = None
) -> Examples:
    """A file as a model's input. Its notes are printed."""
    options = dataclasses.replace(parsing.parse_read_options(file), id=id)
    examples = read_input(spec, path, options, label_use)
    for note in examples.notes:
        print_note(f"note: {note}")
    return dataclasses.replace(examples, notes=())


def widen_model(model: FittedModel, examples: Examples) -> FittedModel:
    """The model, accepting LIBSVM feature indices beyond its training width."""
    is_wider = examples.X.shape[1] > model.features
    return dataclasses.replace(model, open_ended=True) if is_wider else model


def run_predict(
    command: InferenceCommand,
    output: str | None,
    options: OutputOptions,
    id: str | None,
) -> None:
    """Write one CSV row for each row of the data."""
    if output := None if output == "-" else output:
        files.check_extension(output, predictions.EXTENSIONS, "predictions")
        files.check_output(output, command.input_paths)
    model = command.load_model()
    if options.probabilities:
        model.check_calibrated()
    model, examples = command.read_data(model, LabelUse.IGNORED, id)
    columns = predictions.compute_columns(model, examples.X, options)
    predictions.write_predictions(columns, examples, output)


def run_evaluate(command: InferenceCommand, as_json: bool, top: int | None) -> None:
    """Score a model."""
    model, examples = command.read_data(command.load_model(), LabelUse.REQUIRED)
    report = build_evaluation_report(model, examples, True, top) | reports.build_status_report(
        model
    )
    report["data"] = reports.build_data_report(examples, model.svm.task)
    display.print_report(report, as_json, display.format_evaluate(report))


def run_explain(
    command: InferenceCommand,
    metric: str | None,
    plot_path: str | None,
    as_json: bool,
    show_all: bool,
) -> None:
    """Rank the columns."""
    if plot_path:
        from jaxsmo.cli.plots import figures
        from jaxsmo.cli.plots.importance import draw_importances

        figures.check_path(plot_path, command.input_paths)
    model, examples = command.read_data(command.load_model(), LabelUse.OPTIONAL)
    importances = explain(model, examples.X, examples.y, metric=parsing.parse_metric(metric))
    report = {
        "metric": importances[0].metric,
        "importance": [
            {k: v for k, v in vars(each).items() if k != "terms"} for each in importances
        ],
        "terms": reports.list_terms({each.column: each.terms for each in importances}),
    }
    display.print_report(report, as_json, display.format_explanation(report, show_all))
    if plot_path:
        figures.save_figure(draw_importances(importances), plot_path)


def run_inspect(model_path: str, as_json: bool, show_all: bool) -> None:
    """Describe a model."""
    model = _load_model(model_path)
    report = reports.build_model_report(model) | {
        "features": model.features,
        "support": model.support.tolist(),
        "coef": model.coefs.T.tolist(),
    }
    if as_json and len(model.support) * model.features <= MAX_VECTOR_VALUE_COUNT:
        report["support_vectors"] = densify(model.vectors).tolist()
    display.print_report(report, as_json, display.format_inspect(report, show_all))


def run_plot(command: InferenceCommand, output: str | None) -> None:
    """Draw a model."""
    from jaxsmo.cli.plots import figures
    from jaxsmo.cli.plots.model import draw_model

    output = output or files.find_unused_path(f"{Path(command.model_path).stem}.png")
    figures.check_path(output, command.input_paths, "--output")
    model, examples = command.read_data(command.load_model(), LabelUse.OPTIONAL)
    figures.save_figure(draw_model(model, examples), output)
    print(f"wrote {escape_controls(output)}")


def run_compress(
    command: InferenceCommand,
    output: str | None,
    vectors: int | None,
    disagreement: float | None,
    seed: int,
    as_json: bool,
) -> None:
    """Compress a model on a file's rows, save the result if that was requested, and report."""
    if output:
        model_file.check_native_path(output, [*command.input_paths, files.STANDARD_OUTPUT])
    full, examples = command.read_data(command.load_model(), LabelUse.IGNORED)
    start = time.perf_counter()
    with print_warnings():
        result = compress(full, examples.X, vectors=vectors, disagreement=disagreement, key=seed)
        report = reports.build_compression_report(full, result)
        report["seconds"] = time.perf_counter() - start
        report["data"] = reports.build_data_report(examples, full.svm.task)
        report["model"] = model_file.save(result.model, output) if output else None
    display.print_report(report, as_json, display.format_compress(report))
    if not output:
        print_note("note: nothing was saved; give --model PATH to keep the small model")


def run_export(model_path: str, output: str, format: str | None) -> None:
    """Write a model in another format, which by default follows the extension."""
    format = model_file.choose_format(output, format, ["libsvm", "liblinear", "onnx"])
    files.check_output(output, [model_path])
    model_file.save(model_file.load(model_path), output, format)


def _load_model(path: str) -> FittedModel:
    """A saved model, with a warning if it is unfinished."""
    model = model_file.load(path)
    if model_file.is_unfinished(model):
        print_note(f"warning: {files.describe_path(path)} has not converged: {model.diagnosis}")
    return model
