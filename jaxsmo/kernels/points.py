"""The eager driver's rows, and their packing into blocks of a fixed shape for its programs."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsmo.backend.array_ops import (
    allocate_aligned,
    copy_padded,
    round_up,
    round_up_to_power_of_two,
    take,
)
from jaxsmo.backend.device_config import get_current_device
from jaxsmo.data.matrices import Matrix, densify, is_sparse
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.matrix import CENTRE_ROW_COUNT
from jaxsmo.runtime.compilation import Program
from jaxsmo.runtime.threads import SharedResults, map_parallel

SPARE_ROW_COUNT = 2048  # after a materialised matrix, so that a range of it packs without a copy
MAX_BLOCK_ROWS = 256  # on a CPU
COPY_VALUE_COUNT = 2**17  # features that are converted together, within the processor's cache

Indices = np.ndarray | range


class Blocks(NamedTuple):
    """Rows in blocks. The last used block is filled with a real row; later ones are undefined."""

    values: Any  # (blocks, rows, width)
    norms: Any  # (blocks, rows) squared


class Points:
    """X[rows] − origin, as `dtype`, with zero columns up to `width`. Rows are read on demand."""

    def __init__(
        self, X: Matrix, rows: np.ndarray | None, origin: Any, dtype: Any, width: int
    ) -> None:
        self.X, self.rows, self.origin = X, rows, origin
        self.dtype, self.width = np.dtype(dtype), width
        self.count = X.shape[0] if rows is None else len(rows)
        self.is_dense = not is_sparse(X)

    def load(self, indices: Indices) -> tuple[np.ndarray, np.ndarray]:
        """The rows at `indices`, and their squared norms."""
        values = np.empty((len(indices), self.width), self.dtype)
        norms = np.empty(len(indices), self.dtype)
        self.write(np.asarray(indices), values, norms)
        return values, norms

    def write(self, indices: np.ndarray, values: np.ndarray, norms: np.ndarray) -> None:
        """`load`, into the given arrays."""
        rows, width = np.maximum(indices, 0), self.X.shape[1]
        rows, step = rows if self.rows is None else self.rows[rows], COPY_VALUE_COUNT // width + 1
        for start in range(0, len(rows), step):
            part, output = densify(self.X[rows[start : start + step]]), values[start : start + step]
            if self.origin is None:
                output[:, :width] = part
            else:
                np.subtract(part, self.origin, output[:, :width], casting="unsafe")
            output[:, width:] = 0
            np.einsum("ij,ij->i", output, output, out=norms[start : start + step])

    def pack(self, indices: Indices, shape: tuple[int, int]) -> Blocks:
        """The rows at `indices`, in `shape`: a number of blocks, and the rows of each."""
        values = allocate_aligned((*shape, self.width), self.dtype, zeroed=False)
        norms = allocate_aligned(shape, self.dtype, zeroed=False)
        padded = np.zeros(round_up(len(indices), shape[1]), np.intp)
        padded[: len(indices)] = indices
        count = len(padded)
        self.write(padded, values.reshape(-1, self.width)[:count], norms.reshape(-1)[:count])
        return Blocks(values, norms)


class MaterialisedPoints(Points):
    """The same rows, converted once, at their first use."""

    def __init__(self, points: Points, norms: np.ndarray | None = None) -> None:
        vars(self).update(vars(points))
        self._points, self._norms, self._results = points, norms, SharedResults()

    def get_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """All the rows and their squared norms, followed by `SPARE_ROW_COUNT` rows of padding."""
        return self._results.get("arrays", self._convert)

    def _convert(self) -> tuple[np.ndarray, np.ndarray]:
        count = self.count + SPARE_ROW_COUNT
        values = allocate_aligned((count, self.width), self.dtype, zeroed=False)
        norms = allocate_aligned((count,), self.dtype, zeroed=False)

        def convert_part(start: int) -> None:
            stop = min(start + step, self.count)
            self._points.write(np.arange(start, stop), values[start:stop], norms[start:stop])

        step = 8 * COPY_VALUE_COUNT // self.width + 1
        map_parallel(convert_part, range(0, self.count, step))
        if self._norms is not None:
            norms[: self.count] = self._norms
        used = slice(self.count, self.count + MAX_BLOCK_ROWS)  # by the last block
        values[used], norms[used] = values[0], norms[0]
        return values, norms

    def load(self, indices: Indices) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(indices, range):
            return super().load(indices)
        values, norms = self.get_arrays()
        return values[indices.start : indices.stop], norms[indices.start : indices.stop]

    def write(self, indices: np.ndarray, values: np.ndarray, norms: np.ndarray) -> None:
        all_values, all_norms = self.get_arrays()
        all_values.take(indices, 0, values, "clip")
        all_norms.take(indices, 0, norms, "clip")

    def pack(self, indices: Indices, shape: tuple[int, int]) -> Blocks:
        if not isinstance(indices, range) or shape[0] * shape[1] > SPARE_ROW_COUNT:
            return super().pack(indices, shape)
        values, norms = self.load(range(indices.start, indices.start + shape[0] * shape[1]))
        return Blocks(values.reshape(*shape, self.width), norms.reshape(shape))


class DevicePoints(MaterialisedPoints):
    """The same rows with a copy on a GPU, which packs them there."""

    def pack(self, indices: Indices, shape: tuple[int, int]) -> Blocks:
        padded = copy_padded(np.asarray(indices), (shape[0] * shape[1],), np.int32)
        return Blocks(
            *gather_rows(*self._results.get("device", self._upload), padded.reshape(shape))
        )

    def _upload(self) -> tuple[Any, Any]:
        # Only the gather depends on the row count, and only on its power of two.
        capacity = max(round_up_to_power_of_two(self.count), 2**14)
        values, norms = (array[: self.count] for array in self.get_arrays())
        return put_on_device(
            (copy_padded(values, (capacity, self.width)), copy_padded(norms, (capacity,)))
        )


@Program
def gather_rows(values: Any, norms: Any, indices: Any) -> tuple[Any, Any]:
    """The rows and the norms at `indices`."""
    return take(values, indices, axis=0), take(norms, indices)


def put_on_device[T](tree: T) -> T:
    """Host arrays on the current device, even in the middle of a caller's trace."""
    with jax.ensure_compile_time_eval(), jax.enable_x64(True), jax.transfer_guard("allow"):
        return jax.device_put(tree, get_current_device())


def find_origin(kernel: Kernel, X: Matrix, rows: np.ndarray | None = None) -> np.ndarray | None:
    """A point near the middle of X[rows], if the kernel and X allow measuring from there."""
    rows = np.arange(X.shape[0]) if rows is None else rows
    if is_sparse(X) or not kernel.stationary or not len(rows):
        return None
    middle = X[rows[:: len(rows) // CENTRE_ROW_COUNT + 1]].mean(axis=0, dtype=np.float64)
    return np.where(np.isfinite(middle), middle, 0)
