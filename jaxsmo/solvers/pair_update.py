"""The pair update: the step that every SMO solver here is made of.

It selects with `where`, not `maximum`: that propagates NaN, which costs a CPU three instructions
and needs compute capability 8.0 on a GPU.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Variable(NamedTuple):
    """A signed multiplier β = yα, or in a subproblem its change δ; and its bounds."""

    value: Array
    lower: Array
    upper: Array


def floor_curvature(curvature: Array) -> Array:
    """The curvature, or a tiny one where it is not positive, so that the step runs to a bound."""
    floor = jnp.finfo(curvature.dtype).tiny ** 0.5
    return jnp.where(curvature > floor, curvature, floor)


def update_pair(i: Variable, j: Variable, slope: Array, curvature: Array) -> tuple[Array, Array]:
    """The best (βᵢ + t, βⱼ − t) within the bounds.

    `slope` is gⱼ − gᵢ, the rate at which the objective improves with t, and `curvature` is
    Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ. A variable that reaches a bound is set to it exactly.
    """
    end_i = jnp.where(slope > 0, i.upper, i.lower)
    end_j = jnp.where(slope > 0, j.lower, j.upper)
    range_i, range_j = jnp.abs(end_i - i.value), jnp.abs(end_j - j.value)
    limit = jnp.where(range_i < range_j, range_i, range_j)
    length = jnp.abs(slope) / floor_curvature(curvature)
    length = jnp.where(length > limit, limit, length)
    t = jnp.where(slope > 0, length, -length)
    return (
        jnp.where(length == range_i, end_i, i.value + t),
        jnp.where(length == range_j, end_j, j.value - t),
    )
