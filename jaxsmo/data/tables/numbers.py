"""Numbers as people write them: with either decimal mark, thousands marks, and a unit."""

import collections
import re
from collections.abc import Iterable
from typing import NamedTuple

MAX_EXACT_INTEGER = 2**53  # from here on, float64 rounds two integers to one

# Thousands are marked by spaces, apostrophes, or whichever of . and , is not the decimal mark.
GROUPED_PATTERNS = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[,'’\s])\d{3}((?P=mark)\d{3})*(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.'’\s])\d{3}((?P=mark)\d{3})*(,\d*)?"),
}
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)(?=\s))"
FORMATTED_PATTERN = re.compile(
    rf"(?P<sign>[-+]?)(?P<prefix>{CURRENCY}?)\s?(?P<digits>[-+]?[.,]?\d(?:[\d.,'’\s]{{0,40}}\d)?)"
    rf"\s?(?P<suffix>{CURRENCY}|%|[^\W\d_²³]{{1,12}}[²³]?(?:/[^\W\d_]{{1,5}})?|°[CF]?|)"
)
TRAILING_MINUS_PATTERN = re.compile(r"\d[\d.,'’ ]*\d-")  # one digit, as in 2-, may be a grade
ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}


class TypedNumber(str):
    """The spelling of a cell that is a number in its source, so its decimal mark is a point."""

    __slots__ = ()


class Quantity(NamedTuple):
    """A number with its unit, such as "$", "%" or "kg". A percentage is a fraction."""

    value: float
    unit: str = ""


def convert_to_ascii(word: str) -> str:
    """With full-width characters and the Unicode minus sign as their ASCII equivalents."""
    return word if word.isascii() else word.translate(ASCII_FORMS)


def parse_number(word: str, decimal: str = ".") -> float | None:
    """The value of a bare number; None for anything else."""
    if isinstance(word, TypedNumber):
        return float(word)
    word = convert_to_ascii(word)
    if grouped := GROUPED_PATTERNS[decimal].fullmatch(word):
        word = word.replace(grouped["mark"], "")
    if "_" in word or (decimal == "," and "." in word):
        return None
    try:
        return float(word.replace(decimal, "."))
    except ValueError:
        return None


def parse_quantity(word: str, decimal: str = ".") -> Quantity | None:
    """A number with any unit, which parentheses or a trailing minus negate; else None."""
    if (value := parse_number(word, decimal)) is not None:
        return Quantity(value)
    magnitude, is_negated = _split_negation(word)
    parts = FORMATTED_PATTERN.fullmatch(magnitude)
    if not parts or (value := parse_number(parts["sign"] + parts["digits"], decimal)) is None:
        return None
    unit = parts["prefix"] + parts["suffix"]
    unit = unit.removesuffix("s") if len(unit) > 3 else unit  # 1 day, 2 days
    return Quantity((-value if is_negated else value) / (100 if unit == "%" else 1), unit)


def get_decimal_marks(word: str) -> str:
    """The decimal marks under which a cell with a point or a comma is a number: both, for 1.200."""
    word = convert_to_ascii(word)
    if ("." not in word and "," not in word) or isinstance(word, TypedNumber):
        return ""
    marks = "".join(mark for mark in ".," if parse_quantity(word, mark))
    # Dollars, pounds and an accountant's parentheses go with a decimal point.
    is_english = word.lstrip("-+").startswith(("$", "£", "(")) and "€" not in word
    return "." if marks == ".," and is_english else marks


def looks_numeric(word: str) -> bool:
    """Whether a cell was meant as a number, even a malformed one, without a word as its unit."""
    if (value := parse_number(word)) is not None:
        return value == value
    parts = FORMATTED_PATTERN.fullmatch(
        _split_negation(word)[0].removeprefix("(").removesuffix(")")
    )
    return parts is not None and not parts["suffix"][:1].isalpha()


def find_decimal_mark(columns: Iterable[Iterable[str]], separator: str = "") -> str | None:
    """The mark that most numbers show: 1.5 and 1,234.5 show one, and 1.200 does not.

    If the `separator` is a comma, a point is a decimal point.
    """
    votes: collections.Counter[str] = collections.Counter()
    for column in columns:
        words = [word for word in column if any(map(str.isdigit, word)) or len(word) > 4]
        marks = {word: get_decimal_marks(word) for word in words}
        if 2 * sum(bool(marks[w] or parse_quantity(w)) for w in words) >= len(words):
            if separator == "," and any(mark and "," not in w for w, mark in marks.items()):
                return "."
            votes.update(marks.values())
    mark = max(".,", key=votes.__getitem__)
    return mark if votes[mark] else None


def simplify_number(value: float) -> int | float:
    """A whole number as an int."""
    return int(value) if value.is_integer() and abs(value) < MAX_EXACT_INTEGER else value


def _split_negation(word: str) -> tuple[str, bool]:
    """A cell without an accountant's negation, as in (1,200) or 1,200-, and whether it had one."""
    word = convert_to_ascii(word)
    if word.startswith("(") and word.endswith(")"):
        return word[1:-1], True
    return (word[:-1], True) if TRAILING_MINUS_PATTERN.fullmatch(word) else (word, False)
