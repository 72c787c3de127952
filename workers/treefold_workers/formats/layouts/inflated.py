"""Ranged reads from one long deflate stream, which can only be decoded from its start.

Each process remembers the decoder's state at intervals, so that a task resumes near its range.
"""

from __future__ import annotations

import threading
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache, cached

from treefold_engine.dtypes import Array
from treefold_engine.errors import TreefoldError, unreadable
from treefold_engine.settings import MIB
from treefold_workers.memory import Buffer
from treefold_workers.storage import File, Stamp

_MOST_AT_ONCE = MIB // 4
_LEAST_INTERVAL = 4 * MIB
_MOST_ACCESS_POINTS = 128
"""Each takes about 40 KiB, and the input that the decoder had left over."""


@dataclass
class _Cursor:
    decoder: Any = field(default_factory=lambda: zlib.decompressobj(-zlib.MAX_WBITS))
    consumed: int = 0
    position: int = 0
    crc: int = 0

    def copy(self) -> _Cursor:
        return replace(self, decoder=self.decoder.copy())


@cached(LRUCache(4), lock=threading.Lock())
def _access_points(name: str, stamp: Stamp, start: int) -> dict[int, _Cursor]:
    return {0: _Cursor()}


@dataclass(frozen=True)
class Deflated:
    """Where a stream is in its file. Calling it with the file gives the stream's content."""

    start: int
    length: int
    size: int
    crc: int

    def __call__(self, file: File) -> File:
        return _Inflated(self, file)


class _Inflated(File):
    """A view is valid until the next is taken. The checksum is verified when the end is read."""

    def __init__(self, stream: Deflated, file: File) -> None:
        self.name, self.stamp = file.name, file.stamp._replace(size=stream.size)
        self._stream, self._file = stream, file
        self._access_points = _access_points(file.name, file.stamp, stream.start)
        self._interval = max(_LEAST_INTERVAL, stream.size // _MOST_ACCESS_POINTS)
        self._cursor = _Cursor()
        self._buffer = Buffer()
        self._input, self._input_start = memoryview(b""), 0

    def check_unchanged(self) -> None:
        self._file.check_unchanged()

    def view(self, start: int, length: int) -> Array:
        self.check_range(start, length)
        nearest = max(position for position in list(self._access_points) if position <= start)
        if not nearest <= self._cursor.position <= start:
            self._cursor = self._access_points[nearest].copy()
        while self._cursor.position < start:
            self._inflate(start)
        out = self._buffer.take(length)
        while (done := self._cursor.position - start) < length:
            content = self._inflate(start + length)
            out.data[done : done + len(content)] = content
        if start + length == self.size and self._cursor.crc != self._stream.crc:
            raise self._corrupt("its checksum does not match")
        return out

    def _inflate(self, stop: int) -> bytes:
        cursor = self._cursor
        data = self._next_input(cursor.consumed)
        most = min(stop - cursor.position, _MOST_AT_ONCE, self._interval - cursor.position % self._interval)
        try:
            content: bytes = cursor.decoder.decompress(data, most)
        except zlib.error as error:
            raise self._corrupt(str(error)) from error
        if not content and (cursor.decoder.eof or not data):
            raise self._corrupt("its compressed data ends early")
        cursor.consumed += len(data) - len(cursor.decoder.unconsumed_tail)
        cursor.position += len(content)
        cursor.crc = zlib.crc32(content, cursor.crc)
        if cursor.position % self._interval == 0 and cursor.position not in self._access_points:
            self._access_points[cursor.position] = cursor.copy()
        return content

    def _next_input(self, consumed: int) -> memoryview:
        """Reads grow as they go on, since opening wants only a header and a request to S3 is slow."""
        if not self._input_start <= consumed < self._input_start + len(self._input):
            length = min(self._stream.length - consumed, 8 * MIB, max(16_384, 8 * len(self._input)))
            self._input = self._file.view(self._stream.start + consumed, length).data
            self._input_start = consumed
        return self._input[consumed - self._input_start :][: _MOST_AT_ONCE // 4]

    def _corrupt(self, reason: str) -> TreefoldError:
        return unreadable(f"{self.name} is truncated or corrupt: {reason}. Copy or write it again.")
