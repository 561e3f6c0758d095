"""A sweep of coordinate descent: each row's variables move to their best values, in turn."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsmo.backend.array_ops import (
    copy_padded,
    get_item,
    get_namespace,
    is_traced,
    set_at,
    set_item,
    take,
)
from jaxsmo.problems.problem import Problem
from jaxsmo.runtime.compilation import Program


class DescentPoint(NamedTuple):
    """The point that coordinate descent moves."""

    beta: Any  # (copies, n)
    w: Any  # (padded features,)
    bias: Any


def pad_like_program(array: Any, shape: tuple[int, ...]) -> Any:
    """`array` extended with zeros to `shape`."""
    if is_traced(array):
        return jnp.pad(array, [(0, a - b) for a, b in zip(shape, array.shape, strict=True)])
    return copy_padded(array, shape)


def build_row_table(problem: Problem, squares: Any) -> Any:
    """(n, 8): for both copies of a row, its linear term and bounds; its ridge and squared norm."""
    xp, n = problem.xp, len(squares)
    parts = [pad_like_program(a, (2, n)) for a in (problem.linear, problem.lower, problem.upper)]
    ridge = xp.zeros(n) if problem.ridge is None else problem.ridge
    return xp.stack([*xp.concatenate(parts), ridge, squares], axis=1)


def sweep_rows(
    features: Any, table: Any, constant: Any, point: DescentPoint, indices: Any, pass_count: Any
) -> tuple[DescentPoint, Any]:
    """Visit the rows at `indices`, `pass_count` times.

    Also returns each row's score, with the bias, just before its last move.
    """
    xp, (beta, w, bias), results = get_namespace(table), point, []
    for part, capacity, rows in features.iterate_blocks(indices):
        counts = xp.stack([(indices[part] >= 0).sum(), pass_count]).astype(np.int32)
        block = pad_like_program(take(table, indices[part], axis=0), (capacity, 8))
        old = pad_like_program(take(beta, indices[part]).T, (capacity, 3))
        new, w, bias = _sweep_block(rows, block, old, w, bias, constant, counts)
        results.append(xp.asarray(new)[: len(indices[part])])
    new = xp.concatenate(results or [xp.zeros((0, 3))]).T
    return DescentPoint(set_at(beta, indices, new[: len(beta)]), w, xp.asarray(bias)), new[2]


def sweep_block(
    rows: Any, table: Array, results: Array, w: Array, bias: Array, constant: Array, counts: Array
) -> tuple[Array, Array, Array]:
    """`results` has each row's two β and its score. Only single rows of arrays are accessed, so
    that XLA compiles the loop as one kernel.
    """

    def visit_row(position: Array, carry: Any) -> Any:
        # Each visit writes the previous one's result first: were it to read and then write, XLA
        # might copy all the results for every row.
        results, previous, w, bias = carry
        results, index = set_item(results, *previous), lax.rem(position, counts[0])
        row, old = get_item(table, index), get_item(results, index)
        linear, lower, upper, ridge, square = row[:2], row[2:4], row[4:6], row[6], row[7] + constant
        score = rows.multiply(index, 1, w)[0] + bias
        # A row of zeros has no curvature, and runs to its bound.
        curvature, new, change = jnp.maximum(square + ridge, 1e-300), [], 0 * bias
        for copy in range(2):
            gradient = score + square * change + linear[copy] + ridge * old[copy]
            new.append(jnp.clip(old[copy] - gradient / curvature, lower[copy], upper[copy]))
            change += new[copy] - old[copy]
        w = rows.add_to(index, change[None], w)
        return results, (index, jnp.stack([*new, score])), w, bias + constant * change

    first = results, (jnp.int32(0), results[0]), w, bias
    results, previous, w, bias = lax.fori_loop(
        jnp.int32(0), counts[0] * counts[1], visit_row, first
    )
    return set_item(results, *previous), w, bias


_sweep_block = Program(sweep_block, donated=(3,))
