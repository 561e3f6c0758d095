"""A chart of the columns' importance."""

import textwrap

from jaxsmo.cli.display import describe_importance
from jaxsmo.cli.plots.figures import Figure, shorten_name
from jaxsmo.model_selection.explain import Importance

MAX_BAR_COUNT = 25


def draw_importances(columns: list[Importance]) -> Figure:
    """A bar for each of the most important columns, with its standard deviation."""
    top = columns[:MAX_BAR_COUNT]
    figure = Figure((7, 1.5 + 0.3 * len(top)), layout="constrained")
    axes = figure.subplots()
    positions = range(len(top))
    axes.barh(positions, [entry.importance for entry in top], xerr=[entry.std for entry in top])
    axes.set_yticks(positions, [shorten_name(entry.column) for entry in top])
    axes.axvline(0, color="k", linewidth=0.8)
    axes.invert_yaxis()
    axes.locator_params("x", nbins=6)
    axes.set_xlabel(textwrap.fill(describe_importance(columns[0].metric), 60))
    suffix = (
        f": the first {MAX_BAR_COUNT} of {len(columns):,}" if len(columns) > MAX_BAR_COUNT else ""
    )
    axes.set_title(f"importance of each column{suffix}")
    return figure
