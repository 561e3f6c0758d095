"""Frozen dataclasses that JAX can trace through."""

import dataclasses
from typing import Any, dataclass_transform

import jax

# A setting that is a number to the user and a tracer under `jit`.
Scalar = float | jax.Array


def static(**options: Any) -> Any:
    """Declare a field that changes a shape or the program, so that a new value recompiles.

    Args:
        **options: those of `dataclasses.field`, such as `default`.

    Returns:
        The field, for a subclass of `Kernel`, `Formulation` or `Solver`.

    Example:
        >>> class Power(jaxsmo.Kernel):
        ...     degree: int = jaxsmo.static(default=2)
        ...     def matrix(self, X, Z):
        ...         return (X @ Z.T) ** self.degree
        >>> jax.tree.leaves(Power())
        []
    """
    metadata = options.pop("metadata", {}) | {"static": True}
    return dataclasses.field(metadata=metadata, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Pytree:
    """Each subclass is a frozen dataclass whose fields, unless `static`, are traced."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        generated = cls.__repr__ is object.__repr__ or hasattr(cls.__repr__, "__wrapped__")
        dataclasses.dataclass(frozen=True, eq=False, repr=generated)(cls)  # a written one stays
        _register(cls)


def _register(cls: Any) -> None:
    fields = dataclasses.fields(cls)
    traced = [field.name for field in fields if not field.metadata.get("static")]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    names = traced + fixed

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        values = vars(node)
        return [values[name] for name in traced], tuple([values[name] for name in fixed])

    def flatten_with_keys(node: Any) -> tuple[Any, tuple[Any, ...]]:
        children, settings = flatten(node)
        return zip(map(jax.tree_util.GetAttrKey, traced), children, strict=True), settings

    def unflatten(settings: Any, children: Any) -> Any:
        node = object.__new__(cls)
        vars(node).update(zip(names, (*children, *settings), strict=True))
        return node

    # Not `register_dataclass`: it gives two classes with the same fields equal treedefs, so JAX
    # would run a compiled NuSVC for a OneClass.
    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
