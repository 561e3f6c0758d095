"""Worker threads, shared by the solves of a fit and by the products inside each solve.

`concurrent.futures` does not fit: it refuses work once the main thread has ended, and a task that
waits for subtasks can deadlock it.
"""

import contextvars
import itertools
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

from jaxsmo.backend.device_config import get_core_count

MAX_THREAD_COUNT = 8  # more would mostly wait for the interpreter lock


class Task[T]:
    """A call that runs in another thread, with the context variables of the thread that made it."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._function, self._context = function, contextvars.copy_context()
        self._running = threading.Lock()
        self._running.acquire()
        self._outcome: tuple[Any, BaseException | None] = None, None

    def run(self, on_completion: Callable[[], None] = lambda: None) -> None:
        """Make the call, and keep its result or its exception."""
        try:
            self._outcome = self._context.run(self._function), None
        except BaseException as error:
            self._outcome = None, error
        del self._function, self._context
        on_completion()
        self._running.release()

    def get_result(self) -> T:
        """Wait for the call, and return its result or raise its exception."""
        with self._running:
            result, error = self._outcome
        if error:
            raise error
        return result


class _Worker:
    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Task[Any]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="jaxsmo-worker", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self.tasks.get().run(lambda: _idle_workers.append(self))


_idle_workers: list[_Worker] = []
_workers: list[_Worker] = []
_workers_lock = threading.Lock()
_THREAD_COUNT = min(get_core_count(), MAX_THREAD_COUNT)


def get_thread_count() -> int:
    """The most threads that `map_parallel` uses, the caller's included."""
    return _THREAD_COUNT


def count_available_threads() -> int:
    """The threads that `map_parallel` would use now, the caller's included."""
    return _THREAD_COUNT - len(_workers) + len(_idle_workers)


def _acquire_worker() -> _Worker | None:
    with _workers_lock:
        if _idle_workers:
            return _idle_workers.pop()
        if len(_workers) + 1 < _THREAD_COUNT:
            _workers.append(_Worker())
            return _workers[-1]
    return None


def map_parallel[T, R](
    function: Callable[[T], R], items: Sequence[T], max_thread_count: int = MAX_THREAD_COUNT
) -> list[R]:
    """`function` of each item, on the calling thread and on any idle workers.

    Items are started in order. After an exception, no further item is started.
    """
    if len(items) < 2 or max_thread_count < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    counter, failed = itertools.count(), False

    def work() -> None:
        nonlocal failed
        try:
            while not failed and (index := next(counter)) < len(items):
                results[index] = function(items[index])
        except BaseException:
            failed = True
            raise

    tasks = []
    for worker in itertools.islice(
        iter(_acquire_worker, None), min(len(items), max_thread_count) - 1
    ):
        tasks.append(Task(work))
        worker.tasks.put(tasks[-1])
    try:
        work()
    finally:
        for task in tasks:
            task.get_result()
    return results


class SharedResults:
    """Results that several threads need, and that only the first of them computes."""

    def __init__(self) -> None:
        self._results: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def get[T](self, key: Any, compute: Callable[[], T]) -> T:
        """The result for `key`, which is `compute()` at the first request."""
        if key not in self._results:
            with self._lock:
                if key not in self._results:
                    self._results[key] = compute()
        return self._results[key]
