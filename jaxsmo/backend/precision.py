"""Float64 inside a traced function, whether or not its caller has enabled it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsmo.backend.xla import call_without_varying_check, use_default_rules


def trace_in_float64[T](
    function: Callable[..., T], get_batch_size: Callable[..., int] | None = None
) -> Callable[..., T]:
    """`function`, traced under `jax.enable_x64`. It must return only dtypes that it was given.

    Under `vmap` the calls run one after another, or `get_batch_size(count, *arguments)` at once in
    lockstep, where each waits for the slowest and takes both branches of every conditional.
    """
    jitted = jax.jit(function)

    @jax.custom_batching.custom_vmap
    def call(*arguments: Any) -> T:
        with jax.enable_x64(True), use_default_rules():
            return call_without_varying_check(jitted, *arguments)

    @call.def_vmap
    def call_batched(count: int, is_batched: Any, *arguments: Any) -> tuple[T, Any]:
        leaves, structure = jax.tree.flatten(arguments)
        indices = [index for index, flag in enumerate(jax.tree.leaves(is_batched)) if flag]

        def map_batch(*leaves: Array) -> T:
            def build_arguments(slices: dict[int, Any]) -> Any:
                parts = (slices.get(index, leaf) for index, leaf in enumerate(leaves))
                return jax.tree.unflatten(structure, parts)

            stacks = {index: leaves[index] for index in indices}
            shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), stacks)
            size = (
                get_batch_size(count, *build_arguments(shapes)) if get_batch_size and count else 1
            )
            return lax.map(
                lambda slices: jitted(*build_arguments(slices)),
                stacks,
                batch_size=size if size > 1 else None,
            )

        result = trace_in_float64(map_batch)(*leaves)
        return result, jax.tree.map(lambda _: True, result)

    return functools.wraps(function)(lambda *arguments: call(*arguments))


def cast_floats[T](tree: T, dtype: Any) -> T:
    """A pytree with its floating-point leaves as JAX arrays of `dtype`."""

    def cast(leaf: Any) -> Any:
        is_floating = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        return jnp.asarray(leaf, dtype) if is_floating else leaf

    return jax.tree.map(cast, tree)
