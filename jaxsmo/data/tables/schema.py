"""How a table's columns become features. Training infers it, and the model stores it."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Literal, Self

OTHER_CATEGORY = "(other)"
MAX_DENSE_CATEGORIES = 1000  # a table with a column of more is encoded as a sparse matrix


@dataclasses.dataclass(frozen=True)
class Column:
    """A column of the training table. It has a feature, or one for each category, term or entry."""

    index: int
    name: str  # empty without a header
    kind: Literal["number", "date", "duration", "category", "text", "vector"] = "number"
    unit: str = ""  # of a number, such as "%" or "kg"
    categories: tuple[str, ...] = ()
    is_declared: bool = False  # whether the user said that it holds categories
    has_other: bool = False  # whether unknown categories have a feature of their own
    date_order: str | None = None  # None if no training cell depended on it
    first_year: int | None = None  # of the century of two-digit years, if there were any
    means: tuple[float, ...] = ()  # of its features, which replace a missing value
    length: int = 0  # of a vector
    terms: tuple[str, ...] = ()  # of a text, sorted
    term_weights: tuple[float, ...] = ()
    cutoff: float = 0  # a term must occur in more rows than this

    @property
    def width(self) -> int:
        """The number of its features."""
        return len(self.categories) + self.has_other or self.length or len(self.terms) or 1

    @property
    def is_sparse(self) -> bool:
        """Whether it has too many features for a dense matrix."""
        return self.kind == "text" or len(self.categories) > MAX_DENSE_CATEGORIES

    @property
    def title(self) -> str:
        """Its name, or else one from its index."""
        return self.name or f"x{self.index + 1}"

    @property
    def feature_names(self) -> list[str]:
        """The names of its features."""
        title, categories = self.title, self.categories + (OTHER_CATEGORY,) * self.has_other
        if self.kind == "vector":
            return [f"{title}[{index}]" for index in range(self.length)]
        return [f"{title}={name}" for name in categories or self.terms] or [title]

    def to_json(self) -> dict[str, Any]:
        """Its entry in a model file."""
        fields = dict(vars(self))
        return {"place": fields.pop("index")} | fields

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        fields = _freeze_lists(fields)
        return cls(fields.pop("place"), **fields)


@dataclasses.dataclass(frozen=True)
class Schema:
    """The training table's layout. Without `columns`, the features are only numbered."""

    columns: tuple[Column, ...] | None = None
    width: int = 0  # of the table
    target: int | None = None  # the label's index in it
    target_name: str = ""
    target_unit: str = ""
    first_index: int = 1  # of the features, in LIBSVM text
    missing: str = "error"  # what to do about a missing value: "error", "drop" or "mean"
    na: tuple[str, ...] = ()  # further words that mean one
    similar: str = "error"  # "merge" if names that differ by punctuation or zeros are one
    decimal: str | None = None  # the training table's decimal mark, if anything settled it
    serials: tuple[int, ...] = ()  # of the training rows, in LIBSVM's precomputed layout
    options: str = "{}"  # the training command's other options, as JSON, for resuming it
    ids: tuple[Column, ...] = ()  # the columns that identify the rows
    targets: tuple[Column, ...] = ()  # in place of `target`, if there are several

    @classmethod
    def from_names(cls, names: Sequence[str]) -> Self:
        """The layout of a table of numbers with the label last."""
        columns = tuple(itertools.starmap(Column, enumerate(names)))
        return cls(columns, len(names) + 1, len(names))

    def to_json(self) -> dict[str, Any]:
        """Its entry in a model file."""
        columns = self.columns and [column.to_json() for column in self.columns]
        others = {
            key: [column.to_json() for column in vars(self)[key]] for key in ("ids", "targets")
        }
        return vars(self) | {"columns": columns} | others

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        columns = fields["columns"] and [*map(Column.from_json, fields["columns"])]
        others = {key: [*map(Column.from_json, fields.get(key, ()))] for key in ("ids", "targets")}
        return cls(**_freeze_lists(fields | {"columns": columns} | others))

    @property
    def means(self) -> list[float]:
        """Each feature's replacement for a missing value; empty if those are not known."""
        parts = (c.means or (0.0,) * c.width * c.is_sparse for c in self.columns or ())
        return [*itertools.chain.from_iterable(parts)]

    @property
    def is_sparse(self) -> bool:
        """Whether the features are a sparse matrix."""
        return any(column.is_sparse for column in self.columns or ())

    @property
    def has_text(self) -> bool:
        """Whether some column is free text."""
        return any(column.kind == "text" for column in self.columns or ())

    @property
    def names(self) -> list[str]:
        """The header's names for the columns in use; empty if there was no header."""
        names = [column.name for column in self.columns or ()] + [self.target_name]
        return [name for name in names if name]

    @property
    def is_named(self) -> bool:
        """Whether every feature column has a name."""
        return bool(self.columns) and all(column.name for column in self.columns or ())

    @property
    def is_numeric(self) -> bool:
        """Whether every column's numbers are features as they stand."""
        return all(c.kind in ("number", "vector") and c.unit != "%" for c in self.columns or ())

    def get_spans(self) -> list[slice]:
        """Each column's features."""
        ends = itertools.accumulate((column.width for column in self.columns or ()), initial=0)
        return [*itertools.starmap(slice, itertools.pairwise(ends))]

    def list_quantities(self) -> list[int]:
        """The indices of the features that are neither categories nor terms."""
        pairs = zip(self.columns or (), self.get_spans(), strict=True)
        spans = (span for column, span in pairs if column.kind not in ("category", "text"))
        return [index for span in spans for index in range(span.start, span.stop)]

    def get_feature_names(self, count: int = 0) -> list[str]:
        """A name for each feature. Without `columns`, there are `count` of them."""
        if self.columns is None:
            return [f"x{index + self.first_index}" for index in range(count)]
        return [name for column in self.columns for name in column.feature_names]


def _freeze_lists(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
