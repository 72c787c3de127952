"""The threads that run a worker's tasks, whichever bundles those came in."""

import itertools
import queue
import threading
from collections.abc import Callable

_crews: dict[int, "Crew"] = {}
_hiring = threading.Lock()


class Crew:
    def __init__(self, threads: int) -> None:
        self._waiting: queue.PriorityQueue[tuple[float, int, Callable[[], None]]] = queue.PriorityQueue()
        self._arrivals = itertools.count()
        for number in range(threads):
            threading.Thread(target=self._work, name=f"treefold-crew-{number}", daemon=True).start()

    def submit(self, priority: float, work: Callable[[], None]) -> None:
        """The highest priority runs first. `work` must not raise."""
        self._waiting.put((-priority, next(self._arrivals), work))

    def _work(self) -> None:
        while True:
            self._waiting.get()[-1]()


def crew_of(threads: int) -> Crew:
    """One for the process, so that no more tasks hold memory than it has threads."""
    with _hiring:
        if threads not in _crews:
            _crews[threads] = Crew(threads)
        return _crews[threads]
