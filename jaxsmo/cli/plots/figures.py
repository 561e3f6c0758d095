"""Saving figures. matplotlib is optional, so the plotting modules import it from here."""

import warnings
from collections.abc import Iterable
from pathlib import Path

from jaxsmo import files
from jaxsmo.cli.text import escape_controls, print_note
from jaxsmo.errors import InputError

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise InputError(
        "plots need matplotlib: pip install matplotlib, or install jaxsmo with its [plot] extra"
    ) from None

__all__ = [
    "Axes",
    "Figure",
    "ListedColormap",
    "check_path",
    "matplotlib",
    "save_figure",
    "shorten_name",
]

matplotlib.rcParams["text.parse_math"] = False  # a label such as $5-$10 is text

EXTENSIONS = ".png", ".svg", ".pdf", ".jpg", ".jpeg"
MAX_NAME_LENGTH = 40  # characters; a longer name leaves too little space for the axes


def check_path(path: str, input_paths: Iterable[str | None], option: str = "--plot") -> None:
    """Raise InputError if `path` has no image extension, is unwritable, or is an input."""
    if Path(path).suffix.lower() not in EXTENSIONS:
        raise InputError(f"{option} must end in one of {', '.join(EXTENSIONS)}, not {path!r}")
    files.check_output(path, [*input_paths, files.STANDARD_OUTPUT])


def save_figure(figure: Figure, path: str) -> None:
    """Write a figure in the format of the path's extension."""
    with files.open_atomic(path) as stream, warnings.catch_warnings(record=True) as caught_warnings:
        figure.savefig(stream, format=Path(path).suffix[1:].lower(), dpi=120)
    if caught_warnings:  # such as one for each character that the font lacks
        print_note(f"note: {caught_warnings[0].message}")


def shorten_name(name: str) -> str:
    """A column name, escaped and truncated to `MAX_NAME_LENGTH`."""
    name = escape_controls(name)
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 1]}…"
