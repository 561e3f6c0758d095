"""Base classes of the kernel estimators: parameter translation and fitted attributes."""

import dataclasses
import warnings
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxsmo.data.dataset import ClassLabels, Dataset
from jaxsmo.data.examples import Examples
from jaxsmo.data.matrices import as_matrix, densify, is_sparse
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import Precomputed, as_kernel
from jaxsmo.kernels.user_kernels import fingerprint_kernel, is_pairwise
from jaxsmo.problems.multiclass import compute_class_scores, predict_class_indices
from jaxsmo.problems.parameters import POSITIVE
from jaxsmo.problems.problem import Status
from jaxsmo.solvers.auto import Auto
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.fit import fit_examples


# A dataclass provides the constructor that scikit-learn requires, which only stores its arguments.
@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class KernelSVM(AutoRequestMixin, BaseEstimator):
    kernel: Any = "rbf"
    degree: int = 3
    gamma: Any = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool = False
    max_iter: int = -1

    _formulation: ClassVar[Any]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on X and y, counting a row of weight k as k copies of it."""
        is_precomputed = callable(self.kernel) and not _is_pairwise_jax(self.kernel, X)
        self._kernel_rows = X if is_precomputed else None
        X, y = self._validate_data(X, y)
        y = as_class_labels(y) if self._formulation.task == "classification" else y
        POSITIVE.check("cache_size", self.cache_size)
        svm = {k: v for k, v in vars(self).items() if k in vars(self._formulation())}
        if svm.get("C") == np.inf:
            svm["C"] = 1e10
        # scikit-learn's default cache_size is tuned for LIBSVM, and selects jaxsmo's default.
        memory = None if self.cache_size == KernelSVM.cache_size else int(self.cache_size * 2**20)
        solver = Auto(self.tol, None if self.max_iter == -1 else self.max_iter, memory)
        options = self._build_options(self._formulation(**svm), X, y, sample_weight)
        config = TrainingConfig(
            kernel=self._build_kernel(X), solver=solver, progress=bool(self.verbose), **options
        )
        model = self.model_ = fit_examples(
            Examples.from_arrays(X, y, sample_weight), config.validate()
        )
        self.shape_fit_, self.fit_status_ = X.shape, int(model.status != Status.CONVERGED)
        if self.fit_status_:
            warnings.warn(
                f"Solver terminated early: {model.diagnosis}", ConvergenceWarning, stacklevel=2
            )
        self._set_attributes()
        return self

    @property
    def coef_(self) -> Any:
        """w, for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        w = self._sign * self.model_.weight_matrix
        w = _convert_sparse(w) if is_sparse(self.model_.vectors) else w
        (w.data if is_sparse(w) else w).flags.writeable = False
        return w

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    @property
    def _sign(self) -> int:
        """scikit-learn scores a pair positive for its first class, unless it is the only pair."""
        return 1 if self.model_.vector_classes is None else -1

    def _build_options(self, svm: Any, X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
        return {"svm": svm}

    def _order_vectors(self) -> np.ndarray:
        """The order in which scikit-learn lists the support vectors."""
        self.n_support_ = np.array([len(self.model_.support)], np.int32)
        self.n_iter_: Any = int(self.model_.steps)
        return np.arange(len(self.model_.support))

    def _set_attributes(self) -> None:
        model, order = self.model_, self._order_vectors()
        has_vectors = isinstance(self.kernel, str) and self.kernel != "precomputed"
        self.support_ = model.support[order].astype(np.int32)
        vectors = model.vectors[order] if has_vectors else np.empty((0, 0))
        vectors, coefs = vectors.astype(float, copy=False), self._sign * model.coefs[:, order]
        self.support_vectors_ = _convert_sparse(vectors) if is_sparse(vectors) else vectors
        self.dual_coef_ = _convert_sparse(coefs) if is_sparse(model.vectors) else coefs
        self.intercept_ = self._sign * model.biases
        # scikit-learn's attribute for the resolved gamma
        self._gamma = getattr(model.kernel, "gamma", 0.0)

    def _build_kernel(self, X: Any) -> Any:
        if self._kernel_rows is not None or self.kernel == "precomputed":
            return Precomputed()
        if callable(self.kernel):
            return self.kernel
        is_auto = isinstance(self.gamma, str) and self.gamma == "auto"
        gamma = 1 / X.shape[1] if is_auto else self.gamma
        kernel_classes = Kernel.by_name()
        kernel_classes["poly"] = kernel_classes["polynomial"]
        if not isinstance(self.kernel, str) or self.kernel not in kernel_classes:
            options = ", ".join(kernel_classes)
            raise InputError(f"kernel must be {options} or a function, not {self.kernel!r}")
        kernel_class = kernel_classes[self.kernel]
        settings = {"degree": self.degree, "gamma": gamma, "coef0": self.coef0}
        return kernel_class(
            **{name: value for name, value in settings.items() if name in vars(kernel_class())}
        )

    def _validate_data(self, X: Any, y: Any = "no_validation", reset: bool = True) -> Any:
        # `fit` also checks for finite values, but scikit-learn's tools expect its error messages.
        options: dict[str, Any] = {"accept_sparse": "csr", "dtype": (np.float64, np.float32)}
        if self._kernel_rows is not None:
            X = densify(self.kernel(X, self._kernel_rows))
        if reset and self._formulation.task == "novelty":
            return validate_data(self, X, **options), None
        return validate_data(self, X, y, reset=reset, **options)

    def _validate_rows(self, X: Any) -> Any:
        if self._can_skip_validation(X):
            return X
        check_is_fitted(self)
        return self._validate_data(X, reset=False)

    def _can_skip_validation(self, X: Any) -> bool:
        """Whether X is a small finite array, for which validation would cost more than scoring."""
        is_plain = type(X) is np.ndarray and X.dtype.kind == "f" and 0 < X.size <= 2**14
        is_fitted = hasattr(self, "support_") and not hasattr(self, "feature_names_in_")
        if not (is_plain and is_fitted) or self._kernel_rows is not None:
            return False
        return X.shape[1:] == (self.n_features_in_,) and np.isfinite(X).all()

    def _compute_scores(self, X: Any) -> np.ndarray:
        X = self._validate_rows(X)
        return self.model_.decision_function(X)


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class KernelClassifier(ClassifierMixin, KernelSVM):
    probability: bool = False
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores for each class or, with `decision_function_shape="ovo"`, for each pair."""
        if self.decision_function_shape == "ovr":
            return self._convert_scores(compute_class_scores, X)
        X = self._validate_rows(X)
        scores = self._sign * self.model_.pair_scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'")
        if self.break_ties:
            return self.classes_[self._convert_scores(predict_class_indices, X)]
        X = self._validate_rows(X)
        return self.classes_[self.model_.class_numbers(X)]

    @property
    def _is_probability_enabled(self) -> bool:
        """False for scikit-learn's default, "deprecated", which `get_params` can pass in."""
        return not isinstance(self.probability, str) and bool(self.probability)

    def _has_probabilities(self) -> bool:
        if not self._is_probability_enabled:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability. The greatest need not be that of `predict`'s class."""
        X = self._validate_rows(X)
        if self.model_.platt is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self.model_.predict_proba(X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _convert_scores(self, convert: Any, X: Any) -> np.ndarray:
        X = self._validate_rows(X)
        return self.model_.from_scores(lambda scores: convert(scores, "ovo", self.break_ties), X)

    def _build_options(self, svm: Any, X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise InputError(
                "decision_function_shape must be 'ovr' or 'ovo', not "
                f"{self.decision_function_shape!r}"
            )
        data = Dataset.from_matrix(X, y, sample_weight, "classification")
        class_weights = data.get_class_weights(self.class_weight)
        self.classes_ = np.asarray(data.classes)[class_weights > 0]
        self.class_weight_ = class_weights[class_weights > 0]
        self._class_indices = np.cumsum(class_weights > 0)[data.y] - 1
        # Without a random_state the folds are still seeded, so that a fit can be repeated.
        is_seeded = self._is_probability_enabled and self.random_state is not None
        key = check_random_state(self.random_state).randint(2**31) if is_seeded else 0
        return {
            "svm": svm,
            "class_weight": self.class_weight,
            "probability": self._is_probability_enabled,
            "key": key,
        }

    def _order_vectors(self) -> np.ndarray:
        vector_classes, platt = self._class_indices[self.model_.support], self.model_.platt
        del self._class_indices
        self.n_support_ = np.bincount(vector_classes, minlength=len(self.classes_)).astype(np.int32)
        self.n_iter_ = self.model_.step_counts.astype(np.int32)
        slopes, offsets = (np.empty((0, 2)) if platt is None else platt).T
        self.probA_, self.probB_ = -slopes, offsets
        return np.argsort(vector_classes, kind="stable")


class KernelRegressor(RegressorMixin, KernelSVM):
    def predict(self, X: Any) -> np.ndarray:
        """The value for each row."""
        return self._compute_scores(X)


def as_class_labels(y: np.ndarray) -> ClassLabels:
    """Check y by scikit-learn's rule, which accepts integer classes of a single row each."""
    check_classification_targets(y)
    return y.view(ClassLabels)


def _convert_sparse(matrix: Any) -> Any:
    """Convert to scikit-learn's configured sparse type: csr_array or csr_matrix."""
    uses_sparse_arrays = get_config().get("sparse_interface") == "sparray"
    return (scipy.sparse.csr_array if uses_sparse_arrays else scipy.sparse.csr_matrix)(matrix)


def _is_pairwise_jax(function: Any, X: Any) -> bool:
    """Whether a kernel function is in JAX, and pairwise. Any other is called once, on all of X."""
    if isinstance(function, Kernel):
        return True
    try:
        X = as_matrix(X)
        return is_pairwise(fingerprint_kernel(as_kernel(function), X.shape[1]), X)
    except Exception:  # the user's function may raise anything, when it is given tracers
        return False
