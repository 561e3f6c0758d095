"""The timing functions that every benchmark uses, and process isolation."""

import contextlib
import math
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock


class Timing(NamedTuple):
    first: float  # seconds of the first call, with any compilation
    warm: float  # minimum seconds of the later calls; `first` if there were none
    result: Any  # of the first call


def time_calls(function, repeats=3, time_limit=6, max_first=math.inf):
    """Time a first call of `function`, and then up to `repeats` warm calls.

    The warm calls stop once they total `time_limit` seconds. There are none if the first call
    exceeds `max_first` seconds, which is for slow libraries that compile nothing.
    """
    start = time.perf_counter()
    result = function()
    first, durations = time.perf_counter() - start, []
    while first <= max_first and len(durations) < repeats and sum(durations) < time_limit:
        durations.append(time_calls(function, repeats=0).first)
    return Timing(first, min(durations, default=first), result)


@contextlib.contextmanager
def use_empty_cache():
    """Point JAXSMO_CACHE at a new temporary directory, for this process and its children."""
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict(os.environ, JAXSMO_CACHE=directory),
    ):
        yield


def get_peak_gigabytes():
    """This process's peak resident memory."""
    status = Path("/proc/self/status")
    if status.exists():  # Linux's `getrusage` would count the parent's peak too
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**30


def run_in_new_process(function, *arguments, timeout=None):
    """`function(*arguments)` with nothing compiled yet; None if it exceeds `timeout`."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            result = pool.apply_async(function, arguments).get(timeout)
        except multiprocessing.TimeoutError:
            return None
        # A normal exit lets background threads finish writing to the program cache.
        pool.close()
        pool.join()
        return result
