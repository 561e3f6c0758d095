"""Conformal calibration: how far held-out rows' true targets lie from their predictions."""

import functools
from dataclasses import replace

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.duplicates import Merger
from jaxsmo.data.folds import Split, assign_stratified_folds
from jaxsmo.errors import InputError
from jaxsmo.model.intervals import compute_class_nonconformity
from jaxsmo.problems.formulations import Formulation
from jaxsmo.runtime.keys import make_generator
from jaxsmo.training.assembly import TrainedBatch
from jaxsmo.training.calibration import FOLD_COUNT, SUFFICIENT_ROW_COUNT, TOLERANCE
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.executor import Executor, Result
from jaxsmo.training.held_out import compute_row_scores
from jaxsmo.training.prepare import Prepared

MAX_STORED_COUNT = 4096  # of the nonconformities: more are summarised by so many quantiles


def calibrate_intervals(
    executor: Executor,
    prepared: Prepared,
    config: TrainingConfig,
    batches: list[TrainedBatch],
    counts: np.ndarray,
) -> np.ndarray:
    """(m, targets): equally likely nonconformities of held-out rows, in ascending order.

    `counts` are the rows' own weights. Each fold is solved from the `batches` of all the rows.
    """
    data, merger, counts = prepared.data, prepared.merger, counts * (prepared.data.weights > 0)
    svm, scores, rows = config.svm, [], np.zeros(0, int)
    for split in config.calibration_splits or _draw_splits(data, make_generator(config.key)):
        weights = merger.sum_values(data.weights * split.count_copies(len(counts)))
        solve = functools.partial(_solve_fold, executor, prepared, svm, weights)
        results = executor.map_jobs(solve, batches, prepared.is_threaded)
        executor.check_running()
        held = split.held[counts[split.held] > 0]
        scores.append(compute_row_scores(prepared, results, merger.merged_indices[held]))
        if len(rows := np.append(rows, held)) >= 2 * SUFFICIENT_ROW_COUNT:
            break
    values, y = np.concatenate(scores), data.y[rows].reshape(len(rows), -1)
    if svm.task == "regression":
        values = abs(values - y)
    else:
        by_class = compute_class_nonconformity(values, prepared.split.scheme)
        values = np.take_along_axis(by_class, y, axis=1)
    # With uneven weights, the rows count for fewer.
    size = counts[rows].sum() ** 2 / (counts[rows] ** 2).sum()
    levels = (np.arange(size := min(round(size), MAX_STORED_COUNT)) + 0.5) / size
    return np.quantile(values, levels, 0, weights=counts[rows], method="inverted_cdf")


def _draw_splits(data: Dataset, random: np.random.Generator) -> list[Split]:
    """Stratified folds. Equal rows share one, as a row that was trained on has a smaller error."""
    merger = Merger.from_dataset(data)
    if (count := len(merger.representatives)) < 2:
        raise InputError("intervals=True needs at least two different rows")
    folds = assign_stratified_folds(
        data.y[merger.representatives], np.ones(count), FOLD_COUNT, random
    )
    folds = np.append(folds, -1)[merger.merged_indices]
    return [Split(np.flatnonzero(folds == fold)) for fold in range(min(count, FOLD_COUNT))]


def _solve_fold(
    executor: Executor,
    prepared: Prepared,
    svm: Formulation,
    weights: np.ndarray,
    trained: TrainedBatch,
) -> tuple[np.ndarray, Result]:
    """Some machines and their result, for the merged rows with these weights."""
    batch, full = prepared.build_batch(svm, trained.machines, weights), trained.result
    if full.warm_start.scores is not None and batch.solver.exact:
        errors = full.scores - batch.samples.y if svm.task == "regression" else full.scores
        spread = min(np.median(abs(errors[batch.samples.weights > 0])), 1)
        solver = replace(batch.solver, tol=max(batch.solver.tol, TOLERANCE * spread))
        batch = batch._replace(solver=solver, warm_start=full.warm_start)
    return trained.machines, executor.solve_batch(batch)
