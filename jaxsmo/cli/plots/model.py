"""Plots of a model. An artist with a `gid` appears in the legend under that name."""

from typing import Any

import numpy as np

from jaxsmo.cli.plots.curves import draw_curves
from jaxsmo.cli.plots.figures import Axes, Figure, ListedColormap, matplotlib
from jaxsmo.cli.text import escape_controls, format_settings
from jaxsmo.data.examples import Examples
from jaxsmo.data.matrices import densify
from jaxsmo.errors import InputError
from jaxsmo.formats.native import describe_settings
from jaxsmo.model.evaluation import Targets
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.multiclass import build_pairwise_scores, predict_class_indices

MAX_POINT_COUNT = 5000
MAX_LEGEND_LENGTH = 30
GRID_SIZE = 400  # evaluation points along each axis

POINT_STYLE: Any = {"alpha": 0.6, "linewidths": 0}
VECTOR_STYLE: Any = {"s": 55, "facecolors": "none", "edgecolors": "k", "linewidths": 0.6}
LINE_STYLE: Any = {"color": "k", "linewidth": 1}
TUBE_STYLE: Any = {"color": "k", "alpha": 0.12, "linewidth": 0}
REGION_STYLE: Any = {"origin": "lower", "aspect": "auto", "alpha": 0.15, "interpolation": "nearest"}


def draw_model(model: FittedModel, data: Examples) -> Figure:
    """Plot the curve or boundary if the feature count allows it, and otherwise the scores."""
    if model.targets:
        raise InputError("plot draws one target, and this model has several")
    rows = np.sort(np.random.default_rng(0).permutation(data.X.shape[0])[:MAX_POINT_COUNT])
    X, y = data.X[rows], None if data.y is None else data.y[rows]
    names = [*map(escape_controls, model.input_schema.get_feature_names(min(model.features, 2)))]
    targets = _encode_binary_targets(model, data)
    figure = Figure((11, 8.5) if targets else (7, 5), layout="constrained")
    axes, *panels = figure.subplots(2, 2).flat if targets else [figure.subplots()]
    if targets:
        draw_curves(panels, model, data.X, targets)
    if model.svm.task == "regression":
        _draw_regression(axes, model, X, y, names[0])
    elif model.multiclass == "multilabel":
        _draw_label_scores(axes, model, X, y)
    elif model.features == 2 and model.kernel.reads_features:
        _draw_boundary(axes, model, densify(X), _choose_groups(model, X, y))
        axes.set(xlabel=names[0], ylabel=names[1])
    else:
        _draw_scores(axes, model, X, _choose_groups(model, X, y))
    axes.locator_params("x", nbins=5)  # long numbers, such as prices, must not touch

    artists = *axes.collections, *axes.patches, *axes.lines
    legend_artists = [artist for artist in artists if artist.get_gid()][:MAX_LEGEND_LENGTH]
    labels = [str(artist.get_gid()) for artist in legend_artists]
    figure.legend(legend_artists, labels, loc="outside lower center", ncols=5, frameon=False)
    parts = (
        format_settings(describe_settings(part), digits=3) for part in (model.svm, model.kernel)
    )
    figure.suptitle(", ".join(parts))
    return figure


def _encode_binary_targets(model: FittedModel, data: Examples) -> Targets | None:
    """The labels, if they show both a positive class and others."""
    if data.y is None or model.svm.task == "regression" or len(model.biases) > 1:
        return None
    targets = Targets.encode(model, data.y, data.source)
    return targets if targets and 0 < np.mean(targets.y == targets.positive) < 1 else None


def _choose_groups(model: FittedModel, X: Any, y: np.ndarray | None) -> np.ndarray:
    """What the rows are coloured by: their labels if they have any, or else their predictions."""
    if y is not None and (model.labels or len(set(y.tolist())) <= MAX_LEGEND_LENGTH):
        return y
    predicted = model.predict(X)
    return predicted if model.labels else np.where(predicted > 0, "inlier", "outlier")


def _assign_colours(model: FittedModel, y: np.ndarray) -> dict[Any, Any]:
    """A colour for each label, the model's first."""
    labels = dict.fromkeys([*(model.labels or ()), *sorted(set(y.tolist()), key=str)])
    palette = matplotlib.colormaps["tab10" if len(labels) <= 10 else "tab20"]
    return {label: palette(index % palette.N) for index, label in enumerate(labels)}


def _list_levels(model: FittedModel) -> list[tuple[str, list[float], Any]]:
    """The scores to draw lines at: each line's name, its scores and its style."""
    boundary, margin = ("boundary", [model.cut], "-"), ("margin", [-1.0, 1.0], "--")
    return [boundary, margin] if model.labels else [boundary]


def _draw_boundary(axes: Axes, model: FittedModel, X: np.ndarray, y: np.ndarray) -> None:
    """The plane of two features: each class's region, the rows and the support vectors."""
    low, high = X.min(axis=0), X.max(axis=0)
    padding = np.where(high > low, 0.08 * (high - low), 1)
    x_values, y_values = np.meshgrid(*np.linspace(low - padding, high + padding, GRID_SIZE).T)
    extent = x_values.min(), x_values.max(), y_values.min(), y_values.max()
    grid = np.column_stack([x_values.ravel(), y_values.ravel()])
    regions = model.from_scores(
        lambda scores: predict_class_indices(scores - model.cut, model.multiclass), grid
    )

    colours = _assign_colours(model, y)
    regions = regions.reshape(GRID_SIZE, GRID_SIZE)
    colour_map = ListedColormap(list(colours.values()) if model.labels else ["white", "grey"])
    axes.imshow(
        regions, colour_map, vmin=-0.5, vmax=colour_map.N - 0.5, extent=extent, **REGION_STYLE
    )
    for label, colour in colours.items():
        rows = X[y == label]
        axes.scatter(rows[:, 0], rows[:, 1], 14, color=colour, gid=escape_controls(label))
    vectors = densify(model.vectors)[:MAX_POINT_COUNT]
    vectors = model.scaling.invert(vectors) if model.scaling else vectors
    axes.scatter(vectors[:, 0], vectors[:, 1], gid="support vector", **VECTOR_STYLE)
    if len(model.biases) == 1:
        scores = model.decision_function(grid).reshape(GRID_SIZE, GRID_SIZE)
        for name, levels, style in _list_levels(model):
            axes.contour(
                x_values, y_values, scores, levels, colors="k", linestyles=style, linewidths=1
            )
            axes.plot([], [], linestyle=style, gid=name, **LINE_STYLE)
    axes.set(xlim=extent[:2], ylim=extent[2:])


def _draw_scores(axes: Axes, model: FittedModel, X: Any, y: np.ndarray) -> None:
    """Each class's scores, with the boundary and margins; for multiclass, the lowest pairwise."""
    colours, scores = _assign_colours(model, y), model.pair_scores(X)
    axes.set_xlabel("score")
    if scores.shape[1] > 1:
        labels = list(model.labels or ())
        true_classes = np.array(
            [labels.index(label) if label in labels else 0 for label in y.tolist()]
        )
        pair_scores = (
            build_pairwise_scores(scores)
            if model.multiclass == "ovo"
            else scores[:, :, None] - scores[:, None]
        )
        pair_scores = np.where(np.eye(len(labels), dtype=bool), np.inf, pair_scores)
        scores = pair_scores[np.arange(len(true_classes)), true_classes].min(axis=1, keepdims=True)
        axes.set_xlabel("the class's score against the nearest other class")
    y_offsets = np.random.default_rng(0).uniform(-0.35, 0.35, len(y))
    for index, (label, colour) in enumerate(colours.items()):
        axes.scatter(
            scores[y == label, 0], index + y_offsets[y == label], 10, color=colour, **POINT_STYLE
        )
    axes.set_yticks(range(len(colours)), [escape_controls(label) for label in colours])
    for name, levels, style in _list_levels(model):
        lines = [axes.axvline(level, linestyle=style, **LINE_STYLE) for level in levels]
        lines[0].set_gid(name)


def _draw_label_scores(axes: Axes, model: FittedModel, X: Any, y: np.ndarray | None) -> None:
    """For multilabel, each label's scores, of the rows that have it and of those that do not."""
    scores = model.pair_scores(X)[:, :MAX_LEGEND_LENGTH]
    label_count = scores.shape[1]
    has_label = scores > 0 if y is None else y[:, :label_count] > 0
    y_offsets = np.arange(label_count) + np.random.default_rng(0).uniform(-0.35, 0.35, scores.shape)
    for name, is_selected in (("without the label", ~has_label), ("with the label", has_label)):
        axes.scatter(scores[is_selected], y_offsets[is_selected], 10, gid=name, **POINT_STYLE)
    axes.axvline(0, gid="boundary", **LINE_STYLE)
    axes.set_yticks(range(label_count), [*map(escape_controls, (model.labels or ())[:label_count])])
    axes.set(xlabel="score", ylabel="label")


def _draw_regression(
    axes: Axes, model: FittedModel, X: Any, y: np.ndarray | None, feature: str
) -> None:
    """The fitted curve for one feature; otherwise the targets against the predictions."""
    if y is None:
        axes.hist(model.predict(X), 40)
        axes.set(xlabel="prediction", ylabel="rows")
        return
    target = escape_controls(model.input_schema.target_name or "target")
    is_curve = model.features == 1
    x = densify(X)[:, 0] if is_curve else model.predict(X)
    line = np.linspace(x.min(), x.max(), GRID_SIZE)
    fitted = model.predict(line[:, None]) if is_curve else line
    axes.scatter(x, y, 12, gid="rows", **POINT_STYLE)
    axes.plot(line, fitted, gid="prediction", **LINE_STYLE)
    if epsilon := getattr(model.svm, "epsilon", None):
        axes.fill_between(
            line, fitted - epsilon, fitted + epsilon, gid="epsilon tube", **TUBE_STYLE
        )
    axes.set(xlabel=feature if is_curve else f"predicted {target}", ylabel=target)
