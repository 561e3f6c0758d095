"""What the plots draw: their axes, labels, legends and data."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from PIL import Image
from sklearn import metrics

import jaxsmo
from tests.support.datasets import make_blobs, make_loan_table, make_samples
from tests.support.environment import IRIS_PATH
from tests.support.tables import format_csv


@pytest.fixture
def saved_figures(monkeypatch):
    """Record each figure that is saved."""
    figures, savefig = [], Figure.savefig

    def record(figure, *arguments, **options):
        figures.append(figure)
        savefig(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", record)
    return figures


@pytest.fixture
def fit_and_plot(run_cli, write_file, saved_figures):
    """Fit a model on columns a, b, … and y, and return it with its plot."""

    def run(X, y, *options):
        write_file(format_csv(X, y, ",".join([*"abcd"[: X.shape[1]], "y\n"])))
        assert run_cli("fit", "data.txt", "--target", "y", "--model", "m.npz", *options).status == 0
        assert run_cli("plot", "m.npz", "data.txt").status == 0
        return jaxsmo.load("m.npz"), saved_figures[-1]

    return run


def get_artist(axes, gid):
    (artist,) = (child for child in axes.get_children() if child.get_gid() == gid)
    return artist


def get_texts(artists):
    return [artist.get_text() for artist in artists]


def get_legend_labels(figure):
    return get_texts(figure.legends[0].get_texts())


def get_axis_labels(axes):
    return axes.get_xlabel(), axes.get_ylabel()


def sort_rows(rows):
    return np.array(sorted(np.asarray(rows).tolist()))


def assert_regions_match_predictions(axes, model, labels):
    (image,) = axes.images
    regions, (left, right, bottom, top) = np.asarray(image.get_array()), image.get_extent()
    grid = np.meshgrid(
        np.linspace(left, right, regions.shape[1]), np.linspace(bottom, top, regions.shape[0])
    )
    points = np.stack(grid, axis=-1)[::7, ::7].reshape(-1, 2)
    assert image.origin == "lower" and len(np.unique(regions)) == len(labels)
    np.testing.assert_array_equal(
        np.array(labels)[regions[::7, ::7].ravel()], model.predict(points)
    )


@pytest.mark.parametrize("class_count", [2, 3])
def test_two_features_show_rows_regions_and_support_vectors(fit_and_plot, class_count):
    X, y = make_blobs(60, class_count, 2)
    X = X * [1, 50] + 7  # the model scales these, and the plot is in the original units
    model, figure = fit_and_plot(X, y, "-C", 2)
    axes = figure.axes[0]
    assert get_axis_labels(axes) == ("a", "b") and figure.get_suptitle().startswith("c-svc")
    for label in range(class_count):
        np.testing.assert_allclose(get_artist(axes, str(label)).get_offsets(), X[y == label])
    vectors = get_artist(axes, "support vector").get_offsets()
    np.testing.assert_allclose(sort_rows(vectors), sort_rows(X[model.support]))
    assert_regions_match_predictions(axes, model, range(class_count))
    lines = ["boundary", "margin"] if class_count == 2 else []
    assert get_legend_labels(figure) == [*map(str, range(class_count)), "support vector", *lines]


@pytest.mark.parametrize(("svm", "levels"), [("c-svc", [0, -1, 1]), ("one-class", [0])])
def test_contours_lie_on_the_boundary_and_margins(fit_and_plot, svm, levels):
    model, figure = fit_and_plot(*make_samples(60, 2), "--svm", svm)
    contours = [child for child in figure.axes[0].collections if isinstance(child, ContourSet)]
    paths = [path for contour in contours for path in contour.get_paths()]
    for level, path in zip(levels, paths, strict=True):
        assert len(path.vertices) > 100
        np.testing.assert_allclose(model.decision_function(path.vertices), level, atol=2e-3)
    assert_regions_match_predictions(figure.axes[0], model, [-1, 1])


@pytest.mark.parametrize(("svm", "levels"), [("c-svc", [0, -1, 1]), ("one-class", [0])])
@pytest.mark.parametrize("feature_count", [1, 3])
def test_other_feature_counts_show_scores_by_class(fit_and_plot, svm, levels, feature_count):
    X, y = make_blobs(40, 2, feature_count)
    model, figure = fit_and_plot(X, y, "--svm", svm)
    axes = figure.axes[0]
    assert axes.get_xlabel() == "score" and get_texts(axes.get_yticklabels()) == ["0", "1"]
    for label, points in zip((0, 1), axes.collections, strict=True):
        scores, heights = points.get_offsets().T
        np.testing.assert_allclose(scores, model.decision_function(X[y == label]), atol=1e-5)
        assert (heights.round() == label).all()
    assert [line.get_xdata()[0] for line in axes.lines] == levels


def test_multiclass_shows_each_rows_lowest_pairwise_score(fit_and_plot):
    X, y = make_blobs(60, 3, 3)
    model, figure = fit_and_plot(X, y)
    (axes,) = figure.axes
    score_01, score_02, score_12 = model.pair_scores(X).T  # positive for the later class
    pairwise_scores = [(-score_01, -score_02), (score_01, -score_12), (score_02, score_12)]
    for label, points in zip(range(3), axes.collections, strict=True):
        expected = np.minimum(*pairwise_scores[label])[y == label]
        np.testing.assert_allclose(points.get_offsets()[:, 0], expected, atol=1e-5)
    assert get_texts(axes.get_yticklabels()) == ["0", "1", "2"]


def test_multilabel_shows_scores_with_and_without_each_label(run_cli, saved_figures):
    X = make_samples(60)[0]
    has_label = X[:, :3] > 0
    np.savez("data.npz", X=X, y=has_label.astype(int))
    assert run_cli("fit", "data.npz", "--model", "m.npz").status == 0
    assert run_cli("plot", "m.npz", "data.npz").status == 0
    (axes,), scores = saved_figures[0].axes, jaxsmo.load("m.npz").decision_function(X)
    assert get_axis_labels(axes) == ("score", "label")
    for gid, mask in ("with the label", has_label), ("without the label", ~has_label):
        actual, heights = get_artist(axes, gid).get_offsets().T
        np.testing.assert_allclose(actual, scores[mask], atol=1e-5)
        np.testing.assert_array_equal(heights.round(), np.nonzero(mask)[1])


@pytest.mark.parametrize("feature_count", [1, 2])
def test_regression_shows_rows_prediction_and_epsilon_tube(fit_and_plot, feature_count):
    X, y = make_samples(40, 2, task="regression")
    X = X[:, :feature_count]
    model, figure = fit_and_plot(X, y, "--svm", "svr", "--epsilon", 0.25)
    (axes,) = figure.axes

    def compute_line(x):
        return model.predict(np.asarray(x)[:, None]) if feature_count == 1 else x

    x, x_label = (X[:, 0], "a") if feature_count == 1 else (model.predict(X), "predicted y")
    assert get_axis_labels(axes) == (x_label, "y")
    assert get_legend_labels(figure) == ["rows", "epsilon tube", "prediction"]
    np.testing.assert_allclose(get_artist(axes, "rows").get_offsets(), np.c_[x, y], atol=1e-5)
    line_x, line_y = get_artist(axes, "prediction").get_data()
    np.testing.assert_allclose(line_y, compute_line(line_x), atol=1e-5)
    tube_x, tube_y = get_artist(axes, "epsilon tube").get_paths()[0].vertices.T
    np.testing.assert_allclose(abs(tube_y - compute_line(tube_x)), 0.25, atol=1e-5)


def test_binary_curves_match_sklearn_for_the_rarer_class(fit_and_plot):
    X, target = make_samples(100, task="regression")
    is_bad = target > 0.7
    model, figure = fit_and_plot(X, np.where(is_bad, "bad", "good"), "--probability")
    _, roc, precision_recall, calibration = figure.axes
    scores, is_selected = -model.decision_function(X), model.predict(X) == "bad"

    assert get_axis_labels(roc) == ("false positive rate", "recall of bad")
    assert f"{metrics.roc_auc_score(is_bad, scores):.3f}" in roc.get_title()
    curve, _, marker = roc.lines
    expected = metrics.roc_curve(is_bad, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(curve.get_data(), expected)
    expected = metrics.roc_curve(is_bad, is_selected)[:2]
    np.testing.assert_allclose(marker.get_xydata()[0], np.array(expected)[:, 1])

    assert get_axis_labels(precision_recall) == ("recall of bad", "precision")
    assert f"{metrics.average_precision_score(is_bad, scores):.3f}" in precision_recall.get_title()
    precision, recall, _ = metrics.precision_recall_curve(is_bad, scores)
    actual = precision_recall.lines[0].get_xydata()[1:]
    np.testing.assert_allclose(actual, np.c_[recall, precision][-2::-1])

    assert calibration.get_xlabel() == "probability of bad"
    probabilities = model.predict_proba(X)[:, 0]
    deciles = np.argsort(probabilities).reshape(10, 10)
    expected = probabilities[deciles].mean(axis=1), is_bad[deciles].mean(axis=1)
    np.testing.assert_allclose(calibration.lines[0].get_data(), expected, atol=1e-5)


def test_heat_map_shows_each_trial_and_marks_the_best(run_cli, saved_figures):
    grid = "-C", "0.1,1,10", "--gamma", "0.01,1"
    report = run_cli("tune", IRIS_PATH, *grid, "--plot", "map.png", "--json").json
    axes, colour_bar = saved_figures[0].axes
    assert get_axis_labels(axes) == ("gamma", "C") and colour_bar.get_ylabel() == report["metric"]
    C_values, gammas = (
        [*map(float, get_texts(labels))]
        for labels in (axes.get_yticklabels(), axes.get_xticklabels())
    )
    assert (C_values, gammas) == ([0.1, 1, 10], [0.01, 1])
    scores = {(trial["C"], trial["gamma"]): trial["score"] for trial in report["trials"]}
    expected = [[scores[C, gamma] for gamma in gammas] for C in C_values]
    np.testing.assert_allclose(axes.images[0].get_array(), expected)
    best_cell = [gammas.index(report["best"]["gamma"]), C_values.index(report["best"]["C"])]
    assert axes.lines[0].get_xydata().tolist() == [best_cell]


def test_importance_chart_has_one_bar_per_column(run_cli, saved_figures):
    make_loan_table().to_csv("loans.csv", index=False)
    assert run_cli("fit", "loans.csv", "--model", "m").status == 0
    entries = run_cli("explain", "m", "loans.csv", "--plot", "bars.png", "--json").json[
        "importance"
    ]
    (axes,) = saved_figures[0].axes
    assert get_texts(axes.get_yticklabels()) == [entry["column"] for entry in entries]
    assert [bar.get_width() for bar in axes.patches] == [entry["importance"] for entry in entries]
    half_widths = [np.ptp(segment[:, 0]) / 2 for segment in axes.collections[0].get_segments()]
    assert half_widths == pytest.approx([entry["std"] for entry in entries])
    assert axes.yaxis_inverted()  # the most important column is at the top


def test_default_output_path_does_not_overwrite_a_file(fit_and_plot, run_cli):
    fit_and_plot(*make_blobs(40, 3, 3))
    Path("m.png").write_text("existing")
    assert run_cli("plot", "m.npz", "data.txt").out == "wrote m-2.png\n"
    assert Path("m.png").read_text() == "existing"
    with Image.open("m-2.png") as image:
        assert image.format == "PNG" and len(image.getcolors(2**24)) > 100
