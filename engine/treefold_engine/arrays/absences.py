"""Collecting the absent chunks that reading labels and coordinates meets, however deep the read lies."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from treefold_engine.context import setting
from treefold_engine.planning.stages import MOST_ABSENT_NAMED

_collected: ContextVar[set[str] | None] = ContextVar("absent chunks", default=None)


def collecting_absent() -> AbstractContextManager[set[str]]:
    """The names of the chunks that `read_decoded` finds absent meanwhile, in this thread."""
    return setting(_collected, set())


def note_absent(names: Iterable[str]) -> None:
    collected = _collected.get()
    if collected is not None and len(collected) < MOST_ABSENT_NAMED:
        collected.update(names)
