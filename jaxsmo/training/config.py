"""The settings of a fit, as `fit`, `tune`, the estimators and the commands all build them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.compression.vectors import VECTOR_COUNT
from jaxsmo.data.dataset import ClassWeight, Dataset
from jaxsmo.data.examples import Examples
from jaxsmo.data.folds import Split
from jaxsmo.data.scaling import validate_method
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import RBF, Linear, as_kernel
from jaxsmo.problems.formulations import CSVC, Formulation
from jaxsmo.problems.parameters import POSITIVE, validate_settings
from jaxsmo.runtime.devices import Devices
from jaxsmo.solvers.auto import Auto
from jaxsmo.solvers.base import Solver

# A column is of about unit size unless its standard deviation is above the first, or its range is
# below the second.
MAX_UNIT_DEVIATION, MIN_UNIT_RANGE = 10, 0.01
MAX_COEF_COUNT = 2**22  # classes × rows: beyond it, a linear one-vs-rest model keeps only w


class TrainingConfig(NamedTuple):
    """The keyword arguments of `fit`, apart from those that describe the data."""

    svm: Formulation = CSVC()
    kernel: Kernel = RBF()
    solver: Solver[Any] | None = None
    key: Any = 0
    class_weight: ClassWeight = None
    scale: Any = None  # a method; None until `choose_scale`
    positive: Any = None
    multiclass: str = "ovo"
    max_vectors: int | None = None
    probability: bool = False
    intervals: bool = False
    calibration_splits: Sequence[Split] = ()  # by default, calibration draws random folds
    progress: bool = False
    time_limit: float | None = None
    devices: Devices = 1
    defaulted: frozenset[str] = frozenset()  # those of svm, kernel and multiclass that were omitted

    @classmethod
    def build(cls, **settings: Any) -> "TrainingConfig":
        """The validated config. An svm, a kernel or a multiclass of None takes its default."""
        defaulted = frozenset(
            name for name in ("svm", "kernel", "multiclass") if settings[name] is None
        )
        given = {name: value for name, value in settings.items() if name not in defaulted}
        return cls(**given, defaulted=defaulted).validate()

    def adapt_defaults(self, examples: Examples) -> "TrainingConfig":
        """With text, the defaults are LIBLINEAR's: linear, one-vs-rest, and a squared loss.

        An L1 penalty implies the first two. A linear model of vectors is one-vs-rest too, if pairs
        would have too many coefficients.
        """
        config, schema = self._replace(defaulted=frozenset()), examples.schema
        is_liblinear = schema.has_text or self.svm.has_l1_penalty
        if is_liblinear and "kernel" in self.defaulted and not self.max_vectors:
            config = config._replace(kernel=Linear())
        if not isinstance(config.kernel, Linear):
            return config
        has_vectors = any(column.kind == "vector" for column in schema.columns or ())
        is_large = has_vectors and len(examples.labels or ()) * examples.X.shape[0] > MAX_COEF_COUNT
        if "multiclass" in self.defaulted and (is_liblinear or is_large):
            config = config._replace(multiclass="ovr")
        allows_squared = isinstance(self.solver, Auto | None) and self.devices == 1
        if schema.has_text and "svm" in self.defaulted and allows_squared:
            return config._replace(svm=CSVC(self.svm.cap, "squared_hinge", "regularised"))
        return config

    def validate(self) -> "TrainingConfig":
        """The config with normalised settings. Raise InputError for one that is out of range."""
        svm = validate_settings(self.svm, Formulation, "svm")
        kernel = validate_settings(as_kernel(self.kernel), Kernel, "kernel")
        solver = self.solver and validate_settings(self.solver, Solver, "solver")
        POSITIVE.check("time_limit", self.time_limit)
        VECTOR_COUNT.check("max_vectors", self.max_vectors)
        if self.probability and svm.task != "classification":
            raise InputError(f"probability=True needs a classifier, not {type(svm).__name__}")
        if self.intervals and svm.task == "novelty":
            raise InputError("intervals=True needs a classifier or a regression, not OneClass")
        if self.max_vectors and (self.intervals or svm.has_l1_penalty):
            setting = "intervals=True" if self.intervals else 'penalty="l1"'
            raise InputError(f"{setting} cannot be combined with max_vectors")
        is_scaled = validate_method(self.scale or "none") != "none"
        if not kernel.reads_features and (is_scaled or self.max_vectors):
            setting = f"scale={self.scale!r}" if is_scaled else f"max_vectors={self.max_vectors}"
            raise InputError(f"{setting} needs features, not a precomputed kernel matrix")
        return self._replace(svm=svm, kernel=kernel, solver=solver)

    def check_data(self, data: Dataset) -> None:
        """Raise InputError for a setting that does not apply to these targets."""
        if self.intervals and data.classes is not None and data.y.ndim == 2:
            raise InputError("intervals=True needs one label for each row, but y is multilabel")


def has_width(kernel: Kernel) -> bool:
    """Whether a kernel has a number for its gamma or spread, which is in the features' units."""
    return any(vars(kernel).get(name) is not None for name in ("gamma", "spread"))


def choose_scale(examples: Examples, kernels: Sequence[Kernel], is_width_given: bool) -> str:
    """The default scaling: "numeric" for a table, unless a kernel's width is in its units."""
    is_scalable = all(kernel.reads_features and not kernel.nonnegative for kernel in kernels)
    if examples.origin != "table" or not is_scalable:
        return "none"
    if not is_width_given or examples.schema.is_sparse:
        return "numeric"
    X = examples.X if examples.weights is None else examples.X[examples.weights > 0]
    deviations, ranges = X.std(axis=0), np.ptp(X, axis=0)
    is_tiny = (ranges < MIN_UNIT_RANGE) & (ranges > 1e-12 * abs(X[0]))
    if (is_unscaled := (deviations > MAX_UNIT_DEVIATION) | is_tiny).any():
        name = examples.schema.get_feature_names()[index := is_unscaled.argmax()]
        raise InputError(
            f"the column {name!r} has a standard deviation of {deviations[index]:.3g}, so the "
            'kernel\'s gamma or spread needs a stated unit: give --scale numeric (scale="numeric") '
            'for standardised columns, or --scale none (scale="none") for the columns as they are'
        )
    return "none"
