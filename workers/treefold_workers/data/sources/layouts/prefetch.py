"""Reading ahead from stores where each request takes long."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import groupby, islice, tee
from typing import TypeVar

from treefold_engine.chunking import Box
from treefold_engine.settings import MIB

AHEAD_BYTES = 64 * MIB
AHEAD_REQUESTS = 16
_THREADS = 64
_THREAD_NAME = "treefold-prefetch"

Request = TypeVar("Request")
Answer = TypeVar("Answer")


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, thread_name_prefix=_THREAD_NAME)


def prefetched(
    fetch: Callable[[Request], Answer], requests: Iterable[Request], bytes_each: int
) -> Generator[Answer, None, None]:
    """As `map`, with a bounded number of requests under way at once."""
    if threading.current_thread().name.startswith(_THREAD_NAME):
        yield from map(fetch, requests)  # Waiting here for the same threads could leave none to run.
        return
    depth = max(1, min(AHEAD_REQUESTS, AHEAD_BYTES // max(1, bytes_each)))
    waiting = iter(requests)
    under_way: deque[Future[Answer]] = deque()
    try:
        while True:
            for request in islice(waiting, depth - len(under_way)):
                under_way.append(_executor().submit(fetch, request))
            if not under_way:
                return
            yield under_way.popleft().result()
    finally:
        for future in under_way:
            future.cancel()


def look_ahead(boxes: Iterable[Box]) -> tuple[Iterator[Box], Iterator[Box]]:
    """The boxes, and again without immediate repeats, which readers answer from memory."""
    now, ahead = tee(boxes)
    return now, without_repeats(ahead)


def without_repeats(items: Iterable[Request]) -> Iterator[Request]:
    return (item for item, _ in groupby(items))
