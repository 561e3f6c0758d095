"""Traced loops over windows of an index array: a variable amount of work under static shapes."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsmo.backend.array_ops import get_window, make_indices, pad_to_multiple
from jaxsmo.backend.xla import get_batch_max


def fold_windows[T](
    visit: Callable[[Array, T], T],
    carry: T,
    count: Array,
    size: int,
    length: int,
    differentiable: bool = False,
) -> T:
    """Thread `carry` through `visit(start, carry)` for the windows that cover `count` entries.

    `length`, a multiple of the window's `size`, is the static bound on `count`. A `differentiable`
    loop has a static trip count and skips the unused windows. That is slower, but allows
    reverse-mode differentiation, which recomputes each window instead of storing it.
    """

    def step(index: Array, carry: T) -> T:
        return visit(index * size, carry)

    window_count = jnp.int32((count + size - 1) // size)
    if not differentiable:
        return lax.fori_loop(jnp.int32(0), window_count, step, carry)
    limit = get_batch_max(window_count)

    @jax.checkpoint
    def step_or_skip(carry: T, index: Array) -> tuple[T, None]:
        return lax.cond(index < limit, step, lambda _, carry: carry, index, carry), None

    return lax.scan(step_or_skip, carry, make_indices(length // size))[0]


def map_windows(function: Callable[[Array], Array], indices: Array, size: int = 512) -> Array:
    """`function(indices)`, computed `size` rows at a time to keep the temporaries small."""
    if len(indices) <= size:
        return function(indices)
    padded = pad_to_multiple(indices, size)
    starts = size * make_indices(len(padded) // size)
    parts = lax.map(lambda start: function(get_window(padded, start, size)), starts)
    return lax.collapse(parts, 0, 2)[: len(indices)]
