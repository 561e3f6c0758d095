"""Several classes from binary machines, in NumPy or JAX.

One-vs-one has a machine for each pair (a, b) with a < b, which scores positive for b. Two classes
are its smallest case. Its coefficients have LIBSVM's layout, (k − 1, n): a vector of class c keeps
its coefficient against class o in row o if o < c, else in row o − 1.

One-vs-rest and multilabel have a machine, and a row of coefficients, for each class. A
multi-output regression has those for each target.
"""

import functools
import math
from typing import Any, Literal

import numpy as np

from jaxsmo.backend.array_ops import find_argmax, get_namespace
from jaxsmo.errors import InputError

Scheme = Literal["ovo", "ovr", "multilabel", "multioutput"]


def select_scheme(multiclass: Any, class_count: int, is_multilabel: bool) -> Scheme:
    """How the classes are told apart, given the `multiclass` argument."""
    if multiclass not in ("ovo", "ovr"):
        raise InputError(f'multiclass must be "ovo" or "ovr", not {multiclass!r}')
    return "multilabel" if is_multilabel else multiclass if class_count > 2 else "ovo"


@functools.lru_cache(maxsize=4)
def list_pairs(classes: int) -> np.ndarray:
    """(pairs, 2): (0, 1), (0, 2), ..., (k − 2, k − 1)."""
    return np.stack(np.triu_indices(classes, 1), axis=1).astype(np.int32)


@functools.lru_cache(maxsize=4)
def get_pair_indices(classes: int) -> np.ndarray:
    """(k, k): the index of the pair of any two classes, in either order."""
    indices = np.zeros((classes, classes), np.int32)
    indices[np.triu_indices(classes, 1)] = np.arange(classes * (classes - 1) // 2)
    return indices + indices.T


def get_coef_row(class_index: Any, a: Any, b: Any) -> Any:
    """Where a vector of class `class_index` keeps its coefficient in the pair (a, b)."""
    return get_namespace(class_index, a).where(class_index == a, b - 1, a)


def sum_pairs(class_sums: Any) -> Any:
    """(pairs, ...) from (k, k − 1, ...): for each pair, the sum of its two classes' parts."""
    a, b = list_pairs(len(class_sums)).T
    return class_sums[a, b - 1] + class_sums[b, a]


def build_pairwise_scores(scores: Any) -> Any:
    """(m, k, k) from (m, pairs): each class's score against each other class."""
    classes = _count_classes(scores)
    signs = np.sign(np.subtract.outer(np.arange(classes), np.arange(classes)))
    return scores[:, get_pair_indices(classes)] * signs.astype(scores.dtype)[None]


def compute_class_scores(scores: Any, scheme: Scheme, by_confidence: bool = False) -> Any:
    """(m,) from a single machine's scores, and otherwise (m, k), greatest for the winner.

    With one-vs-one, a class has its votes plus its summed scores squeezed into ±1/3. A tied vote
    goes to the earliest class, as in LIBSVM, and that class's score is lifted to show it, unless
    ties are to go `by_confidence`.
    """
    if scores.shape[1] == 1:
        return scores[:, 0]
    if scheme != "ovo":
        return scores
    votes, confidence = _count_votes(scores >= 0), build_pairwise_scores(scores).sum(axis=2)
    ranking = votes.astype(scores.dtype) + confidence / (3 * (abs(confidence) + 1))
    if by_confidence:
        return ranking
    winner, leader = (each.argmax(axis=1)[:, None] for each in (votes, ranking))
    is_overruled = (get_namespace(scores).arange(votes.shape[1])[None] == winner) & (
        winner != leader
    )
    return ranking + is_overruled.astype(scores.dtype) * (2 / 3)


def predict_class_indices(scores: Any, scheme: Scheme, by_confidence: bool = False) -> Any:
    """Each row's class index, from the machines' scores; for multilabel, 0 or 1 for each."""
    if scheme == "ovo" and scores.shape[1] > 1 and not by_confidence:
        return _count_votes(scores >= 0).argmax(axis=1)
    ranking = compute_class_scores(scores, scheme, by_confidence)
    if ranking.ndim == 1 or scheme == "multilabel":
        return (ranking > 0).astype(int)
    return ranking.argmax(axis=1)


def rank_classes(scores: Any, scheme: Scheme) -> Any:
    """(m, k): each row's class indices from the best down. Of equals, the earlier comes first."""
    xp, ranking = get_namespace(scores), compute_class_scores(scores, scheme)
    ranking = xp.stack([-ranking, ranking], axis=1) if ranking.ndim == 1 else ranking
    return xp.argsort(-ranking, axis=1, stable=True)


def compute_decision_margin(scores: Any, scheme: Scheme) -> Any:
    """(m,): the error in every score that cannot change a row's `predict_class_indices`."""
    xp, min_magnitude = get_namespace(scores), abs(scores).min(axis=1)
    if scores.shape[1] == 1 or scheme == "multilabel":
        return min_magnitude
    if scheme == "ovr":
        best = xp.sort(scores, axis=1)
        return (best[:, -1] - best[:, -2]) / 2
    # A class that beats all the others wins, whatever the other pairs' scores are.
    classes, winner = (
        _count_classes(scores),
        find_argmax(_count_votes(scores >= 0), axis=1)[:, None],
    )
    winner_scores = xp.take_along_axis(
        scores, xp.asarray(get_pair_indices(classes))[winner[:, 0]], axis=1
    )
    signs = xp.sign(winner - np.arange(classes, dtype=np.int32)[None]).astype(scores.dtype)
    return xp.maximum(
        xp.where(signs == 0, np.inf, signs * winner_scores).min(axis=1), min_magnitude
    )


def _count_classes(by_pair: Any) -> int:
    return math.isqrt(2 * by_pair.shape[1]) + 1


def _count_votes(later_wins: Any) -> Any:
    """(m, k) from (m, pairs): how many pairs each class wins."""
    classes = _count_classes(later_wins)
    # Each class is once the later of its pairs, below the diagonal, and once the earlier, above it.
    wins = later_wins.T[get_pair_indices(classes)] == np.tri(classes, dtype=bool)[:, :, None]
    # The diagonal reads pair 0, so that is subtracted.
    return (wins.sum(axis=1, dtype=np.int16) - later_wins.T[:1].astype(np.int16)).T
