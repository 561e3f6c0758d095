"""The linear estimators: subclasses of scikit-learn's that override `fit`.

They inherit their parameters, and prediction from `coef_` and `intercept_`.
"""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from jaxsmo.data.dataset import Dataset
from jaxsmo.data.examples import Examples
from jaxsmo.data.matrices import densify
from jaxsmo.errors import InputError
from jaxsmo.kernels.standard import Linear
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.weights import build_weight_fields
from jaxsmo.problems.formulations import CSVC, SVR
from jaxsmo.sklearn.base import as_class_labels
from jaxsmo.solvers.auto import Auto
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.fit import fit_examples

SATURATED_SCORE = 1e30  # exceeds any trained machine's score, and is finite in float32


class LinearSVC(svm.LinearSVC):
    """Linear classification, one class against the rest, as `sklearn.svm.LinearSVC`.

    Args:
        penalty: "l2", or "l1" for sparse weights.
        multi_class: only "ovr".
        dual: it is ignored, as is `random_state`. The other parameters are scikit-learn's.

    Example:
        >>> LinearSVC(C=10).fit(X, y).coef_.shape
        (1, 4)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on X and y, counting a row of weight k as k copies of it."""
        X, y = _validate_data(self, X, y)
        if self.multi_class != "ovr":
            raise InputError(f'multi_class="{self.multi_class}" is not supported; it must be "ovr"')
        y = as_class_labels(y)
        data = Dataset.from_matrix(X, y, sample_weight, "classification")
        self.classes_ = np.asarray(data.classes)
        class_weights = data.get_class_weights(self.class_weight)
        if len(class_weights) == 2 or (class_weights == 1).all():
            tasks = [(y, data.weights * class_weights[data.y])]
        else:  # LIBLINEAR weights a class only in its own machine, and not among the rest
            memberships = (data.y == index for index in range(len(class_weights)))
            tasks = [
                (is_member, data.weights * np.where(is_member, factor, 1))
                for is_member, factor in zip(memberships, class_weights, strict=True)
            ]
        self.coef_, biases = _solve_tasks(self, X, tasks, CSVC, penalty=self.penalty)
        self.intercept_ = biases if self.fit_intercept else 0.0
        return self


class LinearSVR(svm.LinearSVR):
    """Linear regression with an epsilon-insensitive loss, as `sklearn.svm.LinearSVR`.

    Args:
        dual: it is ignored, as is `random_state`. The other parameters are scikit-learn's.

    Example:
        >>> LinearSVR().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
        True
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on X and y, counting a row of weight k as k copies of it."""
        X, y = _validate_data(self, X, y)
        (self.coef_,), biases = _solve_tasks(
            self, X, [(y, sample_weight)], SVR, epsilon=self.epsilon
        )
        self.intercept_ = biases if self.fit_intercept else 0.0
        return self


def _validate_data(estimator: Any, X: Any, y: Any) -> Any:
    estimator._validate_params()
    return validate_data(estimator, X, y, accept_sparse="csr", dtype=(np.float64, np.float32))


def _fit_machines(X: Any, y: Any, weights: Any, config: TrainingConfig) -> FittedModel:
    """`fit`; if one class has zero total weight, a constant machine that predicts the other."""
    if config.svm.task == "classification" and len(labels := np.unique(y)) == 2:
        negative, positive = np.bincount(y == labels[1], weights)
        if (negative > 0) != (positive > 0):
            model = fit_examples(Examples.from_arrays(0 * X[:2], labels, None), config)
            return replace(model, biases=np.array([np.sign(positive - negative) * SATURATED_SCORE]))
    return fit_examples(Examples.from_arrays(X, y, weights), config)


def _solve_tasks(
    estimator: Any, X: Any, tasks: list[tuple[Any, Any]], formulation: Any, **settings: Any
) -> tuple[np.ndarray, np.ndarray]:
    """w and the biases of the machines for each task's targets and weights.

    It sets `n_iter_`, and `model_`, which holds all the machines and shares w's memory.
    """
    # A constant feature of s is one of 1, with the others divided by s and C multiplied by s²,
    # or for an L1 penalty by s.
    s = estimator.intercept_scaling if estimator.fit_intercept else 1
    bias = "regularised" if estimator.fit_intercept else "none"
    C = estimator.C * (s if settings.get("penalty") == "l1" else s**2)
    config = TrainingConfig(
        svm=formulation(C=C, loss=estimator.loss, bias=bias, **settings),
        kernel=Linear(),
        solver=Auto(estimator.tol, estimator.max_iter),
        multiclass="ovr",
        progress=bool(estimator.verbose),
    ).validate()
    X = X if s == 1 else X.astype(np.float64) / s
    models = [_fit_machines(X, y, weights, config) for y, weights in tasks]
    estimator.n_iter_ = max(int(model.step_counts.max()) for model in models)
    if not (least_converged := max(models, key=lambda model: model.status)).converged:
        warnings.warn(
            f"Solver terminated early: {least_converged.diagnosis}", ConvergenceWarning, 3
        )
    w = np.concatenate([densify(model.weight_matrix) for model in models]) / s
    # Column-major, as in scikit-learn: a sparse product would otherwise copy w on each call.
    w, biases = np.asfortranarray(w), np.concatenate([model.biases for model in models])
    support = np.unique(np.concatenate([model.support for model in models]))
    estimator.model_ = replace(
        least_converged,
        **build_weight_fields(w, len(support) if len(models) > 1 else models[0].n_support),
        biases=biases,
        baseline=least_converged.baseline if len(models) == 1 else None,
        step_counts=np.concatenate([model.step_counts for model in models]),
        objective=sum(model.objective for model in models),
        gap=max(model.gap for model in models),
        labels=least_converged.labels and tuple(estimator.classes_.tolist()),
        multiclass="ovr" if len(biases) > 1 else least_converged.multiclass,
    )
    return w, biases
