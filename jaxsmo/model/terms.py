"""The terms of a text column that matter most to a linear model."""

from typing import Any

import numpy as np

from jaxsmo.data.matrices import densify
from jaxsmo.kernels.standard import Linear
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.multiclass import list_pairs

TERM_COUNT = 10  # for each class
SIDE_NAMES = {"regression": ("lower", "higher"), "novelty": ("outlier", "inlier")}


def find_top_terms(model: FittedModel) -> dict[str, dict[Any, list[str]]]:
    """By text column and by class, the terms of the greatest weight in that class's favour."""
    schema = model.input_schema
    if not schema.has_text or not isinstance(model.kernel, Linear):
        return {}
    labels = model.labels or model.targets or SIDE_NAMES[model.svm.task]
    w = model.weight_matrix
    if model.multiclass == "ovo":  # a class has the sum of its pairs' weights
        first, second = list_pairs(len(labels)).T
        indices = np.arange(len(labels))[:, None]
        w = (1.0 * (indices == second) - (indices == first)) @ w
    terms = {}
    for column, span in zip(schema.columns or (), schema.get_spans(), strict=True):
        if column.kind == "text":
            rows = (_select_terms(column.terms, row) for row in densify(w[:, span]))
            terms[column.title] = dict(zip(labels, rows, strict=True))
    return terms


def _select_terms(terms: tuple[str, ...], weights: np.ndarray) -> list[str]:
    top = np.argpartition(-weights, min(TERM_COUNT, len(terms) - 1))[:TERM_COUNT]
    return [terms[index] for index in top[np.argsort(-weights[top])] if weights[index] > 0]
