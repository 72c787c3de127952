"""Receives `.npy` files, checking them as they stream to storage."""

import asyncio
import contextlib
import io
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np

from treefold_engine.errors import TreefoldError, human_bytes, invalid, too_large, unreadable
from treefold_engine.npy import read_header
from treefold_engine.settings import MIB
from treefold_service.jobs.quota import Quota
from treefold_service.jobs.storage import ServiceStorage
from treefold_service.jobs.store import Store
from treefold_service.jobs.usage import Usage
from treefold_service.metrics import Metrics
from treefold_service.settings import Settings
from treefold_workers.storage import Location, locate

PIECE_BYTES = MIB
SILENCE_SECONDS = 60
MOST_AT_ONCE = 128
"""For each caller. An upload holds a thread, two file descriptors and a few pieces."""


@dataclass(frozen=True)
class StoredUpload:
    id: str
    shape: tuple[int, ...]
    dtype: str
    size: int
    expires_at: float


class Uploads:
    def __init__(
        self, settings: Settings, store: Store, storage: ServiceStorage, quota: Quota, metrics: Metrics
    ) -> None:
        self._settings = settings
        self._store = store
        self._storage = storage
        self._quota = quota
        self._metrics = metrics
        self._arriving: Counter[str] = Counter()

    def check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_upload_bytes):
            raise too_large(
                f"The upload is {human_bytes(size)}, and the limit is {human_bytes(limit)}. "
                "Put the file under a root, or raise TREEFOLD_MAX_UPLOAD_BYTES."
            )

    async def receive(self, caller: str, body: AsyncIterator[bytes]) -> StoredUpload:
        if self._arriving[caller] >= MOST_AT_ONCE:
            raise TreefoldError(
                "busy",
                f"You have {MOST_AT_ONCE} uploads under way, the limit. Try again when one has ended.",
            )
        self._arriving[caller] += 1
        try:
            return await self._receive(caller, body)
        finally:
            self._arriving[caller] -= 1

    async def _receive(self, caller: str, body: AsyncIterator[bytes]) -> StoredUpload:
        first = await _next_piece(body)
        shape, dtype, size = self._read_header(first)
        upload_id = uuid.uuid4().hex
        location = self._storage.upload(upload_id)
        async with self._quota.reserving(caller, Usage(uploads=size), "The upload"):
            await self._write(locate(location), _exactly(size, first, body))
            expires_at = time.time() + self._settings.retention
            try:
                await self._store.add_upload(caller, upload_id, location, expires_at, size)
            except Exception:
                await asyncio.to_thread(locate(location).delete_tree)
                raise
        self._metrics.upload_bytes.inc(size)
        name = "bfloat16" if dtype == np.dtype("V2") else dtype.name
        return StoredUpload(upload_id, shape, name, size, expires_at)

    async def _write(self, location: Location, pieces: AsyncIterator[bytes]) -> None:
        """A thread writes one piece while the next arrives. Any failure here makes it drop the file."""
        loop, wanted = asyncio.get_running_loop(), asyncio.Semaphore(2)
        handed: SimpleQueue[bytes | None] = SimpleQueue()

        def taken() -> Iterator[bytes]:
            while piece := handed.get():
                loop.call_soon_threadsafe(wanted.release)
                yield piece
            if piece is None:
                raise invalid("The upload broke off. Send it again.")

        # The thread waits on its sender. In a shared pool, stalled senders would keep out everyone else.
        thread = ThreadPoolExecutor(1, thread_name_prefix="treefold-upload")
        writing = loop.run_in_executor(thread, location.write_stream, taken(), True)
        thread.shutdown(wait=False)
        writing.add_done_callback(lambda _: wanted.release())
        try:
            async for piece in pieces:
                await wanted.acquire()
                if writing.done():
                    break
                handed.put(piece)
        except BaseException:
            handed.put(None)
            with contextlib.suppress(TreefoldError):
                await writing
            raise
        handed.put(b"")
        await writing

    def _read_header(self, start: bytes) -> tuple[tuple[int, ...], np.dtype[np.generic], int]:
        """The array's shape and dtype, and the size that the whole file must have."""
        try:
            header = read_header(io.BytesIO(start).read)
        except ValueError:
            raise unreadable(
                "The body is not a .npy file. Send the bytes that numpy.save writes, as in "
                "`curl --data-binary @array.npy`."
            ) from None
        shape, dtype, size = header.shape, header.dtype, header.file_size
        if dtype.kind not in "biufcmMSU" and not header.is_bfloat16:
            raise unreadable(f"The upload has dtype {dtype}, which cannot be reduced. Convert it to numbers.")
        if len(shape) > self._settings.max_rank:
            raise too_large(f"The upload has {len(shape)} axes, and the limit is {self._settings.max_rank}.")
        self.check_size(min(size, 2**90))
        return shape, dtype, size


async def _exactly(size: int, first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    piece, received = first, len(first)
    while piece and received <= size:
        yield piece
        piece = await _next_piece(rest)
        received += len(piece)
    if received != size:
        fault = "more" if received > size else f"only {received:,}"
        raise unreadable(
            f"The upload's header calls for {size:,} bytes, and the body has {fault}. Send it again."
        )


async def _next_piece(body: AsyncIterator[bytes]) -> bytes:
    """Empty at the end."""
    parts, size = [], 0
    try:
        while size < PIECE_BYTES:
            async with asyncio.timeout(SILENCE_SECONDS):
                part = await anext(body, None)
            if part is None:
                break
            parts.append(part)
            size += len(part)
    except TimeoutError:
        raise invalid(f"The upload sent nothing for {SILENCE_SECONDS} s. Send it again.") from None
    return b"".join(parts)
