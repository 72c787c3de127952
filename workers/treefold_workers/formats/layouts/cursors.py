"""Decoding a part of a large chunk, without holding the rest of it."""

from __future__ import annotations

import gzip
import io
import struct
import threading
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.settings import MIB
from treefold_workers.formats.layouts.codecs import CorruptChunk, unpack_header
from treefold_workers.formats.layouts.extents import Extent
from treefold_workers.memory import Buffer

_READ_BYTES = {False: 64 * 1024, True: MIB}
"""Of encoded bytes at a time, from a disk and from a server."""
_DECODER_BYTES = {"zstd": 480 * 1024, "gzip": 64 * 1024}
"""Beside its window: its tables, a block of input, and two of output."""
_ZSTD_WINDOW_BITS = {1: 19, 2: 20, 8: 21, 16: 22, 19: 23, 20: 25, 21: 26}
"""Up to each level, as the library chooses them for large inputs."""
_ZSTD_HEADER_BYTES = 18
_END_MARKS = {"zstd": b"!", "gzip": b""}
"""What follows a chunk's last byte. Zstandard's reader takes a frame that breaks off for one that ends."""
_BLOSC_HEADER = struct.Struct("<2sBBIII")
_BLOSC_UNCOMPRESSED = 0x2


@dataclass(frozen=True)
class SlabCodec:
    """A chunk's only codec, if it can decode a part."""

    name: Literal["none", "blosc", "zstd", "gzip"]
    window: int = 0
    """How far back its decoder may have to look, by its settings."""

    @staticmethod
    def of(codecs: Sequence[tuple[str, Mapping[str, Any]]]) -> SlabCodec | None:
        match [(name.removeprefix("numcodecs."), settings.get("level")) for name, settings in codecs]:
            case []:
                return SlabCodec("none")
            case [("blosc", _)]:
                return SlabCodec("blosc")
            case [("gzip", _)]:
                return SlabCodec("gzip", 2**15)
            case [("zstd", int() | None as level)]:
                bits = (bits for most, bits in _ZSTD_WINDOW_BITS.items() if (level or 3) <= most)
                return SlabCodec("zstd", 2 ** next(bits, 27))
        return None

    def cursor_bytes(self, remote: bool) -> int:
        return self.window and self.window + _DECODER_BYTES[self.name] + _READ_BYTES[remote]

    def cursor(self, extent: Extent, size: int, remote: bool) -> Cursor:
        """In a chunk that decodes to `size` bytes."""
        if self.window:
            return _Stream(extent, size, self, remote)
        return _Blosc(extent, size) if self.name == "blosc" else _Plain(extent, size)


class Cursor(ABC):
    memory = 0

    def __init__(self, extent: Extent, size: int) -> None:
        self.extent, self._size = extent, size
        """A local file is not held open between reads, so its reader puts a new extent here."""
        self.lock = threading.Lock()

    @abstractmethod
    def read_into(self, start: int, out: Array) -> None:
        """Fill `out` with the decoded bytes from `start` on."""

    @property
    def is_under_way(self) -> bool:
        """Whether it has more to decode before its chunk is known to be sound."""
        return False

    def finish(self) -> None:  # noqa: B027
        """Decode the rest, so that a checksum at the end is checked."""

    def _encoded(self, start: int, length: int) -> Array:
        if start + length > self.extent.length:
            raise CorruptChunk(f"it has only {self.extent.length:,} bytes")
        return self.extent.file.view(self.extent.start + start, length)


class _Plain(Cursor):
    def read_into(self, start: int, out: Array) -> None:
        if self.extent.length != self._size:
            raise CorruptChunk(f"it has {self.extent.length:,} bytes, not {self._size:,}")
        self.extent.file.read_into(self.extent.start + start, out)


class _Blosc(Cursor):
    """Its blocks are compressed apart, so any run of them makes a valid chunk under a new header."""

    def read_into(self, start: int, out: Array) -> None:
        header = _BLOSC_HEADER
        version, flags, width, size, block, length = unpack_header(
            header.format, self._encoded(0, header.size)
        )
        if size != self._size or length > self.extent.length or not 0 < block <= size:
            raise CorruptChunk(f"its header does not describe {self._size:,} bytes in {self.extent.length:,}")
        if flags & _BLOSC_UNCOMPRESSED:
            out[:] = self._encoded(header.size + start, len(out))
            return
        starts = self._encoded(header.size, 4 * -(-size // block)).view("<u4").astype(np.int64)
        first = min(start, size - block) // block  # Blosc refuses a chunk that is shorter than a block.
        ours = starts[first : -(-(start + len(out)) // block)]
        # Threads write their blocks in any order.
        low, high = int(ours.min()), int(starts[starts > ours.max()].min(initial=length))
        if not header.size <= low < high <= length:
            raise CorruptChunk("its blocks lie outside it")
        decoded = Buffer().take(min(size, (first + len(ours)) * block) - first * block)
        table = (ours - low + header.size + 4 * len(ours)).astype("<u4").view(U8)
        head = header.pack(version, flags, width, len(decoded), block, header.size + len(table) + high - low)
        chunk = np.concatenate([np.frombuffer(head, U8), table, self._encoded(low, high - low)])
        self.extent.codecs.decode(chunk, decoded, Buffer())
        out[:] = decoded[start - first * block :][: len(out)]


class _Stream(Cursor):
    """It only moves forward. To go back, it starts again."""

    def __init__(self, extent: Extent, size: int, codec: SlabCodec, remote: bool) -> None:
        import zstandard

        super().__init__(extent, size)
        self._codec, self._read_bytes, self._zstandard = codec, _READ_BYTES[remote], zstandard
        self.memory = codec.cursor_bytes(remote)
        self._decoder: Any = None
        self._position = 0

    @property
    def is_under_way(self) -> bool:
        return self._decoder is not None

    def read_into(self, start: int, out: Array) -> None:
        try:
            if self._decoder is None or start < self._position:
                self._decoder = self._new_decoder()
            self._decoder.seek(start)
            count = self._decoder.readinto(out.data)
            self._position = start + len(out)
            is_at_end = self._position == self._size
            if count < len(out) or (is_at_end and self._decoder.read(2) != _END_MARKS[self._codec.name]):
                raise CorruptChunk(f"it does not decode to {self._size:,} bytes")
        except (self._zstandard.ZstdError, zlib.error, gzip.BadGzipFile, EOFError) as error:
            raise CorruptChunk(str(error)) from error
        if is_at_end:
            self._decoder = None

    def finish(self) -> None:
        if self.is_under_way:
            self.read_into(self._size - 1, np.empty(1, U8))

    def _new_decoder(self) -> Any:
        if self._codec.name == "gzip":
            return gzip.GzipFile(fileobj=io.BufferedReader(_EncodedBytes(self, b""), self._read_bytes))
        header = self._encoded(0, min(self.extent.length, _ZSTD_HEADER_BYTES))
        window = self._zstandard.get_frame_parameters(header.tobytes()).window_size
        self.memory = max(self.memory, window)  # The array's settings may understate it.
        decompressor = self._zstandard.ZstdDecompressor(max_window_size=2**31)
        encoded = _EncodedBytes(self, self._zstandard.compress(_END_MARKS["zstd"]))
        return decompressor.stream_reader(encoded, self._read_bytes, read_across_frames=True)


class _EncodedBytes(io.RawIOBase):
    """Of whichever extent the cursor has at the time, and then a `trailer`."""

    def __init__(self, cursor: Cursor, trailer: bytes) -> None:
        self._trailer = io.BytesIO(trailer)
        self._cursor, self._position = weakref.proxy(cursor), 0  # So that no cycle keeps a window.

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        file, start, length, _ = self._cursor.extent
        out = np.frombuffer(buffer, U8)[: length - self._position]
        if not len(out):
            return self._trailer.readinto(buffer)
        file.read_into(start + self._position, out)
        self._position += len(out)
        return len(out)
