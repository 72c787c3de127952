"""The threads that run a worker's tasks, whichever bundles those came in."""

import itertools
import queue
import threading
from collections.abc import Callable

from treefold_workers.memory import keep_little

_pools: dict[int, "ThreadPool"] = {}
_creating = threading.Lock()
_thread = threading.local()


class ThreadPool:
    def __init__(self, threads: int) -> None:
        self._waiting: queue.PriorityQueue[tuple[float, int, Callable[[], None]]] = queue.PriorityQueue()
        self._arrivals = itertools.count()
        self._permits = threading.Semaphore(threads)
        for number in range(2 * threads):  # The others take the permits of those that wait for a disk.
            threading.Thread(target=self._work, name=f"treefold-pool-{number}", daemon=True).start()

    def submit(self, priority: float, work: Callable[[], None]) -> None:
        """The highest priority runs first. `work` must not raise."""
        self._waiting.put((-priority, next(self._arrivals), work))

    def _work(self) -> None:
        while True:
            self._permits.acquire()
            _thread.permits = self._permits
            while hasattr(_thread, "permits"):
                self._waiting.get()[-1]()
                if self._waiting.empty():
                    keep_little()
            keep_little()


def release_permit() -> None:
    """For a task that holds no more memory and has only waiting left to do, so that the next may start."""
    if permits := vars(_thread).pop("permits", None):
        permits.release()


def shared_pool(threads: int) -> ThreadPool:
    """One for the process, so that no more tasks hold memory than it has threads."""
    with _creating:
        if threads not in _pools:
            _pools[threads] = ThreadPool(threads)
        return _pools[threads]
