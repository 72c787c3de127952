"""How far the opening of a job's files has come, for whoever waits on it in another thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Progress:
    done: int = 0
    total: int = 0
    """Visits to files. The total grows as further sources and variables are met."""
    steps: int = 0
    """Rises whenever anything is done with one file of many."""


_progress: ContextVar[Progress | None] = ContextVar("progress of opening", default=None)


@contextmanager
def reporting_to(progress: Progress) -> Iterator[None]:
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)


def note_step() -> None:
    if progress := _progress.get():
        progress.steps += 1


@contextmanager
def counting_files(count: int) -> Iterator[Callable[[], None]]:
    """Gives the function that any thread calls for each file."""
    progress = _progress.get() or Progress()
    progress.total += count

    def count_one() -> None:
        progress.done += 1
        progress.steps += 1

    yield count_one
    progress.done = progress.total
