"""Every workaround for JAX and XLA. docs/architecture.md lists them with their reasons."""

import contextlib
import functools
import importlib
import math
import pickle
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsmo.backend.device_config import get_device_config

# 2^f on [−½, ½], highest power first, with a relative error of 3e-9.
EXP2_COEFFICIENTS = (
    1.5353362e-4,
    1.3398874e-3,
    9.6184374e-3,
    5.5503325e-2,
    0.24022648,
    0.69314720,
    1.0,
)
FOLDED_LENGTH = 32
ROUNDING_OFFSET = 1.5 * 2**23  # adding it to a float32 moves a whole number to the low bits

COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # the default is 256 bits
    # Autotuning a matrix product takes far longer than a fit, and does not beat cuBLAS.
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
}

_llvm_lock = threading.Lock()


def _get_unstable(module: str, name: str) -> Any:
    """An attribute that JAX may move or remove; None if it is absent."""
    try:
        return getattr(importlib.import_module(f"jax.{module}"), name)
    except (ImportError, AttributeError):
        return None


def compile_lowered(lowered: Any, options: dict[str, Any]) -> Any:
    """The compiled program; without the options, if this XLA does not know one of them."""
    _initialise_llvm()
    with _bypass_jax_cache():
        try:
            return lowered.compile(options)
        except (jax.errors.JaxRuntimeError, ValueError):
            return lowered.compile()


def _bypass_jax_cache() -> contextlib.AbstractContextManager[Any]:
    """Keep a program out of JAX's own cache: once loaded from there, it serialises incompletely."""
    set_threshold = _get_unstable("_src.config", "persistent_cache_min_compile_time_secs")
    return contextlib.nullcontext() if set_threshold is None else set_threshold(math.inf)


def _initialise_llvm() -> None:
    """Finish one compilation before any other thread of ours compiles or loads a program.

    In jaxlib 0.12, a process's first load extends LLVM's global list of options without the lock
    under which a compilation reads it, which can crash the process.
    """
    with _llvm_lock:
        _compile_identity()


@functools.cache
def _compile_identity() -> None:
    def jaxsmo_identity(value: Array) -> Array:
        return value

    with (
        contextlib.suppress(RuntimeError),  # there may be no CPU backend
        _bypass_jax_cache(),
        jax.default_device(jax.local_devices(backend="cpu")[0]),
    ):
        jax.jit(jaxsmo_identity).lower(np.float32(0)).compile()


def serialise_program(compiled: Any) -> bytes | None:
    """A compiled program as bytes; None if it cannot be stored."""
    with contextlib.suppress(Exception):
        serialize = _get_unstable("experimental.serialize_executable", "serialize")
        return pickle.dumps(serialize(compiled))
    return None


def load_program(data: bytes, device: Any) -> Any:
    """The inverse of `serialise_program`."""
    _initialise_llvm()
    if b"lapack_" in data:  # JAX finds LAPACK when it lowers a call to it
        jax.jit(lax.linalg.cholesky).lower(np.ones((1, 1), np.float32))
    if b"mosaic_gpu" in data:  # the import registers the kernel's call target
        importlib.import_module("jax.experimental.pallas.mosaic_gpu")
    load = _get_unstable("experimental.serialize_executable", "deserialize_and_load")
    return load(*pickle.loads(data), backend=device.client, execution_devices=[device])


def is_backend_initialised() -> bool:
    """Whether JAX has started its threads in this process."""
    check = _get_unstable("_src.xla_bridge", "backends_are_initialized")
    return bool(check and check())


def reduce_max(values: Array) -> Array:
    """The maximum, by folding the vector onto itself: XLA vectorises that, but not a reduction."""
    return functools.reduce(jnp.maximum, jnp.split(values, len(values) // FOLDED_LENGTH)).max()


def exp_nonpositive(exponent: Any) -> Any:
    """The exponential of values that are positive only through rounding. It is capped at e."""
    if isinstance(exponent, np.ndarray):
        return np.exp(np.minimum(exponent, 1))
    if exponent.dtype != jnp.float32 or not get_device_config().is_cpu:
        return jnp.exp(jnp.minimum(exponent, 1))
    return _exp_float32(exponent)


@jax.custom_jvp
def _exp_float32(exponent: Array) -> Array:
    """Half the instructions of XLA's exponential, which handles overflow and denormals."""
    power = exponent * math.log2(math.e)
    power = jnp.where(power < -127, -127, power)
    power = jnp.where(power > math.log2(math.e), math.log2(math.e), power)
    integer = lax.round(power, lax.RoundingMethod.TO_NEAREST_EVEN)
    fraction = power - integer
    biased = lax.bitcast_convert_type(integer + (ROUNDING_OFFSET + 127), jnp.int32)
    mantissa: Any = EXP2_COEFFICIENTS[0]
    for coefficient in EXP2_COEFFICIENTS[1:]:
        mantissa = mantissa * fraction + coefficient
    return mantissa * lax.bitcast_convert_type(biased << 23, jnp.float32)


_exp_float32.defjvps(lambda tangent, result, _: tangent * result)


@functools.cache
def retain_freed_buffers() -> None:
    """Avoid page faults for the buffers that each call of a program allocates.

    glibc returns freed blocks to the system until it has seen a larger one freed, up to 32 MB.
    """
    np.empty(31 * 2**20, np.uint8)


@contextlib.contextmanager
def use_default_rules() -> Iterator[None]:
    """JAX's default rules for our own code, even if the caller has made them strict."""
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
        jax.disable_jit(False),
    ):
        yield


def cast_varying_like[T](value: T, sources: Any) -> T:
    """Inside a caller's `shard_map`: `value`, typed as varying over the axes that `sources` do.

    A loop's first carry must vary as its later ones will.
    """
    axes = _get_varying_axes(sources)

    def cast(leaf: Any) -> Any:
        missing = tuple(axes - _get_varying_axes(leaf))
        return lax.pcast(leaf, missing, to="varying") if missing else leaf

    return jax.tree.map(cast, value) if axes else value


def call_without_varying_check[T](function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, without the need for `cast_varying_like` in each of its loops."""
    check = _get_unstable("_src.config", "_check_vma")
    if check is None or not _get_varying_axes(arguments):
        return function(*arguments)
    with check(False):
        result = function(*jax.tree.map(lambda leaf: leaf[None][0], arguments))
    return cast_varying_like(result, arguments)


def _get_varying_axes(tree: Any) -> frozenset[str]:
    tracers = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.core.Tracer)]
    manual_axes = (getattr(jax.typeof(tracer), "mat", None) for tracer in tracers)
    return frozenset().union(*(getattr(axes, "varying", ()) for axes in manual_axes))


@jax.custom_batching.custom_vmap
def get_batch_max(count: Array) -> Array:
    """`count`, or under `vmap` the greatest of the batch.

    A conditional on it stays a conditional. Batched, it would run both branches, and JAX could not
    reverse it.
    """
    return count


get_batch_max.def_vmap(
    lambda size, varying, counts: (get_batch_max(counts.max(initial=counts.dtype.type(0))), False)
)
