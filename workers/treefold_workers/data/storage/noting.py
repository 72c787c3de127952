"""Collecting the files and stores that a job opens, so that no output is put over them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from treefold_workers.data.storage.location import Location

_opened: ContextVar[set[str] | None] = ContextVar("opened locations", default=None)


@contextmanager
def collecting_opened() -> Iterator[set[str]]:
    """The URLs that `note_opened` is given meanwhile, in this thread."""
    urls: set[str] = set()
    token = _opened.set(urls)
    try:
        yield urls
    finally:
        _opened.reset(token)


def note_opened(*locations: Location) -> None:
    """Call this for whatever a job's text names, and for whatever that leads to."""
    urls = _opened.get()
    if urls is not None:
        urls.update(map(str, locations))
