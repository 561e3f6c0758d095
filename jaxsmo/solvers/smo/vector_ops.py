"""How the pair steps read and write their vectors: whole on a GPU, and by blocks on a CPU.

A loop over a traced number of blocks lets one compiled program solve subproblems of every size.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxsmo.backend.array_ops import get_item, round_up_to_power_of_two
from jaxsmo.backend.xla import reduce_max

BLOCK_SIZE = 128


class WholeVectors:
    """Each vector is one block. `K` is the subproblem's kernel matrix."""

    steps_per_check = 1  # of the step loop's condition

    def __init__(self, K: Any, indices: Array) -> None:
        self._K, self._indices = K, indices  # 0, 1, ..., in integers as wide as the floats
        self.index_dtype, self._index_mask = indices.dtype, round_up_to_power_of_two(K.shape[0]) - 1

    def fold[T](self, visit: Callable[[Any, T], T], carry: T) -> T:
        """Thread `carry` through `visit(block, carry)` for each block."""
        return visit(0, carry)

    def max(self, compute: Callable[[Any], Array]) -> Array:
        """The greatest of the integers `compute(block)`."""
        return jnp.max(compute(0))

    def argmax(self, compute: Callable[[Any], Array]) -> Array:
        """The index of that integer, ignoring its low bits, which carry the index."""
        mask = self._index_mask
        return self.max(lambda block: (compute(block) & ~mask) | self.get_indices(block)) & mask

    def get_indices(self, block: Any) -> Array:
        """The indices of a block's variables."""
        return self._indices

    def get_block(self, vector: Array, block: Any) -> Array:
        """A block of a vector."""
        return vector

    def set_block(self, vector: Array, block: Any, values: Array) -> Array:
        """The vector with a block replaced."""
        return values

    def make_reader(self, vector: Array) -> Callable[[Array], Array]:
        """The vector as a function of the index."""
        return functools.partial(get_item, vector)

    def load_row(self, index: Array) -> Any:
        """A row of K, for `get_row_block` and `get_row_entry`."""
        return get_item(self._K, index)

    def get_row_block(self, row: Any, block: Any) -> Array:
        """A block of a row."""
        return row

    def get_row_entry(self, row: Any, index: Array) -> Array:
        """One entry of a row."""
        return self.make_reader(row)(index)

    def prevent_fusion[T](self, values: T) -> T:
        """`values`, computed once rather than in each operation that uses them."""
        return values


class BlockedVectors(WholeVectors):
    """A subproblem of `size` variables, from `first_row` of K and `first_entry` of the vectors."""

    def __init__(self, K: Array, size: Any, first_row: Any = 0, first_entry: Any = 0) -> None:
        super().__init__(K, lax.iota(f"int{8 * K.dtype.itemsize}", BLOCK_SIZE))
        self._size, self._first_row, self._first_entry = map(
            jnp.int32, (size, first_row, first_entry)
        )
        self._block_count = (self._size + (BLOCK_SIZE - 1)) // BLOCK_SIZE

    def fold[T](self, visit: Callable[[Any, T], T], carry: T) -> T:
        return lax.fori_loop(jnp.int32(0), self._block_count, visit, carry)

    def max(self, compute: Callable[[Any], Array]) -> Array:
        least = jnp.full(BLOCK_SIZE, jnp.iinfo(self.index_dtype).min, self.index_dtype)
        greatest = self.fold(lambda block, greatest: jnp.maximum(greatest, compute(block)), least)
        return self.prevent_fusion(reduce_max(greatest))

    def get_indices(self, block: Any) -> Array:
        return self._indices + block * BLOCK_SIZE

    def get_block(self, vector: Array, block: Any) -> Array:
        start = self._first_entry + block * BLOCK_SIZE
        return lax.dynamic_slice(vector, (start,), (BLOCK_SIZE,), allow_negative_indices=False)

    def set_block(self, vector: Array, block: Any, values: Array) -> Array:
        start = self._first_entry + block * BLOCK_SIZE
        return lax.dynamic_update_slice(vector, values, (start,), allow_negative_indices=False)

    def make_reader(self, vector: Array) -> Callable[[Array], Array]:
        return lambda index: get_item(vector, self._first_entry + index.astype(jnp.int32))

    def load_row(self, index: Array) -> Any:
        # With no violator left, the index may be padding, whose row is undefined.
        return self.prevent_fusion(
            self._first_row + jnp.minimum(index.astype(jnp.int32), self._size - 1)
        )

    def get_row_block(self, row: Any, block: Any) -> Array:
        start = row, block * BLOCK_SIZE
        return lax.dynamic_slice(self._K, start, (1, BLOCK_SIZE), allow_negative_indices=False)[0]

    def get_row_entry(self, row: Any, index: Array) -> Array:
        start = row, index.astype(jnp.int32)
        return lax.dynamic_slice(self._K, start, (1, 1), allow_negative_indices=False)[0, 0]

    def prevent_fusion[T](self, values: T) -> T:
        # XLA would recompute scalars in each vector operation, and not make the loop one kernel.
        return lax.optimization_barrier(values)
