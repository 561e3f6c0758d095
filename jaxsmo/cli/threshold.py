"""`--positive` and `--threshold`: which class is positive, and above which score."""

import dataclasses
import math

from jaxsmo.cli.options import DecisionOptions
from jaxsmo.cli.text import print_note
from jaxsmo.data.examples import Examples
from jaxsmo.errors import InputError
from jaxsmo.model.evaluation import get_label_index
from jaxsmo.model.fitted import FittedModel


def apply_decision_options(
    model: FittedModel, options: DecisionOptions, examples: Examples
) -> FittedModel:
    """The model, with the positive label and the threshold that were given."""
    if options == DecisionOptions():
        return model
    if model.svm.task == "regression" or len(model.biases) > 1:
        raise InputError(
            "--positive and --threshold apply only to two classes, or to one-class; this model is "
            + ("a regression" if model.svm.task == "regression" else "multiclass or multilabel")
        )
    if options.positive is not None and (labels := model.labels or examples.labels):
        cut = model.cut
        model = dataclasses.replace(
            model, positive=labels[get_label_index(options.positive, labels)]
        )
        model = dataclasses.replace(model, threshold=model.sign * cut)  # predictions are unchanged
    if options.threshold is None:
        return model
    return dataclasses.replace(model, threshold=_parse_threshold(model, options.threshold))


def _parse_threshold(model: FittedModel, text: str) -> float:
    """A score; or for a percentage, the score at which the positive class has that probability."""
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (text.endswith("%") and not 0 < value < 100):
        raise InputError(f"--threshold must be a score, or a probability such as 30%, not {text!r}")
    if not text.endswith("%"):
        if model.platt is not None and 0 < value < 1:
            print_note(
                f"note: --threshold {text} is a score; for a probability, give {100 * value:g}%"
            )
        return value
    if model.platt is None:
        raise InputError(f"--threshold {text} needs a model that was fitted with --probability")
    slope, offset = model.platt[0]
    return float((math.log(value / (100 - value)) - model.sign * offset) / slope)
