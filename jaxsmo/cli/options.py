"""Groups of options that several commands share."""

import dataclasses
from typing import Annotated, Any, Literal

from typer import Option

JsonFlag = Annotated[bool, Option("--json", help="Print one JSON object instead of the report.")]
ShowAllFlag = Annotated[bool, Option("--all", help="Do not shorten long lists on a terminal.")]


def _define_option(*names: str, metavar: str, help: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


METRIC_NAMES = (
    "accuracy, balanced-accuracy, f1, precision, recall, auc or average-precision; rmse, mae, "
    "r2 or pinball; micro-f1 or macro-f1."
)
POSITIVE_OPTION = _define_option(
    metavar="LABEL",
    help="The positive class, or the one that marks anomalies.  [default: the rarer]",
)
IdOption = Annotated[
    str | None,
    _define_option(
        metavar="COLUMN",
        help="The column that names the rows, which predict writes out; or none.  [default: "
        "detected from the names]",
    ),
]


@dataclasses.dataclass(frozen=True)
class FileOptions:
    """How to read any data file."""

    missing: Annotated[
        Literal["error", "drop", "mean"] | None,
        Option(
            help="A missing value stops the run, drops its row, or becomes its column's training "
            "mean.  [default: error, or the model's choice]"
        ),
    ] = None
    na: Annotated[
        list[str] | None,
        _define_option(
            metavar="WORDS", help="Further cells that mean a missing value, such as NA or -999."
        ),
    ] = None
    rows: Annotated[
        str | None,
        _define_option(
            metavar="FIRST:LAST",
            help="The lines or sheet rows that hold the table, with its header. It does not apply "
            "to TEST.  [default: detected from the file]",
        ),
    ] = None
    quotes: Annotated[
        bool | None,
        Option(
            "--quotes/--no-quotes",
            help="Whether double quotes enclose cells.  [default: they do, unless that is unclear]",
            show_default=False,
        ),
    ] = None
    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header",
            help="Whether a table names its columns.  [default: detected from the file]",
            show_default=False,
        ),
    ] = None
    separator: Annotated[
        str | None,
        _define_option(
            metavar="CHARACTER", help="Between cells; or tab.  [default: detected from the file]"
        ),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None,
        Option(help="The decimal mark.  [default: detected from the file]"),
    ] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        Option(
            help="The order of day, month and year in 01/02/24.  [default: detected from the file]"
        ),
    ] = None
    encoding: Annotated[
        str | None,
        _define_option(metavar="NAME", help="Of text, such as cp1252.  [default: utf-8]"),
    ] = None
    sheet: Annotated[
        str | None,
        _define_option(metavar="NAME", help="Of a workbook that has several; or its number."),
    ] = None
    labels: Annotated[
        str | None,
        _define_option(metavar="FILE", help="Of a .npy file's rows: one a line, or another .npy."),
    ] = None


@dataclasses.dataclass(frozen=True)
class DecisionOptions:
    """How a saved model's scores become decisions."""

    positive: Annotated[str | None, POSITIVE_OPTION] = None
    threshold: Annotated[
        str | None,
        _define_option(
            metavar="SCORE|N%",
            help="Predict the positive class above this score for it, or this probability.  "
            "[default: the model's, or 0]",
        ),
    ] = None


@dataclasses.dataclass(frozen=True)
class OutputOptions:
    """The columns that `predict` adds."""

    scores: Annotated[bool, Option("--scores", help="Add the decision scores.")] = False
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add each class's probability.")
    ] = False
    top: Annotated[int | None, Option(metavar="K", help="Add the K likeliest labels.")] = None
    coverage: Annotated[
        float | None,
        _define_option(
            metavar="FRACTION", help="Add an interval, or a set of classes, that is right so often."
        ),
    ] = None


@dataclasses.dataclass(frozen=True)
class SearchOptions:
    """How `tune` compares settings."""

    folds: Annotated[str, Option(metavar="N|loo", help="Stratified folds, or leave one out.")] = "5"
    repeats: Annotated[int, Option(metavar="N", help="Draw the folds N times.")] = 1
    time: Annotated[
        str | None,
        _define_option(
            metavar="COLUMN", help="Validate only on rows later than the training rows."
        ),
    ] = None
    nested: Annotated[
        bool, Option("--nested", help="Also score the whole search on outer folds.")
    ] = False
    metric: Annotated[
        str | None,
        _define_option(
            metavar="NAME",
            help=f"{METRIC_NAMES}  [default: accuracy, rmse, micro-f1; for one-class, auc]",
        ),
    ] = None
    group: Annotated[
        str | None,
        _define_option(metavar="COLUMN", help="Rows with one value here stay in one fold."),
    ] = None
    tune_threshold: Annotated[
        bool,
        Option(
            "--tune-threshold",
            help="Choose the threshold too, for the metric (by default f1), and store it.",
        ),
    ] = False


@dataclasses.dataclass(frozen=True)
class InputOptions(FileOptions):
    """How to read a saved model's input."""

    target: Annotated[
        list[str] | None,
        _define_option(
            metavar="COLUMN",
            help="The label column, by name or by number from 1; or none. Repeat it for a model of "
            "several.  [default: as in the training file]",
        ),
    ] = None


@dataclasses.dataclass(frozen=True)
class ColumnOptions:
    """The roles of a training table's columns."""

    target: Annotated[
        list[str] | None,
        _define_option(
            metavar="COLUMN",
            help="The label column, by name or by number from 1; or none. Repeat it for several "
            "targets, or for multilabel.  [default: the last; for one-class, none]",
        ),
    ] = None
    id: IdOption = None
    ignore: Annotated[
        list[str] | None, _define_option(metavar="COLUMNS", help="Columns to exclude.")
    ] = None
    categorical: Annotated[
        list[str] | None,
        _define_option(metavar="COLUMNS", help="Columns whose numbers are categories."),
    ] = None
    text: Annotated[
        list[str] | None,
        _define_option(metavar="COLUMNS", help="Columns of free text.  [default: detected]"),
    ] = None
    test_labels: Annotated[
        str | None, _define_option(metavar="FILE", help="As --labels, for TEST.")
    ] = None
    weight: Annotated[
        str | None,
        _define_option(
            "--weight-column", "--weights", metavar="COLUMN", help="A column of row weights."
        ),
    ] = None
    similar: Annotated[
        Literal["error", "merge", "keep"],
        Option(
            help="What to do with labels or categories that differ only by case, punctuation or "
            "padding with zeros."
        ),
    ] = "error"


@dataclasses.dataclass(frozen=True)
class ModelOptions:
    """The formulation, kernel and solver. `tune` accepts lists for most of these."""

    svm: Annotated[
        str | None,
        _define_option(
            metavar="NAME",
            help="The formulation: c-svc, nu-svc, svr, nu-svr, quantile-svr or one-class.  "
            "[default: c-svc]",
        ),
    ] = None
    C: Annotated[
        str | None,
        _define_option("-C", metavar="NUMBER", help="The penalty for an error.  [default: 1]"),
    ] = None
    nu: Annotated[
        str | None,
        _define_option(metavar="NUMBER", help="For nu-svc, nu-svr and one-class.  [default: 0.5]"),
    ] = None
    epsilon: Annotated[
        str | None,
        _define_option(
            metavar="NUMBER",
            help="The error that svr does not penalise, in the target's units.  [default: 0.1, "
            "of its standard deviation if that is scaled]",
        ),
    ] = None
    quantile: Annotated[
        str | None, _define_option(metavar="FRACTION", help="For quantile-svr.  [default: 0.5]")
    ] = None
    penalty: Annotated[
        Literal["l2", "l1"] | None,
        Option(
            help="For c-svc. l1 makes most weights zero, and implies LIBLINEAR's linear model.  "
            "[default: l2]"
        ),
    ] = None
    loss: Annotated[
        str | None,
        _define_option(
            metavar="NAME",
            help="With the linear kernel: squared_hinge for c-svc, or squared_epsilon_insensitive "
            "for svr.  [default: not squared; with text, squared_hinge]",
        ),
    ] = None
    bias: Annotated[
        Literal["free", "regularised", "none"] | None,
        Option(help="For c-svc and svr with the linear kernel.  [default: free]"),
    ] = None
    keep_vectors: Annotated[
        bool, Option("--keep-vectors", help="Save a large linear model's support vectors too.")
    ] = False
    kernel: Annotated[
        str | None,
        _define_option(
            metavar="NAME",
            help="linear: x.z; quadratic: (1 + x.z)^2; poly: (gamma x.z + coef0)^degree; gaussian "
            "or rbf: exp(-gamma |x - z|^2); sigmoid: tanh(gamma x.z + coef0); "
            "laplacian; chi-squared; precomputed.  [default: rbf; with text, linear]",
        ),
    ] = None
    gamma: Annotated[
        str | None,
        _define_option(
            metavar="NUMBER", help="[default: scale, which is 1 / (features x the variance of X)]"
        ),
    ] = None
    spread: Annotated[
        str | None,
        _define_option(
            metavar="SIGMA",
            help="The gaussian's standard deviation: exp(-|x - z|^2 / (2 SIGMA^2)).",
        ),
    ] = None
    degree: Annotated[str | None, _define_option(metavar="INTEGER", help="[default: 3]")] = None
    coef0: Annotated[str | None, _define_option(metavar="NUMBER", help="[default: 0]")] = None
    scale: Annotated[
        str | None,
        _define_option(
            metavar="NAME",
            help="numeric: standardise all but 0/1 columns, and a regression's target; standard: "
            "every feature; range: to [-1, 1]; l2: each row to length 1; none.  [default: numeric "
            "for a table; none with C EPS KERNEL, or with gamma or spread on columns of unit size]",
        ),
    ] = None
    positive: Annotated[str | None, POSITIVE_OPTION] = None
    multiclass: Annotated[
        Literal["ovo", "ovr"] | None,
        Option(
            help="A machine for each pair of classes, or for each class against the rest.  "
            "[default: ovo; ovr for a linear model of text, or of very many vectors]"
        ),
    ] = None
    max_vectors: Annotated[
        int | None,
        _define_option(
            metavar="N", help="Train an approximate model on N landmarks, for very many rows."
        ),
    ] = None
    class_weight: Annotated[
        list[str] | None,
        _define_option(metavar="LABEL=WEIGHT", help="A class's weight, balanced, or none."),
    ] = None
    probability: Annotated[
        bool, Option("--probability", help="Calibrate the model, for predict --probabilities.")
    ] = False
    intervals: Annotated[
        bool, Option("--intervals", help="Calibrate the model, for predict --coverage.")
    ] = False
    solver: Annotated[
        str,
        Option(
            metavar="NAME",
            help="smo, simplified, newton, coordinate-descent, pegasos or cutting-plane. auto is "
            "smo; or for a linear kernel, newton on narrow data and coordinate-descent on wide.",
        ),
    ] = "auto"
    tol: Annotated[
        str | None,
        _define_option(
            metavar="EPS", help="The solver's tolerance.  [default: 0.001; pegasos 0.01]"
        ),
    ] = None
    batch: Annotated[
        int | None, _define_option(metavar="ROWS", help="Rows in each pegasos step.  [default: 32]")
    ] = None
    seed: Annotated[int, Option(help="For the random order, folds and draws.")] = 0
    memory: Annotated[
        str | None,
        _define_option(
            metavar="SIZE",
            help="The budget for kernel values, such as 500MB or 2GB.  [default: 1GB; on a GPU, "
            "up to half of what is free]",
        ),
    ] = None


@dataclasses.dataclass(frozen=True)
class DeviceOptions:
    """Device selection."""

    device: Annotated[
        Literal["cpu", "gpu"] | None,
        Option(help="[default: a GPU if JAX has one]", case_sensitive=False),
    ] = None
    devices: Annotated[
        str, Option(metavar="N|all", help="How many devices to spread the work over.")
    ] = "1"
