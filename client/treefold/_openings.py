"""Progress while the service opens many files. The request that waits for that says nothing until it ends."""

import contextlib
import threading
from collections.abc import Iterator

from treefold._progress import QUIET_START, ProgressBar, wants_progress
from treefold._transport import Transport
from treefold_engine.errors import TreefoldError

_POLL = 0.5


@contextlib.contextmanager
def showing_openings(transport: Transport, choice: bool | None) -> Iterator[None]:
    if not wants_progress(choice):
        yield
        return
    ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(transport, ended), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join(_POLL)


def _watch(transport: Transport, ended: threading.Event) -> None:
    with ProgressBar(True, "files") as bar, contextlib.suppress(TreefoldError):
        pause = 2 * QUIET_START
        while not ended.wait(pause):
            pause = _POLL
            for progress in transport.json("GET", "/v1/openings", retry_for=0)["openings"][-1:]:
                bar.show({"status": "opening", "progress": progress})
