"""The records of a text file or a sheet, and the sample of them that shows its layout."""

import collections
from collections.abc import Iterable
from typing import NamedTuple

from jaxsmo.data.tables import cells
from jaxsmo.data.tables.options import ReadOptions

SAMPLE_RECORD_COUNT = 200  # enough to show a file's layout
SAMPLE_CELL_COUNT = 100_000  # so that a wide file's sample costs no more than a narrow one's
MAX_MARGIN_ROWS = 12  # of a title, or of footnotes

Row = list[str]


class Record(NamedTuple):
    """A row's cells, and the lines `start:stop` that hold it."""

    cells: Row
    start: int
    stop: int


def select_lines(line_count: int, options: ReadOptions) -> tuple[int, int]:
    """The range of lines, from 0, that `options.rows` selects."""
    first, last = options.rows or (1, None)
    return min(first - 1, line_count), min(last or line_count, line_count)


def take_sample(records: Iterable[Record]) -> list[Record]:
    """The first records that are not empty, with clean cells."""
    sample, cell_count = [], 0
    for record in records:
        if any(row := [*map(cells.clean_cell, record.cells)]):
            sample.append(record._replace(cells=row))
            cell_count += len(row)
        # A title and a header must be outnumbered by rows, however wide those are.
        is_large = cell_count > SAMPLE_CELL_COUNT and len(sample) > MAX_MARGIN_ROWS
        if is_large or len(sample) == SAMPLE_RECORD_COUNT:
            break
    return sample


def get_usual_width(rows: list[Row]) -> int:
    """The commonest number of cells. In a tie, later rows win, as titles come first."""
    return collections.Counter(map(len, reversed(rows))).most_common(1)[0][0]
