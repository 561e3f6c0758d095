"""Where a fold's solve starts: from the whole data's answer, or its own at the last C."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxsmo.problems.formulations import LINEAR_FORMULATIONS
from jaxsmo.problems.problem import Status, WarmStart
from jaxsmo.training.executor import Batch, Result

# If more than this fraction of the support vectors are at C, the whole solution grows with C.
MIN_CAPPED_FRACTION = 0.3
MIN_ROWS = 1000  # a solve of fewer takes about as long wherever it starts and stops
SLOW_STEPS_PER_ROW = 2  # about half of this many go to the last digit


class SolvedBatch(NamedTuple):
    """A finished batch, as a start for another."""

    batch: Batch
    result: Result

    @property
    def is_start(self) -> bool:
        """Whether it is an optimum, of a solver that can go on from one."""
        return self.batch.solver.exact and self.result.status == Status.CONVERGED

    def also_solves(self, batch: Batch) -> bool:
        """Whether `batch` differs only by a larger C, while C bounds no variable."""
        previous, current = self.batch.svm, batch.svm
        # Elsewhere C may be more than a bound: with a squared loss, every variable depends on it.
        if not (self.is_start and type(current) in LINEAR_FORMULATIONS) or current.squared:
            return False
        if dataclasses.replace(previous, C=current.cap) != current:  # type: ignore[call-arg]
            return False
        has_same_rows = (self.batch.samples.weights == batch.samples.weights).all()
        is_capped = self.result.capped_fractions.any()
        return bool(has_same_rows and current.cap > previous.cap and not is_capped)

    def get_warm_start(self, batch: Batch) -> WarmStart | None:
        """Variables at C will mostly be at the new C. If few are, β hardly depends on it."""
        if not self.is_start:
            return None
        growth = np.where(
            self.result.capped_fractions > MIN_CAPPED_FRACTION,
            batch.svm.cap / self.batch.svm.cap,
            1,
        )
        beta, coef, scores = ((part.T * growth).T for part in self.result.warm_start[:3])
        if batch.matrix is not self.batch.matrix:
            return WarmStart.from_coef(coef)
        return self.result.warm_start._replace(beta=beta, coef=coef, scores=scores)

    @property
    def was_slow(self) -> bool:
        """Whether the next, at a larger C, should use a looser tolerance."""
        row_count = np.count_nonzero(self.batch.samples.rows >= 0)
        return bool(
            row_count >= MIN_ROWS
            and self.result.machines.steps.sum() > SLOW_STEPS_PER_ROW * row_count
        )
