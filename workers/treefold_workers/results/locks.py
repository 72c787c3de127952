"""A lock on an `output` in an object store, which cannot swap two results atomically.

Whoever wants it writes a lock file beside the output and then lists those files. It has the lock if no other
names that output. This asks nothing of the store but that a listing shows what was written before it.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from treefold_engine.errors import TreefoldError
from treefold_workers.storage import Location
from treefold_workers.storage.location import unwritable

ABANDONED_AFTER = 60.0
"""Seconds. A lock file that has not been renewed for this long is a dead process's."""
_LONGEST_PAUSE = 0.5


def lock_file_of(work: Location) -> Location:
    """`work` is a job's folder beside its output."""
    return work.parent / ".treefold-turns" / work.name


@contextmanager
def locked(target: Location, work: Location) -> Iterator[Callable[[], None]]:
    """Gives a function to call before each change, which raises if another may have taken the lock since."""
    lock = _Lock(lock_file_of(work), target)
    is_over = threading.Event()

    def keep_renewing() -> None:
        while not is_over.wait(ABANDONED_AFTER / 12):
            with suppress(TreefoldError):  # `check` tells if it goes on failing.
                lock.check()
                lock.write()

    lock.acquire()
    renewing = threading.Thread(target=keep_renewing, daemon=True)
    renewing.start()
    try:
        yield lock.check
    finally:
        is_over.set()
        renewing.join()
        lock.file.delete_tree()


class _Lock:
    def __init__(self, file: Location, target: Location) -> None:
        self.file = file
        self._target = target
        self._heading = f"{target}\n".encode()
        self._written_at = 0.0

    def write(self) -> None:
        started = time.monotonic()
        self.file.write(self._heading + str(time.time()).encode())
        self._written_at = started

    def check(self) -> None:
        if time.monotonic() - self._written_at > ABANDONED_AFTER / 2:
            raise unwritable(self._target, "the store did not answer for a while, and the lock on it lapsed.")

    def acquire(self) -> None:
        first_seen: dict[tuple[str, bytes], float] = {}
        while True:
            self.write()
            rivals = self._rivals()
            if not rivals:
                return
            self.file.delete_tree()
            for name, content in rivals:
                since = first_seen.setdefault((name, content), time.monotonic())
                if time.monotonic() - since > ABANDONED_AFTER:
                    self.file.parent.child(name).delete_tree()
            time.sleep(random.uniform(0, _LONGEST_PAUSE))

    def _rivals(self) -> list[tuple[str, bytes]]:
        folder, rivals = self.file.parent, []
        for entry in folder.list():
            file = None if entry.name == self.file.name else folder.child(entry.name).fetch()
            content = file.read(0, file.size) if file else b""
            if content.startswith(self._heading):
                rivals.append((entry.name, content))
        return rivals
