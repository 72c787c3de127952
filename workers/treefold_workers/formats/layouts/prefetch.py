"""Reading ahead from stores where each request takes long."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from itertools import groupby, tee
from typing import TypeVar

from treefold_engine.arrays.progress import tick
from treefold_engine.chunking import Box
from treefold_engine.settings import MIB
from treefold_workers.memory import keep_nothing

AHEAD_BYTES = 64 * MIB
AHEAD_REQUESTS = 64
"""At 50 ms each, it takes this many chunks of 1 MiB to keep a core busy."""
_THREADS = 128
_LEVELS = 2
"""Files are read ahead, and within each its chunks. If both shared threads, all could end up waiting."""

Request = TypeVar("Request")
AnswerT = TypeVar("AnswerT")


class _Thread(threading.local):
    level = 0


_thread = _Thread()


@cache
def _executor(level: int) -> ThreadPoolExecutor:
    def start() -> None:
        _thread.level = level + 1
        keep_nothing()

    return ThreadPoolExecutor(_THREADS, thread_name_prefix="treefold-prefetch", initializer=start)


def prefetched(
    fetch: Callable[[Request], AnswerT],
    requests: Iterable[Request],
    bytes_each: int | Callable[[Request], int],
) -> Generator[AnswerT, None, None]:
    """As `map`, with a bounded number of requests and of bytes under way at once.

    They run in the caller's context, which collects what a job opens and reads.
    """
    if _thread.level == _LEVELS:
        yield from map(fetch, requests)
        return
    under_way: deque[tuple[Future[AnswerT], int]] = deque()
    held = 0
    try:
        for request in requests:
            size = bytes_each if isinstance(bytes_each, int) else bytes_each(request)
            under_way.append((_executor(_thread.level).submit(copy_context().run, fetch, request), size))
            held += size
            while under_way and (len(under_way) == AHEAD_REQUESTS or held + size > AHEAD_BYTES):
                held -= under_way[0][1]
                yield under_way.popleft()[0].result()
        while under_way:
            yield under_way.popleft()[0].result()
    finally:
        for future, _ in under_way:
            future.cancel()


def side_by_side(
    function: Callable[[Request], AnswerT], items: Sequence[Request], remote: bool, bytes_each: int = 1
) -> list[AnswerT]:
    """As `map`, for calls that each wait for a few requests if they are `remote`."""

    def call(item: Request) -> AnswerT:
        tick()
        return function(item)

    if not remote or len(items) < 2:
        return list(map(call, items))
    return list(prefetched(call, items, bytes_each))


def look_ahead(boxes: Iterable[Box]) -> tuple[Iterator[Box], Iterator[Box]]:
    """The boxes, and again without immediate repeats, which readers answer from memory."""
    now, ahead = tee(boxes)
    return now, without_repeats(ahead)


def without_repeats(items: Iterable[Request]) -> Iterator[Request]:
    return (item for item, _ in groupby(items))
