"""Platt scaling: a sigmoid from a machine's score to a probability, fitted on held-out scores.

The sigmoid is fitted to the classes as often as they really occur: a row counts for its own weight,
and class weights, which only steer the boundary, do not count. A batch of machines is calibrated
together, along the first axis.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxsmo.data.folds import assign_stratified_folds
from jaxsmo.training.executor import Batch, Executor, Result

FOLD_COUNT = 5
SUFFICIENT_ROW_COUNT = 500  # held-out scores of each class, beyond which further folds add little
# A held-out score need only be right to this fraction of the scores' spread, or of the margin
# if that is less: the sigmoid averages hundreds of them.
TOLERANCE = 0.05
MAX_NEWTON_STEPS = 100


def calibrate(
    executor: Executor,
    batch: Batch,
    full_result: Result,
    counts: np.ndarray,
    random: np.random.Generator,
    fractions: np.ndarray | None = None,
) -> np.ndarray:
    """(b, 2): each machine's sigmoid, as slope and offset, given the rows' own weights, `counts`.

    Each fold is solved from `full_result`, the solution for all the rows. Unless the `fractions`
    (folds, b, n) of the rows that each holds out are given, they are drawn.
    """
    samples, solver = batch.samples, batch.solver
    is_positive, is_present = samples.y > 0, samples.weights > 0
    if solver.exact:
        spread = min(np.std(full_result.scores, axis=1, where=is_present).min(), 1)
        batch = batch._replace(solver=replace(solver, tol=max(solver.tol, TOLERANCE * spread)))
    counts, sides = counts * is_present, np.stack([~is_positive, is_positive]) & is_present
    if fractions is None:
        fractions = _assign_held_out_fractions(sides, counts, random)
    scores = []
    for fraction in fractions:
        scores.append(_score_fold(executor, batch, full_result, fraction))
        scored = fractions[: len(scores)].sum(axis=0)
        if (scored * sides).sum(axis=-1).min() >= SUFFICIENT_ROW_COUNT:
            break
    # The scored rows are weighted up to their whole classes.
    totals, scored_totals = (
        (each * sides).sum(-1, keepdims=True) for each in (counts, counts * scored)
    )
    factors = (sides * totals / np.maximum(scored_totals, 1e-300)).sum(axis=0)
    weights = np.concatenate(fractions[: len(scores)] * (counts * factors), axis=1)
    order = np.argsort(weights == 0, kind="stable")[:, : np.count_nonzero(weights, axis=1).max()]
    columns = np.concatenate(scores, axis=1), np.tile(is_positive, len(scores)), weights
    return fit_sigmoids(*(np.take_along_axis(each, order, axis=1) for each in columns))


def _assign_held_out_fractions(
    sides: np.ndarray, counts: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """(folds, b, n): the fraction of each row that each fold holds out, given the two classes.

    A row that recurs will recur among new rows too, so its copies go to different folds. The median
    of its class counts as one copy, and so do weights that are not whole numbers.
    """
    ordered = np.sort(np.where(sides, counts, np.inf))
    size = sides.sum(axis=-1, keepdims=True)
    medians = np.take_along_axis(ordered, np.concatenate([size - 1, size], -1) // 2, -1).mean(-1)
    copies = np.maximum(counts // np.where(sides[1], medians[1, :, None], medians[0, :, None]), 1)
    copies = np.where((counts % 1 == 0).all(axis=1, keepdims=True), copies, 1)
    strata = 2 * np.arange(len(counts))[:, None] + sides[1]
    folds = assign_stratified_folds(strata.ravel(), counts.ravel(), FOLD_COUNT, random)
    offsets = (np.arange(FOLD_COUNT)[:, None, None] - folds.reshape(counts.shape)) % FOLD_COUNT
    return (counts > 0) * (copies // FOLD_COUNT + (offsets < copies % FOLD_COUNT)) / copies


def _score_fold(
    executor: Executor, batch: Batch, full_result: Result, held_fractions: np.ndarray
) -> np.ndarray:
    """(b, n): each row's score, once the `held_fractions` are left out."""
    samples, full_scores = batch.samples, full_result.scores
    weights = samples.weights * (1 - held_fractions)
    # A class of one row keeps its score from `full_result`.
    is_solvable = (np.minimum(*samples._replace(weights=weights).sum_class_weights()) > 0)[:, None]
    if not (is_solvable * held_fractions).any():
        return full_scores
    samples = samples._replace(weights=np.where(is_solvable, weights, samples.weights))
    batch = batch._replace(samples=samples, warm_start=full_result.warm_start)
    scores = executor.solve_batch(batch).scores
    # With every multiplier at a small C, the bias may lie anywhere in a range that is wider than
    # the scores' spread. Such a shift says nothing about the held-out rows, so it is removed.
    over_training: Any = {"axis": 1, "where": samples.weights > 0, "keepdims": True}
    shift = np.mean(scores - full_scores, **over_training)
    scores = scores - np.where(abs(shift) > np.std(full_scores, **over_training), shift, 0)
    return np.where(np.isfinite(scores), scores, full_scores)


def fit_sigmoids(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(b, 2): for each row of `scores`, (a > 0, b) in P(positive) = 1 / (1 + exp(−a score − b)).

    Newton's method on Platt's smoothed targets, as in Lin, Lin and Weng (2007).
    """
    over_scores: Any = {"axis": 1, "where": weights > 0, "keepdims": True}
    # Tiny weights are no reason to trust the prior more.
    weights = weights / np.minimum(weights.mean(**over_scores), 1)
    negatives, positives = (
        (weights * s).sum(1, keepdims=True) for s in (~is_positive, is_positive)
    )
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    # A small C leaves the scores close together, far from zero.
    mean, spread = scores.mean(**over_scores), np.maximum(scores.std(**over_scores), 1e-12)
    design = (
        np.stack([(scores - mean) / spread, np.ones_like(scores)], axis=1) * (weights > 0)[:, None]
    )

    def compute_loss(parameters: np.ndarray) -> np.ndarray:
        logits = np.vecmat(parameters, design)
        return np.vecdot(weights, np.logaddexp(0, logits) - targets * logits)

    prior = np.hstack([1e-3 * np.minimum(spread, 1), np.log((positives + 1) / (negatives + 1))])
    parameters, loss = prior, compute_loss(prior)
    for _ in range(MAX_NEWTON_STEPS):
        p = 0.5 + 0.5 * np.tanh(np.vecmat(parameters, design) / 2)
        gradient = np.matvec(design, weights * (p - targets))
        hessian = design * (weights * p * (1 - p))[:, None] @ design.mT + 1e-9 * np.eye(2)
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        step[~(np.vecdot(gradient, step) >= 1e-10 * weights.sum(axis=1))] = 0
        if not step.any():
            break
        while (is_worse := (new_loss := compute_loss(parameters - step)) > loss).any():
            step[is_worse] /= 2
        parameters, loss = parameters - step, new_loss
    slope, offset = np.hsplit(np.where(parameters[:, :1] > prior[:, :1], parameters, prior), 2)
    return np.hstack([slope / spread, offset - slope * mean / spread])
