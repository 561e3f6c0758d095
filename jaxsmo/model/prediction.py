"""Scoring rows against a model's vectors, in the cheapest precision that is sure of each label.

This is the one path for both drivers. Rows are scored with a bound on the rounding error, and those
that it leaves uncertain are scored again by a more exact operator.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.backend.array_ops import apply_if, get_namespace, select_indices, set_at, take
from jaxsmo.backend.sharding import ONE_DEVICE, Shards
from jaxsmo.kernels.matrix import Operator
from jaxsmo.problems.multiclass import Scheme, compute_decision_margin, sum_pairs

# Twice the solver's factor on the errors' random walk, as these sums run in the kernel's dtype.
SAFETY = 8
# The most that an error's bound may be: a fraction of the score, or for classes a fraction of the
# margin. True errors are some thirty times smaller.
RELATIVE_ERROR, MARGIN_ERROR = 0.01, 0.02
RUN_LENGTH = 2048  # a class's sum has one sign, so its error grows with each such number of terms


class Expansion(NamedTuple):
    """A model's Σ coef K(vector, x) + bias, apart from the kernel and the vectors."""

    coefs: Any  # (k − 1, n) for one-vs-one with more than two classes, else (machines, n)
    classes: Any  # (n,) in the first case, else None
    biases: Any
    scheme: Scheme | None  # None for a regression
    shards: Shards = ONE_DEVICE

    def compute_sums(self, operator: Operator, targets: Any) -> tuple[Any, Any]:
        """(targets, machines): each Σ coef K. Also each target's greatest partial sum."""
        class_count = 1 if self.classes is None else len(self.coefs) + 1
        parts = operator.multiply_by_class(self.coefs, self.classes, class_count, targets)
        flat, xp = parts.reshape(class_count * len(self.coefs), -1), get_namespace(parts)
        sums, size = flat, xp.maximum(flat.max(axis=0), -flat.min(axis=0))
        if self.classes is not None:
            longest = xp.bincount(self.classes, **{} if xp is np else {"length": class_count}).max()
            sums = sum_pairs(parts)
            size = 2 * size * (1 + longest.astype(size.dtype) / RUN_LENGTH) ** 0.5
        return self.shards.sum(sums.T), self.shards.sum(size)

    def refine_scores(
        self,
        estimate: tuple[Any, Any],
        walk_lengths: Any,
        operators: Sequence[Callable[[], Operator]],
    ) -> Any:
        """The scores in float64, from `compute_sums` for every row.

        `walk_lengths` is each row's rounding error in units of epsilon. Each of the `operators` is
        built and used only for the rows that are still uncertain.
        """
        (sums, size), xp = estimate, get_namespace(*estimate)
        errors, sums = _bound_errors(size, walk_lengths), sums.astype(float)
        for build_operator in operators:
            is_uncertain = (
                self.shards.max(self._find_uncertain_rows(sums, errors).astype(np.int32)) > 0
            )
            if xp is np and not is_uncertain.any():
                break
            indices = select_indices(is_uncertain)
            exact, size = self.compute_sums(build_operator(), indices)
            sums = set_at(sums.T, indices, exact.T).T
            errors = set_at(errors, indices, _bound_errors(size, take(walk_lengths, indices)))
        return sums + self.biases[None]

    def _find_uncertain_rows(self, sums: Any, errors: Any) -> Any:
        """The rows whose label, or score to two digits, their `errors` may have changed."""
        xp, scores = get_namespace(sums), sums + self.biases[None]
        if self.scheme is None:
            return ~(errors <= RELATIVE_ERROR * xp.minimum(abs(sums), abs(scores)).min(axis=1))
        is_accurate = apply_if(
            (errors > MARGIN_ERROR).any(),
            lambda is_accurate: is_accurate | (errors <= RELATIVE_ERROR * abs(scores).min(axis=1)),
            errors <= MARGIN_ERROR,
        )
        return ~(
            is_accurate
            & (errors <= compute_decision_margin(scores, self.scheme))
            & xp.isfinite(errors)
        )


def _bound_errors(size: Any, walk_lengths: Any) -> Any:
    return SAFETY * float(np.finfo(size.dtype).eps) * (walk_lengths + size.astype(float))


def compute_walk_variance(coefs: Any, rounding: Any) -> Any:
    """The variance of the errors' random walk, given the vectors' `Kernel.estimate_rounding`."""
    largest = (coefs**2).max(axis=0)
    return get_namespace(coefs).where(largest > 0, largest * rounding, 0).sum()
