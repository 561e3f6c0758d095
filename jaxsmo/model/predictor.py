"""A fitted model's vectors, prepared for the eager driver to score rows against them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxsmo.backend.device_config import get_current_device, use_device
from jaxsmo.data.matrices import (
    Matrix,
    densify,
    find_used_columns,
    is_better_dense,
    is_sparse,
    narrow_columns,
)
from jaxsmo.kernels.base import ProductKernel, is_function_of_norms
from jaxsmo.kernels.eager import Sources
from jaxsmo.kernels.matrix import can_cancel, make_source_order, needs_differences
from jaxsmo.kernels.points import Points, find_origin
from jaxsmo.kernels.user_kernels import fingerprint_kernel
from jaxsmo.model.prediction import Expansion, compute_walk_variance
from jaxsmo.runtime.compilation import run_eagerly
from jaxsmo.runtime.devices import get_host_device
from jaxsmo.runtime.threads import SharedResults

MIN_GPU_WORK = 2e8  # multiplications: a CPU scores a smaller batch faster
MAX_DIRECT_WORK = 2**19  # multiplications: less is faster in float64 than with an error bound


class Predictor:
    """Scores rows in `dtype` at first, on the current device or spread over `devices`.

    If it is `open_ended`, rows may have columns beyond the model's, in which the vectors are zero.
    """

    def __init__(self, model: Any, dtype: str, open_ended: bool, devices: list[Any] | None) -> None:
        self._model = model
        vectors = model.vectors if is_sparse(model.vectors) else np.asarray(model.vectors)
        self._kernel: Any = fingerprint_kernel(model.kernel, vectors.shape[1])
        self._columns = None
        order, classes = make_source_order(vectors.shape[0]), model.vector_classes
        if classes is not None:
            order = order[np.argsort(np.asarray(classes)[order], kind="stable")]
            classes = np.asarray(classes)[order]
        if self._kernel.norm and (open_ended or is_sparse(vectors)):
            self._columns = (
                find_used_columns(vectors) if is_sparse(vectors) else np.arange(vectors.shape[1])
            )
            vectors = narrow_columns(vectors, self._columns, self._kernel.norm)
        self._vectors = (
            densify(vectors) if is_sparse(vectors) and is_better_dense(vectors) else vectors
        )
        scheme = None if model.svm.task == "regression" else model.multiclass
        coefs, biases = np.asarray(model.coefs, float)[:, order], np.asarray(model.biases, float)
        self._expansion, self._order = Expansion(coefs, classes, biases, scheme), order
        self._devices, self._results = devices, SharedResults()
        # Each is a dtype, and whether distances come from the differences themselves.
        self._precisions: list[Any] = [(np.float32, False)] * (dtype == "float32") + [
            (np.float64, False)
        ]
        self._precisions += [(np.float64, True)] * can_cancel(self._kernel)

    def compute_scores(self, Z: Matrix) -> np.ndarray:
        """(len(Z), machines)."""
        expansion, kernel = self._expansion, self._kernel
        work = Z.shape[0] * len(self._order) * kernel.estimate_cost(Z.shape[1])
        if (
            0 < work <= MAX_DIRECT_WORK
            and Z.shape[1] == self._model.features
            and self._score_directly
        ):
            return self._score_directly(densify(Z))
        if not Z.shape[0] or not len(self._order):
            return np.zeros((Z.shape[0], 1)) + expansion.biases
        Z = Z if self._columns is None else narrow_columns(Z, self._columns, kernel.norm)
        with run_eagerly(), use_device((devices := self._select_devices(work))[0]):

            def get_sources(is_direct: bool) -> Sources:
                build = functools.partial(
                    Sources, kernel, self._vectors, self._order, devices, is_direct
                )
                return self._results.get((is_direct, *devices), build)

            def measure_vectors() -> tuple[Any, float]:
                rounding = get_sources(False).estimate_rounding()
                return rounding.max(), compute_walk_variance(expansion.coefs, rounding)

            def build_operator(dtype: Any, is_direct: bool) -> Any:
                return get_sources(is_direct).build_operator(dtype, Z)

            rounding, variance = self._results.get("rounding", measure_vectors)
            if isinstance(kernel, ProductKernel):  # for others, it would have to be measured
                rounding = get_sources(False).estimate_rounding(Z)
            first, *others = (functools.partial(build_operator, *each) for each in self._precisions)
            estimate = expansion.compute_sums(first(), range(Z.shape[0]))
            walk_lengths = np.broadcast_to(np.sqrt(rounding * variance), Z.shape[0])
            return expansion.refine_scores(estimate, walk_lengths, others)

    @functools.cached_property
    def _score_directly(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """The scores of a few rows in NumPy's float64; None if the model needs more than that."""
        model, kernel, X = self._model, self._kernel, self._model.vectors
        if not is_function_of_norms(kernel):
            return None
        origin, coefs = find_origin(kernel, X := np.asarray(densify(X))), model.machine_coefs()
        vectors, norms = Points(X, None, origin, float, X.shape[1]).load(range(len(X)))
        if can_cancel(kernel) and needs_differences(kernel.bound_rounding(norms.max())):
            return None
        coefs = coefs.toarray() if is_sparse(coefs) and len(model.biases) < 64 else coefs
        origin, vectors = np.zeros(1) if origin is None else origin, vectors.T.copy()

        @np.errstate(all="ignore")
        def compute_scores(Z: np.ndarray) -> np.ndarray:
            Z = Z - origin
            K = kernel.evaluate(Z @ vectors, np.vecdot(Z, Z)[:, None], norms)
            return (coefs @ K.T).T + self._expansion.biases

        return compute_scores

    def _select_devices(self, work: float) -> list[Any]:
        devices = self._devices or [get_current_device()]
        suits_gpu = work >= MIN_GPU_WORK and not is_sparse(self._vectors)
        return devices if suits_gpu or devices[0].platform == "cpu" else [get_host_device()]
