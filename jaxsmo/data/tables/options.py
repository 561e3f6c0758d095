"""What the user states about a data file."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """A column is given by its name, or by its number from 1. None leaves a choice to the file."""

    target: str | None = None  # "none" if there is no label column
    targets: Sequence[str] = ()  # in place of `target`, if there are several
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    id: str | None = None  # "none" if no column is one, whatever its name
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    missing: str | None = None
    na: Sequence[str] = ()  # further words that mean a missing value
    similar: str = "error"
    header: bool | None = None
    rows: tuple[int, int | None] | None = None  # the first and last line of the table, from 1
    separator: str | None = None
    quotes: bool | None = None
    decimal: str | None = None
    dates: str | None = None  # one of `dates.ORDERS`
    encoding: str | None = None
    sheet: str | None = None
    labels: str | None = None  # the path of a .npy file's labels

    def with_targets(self, names: Sequence[str]) -> "ReadOptions":
        """With the `target` or the `targets` of these names."""
        if len(names) > 1:
            return dataclasses.replace(self, target=None, targets=tuple(names))
        return dataclasses.replace(self, target=names[0] if names else None, targets=())
