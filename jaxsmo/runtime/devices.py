"""Choosing devices, and combining values across hosts."""

from typing import Any, Literal

import jax
import numpy as np

from jaxsmo.backend.device_config import get_current_device
from jaxsmo.backend.xla import use_default_rules
from jaxsmo.errors import InputError

Devices = int | Literal["all"]


def select_devices(devices: Devices, local: bool = False) -> list[Any]:
    """That many of JAX's devices, or with `local` of this process's. One means the current one."""
    if devices == 1:
        return [get_current_device()]
    available = jax.local_devices() if local else jax.devices()
    if devices == "all":
        return available
    if not isinstance(devices, int) or not 0 < devices <= len(available):
        raise InputError(
            f'devices must be "all", or from 1 to the {len(available)} that JAX '
            f"finds, not {devices!r}"
        )
    if jax.process_count() > 1 and not local and devices < len(available):
        raise InputError(f"with several hosts, use all {len(available)} devices")
    return available[:devices]


def get_host_device() -> Any:
    """This process's CPU; or the current device, if JAX was started without the CPU's backend."""
    device = get_current_device()
    try:
        return device if device.platform == "cpu" else jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return device


def is_local(device: Any) -> bool:
    """Whether `device` belongs to this process."""
    return device.process_index == jax.process_index()


def all_reduce_sum(values: np.ndarray, devices: list[Any]) -> np.ndarray:
    """The sum of the vector `values` over the hosts of `devices`. Every host must make the call."""
    if len(devices) == 1 or all(map(is_local, devices)):
        return values
    from jax.experimental import multihost_utils

    # JAX compiles the collective for each length, so the lengths are powers of two.
    padded = np.pad(values, (0, (1 << len(values).bit_length()) - len(values)))
    with jax.enable_x64(True), use_default_rules():
        return multihost_utils.process_allgather(padded).sum(axis=0)[: len(values)]
