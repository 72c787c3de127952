"""How far the opening of a job's files has come, for whoever waits on it in another thread."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from treefold_engine.context import setting


@dataclass
class OpeningProgress:
    done: int = 0
    total: int = 0
    """Visits to files. The total grows as further sources and variables are met."""
    ticks: int = 0
    """Rises whenever anything is done with one file of many, or one step."""
    cannot_hang: bool = False

    def sign_of_life(self) -> int:
        """Rises between two calls, unless the opening has stood still."""
        self.ticks += self.cannot_hang
        return self.ticks


_progress: ContextVar[OpeningProgress | None] = ContextVar("progress of opening", default=None)


def reporting_to(progress: OpeningProgress) -> AbstractContextManager[OpeningProgress]:
    return setting(_progress, progress)


def tick() -> None:
    if progress := _progress.get():
        progress.ticks += 1


@contextmanager
def not_waiting_for_files() -> Iterator[None]:
    """However long this takes, no file is to blame, and no library hangs."""
    progress = _progress.get() or OpeningProgress()
    before, progress.cannot_hang = progress.cannot_hang, True
    try:
        yield
    finally:
        progress.cannot_hang = before
        progress.ticks += 1


@contextmanager
def counting_files(count: int) -> Iterator[Callable[[], None]]:
    """Gives the function that any thread calls for each file."""
    progress = _progress.get() or OpeningProgress()
    progress.total += count

    def count_one() -> None:
        progress.done += 1
        progress.ticks += 1

    yield count_one
    progress.done = progress.total
