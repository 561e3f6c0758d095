"""The scores that a fold's machines give to any of the prepared rows."""

from typing import Any

import numpy as np

from jaxsmo.backend.device_config import use_device
from jaxsmo.model.prediction import Expansion
from jaxsmo.training.prepare import Prepared


def compute_row_scores(prepared: Prepared, results: list[Any], rows: np.ndarray) -> np.ndarray:
    """(rows, machines): the scores of merged rows, from each batch's machines and result."""
    classes = prepared.split.vector_classes
    if classes is None:  # a solve scores its rows of zero weight too
        return np.concatenate([result.scores[:, rows] for _, result in results]).T
    order = np.argsort(np.concatenate(prepared.machine_batches))
    biases = np.concatenate([result.machines.bias for _, result in results])[order]
    if prepared.solver.keeps_w:
        w = np.concatenate([prepared.compute_w(*each) for each in results])[order]
        return prepared.matrix.get_features().load(rows) @ w.T + biases
    coefs = prepared.build_coef_table(
        (machines, result.machines.coef) for machines, result in results
    )
    matrix = prepared.matrix.get_matrix()
    is_precise = any(r.warm_start.is_precise.any() for _, r in results)
    with use_device(prepared.matrix.devices[0]):
        operator = matrix.exact if is_precise else matrix.fast
        return Expansion(coefs, classes, biases, "ovo").compute_sums(operator, rows)[0] + biases
