"""Compiled programs on disk, so that a machine compiles each only once.

An entry is code that will be run. So it is read only from a directory and a file that no other user
can write, and its name covers every input of the compiler. Any failure only means compiling again.
"""

import contextlib
import functools
import hashlib
import os
import platform
import re
import stat
import tempfile
import warnings
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

MAX_BYTES = 2**28  # some thousands of programs
SUFFIX = ".program"
TRACED_PACKAGES = "backend", "compression", "kernels", "problems", "runtime", "solvers"


def _hash_source() -> str:
    digest, root = hashlib.sha256(), Path(__file__).parents[1]
    for package in TRACED_PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


SOURCE_HASH = _hash_source()  # at import, so that it describes the code that is running


def get_cache_directory() -> Path | None:
    """JAXSMO_CACHE, or else a directory in the user's cache. None if JAXSMO_CACHE is "off"."""
    if (setting := os.environ.get("JAXSMO_CACHE")) is not None:
        return None if setting.lower() in ("", "0", "off") else Path(setting).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxsmo")


@functools.cache
def warn_if_untrusted(directory: Path | None) -> None:
    """Say once why an existing cache directory is not used."""
    with contextlib.suppress(OSError):
        if directory and not _is_private(status := directory.stat()):
            warnings.warn(
                f"the program cache {directory} (mode {stat.S_IMODE(status.st_mode):o}, owner "
                f"{status.st_uid}) is ignored, as another user can write to it, so every process "
                "compiles again: run chmod go-w on it, or set JAXSMO_CACHE to a directory of yours",
                stacklevel=2,
            )


def get_entry_name(description: str, device: Any) -> str:
    """The file name for a program, given all that distinguishes it from others on this machine."""
    target = device.device_kind, device.id, device.client.platform_version, _describe_processor()
    versions = jax.__version__, jaxlib.__version__, np.__version__, platform.python_version()
    compiler = os.environ.get("XLA_FLAGS"), _get_compiler_settings()
    key = repr((description, target, versions, compiler, SOURCE_HASH))
    return hashlib.sha256(key.encode()).hexdigest()[:40] + SUFFIX


def read_entry(name: str) -> bytes | None:
    """An entry, if it exists, is trusted and is intact."""
    with contextlib.suppress(OSError, RuntimeError):
        if not (directory := get_cache_directory()) or not _is_private(directory.stat()):
            return None
        with open(directory / name, "rb") as stream:
            content = stream.read() if _is_private(os.fstat(stream.fileno())) else b""
        checksum, data = content[:32], content[32:]
        if checksum == _compute_checksum(name, data):
            with contextlib.suppress(OSError):
                os.utime(directory / name)  # eviction goes by this time
            return data
    return None


def write_entry(name: str, data: bytes) -> None:
    """Add an entry atomically, and evict the least recently used beyond `MAX_BYTES`."""
    with contextlib.suppress(OSError, RuntimeError):
        if not (directory := get_cache_directory()):
            return
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if not _is_private(directory.stat()):
            return
        # With the suffix, a file that a killed process leaves is evicted like any other.
        with tempfile.NamedTemporaryFile(dir=directory, suffix=SUFFIX, delete=False) as stream:
            stream.write(_compute_checksum(name, data) + data)
        os.chmod(stream.name, 0o644)  # the directory's mode decides who may read
        os.replace(stream.name, directory / name)
        _evict_entries(directory)


def _evict_entries(directory: Path) -> None:
    entries = [(path.stat(), path) for path in directory.glob(f"*{SUFFIX}")]
    total_bytes = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total_bytes += status.st_size
        if total_bytes > MAX_BYTES:
            path.unlink(missing_ok=True)


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can write the file, as is the default on Windows."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _compute_checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def _get_compiler_settings() -> list[tuple[str, str]]:
    """JAX's settings that can change a program, apart from those that `compilation` fixes."""
    pattern, values = re.compile("optimi|fitting|threefry|_bits"), jax.config.values
    return sorted((name, str(value)) for name, value in values.items() if pattern.search(name))


@functools.cache
def _describe_processor() -> Any:
    """Its model and instructions, and the cores among which XLA divides an operation."""
    try:
        with open("/proc/cpuinfo") as stream:
            first = stream.read(2**14).split("\n\n")[0]
    except OSError:
        return platform.uname(), os.cpu_count()
    traits = re.findall(r"^(?:model|cpu family|flags|Features|CPU \w+er|CPU part).*", first, re.M)
    return platform.machine(), traits, len(os.sched_getaffinity(0))
