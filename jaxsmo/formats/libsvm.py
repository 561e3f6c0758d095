"""LIBSVM's model text, as `svm-train` writes it and `svm-predict` reads it.

LIBSVM's score for a pair of classes is positive for the first, and jaxsmo's for the second. With
two classes the labels are swapped; with more, the signs are negated.
"""

import itertools
import math
from typing import IO, Any

import numpy as np

from jaxsmo.data.readers.libsvm import read_libsvm
from jaxsmo.data.tables.schema import Schema
from jaxsmo.errors import InputError
from jaxsmo.formats.text_format import check_exportable, parse_header, write_lines
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.standard import RBF, Linear, Polynomial, Precomputed, Sigmoid
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.formulations import CSVC, SVR, NuSVC, NuSVR, OneClass, QuantileSVR
from jaxsmo.problems.parameters import validate_settings
from jaxsmo.problems.problem import Status

_FORMULATIONS: dict[str, Any] = {
    "c_svc": CSVC,
    "nu_svc": NuSVC,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
    "one_class": OneClass,
}
_KERNELS: dict[str, Any] = {
    "linear": Linear,
    "polynomial": Polynomial,
    "rbf": RBF,
    "sigmoid": Sigmoid,
    "precomputed": Precomputed,
}
_TYPE_NAMES = {cls: name for name, cls in (_FORMULATIONS | _KERNELS).items()}
_TYPE_NAMES[QuantileSVR] = "epsilon_svr"  # which predicts in the same way
_KERNEL_SETTINGS = {"degree": int, "gamma": float, "coef0": float}
_HEADER_KEYS = {
    *("svm_type", "kernel_type", "nr_class", "total_sv", "rho", "label", "nr_sv"),
    *("probA", "probB", "prob_density_marks", *_KERNEL_SETTINGS),
}


def read_libsvm_model(source: str, lines: list[str]) -> FittedModel:
    """The model. The text holds no C or nu, objective or gap, so those are None or NaN."""
    header, body_start = parse_header(lines, "SV", 30)
    if unknown := header.keys() - _HEADER_KEYS:
        raise ValueError(f"unknown line {min(unknown)!r}")
    kernel_name = header["kernel_type"][0]
    if kernel_name not in _KERNELS:
        raise InputError(
            f"{source}: LIBSVM's {kernel_name} kernel is not supported in model files; "
            f"kernel_type must be one of {', '.join(_KERNELS)}"
        )
    svm = _FORMULATIONS[header["svm_type"][0]]
    kernel_type = _KERNELS[kernel_name]
    converters = _list_kernel_settings(kernel_type())
    kernel = kernel_type(**{name: convert(header[name][0]) for name, convert in converters})
    class_count, vector_count = int(header["nr_class"][0]), int(header["total_sv"][0])
    rows = read_libsvm(source, lines, body_start, max(class_count - 1, 1))
    is_truncated = bool(lines[-1].strip())
    if len(rows.lines) != vector_count or is_truncated:
        raise InputError(
            f"{source} is truncated or damaged: total_sv is {vector_count}, but it has "
            f"{len(rows.lines) - is_truncated} complete support vectors"
        )
    labels = tuple(map(int, header["label"])) if svm.task == "classification" else None
    is_multiclass = labels is not None and class_count > 2
    # With one class there is no machine. A score that is always negative gives the only label.
    rho = np.array(header["rho"], float) if class_count > 1 else np.ones(1)
    class_sizes = np.array(header["nr_sv"] if labels else [vector_count], int)
    has_all_labels = not labels or len(labels) == class_count
    if class_sizes.sum() != vector_count or class_sizes.min() < 0 or not has_all_labels:
        raise ValueError("nr_sv or label does not agree with total_sv and nr_class")
    platt = None
    if labels and class_count > 1 and header.keys() & {"probA", "probB"}:
        signs = [-1, 1 if is_multiclass else -1]
        platt = np.array([header["probA"], header["probB"]], float).T * signs
    kernel = validate_settings(kernel, Kernel, "kernel")
    vectors, schema = rows.X[:, rows.first_index :], Schema(first_index=rows.first_index)
    if not kernel.reads_features:  # each vector is only its serial number, at index 0
        vectors, schema = np.zeros((vector_count, 0)), Schema(serials=tuple(map(int, rows.X.data)))
    return FittedModel(
        svm=svm(**dict.fromkeys(vars(svm()).keys() & {"C", "nu", "epsilon"})),
        kernel=kernel,
        vectors=vectors,
        vector_classes=np.repeat(np.arange(class_count), class_sizes) if is_multiclass else None,
        coefs=-rows.leading.T if is_multiclass else rows.leading.T,
        residuals=None,
        biases=rho if is_multiclass else -rho,
        multiclass="ovo",
        objective=math.nan,
        gap=math.nan,
        step_counts=np.zeros(len(rho), int),
        status=Status.FINISHED,
        support=np.arange(vector_count),
        platt=platt,
        scaling=None,
        labels=labels if is_multiclass or not labels else labels[::-1],
        rows=vector_count,
        precision="float64",
        open_ended=kernel.reads_features,
        schema=schema,
    )


def write_libsvm_model(model: FittedModel, stream: IO[bytes]) -> None:
    """Write a model. Raise InputError if the format cannot represent its predictions."""
    import scipy.sparse

    is_multiclass = model.vector_classes is not None
    is_standard_kernel = type(model.kernel) in _KERNELS.values()
    shares_vectors = len(model.biases) > 1 and not is_multiclass
    check_exportable(
        model,
        "LIBSVM",
        {
            "machines with shared vectors (one-vs-rest or compressed)": shares_vectors,
            f"a {model.kernel.name or 'custom'} kernel": not is_standard_kernel,
            "a precomputed kernel whose columns are not numbered from 1": not (
                model.kernel.reads_features or model.input_spec.schema.serials
            ),
            "a gamma for each feature": np.ndim(getattr(model.kernel, "gamma", 0)) > 0,
        },
    )
    sign = -1 if is_multiclass else 1
    vector_classes = model.vector_classes if is_multiclass else (model.coef < 0).astype(int)
    order = np.argsort(vector_classes, kind="stable")
    converters = _list_kernel_settings(model.kernel)
    header: dict[str, Any] = {
        "svm_type": [_TYPE_NAMES[type(model.svm)]],
        "kernel_type": [_TYPE_NAMES[type(model.kernel)]],
        **{name: [convert(getattr(model.kernel, name))] for name, convert in converters},
        "nr_class": [len(model.labels) if model.labels else 2],
        "total_sv": [len(order)],
        "rho": -sign * model.biases,
    }
    if header["nr_class"] == [1]:
        header["rho"] = []
    if model.labels:
        header["label"] = map(int, model.labels if is_multiclass else model.labels[::-1])
        if model.platt is not None:
            header |= {"probA": -model.platt[:, 0], "probB": -sign * model.platt[:, 1]}
        header["nr_sv"] = np.bincount(vector_classes, minlength=len(model.labels))
    if model.svm.task == "regression" and model.nonconformities is not None:
        header["probA"] = [_estimate_laplace_scale(model.nonconformities)]
    lines = [" ".join(map(str, [key, *values])) for key, values in header.items()] + ["SV"]
    vectors, first_index = model.vectors[order], model.input_schema.first_index
    if not model.kernel.reads_features:
        serials = np.array(model.input_spec.schema.serials)
        vectors, first_index = serials[model.support[order], None], 0
    vectors = scipy.sparse.csr_array(vectors)
    coefs = (sign * model.coefs).T[order].tolist()
    for coef, (start, stop) in zip(coefs, itertools.pairwise(vectors.indptr), strict=True):
        indices = vectors.indices[start:stop] + first_index
        pairs = map("{}:{}".format, indices.tolist(), vectors.data[start:stop].tolist())
        lines.append(" ".join([*map(str, coef), *pairs]))
    write_lines(lines, stream)


def _estimate_laplace_scale(errors: np.ndarray) -> float:
    """LIBSVM's σ: the mean held-out error, without those beyond five standard deviations."""
    return float(errors[errors <= 5 * 2**0.5 * errors.mean()].mean())


def _list_kernel_settings(kernel: Kernel) -> list[tuple[str, type]]:
    """The name and type of each header line that a kernel has."""
    return [(name, convert) for name, convert in _KERNEL_SETTINGS.items() if hasattr(kernel, name)]
