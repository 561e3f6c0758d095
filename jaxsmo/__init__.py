"""Support vector machines trained by SMO, on JAX.

The names of `jaxsmo.api` load on first use, so that `jaxsmo --help` does not import JAX.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from jaxsmo.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        is_module = name.isidentifier() and importlib.util.find_spec(f"jaxsmo.{name}")
        if not is_module and (name == "__all__" or not name.startswith("_")):
            api = importlib.import_module("jaxsmo.api")
            if name == "__all__" or name in api.__all__:
                return globals().setdefault(name, getattr(api, name))
        raise AttributeError(f"module 'jaxsmo' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
