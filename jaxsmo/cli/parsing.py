"""Parsing of option text into formulations, kernels, solvers and grids."""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jaxsmo.api  # registers every named formulation, kernel and solver
from jaxsmo.cli.options import ColumnOptions, FileOptions, ModelOptions
from jaxsmo.data.dataset import ClassWeight
from jaxsmo.data.examples import Examples
from jaxsmo.data.scaling import METHODS
from jaxsmo.data.tables.labels import find_label
from jaxsmo.data.tables.numbers import simplify_number
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.formulations import VARIATION_FIELDS, Formulation
from jaxsmo.solvers.base import Solver
from jaxsmo.training.config import choose_scale

POWERS_PATTERN = re.compile(r"(2|10)\^(-?\d{1,2})(?::(-?\d{1,2})(?::([1-9]\d?))?)?")  # 2^-5:15:2
ALIASES = {"poly": "polynomial", "gaussian": "rbf", "chi2": "chi-squared", "epsilon-svr": "svr"}
KERNEL_SETTINGS = "gamma", "spread", "degree", "coef0"
FILE_SPECIFIC_OPTIONS = {"rows", "labels", "test_labels"}
# The options that a model stores for `--resume`, as its other fields do not show them.
STORED_OPTIONS = (
    *(
        "scale",
        "multiclass",
        "class_weight",
        "probability",
        "intervals",
        "solver",
        "tol",
        "batch",
        "seed",
    ),
    *("positive", *(vars(ColumnOptions()) | vars(FileOptions())).keys() - FILE_SPECIFIC_OPTIONS),
)
ROLE_OPTIONS = "target", "ignore", "categorical", "text", "id"  # a named schema supersedes them


class ModelChoices(NamedTuple):
    """A formulation and kernels at their defaults, and the values given for their settings."""

    svm: Formulation
    kernels: list[Kernel]
    values: dict[str, list[Any]]

    def build_single(self) -> tuple[Formulation, Kernel]:
        """The one formulation and kernel that `fit` trains."""
        values = {name: get_single(name, each) for name, each in self.values.items()}
        if "spread" in values:
            values["gamma"] = None
        kernel = get_single("kernel", self.kernels)
        return _replace_fields(self.svm, values), _replace_fields(kernel, values)

    def parse_scales(self, text: str | None, examples: Examples) -> list[str]:
        """The scalings that were given, or else the default for the file and the settings."""
        if not text:
            widths = (*self.values.get("gamma", ()), *self.values.get("spread", ()))
            return [choose_scale(examples, self.kernels, any(each is not None for each in widths))]
        names = [name.strip().lower() for name in text.split(",")]
        if unknown := set(names) - set(METHODS):
            raise InputError(f"--scale must be one of {', '.join(METHODS)}, not {min(unknown)!r}")
        return names


def get_single[T](name: str, values: Sequence[T]) -> T:
    """An option's one value, for `fit`."""
    if len(values) > 1:
        raise InputError(
            f"{_format_option(name)} takes one value here, not {len(values)}; "
            "`jaxsmo tune` takes lists"
        )
    return values[0]


def parse_fit_arguments(
    arguments: list[str], options: ModelOptions
) -> tuple[str, str | None, ModelOptions]:
    """TRAIN, TEST, and the options with any C EPS KERNEL [SPREAD] merged in."""
    train, *rest = arguments
    has_test = len(rest) in (1, 5) or (len(rest) == 4 and not _is_kernel(rest[2]))
    test, rest = (rest[0], rest[1:]) if has_test else (None, rest)
    if len(rest) not in (0, 3, 4):
        raise InputError(
            f"expected TRAIN [TEST] [C EPS KERNEL [SPREAD]], but got {len(arguments)} arguments: "
            f"{' '.join(arguments)}"
        )
    values: dict[str, Any] = dict(zip(("C", "tol", "kernel", "spread"), rest, strict=False))
    if repeated := [name for name in values if getattr(options, name) is not None]:
        raise InputError(
            f"{_format_option(repeated[0])} is given twice: as an option, and among the arguments"
        )
    if values:  # the textbook form applies to unscaled data
        values["scale"] = options.scale or "none"
    return train, test, dataclasses.replace(options, **values)


def parse_choices(options: ModelOptions, resumed_model: FittedModel | None = None) -> ModelChoices:
    """The options' formulation and kernels. Omitted ones are taken from `resumed_model`."""
    svm_name, kernel_names = options.svm or "c-svc", (options.kernel or "rbf").lower().split(",")
    svm, kernels = _find_class(Formulation, "svm", svm_name)(), [*map(_build_kernel, kernel_names)]
    svm = _replace_fields(svm, {"epsilon": None})  # to follow the target, if that is scaled
    if resumed_model:
        svm = svm if options.svm else resumed_model.svm
        kernels = kernels if options.kernel else [resumed_model.kernel]
    variations = {name: text for name in VARIATION_FIELDS if (text := getattr(options, name))}
    for name in variations.keys() - vars(svm).keys():
        raise InputError(f"{_format_option(name)} does not apply to --svm {svm_name}")
    if options.penalty == "l1":
        variations = {"loss": "squared_hinge", "bias": "regularised"} | variations
    svm = _replace_fields(svm, variations)
    texts = {
        name: getattr(options, name)
        for name in ("C", "nu", "epsilon", "quantile", *KERNEL_SETTINGS)
    }
    values = {name: _parse_numbers(name, text) for name, text in texts.items() if text is not None}

    if "gamma" in values and "spread" in values:
        raise InputError(
            f"give --gamma or --spread, not both; got {options.gamma} and {options.spread}"
        )
    if "quadratic" in kernel_names and values.keys() & {"gamma", "degree", "coef0"}:
        raise InputError(
            "--kernel quadratic has no settings: for --gamma, --degree or --coef0 use poly, "
            "and for a gaussian's width use --spread"
        )
    for name in values.keys() - {name for part in (svm, *kernels) for name in vars(part)}:
        owner = (
            f"--kernel {','.join(kernel_names)}" if name in KERNEL_SETTINGS else f"--svm {svm_name}"
        )
        raise InputError(f"{_format_option(name)} does not apply to {owner}")
    return ModelChoices(svm, kernels, values)


def serialise_options(*groups: Any) -> str:
    """The `STORED_OPTIONS` of some groups, as JSON."""
    values = {name: value for group in groups for name, value in vars(group).items()}
    return json.dumps({name: values[name] for name in sorted(STORED_OPTIONS)})


def restore_options[T](options: T, resumed_model: FittedModel) -> T:
    """`options`, with each field that is at its default restored from `resumed_model`."""
    schema, defaults = resumed_model.input_schema, vars(type(options)())
    stored = json.loads(schema.options)
    if schema.is_named and not vars(options).get("ignore"):
        stored = {name: value for name, value in stored.items() if name not in ROLE_OPTIONS}
    return _replace_fields(
        options, {k: v for k, v in stored.items() if vars(options).get(k) == defaults.get(k)}
    )


def parse_solver(options: ModelOptions) -> Solver[Any]:
    """The solver, with the settings that were given."""
    solver_class = _find_class(Solver, "solver", options.solver)
    values: dict[str, Any] = (
        {} if options.tol is None else {"tol": _parse_number("tol", options.tol)}
    )
    if options.batch is not None:
        if not hasattr(solver_class, "batch"):
            raise InputError(f"--batch applies only to --solver pegasos, not {options.solver}")
        values["batch"] = options.batch
    if options.memory:
        values["memory"] = _parse_size(options.memory)
    return _replace_fields(solver_class(), values)


def parse_read_options(file: FileOptions, columns: ColumnOptions = ColumnOptions()) -> ReadOptions:
    """How to read a file. One option may give several columns or words, with commas between."""
    values = vars(columns) | vars(file)
    del values["test_labels"]
    targets = values.pop("target") or []
    for name in ("ignore", "categorical", "text", "na"):
        values[name] = [part for text in values[name] or () for part in text.split(",")]
    if file.separator in ("tab", r"\t"):
        values["separator"] = "\t"
    elif file.separator is not None and (len(file.separator) != 1 or file.separator in '"\r\n'):
        raise InputError(f"--separator must be one character, or tab, not {file.separator!r}")
    if file.rows is not None:
        if not (match := re.fullmatch(r"([1-9]\d*)(?:[:-]([1-9]\d*)?)?", file.rows)):
            raise InputError(
                f"--rows must be FIRST:LAST or FIRST, counted from 1, not {file.rows!r}"
            )
        values["rows"] = int(match[1]), match[2] and int(match[2])
    # A model of format 2 stores its one target as text.
    return ReadOptions(**values).with_targets([targets] if isinstance(targets, str) else targets)


def parse_class_weights(texts: list[str] | None, examples: Examples) -> list[ClassWeight]:
    """The class weights to try: "none", "balanced", and one mapping from the data's labels."""
    keywords: dict[str, ClassWeight] = {"none": None, "balanced": "balanced"}
    parts = ",".join(texts or ["none"]).split(",")
    alternatives = [keywords[part] for part in dict.fromkeys(parts) if part in keywords]
    if entries := [part for part in parts if part not in keywords]:
        alternatives.append(_parse_weights(entries, examples.labels or ()))
    return alternatives


def parse_metric(text: str | None) -> str | None:
    """A metric's name in the Python API."""
    return text and text.lower().replace("-", "_")


def parse_folds(text: str) -> int | str:
    """A number of folds, or "loo"."""
    if not text.isdecimal() and text.lower() != "loo":
        raise InputError(
            f"--folds must be a whole number from 2, or loo to leave one out, not {text!r}"
        )
    return int(text) if text.isdecimal() else "loo"


def _parse_weights(texts: list[str], labels: Sequence[Any]) -> ClassWeight:
    weights = {}
    for entry in re.split(r"(?<=[\d.]),(?=.+=)", ",".join(texts)):
        label, _, weight = entry.rpartition("=")
        if (index := find_label(label, labels)) is None:
            expected = f"balanced or LABEL=WEIGHT, with a label among {list(labels[:20])}"
            raise InputError(f"--class-weight {entry}: expected {expected}")
        weights[labels[index]] = _parse_number("class-weight", weight)
    return weights


def _replace_fields(settings: Any, values: dict[str, Any]) -> Any:
    """A dataclass with those of the `values` that it has fields for."""
    return dataclasses.replace(settings, **{k: v for k, v in values.items() if k in vars(settings)})


def _build_kernel(name: str) -> Kernel:
    if name == "quadratic":
        return jaxsmo.api.Polynomial(degree=2, gamma=1.0, coef0=1.0)
    return _find_class(Kernel, "kernel", name, "quadratic")()


def _is_kernel(word: str) -> bool:
    return word.lower() in {"quadratic", *ALIASES, *Kernel.by_name()}


def _find_class(base_class: Any, option: str, name: str, *other_names: str) -> Any:
    """The formulation's, kernel's or solver's class of that name."""
    classes = base_class.by_name()
    if subclass := classes.get(ALIASES.get(name.lower(), name.lower())):
        return subclass
    raise InputError(
        f"--{option} must be one of {', '.join([*classes, *other_names])}, not {name!r}"
    )


def _parse_numbers(name: str, text: str) -> list[Any]:
    values: list[Any] = []
    for part in text.split(","):
        if powers := POWERS_PATTERN.fullmatch(part.strip()):
            base, first, last, step = powers.groups()
            low, high = sorted((int(first), int(last or first)))
            values += [float(base) ** power for power in range(low, high + 1, int(step or 1))]
        else:
            values.append(None if (name, part) == ("gamma", "scale") else _parse_number(name, part))
    return [*map(simplify_number, values)] if name == "degree" else values


def _parse_number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{_format_option(name)} must be a number, not {text!r}") from None


def _parse_size(text: str) -> int:
    if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])(?:i?b)?", text.strip().lower())):
        raise InputError(f"--memory must be a size such as 500MB or 2GB, not {text!r}")
    return int(float(size[1]) * 1024 ** " kmgt".index(size[2]))


def _format_option(name: str) -> str:
    return "-C" if name == "C" else f"--{name}"
