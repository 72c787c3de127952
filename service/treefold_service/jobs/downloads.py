"""Reads results for their callers, on threads that neither jobs nor the health routes need."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TypeAlias, TypeVar

from treefold_service.exports.served import ServedResult
from treefold_service.jobs.download_links import DownloadLinks, Export
from treefold_service.jobs.record import JobRecord, attempt_name
from treefold_service.metrics import Metrics
from treefold_workers.results.layout import METADATA
from treefold_workers.storage import Stamp, locate

T = TypeVar("T")
Check: TypeAlias = Callable[[], Awaitable[None]]
"""Raises if the work is not wanted any more."""


def open_outputs(job: JobRecord) -> ServedResult:
    location = job.target or job.staging
    return _opened(location, attempt_name(job.id, job.attempt), (locate(location) / METADATA).stamp())


@lru_cache(maxsize=16)
def _opened(location: str, attempt: str, version: Stamp | None) -> ServedResult:
    """Each of 400 outputs is asked for by itself, and the metadata of all are in one file."""
    return ServedResult(locate(location), attempt)


class _FairThreads:
    """A caller has only a few calls waiting for a thread, so another's never waits behind a crowd."""

    def __init__(self, name: str, threads: int, per_caller: int) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix=f"treefold-{name}")
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(per_caller))

    async def run(self, caller: str, work: Callable[[], T], check: Check | None = None) -> T:
        async with self._turns[caller]:
            if check:
                await check()
            return await asyncio.get_running_loop().run_in_executor(self._pool, work)


class Downloads:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self.links = DownloadLinks()
        self._reading = _FairThreads("download", threads=64, per_caller=16)
        self._drawing = _FairThreads("picture", threads=1, per_caller=1)  # Matplotlib draws one at a time.

    async def read(self, job: JobRecord, read: Callable[[ServedResult], T]) -> T:
        return await self._reading.run(job.caller, lambda: read(open_outputs(job)))

    async def draw(self, job: JobRecord, draw: Callable[[ServedResult], T], check: Check) -> T:
        return await self._drawing.run(job.caller, lambda: draw(open_outputs(job)), check)

    async def export(self, job: JobRecord, name: str | None, format: str, check: Check) -> Export:
        threads = self._drawing if format == "png" else self._reading
        media_type, pieces = await threads.run(
            job.caller, lambda: open_outputs(job).export(name, format), check
        )
        return Export(job.caller, media_type, self._stream(job.caller, pieces))

    async def _stream(self, caller: str, pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
        while (piece := await self._reading.run(caller, lambda: next(pieces, None))) is not None:
            self._metrics.download_bytes.inc(len(piece))
            yield piece
