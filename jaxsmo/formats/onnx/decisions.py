"""From scores to classes and probabilities, as `multiclass` and `probability` define them."""

import numpy as np

from jaxsmo.formats.onnx.graph import Graph, Value
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.probability import MIN_PROBABILITY
from jaxsmo.problems.multiclass import get_pair_indices


def predict_class_indices(graph: Graph, model: FittedModel, scores: Value) -> Value:
    """Each row's class index; for multilabel, 0 or 1 for each class."""
    if model.multiclass == "multilabel":
        return graph.cast(graph.Greater(scores, 0.0), int)
    if len(model.biases) == 1:
        return graph.Reshape(graph.cast(graph.Greater(scores, float(model.cut)), int), [-1])
    if model.multiclass == "ovo":  # a score of zero votes for the later class
        class_count = len(model.labels or ())
        later_wins = graph.Gather(
            graph.GreaterOrEqual(scores, 0.0), get_pair_indices(class_count), axis=1
        )
        has_vote = graph.And(
            graph.Xor(later_wins, _get_signs(class_count) < 0), _get_signs(class_count) != 0
        )
        scores = graph.sum(graph.cast(has_vote, float), 2)
    return graph.ArgMax(scores, axis=1, keepdims=0)  # the first, in a tie


def build_probabilities(graph: Graph, model: FittedModel, scores: Value) -> Value:
    """(rows, classes)."""
    slopes, offsets = np.asarray(model.platt, float).T
    logits, class_count = graph.Add(graph.Mul(scores, slopes), offsets), len(model.labels or ())
    if model.multiclass == "ovo":
        logits = graph.Mul(
            graph.Gather(logits, get_pair_indices(class_count), axis=1), _get_signs(class_count)
        )
    p = graph.Clip(graph.Sigmoid(logits), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    if model.multiclass == "multilabel":
        return p
    if model.multiclass == "ovo":
        p = _couple_pairs(graph, p, class_count)
    return graph.Div(p, graph.sum(p, 1, keepdims=True))


def _get_signs(class_count: int) -> np.ndarray:
    """(k, k): 1 where the row's class is the later of the pair, −1 where it is the earlier."""
    return np.tri(class_count) - np.tri(class_count).T


def _couple_pairs(graph: Graph, pair_probabilities: Value, class_count: int) -> Value:
    """The solution of (Q + 1) p = 1. ONNX has no solver, so this is Gauss–Jordan elimination."""
    eye = np.eye(class_count)
    pair_probabilities = graph.Mul(pair_probabilities, 1 - eye)
    diagonal = graph.Mul(
        graph.sum(graph.Mul(pair_probabilities, pair_probabilities), 1, keepdims=True), eye
    )
    Q = graph.Sub(
        diagonal, graph.Mul(pair_probabilities, graph.Transpose(pair_probabilities, perm=[0, 2, 1]))
    )
    system = graph.Pad(graph.Add(Q, 1.0), [0, 0, 0, 0, 0, 1], 1.0)

    def eliminate(graph: Graph, iteration: Value, system: Value) -> list[Value]:
        pivot = graph.Unsqueeze(
            iteration, [0]
        )  # the matrix is positive definite, so no rows are swapped
        row = graph.Gather(system, pivot, axis=1)
        row = graph.Div(row, graph.Gather(row, pivot, axis=2))
        factors = graph.Sub(graph.Gather(system, pivot, axis=2), graph.Gather(eye, pivot, axis=1))
        return [graph.Sub(system, graph.Mul(factors, row))]

    (solved,) = graph.add_loop(class_count, eliminate, system)
    return graph.Max(graph.Gather(solved, class_count, axis=2), MIN_PROBABILITY**2)
