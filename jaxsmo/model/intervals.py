"""Conformal prediction, from the stored nonconformities of held-out rows."""

import math
from typing import Any

import numpy as np

from jaxsmo.errors import InputError
from jaxsmo.problems.multiclass import Scheme, build_pairwise_scores, predict_class_indices
from jaxsmo.problems.parameters import Range

COVERAGE = Range("a fraction above 0 and below 1", lambda value: 0 < value < 1)


def compute_class_nonconformity(scores: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(m, k) from (m, machines): by how much each class loses to its strongest rival."""
    if scheme == "ovo":
        pairwise = build_pairwise_scores(scores)
        return -pairwise.min(axis=2, where=~np.eye(pairwise.shape[1], dtype=bool), initial=np.inf)
    second, best = np.sort(scores, axis=1)[:, -2:].T[:, :, None]
    return np.where(scores == best, second, best) - scores


def get_nonconformity_limit(nonconformities: np.ndarray | None, coverage: Any) -> np.ndarray:
    """(targets,): the nonconformity that a new row stays within, with probability `coverage`."""
    if nonconformities is None:
        raise InputError(
            "the model has no intervals: fit it to the end with intervals=True (--intervals)"
        )
    COVERAGE.check("coverage", coverage)
    count = len(nonconformities)
    if (rank := math.ceil((count + 1) * coverage - 1e-9)) > count:
        raise InputError(
            f"coverage={coverage:g} is too high for a model that was calibrated on {count:,} rows: "
            f"the most is {math.floor(1e4 * count / (count + 1)) / 1e4:g}"
        )
    return nonconformities[max(rank, 1) - 1]


def find_plausible_classes(scores: Any, scheme: Scheme, cut: float, limit: Any) -> np.ndarray:
    """(m, k): the classes within the `limit`, and always the predicted one."""
    is_plausible = compute_class_nonconformity(scores, scheme) <= limit
    is_plausible[np.arange(len(scores)), predict_class_indices(scores - cut, scheme)] = True
    return is_plausible
