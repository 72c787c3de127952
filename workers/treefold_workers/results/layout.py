"""How a result is stored: a Zarr 3 group, handled without the zarr package."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treefold_engine.arrays.boxes import chunks_touched, overlap, slabs
from treefold_engine.chunking import Box, box_of, shape_of, slices_within
from treefold_engine.dtypes import BF16, Array, DType
from treefold_engine.errors import TreefoldError, unreadable
from treefold_workers.formats.layouts.bounded import decompress
from treefold_workers.formats.layouts.codecs import CorruptChunk
from treefold_workers.storage import Location

LAYOUT_VERSION = 2
"""Layout 2 adds compressed arrays. A result without any is still written as layout 1."""
METADATA = "zarr.json"

_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f\ud800-\udfff]|^\.|^__|^zarr\.json$|^$")
_LONGEST_KEY = 200
_BLOSC = {"cname": "zstd", "clevel": 3}


def key_for(name: str, *, spaces: bool = True) -> str:
    """A user's name as one segment of a path. Most are unchanged; a digest keeps the others distinct."""
    encoded = name.encode(errors="surrogatepass")
    if not _UNSAFE.search(name) and len(encoded) <= _LONGEST_KEY and (spaces or name.split() == [name]):
        return name
    readable = re.sub(r"\W+", "_", name[:40]).strip("_")
    return f"{readable or 'name'}-{hashlib.sha256(encoded).hexdigest()[:8]}"


@dataclass(frozen=True)
class ResultArray:
    """An output or a coordinate in the group at `group`."""

    group: Location
    key: str
    dtype: DType
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dims: tuple[str, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    coordinates: tuple[str, ...] = ()
    """The keys of the coordinates that are not named after one of its dimensions."""
    compressed: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def encode(self, box: Box, values: Array) -> Iterator[tuple[Location, memoryview]]:
        """The files that hold `values`, which fill whole chunks up to the array's edge."""
        if values.shape != shape_of(box) or values.dtype != self.dtype:
            raise ValueError(f"{values.dtype}{values.shape} is not {self.dtype}{shape_of(box)}")
        for chunk in chunks_touched(box, self.chunks):
            part = overlap(chunk, box_of(self.shape))
            if overlap(part, box) != part:
                raise ValueError(f"{box} cuts through a chunk of {self.chunks}")
            stored = np.asarray(values[slices_within(part, box)], self.dtype)
            if part != chunk:
                padded = np.zeros(self.chunks, self.dtype)
                padded[slices_within(part, chunk)] = stored
                stored = padded
            data = np.ascontiguousarray(stored).reshape(-1).view(np.uint8).data
            yield self.file_of(chunk), memoryview(self._blosc().encode(data)) if self.compressed else data

    def _blosc(self) -> Any:
        from numcodecs import Blosc

        return Blosc(**_BLOSC, shuffle=Blosc.SHUFFLE, typesize=self.dtype.itemsize)

    def read(self, box: Box | None = None) -> Array:
        """Any box, reading of each plain chunk only the bytes from its first wanted element to its last."""
        box = box_of(self.shape) if box is None else box
        values = np.empty(shape_of(box), self.dtype)
        itemsize = self.dtype.itemsize
        strides = [math.prod(self.chunks[axis + 1 :]) * itemsize for axis in range(len(box))]
        for chunk in chunks_touched(box, self.chunks):
            part = overlap(chunk, box)
            within = list(zip(slices_within(part, chunk), strides, strict=True))
            start = sum(span.start * stride for span, stride in within)
            stop = sum((span.stop - 1) * stride for span, stride in within) + itemsize
            data = self._read_bytes(self.file_of(chunk), start, stop)
            values[slices_within(part, box)] = np.ndarray(shape_of(part), self.dtype, data, strides=strides)
        return values

    def stream(self, elements: int) -> Iterator[tuple[Box, Array]]:
        return ((box, self.read(box)) for box in slabs(self.shape, elements))

    def file_of(self, chunk: Box) -> Location:
        return self.group / self.key / ".".join(["c", *(str(r.start // len(r)) for r in chunk)])

    def _read_bytes(self, file: Location, start: int, stop: int) -> Array:
        try:
            if self.compressed:
                return self._decompressed(file.read())[start:stop]
            with file.open() as opened:
                return opened.view(start, stop - start)
        except (TreefoldError, CorruptChunk) as error:
            raise unreadable(f"A chunk of the stored result {self.key!r} cannot be read: {error}") from error

    def _decompressed(self, content: bytes) -> Array:
        size = math.prod(self.chunks) * self.dtype.itemsize
        whole = decompress("blosc", {}, np.frombuffer(content, np.uint8), size)
        if len(whole) < size:
            raise CorruptChunk(f"it holds {len(whole):,} of {size:,} bytes")
        return whole

    def document(self) -> dict[str, Any]:
        attributes = dict(self.attrs)
        if self.coordinates:
            attributes["coordinates"] = " ".join(self.coordinates)
        if self.dtype == BF16:
            attributes["treefold_dtype"] = "bfloat16"
        codecs: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": "little"}}]
        if self.compressed:
            shuffling = {"shuffle": "shuffle", "typesize": self.dtype.itemsize, "blocksize": 0}
            codecs.append({"name": "blosc", "configuration": _BLOSC | shuffling})
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": _data_type(self.dtype),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": 0 if self.dtype == BF16 else _FILL_VALUES.get(self.dtype.kind, 0),
            "codecs": codecs,
            "dimension_names": self.dims,
            "attributes": attributes,
        }

    @classmethod
    def from_document(cls, group: Location, key: str, document: Mapping[str, Any]) -> ResultArray:
        attrs = dict(document["attributes"])
        coordinates = tuple(attrs.pop("coordinates", "").split())
        dtype = BF16 if attrs.pop("treefold_dtype", None) else _dtype(document["data_type"])
        chunks = tuple(document["chunk_grid"]["configuration"]["chunk_shape"])
        dims = tuple(document["dimension_names"])
        shape = tuple(document["shape"])
        compressed = _is_compressed(document)
        return cls(group, key, dtype, shape, chunks, dims, attrs, coordinates, compressed)


def _is_compressed(document: Mapping[str, Any]) -> bool:
    return len(document["codecs"]) > 1


# Every chunk is written, so these only show in other tools, if a chunk is lost.
_FILL_VALUES = {"b": False, "f": "NaN", "c": ["NaN", "NaN"], "U": "", "M": -(2**63), "m": -(2**63)}


def _data_type(dtype: DType) -> str | dict[str, Any]:
    if dtype.kind in "mM":
        unit, scale = np.datetime_data(dtype)
        name = f"numpy.{dtype.type.__name__}"
        return {"name": name, "configuration": {"unit": unit, "scale_factor": scale}}
    if dtype.kind == "U":
        return {"name": "fixed_length_utf32", "configuration": {"length_bytes": dtype.itemsize}}
    return "uint16" if dtype == BF16 else dtype.name


def _dtype(data_type: str | Mapping[str, Any]) -> DType:
    if isinstance(data_type, str):
        return np.dtype(data_type)
    settings = data_type["configuration"]
    if data_type["name"] == "fixed_length_utf32":
        return np.dtype(f"U{settings['length_bytes'] // 4}")
    return np.dtype(
        f"{data_type['name'].removeprefix('numpy.')}[{settings['scale_factor']}{settings['unit']}]"
    )


def group_document(attributes: Mapping[str, Any], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The group's metadata repeats its arrays', so that one read opens a result."""
    version = 2 if any(map(_is_compressed, arrays.values())) else 1
    return {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": {"treefold_layout": version, **attributes},
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": arrays},
    }


def read_group_document(group: Location) -> dict[str, Any]:
    """The metadata of a result in a layout that this version knows."""
    try:
        document: dict[str, Any] = json.loads((group / METADATA).read())
        version = int(document["attributes"]["treefold_layout"])
    except TreefoldError as error:
        if (group / METADATA).exists():
            raise
        raise TreefoldError("not_found", "The result is no longer there. Run the job again.") from error
    except (ValueError, LookupError, TypeError) as error:
        raise unreadable(
            "The result was replaced or damaged after it was written. Run the job again."
        ) from error
    if version > LAYOUT_VERSION:
        raise unreadable(
            f"The result is stored in layout {version}, and this Treefold reads up to {LAYOUT_VERSION}. "
            "Upgrade it."
        )
    return document
