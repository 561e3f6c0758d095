"""Class probabilities from the machines' scores, in NumPy or JAX."""

from typing import Any

import numpy as np

from jaxsmo.backend.array_ops import get_namespace
from jaxsmo.problems.multiclass import Scheme, build_pairwise_scores

MIN_PROBABILITY = 1e-7  # no machine's probability is nearer than this to 0 or 1, as in LIBSVM


def compute_probabilities(scores: Any, platt: Any, scheme: Scheme) -> Any:
    """(m, k) from scores (m, machines) and each machine's sigmoid, as a slope and an offset."""
    xp, logits = get_namespace(scores, platt), scores * platt[None, :, 0] + platt[None, :, 1]
    logits = build_pairwise_scores(logits) if scheme == "ovo" else logits
    p = xp.clip(0.5 + 0.5 * xp.tanh(logits / 2), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    if scheme == "multilabel":
        return p
    if scheme == "ovo":
        p = _couple_pairs(xp, p)
    return p / p.sum(axis=1, keepdims=True)


def _couple_pairs(xp: Any, wins: Any) -> Any:
    """The p that best fits wins[a, b] = p[a] / (p[a] + p[b]): Wu, Lin and Weng (2004), method 2."""
    eye = np.eye(wins.shape[1], dtype=wins.dtype)[None]
    wins = wins * (1 - eye)
    Q = eye * (wins**2).sum(axis=1)[:, None] - wins * wins.mT
    # Minimise pᵀQp with Σp = 1. Adding (Σp)² moves no minimum, and makes Q invertible.
    return xp.clip(
        xp.linalg.solve(Q + 1, xp.ones_like(Q[..., :1]))[..., 0], MIN_PROBABILITY**2, None
    )
