"""The common codecs, decoded into memory that the caller owns.

A decompressor fills all of `out` or raises, and learns a chunk's size before it decodes one, so that
neither a short chunk nor a bomb gets through.
"""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

from treefold_engine.dtypes import Array
from treefold_engine.errors import TreefoldError, unreadable
from treefold_workers.formats.layouts.libdeflate import inflate
from treefold_workers.formats.layouts.places import Recipe, recipe_of
from treefold_workers.memory import Buffer

Decoder: TypeAlias = Callable[[Array, Array], None]
"""Decodes its first argument into its second."""

CHECKSUM_BYTES = 4


class CorruptChunk(Exception):
    pass


@dataclass(frozen=True)
class Checksum:
    """Four bytes at the end."""

    verify: Callable[[Array], None]
    name = None


@dataclass(frozen=True)
class Transform:
    decode: Decoder
    keeps_size: bool = False
    name: str | None = None
    """By which native code may know it."""


Codec: TypeAlias = Checksum | Transform


@dataclass(frozen=True)
class Codecs:
    items: tuple[tuple[Codec, int], ...] = ()
    """In the order of decoding, each with the checksum bytes that are still there after it."""

    @classmethod
    def chain(cls, encoding: Iterable[Codec]) -> Codecs | None:
        """From codecs in the order of encoding. None if a size between two of them cannot be known."""
        chain: list[tuple[Codec, int]] = []
        extra, transforms, compressed = 0, 0, False
        for codec in encoding:
            chain.append((codec, extra))
            if isinstance(codec, Checksum):
                extra += CHECKSUM_BYTES
                continue
            transforms += 1
            if compressed or transforms > 2:
                return None
            compressed = not codec.keeps_size
        return cls(tuple(reversed(chain)))

    @property
    def recipe(self) -> Recipe | None:
        return recipe_of(tuple(codec.name for codec, _ in reversed(self.items)))

    def decode(self, data: Array, out: Array, between: Buffer) -> None:
        for number, (codec, extra) in enumerate(self.items, 1):
            if isinstance(codec, Checksum):
                if len(data) < CHECKSUM_BYTES:
                    raise CorruptChunk("it is too short to hold its checksum")
                codec.verify(data)
                data = data[:-CHECKSUM_BYTES]
                continue
            if number == len(self.items):
                target = out
            else:
                target = between.take(len(out) + extra)
                between = Buffer()
            if codec.keeps_size:
                _check_size(len(data), len(target))
            try:
                codec.decode(data, target)
            except (RuntimeError, ValueError, OSError, EOFError) as error:
                raise CorruptChunk(str(error)) from error
            data = target
        if data is not out:
            _check_size(len(data), len(out))
            out[:] = data


@cache
def _module(name: str) -> ModuleType:
    """Importing numcodecs takes longer than a small job does."""
    import_module(name.partition(".")[0])  # Threads that start with a submodule can get half of a package.
    return import_module(name)


def _check_size(found: int, expected: int) -> None:
    if found != expected:
        raise CorruptChunk(f"it decodes to {found:,} bytes, not {expected:,}")


def unpack_header(layout: str, data: Array) -> tuple[Any, ...]:
    try:
        return struct.unpack_from(layout, data.data)
    except struct.error:
        raise CorruptChunk(f"it has only {len(data)} bytes") from None


def _blosc_size(data: Array) -> int:
    decoded, encoded = unpack_header("<4xI4xI", data)
    if encoded > len(data):  # Blosc would read on past the end.
        raise CorruptChunk(f"it has {len(data):,} of its {encoded:,} bytes")
    return int(decoded)


def _lz4_size(data: Array) -> int:
    return int(unpack_header("<I", data)[0])


def zstd_header(data: Array) -> tuple[int | None, int, bool]:
    """A frame's content size unless a streaming writer left it out, where its blocks start, and whether a
    checksum follows them (RFC 8878, 3.1.1.1)."""
    magic, flags = unpack_header("<IB", data)
    if magic != 0xFD2FB528:
        raise CorruptChunk("it is not a Zstandard frame")
    single_segment = bool(flags & 0x20)
    field = ("B" if single_segment else "", "H", "I", "Q")[flags >> 6]
    before = 5 + (not single_segment) + (0, 1, 2, 4)[flags & 3]
    size = int(unpack_header(f"<{before}x{field}", data)[0]) + (256 if field == "H" else 0) if field else None
    return size, before + struct.calcsize(f"<{field}"), bool(flags & 4)


DECLARED_SIZES: dict[str, Callable[[Array], int | None]] = {
    "blosc": _blosc_size,
    "lz4": _lz4_size,
    "zstd": lambda data: zstd_header(data)[0],
}
_BLOSC_SNAPPY = 2
"""In the top three bits of a header's flags. numcodecs is built without it."""


def lacking(codec: str, package: str) -> TreefoldError:
    return unreadable(
        f"The source is compressed with {codec}, which needs a library that is not installed. "
        f"Run `pip install {package}` on the workers, or write it with zstd."
    )


def _blosc_snappy(data: Array, out: Array) -> None:
    """HDF5's plugin is the one build of Blosc that is sure to have it."""
    with _module("h5py").File(io.BytesIO(), "w") as file:
        chunk = file.create_dataset(
            "chunk", out.shape, "u1", chunks=out.shape, **_module("hdf5plugin").Blosc()
        )
        chunk.id.write_direct_chunk((0,), data.tobytes())
        chunk.read_direct(out)


def _numcodec(name: str, data: Array, out: Array) -> None:
    declared = DECLARED_SIZES[name](data)
    if declared is not None:  # Otherwise numcodecs insists on filling `out` exactly.
        _check_size(declared, len(out))
    if name == "blosc" and data[2] >> 5 == _BLOSC_SNAPPY:
        _blosc_snappy(data, out)
    else:
        _module("numcodecs." + name).decompress(data, out)


_STREAMS: dict[str, Callable[[], Any]] = {
    "zlib": zlib.decompressobj,
    "gzip": partial(zlib.decompressobj, 16 + zlib.MAX_WBITS),
    "bz2": lambda: _module("bz2").BZ2Decompressor(),
    "lzma": lambda: _module("lzma").LZMADecompressor(),
}


def _stream(name: str, data: Array, out: Array) -> None:
    stream = _STREAMS[name]()
    try:
        content = stream.decompress(data, len(out) + 1)
    except Exception as error:
        raise CorruptChunk(str(error)) from error
    if len(content) != len(out) or not stream.eof:
        raise CorruptChunk(f"it does not decode to {len(out):,} bytes")
    out.data[:] = content


def _unshuffle(width: int, data: Array, out: Array) -> None:
    whole = len(out) - len(out) % width
    planes = data[:whole].reshape(width, -1)
    values = out[:whole].reshape(-1, width)
    for byte, plane in enumerate(planes):
        values[:, byte] = plane
    out[whole:] = data[whole:]


def _verify_crc32c(data: Array) -> None:
    content = data[:-CHECKSUM_BYTES]
    content.flags.writeable = False
    if _module("google_crc32c").value(content) != unpack_header("<I", data[-CHECKSUM_BYTES:])[0]:
        raise CorruptChunk("its CRC-32C checksum does not match")


def _verify_fletcher32(data: Array) -> None:
    try:
        _module("numcodecs").Fletcher32().decode(data)
    except RuntimeError as error:
        raise CorruptChunk("its Fletcher-32 checksum does not match") from error


def shuffle(width: int) -> Codec:
    return Transform(partial(_unshuffle, max(1, width)), keeps_size=True, name=f"shuffle{width}")


CODECS: dict[str, Codec] = {
    **{name: Transform(partial(_numcodec, name), name=name) for name in ("blosc", "lz4", "zstd")},
    "gzip": Transform(partial(inflate, "gzip"), name="gzip"),
    "zlib": Transform(partial(inflate, "zlib"), name="zlib"),
    "bz2": Transform(partial(_stream, "bz2")),
    "lzma": Transform(partial(_stream, "lzma")),
    "crc32c": Checksum(_verify_crc32c),
    "fletcher32": Checksum(_verify_fletcher32),
}
