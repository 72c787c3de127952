"""What a job opens: its files, so that no output is put over them, and the snapshots that it keeps to."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from treefold_workers.storage.location import Location

_opened: ContextVar[set[str] | None] = ContextVar("opened locations", default=None)
_snapshots: ContextVar[dict[str, str] | None] = ContextVar("pinned snapshots", default=None)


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


@contextmanager
def pinning_snapshots(earlier: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """The snapshot of each branch that is opened meanwhile. Those of an `earlier` attempt still hold."""
    snapshots = dict(earlier)
    token = _snapshots.set(snapshots)
    try:
        yield snapshots
    finally:
        _snapshots.reset(token)


def pinned_snapshot(name: str, look_up: Callable[[], str]) -> str:
    """The same for the whole of a job, however the branch moves on."""
    snapshots = _snapshots.get()
    if snapshots is None:
        return look_up()
    return snapshots.get(name) or snapshots.setdefault(name, look_up())
