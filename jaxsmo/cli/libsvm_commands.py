"""`svm-train` and `svm-predict`: LIBSVM's arguments, defaults and output."""

import dataclasses
import os
import re
from typing import Any

import numpy as np
import typer

from jaxsmo import files
from jaxsmo.cli.inference import read_examples, widen_model
from jaxsmo.cli.options import FileOptions
from jaxsmo.cli.text import print_note
from jaxsmo.data.examples import Examples
from jaxsmo.data.model_input import LabelUse
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.training_input import read_training
from jaxsmo.errors import InputError
from jaxsmo.formats import model_file
from jaxsmo.formats.text_format import parse_header, write_lines
from jaxsmo.kernels.standard import RBF, Linear, Polynomial, Precomputed, Sigmoid
from jaxsmo.model_selection.tune import predict_held_out
from jaxsmo.problems.formulations import CSVC, SVR, NuSVC, NuSVR, OneClass
from jaxsmo.solvers.auto import Auto
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.fit import fit_examples

FORMULATIONS = CSVC, NuSVC, OneClass, SVR, NuSVR  # by -s
KERNELS = Linear, Polynomial, RBF, Sigmoid, Precomputed  # by -t
# Each flag's default, whose type is the flag's. -m and -h do not change the answer.
TRAIN_DEFAULTS: dict[str, Any] = {"s": 0, "t": 2, "d": 3, "b": 0, "v": 0, "h": 1}
TRAIN_DEFAULTS |= {"g": 0.0, "r": 0.0, "c": 1.0, "n": 0.5, "p": 0.1, "e": 0.001, "m": 100.0}
FIELDS = {"C": "c", "nu": "n", "epsilon": "p", "degree": "d", "gamma": "g", "coef0": "r"}
CHOICE_COUNTS = {"s": len(FORMULATIONS), "t": len(KERNELS), "b": 2, "h": 2}


def run_train(arguments: list[str]) -> None:
    """Train and write a model; or with -v, print the score of a cross-validation."""
    flags, (path, *model_paths) = _parse_flags(arguments, TRAIN_DEFAULTS, 1, 2)
    model_path = model_paths[0] if model_paths else f"{os.path.basename(path)}.model"
    if not flags["v"]:
        model_file.choose_format(model_path, "libsvm", ["libsvm"])
        files.check_output(model_path, [path])
    task = FORMULATIONS[flags["s"]].task
    examples = read_training(path, ReadOptions(), task, KERNELS[flags["t"]] is Precomputed)
    truth = examples.y
    if truth is None or truth.ndim > 1 or truth.dtype == object:
        raise InputError(f"{examples.source} must have one number as each row's label")
    flags["g"] = flags["g"] or 1 / max(examples.X.shape[1] + examples.schema.first_index - 1, 1)
    labels = _order_labels(truth) if task == "classification" else None
    if labels:  # as codes in text, which keep this order and may have any number of rows
        names = {label: f"{index:04}" for index, label in enumerate(labels)}
        examples = dataclasses.replace(examples, y=np.array([*map(names.get, truth.tolist())]))
    config = _build_config(flags, labels)
    try:
        if flags["v"]:
            _cross_validate(examples, config, flags["v"], truth, labels)
            return
        model = fit_examples(examples, config)
    except InputError as error:  # it names a class by its code
        message = re.sub(r"'(\d{4})'", lambda code: str((labels or [])[int(code[1])]), str(error))
        raise InputError(message) from None
    if labels and model.labels:
        model = dataclasses.replace(model, labels=tuple(labels[int(k)] for k in model.labels))
    model_file.save(model, model_path, "libsvm")
    if not flags["q"]:
        print(f"optimization finished, #iter = {int(model.step_counts.sum())}")
        print(f"Total nSV = {len(model.support)}")


def run_predict(arguments: list[str]) -> None:
    """Write each row's prediction, with -b 1 its probabilities too, and print the score."""
    flags, (path, model_path, output) = _parse_flags(arguments, {"b": 0}, 3, 3)
    files.check_output(output, [path, model_path])
    model, header = model_file.load(model_path), _read_header(model_path)
    examples = read_examples(model.input_spec, path, FileOptions(), LabelUse.REQUIRED)
    model, task = widen_model(model, examples), model.svm.task
    if flags["b"] and (task == "novelty" or "probA" not in header):
        raise InputError(f"-b 1: {model_path} has no probabilities; train it with -b 1")
    if flags["b"] and model.labels:
        labels = np.array(header["label"], int)
        table = model.predict_proba(examples.X)[:, [*map(model.labels.index, labels.tolist())]]
        predicted = labels[table.argmax(axis=1)]
        rows = (" ".join(f"{value:g}" for value in row) for row in table.tolist())
        lines = [" ".join(["labels", *header["label"]]), *map("{} {}".format, predicted, rows)]
    else:
        predicted = model.predict(examples.X)
        lines = [f"{value:.17g}" for value in predicted.tolist()]
    with files.open_atomic(output) as stream:
        write_lines(lines, stream)
    if flags["q"] or examples.y is None:
        return
    if task != "regression":
        count, total = np.count_nonzero(predicted == examples.y), len(predicted)
        print(f"Accuracy = {100 * count / total:g}% ({count}/{total}) (classification)")
        return
    if flags["b"]:
        print("Prob. model for test data: target value = predicted value + z,")
        print(
            f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={float(header['probA'][0]):g}"
        )
    print(*(f"{line} (regression)" for line in _describe_errors(predicted, examples.y)), sep="\n")


def _parse_flags(
    arguments: list[str], defaults: dict[str, Any], min_count: int, max_count: int
) -> tuple[dict[str, Any], list[str]]:
    """The flags' values, with "q" and a dictionary "w" of class weights; and the paths."""
    flags: dict[str, Any] = defaults | {"q": False, "w": {}}
    words = list(arguments)
    while words and words[0].startswith("-") and words[0] != "-":
        if (name := words.pop(0)[1:]) == "q":
            flags["q"] = True
            continue
        is_weight = "c" in defaults and re.fullmatch(r"w[-+]?\d+", name)
        if not (is_weight or name in defaults):
            raise typer.BadParameter(f"there is no flag -{name}; see --help")
        text, convert = words.pop(0) if words else "", float if is_weight else type(defaults[name])
        try:
            value = convert(text)
        except ValueError:
            kind = "a whole number" if convert is int else "a number"
            raise typer.BadParameter(f"-{name} must be {kind}, not {text!r}") from None
        if name in CHOICE_COUNTS and value not in range(CHOICE_COUNTS[name]):
            raise typer.BadParameter(f"-{name} must be 0 to {CHOICE_COUNTS[name] - 1}, not {text}")
        if name == "v" and value < 2:
            raise typer.BadParameter(f"-v must be 2 or more, not {text}")
        flags |= {"w": flags["w"] | {int(name[1:]): value}} if is_weight else {name: value}
    if not min_count <= len(words) <= max_count:
        expected = "TRAIN [MODEL]" if min_count == 1 else "TEST MODEL OUTPUT"
        raise typer.BadParameter(f"expected the flags and then {expected}, but got {words}")
    return flags, words


def _order_labels(y: np.ndarray) -> list[Any]:
    """The labels in the order that gives LIBSVM's `label` line, which decides tied votes."""
    if y.dtype.kind != "i":
        raise InputError(f"a class label must be a whole number, not {y[y % 1 != 0][:1].tolist()}")
    labels = list(dict.fromkeys(y.tolist()))
    # The file lists two labels in reverse, and LIBSVM puts 1 before −1.
    return labels[::-1] if len(labels) == 2 and labels != [-1, 1] else labels


def _build_config(flags: dict[str, Any], labels: list[Any] | None) -> TrainingConfig:
    def build(cls: Any) -> Any:
        return cls(**{name: flags[flag] for name, flag in FIELDS.items() if name in vars(cls())})

    svm, class_weight = build(FORMULATIONS[flags["s"]]), None
    if flags["b"] and svm.task == "novelty":
        raise InputError("-b 1 does not apply to a one-class SVM (-s 2)")
    if flags["w"] and labels and isinstance(svm, CSVC):
        for label in flags["w"].keys() - set(labels):
            print_note(f"warning: the class label {label} of -w{label} is not in the data")
        class_weight = {f"{k:04}": flags["w"].get(label, 1) for k, label in enumerate(labels)}
    return TrainingConfig(
        svm=svm,
        kernel=build(KERNELS[flags["t"]]),
        solver=Auto(flags["e"]),
        class_weight=class_weight,
        scale="none",
        probability=bool(flags["b"] and labels),
        intervals=bool(flags["b"] and not labels),
    ).validate()


def _cross_validate(
    examples: Examples, config: TrainingConfig, fold_count: int, truth: np.ndarray, labels: Any
) -> None:
    predicted = predict_held_out(examples, config, min(fold_count, len(truth)))
    if config.svm.task == "regression":
        print(
            *(f"Cross Validation {line}" for line in _describe_errors(predicted, truth)), sep="\n"
        )
        return
    predicted = np.array(labels)[predicted.astype(int)] if labels else predicted
    print(f"Cross Validation Accuracy = {100 * np.mean(predicted == truth):g}%")


@np.errstate(all="ignore")  # constant values have no correlation
def _describe_errors(predicted: np.ndarray, y: np.ndarray) -> tuple[str, str]:
    correlation = np.corrcoef(predicted, y)[0, 1] if len(y) > 1 else np.nan
    return (
        f"Mean squared error = {np.mean((predicted - y) ** 2):g}",
        f"Squared correlation coefficient = {correlation**2:g}",
    )


def _read_header(path: str) -> dict[str, list[str]]:
    """The header of a model file that has loaded, if it is LIBSVM's text."""
    if b"svm_type" not in (data := files.read_bytes(path))[:16]:
        raise InputError(f"{path} is not LIBSVM's model text: use `jaxsmo predict`")
    return parse_header(files.decode_lines(data, path)[:30], "SV", 30)[0]
