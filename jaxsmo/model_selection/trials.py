"""Trying grids of settings on the folds, and extending a range that ends in the best."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.folds import Split
from jaxsmo.errors import InputError
from jaxsmo.model.diagnoses import DIAGNOSES
from jaxsmo.model.evaluation import LOWER_IS_BETTER
from jaxsmo.model_selection.criterion import HeldOut
from jaxsmo.model_selection.cross_validation import CrossValidation, Outcome
from jaxsmo.model_selection.grid import Grid
from jaxsmo.model_selection.results import Trial, rank_trials
from jaxsmo.problems.formulations import Formulation
from jaxsmo.problems.problem import Status
from jaxsmo.runtime.keys import get_key_data
from jaxsmo.runtime.monitor import Monitor
from jaxsmo.runtime.progress import ProgressBar
from jaxsmo.runtime.threads import get_thread_count
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.executor import Executor
from jaxsmo.training.prepare import select_solver

# For each setting: 256 times further. A score that still rises there is noise, and solves at
# such a C are slow.
MAX_EXTENSION_COUNT = 4


@dataclasses.dataclass
class Experiment:
    """What every trial of a search shares."""

    data: Dataset
    splits: list[Split]
    criterion: Any  # a `Criterion`; `score_held_out` needs none
    key: Any
    devices: list[Any]
    progress: bool
    is_interrupted: bool = False  # by Ctrl-C

    def search(self, grids: list[Grid]) -> tuple[list[Trial], list[Grid]]:
        """The trials, best first, and the grids as they have been extended."""
        by_scale = {grid.config.scale: grid for grid in grids}
        extended: list[str] = []
        trials = self._rank([trial for grid in grids for trial in self._run_trials(grid)])
        while not self.is_interrupted and not np.isnan((best := trials[0]).score):
            grid = by_scale[best.scale]
            names = (name for name in grid.defaults if extended.count(name) < MAX_EXTENSION_COUNT)
            is_tied = self._is_tied(trials)
            # While all settings tie, each range grows at its two ends in turn.
            ends = {
                name: grid.defaults[name][extended.count(name) % 2 - 1]
                if is_tied
                else best.settings.get(name)
                for name in names
            }
            steps = {name: grid.extend(name, end) for name, end in ends.items()}
            name, step = next(((name, step) for name, step in steps.items() if step), ("", None))
            if step is None:
                break
            extension, by_scale[best.scale] = step
            extended.append(name)
            try:
                trials = self._rank(
                    [*trials, *self._run_trials(extension)]
                )  # the earlier wins a tie
            except KeyboardInterrupt:  # before its first solve began
                self.is_interrupted = True
        return trials, list(by_scale.values())

    def score_held_out(self, config: TrainingConfig) -> list[HeldOut]:
        """One setting's scores of each fold's held-out rows."""
        (by_fold,) = dataclasses.replace(self, criterion=None)._cross_validate(
            [config.svm], [config]
        )
        if not all(by_fold):
            raise KeyboardInterrupt
        for fold, (outcome,) in enumerate(by_fold):
            if not outcome.held:
                raise InputError(f"fold {fold + 1} gives no model: {DIAGNOSES[outcome.status]}")
        return [outcome.held for (outcome,) in by_fold if outcome.held]

    def _is_tied(self, trials: list[Trial]) -> bool:
        """Whether all trials have one score, and it is not the best possible."""
        scores = {round(trial.score, 12) for trial in trials}
        return len(scores) == 1 and scores != {0 if self.criterion.metric in LOWER_IS_BETTER else 1}

    def _rank(self, trials: list[Trial]) -> list[Trial]:
        return rank_trials(trials, self.criterion.metric)

    def _run_trials(self, grid: Grid) -> Iterator[Trial]:
        """The settings that have ended on every fold, from small C to large."""
        if self.is_interrupted:
            return
        svms, configs = grid.svms, grid.configs
        outcomes = self._cross_validate(svms, configs)
        for index, svm in enumerate(svms):
            for config, by_fold in zip(configs, outcomes, strict=True):
                if all(index < len(finished) for finished in by_fold):
                    yield self._build_trial(svm, config, [finished[index] for finished in by_fold])

    def _build_trial(
        self, svm: Formulation, config: TrainingConfig, outcomes: list[Outcome]
    ) -> Trial:
        scores, threshold = tuple(outcome.score for outcome in outcomes), None
        held = [outcome.held for outcome in outcomes if outcome.held]
        if len(held) == len(outcomes):
            scores, threshold = self.criterion.score_folds(held)
        is_converged = max(outcome.status for outcome in outcomes) <= Status.FINISHED
        return Trial(
            svm, config.kernel, scores, is_converged, config.scale, config.class_weight, threshold
        )

    def _cross_validate(
        self, svms: list[Formulation], configs: list[TrainingConfig]
    ) -> list[list[list[Outcome]]]:
        """By config and by fold, the outcome of each formulation that was finished."""
        data, fold_count = self.data, len(self.splits)
        solver = select_solver(configs[0], data, len(data.y))
        executor = Executor(get_key_data(self.key), monitor := Monitor())
        # The folds under way may each hold a matrix.
        memory = (configs[0].solver or solver).budget // max(get_thread_count(), 2)
        # Each job removes its own entry, so that a kernel's matrix is freed after its last fold.
        validations = (
            CrossValidation(data, self.splits, self.criterion, svms, config, executor, memory)
            for config in configs
        )
        jobs = dict(enumerate(each for each in validations for _ in range(fold_count)))

        def run_job(index: int) -> list[Outcome]:
            if monitor.should_stop():
                return []
            device = self.devices[index % len(self.devices)]
            report_gap = functools.partial(bar.report_gap, index)
            outcomes = jobs.pop(index).validate_fold(index % fold_count, device, report_gap)
            bar.update(index, 1)
            return outcomes

        with monitor, ProgressBar(count := len(jobs), self.progress) as bar:
            by_job = [outcomes or [] for outcomes in executor.map_jobs(run_job, range(count), True)]
        self.is_interrupted = monitor.is_interrupted
        return [by_job[start : start + fold_count] for start in range(0, count, fold_count)]
