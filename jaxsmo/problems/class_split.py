"""A data set as the one or many binary problems that make up its model, for `fit` and `train`."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.backend.array_ops import PADDING, get_namespace, take
from jaxsmo.problems.multiclass import Scheme, get_coef_row, list_pairs


class Samples(NamedTuple):
    """The rows of a batch of problems. Shorter ones end in PADDING, with a weight of zero."""

    rows: Any  # (b, n) of the kernel matrix
    y: Any  # (b, n)
    weights: Any  # (b, n)

    def sum_class_weights(self) -> tuple[Any, Any]:
        """Each problem's total weight of negative rows, and of positive ones."""
        positive = (self.weights * (self.y > 0)).sum(axis=-1)
        return self.weights.sum(axis=-1) - positive, positive


@dataclasses.dataclass(frozen=True)
class ClassSplit:
    """The targets, and which rows each machine trains on. Its methods take machine indices."""

    y: Any  # (n,) class indices or real targets; (n, k) for multilabel and for several targets
    class_count: int  # k; zero for one class and for a single regression target
    scheme: Scheme

    def __len__(self) -> int:
        """The number of machines."""
        return len(self.pairs) if self.scheme == "ovo" else self.class_count

    @property
    def pairs(self) -> np.ndarray:
        """For one-vs-one, each machine's two classes. Without classes there is the pair (0, 1)."""
        return list_pairs(max(self.class_count, 2))

    @property
    def vector_classes(self) -> Any:
        """Each row's class, if the coefficients are laid out by it; otherwise None."""
        return self.y if self.scheme == "ovo" and self.class_count > 2 else None

    @property
    def coef_shape(self) -> tuple[int, int]:
        """The shape of a model's coefficients."""
        return len(self) if self.vector_classes is None else self.class_count - 1, len(self.y)

    @functools.cached_property
    def row_counts(self) -> np.ndarray:
        """Each machine's number of rows, for concrete targets."""
        if self.vector_classes is None:
            return np.full(len(self), len(self.y))
        return np.bincount(self.y, minlength=self.class_count)[self.pairs].sum(axis=1)

    def get_samples(self, machines: Any, weights: Any) -> Samples:
        """The machines' problems, given each row's weight."""
        xp, rows = get_namespace(self.y), self._get_rows(machines)
        y = take(self.y, rows) if self.y.ndim == 1 else self.y.T[machines]
        if self.class_count and self.y.ndim == 1:
            positive = xp.asarray(self.pairs)[machines, 1] if self.scheme == "ovo" else machines
            y = y == positive[:, None]
        if self.class_count and self.scheme != "multioutput":
            y = 2 * y.astype(weights.dtype) - 1
        return Samples(rows, y, take(weights, rows) * (rows >= 0))

    def get_coef_indices(self, machines: Any) -> tuple[Any, Any]:
        """The row and the column of a model's coefficients for each of the machines' rows."""
        xp, rows = get_namespace(self.y), self._get_rows(machines)
        if self.vector_classes is None:
            return xp.broadcast_to(machines[:, None], rows.shape), rows
        first, second = xp.asarray(self.pairs)[machines].T[:, :, None]
        return get_coef_row(take(self.y, rows), first, second), rows

    @functools.cached_property
    def class_order(self) -> tuple[Any, Any]:
        """The rows in the order of their classes, and where each class starts in it."""
        xp = get_namespace(self.y)
        order = xp.argsort(self.y, stable=True).astype(np.int32)
        return order, xp.searchsorted(self.y[order], xp.arange(self.class_count + 1))

    def _get_rows(self, machines: Any) -> Any:
        xp = get_namespace(self.y)
        if self.vector_classes is None:
            rows = xp.arange(len(self.y), dtype=np.int32)
            return xp.broadcast_to(rows, (len(machines), len(rows)))
        (order, starts), (a, b) = self.class_order, xp.asarray(self.pairs)[machines].T[:, :, None]
        first_size = starts[a + 1] - starts[a]
        size = first_size + starts[b + 1] - starts[b]
        index = xp.arange(size.max() if xp is np else len(order))[None]
        position = xp.where(index < first_size, starts[a] + index, starts[b] + index - first_size)
        return xp.where(index < size, take(order, position), PADDING)
