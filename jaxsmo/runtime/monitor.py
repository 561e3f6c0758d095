"""Stopping work early: at a time limit, or on Ctrl-C."""

import math
import signal
import threading
import time
from typing import Any, Self

import numpy as np

from jaxsmo.runtime.devices import all_reduce_sum


class Monitor:
    """Solves ask `should_stop` between steps. While it is entered, a first Ctrl-C sets a flag.

    Before any solve has taken a step there is no result to keep, so then Ctrl-C raises as usual,
    and the time limit does not apply.
    """

    def __init__(self, time_limit: float | None = None, devices: list[Any] | None = None) -> None:
        self.is_interrupted, self.has_progress = False, False
        self._deadline, self._devices = time.monotonic() + (time_limit or math.inf), devices or []
        self._handles_signal = self._is_cancelled = False

    def __enter__(self) -> Self:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._handle_interrupt)
            self._handles_signal = True
        return self

    def __exit__(self, *exception: object) -> None:
        if self._handles_signal:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def cancel(self) -> None:
        """Stop the other threads' work, after one has failed."""
        self._is_cancelled = True

    def should_stop(self) -> bool:
        """Whether the work must stop, on this host or on any other."""
        is_late = self.has_progress and time.monotonic() > self._deadline
        stop = is_late or self.is_interrupted or self._is_cancelled
        if len(self._devices) > 1:
            return bool(all_reduce_sum(np.array([float(stop)]), self._devices)[0])
        return stop

    def _handle_interrupt(self, *_: object) -> None:
        is_repeated, self.is_interrupted = self.is_interrupted, True
        if is_repeated or not self.has_progress:
            raise KeyboardInterrupt
