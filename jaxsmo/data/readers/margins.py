"""The rows around a table's data: titles, column groups, units and footnotes."""

import collections
import itertools
import re
from collections.abc import Collection

from jaxsmo.data.readers.header import RowProfile, find_recurring
from jaxsmo.data.readers.records import MAX_MARGIN_ROWS, Record, Row
from jaxsmo.data.tables import cells
from jaxsmo.data.tables.numbers import looks_numeric
from jaxsmo.data.tables.schema import Schema

ANNOTATION_PATTERN = re.compile(r"[-–]|\(.*\)|\[.*\]")  # in a units row, over a text column
FOOTNOTE_PATTERN = re.compile(r"[#*©]|```|[^\W\d][^:]*:(\s|$)")


def count_title_rows(profile: RowProfile, sample: list[Record], known: Schema | None) -> int:
    """The number of rows above the table: a preamble or titles, and then any column groups."""
    count = _count_preamble_rows(profile, sample, known)
    rows = [record.cells for record in sample[count:]]
    return count + (len(rows) > 2 and _is_group_row(profile, *rows[:2]))


def is_units_row(profile: RowProfile, row: Row, below: list[Row], na: Collection[str]) -> bool:
    """Whether the row under a header gives the units of the numeric columns, and no values.

    A word that recurs `below`, or is among `na`, is a placeholder in a row of data.
    """
    if len(profile.numeric) < 2 or len(below) < 2 or profile.has_numbers(row):
        return False
    recurs = find_recurring(row, below, None)
    return profile.has_words(row) and all(
        (index in profile.numeric or ANNOTATION_PATTERN.fullmatch(cell))
        and not (recurs[index] or cell in na or cell[0].isdigit())
        for index, cell in enumerate(row)
        if cell
    )


def _is_group_row(profile: RowProfile, row: Row, following: Row) -> bool:
    """Whether a row names groups of columns, with gaps or repetitions, above the real header."""
    group_count, names = len(set(row) - {""}), following[: profile.width]
    is_header = len(names) == profile.width and all(names[1:]) and not profile.has_numbers(names)
    has_fewer_names = group_count < min(profile.width - 1, len(set(names) - {""}))
    is_text = not profile.has_numbers(row) and profile.has_words(names)
    return is_header and has_fewer_names and is_text


def _count_preamble_rows(profile: RowProfile, sample: list[Record], known: Schema | None) -> int:
    """The number of sparse rows before an empty row and a header; or else of title rows."""
    rows = [record.cells for record in sample]
    counts = [sum(map(bool, row)) for row in rows[: MAX_MARGIN_ROWS + 1]]
    for index in range(1, min(len(counts), len(rows) - 1)):
        is_apart = sample[index].start > sample[index - 1].stop and counts[index] > max(
            counts[:index]
        )
        is_full = (
            profile.width - 1 <= counts[index] <= profile.width
            and max(counts[:index]) < profile.width
        )
        if is_apart and is_full and profile.is_header(rows[index], rows[index + 1 :], known):
            return index
    are_titles = (_is_title(profile, *pair) for pair in itertools.pairwise([*rows, []]))
    return next((index for index, is_title in enumerate(are_titles) if not is_title), 0)


def find_footnotes(tail: list[Record], sample: list[Record]) -> list[Record]:
    """The last records, if they are sentences that leave the other columns empty.

    Unless they begin as "Source:" does, an empty row must come before them.
    """
    widths = [sum(map(bool, record.cells)) for record in sample]
    first_cells = collections.Counter(record.cells[0] for record in sample)
    candidates: list[Record] = []
    footnotes: list[Record] = []
    for record in reversed(tail):
        filled = [cell for cell in map(cells.clean_cell, record.cells) if cell]
        if not filled:
            footnotes = list(candidates)
            continue
        is_marked = bool(FOOTNOTE_PATTERN.match(filled[0])) and first_cells[filled[0]] < 2
        is_sentence = len(filled) == 1 and len(filled[0].split()) > 2 and not filled[0][0].isdigit()
        is_short = len(filled) < max(widths) or filled[0].endswith(":")
        if max(widths) < 2 or len(filled) > 2 or not is_short or not (is_marked or is_sentence):
            break
        candidates.insert(0, record)
        footnotes = list(candidates) if is_marked else footnotes
    return footnotes


def _is_title(profile: RowProfile, row: Row, following: Row) -> bool:
    """Whether a row at the top is a title or a comment: words that do not fill the columns."""
    filled = [cell for cell in row if cell]
    if len(filled) <= 2 and filled[0].endswith(":") and not profile.has_numbers(following[:1]):
        return True
    if looks_numeric(filled[0]) or (0 not in profile.numeric and profile.has_numbers(row)):
        return False
    if len(row) >= profile.width and not any(row[profile.width :]):
        return len(filled) <= profile.width // 2 and all(row[: len(filled)])
    if len(row) == profile.width - 1 > 1 and not row[0].startswith("#"):
        return bool(profile.numeric) and not profile.has_numbers(following)  # else R's header
    return not (len(row) == profile.width + 1 and row[0] == "#")
