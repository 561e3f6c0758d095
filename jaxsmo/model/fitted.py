"""The model that `fit` returns."""

import dataclasses
import datetime
import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmo.backend.array_ops import round_up_to_power_of_two
from jaxsmo.backend.pytree import static
from jaxsmo.data.matrices import (
    Matrix,
    append_column,
    as_matrix,
    check_not_negative,
    compute_outside_norms,
    densify,
    is_better_dense,
    is_sparse,
    normalise_rows,
    resize_columns,
)
from jaxsmo.data.model_input import InputSpec, encode_frame
from jaxsmo.data.readers.frames import is_frame
from jaxsmo.data.scaling import Scaling
from jaxsmo.data.tables.encoded_rows import EncodedRows
from jaxsmo.data.tables.schema import Schema
from jaxsmo.errors import InputError
from jaxsmo.kernels.standard import Linear
from jaxsmo.model.diagnoses import DIAGNOSES
from jaxsmo.model.intervals import find_plausible_classes, get_nonconformity_limit
from jaxsmo.model.model import Model
from jaxsmo.model.predictor import Predictor
from jaxsmo.model.probability import compute_probabilities
from jaxsmo.model.scoring import sum_features
from jaxsmo.model.traced import compute_traced_scores
from jaxsmo.problems.multiclass import get_pair_indices, predict_class_indices, rank_classes
from jaxsmo.problems.parameters import Range
from jaxsmo.problems.problem import Status
from jaxsmo.runtime.devices import Devices, select_devices

MAX_SCORES, MAX_FEATURE_VALUES = 2**23, 2**24  # in one batch of rows
MAX_ENCODED_VALUES = 2**21  # in a batch that is expanded from a table's columns, or to float64
MIN_BATCH_ROWS, MAX_SPARSE_ROWS = 16, 2**15


class FittedModel(Model):
    """What `fit` returns: a `Model` of NumPy arrays, with only its support vectors.

    It also has its labels and scaling; `vectors` and `w` are in the scaled features. It predicts
    from arrays, DataFrames and sparse matrices, and from tracers too.

    Example:
        >>> model = jaxsmo.fit(X, np.where(y > 0, "yes", "no"), probability=True)
        >>> model.classes.tolist(), model.predict_proba(X[:3]).shape
        (['no', 'yes'], (3, 2))
    """

    support: Any  # the training rows that the vectors are
    platt: Any  # (machines, 2) each one's sigmoid, if calibrated
    scaling: Scaling | None
    labels: tuple[Any, ...] | None = static()
    rows: int = static()  # in the training data
    precision: str = static()  # of the kernel values
    columns: tuple[str, ...] | None = static(default=None)  # the features' names, if they had any
    targets: tuple[Any, ...] | None = static(default=None)  # a multi-output regression's, by name
    nonconformities: Any = None  # (m, targets) ascending, if calibrated for intervals
    open_ended: bool = static(default=False)  # whether rows may have further features
    # What the vectors are, if not training rows: a linear model's "weights", the "landmarks" that
    # it was trained on, or the vectors that it was "compressed" to.
    reduced: str | None = static(default=None)
    support_count: int | None = static(default=None)  # before reduction to "weights", if known
    schema: Any = static(default=None)  # how a file's columns become features
    target_scale: Any = static(default=None)  # C's unit for each target that was standardised
    positive: Any = static(default=None)  # the positive label; for one class, the anomalies'
    # The best constant prediction for the training rows; for one class, their commonest label.
    baseline: Any = static(default=None)
    platform: str | None = static(default=None)  # of the device that trained it; it is not saved
    threshold: float = static(default=0.0)  # a row is positive if `sign` × its score is above this

    @classmethod
    def of(cls, model: Model) -> "FittedModel":
        """A model from `train`, cut down to its support vectors."""
        if isinstance(model, FittedModel):
            return model
        if np.ndim(model.status):
            raise InputError(
                "this is a batch of models: take one with jax.tree.map(lambda a: a[k], models)"
            )
        model = jax.tree.map(np.asarray, model)
        if not np.isfinite(model.biases).all():
            raise InputError(f"there is no usable model: {DIAGNOSES[Status(int(model.status))]}")
        support, vector_classes = np.flatnonzero(model.coefs.any(axis=0)), model.vector_classes
        coefs = model.coefs.astype(float) + (0 if model.residuals is None else model.residuals)
        classes = len(coefs) + (model.multiclass == "ovo")
        fields = {
            "vectors": model.vectors[support],
            "vector_classes": None if vector_classes is None else vector_classes[support],
            "coefs": coefs[:, support],
            "residuals": None,
        }
        labels = (-1, 1) if len(coefs) == 1 else tuple(range(classes))
        return cls(
            **vars(model) | fields,
            support=support,
            platt=None,
            scaling=None,
            labels=labels if model.svm.task == "classification" else None,
            rows=len(model.vectors),
            precision=model.coefs.dtype.name,
        )

    @property
    def classes(self) -> np.ndarray | None:
        """The labels, in order. With two, a positive score predicts the second."""
        if self.labels is None:
            return None
        kind = {datetime.datetime: "M8[us]", datetime.timedelta: "m8[us]"}.get(type(self.labels[0]))
        return np.array(self.labels, None if getattr(self.labels[0], "tzinfo", None) else kind)

    @property
    def input_schema(self) -> Schema:
        """`schema`, or what is known of it if the model was not trained on a table."""
        return self.schema or (Schema.from_names(self.columns) if self.columns else Schema())

    @property
    def input_spec(self) -> InputSpec:
        """What it expects of a file."""
        schema = self.input_schema
        if not self.kernel.reads_features and schema.first_index == 1 and not schema.serials:
            schema = dataclasses.replace(schema, serials=tuple(range(1, self.features + 1)))
        has_columns = self.multiclass in ("multilabel", "multioutput")
        return InputSpec(
            schema,
            self.features,
            self.svm.task,
            self.labels or self.targets,
            has_columns,
            self.open_ended,
            is_constant=not len(self.support),
        )

    def with_schema(self, schema: Schema) -> "FittedModel":
        """With this schema, and with what that says of the features' names and number."""
        reads_features = self.kernel.reads_features
        columns = tuple(schema.get_feature_names()) if schema.is_named and reads_features else None
        open_ended = schema.columns is None and reads_features
        return dataclasses.replace(self, schema=schema, columns=columns, open_ended=open_ended)

    @property
    def n_support(self) -> Any:
        """The number of support vectors, also if only w is kept; None if the file omits it."""
        return self.support_count if self.reduced == "weights" else super().n_support

    @property
    def features(self) -> int:
        return self.vectors.shape[1] if self.kernel.reads_features else self.rows

    @property
    def sign(self) -> int:
        """−1 if the positive class is the one of negative scores, as outliers are; else 1."""
        is_first = self.labels is not None and self.positive == self.labels[0]
        return -1 if is_first or self.svm.task == "novelty" else 1

    @property
    def cut(self) -> float:
        """The score above which a single machine predicts the second class, or an inlier."""
        return self.sign * self.threshold

    @property
    def diagnosis(self) -> str:
        """How the solve ended, in words."""
        return DIAGNOSES[Status(int(self.status))]

    @property
    def w(self) -> Any:
        if not self.has_w or isinstance(self.coefs, jax.core.Tracer):
            return super().w
        coefs = densify(self.machine_coefs())
        w = np.stack([sum_features(self.kernel, self.vectors, coef) for coef in coefs])
        return w[0] if len(w) == 1 else w

    def on(self, devices: Devices) -> "FittedModel":
        """This model, with its predictions spread over so many of this host's devices, or "all"."""
        model = dataclasses.replace(self)
        vars(model)["_devices"] = None if devices == 1 else select_devices(devices, local=True)
        return model

    def pair_scores(self, Z: Any) -> Any:
        if self._is_traced(Z):
            Z = jnp.asarray(Z)
            Z = Z if self.kernel.reads_features else Z[:, self.support]
            return compute_traced_scores(self, self.scaling, Z)
        return self.from_scores(lambda scores: scores, Z)

    def predict(self, Z: Any) -> Any:
        """Each row's label, or its value for regression. For one class, −1 is an outlier.

        A multilabel model gives a column of zeros and ones for each class, and a multi-output
        regression a column for each of its `targets`.
        """
        classes = self.classes
        if classes is None or self.multiclass == "multilabel":
            return super().predict(Z)
        if not self._is_traced(Z):
            return classes[self.class_numbers(Z)]
        scores = self.pair_scores(Z)
        labels = jnp.asarray(classes)[predict_class_indices(scores - self.cut, self.multiclass)]
        return self._mask_unusable(scores, labels)

    def predict_top_k(self, Z: Any, k: int) -> Any:
        """(len(Z), k): each row's `k` likeliest labels by score. The first is `predict`'s."""
        if (classes := self.classes) is None:
            raise InputError(f"only a classifier ranks labels, not {type(self.svm).__name__}")
        description = f"a whole number from 1 to the {len(classes)} classes"
        Range(description, lambda k: 0 < k <= len(classes), dtype_kinds="iu").check("k", k)
        ranks = self.from_scores(lambda s: rank_classes(s - self.cut, self.multiclass)[:, :k], Z)
        return (jnp.asarray(classes) if self._is_traced(Z) else classes)[ranks]

    def predict_interval(self, Z: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """A regression's low and high values, between which lie a share `coverage` of targets."""
        if self.svm.task != "regression":
            raise InputError("only a regression has intervals: a classifier has predict_set")
        limit = get_nonconformity_limit(self.nonconformities, coverage).squeeze()
        values = self.predict(Z)
        return values - limit, values + limit

    def predict_set(self, Z: Any, coverage: float = 0.9) -> list[list[Any]]:
        """Each row's plausible labels, which include the true one in a share `coverage` of rows."""
        if self.svm.task == "regression":
            raise InputError("only a classifier has sets: a regression has predict_interval")
        if self._is_traced(Z):
            raise InputError("predict_set returns lists, so it cannot run under jit")
        limit = get_nonconformity_limit(self.nonconformities, coverage)
        masks = self.from_scores(
            lambda scores: find_plausible_classes(scores, self.multiclass, self.cut, limit), Z
        )
        return [[*itertools.compress(self.labels or (), mask)] for mask in masks.tolist()]

    def class_numbers(self, Z: Any) -> np.ndarray:
        """The index in `classes` of each row's label."""
        return self.from_scores(
            lambda scores: predict_class_indices(scores - self.cut, self.multiclass), Z
        )

    def _convert_scores(self, scores: Any) -> Any:
        return super()._convert_scores(scores - self.cut)

    def predict_proba(self, Z: Any) -> Any:
        """(len(Z), classes): each class's probability. `predict` does not go by these."""
        self.check_calibrated()
        return self.from_scores(lambda s: compute_probabilities(s, self.platt, self.multiclass), Z)

    def check_calibrated(self) -> None:
        """Raise InputError unless the model has probabilities."""
        if self.svm.task != "classification":
            raise InputError(
                f"only a classifier has probabilities, and this model is {type(self.svm).__name__}"
            )
        if self.platt is None:
            raise InputError(
                "the model has no probabilities: fit it with probability=True (--probability)"
            )

    def machine_coefs(self) -> Matrix:
        """(machines, vectors): each machine's coefficients, sparse for pairs of many classes."""
        coefs = np.asarray(self.coefs)
        if self.vector_classes is None:
            return coefs
        import scipy.sparse

        classes, (row, vector) = np.asarray(self.vector_classes), np.nonzero(coefs)
        machine = get_pair_indices(len(coefs) + 1)[classes[vector], row + (row >= classes[vector])]
        shape = len(self.biases), len(classes)
        return scipy.sparse.csr_array((coefs[row, vector], (machine, vector)), shape)

    @functools.cached_property
    def weight_matrix(self) -> Matrix:
        """(machines, features): a linear model's w, which may be sparse if its vectors are."""
        coefs, vectors = self.machine_coefs(), self.vectors
        is_wide = is_sparse(vectors) and coefs.shape[0] * vectors.shape[1] > 4 * vectors.nnz
        return (type(vectors)(coefs) if is_wide else coefs) @ vectors

    def from_scores(self, convert: Callable[[Any], Any], Z: Any) -> Any:
        """`convert(pair_scores(Z))`, in batches if all machines for all rows would be too many."""
        if self._is_traced(Z):
            return convert(self.pair_scores(Z))
        Z = self.as_features(Z)
        is_encoded, machine_count = isinstance(Z, EncodedRows), len(self.biases)
        if is_sparse(Z) or (is_encoded and Z.schema.is_sparse):
            step = MAX_SPARSE_ROWS
        elif is_encoded or (isinstance(self.kernel, Linear) and Z.dtype != np.float64):
            step = MAX_ENCODED_VALUES // Z.shape[1]
        else:
            step = MAX_FEATURE_VALUES // (1 if isinstance(self.kernel, Linear) else Z.shape[1])
        step = min(step, MAX_SCORES // round_up_to_power_of_two(machine_count))
        if Z.shape[0] <= (step := max(step, MIN_BATCH_ROWS)):
            return convert(self._compute_finite_scores(0, Z[:step] if is_encoded else Z))
        batches = ((start, Z[start : start + step]) for start in range(0, Z.shape[0], step))
        return np.concatenate([convert(self._compute_finite_scores(*batch)) for batch in batches])

    def _compute_finite_scores(self, start: int, Z: Matrix) -> np.ndarray:
        scores = self._compute_scores(self.scaled(Z))
        if not np.isfinite(scores.sum()) and (is_wrong := ~np.isfinite(scores).all(axis=1)).any():
            row = start + is_wrong.argmax()
            raise InputError(f"row {row} of Z has no score: its kernel values overflow or are NaN")
        return scores

    def _is_traced(self, Z: Any) -> bool:
        return isinstance(Z, jax.core.Tracer) or isinstance(self.coefs, jax.core.Tracer)

    @functools.cached_property
    def _compute_scores(self) -> Callable[[Matrix], np.ndarray]:
        """The scores of scaled rows."""
        biases, support = np.asarray(self.biases), np.asarray(self.support)
        if not self.kernel.reads_features:
            coefs = self.machine_coefs().T
            return lambda Z: densify(Z[:, support] @ coefs) + biases
        if isinstance(self.kernel, Linear):
            w = self.weight_matrix.T
            w = w.toarray(order="C") if is_sparse(w) and is_better_dense(w) else w
            w = w.tocsr() if is_sparse(w) else np.ascontiguousarray(w)  # or each product would
            return lambda Z: densify(Z @ w) + biases
        # The predictor refines scores near zero, so the threshold is shifted there.
        shifted, cut = dataclasses.replace(self, biases=biases - self.cut), self.cut
        predictor = Predictor(shifted, self.precision, self.open_ended, vars(self).get("_devices"))
        return (lambda Z: predictor.compute_scores(Z) + cut) if cut else predictor.compute_scores

    def as_features(self, Z: Any) -> Matrix:
        """Z as a checked matrix. A frame's columns are matched by name, and then encoded."""
        if not isinstance(Z, EncodedRows):
            if self.input_schema.has_text and not is_frame(Z) and not is_sparse(Z):
                Z = Z if getattr(Z, "ndim", 1) == 2 else np.asarray(Z, object)
                Z = Z.reshape(-1, 1) if Z.ndim < 2 else Z  # the cells of a single column
            is_typed = isinstance(Z, np.ndarray) and Z.ndim == 2 and Z.dtype.kind in "MmOU"
            if (is_frame(Z) or is_typed) and self.input_schema.columns and len(Z):
                return encode_frame(self.input_schema, Z)
            is_empty = (is_frame(Z) or is_typed) and not len(Z)
            Z = as_matrix(np.zeros((0, self.features)) if is_empty else Z, "Z")
        # A sparse matrix, like LIBSVM's text, is only as wide as its last entry.
        has_implicit_width = is_sparse(Z) or Z.shape[1] > self.features
        if Z.shape[1] != self.features and not (
            has_implicit_width and self.open_ended and self.kernel.norm
        ):
            raise InputError(f"the model takes {self.features} features, but Z has {Z.shape[1]}")
        return Z

    def scaled(self, Z: Matrix) -> Matrix:
        """Z in the vectors' features; if it is wider, with one more for the norm of the rest."""
        scales_rows = self.scaling is not None and self.scaling.factor is None
        Z = normalise_rows(Z) if scales_rows else Z  # its length includes any further features
        features = Z if Z.shape[1] == self.features else resize_columns(Z, self.features)
        features = self.scaling(features) if self.scaling and not scales_rows else features
        if self.kernel.nonnegative:
            check_not_negative(features, "Z", f"the {self.kernel.name} kernel")
        if Z.shape[1] <= self.features or isinstance(self.kernel, Linear):
            return features
        return append_column(
            features, compute_outside_norms(Z, np.arange(self.features), self.kernel.norm)
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields alone, without the cached predictor."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
