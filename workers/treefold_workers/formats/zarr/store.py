"""A Zarr store's groups and arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from treefold_engine.arrays.text import as_text_array
from treefold_engine.chunking import ceil_div, part_of
from treefold_engine.dtypes import kind
from treefold_engine.errors import TreefoldError, too_large, unreadable
from treefold_engine.planning.stages import MOST_ABSENT_NAMED
from treefold_workers.formats.container import Candidate, Container, StoredArray
from treefold_workers.formats.layouts.chunked import Chunked, most_encoded
from treefold_workers.formats.layouts.codecs import Transform
from treefold_workers.formats.layouts.layout import InMemory, Layout
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.formats.zarr import netcdf_c
from treefold_workers.formats.zarr.chunks import ZarrChunks
from treefold_workers.formats.zarr.documents import (
    DEEPEST_GROUP,
    METADATA_FILES,
    Document,
    Documents,
    top_document,
)
from treefold_workers.formats.zarr.metadata import ArrayMetadata, Json, parse_v2, parse_v3
from treefold_workers.formats.zarr.pipeline import LibraryDecoder, Pipeline, pipeline_for
from treefold_workers.storage import Location, Stamp
from treefold_workers.storage.archives import ArchiveMember
from treefold_workers.storage.location import CannotList
from treefold_workers.storage.opened import note_opened

_MOST_NODES = 100_000
_MOST_STRINGS = 10_000_000


class _ZarrNode(NamedTuple):
    """A group or an array."""

    folder: Location
    file: str
    stamp: Stamp
    document: Json
    attrs: Json

    @property
    def is_array(self) -> bool:
        return self.file == ".zarray" or self.document.get("node_type") == "array"


def _node_of(found: Document, documents: Documents) -> _ZarrNode:
    folder, _, _, document = found
    if (claimed := document.get("zarr_format")) != documents.version:
        raise unreadable(f"{folder} is in Zarr format {claimed!r:.20}; 2 and 3 can be read.")
    note_opened(folder)
    if documents.version == 3:
        return _ZarrNode(*found, document.get("attributes") or {})
    attrs = documents.read(folder, ".zattrs")
    return _ZarrNode(*found, attrs.content if attrs else {})


class Zarr(Container):
    """When the location is an array, the other arrays of its group can still be its coordinates."""

    title = "Zarr"

    def __init__(self, candidate: Candidate, found: Document) -> None:
        super().__init__(candidate)
        self._documents = Documents(found)
        top = _node_of(found, self._documents)
        self._top, self.remote = top, top.folder.remote
        self._nodes: dict[str, _ZarrNode | None] = {}
        self._strict = candidate.strict
        self._version = METADATA_FILES[top.file]
        self.format = f"{self.title} {self._version}" if self.title.endswith("Zarr") else self.title
        self.only = top.folder.name if top.is_array else None

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        return cls.at(candidate.location, candidate) if candidate.stamp is None else None

    @classmethod
    def at(cls, folder: Location, candidate: Candidate) -> Self | None:
        """The store in `folder`, which is the candidate or lies inside it."""
        top = top_document(folder)
        return None if top is None else cls(candidate, top)

    @cached_property
    def _group(self) -> _ZarrNode | None:
        if not self._top.is_array:
            return self._top
        with suppress(TreefoldError):  # The folder above may be outside the roots.
            above = self._node_at(self._top.folder.parent)
            return above if above and not above.is_array else None
        return None

    def _read_attrs(self) -> dict[str, Any]:
        return self._group.attrs if self._group else {}

    def attrs_of_group(self, path: str) -> dict[str, Any]:
        return node.attrs if (node := self._node(path)) else {}

    def _list_names(self) -> list[str]:
        if self._group is None:
            return [self._top.folder.name]
        try:
            names = list(self._walk(self._group.folder, ""))
        except CannotList:
            names = self._consolidated_names(self._group)
            if not names:
                raise unreadable(
                    f"The server does not list {self.location}, which has no consolidated metadata. "
                    "Name the `variable`, or run zarr.consolidate_metadata on it."
                ) from None
        if not names and self.remote:  # A web page with links need not be a list of the folder.
            return self._consolidated_names(self._group)
        return names

    def _walk(self, folder: Location, prefix: str) -> Iterator[str]:
        names = [prefix + entry.name for entry in folder.list() if entry.is_dir]
        for name, node in zip(names, self._nodes_named(names), strict=True):
            if node is not None and node.is_array:
                yield name
            elif node is not None and prefix.count("/") < DEEPEST_GROUP:
                yield from self._walk(node.folder, f"{name}/")

    def _consolidated_names(self, group: _ZarrNode) -> list[str]:
        """Only the names are taken from it, since it is often older than the arrays."""
        files = self._documents.consolidated_files(Document(*group[:4]))
        names = sorted({file.rpartition("/")[0] for file in files} - {""})
        return [
            name for name, node in zip(names, self._nodes_named(names), strict=True) if node and node.is_array
        ]

    def _nodes_named(self, names: list[str]) -> list[_ZarrNode | None]:
        if len(self._nodes) + len(names) > _MOST_NODES:
            raise too_large(
                f"{self.location} holds over {_MOST_NODES:,} arrays and groups. Name one of them."
            )
        return side_by_side(self._node, names, self.remote)

    def _node(self, name: str) -> _ZarrNode | None:
        if name not in self._nodes:
            self._nodes[name] = self._group and self._node_at(self._group.folder / name)
        return self._nodes[name]

    def _node_at(self, folder: Location) -> _ZarrNode | None:
        for file, version in METADATA_FILES.items():
            if version == self._version and (found := self._documents.read(folder, file)):
                return _node_of(found, self._documents)
        return None

    def _read_array(self, name: str) -> StoredArray | None:
        node = self._top if name == self.only else self._node(name)
        if node is None or not node.is_array:
            return None
        title = str(node.folder)
        if self._version == 2:
            metadata = netcdf_c.as_meant(parse_v2(node.document, node.attrs))
        else:
            metadata = parse_v3(node.document, title)
        has_fill = node.document.get("fill_value") is not None and kind(metadata.dtype) in "iufc"
        return StoredArray(
            title,
            metadata.shape,
            metadata.dtype,
            partial(self._layout, node, metadata),
            metadata.dims,
            metadata.attrs,
            metadata.grid,
            fill=metadata.fill if has_fill else None,
            # Format 2 has no other place for xarray and netCDF-C to put a `_FillValue`.
            fill_is_missing=has_fill and self._version == 2 and metadata.dims is not None,
        )

    def _layout(self, node: _ZarrNode, metadata: ArrayMetadata) -> Layout:
        title = str(node.folder)
        pipeline = pipeline_for(metadata, title)
        chunk_bytes = prod(pipeline.chunk_shape) * pipeline.dtype.itemsize
        self.check_chunk(title, max(chunk_bytes, pipeline.sharding.index_bytes if pipeline.sharding else 0))
        store = ZarrChunks(
            node.folder,
            node.file,
            node.stamp,
            metadata.key_prefix,
            metadata.separator,
            pipeline.codecs,
            most_encoded(chunk_bytes),
            pipeline.sharding,
            self.append_only,
        )
        if metadata.dtype.hasobject:
            strings = _read_strings(
                replace(store, most_bytes=self.limits.max_chunk_bytes), metadata, pipeline
            )
            if self._strict and strings.absent:
                raise unreadable(f"{strings.absent[0]} is absent. Write it, or leave out `strict`.")
            return strings
        fill = np.array(metadata.fill, pipeline.dtype).tobytes()
        shape, dtype = metadata.shape, pipeline.dtype
        # Writers leave out a scalar that equals the fill value, such as a projection's 0.
        reports = bool(shape) or bool(metadata.fill != 0)
        # A member of an archive may be compressed once more, as a whole.
        slab_codec = None if pipeline.order or isinstance(node.folder, ArchiveMember) else pipeline.slab_codec
        return Chunked(
            store, shape, dtype, pipeline.chunk_shape, fill, pipeline.order, reports, self._strict, slab_codec
        )


def _read_strings(store: ZarrChunks, metadata: ArrayMetadata, pipeline: Pipeline) -> InMemory:
    """Strings of varying length fit no buffer. They are only ever labels, so they are read at once."""
    chunk_shape = pipeline.chunk_shape
    if max(prod(metadata.shape), prod(chunk_shape)) > _MOST_STRINGS:
        raise too_large(f"{store.folder} holds over {_MOST_STRINGS:,} strings. Number the labels instead.")
    ((codec, _),) = pipeline.codecs.items
    assert isinstance(codec, Transform) and isinstance(codec.decode, LibraryDecoder)
    strings = np.full(metadata.shape, metadata.fill, object)
    absent: list[str] = []
    with closing(store.open()) as finder:
        for index in product(*map(range, map(ceil_div, metadata.shape, chunk_shape))):
            if (extent := finder.find(index)) is not None:
                chunk = codec.decode.values(extent.file.view(extent.start, extent.length), store.most_bytes)
                place = (slice(i * size, (i + 1) * size) for i, size in zip(index, chunk_shape, strict=True))
                target = part_of(strings, place)
                target[...] = part_of(chunk, map(slice, target.shape))
            elif len(absent) < MOST_ABSENT_NAMED:
                absent.append(store.name(index))
    return InMemory(as_text_array(strings, str(store.folder)), tuple(absent))
