"""Weka's ARFF, by its specification: declared attributes, then dense or sparse rows."""

import contextlib
import dataclasses
import datetime
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jaxsmo.data.tables.dates import SECONDS_PER_DAY, count_days
from jaxsmo.data.tables.numbers import parse_number
from jaxsmo.data.tables.series import Series, Words
from jaxsmo.data.tables.table import Table, check_size
from jaxsmo.errors import InputError

# Commas and white space only separate. What is left is a quoted value, a bare one, a comment, a
# brace, or a quote that is never closed.
TOKEN_PATTERN = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,{}%'"][^\s,{}%]*+|%.*|[{}'"]"""
)
MEKA_PATTERN = re.compile(r":.*?-C\s*(-?\d{1,6})\b")
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

# Java's date fields, as `strptime` has them.
DATE_FIELDS = {
    "yyy+|y": "%Y",
    "yy": "%y",
    "MMMM+": "%B",
    "MMM": "%b",
    "MM?": "%m",
    "dd?": "%d",
    "D+": "%j",
    "EEEE+": "%A",
    "E+": "%a",
    "HH?": "%H",
    "hh?": "%I",
    "mm?": "%M",
    "ss?": "%S",
    "S+": "%f",
    "a": "%p",
    "[ZX]+": "%z",
    "z+": "%Z",
}
ISO_FORMAT = "yyyy-MM-dd'T'HH:mm:ss"


def is_arff(lines: Iterable[str]) -> bool:
    """Whether the first line that is not a comment declares a relation."""
    first = next((line for line in map(str.strip, lines) if line and line[0] != "%"), "")
    return first.lower().startswith(("@relation", "@attribute"))


def read_arff(source: str, lines: list[str]) -> Table:
    """The table. Nominal attributes are categories, and the type of a string is inferred."""
    tokenised = ((number, _tokenise(source, number, line)) for number, line in enumerate(lines, 1))
    filled = (each for each in tokenised if each[1])
    relation, attributes = _read_declarations(source, filled)
    rows: list[np.ndarray] = []
    weights, line_numbers = [], []
    for number, tokens in filled:
        check_size(source, len(rows) + 1, len(attributes))
        with _locate_errors(location := f"{source}, line {number}"):
            tokens, weight = _split_weight(tokens)
            by_column = _assign_columns(tokens, len(attributes))
        rows.append(np.array(_parse_row(location, attributes, by_column)))
        weights.append(weight)
        line_numbers.append(number)
    if not rows:
        raise InputError(f"{source} has no rows of data")
    table = Table(
        source,
        [attribute.name for attribute in attributes],
        [*map(_Attribute.build_series, attributes, np.stack(rows, axis=1))],
        np.array(line_numbers),
        decimal=".",
        weights=np.array(weights) if set(weights) != {1} else None,
    )
    count = MEKA_PATTERN.search(relation)
    return _extract_labels(table, int(count[1])) if count and int(count[1]) else table


def _extract_labels(table: Table, count: int) -> Table:
    """Split off MEKA's labels: the first `count` attributes, or the last if it is negative."""
    indices = range(table.width)[slice(count) if count > 0 else slice(count, None)]
    indicators = []
    for index in indices:
        words, codes = table.columns[index].text
        if not set(words) <= {"0", "1"}:
            raise table.make_error(
                None, index, f"-C {count} makes it a label, which must be 0 or 1"
            )
        indicators.append(np.array(words, np.int8)[codes])
    others = [index for index in range(table.width) if index not in indices]
    is_single = len(indices) == 1
    kept = [*others, *indices] if is_single else others
    return dataclasses.replace(
        table,
        names=[*map(table.get_name, kept)],
        columns=[table.columns[index] for index in kept],
        has_label=is_single,
        targets=None if is_single else np.stack(indicators, axis=1),
        target_names=tuple(map(table.get_name, indices)),
    )


@dataclasses.dataclass
class _Attribute:
    """A declared column, and the codes of the texts found in it so far."""

    name: str
    kind: str  # "numeric", "date", "nominal" or "string"
    declared: tuple[str, ...] = ()
    date_format: str = ""
    codes: dict[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def parse(cls, tokens: list[str]) -> "_Attribute":
        if len(tokens) < 3 or tokens[0].lower() != "@attribute":
            raise ValueError("expected @attribute NAME TYPE")
        name, kind, rest = _unquote(tokens[1]), tokens[2].lower(), [*map(_unquote, tokens[3:])]
        if kind == "{" and rest[1:] and tokens[-1] == "}":
            return cls(name, "nominal", tuple(rest[:-1]))
        if kind.startswith(("numeric", "real", "integer")):  # some writers add a range
            return cls(name, "numeric")
        if kind == "date":
            return cls(name, kind, date_format=_convert_date_format(" ".join(rest) or ISO_FORMAT))
        if kind == "string":
            return cls(name, kind)
        raise ValueError(f"the type of {name!r} must be numeric, string, date or {{a,b,...}}")

    @property
    def is_text(self) -> bool:
        return self.kind in ("nominal", "string")

    def parse_value(self, token: str | None) -> float:
        """A number, or the code of a text. A sparse row omits zero, or the first declared value."""
        if not self.is_text and token in (None, "?"):
            return math.nan if token else 0
        text = "" if token == "?" else _unquote(token) if token else (*self.declared, "")[0]
        if self.kind == "date":
            return count_days(datetime.datetime.strptime(text, self.date_format))
        if self.kind == "numeric":
            if (number := parse_number(text)) is None:
                raise ValueError(f"{text!r} is not a number")
            return number
        if (
            self.declared
            and token != "?"
            and not (text and text in self.codes)
            and text not in self.declared
        ):
            raise ValueError(f"{text!r} is not among the values that its @attribute declares")
        return self.codes.setdefault(text, len(self.codes))

    def build_series(self, values: np.ndarray) -> Series:
        if self.is_text:
            kind: Any = "category" if self.kind == "nominal" else "text"
            return Series.from_words(Words(list(self.codes), values.astype(int)), kind)
        if self.kind == "date":
            return Series.from_array(np.round(values * SECONDS_PER_DAY * 1000).astype("M8[ms]"))
        return Series.from_array(values)


@contextlib.contextmanager
def _locate_errors(location: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{location}: {error}") from None


def _tokenise(source: str, number: int, line: str) -> list[str]:
    """A line's values and braces, still quoted, without its comment."""
    tokens = TOKEN_PATTERN.findall(line)
    if "'" in tokens or '"' in tokens:
        raise InputError(f"{source}, line {number}: a quote is never closed")
    return tokens[:-1] if tokens and tokens[-1][0] == "%" else tokens


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _read_declarations(
    source: str, lines: Iterator[tuple[int, list[str]]]
) -> tuple[str, list[_Attribute]]:
    """The relation's name and the attributes, taken from `lines` up to and including @data."""
    relation, attributes = "", list[_Attribute]()
    for number, tokens in lines:
        if tokens[0].lower() == "@data":
            if not attributes:
                raise InputError(f"{source} declares no @attribute")
            return relation, attributes
        if tokens[0].lower() == "@relation":
            relation = " ".join(tokens[1:])
        else:
            with _locate_errors(f"{source}, line {number}"):
                attributes.append(_Attribute.parse(tokens))
    raise InputError(f"{source} has no @data line")


def _split_weight(tokens: list[str]) -> tuple[list[str], float]:
    """A row's tokens, and the weight that follows them as {5}."""
    if len(tokens) < 4 or (tokens[-3], tokens[-1]) != ("{", "}"):
        return tokens, 1.0
    weight = parse_number(tokens[-2])
    if weight is None or not 0 <= weight < math.inf:
        raise ValueError(f"the weight {tokens[-2]!r} is not a number of zero or more")
    return tokens[:-3], weight


def _assign_columns(tokens: list[str], width: int) -> dict[int, str]:
    """The token that a dense or sparse row gives each column."""
    if tokens[0] != "{":
        if len(tokens) != width:
            raise ValueError(f"it has {len(tokens)} values, but there are {width} attributes")
        return dict(enumerate(tokens))
    indices, values = tokens[1:-1:2], tokens[2:-1:2]
    if tokens[-1] != "}" or len(indices) != len(values) or not all(map(str.isdecimal, indices)):
        raise ValueError("expected a sparse row, as {INDEX VALUE, INDEX VALUE}")
    by_column = dict(zip(map(int, indices), values, strict=True))
    if len(by_column) < len(values) or max(by_column, default=0) >= width:
        raise ValueError(f"the indices of a sparse row must differ, and be from 0 to {width - 1}")
    return by_column


def _parse_row(location: str, attributes: list[_Attribute], tokens: dict[int, str]) -> list[float]:
    values = []
    try:
        for index, attribute in enumerate(attributes):
            values.append(attribute.parse_value(tokens.get(index)))
    except (ValueError, re.error) as error:  # the latter for a date format that repeats a field
        raise InputError(f"{location}, column {index + 1} ({attribute.name}): {error}") from None
    return values


def _convert_date_format(pattern: str) -> str:
    """From the pattern of Java's SimpleDateFormat."""

    def translate(part: re.Match[str]) -> str:
        if part[0].startswith("'"):
            return part[0][1:-1] or "'"
        for field, directive in DATE_FIELDS.items():
            if re.fullmatch(field, part[0]):
                return directive
        raise ValueError(f"{part[0]!r} in the date format {pattern!r} is not supported")

    return re.sub(r"'[^']*'|([A-Za-z])\1*", translate, pattern.replace("%", "%%"))
