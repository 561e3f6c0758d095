"""What `tune` finds."""

import dataclasses
from typing import Any

import numpy as np

from jaxsmo.data.dataset import ClassWeight
from jaxsmo.kernels.base import Kernel
from jaxsmo.model.evaluation import LOWER_IS_BETTER
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.formulations import VARIATION_FIELDS, Formulation


@dataclasses.dataclass(frozen=True)
class Trial:
    """One setting's score on each fold: NaN where it gave no model.

    Example:
        >>> trial = jaxsmo.tune(X, y, {"C": [1], "gamma": [0.5]}, folds=3).best
        >>> trial.settings, len(trial.scores)
        ({'C': 1.0, 'gamma': 0.5}, 3)
    """

    svm: Formulation
    kernel: Kernel
    scores: tuple[float, ...]
    converged: bool
    scale: str = "none"
    class_weight: ClassWeight = None
    threshold: float | None = None  # the best for the held-out scores, if one was asked for

    @property
    def score(self) -> float:
        """The mean over the folds."""
        return float(np.mean(self.scores))

    @property
    def config_fields(self) -> dict[str, Any]:
        """The arguments of `fit` that train this setting."""
        return {name: vars(self)[name] for name in ("svm", "kernel", "scale", "class_weight")}

    @property
    def settings(self) -> dict[str, Any]:
        """The fields of the formulation and the kernel that are set."""
        numbers = {k: v for k, v in vars(self.svm).items() if k not in VARIATION_FIELDS}
        fields = numbers | vars(self.kernel)
        return {name: value for name, value in fields.items() if value is not None}


@dataclasses.dataclass(frozen=True)
class Search:
    """The finished trials, best first, and the best setting's model of all the rows.

    Example:
        >>> search = jaxsmo.tune(X, y, {"C": [0.001, 10], "gamma": [0.5]})
        >>> search.best.svm.C, search.edges
        (10.0, ['C'])
    """

    metric: str
    trials: list[Trial] = dataclasses.field(repr=False)
    axes: dict[str, list[Any]]  # the values tried for each setting that varies
    folds: np.ndarray = dataclasses.field(repr=False)  # each row's fold; −1 if none holds it out
    model: FittedModel | None = None
    nested_scores: tuple[float, ...] | None = None  # of the whole search, on each outer fold

    @property
    def nested_score(self) -> float | None:
        """The mean of `nested_scores`. Unlike the best trial's score, it is not optimistic."""
        return None if self.nested_scores is None else float(np.mean(self.nested_scores))

    @property
    def best(self) -> Trial:
        """The best trial; among equals in the first grid, that of the smallest C."""
        return self.trials[0]

    @property
    def edges(self) -> list[str]:
        """The settings whose best value is the least or greatest tried."""
        best = self.best.settings
        ends = {name: (values[0], values[-1]) for name, values in self.axes.items()}
        return [name for name in ends if best.get(name) in ends[name]]


def rank_trials(trials: list[Trial], metric: Any) -> list[Trial]:
    """Best first, equals in the order given, and last those without a score."""
    sign = 1 if metric in LOWER_IS_BETTER else -1
    return sorted(
        trials, key=lambda trial: np.nan_to_num(sign * round(trial.score, 12), nan=np.inf)
    )
