"""What formulations, kernels and solvers share: a name, and fields with a valid range."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from jaxsmo.backend.array_ops import is_traced
from jaxsmo.backend.pytree import Pytree
from jaxsmo.errors import InputError


class Range(NamedTuple):
    """The values that a parameter may take."""

    description: str
    contains: Callable[[Any], Any]  # elementwise, in NumPy or JAX
    allows_vectors: bool = False
    dtype_kinds: str = "fiu"

    def check(self, name: str, value: Any) -> None:
        """Raise InputError unless `value` is None, which stands for a default, or in range."""
        if value is not None and not (
            self.matches_type(value) and np.all(self.contains(np.asarray(value)))
        ):
            raise InputError(f"{name} must be {self.description}, not {value!r}")

    def matches_type(self, value: Any) -> bool:
        """Whether `value`, which may be a tracer, has an allowed dtype and shape."""
        array = value if is_traced(value) else np.asarray(value)
        return array.dtype.kind in self.dtype_kinds and array.ndim <= self.allows_vectors


FINITE = Range("a finite number", lambda value: abs(value) < math.inf)
POSITIVE = Range("a positive number", lambda value: (value > 0) & (value < math.inf))
NOT_NEGATIVE = Range("zero or a positive number", lambda value: (value >= 0) & (value < math.inf))
FRACTION = Range("above 0 and at most 1", lambda value: (value > 0) & (value <= 1))
WHOLE = Range("a whole number, zero or more", lambda value: value >= 0, dtype_kinds="iu")
COUNT = Range("a whole number, one or more", lambda value: value > 0, dtype_kinds="iu")


def setting(default: Any, valid: Range, *, static: bool = False) -> Any:
    """Declare a field with its default and its range."""
    return dataclasses.field(default=default, metadata={"valid": valid, "static": static})


class Settings(Pytree):
    """A formulation, kernel or solver."""

    name: ClassVar[str] = ""  # on the command line and in model files

    @classmethod
    def by_name(cls) -> dict[str, type[Self]]:
        """jaxsmo's own classes of this kind."""
        classes = {cls.name: cls} if vars(cls).get("name") and cls.is_builtin() else {}
        for child in cls.__subclasses__():
            classes |= child.by_name()
        return classes

    @classmethod
    def is_builtin(cls) -> bool:
        """Whether the class is jaxsmo's own, and not a user's subclass."""
        return cls.__module__.startswith("jaxsmo.")

    def __eq__(self, other: object) -> bool:
        """By class and values, which may be arrays."""
        (values, kind), (other_values, other_kind) = map(jax.tree.flatten, (self, other))
        return kind == other_kind and all(map(np.array_equal, values, other_values))  # type: ignore[operator]

    def __hash__(self) -> int:
        return hash(type(self))

    def check(self) -> None:
        """Raise InputError for a field of the wrong type, or a static field out of range."""
        for field, valid, value in self._iterate_ranges():
            if field.metadata["static"] or not valid.matches_type(value):
                valid.check(field.name, value)

    def check_values(self) -> None:
        """`check`, and raise InputError for any other field that is out of range."""
        self.check()
        for field, valid, value in self._iterate_ranges():
            valid.check(field.name, value)

    def is_in_range(self) -> Any:
        """Whether `check_values` would pass, for fields that may be tracers."""
        result: Any = True
        for _, valid, value in self._iterate_ranges():
            result &= jax.numpy.all(valid.contains(value))
        return result

    def fill_defaults(self) -> Self:
        """With the default in place of None, in each field that has a range."""
        fields = (field for field in dataclasses.fields(self) if "valid" in field.metadata)
        defaults = {f.name: f.default for f in fields if getattr(self, f.name) is None}
        return dataclasses.replace(self, **defaults) if defaults else self

    def _iterate_ranges(self) -> Iterator[tuple[dataclasses.Field[Any], Range, Any]]:
        for field in dataclasses.fields(self):
            if "valid" in field.metadata and (value := getattr(self, field.name)) is not None:
                yield field, field.metadata["valid"], value


def validate_settings[S: Settings](
    settings: Any, kind: type[S], name: str, traced: bool = False
) -> S:
    """A formulation, kernel or solver with its fields checked, and its numbers as floats.

    One type for every number means one compiled program for `gamma=1` and `gamma=1.5`. If the
    values may be `traced`, their ranges are left to `is_in_range`.
    """
    if not isinstance(settings, kind):
        options = ", ".join(f"{option.__name__}()" for option in kind.by_name().values())
        raise InputError(f"{name} must be one of {options}, not {settings!r}")
    if traced:
        settings.check()
        return settings.fill_defaults()
    settings.check_values()
    if not (settings.name and settings.is_builtin()):
        return settings
    return jax.tree.map(lambda v: np.asarray(v, float) if np.ndim(v) else float(v), settings)
