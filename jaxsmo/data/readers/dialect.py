"""How delimited text is split into records and cells. It wraps the `csv` module."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from jaxsmo.data.readers.records import Record, get_usual_width, take_sample
from jaxsmo.data.tables import cells
from jaxsmo.data.tables.numbers import parse_number
from jaxsmo.errors import InputError
from jaxsmo.files import Lines

# Those that are rarest inside cells come first. Spaces are not sniffed for, as most text has them.
SEPARATORS = "\t", ";", ",", "|"
SPACES = " "  # stands for any run of spaces and tabs
SNIFFED_LINE_COUNT = 40  # enough to get well past a title

QUOTED_PATTERN = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"')
PADDING_PATTERN = re.compile(r"[ \t]+(?=[,;|][ \t])|(?<=[,;|])[ \t]+(?=\S)")


class Text(NamedTuple):
    """A file's lines, and how to split them."""

    source: str
    lines: Lines
    separator: str
    has_quotes: bool  # whether double quotes enclose cells

    def open_reader(self, start: int, stop: int, is_strict: bool) -> Any:
        """A reader of the lines `start:stop`."""
        lines: Iterable[str] = self.lines.iterate(start, stop)
        if self.separator == SPACES:
            lines = (line.replace("\t", " ").strip() for line in lines)
        return csv.reader(
            (line + "\n" for line in lines),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=is_strict,
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
        )

    def iterate_records(self, start: int, stop: int, is_strict: bool = False) -> Iterator[Record]:
        """The records in the lines `start:stop`. A quoted cell may run over several lines."""
        reader, line = self.open_reader(start, stop, is_strict), start
        try:
            for row in reader:
                yield Record(row, line, line := start + reader.line_num)
        except csv.Error as error:
            raise InputError(
                f"{self.source}, line {line + 1}: a quote is out of place ({error}): give "
                "--no-quotes if quotes are ordinary characters, or the right --separator"
            ) from None

    def find_separator(self, start: int, stop: int) -> str:
        """The separator that `csv.Sniffer` finds, unless another would make as good a table."""
        splits = {
            separator: _Split.measure(self._replace(separator=separator), start, stop)
            for separator in (*SEPARATORS, SPACES)
        }
        preferred = sorted(SEPARATORS, key=lambda separator: -splits[separator].number_count)
        best = _sniff(self.lines.iterate(start, stop), preferred, self.has_quotes)
        best = SPACES if splits[SPACES].supersedes(splits[best]) else best
        for other, split in splits.items():
            if other != best and split.competes_with(splits[best]):
                first, second = (separator.replace("\t", "tab") for separator in (best, other))
                raise InputError(
                    f'{self.source}: the cells may be separated by "{first}" or by "{second}": '
                    "say which with --separator"
                )
        return best


def _sniff(lines: Iterable[str], preferred: list[str], has_quotes: bool) -> str:
    """The separator that occurs most regularly; of several, the first `preferred`."""
    filled = (line for line in lines if line.strip(' \t\xa0,;|"'))
    text = "\n".join(itertools.islice(filled, SNIFFED_LINE_COUNT))
    # The sniffer counts characters, and is misled by those inside quotes and by apostrophes.
    bare = re.sub("[\"']", "", QUOTED_PATTERN.sub("q", text) if has_quotes else text)
    top = [PADDING_PATTERN.sub("", line) for line in bare.split("\n")]
    body = top[len(top) // 2 :]
    common = [mark for mark in preferred if 2 * sum(mark in line for line in body) >= len(body)]
    if not common:
        return SPACES
    sniffer = csv.Sniffer()
    sniffer.preferred = common
    # The sniffer expects no title, so each line is skipped in turn.
    for title_count in range(len(top)):
        try:
            return sniffer.sniff("\n".join(top[title_count:]), "".join(common)).delimiter
        except csv.Error:
            continue
    return common[0]


class _Split(NamedTuple):
    """How good a table a separator makes of a file's first records."""

    separator: str
    regularity: float  # the fraction of the records that have the usual width, if that is over 1
    number_count: int = 0  # in the last such record
    words: tuple[str, ...] = ()  # its other cells

    @classmethod
    def measure(cls, text: Text, start: int, stop: int) -> "_Split":
        try:
            rows = [each.cells for each in take_sample(text.iterate_records(start, stop, True))]
        except InputError:  # the quoting is invalid with this separator
            rows = []
        if (width := get_usual_width(rows) if rows else 0) < 2:
            return cls(text.separator, 0)
        regular = [row for row in rows if len(row) == width]
        words = tuple(cell for cell in regular[-1] if not _is_number(cell))
        return cls(text.separator, len(regular) / len(rows), width - len(words), words)

    def count_character(self, character: str) -> int:
        """How often a character is left inside the words."""
        return "".join(self.words).count(character)

    def supersedes(self, best: "_Split") -> bool:
        """Whether spaces split better than `best`, as in "1,5 2,5" or where a tab is among them."""
        if self.regularity < best.regularity or self.number_count <= best.number_count:
            return False
        if best.separator == "\t":  # splitting "Stage 1" gives one more number, but no fewer words
            return len(self.words) < len(best.words)
        return not self.count_character(best.separator)

    def competes_with(self, best: "_Split") -> bool:
        """Whether this split is good enough to make the choice of `best` ambiguous."""
        if self.regularity <= 0.5 or self.regularity < best.regularity:
            return False
        if self.separator == SPACES and best.separator == "\t" and best.regularity == 1:
            return False
        has_fewer_quotes = self.count_character('"') < best.count_character('"')
        if self.regularity > best.regularity or has_fewer_quotes or not best.number_count:
            return True
        if self.separator == SPACES:  # "34100,36 months" may begin with a decimal comma
            return best.separator == "," and not self.count_character(",")
        if best.separator == SPACES:  # "Stage 1,36 months" has one number by chance
            return best.number_count < 2
        return self.number_count > best.number_count


def _is_number(cell: str) -> bool:
    return cells.may_be_missing(cell) or any(parse_number(cell, mark) is not None for mark in ".,")
