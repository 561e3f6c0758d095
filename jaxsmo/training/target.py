"""A regression's target, standardised for the solver. The model is put back in its own units."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from jaxsmo.data.dataset import Dataset
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.formulations import SVR, Formulation


class TargetUnits(NamedTuple):
    """The solver sees (y − mean) / spread. C applies to that, but epsilon is in y's units."""

    mean: Any = 0.0  # with several targets, each has its own
    spread: Any = 1.0

    @classmethod
    def fit(cls, data: Dataset, svm: Formulation, scale: str) -> Self:
        """From the rows of positive weight. Only `scale="numeric"` changes the target."""
        if svm.task != "regression" or scale != "numeric":
            return cls()
        mean = np.average(data.y, 0, data.weights)
        variance = np.average((data.y - mean) ** 2, 0, data.weights)
        varies = (np.ptp(data.y[data.weights > 0], axis=0) > 0) & (variance > 0)
        return cls(mean, np.where(varies, variance**0.5, 1)[()])

    @property
    def is_identity(self) -> bool:
        """Whether the solver sees the targets as they are."""
        return not np.any(self.mean) and bool(np.all(self.spread == 1))

    def standardise_data(self, data: Dataset) -> Dataset:
        """The data as the solver sees it."""
        if self.is_identity:
            return data
        return dataclasses.replace(data, y=(data.y - self.mean) / self.spread)

    def standardise_svm(self, svm: Any) -> Formulation:
        """The formulation as the solver sees it. An epsilon of None is the default, to it."""
        if not isinstance(svm, SVR):
            return svm.fill_defaults()
        epsilon: Any = None if svm.epsilon is None else svm.epsilon / self.spread
        return dataclasses.replace(svm, epsilon=epsilon).fill_defaults()

    def standardise_coefs(self, coefs: np.ndarray) -> np.ndarray:
        """A model's coefficients, as the solver sees them."""
        return coefs / np.reshape(self.spread, (-1, 1))

    def restore_model(self, model: FittedModel) -> FittedModel:
        """The solver's model, predicting in the targets' units."""
        if self.is_identity:
            return model
        svm, spreads = model.svm, np.atleast_1d(self.spread)
        if isinstance(svm, SVR):  # rounded, so that an epsilon that was given comes back as it was
            epsilons = {float(f"{each:.14g}") for each in svm.epsilon * spreads}
            epsilon: Any = epsilons.pop() if len(epsilons) == 1 else None  # each target's default
            svm = dataclasses.replace(svm, epsilon=epsilon)
        nonconformities = model.nonconformities
        return dataclasses.replace(
            model,
            svm=svm,
            coefs=model.coefs * spreads[:, None],
            biases=self.restore_values(model.biases),
            nonconformities=None if nonconformities is None else nonconformities * spreads,
            target_scale=tuple(spreads.tolist()) if len(spreads) > 1 else float(self.spread),
        )

    def restore_values(self, scores: np.ndarray) -> np.ndarray:
        """The solver's scores, in the targets' units."""
        return np.asarray(scores, float) * self.spread + self.mean
