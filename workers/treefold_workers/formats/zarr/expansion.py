"""Stopping a chunk that expands without bound before it reaches zarr-python, which would decode it all."""

from math import prod
from typing import Any

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_workers.formats.layouts.bounded import COMPRESSORS, check_at_most, decompress
from treefold_workers.formats.layouts.chunked import most_encoded
from treefold_workers.formats.layouts.codecs import CHECKSUM_BYTES, unpack_header
from treefold_workers.formats.zarr.metadata import Json, named

_EXPANDING = {*COMPRESSORS, "sharding_indexed", "vlen-utf8"}


def check_expansion(document: Json, data: Array, most: int) -> None:
    """`document` describes an array of one chunk, and `data` is that chunk."""
    if document["zarr_format"] == 3:
        codecs = _of_format_3(document["codecs"])
    else:
        listed = (*(document.get("filters") or ()), document.get("compressor"))
        codecs = [(codec["id"], codec) for codec in listed if codec]
    _check(codecs, prod(document["shape"]), data, most)


def _of_format_3(codecs: list[Any]) -> list[tuple[str, Json]]:
    return [(name.removeprefix("numcodecs."), settings) for name, settings in map(named, codecs)]


def _check(codecs: list[tuple[str, Json]], elements: int, data: Array, most: int) -> None:
    import numcodecs

    while any(name in _EXPANDING for name, _ in codecs):
        *codecs, (name, settings) = codecs
        if name in COMPRESSORS:
            data = decompress(name, settings, data, most)
        elif name == "sharding_indexed":
            _check_shard(settings, elements, data, most)
            return
        elif name == "vlen-utf8":
            (count,) = unpack_header("<I", data)
            check_at_most(4 * count, len(data))
            return
        else:
            _size_after(name, settings, len(data), most)
            decoded = numcodecs.get_codec({**settings, "id": name}).decode(data)
            data = np.frombuffer(numcodecs.compat.ensure_bytes(decoded), U8)
    size = len(data)
    for name, settings in reversed(codecs):
        size = _size_after(name, settings, size, most)


def _size_after(name: str, settings: Json, size: int, most: int) -> int:
    """What a filter makes of `size` bytes, which it can widen without limit."""
    decoded = settings.get("decode_dtype") or settings.get("dtype")
    encoded = settings.get("encode_dtype") or settings.get("astype")
    if name == "packbits":
        size *= 8
    elif decoded and (encoded or name == "categorize"):
        size = size * np.dtype(decoded).itemsize // np.dtype(encoded or "u1").itemsize
    check_at_most(size, most)
    return size


def _check_shard(settings: Json, elements: int, data: Array, most: int) -> None:
    inner = prod(settings["chunk_shape"])
    count = elements // inner
    (_, how), *checksums = map(named, settings["index_codecs"])
    at_end = settings.get("index_location", "end") == "end"
    start = len(data) - 16 * count - CHECKSUM_BYTES * len(checksums) if at_end else 0
    index = np.frombuffer(data, ">u8" if how.get("endian") == "big" else "<u8", 2 * count, start)
    for offset, length in index.reshape(-1, 2).tolist():
        if offset < len(data):
            share = min(most, most_encoded(most // count))
            _check(_of_format_3(settings["codecs"]), inner, data[offset : offset + length], share)
