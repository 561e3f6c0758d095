"""Telling JAX what has a derivative, and which."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax


def forbid_derivatives[T](result: T, inputs: Any, name: str) -> T:
    """`result`, refusing any derivative with respect to `inputs`."""

    @jax.custom_jvp
    def guard(result: T, inputs: Any) -> T:
        return result

    @guard.defjvp
    def refuse(*_: Any) -> Any:
        raise TypeError(f"gradients do not pass through {name}; use SMO or Newton, on one device")

    return guard(result, inputs)


def call_without_derivatives[T](function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)` with no derivative, even of what a kernel function closes over."""
    explicit, enclosed = jax.closure_convert(lambda *arguments: function(*arguments), *arguments)
    return explicit(*lax.stop_gradient((*arguments, *enclosed)))


def with_value(formula: Array, exact: Callable[..., Array], *arguments: Any) -> Array:
    """`exact(*arguments)`, with the derivative of `formula`, which is the same but for rounding."""
    return with_derivative(call_without_derivatives(exact, *arguments), formula)


@jax.custom_jvp
def with_derivative(value: Array, formula: Array) -> Array:
    """`value`, with the derivative of `formula`."""
    return value


with_derivative.defjvp(lambda primals, tangents: (with_derivative(*primals), tangents[1]))
