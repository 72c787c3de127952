"""Shares the cluster equally between callers, and each caller's share equally between that caller's jobs.

Dask runs whichever task has the highest priority. A task's priority here is minus the moment at which it
would finish if every caller were served at the same rate, on a clock that counts one caller's tasks. So a
small job overtakes a large one, and no stream of small jobs can starve it.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class FairShare:
    def __init__(self) -> None:
        self._clock = 0.0
        self._jobs: Counter[str] = Counter()

    @contextmanager
    def running(self, caller: str) -> Iterator[None]:
        self._jobs[caller] += 1
        try:
            yield
        finally:
            self._jobs -= Counter([caller])

    def priority(self, caller: str, backlog: int) -> float:
        """For a job's newest tasks. `backlog` counts its unfinished tasks, these included."""
        return -(self._clock + backlog * self._jobs[caller])

    def task_finished(self) -> None:
        self._clock += 1 / len(self._jobs)
