"""Collecting the absent chunks that reading labels and coordinates meets, however deep the read lies."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from treefold_engine.planning.stages import MOST_ABSENT_NAMED

_collected: ContextVar[set[str] | None] = ContextVar("absent chunks", default=None)


@contextmanager
def collecting_absent() -> Iterator[set[str]]:
    """The names of the chunks that `read_decoded` finds absent meanwhile, in this thread."""
    names: set[str] = set()
    token = _collected.set(names)
    try:
        yield names
    finally:
        _collected.reset(token)


def note_absent(names: Iterable[str]) -> None:
    collected = _collected.get()
    if collected is not None and len(collected) < MOST_ABSENT_NAMED:
        collected.update(names)
