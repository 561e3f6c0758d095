"""JAX's settings for a command: the device, its memory, and any other hosts."""

import logging
import os
import re
import sys
from typing import Any

from jaxsmo.cli.options import DeviceOptions
from jaxsmo.errors import InputError

HEARTBEAT_SECONDS = 20  # a host with no heartbeat for this long has failed


def start_jax(hardware: DeviceOptions, is_distributed: bool = False) -> Any:
    """Configure JAX and return the `devices` setting. Environment variables take precedence.

    If `is_distributed` and the environment specifies several hosts, connect to them.
    """
    if not (hardware.devices == "all" or hardware.devices.isdecimal()):
        raise InputError(f"--devices must be a number or all, not {hardware.devices!r}")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    logging.getLogger("jax._src.xla_bridge").setLevel(logging.ERROR)  # the report names the device
    if hardware.device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if is_distributed and hardware.devices != "1":
        _join_hosts()
    if hardware.device == "gpu" and jax.default_backend() != "gpu":
        raise InputError(
            "--device gpu: JAX finds no GPU. With an NVIDIA card, install its CUDA build: pip "
            'install "jax[cuda13]"'
        )
    return hardware.devices if hardware.devices == "all" else int(hardware.devices)


def _join_hosts() -> None:
    import jax

    address = os.environ.get("JAX_COORDINATOR_ADDRESS")
    if not address and int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) == 1:
        return
    if address and not re.fullmatch(r".+:\d+", address):
        raise InputError(f"JAX_COORDINATOR_ADDRESS must be HOST:PORT, not {address!r}")
    # JAX's preemption service would otherwise catch SIGTERM and defer it until polled.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        process_count, process_id = (
            int(os.environ[name]) if name in os.environ else None
            for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID")
        )
        # A loopback coordinator must not listen on other interfaces.
        bind_address = (
            address if address and address.startswith(("127.", "localhost:", "[::1]")) else None
        )
        jax.distributed.initialize(
            address,
            process_count,
            process_id,
            local_device_ids=_get_task_devices(),
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
            coordinator_bind_address=bind_address,
        )
    except ValueError as error:
        raise InputError(
            f"cannot join the other hosts (set JAX_NUM_PROCESSES and JAX_PROCESS_ID): {error}"
        ) from None
    # The CPU transport logs to file descriptor 1. Redirect that, and give sys.stdout a duplicate.
    sys.stdout = open(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _get_task_devices() -> list[int] | None:
    """All visible GPUs if SLURM runs one task per node; JAX's default would use only one."""
    has_one_task_per_node = os.environ.get("SLURM_STEP_NUM_TASKS", "") == os.environ.get(
        "SLURM_STEP_NUM_NODES"
    )
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if has_one_task_per_node and visible_devices and "JAX_LOCAL_DEVICE_IDS" not in os.environ:
        return list(range(len(visible_devices.split(","))))
    return None


def is_first_process() -> bool:
    """Whether this is the process that prints and saves."""
    import jax

    return jax.process_index() == 0


def leave_hosts() -> None:
    """Wait for any other hosts to finish, so that they do not treat this exit as a failure."""
    import jax

    jax.distributed.shutdown()


def describe_device(platform: str | None) -> str:
    """A description of the device, with the pair-update implementation on a GPU."""
    from jaxsmo.backend.device_config import get_current_device
    from jaxsmo.solvers.smo.subproblem import uses_pallas

    device = get_current_device()
    if device.platform == "cpu":
        return "cpu"
    if platform == "cpu":
        return f"cpu (the problem is too small, sparse or sequential for the {device.device_kind})"
    return f"{device.platform} ({device.device_kind}, {'pallas' if uses_pallas() else 'xla'})"
