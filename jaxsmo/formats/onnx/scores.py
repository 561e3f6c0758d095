"""The machines' scores as ONNX operators, in float64, so that labels match `predict`."""

from typing import Any

import numpy as np

from jaxsmo.data.matrices import compute_squared_norms, densify
from jaxsmo.formats.onnx.graph import Graph, Value
from jaxsmo.kernels.matrix import needs_differences
from jaxsmo.kernels.standard import RBF, ChiSquared, Laplacian, Linear, Polynomial, Sigmoid
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.multiclass import get_coef_row, list_pairs

KERNELS = Linear, Polynomial, RBF, Sigmoid, Laplacian, ChiSquared


def count_values_per_row(model: FittedModel) -> int:
    """The size of the largest tensor that scoring one row makes."""
    vector_count = 1 if isinstance(model.kernel, Linear) else len(model.support)
    return max(
        vector_count * (model.features if _uses_differences(model) else 1), 2 * len(model.biases)
    )


def build_scores(graph: Graph, model: FittedModel, X: Value) -> Value:
    """(rows, machines)."""
    biases = np.asarray(model.biases, float)
    if isinstance(model.kernel, Linear) or not len(model.support):
        w = densify(model.weight_matrix)
        return graph.Add(graph.MatMul(X, w.T.astype(float)), biases)
    vectors, coefs = densify(model.vectors).astype(float), np.asarray(model.coefs, float).T
    if model.vector_classes is None:
        return graph.Add(
            graph.MatMul(_build_kernel_values(graph, model, X, vectors), coefs), biases
        )

    # A vector contributes only to the pairs that include its class, so sum by class.
    order, class_count = np.argsort(model.vector_classes, kind="stable"), coefs.shape[1] + 1
    class_sizes = np.bincount(model.vector_classes, minlength=class_count)
    K = _build_kernel_values(graph, model, X, vectors[order])
    class_blocks = graph.add_node("Split", (K, class_sizes), class_count, axis=1)
    class_coefs = np.split(coefs[order], np.cumsum(class_sizes)[:-1])
    sums = graph.Concat(*map(graph.MatMul, class_blocks, class_coefs), axis=1)
    a, b = list_pairs(class_count).T.astype(int)
    first, second = (
        graph.Gather(sums, side * (class_count - 1) + get_coef_row(side, a, b), axis=1)
        for side in (a, b)
    )
    return graph.Add(graph.Add(first, second), biases)


def _build_kernel_values(graph: Graph, model: FittedModel, X: Value, vectors: np.ndarray) -> Value:
    kernel: Any = model.kernel
    gamma = np.broadcast_to(np.asarray(kernel.gamma, float), model.features)  # one for each feature
    if _uses_differences(model):
        return graph.Exp(graph.MatMul(-gamma, _build_distance_terms(graph, kernel, X, vectors)))
    if isinstance(kernel, RBF):  # one product gives the whole exponent, from (x, ‖x‖², 1)
        centre, factors = vectors.mean(axis=0), np.sqrt(gamma)
        X, vectors = graph.Mul(graph.Sub(X, centre), factors), (vectors - centre) * factors
        X = graph.Concat(X, graph.sum(graph.Mul(X, X), 1, keepdims=True), axis=1)
        terms = np.column_stack(
            [2 * vectors, -np.ones(len(vectors)), -compute_squared_norms(vectors)]
        )
        return graph.Exp(graph.MatMul(graph.Pad(X, [0, 0, 0, 1], 1.0), terms.T))
    inner = graph.Add(graph.MatMul(X, (gamma * vectors).T), float(kernel.coef0))
    if isinstance(kernel, Sigmoid):
        return graph.Tanh(inner)
    return graph.Pow(inner, float(kernel.degree))


def _build_distance_terms(graph: Graph, kernel: Any, X: Value, vectors: np.ndarray) -> Value:
    """(rows, features, vectors): each feature's term of the kernel's distance."""
    X = graph.Unsqueeze(X, [2])
    difference = graph.Sub(X, vectors.T)
    if isinstance(kernel, Laplacian):
        return graph.Abs(difference)
    terms = graph.Mul(difference, difference)
    if isinstance(kernel, ChiSquared):  # where both are zero, so is the term
        terms = graph.Div(terms, graph.Add(X, np.maximum(vectors.T, np.finfo(float).tiny)))
    return terms


def _uses_differences(model: FittedModel) -> bool:
    """Whether the kernel needs x − z: by definition, or to avoid cancellation in a product."""
    if not isinstance(model.kernel, RBF) or not len(model.support):
        return isinstance(model.kernel, Laplacian | ChiSquared)
    vectors = densify(model.vectors)
    return bool(
        needs_differences(model.kernel.estimate_rounding(vectors - vectors.mean(axis=0)).max())
    )
