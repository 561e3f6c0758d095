"""The kernel estimators."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin

from jaxsmo.problems import formulations
from jaxsmo.sklearn.base import KernelClassifier, KernelRegressor, KernelSVM


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class SVC(KernelClassifier):
    """C-support vector classification, as `sklearn.svm.SVC`.

    Example:
        >>> SVC(C=10).fit(X, y).predict(X[:2]).tolist()
        [1, -1]
    """

    C: float = 1.0

    _formulation = formulations.CSVC


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class NuSVC(KernelClassifier):
    """Nu-support vector classification, as `sklearn.svm.NuSVC`.

    Example:
        >>> NuSVC(nu=0.3).fit(X, y).predict(X[:2]).tolist()
        [1, -1]
    """

    nu: float = 0.5

    _formulation = formulations.NuSVC


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class SVR(KernelRegressor):
    """Epsilon-support vector regression, as `sklearn.svm.SVR`.

    Example:
        >>> SVR(C=10).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.95
        True
    """

    C: float = 1.0
    epsilon: float = 0.1

    _formulation = formulations.SVR


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class NuSVR(KernelRegressor):
    """Nu-support vector regression, as `sklearn.svm.NuSVR`.

    Example:
        >>> NuSVR(C=10).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.95
        True
    """

    C: float = 1.0
    nu: float = 0.5

    _formulation = formulations.NuSVR


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, KernelSVM):
    """Novelty detection, as `sklearn.svm.OneClassSVM`.

    Example:
        >>> OneClassSVM(nu=0.1).fit(X).predict(X[:1] + 100).tolist()
        [-1]
    """

    nu: float = 0.5

    _formulation = formulations.OneClass

    def decision_function(self, X: Any) -> np.ndarray:
        """Positive for inliers, and negative for outliers."""
        return self._compute_scores(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """`decision_function` without its offset."""
        return self._compute_scores(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """+1 for inliers, and −1 for outliers."""
        X = self._validate_rows(X)
        return self.model_.predict(X)

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.offset_ = -self.intercept_
