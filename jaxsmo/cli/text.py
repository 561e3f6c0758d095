"""Text formatting, and escaping of user data for terminals and spreadsheets."""

import contextlib
import math
import sys
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jaxsmo.data.tables.numbers import looks_numeric

MAX_LIST_LENGTH = 12  # rows of a long list that a terminal shows


def escape_controls(text: Any) -> str:
    """Escape control and bidirectional characters, which terminals interpret and XML forbids."""
    return "".join(repr(c)[1:-1] if _is_control(c) else c for c in str(text))


def _is_control(character: str) -> bool:
    category = unicodedata.category(character)
    return category in ("Cc", "Cf", "Cs", "Zl", "Zp") or character in "\ufffe\uffff"


def escape_formula(value: Any) -> Any:
    """Prefix a quote to text that a spreadsheet would evaluate. Numbers are unchanged."""
    if not isinstance(value, str):
        return value
    is_formula = len(value) > 1 and value.lstrip().startswith(("=", "+", "-", "@"))
    return "'" + value if is_formula and not looks_numeric(value) else value


def print_note(message: str) -> None:
    """One line on standard error."""
    print(escape_controls(message), file=sys.stderr)


@contextlib.contextmanager
def print_warnings() -> Iterator[None]:
    """Print each `UserWarning` raised in the block as one line on standard error."""
    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = lambda message, *_, **__: print_note(f"warning: {message}")
        yield


def format_value(value: Any, digits: int = 6) -> str:
    """A value as a report prints it."""
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return "-" if value is None else escape_controls(value)


def format_metric(value: float) -> str:
    """A metric, or "-" if it is undefined."""
    return format_value(float(value) if math.isfinite(value) else None)


def format_line(title: str, text: str) -> str:
    """One line of a report."""
    return f"{title:<17} {text}"


def format_list(names: Sequence[Any]) -> str:
    """The first `MAX_LIST_LENGTH` names, and the count of the rest."""
    suffix = f", and {len(names) - MAX_LIST_LENGTH:,} more" if len(names) > MAX_LIST_LENGTH else ""
    return ", ".join(map(escape_controls, names[:MAX_LIST_LENGTH])) + suffix


def format_settings(settings: Mapping[str, Any], digits: int = 6) -> str:
    """A formulation's or kernel's name, and then each of its values."""
    values = (
        f"{key} = {format_value(value, digits)}" for key, value in settings.items() if key != "name"
    )
    return ", ".join([settings["name"], *values])


def format_table(
    titles: Sequence[Any], rows: Iterable[Iterable[Any]], show_all: bool = True
) -> list[str]:
    """Aligned lines. A terminal gets only `MAX_LIST_LENGTH` rows, unless `show_all`."""
    rows = list(rows)
    is_truncated = not show_all and sys.stdout.isatty()
    hidden_count = max(len(rows) - MAX_LIST_LENGTH, 0) if is_truncated else 0
    texts = [[*map(format_value, row)] for row in (titles, *rows[: len(rows) - hidden_count])]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = ["  " + "  ".join(map(str.rjust, row, widths)) for row in texts]
    if hidden_count:
        lines.append(f"  ... and {hidden_count:,} more (--all shows them)")
    return lines
