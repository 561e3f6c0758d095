"""LIBLINEAR's model text, as `liblinear-train` writes it and `liblinear-predict` reads it.

It has a line for each feature, and then one for the bias, with a weight for each machine. With two
classes, a positive score predicts the first label.
"""

import math
from typing import IO, Any

import numpy as np

from jaxsmo.data.matrices import densify
from jaxsmo.errors import InputError
from jaxsmo.formats.text_format import check_exportable, parse_header, write_lines
from jaxsmo.kernels.standard import Linear
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.weights import build_weight_fields
from jaxsmo.problems.formulations import CSVC, SVR
from jaxsmo.problems.problem import Status

L1_SOLVER = "L1R_L2LOSS_SVC"
# The last solver of each loss is the one that is written.
_LOSSES = {
    L1_SOLVER: "squared_hinge",
    "L2R_L2LOSS_SVC": "squared_hinge",
    "L2R_L2LOSS_SVC_DUAL": "squared_hinge",
    "L2R_L1LOSS_SVC_DUAL": "hinge",
    "L2R_L2LOSS_SVR": "squared_epsilon_insensitive",
    "L2R_L2LOSS_SVR_DUAL": "squared_epsilon_insensitive",
    "L2R_L1LOSS_SVR_DUAL": "epsilon_insensitive",
}
_SOLVERS = {loss: solver for solver, loss in _LOSSES.items()}


def read_liblinear_model(source: str, lines: list[str]) -> FittedModel:
    """The model. The text holds no C or epsilon, objective or gap, so those are None or NaN."""
    header, body_start = parse_header(lines, "w", 10)
    if (solver := header["solver_type"][0]) not in _LOSSES:
        raise InputError(
            f"{source}: LIBLINEAR's {solver} is not supported; solver_type must be one of "
            f"{', '.join(_LOSSES)}"
        )
    feature_count, bias_feature = int(header["nr_feature"][0]), float(header["bias"][0])
    labels = tuple(map(int, header["label"])) if "SVC" in solver else None
    machine_count = len(labels) if labels and len(labels) > 2 else 1
    weights = np.array(" ".join(lines[body_start:]).split(), float)
    expected_count = (feature_count + (bias_feature >= 0)) * machine_count
    if len(weights) != expected_count or lines[-1].strip():
        raise InputError(
            f"{source} is truncated or damaged: expected {expected_count} weights and a final "
            f"newline, and read {len(weights)} weights"
        )
    w = weights.reshape(-1, machine_count).T
    biases = bias_feature * w[:, -1] if bias_feature >= 0 else np.zeros(machine_count)
    if labels and len(labels) == 1:  # a score that is always negative gives the only label
        w, biases = 0 * w, -np.ones(1)
    settings: dict[str, Any] = {"C": None, "loss": _LOSSES[solver]}
    settings["bias"] = "regularised" if bias_feature >= 0 else "none"
    if solver == L1_SOLVER:
        settings["penalty"] = "l1"
    if not labels:
        settings["epsilon"] = None
    return FittedModel(
        **build_weight_fields(w[:, :feature_count].copy()),
        svm=CSVC(**settings) if labels else SVR(**settings),
        kernel=Linear(),
        residuals=None,
        biases=biases,
        step_counts=np.zeros(machine_count, int),
        objective=math.nan,
        gap=math.nan,
        status=Status.FINISHED,
        multiclass="ovr" if machine_count > 1 else "ovo",
        labels=labels if machine_count > 1 or not labels else labels[::-1],
        platt=None,
        scaling=None,
        rows=machine_count,
        precision="float64",
        open_ended=True,
    )


def write_liblinear_model(model: FittedModel, stream: IO[bytes]) -> None:
    """Write a model. Raise InputError if the format cannot represent its predictions."""
    is_multiclass, task = len(model.biases) > 1, model.svm.task
    is_one_vs_one = is_multiclass and model.multiclass == "ovo"
    check_exportable(
        model,
        "LIBLINEAR",
        {
            f"a {model.kernel.name or 'custom'} kernel": not isinstance(model.kernel, Linear),
            'one-vs-one machines (train with multiclass="ovr")': is_one_vs_one,
            "several labels for a row": model.multiclass == "multilabel",
            "novelty detection": task == "novelty",
            "its probabilities": model.platt is not None,
            "features that are numbered from 0": model.input_schema.first_index != 1,
        },
    )
    default_loss = "hinge" if task == "classification" else "epsilon_insensitive"
    has_bias = getattr(model.svm, "bias", "free") != "none"
    solver = _SOLVERS[getattr(model.svm, "loss", default_loss)]
    lines = [f"solver_type {L1_SOLVER if model.svm.has_l1_penalty else solver}"]
    lines.append(f"nr_class {len(model.labels) if model.labels else 2}")
    if model.labels:
        labels = model.labels if is_multiclass else model.labels[::-1]
        lines.append(" ".join(["label", *(str(int(label)) for label in labels)]))
    lines += [f"nr_feature {model.features}", f"bias {1 if has_bias else -1}", "w"]
    rows = densify(model.weight_matrix).T.tolist() + [model.biases.tolist()] * has_bias
    lines += (" ".join(map(str, row)) for row in rows)
    write_lines(lines, stream)
