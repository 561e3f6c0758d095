"""Code shared by the LIBSVM and LIBLINEAR model formats."""

from dataclasses import replace
from typing import IO

import numpy as np

from jaxsmo.formats.validation import reject_unsupported
from jaxsmo.model.fitted import FittedModel


def parse_header(
    lines: list[str], terminator: str, max_length: int
) -> tuple[dict[str, list[str]], int]:
    """Each header line's values by key, and the index of the line after `terminator`."""
    length = [line.strip() for line in lines[:max_length]].index(terminator)
    return {words[0]: words[1:] for words in map(str.split, lines[:length]) if words}, length + 1


def write_lines(lines: list[str], stream: IO[bytes]) -> None:
    """Write ASCII lines, each with a final newline."""
    stream.write("\n".join([*lines, ""]).encode("ascii"))


def sort_binary_labels(model: FittedModel) -> FittedModel:
    """Orient a LIBSVM or LIBLINEAR model so that a positive score predicts the greater label.

    More than two labels keep the file's order, because that order breaks ties.
    """
    if model.labels is None or len(model.labels) != 2 or model.labels[0] < model.labels[1]:
        return model
    # Both libraries predict the file's second label at a score of exactly 0, which an empty row
    # has when the bias is 0. That label now needs a positive score.
    biases = np.where(model.biases == 0, np.finfo(float).tiny, -model.biases)
    negated = "vectors" if model.reduced == "weights" else "coefs"
    return replace(
        model,
        **{negated: -getattr(model, negated)},
        biases=biases,
        labels=model.labels[::-1],
        platt=None if model.platt is None else model.platt * [1, -1],
    )


def check_exportable(model: FittedModel, library: str, format_limits: dict[str, bool]) -> None:
    """Raise InputError if the model exceeds a limit of both formats, or one of `format_limits`."""
    schema = model.input_schema
    has_integer_labels = all(
        not isinstance(label, str) and label % 1 == 0 and abs(label) < 2**31
        for label in model.labels or ()
    )
    is_unsupported = {
        "its feature scaling": model.scaling is not None,
        "several targets": bool(model.targets),
        "its threshold": model.threshold != 0,
        "its encoding of categories, text, dates or percentages": not schema.is_numeric,
        "its means for missing values": schema.missing == "mean",
        "labels that are not 32-bit integers": not has_integer_labels,
        **format_limits,
    }
    reject_unsupported(library, is_unsupported)
