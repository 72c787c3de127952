"""What a job opens: its files, so that no output is put over them, and the snapshots that it keeps to."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar

from treefold_engine.context import setting
from treefold_workers.storage.location import Location

_opened: ContextVar[set[str] | None] = ContextVar("opened locations", default=None)
_snapshots: ContextVar[dict[str, str] | None] = ContextVar("pinned snapshots", default=None)


def collecting_opened() -> AbstractContextManager[set[str]]:
    """The URLs that `note_opened` is given meanwhile, in this thread."""
    return setting(_opened, set())


def note_opened(*locations: Location) -> None:
    """Call this for whatever a job's text names, and for whatever that leads to."""
    urls = _opened.get()
    if urls is not None:
        urls.update(map(str, locations))


def pinning_snapshots(earlier: Mapping[str, str]) -> AbstractContextManager[dict[str, str]]:
    """The snapshot of each branch that is opened meanwhile. Those of an `earlier` attempt still hold."""
    return setting(_snapshots, dict(earlier))


def pinned_snapshot(name: str, look_up: Callable[[], str]) -> str:
    """The same for the whole of a job, however the branch moves on."""
    snapshots = _snapshots.get()
    if snapshots is None:
        return look_up()
    return snapshots.get(name) or snapshots.setdefault(name, look_up())
