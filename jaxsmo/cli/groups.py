"""Passing a dataclass of options to a command, which typer does not support."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expand a command's dataclass parameters into one typer option per field."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }

    @functools.wraps(command)
    def call_with_groups(**arguments: Any) -> None:
        for name, group in groups.items():
            fields = [field.name for field in dataclasses.fields(group)]
            arguments[name] = group(**{field: arguments.pop(field) for field in fields})
        command(**arguments)

    expanded = []
    for name, parameter in parameters.items():
        parts = inspect.signature(groups[name]).parameters if name in groups else {name: parameter}
        expanded += [part.replace(kind=inspect.Parameter.KEYWORD_ONLY) for part in parts.values()]
    call_with_groups.__signature__ = inspect.Signature(expanded)  # type: ignore[attr-defined]
    call_with_groups.__annotations__ = {
        parameter.name: parameter.annotation for parameter in expanded
    }
    return call_with_groups
