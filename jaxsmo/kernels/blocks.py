"""The eager driver's kernel matrix: it packs rows into blocks, and calls programs from threads."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsmo.backend.array_ops import round_up, round_up_to_power_of_two
from jaxsmo.backend.device_config import get_current_device, get_device_config, use_device
from jaxsmo.kernels import tiles
from jaxsmo.kernels.base import Kernel, is_function_of_norms
from jaxsmo.kernels.matrix import Columns, Operator
from jaxsmo.kernels.points import Blocks, Indices, Points, put_on_device
from jaxsmo.kernels.standard import Linear
from jaxsmo.runtime.devices import all_reduce_sum, is_local
from jaxsmo.runtime.threads import count_available_threads, map_parallel

MAX_BLOCK_VALUES = 2**19  # features in one block of a CPU: wider rows get smaller blocks
MAX_SOURCE_BLOCK_VALUES = 2**12  # a larger block of sources is no faster, and has more padding
MIN_THREADED_WORK = 1e7  # multiplications: less is faster on one thread
# NumPy evaluates the kernel's formula for at most this many targets, or this many values: a call
# of a program would cost more than the work.
MAX_NUMPY_TARGETS, MAX_NUMPY_VALUES = 16, 2**15
MAX_SERIAL_BLAS_WORK = 2**18  # a larger product starts BLAS threads, which then spin beside ours
MIN_PRODUCT_WIDTH = 32  # of the strips that keep a product below that
MAX_TILE_ROWS = 512  # of a tile that NumPy reads, to keep it in the processor's cache
MATVEC_COST_RATIO = 10  # a multiplication of a matrix-vector product, over one of a matrix product

TileConsumer = Callable[[slice, slice, np.ndarray], None]


class Differences(Kernel):
    """A kernel that takes its distances from x − z itself, not from a matrix product."""

    kernel: Kernel

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.kernel.matrix(X, Z)


class BlockOperator(Operator):
    """K(sources, targets) for dense rows, with its targets dealt out to `devices`."""

    def __init__(
        self, kernel: Kernel, sources: Points, targets: Points, devices: list[Any] | None = None
    ) -> None:
        self.kernel, self.sources, self.targets = kernel, sources, targets
        self.dtype, self.devices = sources.dtype, devices or [get_current_device()]
        self.cost, config = kernel.estimate_cost(sources.width), get_device_config()
        self.is_cpu, self._is_prefetched = config.is_cpu, False
        self.target_shape, self.source_shape = _choose_block_shapes(sources.width)
        self.source_count = self.source_shape[0] * self.source_shape[1]  # in one call

    def prefetch_programs(self) -> None:
        if self._is_prefetched:
            return
        self._is_prefetched = True

        def describe(*shape: int) -> Blocks:
            shapes = (*shape, self.sources.width), shape
            return Blocks(*(jax.ShapeDtypeStruct(each, self.dtype) for each in shapes))

        targets, sources = describe(*self.target_shape), describe(*self.source_shape)
        if not isinstance(self.kernel, Linear):
            counts = jax.ShapeDtypeStruct((2,), np.int32)
            tiles.multiply_blocks.prefetch(self.kernel, targets, sources, sources.norms, counts)
        if self.is_cpu:
            buffer = jax.ShapeDtypeStruct(tiles.BUFFER_SHAPE, self.dtype)
            counts = jax.ShapeDtypeStruct((3,), np.int32)
            tiles.fill_buffer.prefetch(buffer, self.kernel, sources, targets, counts)

    def uses_numpy(self, source_count: int, target_count: int) -> bool:
        """Whether this few values are faster without a program."""
        value_count = source_count * target_count
        is_tiny = value_count <= MAX_NUMPY_VALUES
        if self.dtype == np.float32:  # in float64, NumPy also saves compiling a program
            is_tiny &= value_count * self.sources.width <= MAX_SERIAL_BLAS_WORK
        return (is_tiny or target_count <= MAX_NUMPY_TARGETS) and is_function_of_norms(self.kernel)

    def compute_submatrix(self, rows: np.ndarray) -> np.ndarray:
        if rows.ndim == 1:
            return self.select_columns(rows, is_spread=False).compute_matrix(rows)
        if not self.uses_numpy(rows.shape[1], rows.shape[1]):
            return np.stack([*map(self.compute_submatrix, rows)])
        values, norms = self.sources.load(rows.ravel())
        X, norms = values.reshape(*rows.shape, -1), norms.reshape(rows.shape)
        return self.kernel.evaluate(X @ X.mT, norms[:, :, None], norms[:, None])  # type: ignore[attr-defined]

    def compute_working_matrix(self, rows: np.ndarray) -> Any:
        if len(rows) > self.source_count or self.uses_numpy(len(rows), len(rows)):
            return self.compute_submatrix(rows)
        sources = self.pack_sources(rows)
        if not self.is_cpu:
            return tiles.compute_tile(self.kernel, sources, sources, np.int32(0))
        return self.fill_buffer(sources, len(rows), self.pack_targets(rows), slice(0, len(rows)))

    def select_columns(self, targets: Indices, is_spread: bool = True) -> "BlockColumns":
        """Unless the columns are `is_spread` over the devices, the current one computes them."""
        return BlockColumns(self, targets, self.devices if is_spread else [get_current_device()])

    def multiply_by_class(self, coefs: Any, classes: Any, class_count: int, targets: Any) -> Any:
        columns = self.select_columns(targets)
        if len(coefs) == 1:
            return columns.multiply(coefs[0], range(coefs.shape[1])).astype(self.dtype)[None, None]
        return sum_by_class(columns, coefs, classes, class_count, self.dtype)

    # A subclass for another form of rows replaces these.

    has_product_program = True

    def pack_sources(self, indices: Indices) -> Any:
        """Up to `source_count` sources, as a program takes them."""
        return self.sources.pack(indices, self.source_shape)

    def pack_targets(self, indices: Indices) -> Any:
        """The targets of one call, as a program takes them."""
        return self.targets.pack(indices, self.target_shape)

    def fill_buffer(self, sources: Any, source_count: int, targets: Any, columns: slice) -> Array:
        """This thread's buffer, with K(packed sources, some `columns` of the packed targets)."""
        counts = self.count_blocks(source_count, columns)
        return tiles.run_on_buffer(
            tiles.fill_buffer, self.dtype, self.kernel, sources, targets, counts
        )

    def count_blocks(self, source_count: int, columns: slice) -> np.ndarray:
        """The `counts` of `tiles.fill_matrix`."""
        height, width = self.source_shape[1], self.target_shape[1]
        return np.array(
            [
                -(-source_count // height),
                -((columns.start - columns.stop) // width),
                columns.start // width,
            ],
            np.int32,
        )

    def load_linear(self, points: Any, indices: Indices) -> Any:
        """The rows as a matrix, for the linear kernel's products through w."""
        return points.load(indices)[0]


class BlockColumns(Columns):
    """The columns at `targets`, in parts that one call covers. Each is packed at its first use."""

    def __init__(self, operator: BlockOperator, targets: Indices, devices: list[Any]) -> None:
        self.operator, self.targets, self.cost = operator, targets, operator.cost
        self._devices, self._packed = devices, dict[Any, Any]()

    def multiply(self, coef: np.ndarray, sources: Indices) -> np.ndarray:
        operator, sums = self.operator, np.zeros(len(self.targets))
        if len(used := coef.nonzero()[0]) < len(coef):
            coef, sources = coef[used], np.asarray(sources)[used]
        if not len(coef) or not len(sums):
            return sums
        coef, is_tiny = coef.astype(operator.dtype), operator.uses_numpy(len(coef), len(sums))
        if isinstance(operator.kernel, Linear):
            self.cost = operator.cost * (1 / len(coef) + 1 / len(sums)) * MATVEC_COST_RATIO
            return sums + self._linear_targets @ (
                coef @ operator.load_linear(operator.sources, sources)
            )
        if is_tiny or not operator.has_product_program:

            def add_tile(rows: slice, columns: slice, K: np.ndarray) -> None:
                sums[columns] += coef[rows] @ K

            self.visit_tiles(sources, add_tile)
            return sums if is_tiny else all_reduce_sum(sums, self._devices)

        shape, batches = operator.source_shape, []
        for start in range(0, len(coef), step := operator.source_count):
            weights, count = np.zeros(step, coef.dtype), min(len(coef) - start, step)
            weights[:count] = coef[start : start + step]
            batches.append(
                (
                    operator.pack_sources(sources[start : start + step]),
                    weights.reshape(shape),
                    -(-count // shape[1]),
                )
            )

        def multiply_part(part: slice, targets: Blocks) -> None:
            size = part.stop - part.start
            block_count = -(-size // operator.target_shape[1])
            for blocks, weights, chunk_count in batches:
                counts = np.array([block_count, chunk_count], np.int32)
                sums[part] += np.asarray(
                    tiles.multiply_blocks(operator.kernel, targets, blocks, weights, counts)
                )[:size]

        self._map_parts(multiply_part, len(coef))
        return all_reduce_sum(sums, self._devices)

    def visit_tiles(self, sources: Indices, consume: TileConsumer) -> None:
        """Call `consume(rows, columns, K)` for tiles that cover K(sources, targets), from threads.

        Tiles of the same columns are consumed in order, by one thread. K is valid only in the call.
        """
        operator, count = self.operator, len(sources)
        if not count or not len(self.targets):
            return
        if operator.uses_numpy(count, len(self.targets)):
            X, x_norms = operator.targets.load(self.targets)
            for start in range(0, count, step := MAX_NUMPY_VALUES // len(X)):
                Z, z_norms = operator.sources.load(sources[start : start + step])
                consume(
                    slice(start, start + len(Z)),
                    slice(None),
                    operator.kernel.compute_tile(Z, X, z_norms, x_norms),
                )
            return
        step = (
            min(operator.source_count, MAX_TILE_ROWS) if operator.is_cpu else operator.source_count
        )
        width = tiles.MAX_TILE_SIZE if operator.is_cpu else operator.target_shape[1]
        batches = [
            (rows, operator.pack_sources(sources[rows])) for rows in _iterate_slices(0, count, step)
        ]

        def visit_part(part: slice, targets: Any) -> None:
            for columns in _iterate_slices(0, part.stop - part.start, width):
                for rows, blocks in batches:
                    if operator.is_cpu:
                        K = operator.fill_buffer(blocks, rows.stop - rows.start, targets, columns)
                    else:
                        K = tiles.compute_tile(
                            operator.kernel, blocks, targets, np.int32(columns.start // width)
                        )
                    # No view may outlive the call, or the next one would have to copy the buffer.
                    part_columns = slice(part.start + columns.start, part.start + columns.stop)
                    consume(
                        rows,
                        part_columns,
                        np.asarray(K)[
                            : rows.stop - rows.start, : part_columns.stop - part_columns.start
                        ],
                    )

        self._map_parts(visit_part, count)

    def compute_matrix(self, sources: Indices) -> np.ndarray:
        """K(sources, targets)."""
        K = np.empty((len(sources), len(self.targets)), self.operator.dtype)
        self.visit_tiles(sources, lambda rows, columns, tile: K.__setitem__((rows, columns), tile))
        return K

    @functools.cached_property
    def _linear_targets(self) -> Any:
        return self.operator.load_linear(self.operator.targets, self.targets)

    def _split_targets(self, multiple: int) -> list[slice]:
        """Equal parts of whole blocks, whose number is a `multiple` if there are enough blocks."""
        capacity, size = self.operator.target_shape
        block_count = -(-len(self.targets) // size)
        count = min(round_up(-(-block_count // capacity), multiple), block_count)
        starts = [index * block_count // count * size for index in range(count)]
        return [*map(slice, starts, [*starts[1:], len(self.targets)])]

    def _map_parts(self, function: Callable[[slice, Any], None], source_count: int) -> None:
        """`function(part, its packed targets)` for this host's parts."""
        operator, devices = self.operator, self._devices
        is_large = source_count * len(self.targets) * self.cost >= MIN_THREADED_WORK
        if "parts" not in self._packed:
            thread_count = count_available_threads() if operator.is_cpu and is_large else 1
            self._packed["parts"] = self._split_targets(
                len(devices) if len(devices) > 1 else thread_count
            )
        parts = self._packed["parts"]

        def run_part(index: int) -> None:
            part, device = parts[index], devices[index % len(devices)]
            if len(devices) > 1 and not is_local(device):
                return
            with use_device(device):
                if (targets := self._packed.get(index)) is None:
                    targets = operator.pack_targets(self.targets[part])
                    if len(devices) > 1 or not operator.is_cpu:
                        targets = put_on_device(targets)
                    if operator.targets.is_dense:  # dense copies of sparse rows would not fit
                        self._packed[index] = targets
                function(part, targets)

        map_parallel(run_part, range(len(parts)), len(parts) if is_large else 1)


def _choose_block_shapes(width: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """For the targets of one call and for its sources: the blocks, and the rows of each."""
    config, width = get_device_config(), round_up_to_power_of_two(width)
    max_rows = max(MAX_BLOCK_VALUES * (1 if config.is_cpu else 64) // width, 8)
    target_size, source_size = (min(size, max_rows) for size in config.tile_shape)
    target_count, source_count = config.tiles_per_call
    while config.is_cpu and source_size > 16 and source_size * width > MAX_SOURCE_BLOCK_VALUES:
        source_size, source_count = source_size // 2, source_count * 2
    return (target_count, target_size), (source_count, source_size)


def _iterate_slices(start: int, stop: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


def sum_by_class(columns: Any, coefs: Any, classes: Any, class_count: int, dtype: Any) -> Any:
    """`Operator.multiply_by_class`, for columns that have `visit_tiles`."""
    sources: Any = np.flatnonzero(coefs.any(axis=0))
    classes = np.zeros(len(sources), int) if classes is None else classes[sources]
    if (np.diff(classes) < 0).any():
        order = np.argsort(classes, kind="stable")
        sources, classes = sources[order], classes[order]
    elif len(sources) == coefs.shape[1]:
        sources = range(len(sources))
    weights = (coefs if isinstance(sources, range) else coefs[:, sources]).astype(dtype, copy=False)
    starts = np.searchsorted(classes, np.arange(class_count + 1)).tolist()
    sums = np.zeros((class_count, len(coefs), len(columns.targets)), dtype)

    def add_tile(rows: slice, part: slice, K: np.ndarray) -> None:
        for index in range(classes[rows.start], classes[rows.stop - 1] + 1):
            start, stop = max(starts[index], rows.start), min(starts[index + 1], rows.stop)
            tile, output = K[start - rows.start : stop - rows.start], sums[index, :, part]
            step = max(MAX_SERIAL_BLAS_WORK // max(len(coefs) * len(tile), 1), MIN_PRODUCT_WIDTH)
            for strip in _iterate_slices(0, tile.shape[1], step):
                output[:, strip] += weights[:, start:stop] @ tile[:, strip]

    columns.visit_tiles(sources, add_tile)
    return sums
