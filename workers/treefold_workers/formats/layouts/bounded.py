"""Decompressing to an unknown size, but never past a limit: a library would decode a bomb to its end."""

import bz2
import lzma
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_workers.formats.causes import cause_of
from treefold_workers.formats.layouts.codecs import (
    CODECS,
    DECLARED_SIZES,
    CorruptChunk,
    Transform,
    unpack_header,
    zstd_header,
)

COMPRESSORS = ("blosc", "lz4", "zstd", "zlib", "gzip", "bz2", "lzma")

_STREAMS: dict[str, Callable[[Mapping[str, Any]], Any]] = {
    "zlib": lambda _: zlib.decompressobj(),
    "gzip": lambda _: zlib.decompressobj(16 + zlib.MAX_WBITS),
    "bz2": lambda _: bz2.BZ2Decompressor(),
    "lzma": lambda settings: lzma.LZMADecompressor(
        settings.get("format") or lzma.FORMAT_AUTO,
        filters=settings.get("filters") if settings.get("format") == lzma.FORMAT_RAW else None,
    ),
}
_MOST_FRAMES = 1024
"""Writers make one for a chunk, or one for each thread."""
_ZSTD_BLOCK = 128 * 1024
_RAW_BLOCK, _RUN_BLOCK = 0, 1


def check_at_most(size: int, most: int) -> None:
    if size > most:
        raise CorruptChunk(f"it decodes to over {most:,} bytes")


def decompress(name: str, settings: Mapping[str, Any], data: Array, most: int) -> Array:
    try:
        if name in _STREAMS:
            return np.frombuffer(_streams(name, settings, data, most), U8)
        if name == "zstd":
            from numcodecs import zstd

            check_at_most(_zstd_ceiling(data), most)
            return np.frombuffer(zstd.decompress(data), U8)
        size, codec = DECLARED_SIZES[name](data), CODECS[name]
        assert size is not None and isinstance(codec, Transform)
        check_at_most(size, most)
        out = np.empty(size, U8)
        codec.decode(data, out)
        return out
    except (RuntimeError, ValueError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise CorruptChunk(cause_of(error)) from error


def _streams(name: str, settings: Mapping[str, Any], data: Array, most: int) -> bytearray:
    content, rest = bytearray(), data.tobytes()
    for _ in range(_MOST_FRAMES):
        stream = _STREAMS[name](settings)
        content += stream.decompress(rest, most + 1 - len(content))
        check_at_most(len(content), most)
        if not stream.eof:
            raise CorruptChunk("its compressed data ends early")
        rest = stream.unused_data.lstrip(b"\0")
        if not rest or name == "zlib":
            return content
    raise _too_many_frames()


def _zstd_ceiling(data: Array) -> int:
    """What its frames declare, or else the most that their blocks can hold (RFC 8878, 3.1.1.2)."""
    total = 0
    for _ in range(_MOST_FRAMES):
        declared, position, has_checksum = zstd_header(data)
        in_blocks, is_last = 0, False
        while not is_last:
            low, high = unpack_header("<HB", data[position:])
            is_last = bool(low & 1)
            form = low >> 1 & 3
            size = (high << 16 | low) >> 3
            in_blocks += size if form in (_RAW_BLOCK, _RUN_BLOCK) else _ZSTD_BLOCK
            position += 3 + (1 if form == _RUN_BLOCK else size)
        # A frame may declare less than it holds. Only its last block is usually not full.
        total += max(in_blocks - _ZSTD_BLOCK, declared or 0)
        data = data[position + 4 * has_checksum :]
        if not len(data):
            return total
    raise _too_many_frames()


def _too_many_frames() -> CorruptChunk:
    return CorruptChunk(f"it has over {_MOST_FRAMES:,} compressed frames")
