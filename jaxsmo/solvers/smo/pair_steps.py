"""The loop of pair steps that solves a subproblem, written once for XLA and for the GPU kernel.

A step chooses its pair as Fan, Chen and Lin (2005) do: i is the worst violator, and j the partner
whose update improves the objective most. Where the bounds allow, the step is then made conjugate to
the previous one (Torres-Barrán, Alaíz and Dorronsoro 2021).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsmo.solvers.pair_update import Variable, floor_curvature, update_pair
from jaxsmo.solvers.smo.vector_ops import WholeVectors

MIN_CURVATURE_RATIO = 1e-4  # a conjugate direction with less of its pair's curvature is rounding
# After this many consecutive slopes within the target, j is the worst violator, so that the slope
# is the gap. The loop ends after as many more: one for each group.
SMALL_SLOPE_COUNT = 2


class StepVectors(NamedTuple):
    """The current δ, and the direction p of the previous step."""

    delta: Array
    gradient: Array
    direction: Array
    image: Array  # Kp

    @classmethod
    def start(cls, gradient: Array) -> "StepVectors":
        """At δ = 0."""
        zeros = jnp.zeros_like(gradient)
        return cls(zeros, gradient, zeros, zeros)


class StepState(NamedTuple):
    """The vectors, with the loop's scalars."""

    vectors: StepVectors
    inverse_curvature: Array  # 1 / pᵀKp; zero if the step ended short of the minimum along p
    step_count: Array
    small_slope_count: Array


class Pair(NamedTuple):
    """The pair update that a step has chosen, along the direction d = eᵢ − eⱼ."""

    i: Array
    j: Array
    new_i: Array  # δᵢ after the update
    new_j: Array
    length: Array
    is_free: Array  # whether it ends inside the bounds
    slope: Array
    curvature: Array  # dᵀKd
    overlap: Array  # dᵀKp


class _Entries(NamedTuple):
    """One variable's entry in each vector."""

    gradient: Array
    delta: Array
    lower: Array
    upper: Array
    skipped: Array


def run_pair_steps(
    ops: WholeVectors,
    constants: Sequence[Array],
    start: StepVectors,
    target_gap: Array,
    max_steps: Array,
) -> tuple[StepVectors, Array]:
    """The vectors once the gap is down to `target_gap`, and the number of steps taken.

    `constants` are K's diagonal, the lower and upper bounds, and for each variable the parity of
    the steps that skip it. Two groups thus take alternate steps.
    """
    diagonal, *constraints = constants
    prevent_fusion, get_block = ops.prevent_fusion, ops.get_block
    (lower, upper, _), dtype = constraints, diagonal.dtype
    read_diagonal, *constraint_readers = map(ops.make_reader, constants)

    def select_pair(state: StepState) -> tuple[Pair, Any, Any]:
        """The pair, and its two rows of K."""
        (delta, gradient, _, image), parity = state.vectors, (state.step_count & 1).astype(dtype)

        def mask_block(block: Any) -> tuple[Array, Array]:
            return _mask_gradients(
                parity, *(get_block(v, block) for v in (gradient, delta, *constraints))
            )

        i = ops.argmax(lambda block: _to_ordered_bits(-mask_block(block)[0]))
        row_i = ops.load_row(i)  # on a GPU, the load overlaps with making the readers
        read_image, *readers = map(ops.make_reader, (image, gradient, delta))
        at_i = _Entries(*(read(i) for read in (*readers, *constraint_readers)))
        is_first_order = (state.small_slope_count >= SMALL_SLOPE_COUNT).astype(ops.index_dtype)
        # The bitmask is all ones, or zero to rank partners by their slope alone.
        rising_i, diagonal_i, curvature_bitmask = prevent_fusion(
            (_mask_gradients(parity, *at_i)[0], read_diagonal(i), is_first_order - 1)
        )

        def measure_pair(falling: Array, diagonal: Array, entry: Array) -> tuple[Array, Array]:
            slope = jnp.where(falling > rising_i, falling - rising_i, 0)
            return slope, floor_curvature(diagonal_i + diagonal - 2 * entry)

        def rank_partners(block: Any) -> Array:
            """A float's bits are nearly its logarithm, so this ranks by slope² / curvature."""
            slopes, curvatures = measure_pair(
                mask_block(block)[1], get_block(diagonal, block), ops.get_row_block(row_i, block)
            )
            return _to_bits(slopes) - ((_to_bits(curvatures) >> 1) & curvature_bitmask)

        j = ops.argmax(rank_partners)
        row_j = ops.load_row(j)
        at_j = _Entries(*(read(j) for read in (*readers, *constraint_readers)))
        falling_j = jnp.where(
            state.step_count < max_steps, _mask_gradients(parity, *at_j)[1], -jnp.inf
        )
        slope, curvature = prevent_fusion(
            measure_pair(falling_j, read_diagonal(j), ops.get_row_entry(row_i, j))
        )

        old_i, old_j = (Variable(at.delta, at.lower, at.upper) for at in (at_i, at_j))
        new_i, new_j = prevent_fusion(update_pair(old_i, old_j, slope, curvature))
        is_free = (slope > 0) & (new_i < old_i.upper) & (new_j > old_j.lower)
        scalars = prevent_fusion(
            (new_i - old_i.value, is_free, slope, curvature, read_image(i) - read_image(j))
        )
        return Pair(i, j, new_i, new_j, *scalars), row_i, row_j

    def take_step(state: StepState) -> StepState:
        pair, row_i, row_j = select_pair(state)

        def set_pair(block: Any, at_i: Any, at_j: Any, elsewhere: Array) -> Array:
            indices = ops.get_indices(block)
            return jnp.where(indices == pair.i, at_i, jnp.where(indices == pair.j, at_j, elsewhere))

        def add_pair(block: Any, previous: Array) -> Array:
            return set_pair(block, 1, -1, jnp.zeros_like(previous)) + previous

        def find_outside(block: Any) -> Array:
            direction = add_pair(block, weight * get_block(state.vectors.direction, block))
            delta = get_block(state.vectors.delta, block) + length * direction
            return ((delta > get_block(upper, block)) | (delta < get_block(lower, block))).astype(
                ops.index_dtype
            )

        weight = -pair.overlap * state.inverse_curvature  # of p, which makes d conjugate to it
        curvature = pair.curvature + weight * pair.overlap
        weight, curvature, length = prevent_fusion((weight, curvature, pair.slope / curvature))
        is_curved = curvature > MIN_CURVATURE_RATIO * pair.curvature
        is_conjugate = prevent_fusion((ops.max(find_outside) == 0) & (pair.slope > 0) & is_curved)
        choices = (weight, 0), (length, pair.length), (curvature, pair.curvature)
        weight, length, curvature = prevent_fusion(
            [jnp.where(is_conjugate, a, b) for a, b in choices]
        )

        def update_block(block: Any, old: StepVectors) -> StepVectors:
            rows = ops.get_row_block(row_i, block) - ops.get_row_block(row_j, block)
            direction = ops.set_block(
                old.direction, block, add_pair(block, weight * get_block(old.direction, block))
            )
            image = ops.set_block(old.image, block, rows + weight * get_block(old.image, block))
            (direction, image), delta = (
                prevent_fusion((direction, image)),
                get_block(old.delta, block),
            )
            moved = delta + length * get_block(direction, block)
            plain = set_pair(block, pair.new_i, pair.new_j, delta)
            delta = jnp.where(jnp.broadcast_to(is_conjugate, delta.shape), moved, plain)
            gradient = get_block(old.gradient, block) + length * get_block(image, block)
            return StepVectors(
                ops.set_block(old.delta, block, delta),
                ops.set_block(old.gradient, block, gradient),
                direction,
                image,
            )

        return StepState(
            vectors=ops.fold(update_block, state.vectors),
            inverse_curvature=jnp.where(is_conjugate | pair.is_free, 1 / curvature, 0),
            step_count=state.step_count + 1,
            small_slope_count=jnp.where(pair.slope > target_gap, 0, state.small_slope_count + 1),
        )

    def take_steps(state: StepState) -> StepState:
        for _ in range(ops.steps_per_check):
            state = take_step(state)
        return state

    def is_running(state: StepState) -> Array:
        return (state.small_slope_count < 2 * SMALL_SLOPE_COUNT) & (state.step_count < max_steps)

    first = StepState(start, jnp.zeros((), dtype), jnp.int32(0), jnp.int32(0))
    last = lax.while_loop(is_running, take_steps, first)
    return last.vectors, jnp.minimum(last.step_count, max_steps)


def _mask_gradients(
    parity: Array, gradient: Array, delta: Array, lower: Array, upper: Array, skipped: Array
) -> tuple[Array, Array]:
    """The gradients of the variables that may rise in this step, and of those that may fall."""
    is_eligible = skipped != parity
    rising = jnp.where(is_eligible & (delta < upper), gradient, jnp.inf)
    return rising, jnp.where(is_eligible & (delta > lower), gradient, -jnp.inf)


def _to_bits(values: Array) -> Array:
    return lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}")


def _to_ordered_bits(values: Array) -> Array:
    """Integers in the same order as the floats."""
    bits = _to_bits(values)
    limits = jnp.iinfo(bits.dtype)
    return bits ^ ((bits >> (limits.bits - 1)) & limits.max)
