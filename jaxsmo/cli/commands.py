"""The commands and their help. Each imports its implementation only when it runs."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

import jaxsmo
from jaxsmo.cli.groups import expand_groups
from jaxsmo.cli.help import GroupedCommand
from jaxsmo.cli.options import (
    METRIC_NAMES,
    ColumnOptions,
    DecisionOptions,
    DeviceOptions,
    FileOptions,
    IdOption,
    InputOptions,
    JsonFlag,
    ModelOptions,
    OutputOptions,
    SearchOptions,
    ShowAllFlag,
)
from jaxsmo.cli.runtime import start_jax

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
LIBSVM_SETTINGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}

ModelPath = Annotated[str, Argument(metavar="MODEL", help="A jaxsmo, LIBSVM or LIBLINEAR model.")]
DataPath = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A table (text, Excel, Parquet, ARFF), LIBSVM text, .npy or .npz; - for standard "
        "input.",
    ),
]
SavePath = Annotated[str | None, Option("--model", metavar="PATH", help="Save the model here.")]


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"jaxsmo {jaxsmo.__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Train and use support vector machines."""


@app.command(cls=GroupedCommand)
@expand_groups
def fit(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="ARGUMENTS",
            help="TRAIN [TEST] [C EPS KERNEL [SPREAD]]: the files, and shorthand for -C, --tol, "
            "--kernel and --spread.",
        ),
    ],
    *,
    model: SavePath = None,
    options: ModelOptions,
    columns: ColumnOptions,
    file: FileOptions,
    hardware: DeviceOptions,
    time_limit: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Stop after this time and keep the model, as Ctrl-C does."),
    ] = None,
    resume: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="Continue from this model, of these rows or others, with its settings unless "
            "others are given.",
        ),
    ] = None,
    as_json: JsonFlag = False,
    show_all: ShowAllFlag = False,
) -> None:
    """Train a model on TRAIN, and score it on TEST or else on TRAIN."""
    devices = start_jax(hardware, is_distributed=True)
    from jaxsmo.cli import training

    command = training.TrainingCommand(options, columns, file, devices, model, as_json, show_all)
    training.run_fit(command, arguments, time_limit, resume)


@app.command(cls=GroupedCommand)
@expand_groups
def tune(
    data: DataPath,
    test: Annotated[
        str | None, Argument(metavar="TEST", help="A file to score the best model on.")
    ] = None,
    *,
    model: SavePath = None,
    search: SearchOptions,
    plot: Annotated[
        str | None, Option(metavar="PATH", help="Draw the scores as a heat map.")
    ] = None,
    options: ModelOptions,
    columns: ColumnOptions,
    file: FileOptions,
    hardware: DeviceOptions,
    as_json: JsonFlag = False,
    show_all: ShowAllFlag = False,
) -> None:
    """Choose settings by cross-validation, and train the best.

    -C, --nu, --epsilon, --kernel and the kernel's settings take lists, such as 0.1,1,10, or powers,
    such as 2^-5:15:2 for 2^-5, 2^-3, ..., 2^15. So do --scale and --class-weight, as in
    none,balanced. C, gamma and epsilon have a default grid, which grows if the best is on its edge.
    """
    devices = start_jax(hardware)
    from jaxsmo.cli import training

    command = training.TrainingCommand(options, columns, file, devices, model, as_json, show_all)
    training.run_tune(command, data, test, search, plot)


@app.command(cls=GroupedCommand)
@expand_groups
def predict(
    model: ModelPath,
    data: DataPath,
    *,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="PATH", help="Write here instead of to standard output."),
    ] = None,
    columns: OutputOptions,
    id: IdOption = None,
    decision: DecisionOptions,
    file: InputOptions,
    hardware: DeviceOptions,
) -> None:
    """Write a prediction for each row of DATA, as CSV, beside its id. DATA need not have labels."""
    devices = start_jax(hardware)
    from jaxsmo.cli import inference

    command = inference.InferenceCommand(devices, model, data, file, decision)
    inference.run_predict(command, output, columns, id)


@app.command(cls=GroupedCommand)
@expand_groups
def evaluate(
    model: ModelPath,
    data: DataPath,
    *,
    decision: DecisionOptions,
    file: InputOptions,
    hardware: DeviceOptions,
    top: Annotated[int | None, Option(metavar="K", help="Add the top-K accuracy.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on labelled DATA, with a 95% interval for each metric."""
    devices = start_jax(hardware)
    from jaxsmo.cli import inference

    command = inference.InferenceCommand(devices, model, data, file, decision)
    inference.run_evaluate(command, as_json, top)


@app.command(cls=GroupedCommand)
@expand_groups
def explain(
    model: ModelPath,
    data: DataPath,
    *,
    metric: Annotated[
        str | None, Option(metavar="NAME", help=f"{METRIC_NAMES}  [default: auc, r2 or micro-f1]")
    ] = None,
    plot: Annotated[str | None, Option(metavar="PATH", help="Draw the result as a chart.")] = None,
    file: InputOptions,
    hardware: DeviceOptions,
    as_json: JsonFlag = False,
    show_all: ShowAllFlag = False,
) -> None:
    """Show which columns matter, by shuffling each in DATA.

    DATA should be labelled, and separate from the training rows.
    """
    devices = start_jax(hardware)
    from jaxsmo.cli import inference

    command = inference.InferenceCommand(devices, model, data, file)
    inference.run_explain(command, metric, plot, as_json, show_all)


@app.command(cls=GroupedCommand)
def inspect(model: ModelPath, as_json: JsonFlag = False, show_all: ShowAllFlag = False) -> None:
    """Show a model's settings, bias, support vectors and w."""
    from jaxsmo.cli import inference

    inference.run_inspect(model, as_json, show_all)


@app.command(cls=GroupedCommand)
@expand_groups
def plot(
    model: ModelPath,
    data: DataPath,
    *,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A .png, .svg or .pdf file.  [default: a new file named after the model]",
        ),
    ] = None,
    decision: DecisionOptions,
    file: InputOptions,
    hardware: DeviceOptions,
) -> None:
    """Draw a model with DATA.

    With two features it shows the boundary, margins and support vectors; with more, the scores.
    Binary labels add ROC, precision-recall and calibration curves.
    """
    devices = start_jax(hardware)
    from jaxsmo.cli import inference

    command = inference.InferenceCommand(devices, model, data, file, decision)
    inference.run_plot(command, output)


@app.command(cls=GroupedCommand)
@expand_groups
def compress(
    full_model: ModelPath,
    data: DataPath,
    *,
    model: SavePath = None,
    vectors: Annotated[int | None, Option(metavar="N", help="How many vectors to keep.")] = None,
    disagreement: Annotated[
        float | None,
        Option(metavar="FRACTION", help="Or find the smallest size within this disagreement."),
    ] = None,
    seed: Annotated[int, Option(help="For the held-out rows and the draws.")] = 0,
    file: InputOptions,
    hardware: DeviceOptions,
    as_json: JsonFlag = False,
) -> None:
    """Approximate a model with a few synthetic vectors, on rows like DATA's. It needs no labels."""
    start_jax(hardware)
    from jaxsmo.cli import inference

    command = inference.InferenceCommand(1, full_model, data, file)
    inference.run_compress(command, model, vectors, disagreement, seed, as_json)


@app.command(cls=GroupedCommand)
def export(
    model: ModelPath,
    output: Annotated[str, Argument(metavar="OUTPUT")],
    format: Annotated[
        Literal["libsvm", "liblinear", "onnx"] | None,
        Option(help="[default: as OUTPUT's extension names, and otherwise libsvm]"),
    ] = None,
) -> None:
    """Write a model for svm-predict, liblinear-predict or an ONNX runtime."""
    from jaxsmo.cli import inference

    inference.run_export(model, output, format)


@app.command(context_settings=LIBSVM_SETTINGS, options_metavar="[FLAGS]")
def svm_train(arguments: Annotated[list[str], Argument(metavar="TRAIN [MODEL]")]) -> None:
    """Train as LIBSVM's svm-train does, with its flags, defaults and model file.

    \b
    -s TYPE     0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR  [default: 0]
    -t KERNEL   0 linear, 1 polynomial, 2 RBF, 3 sigmoid, 4 precomputed  [default: 2]
    -d, -g, -r  the degree, gamma and coef0  [default: 3, 1 / features, 0]
    -c, -n, -p  C, nu and epsilon  [default: 1, 0.5, 0.1]
    -e TOL      the tolerance  [default: 0.001]
    -b 1        calibrate probabilities
    -wLABEL W   multiply that class's C by W
    -v N        print the score of N folds, and write no model
    -q          print no progress
    -m, -h      are accepted, and have no effect
    """
    start_jax(DeviceOptions())
    from jaxsmo.cli import libsvm_commands

    libsvm_commands.run_train(arguments)


@app.command(context_settings=LIBSVM_SETTINGS, options_metavar="[FLAGS]")
def svm_predict(arguments: Annotated[list[str], Argument(metavar="TEST MODEL OUTPUT")]) -> None:
    """Predict as LIBSVM's svm-predict does: -b 1 adds probabilities, and -q prints no score."""
    start_jax(DeviceOptions())
    from jaxsmo.cli import libsvm_commands

    libsvm_commands.run_predict(arguments)
