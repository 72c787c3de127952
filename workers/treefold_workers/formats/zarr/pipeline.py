"""How to decode an array's chunks: directly if its codecs are common, else by zarr-python."""

from __future__ import annotations

import json
import warnings
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from math import prod
from typing import Any

import numpy as np

from treefold_engine.dtypes import Array, DType
from treefold_engine.errors import TreefoldError, brief, unreadable
from treefold_workers.formats.causes import cause_of
from treefold_workers.formats.layouts.chunked import most_encoded
from treefold_workers.formats.layouts.codecs import (
    CHECKSUM_BYTES,
    CODECS,
    Checksum,
    Codec,
    Codecs,
    CorruptChunk,
    Transform,
    lacking,
    shuffle,
)
from treefold_workers.formats.layouts.cursors import SlabCodec
from treefold_workers.formats.zarr.expansion import check_expansion
from treefold_workers.formats.zarr.metadata import ArrayMetadata, Json, named, sizes

# A list of what is safe, since a codec from any installed package may run what it reads, as pickle does.
_SAFE = {
    *CODECS,
    *("bytes", "transpose", "sharding_indexed", "shuffle", "vlen-utf8", "base64", "zfpy", "pcodec"),
    *("astype", "bitround", "delta", "fixedscaleoffset", "packbits", "quantize", "categorize"),
    *("adler32", "crc32", "jenkins_lookup3"),
}
_OPTIONAL = ("zfpy", "pcodec")
_RAW_LZMA = 3
"""A stream that does not say how it was encoded."""


@dataclass(frozen=True)
class Sharding:
    chunks: tuple[int, ...]
    """How many chunks a shard has along each axis."""
    index_dtype: DType
    index_codecs: Codecs
    index_at_end: bool

    @property
    def index_bytes(self) -> int:
        return 16 * prod(self.chunks) + CHECKSUM_BYTES * len(self.index_codecs.items)


@dataclass(frozen=True)
class Pipeline:
    chunk_shape: tuple[int, ...]
    dtype: DType
    order: tuple[int, ...] | None
    codecs: Codecs
    sharding: Sharding | None = None
    slab_codec: SlabCodec | None = None


def pipeline_for(metadata: ArrayMetadata, title: str) -> Pipeline:
    if metadata.version == 2:
        return _format_2(metadata, title)
    codecs = metadata.document["codecs"]
    _check_safe(_names_in(codecs), title)
    name, settings = named(codecs[0])
    sharding = _sharding(metadata, settings) if len(codecs) == 1 and name == "sharding_indexed" else None
    if sharding is None:
        return _format_3(metadata, metadata.grid, codecs, None, title)
    return _format_3(metadata, tuple(settings["chunk_shape"]), settings["codecs"], sharding, title)


def _format_2(metadata: ArrayMetadata, title: str) -> Pipeline:
    document, rank = metadata.document, len(metadata.shape)
    codecs = [codec for codec in (*(document.get("filters") or ()), document.get("compressor")) if codec]
    _check_safe([codec["id"] for codec in codecs], title)
    # Rounding loses bits when it encodes, and has nothing to undo.
    to_undo = [(codec["id"], codec) for codec in codecs if codec["id"] != "bitround"]
    direct = _direct(to_undo)
    if direct is None or metadata.dtype.hasobject:
        alone = {**document, "shape": metadata.grid, "chunks": metadata.grid, "dimension_separator": "."}
        key = ".".join("0" * rank) or "0"
        return _by_library(metadata, metadata.grid, alone, key, None, title)
    order = {"C": None, "F": tuple(reversed(range(rank)))}[document["order"]]
    return Pipeline(
        metadata.grid, metadata.dtype, order if rank > 1 else None, direct, None, SlabCodec.of(to_undo)
    )


def _format_3(
    metadata: ArrayMetadata, shape: tuple[int, ...], codecs: list[Any], sharding: Sharding | None, title: str
) -> Pipeline:
    rest = [named(codec) for codec in codecs]
    order = axes = tuple(range(len(shape)))
    while rest[0][0] == "transpose" and sorted(rest[0][1]["order"]) == list(axes):
        order = tuple(order[axis] for axis in rest.pop(0)[1]["order"])
    direct = _direct(rest[1:]) if rest[0][0] == "bytes" and not metadata.dtype.hasobject else None
    dtype = metadata.dtype
    if direct is not None and rest[0][1].get("endian") == "big":
        dtype = dtype.newbyteorder(">")
    if direct is not None and (dtype.isnative or dtype.kind != "V"):
        return Pipeline(
            shape, dtype, None if order == axes else order, direct, sharding, SlabCodec.of(rest[1:])
        )
    alone = {
        **{name: metadata.document[name] for name in ("zarr_format", "node_type", "data_type", "fill_value")},
        "shape": shape,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": codecs,
    }
    return _by_library(metadata, shape, alone, ".".join("c" + "0" * len(shape)), sharding, title)


def _sharding(metadata: ArrayMetadata, settings: Json) -> Sharding | None:
    inner = sizes(settings["chunk_shape"], 1, len(metadata.shape))
    if any(shard % chunk for shard, chunk in zip(metadata.grid, inner, strict=True)):
        raise ValueError(f"chunks of {inner} do not divide its shards of {metadata.grid}")
    (first, how), *rest = map(named, settings["index_codecs"])
    checks = _direct(rest)
    if (
        first != "bytes"
        or checks is None
        or not all(isinstance(codec, Checksum) for codec, _ in checks.items)
    ):
        return None
    return Sharding(
        tuple(shard // chunk for shard, chunk in zip(metadata.grid, inner, strict=True)),
        np.dtype(">u8" if how.get("endian") == "big" else "<u8"),
        checks,
        {"end": True, "start": False}[settings.get("index_location", "end")],
    )


def _direct(codecs: list[tuple[str, Json]]) -> Codecs | None:
    chain: list[Codec] = []
    for full_name, settings in codecs:
        name = full_name.removeprefix("numcodecs.")
        if name == "shuffle":
            chain.append(shuffle(int(settings.get("elementsize", 4))))
        elif (
            name in CODECS
            and settings.get("location") in (None, "end")
            and settings.get("format") != _RAW_LZMA
        ):
            chain.append(CODECS[name])
        else:
            return None
    return Codecs.chain(chain)


def _names_in(codecs: list[Any]) -> list[str]:
    names = []
    for name, settings in map(named, codecs):
        names += [name, *_names_in([*settings.get("codecs", ()), *settings.get("index_codecs", ())])]
    return names


def _check_safe(names: list[str], title: str) -> None:
    for name in names:
        if name.removeprefix("numcodecs.") not in _SAFE:
            raise unreadable(
                f"{title} uses the codec {brief(name)}, which is not supported. "
                "Write it with Blosc, zstd, LZ4, gzip or no compressor."
            )
        package = name.removeprefix("numcodecs.")
        if package in _OPTIONAL and find_spec(package) is None:
            raise lacking(package, package)


@dataclass(frozen=True)
class LibraryDecoder:
    """Has zarr-python read an array that is one chunk, from memory: it never sees the store itself."""

    document: str
    key: str
    dtype: DType

    def values(self, data: Array, most: int) -> Array:
        import zarr
        from zarr.core.buffer import default_buffer_prototype
        from zarr.storage import MemoryStore, StorePath

        store = MemoryStore({self.key: default_buffer_prototype().buffer.from_bytes(data.tobytes())})
        try:
            check_expansion(json.loads(self.document), data, most)
            return np.asarray(zarr.Array(zarr.AsyncArray(_parsed(self.document), StorePath(store)))[...])
        except TreefoldError:
            raise
        except Exception as error:
            raise CorruptChunk(cause_of(error)) from error

    def __call__(self, data: Array, out: Array) -> None:
        out.view(self.dtype)[:] = self.values(data, most_encoded(len(out))).ravel()


@lru_cache(maxsize=64)
def _parsed(document: str) -> Any:
    import zarr
    from zarr.storage import MemoryStore, StorePath

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Advice for those who write such arrays.
        return zarr.AsyncArray(json.loads(document), StorePath(MemoryStore())).metadata


def _by_library(
    metadata: ArrayMetadata,
    shape: tuple[int, ...],
    document: Json,
    key: str,
    sharding: Sharding | None,
    title: str,
) -> Pipeline:
    decoder = LibraryDecoder(json.dumps(document), key, metadata.dtype)
    try:
        _parsed(decoder.document)
    except Exception as error:
        raise unreadable(f"The codecs of {title} are not supported here ({cause_of(error)}).") from error
    return Pipeline(shape, metadata.dtype, None, Codecs(((Transform(decoder), 0),)), sharding)
