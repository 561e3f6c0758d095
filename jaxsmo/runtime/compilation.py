"""The eager driver's compiled programs, which are kept in memory and on disk."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsmo.backend import xla
from jaxsmo.backend.array_ops import is_traced
from jaxsmo.backend.device_config import (
    DeviceConfig,
    get_current_device,
    get_device_config,
    use_device,
)
from jaxsmo.runtime import disk_cache
from jaxsmo.runtime.threads import Task

MAX_PROGRAM_COUNT = 256  # in memory, at about a megabyte each


class Program:
    """A JAX function of pytrees that returns arrays. Callers give it only a few, fixed shapes.

    Under a trace, a call is inlined. Otherwise it runs an executable, with float64 enabled.
    `donated` lists the arguments whose memory it may reuse.
    """

    def __init__(self, function: Callable[..., Any], donated: tuple[int, ...] = ()) -> None:
        self.function, self.donated = function, donated

    def __call__(self, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        if any(map(is_traced, leaves)):
            return self.function(*arguments)
        leaves, executable = self._get_executable(leaves, structure)
        return executable.run(leaves)

    def prefetch(self, *arguments: Any) -> "Executable":
        """Start to load or compile the executable for arguments of these shapes."""
        return self._get_executable(*jax.tree.flatten(arguments))[1]

    def _get_executable(self, leaves: list[Any], structure: Any) -> tuple[list[Any], "Executable"]:
        leaves = [np.asarray(leaf) if type(leaf) in (float, int, bool) else leaf for leaf in leaves]
        shapes, device = tuple([(leaf.shape, leaf.dtype) for leaf in leaves]), get_current_device()
        config = get_device_config()
        return leaves, get_executable(Signature(self, structure, shapes, device, config))


class Signature(NamedTuple):
    """All that an executable depends on."""

    program: Program
    structure: Any  # of the arguments, with their static fields
    shapes: tuple[Any, ...]  # each leaf's shape and dtype
    device: Any
    config: DeviceConfig


class Executable:
    """A program for one signature.

    It is built on a thread of its own, where none of the caller's JAX contexts apply.
    """

    def __init__(self, signature: Signature) -> None:
        self._signature, self._is_verified = signature, False
        self._entry_name = _get_entry_name(signature)
        disk_cache.warn_if_untrusted(disk_cache.get_cache_directory())
        self._start(self._load_or_compile)

    def run(self, leaves: list[Any]) -> Any:
        """The program's results. A stored program that fails is replaced by a compiled one."""
        compiled, is_loaded = self.wait()
        with (
            jax.enable_x64(True),
            jax.transfer_guard_host_to_device("allow"),
            jax.disable_jit(False),
        ):
            if self._is_verified or not is_loaded:
                return compiled(*leaves)
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                results = jax.block_until_ready(compiled(*leaves))
                self._is_verified = True
                return results
        self._start(self._compile)
        return self.run(leaves)

    def wait(self) -> tuple[Any, bool]:
        """The compiled function, and whether it came from the disk."""
        try:
            return self._task.get_result()
        except Exception:
            get_executable.cache_clear()  # the cause may be transient
            raise

    def _start(self, build: Callable[[], tuple[Any, bool]]) -> None:
        self._task = Task(build)
        threading.Thread(target=self._task.run, name="jaxsmo-compiler", daemon=False).start()

    def _load_or_compile(self) -> tuple[Any, bool]:
        if self._entry_name and (data := disk_cache.read_entry(self._entry_name)):
            with contextlib.suppress(Exception):  # whatever is wrong, compiling replaces the entry
                return xla.load_program(data, self._signature.device), True
        return self._compile()

    def _compile(self) -> tuple[Any, bool]:
        program, structure, shapes, device, _ = self._signature

        def call(*leaves: Any) -> Any:
            return program.function(*structure.unflatten(leaves))

        call.__name__ = f"jaxsmo_{program.function.__name__}"
        indices = structure.unflatten(range(len(shapes)))
        donated = jax.tree.leaves([indices[argument] for argument in program.donated])
        with (
            jax.enable_x64(True),
            jax.default_device(device),
            jax.default_prng_impl("threefry2x32"),
            xla.use_default_rules(),
        ):
            leaves = [jax.ShapeDtypeStruct(*shape) for shape in shapes]
            lowered = jax.jit(call, donate_argnums=donated).lower(*leaves)
            compiled = xla.compile_lowered(lowered, xla.COMPILER_OPTIONS)
        if self._entry_name and (data := xla.serialise_program(compiled)):
            disk_cache.write_entry(self._entry_name, data)
        return compiled, False


get_executable = functools.lru_cache(MAX_PROGRAM_COUNT)(Executable)


def _get_entry_name(signature: Signature) -> str | None:
    """The program's name on disk; None if it is traced through a user's code."""
    program, structure, shapes, device, config = signature
    if not all(_is_own_node(*node) for node in _iterate_nodes(structure)):
        return None
    function = program.function.__module__, program.function.__qualname__
    return disk_cache.get_entry_name(repr((function, str(structure), shapes, config)), device)


def _iterate_nodes(structure: Any) -> Iterator[tuple[type, Any]]:
    """The type and the static data of each node of a pytree."""
    if node := structure.node_data():
        yield node
        for child in structure.children():
            yield from _iterate_nodes(child)


def _is_own_node(node_type: type, static_data: Any) -> bool:
    fields = static_data if isinstance(static_data, tuple) else ()
    has_function = any(callable(field) and not isinstance(field, type) for field in fields)
    return node_type.__module__.split(".")[0] in ("builtins", "jaxsmo") and not has_function


_is_forked = False


def _mark_fork() -> None:
    global _is_forked
    _is_forked = xla.is_backend_initialised()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mark_fork)


def check_not_forked() -> None:
    """Raise RuntimeError in a process where JAX would hang."""
    if _is_forked:
        raise RuntimeError(
            "JAX cannot run in a process that was forked after JAX had been used: start workers "
            'with multiprocessing.get_context("spawn"), or use joblib'
        )


@contextlib.contextmanager
def run_eagerly() -> Iterator[None]:
    """The context of the eager driver. It detects infinities and NaNs from the values."""
    check_not_forked()
    xla.retain_freed_buffers()
    with np.errstate(all="ignore"), jax.transfer_guard("allow"), use_device(get_current_device()):
        yield
