"""The usable rows of a file or a frame, as features and labels."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np

from jaxsmo.data.dataset import Dataset, validate_columns
from jaxsmo.data.matrices import Matrix
from jaxsmo.data.tables.encoded_rows import EncodedRows
from jaxsmo.data.tables.encoding import check_complete
from jaxsmo.data.tables.labels import Labels
from jaxsmo.data.tables.numbers import MAX_EXACT_INTEGER
from jaxsmo.data.tables.schema import Schema
from jaxsmo.data.tables.table import Table
from jaxsmo.errors import InputError


@dataclasses.dataclass(frozen=True)
class Examples:
    """Rows to train on or to score. To score, a table's X is `EncodedRows`."""

    source: str
    X: Matrix
    y: np.ndarray | None
    schema: Schema
    kept: np.ndarray  # for each of the source's rows, whether it is here
    label_source: str = "none"
    weights: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    # A table's columns have units of their own. A "matrix" is from Python, and is not yet checked.
    origin: Literal["table", "npz", "libsvm", "matrix"] = "table"
    classes: tuple[Any, ...] | None = None  # the names of y's columns, if it has several
    groups: np.ndarray | None = None  # rows of one group share a fold
    times: np.ndarray | None = None  # a fold is scored on rows later than those that it trains on
    encode_fold: Callable[[np.ndarray], Matrix] | None = None  # as in `Dataset`
    ids: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # of all the source's rows
    repeated_ids: tuple[str, ...] = ()  # features that are named as ids are
    weight_column: str | None = None  # by its name, if it has one
    unused_columns: tuple[str, ...] = ()

    @classmethod
    def from_arrays(cls, X: Any, y: Any, weights: Any) -> Self:
        """The arguments of `fit`, which `build_dataset` will check."""
        return cls("X", X, y, Schema(), np.ones(0, bool), "y", weights, origin="matrix")

    @classmethod
    def from_table(
        cls,
        table: Table,
        X: EncodedRows,
        target: int | None,
        read_labels: Callable[[int], Labels] | None,
        task: str,
    ) -> Self:
        """A table's features and labels. `kept` marks the rows that `drop_rows` will keep."""
        is_dropping, all_rows = X.schema.missing == "drop", np.ones(len(table.lines), bool)
        kept = ~X.find_incomplete_rows() if is_dropping else all_rows
        origin: Any = "npz" if table.origin == "npz" else "table"
        examples = cls(table.source, X, None, X.schema, kept, notes=table.notes, origin=origin)
        if table.targets is not None and read_labels:
            if task == "novelty":
                raise InputError(
                    f"{table.source} has several labels a row, which {task} cannot use"
                )
            is_missing = np.isnan(table.targets).any(axis=1) & (X.schema.missing != "error")
            values = np.where(is_missing[:, None], 0, table.targets)
            return dataclasses.replace(
                examples,
                y=validate_columns(values, len(values), task),
                kept=kept & ~is_missing,
                label_source=", ".join(map(str, table.target_names[:12])) or "y",
                classes=table.target_names or tuple(range(values.shape[1])),
            )
        if target is None:
            return examples
        title = table.describe_column(target)
        y, is_missing = read_labels(target) if read_labels else (None, all_rows)
        # A one-class model trains without labels, so it loses no row for lack of one.
        if y is None or (task == "novelty" and is_missing.any()):
            return dataclasses.replace(examples, label_source=f"{title}, not used")
        return dataclasses.replace(examples, y=y, label_source=title).require(
            table, target, is_missing
        )

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """The distinct labels."""
        if self.y is None or self.classes:
            return self.classes
        return tuple(dict.fromkeys(self.y.tolist()))

    def build_dataset(self, task: str) -> Dataset:
        """The rows, checked for training."""
        data = Dataset.from_arrays(self.X, self.y, self.weights, task)
        if self.classes and task == "regression":
            data = dataclasses.replace(data, target_names=self.classes)
        elif self.classes:
            data = dataclasses.replace(data, classes=np.array(self.classes))
        quantities = np.array(self.schema.list_quantities(), int) if self.schema.is_sparse else None
        return dataclasses.replace(data, encode_fold=self.encode_fold, quantities=quantities)

    def require(self, table: Table, index: int, is_missing: np.ndarray) -> Self:
        """Mark the `is_missing` rows to be dropped, or raise if the policy is "error"."""
        if self.schema.missing == "error":
            check_complete(table, index, is_missing)
        return dataclasses.replace(self, kept=self.kept & ~is_missing)

    def drop_rows(self) -> Self:
        """With only the `kept` rows."""
        if not self.kept.any():
            raise InputError(f"{self.source} has no usable rows")
        if self.kept.all():
            return self
        parts = {name: getattr(self, name) for name in ("y", "weights", "groups", "times")}
        parts = {name: part[self.kept] for name, part in parts.items() if part is not None}
        X = self.X.select(self.kept) if isinstance(self.X, EncodedRows) else self.X[self.kept]
        return dataclasses.replace(self, X=X, **parts)

    def select_kept(self, values: Any) -> Any:
        """The kept rows' `values`, if there is one for each source row; else all of them."""
        return np.asarray(values)[self.kept] if np.shape(values) == self.kept.shape else values

    def with_integer_labels(self) -> Self:
        """With labels that are all whole numbers as integers."""
        y = self.y
        if y is None or y.dtype != float or (y % 1).any() or abs(y).max() >= MAX_EXACT_INTEGER:
            return self
        return dataclasses.replace(self, y=y.astype(np.int64))
