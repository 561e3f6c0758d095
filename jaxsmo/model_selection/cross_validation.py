"""One kernel's cross-validation: each formulation on each fold, from the nearest answer so far."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.folds import Split
from jaxsmo.errors import InputError
from jaxsmo.model_selection.criterion import Criterion, HeldOut
from jaxsmo.model_selection.starts import MIN_ROWS, SolvedBatch
from jaxsmo.problems.formulations import Formulation
from jaxsmo.problems.problem import Status
from jaxsmo.runtime.threads import SharedResults
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.executor import Executor, Result, Stopped
from jaxsmo.training.held_out import compute_row_scores
from jaxsmo.training.prepare import FoldResources, Prepared, prepare, split_classes
from jaxsmo.training.target import TargetUnits
from jaxsmo.training.validation import check_feasible

# After a slow solve, a classifier's folds do without the last digit: it changes hardly any label.
TOLERANCE_FACTOR = 10

Starts = dict[Any, SolvedBatch]  # by the batch's machines, and the classes that they are of
ReportGap = Callable[[tuple[float, float], Any, float], None]  # a span of the job, tol and the gap


class Outcome(NamedTuple):
    """How one formulation did on one fold."""

    status: Status
    score: float = np.nan  # if there is no model
    held: HeldOut | None = None  # kept only if the criterion needs all folds


@dataclasses.dataclass
class CrossValidation:
    """Each fold is prepared as `fit` would prepare its rows."""

    data: Dataset
    splits: Sequence[Split]
    criterion: Criterion | None  # without one, each outcome has the held-out scores
    svms: Sequence[Formulation]
    config: TrainingConfig
    executor: Executor
    memory: int  # for one stored kernel matrix

    def __post_init__(self) -> None:
        self._resources = FoldResources(self.data, len(self.splits), len(self.svms), self.memory)
        self._results = SharedResults()

    def validate_fold(self, fold: int, device: Any, report_gap: ReportGap) -> list[Outcome]:
        """The outcome of each formulation in turn, for as long as the work may go on."""
        training = self.data.select_fold(self.splits[fold].count_copies(len(self.data.y)))
        try:
            training.apply_class_weights(self.config.class_weight)
        except InputError:  # it is left with one class
            return [Outcome(Status.INVALID)] * len(self.svms)
        units, prepared = self._prepare(training, device)
        outcomes: list[Outcome] = []
        starts = dict(self._results.get("whole", lambda: self._solve_all_rows(device)))
        with contextlib.suppress(Stopped):
            for index, svm in enumerate(map(units.standardise_svm, self.svms)):
                try:
                    check_feasible(svm, prepared.split, prepared.data.classes, prepared.counts)
                except InputError:
                    outcomes.append(Outcome(Status.INVALID))
                    continue
                span = index / len(self.svms), (index + 1) / len(self.svms)
                results = self._solve(
                    prepared, svm, starts, functools.partial(report_gap, span, prepared.solver.tol)
                )
                outcome = self._score(fold, units, prepared, results)
                if outcome.status == Status.INTERRUPTED:
                    break
                outcomes.append(outcome)
        return outcomes

    def _solve_all_rows(self, device: Any) -> Starts:
        """The first formulation solved on all the rows, as the start for every fold.

        At each later C, that would cost more than it saves over a fold's own last answer.
        """
        starts: Starts = {}
        # With missing values or text, each fold encodes and merges its own rows.
        if (
            not self.data.encode_fold
            and split_classes(self.data, self.config.multiclass).row_counts.max() >= MIN_ROWS
        ):
            with contextlib.suppress(Stopped, InputError):
                units, prepared = self._prepare(self.data, device)
                svm = units.standardise_svm(self.svms[0])
                check_feasible(svm, prepared.split, prepared.data.classes, prepared.counts)
                if prepared.solver.exact:
                    self._solve(prepared, svm, starts, None)
        return starts

    def _prepare(self, training: Dataset, device: Any) -> tuple[TargetUnits, Prepared]:
        resources = self._resources
        if training.encode_fold:  # the fold's features are its own
            all_rows = dataclasses.replace(self.data, X=training.X)
            resources = FoldResources(all_rows, 1, resources.solve_count, resources.memory)
        units = TargetUnits.fit(training, self.config.svm, self.config.scale)
        return units, prepare(units.standardise_data(training), self.config, [device], resources)

    def _solve(
        self, prepared: Prepared, svm: Formulation, starts: Starts, report_gap: Any
    ) -> list[tuple[np.ndarray, Result]]:
        """One formulation's machines and results, which replace those in `starts`."""
        classes = None if prepared.data.classes is None else tuple(prepared.data.classes)
        may_loosen, results = self.config.solver is None and svm.task == "classification", []
        for machines in prepared.machine_batches:
            batch, key = prepared.build_batch(svm, machines), (machines.tobytes(), classes)
            previous, tol = starts.get(key), prepared.solver.tol
            if may_loosen and previous and (previous.was_slow or previous.batch.solver.tol > tol):
                batch = batch._replace(
                    solver=dataclasses.replace(batch.solver, tol=TOLERANCE_FACTOR * tol)
                )
            if previous and previous.also_solves(batch):
                result = previous.result
            else:
                warm_start = previous.get_warm_start(batch) if previous else None
                result = self.executor.solve_batch(
                    batch._replace(warm_start=warm_start), report_gap
                )
            starts[key] = SolvedBatch(batch, result)
            results.append((machines, result))
        return results

    def _score(
        self,
        fold: int,
        units: TargetUnits,
        prepared: Prepared,
        results: list[tuple[np.ndarray, Result]],
    ) -> Outcome:
        status = max(result.status for _, result in results)
        if status == Status.INTERRUPTED or status >= Status.OVERFLOW:
            return Outcome(status)
        rows = self.splits[fold].held
        scores = units.restore_values(
            compute_row_scores(prepared, results, prepared.merger.merged_indices[rows])
        )
        held = HeldOut(rows, scores, prepared.data.classes)
        if not self.criterion or self.criterion.needs_all_folds:
            return Outcome(status, held=held)
        return Outcome(status, self.criterion.score_fold(held))
