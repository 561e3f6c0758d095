"""A progress bar on standard error."""

import math
import sys
import threading
import time
from typing import Any, Self

WIDTH = 24
FIRST_GAP = 2  # that of a classifier at the start
LONG_SECONDS = 30  # a longer projected time shows the hint, after a sixth of this


class ProgressBar:
    """Shows how much of `total` jobs is done. A running solve counts by its gap."""

    def __init__(self, total: int, is_shown: bool, hint: str = "") -> None:
        self._total, self._is_shown, self._hint = total, is_shown, hint
        self._fractions: dict[int, float] = {}
        self._start_time, self._draw_time = time.monotonic(), 0.0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._write("starting")
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._write("")
            self._is_shown = False

    def report_gap(self, job: int, span: tuple[float, float], tol: Any, gap: float) -> None:
        """Record the gap of a solve that covers a `span` of its job."""
        fraction = (
            math.log(FIRST_GAP / gap) / math.log(FIRST_GAP / tol) if tol < gap < FIRST_GAP else 0
        )
        self.update(job, span[0] + fraction * (span[1] - span[0]), f"gap {gap:.2g}  ")

    def update(self, job: int, fraction: float, detail: str = "") -> None:
        """Record that a `fraction` of a job is done."""
        with self._lock:
            self._fractions[job] = max(fraction, self._fractions.get(job, 0))
            now = time.monotonic()
            if self._is_shown and now - self._draw_time > 0.1:
                done, self._draw_time = sum(self._fractions.values()) / self._total, now
                bar = ("#" * int(WIDTH * done)).ljust(WIDTH, "-")
                elapsed = now - self._start_time
                hint = self._hint if elapsed > LONG_SECONDS * max(done, 1 / 6) else ""
                self._write(f"[{bar}] {done:4.0%}  {detail}{elapsed:.0f} s  {hint}")

    def _write(self, line: str) -> None:
        if self._is_shown:
            print(f"\r{line:<79}\r", end="", file=sys.stderr, flush=True)
