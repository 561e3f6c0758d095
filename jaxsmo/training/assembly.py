"""From the machines' results to one model."""

from typing import Any, NamedTuple

import numpy as np

from jaxsmo.compression.landmarks import LandmarkMatrix
from jaxsmo.data.matrices import find_used_columns
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.weights import build_weight_fields
from jaxsmo.problems.formulations import Formulation
from jaxsmo.problems.problem import Status
from jaxsmo.training.config import TrainingConfig
from jaxsmo.training.executor import Result
from jaxsmo.training.prepare import Prepared


class TrainedBatch(NamedTuple):
    """Some machines, solved."""

    machines: np.ndarray
    result: Result
    sigmoids: np.ndarray | None = None


def collect_field(
    prepared: Prepared, batches: list[TrainedBatch], name: str, default: Any
) -> np.ndarray:
    """One of `Machine`'s fields for every machine; `default` for one that was not started."""
    values = np.full(len(prepared.split), default)
    for batch in batches:
        values[batch.machines] = getattr(batch.result.machines, name)
    return values


def assemble_model(
    prepared: Prepared, config: TrainingConfig, batches: list[TrainedBatch], nonconformities: Any
) -> FittedModel:
    """The model. A machine that was not started scores zero everywhere, and has an infinite gap."""
    data, svm, platt = prepared.data, config.svm, None
    status = collect_field(prepared, batches, "status", int(Status.INTERRUPTED)).max()
    sigmoids = [batch.sigmoids for batch in batches if batch.sigmoids is not None]
    if sum(map(len, sigmoids)) == len(prepared.split):
        platt = np.concatenate(sigmoids)[np.argsort(np.concatenate(prepared.machine_batches))]
    if (config.probability and platt is None) or (config.intervals and nonconformities is None):
        status = max(status, Status.INTERRUPTED)
    is_precise = any(batch.result.warm_start.is_precise.any() for batch in batches)
    if isinstance(prepared.matrix, LandmarkMatrix):
        # Its features are float64 whatever the problem, which says nothing about prediction.
        vectors, is_precise = _collect_landmarks(prepared, prepared.matrix, batches), False
    else:
        vectors = _collect_support_vectors(prepared, svm, batches)
    return FittedModel(
        svm=svm,
        kernel=prepared.kernel,
        **vectors,
        residuals=None,
        biases=collect_field(prepared, batches, "bias", 0.0),
        step_counts=collect_field(prepared, batches, "steps", 0),
        objective=collect_field(prepared, batches, "objective", 0.0).sum(),
        gap=collect_field(prepared, batches, "gap", np.inf).max(),
        status=Status(status),
        multiclass=prepared.split.scheme,
        platt=platt,
        nonconformities=nonconformities,
        targets=data.target_names,
        scaling=prepared.scaling,
        labels=None if data.classes is None else tuple(data.classes.tolist()),
        rows=data.X.shape[0],
        precision="float64" if is_precise else "float32",
        platform=prepared.matrix.devices[0].platform,
    )


def _collect_landmarks(
    prepared: Prepared, matrix: LandmarkMatrix, batches: list[TrainedBatch]
) -> dict[str, Any]:
    vectors, landmark_rows = matrix.landmarks
    coefs = np.zeros((len(prepared.split), len(landmark_rows)))
    for machines, result, _ in batches:
        coefs[machines] = prepared.compute_w(machines, result) @ matrix.whitening.T
    return {
        "vectors": vectors,
        "vector_classes": None,
        "coefs": coefs,
        "support": landmark_rows,
        "reduced": "landmarks",
    }


def _collect_support_vectors(
    prepared: Prepared, svm: Formulation, batches: list[TrainedBatch]
) -> dict[str, Any]:
    if any(batch.result.machines.coef is None for batch in batches):
        return build_weight_fields(_collect_weights(prepared, batches))
    data = prepared.data
    coefs = prepared.build_coef_table(
        (batch.machines, batch.result.machines.coef) for batch in batches
    )
    if svm.squared:  # equal rows have equal errors, so their coefficients follow their weights
        caps = abs(coefs) / np.where(prepared.weights > 0, prepared.weights, 1)
    else:
        caps = prepared.build_coef_table(
            (b.machines, svm.cap * b.result.machines.scale[:, None]) for b in batches
        )
    support, coefs = prepared.merger.distribute(coefs, caps, data.weights)
    if any(batch.result.w is not None for batch in batches):  # Σ coef x would lose w to rounding
        return build_weight_fields(_collect_weights(prepared, batches)) | {
            "support_count": len(support)
        }
    vectors = data.X[support] if prepared.kernel.reads_features else np.zeros((len(support), 0))
    classes = None if prepared.split.vector_classes is None else data.y[support]
    return {"vectors": vectors, "vector_classes": classes, "coefs": coefs, "support": support}


def _collect_weights(prepared: Prepared, batches: list[TrainedBatch]) -> np.ndarray:
    X = prepared.data.X
    w = np.zeros((len(prepared.split), X.shape[1]))
    for machines, result, _ in batches:
        batch_weights = prepared.compute_w(machines, result)
        # The solver may have been given only the columns that a sparse X uses.
        w[
            machines[:, None],
            np.arange(X.shape[1]) if batch_weights.shape[1] == X.shape[1] else find_used_columns(X),
        ] = batch_weights
    return w
