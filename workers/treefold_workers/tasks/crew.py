"""The threads that run a worker's tasks, whichever bundles those came in."""

import itertools
import queue
import threading
from collections.abc import Callable

from treefold_workers.memory import keep_little

_crews: dict[int, "Crew"] = {}
_hiring = threading.Lock()
_thread = threading.local()


class Crew:
    def __init__(self, threads: int) -> None:
        self._waiting: queue.PriorityQueue[tuple[float, int, Callable[[], None]]] = queue.PriorityQueue()
        self._arrivals = itertools.count()
        self._seats = threading.Semaphore(threads)
        for number in range(2 * threads):  # The others take the seats of those that wait for a disk.
            threading.Thread(target=self._work, name=f"treefold-crew-{number}", daemon=True).start()

    def submit(self, priority: float, work: Callable[[], None]) -> None:
        """The highest priority runs first. `work` must not raise."""
        self._waiting.put((-priority, next(self._arrivals), work))

    def _work(self) -> None:
        while True:
            self._seats.acquire()
            _thread.seats = self._seats
            while hasattr(_thread, "seats"):
                self._waiting.get()[-1]()
                if self._waiting.empty():
                    keep_little()
            keep_little()


def give_up_seat() -> None:
    """For a task that holds no more memory and has only waiting left to do, so that the next may start."""
    if seats := vars(_thread).pop("seats", None):
        seats.release()


def crew_of(threads: int) -> Crew:
    """One for the process, so that no more tasks hold memory than it has threads."""
    with _hiring:
        if threads not in _crews:
            _crews[threads] = Crew(threads)
        return _crews[threads]
