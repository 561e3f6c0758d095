"""A last row that holds the sums of the columns, and is not an example."""

import dataclasses
import re

import numpy as np

from jaxsmo.data.tables import numbers
from jaxsmo.data.tables.inference import is_numeric
from jaxsmo.data.tables.table import Table

TOTAL_PATTERN = re.compile(
    r"(?i)\b(total\w*|sum(me|a|ma)?|gesamt\w*|somme|totaal|all)\b|合计|итого"
)
# Without a word such as "Total", this many nonzero terms make a sum unlikely to be chance.
MIN_TERM_COUNT = 8
TOLERANCE = 1e-3  # of a sum that has such a word: its terms may be rounded


def drop_totals_row(table: Table) -> Table:
    """The table without a last row of totals, with a note."""
    if len(table.lines) < 3 or table.origin == "npz" or not _ends_in_totals(table):
        return table
    return dataclasses.replace(
        table.select_rows(slice(-1)),
        skipped_lines=(*table.skipped_lines, int(table.lines[-1])),
        notes=(
            *table.notes,
            f"{table.describe_row(-1)} holds the columns' totals, and is left out",
        ),
    )


def _ends_in_totals(table: Table) -> bool:
    texts = [series.text for series in table.columns if series.kind in ("text", "category")]
    is_named = any(
        TOTAL_PATTERN.search(words[codes[-1]]) and (codes == codes[-1]).sum() == 1
        for words, codes in texts
    )
    has_sum = False
    for index in range(table.width):
        if (values := _read_numbers(table, index)) is None or not np.isfinite(values[-1]):
            continue
        terms = values[:-1][np.isfinite(values[:-1])]
        tolerance = (TOLERANCE if is_named else 1e-9) * abs(terms).sum()
        if abs(terms.sum() - values[-1]) <= tolerance:
            has_sum |= bool(
                values[-1] and np.count_nonzero(terms) >= (2 if is_named else MIN_TERM_COUNT)
            )
        elif not is_named:
            return False
    return has_sum


def _read_numbers(table: Table, index: int) -> np.ndarray | None:
    """A numeric column's values, with NaN for any other cell."""
    series = table.columns[index]
    if series.kind == "number" or not is_numeric(series):
        return series.values if series.kind == "number" else None
    quantities = (numbers.parse_quantity(word, table.decimal or ".") for word in series.text.words)
    return np.array([each and each.value for each in quantities], float)[series.text.codes]
