"""A heat map of a search's scores."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxsmo.cli.plots.figures import Figure
from jaxsmo.cli.text import format_value
from jaxsmo.formats.native import describe_settings
from jaxsmo.model.evaluation import LOWER_IS_BETTER
from jaxsmo.model_selection.results import Search, Trial


def draw_heat_map(search: Search) -> Figure:
    """The best score for each pair of values of the first two settings that vary."""
    scales = ["scale"] if len({trial.scale for trial in search.trials}) > 1 else []
    row_setting, column_setting = [*search.axes, *scales, "kernel", ""][:2]

    def get_cell(trial: Trial) -> tuple[Any, Any]:
        settings = trial.settings | {
            "kernel": describe_settings(trial.kernel)["name"],
            "scale": trial.scale,
        }
        return settings.get(row_setting), settings.get(column_setting)

    best_scores = {get_cell(trial): trial.score for trial in reversed(search.trials)}
    rows, columns = map(_sort_distinct, zip(*best_scores, strict=True))
    scores = np.array(
        [[best_scores.get((row, column), np.nan) for column in columns] for row in rows]
    )

    figure = Figure((7.5, 5.5), layout="constrained")
    axes = figure.subplots()
    colour_map = "viridis_r" if search.metric in LOWER_IS_BETTER else "viridis"
    figure.colorbar(
        axes.imshow(scores, colour_map, origin="lower", aspect="auto"), label=search.metric
    )
    axes.set_xticks(range(len(columns)), [*map(format_value, columns)], rotation=45, ha="right")
    axes.set_yticks(range(len(rows)), [*map(format_value, rows)])
    row, column = get_cell(search.best)
    axes.plot(columns.index(column), rows.index(row), "*", color="red", markersize=16)
    title = f"cross-validated {search.metric}; the star is the best, {search.best.score:.4g}"
    axes.set(xlabel=column_setting, ylabel=row_setting, title=title)
    return figure


def _sort_distinct(values: Iterable[Any]) -> list[Any]:
    return sorted(set(values), key=lambda value: (value is None, value))
