"""The current device, and the sizes that suit it."""

import contextlib
import contextvars
import dataclasses
import functools
import os
from collections.abc import Iterator
from typing import Any

import jax

from jaxsmo.errors import InputError

PALLAS_CAPABILITIES = 7.5, 12.9  # the range for which Mosaic GPU lowers the pair steps


@dataclasses.dataclass(frozen=True, eq=False)
class DeviceConfig:
    """Sizes and costs that suit one kind of device."""

    is_cpu: bool
    working_set_size: int  # variables optimised together, where that must be a static size
    tile_shape: tuple[int, int]  # targets and sources of a tile, in the eager driver
    tiles_per_call: tuple[int, int]  # along each of those axes
    traced_tile_shape: tuple[int, int]
    kernel_time_ratio: float  # a kernel value's time, over its time on a CPU
    noise_limit: int  # float32 is tried while its error estimate is below this many tolerances
    max_batch_size: int  # problems that `train` solves in lockstep
    memory: int = dataclasses.field(default=2**30, repr=False)  # default bytes of kernel values
    pallas: bool = False  # whether to try the Pallas kernel for the pair steps


# A CPU needs tiles that stay in its cache. A GPU needs few, large launches.
CPU = DeviceConfig(
    is_cpu=True,
    working_set_size=512,
    tile_shape=(256, 64),
    tiles_per_call=(64, 32),
    traced_tile_shape=(2048, 128),
    kernel_time_ratio=1.0,
    noise_limit=30,
    max_batch_size=1,
)
GPU = DeviceConfig(
    is_cpu=False,
    working_set_size=1024,
    tile_shape=(16384, 1024),
    tiles_per_call=(8, 1),
    traced_tile_shape=(65536, 512),
    kernel_time_ratio=0.005,
    noise_limit=100_000,  # most cards run float64 at 1/64 of the rate
    max_batch_size=128,
)

_device: contextvars.ContextVar[Any] = contextvars.ContextVar("device", default=None)


def get_current_device() -> Any:
    """The device of the innermost `use_device`, or else JAX's default device."""
    device = _device.get() or jax.config.jax_default_device
    return device if isinstance(device, jax.Device) else jax.local_devices(backend=device)[0]


def get_device_config() -> DeviceConfig:
    """The sizes for the current device."""
    return _build_device_config(get_current_device())


@contextlib.contextmanager
def use_device(device: Any) -> Iterator[None]:
    """Make `device` the current one. Unlike JAX's setting, this reaches our worker threads."""
    token = _device.set(device)
    try:
        yield
    finally:
        _device.reset(token)


def use_array_device(array: Any) -> contextlib.AbstractContextManager[Any]:
    """Make the device that holds `array` JAX's default, if that is known and is a single one."""
    is_concrete = isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer)
    if is_concrete and len(devices := array.devices()) == 1:
        return jax.default_device(*devices)
    return contextlib.nullcontext()


@functools.cache
def _build_device_config(device: Any) -> DeviceConfig:
    """The sizes for `device`. Raise InputError unless it is a CPU or a GPU."""
    if device.platform == "cpu":
        return CPU
    if device.platform not in ("gpu", "cuda", "rocm"):
        raise InputError(
            f"this device ({device.platform}) has no float64, which the solvers need: use the CPU, "
            "with JAX_PLATFORMS=cpu or --device cpu"
        )
    stats = device.memory_stats() or {}
    free_bytes = stats.get("bytes_limit", 2**32) - stats.get("bytes_in_use", 0)
    memory = 2 ** (free_bytes.bit_length() - 2)
    return dataclasses.replace(GPU, memory=memory, pallas=_supports_pallas(device))


def _supports_pallas(device: Any) -> bool:
    if setting := os.environ.get("JAXSMO_GPU_KERNEL"):
        return setting == "1"
    if "cuda" not in device.client.platform_version.lower():
        return False
    return PALLAS_CAPABILITIES[0] <= float(device.compute_capability) <= PALLAS_CAPABILITIES[1]


def get_core_count() -> int:
    """How many cores this process may use: its affinity, within any limit that joblib has set."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(allowed or 1, int(limit)), 1) if limit.isdecimal() else allowed or 1
