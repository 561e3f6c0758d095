"""The eager driver's programs for kernel values. They take `Blocks` of a fixed capacity.

No shape depends on the number of rows: a loop inside each program stops at the last used block.
"""

import threading
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxsmo.backend.array_ops import allocate_aligned, get_item, matvec, set_item
from jaxsmo.backend.device_config import get_current_device
from jaxsmo.kernels.base import Kernel
from jaxsmo.kernels.points import Blocks
from jaxsmo.runtime.compilation import Program

# Of the buffer that `fill_matrix` writes. The spare columns keep its rows out of each other's
# cache sets.
MAX_TILE_SIZE = 2048
BUFFER_SHAPE = MAX_TILE_SIZE, MAX_TILE_SIZE + 128
# A product repacks its second operand. From this width, it is faster to make that the small block
# of sources, and to transpose the tile.
MIN_TRANSPOSED_WIDTH = 128
_buffers = threading.local()


def loop_blocks[T](count: Any, capacity: int, visit: Callable[[Any, T], T], carry: T) -> T:
    """Thread `carry` through `visit(index, carry)` for `count` blocks, of at most `capacity`."""
    first = jnp.int32(0)
    return visit(first, carry) if capacity == 1 else lax.fori_loop(first, count, visit, carry)


def get_block(blocks: Blocks, index: Any) -> tuple[Array, Array]:
    """One block's rows and squared norms."""
    return get_item(blocks.values, index), get_item(blocks.norms, index)


@Program
def multiply_blocks(
    kernel: Kernel, targets: Blocks, sources: Blocks, coef: Array, counts: Array
) -> Array:
    """K(targets, sources) @ coef in float64, over `counts` blocks of targets and of sources."""

    def multiply_block(index: Any, sums: Array) -> Array:
        X, x_norms = get_block(targets, index)

        def add_chunk(chunk: Any, total: Array) -> Array:
            Z, z_norms = get_block(sources, chunk)
            return total + matvec(
                kernel.compute_tile(X, Z, x_norms, z_norms), get_item(coef, chunk)
            )

        return set_item(
            sums, index, loop_blocks(counts[1], len(coef), add_chunk, jnp.zeros(len(X)))
        )

    zeros = jnp.zeros(targets.norms.shape)
    return loop_blocks(counts[0], len(zeros), multiply_block, zeros).ravel()


def write_tiles(K: Array, prepare: Any, counts: Any) -> Array:
    """K with a tile written for each of `counts[0]` outer blocks and `counts[1]` inner ones.

    `prepare(outer index)` gives a function of the inner index, which returns a tile and its block
    row and block column in K.
    """

    def visit_outer(outer: Any, K: Array) -> Array:
        compute_tile = prepare(outer)

        def write_tile(inner: Any, K: Array) -> Array:
            tile, row, column = compute_tile(inner)
            start = row * tile.shape[0], column * tile.shape[1]
            return lax.dynamic_update_slice(K, tile, start, allow_negative_indices=False)

        return lax.fori_loop(jnp.int32(0), counts[1], write_tile, K)

    return lax.fori_loop(jnp.int32(0), counts[0], visit_outer, K)


def fill_matrix(K: Array, kernel: Kernel, sources: Blocks, targets: Blocks, counts: Array) -> Array:
    """K with K(sources, targets) written to it.

    `counts` has the number of source blocks, that of target blocks, and the first target block.
    """

    def prepare_column(column: Any) -> Callable[[Any], Any]:
        X, x_norms = get_block(targets, counts[2] + column)

        def compute_tile(row: Any) -> Any:
            Z, z_norms = get_block(sources, row)
            if X.shape[1] < MIN_TRANSPOSED_WIDTH:
                return kernel.compute_tile(Z, X, z_norms, x_norms), row, column
            tile = lax.optimization_barrier(kernel.compute_tile(X, Z, x_norms, z_norms))
            return tile.T, row, column

        return compute_tile

    return write_tiles(K, prepare_column, (counts[1], counts[0]))


fill_buffer = Program(fill_matrix, donated=(0,))


def run_on_buffer(program: Program, dtype: Any, *arguments: Any) -> Array:
    """`program(buffer, *arguments)`, which writes in place to this thread's buffer.

    A new result for each call would be filled with zeros first. The next call overwrites this one.
    """
    buffers: dict[Any, Any] = vars(_buffers)
    key = dtype, get_current_device()
    if (buffer := buffers.pop(key, None)) is None:
        buffer = allocate_aligned(BUFFER_SHAPE, dtype)
    buffers[key] = result = program(buffer, *arguments)
    return result


@Program
def compute_tile(kernel: Kernel, sources: Blocks, targets: Blocks, index: Array) -> Array:
    """K(the first block of sources, one block of targets): a GPU's blocks are large."""
    (Z, z_norms), (X, x_norms) = get_block(sources, 0), get_block(targets, index)
    return kernel.compute_tile(Z, X, z_norms, x_norms)


@Program
def measure_rounding(kernel: Kernel, rows: Blocks) -> Array:
    """`Kernel.estimate_rounding` for one block."""
    return kernel.estimate_rounding(rows.values[0])
