"""Finding a Zarr array's chunks, under their own keys or inside shards."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from math import prod
from typing import TypeVar

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.errors import unreadable
from treefold_engine.settings import MIB
from treefold_workers.formats.layouts.chunked import ChunkFinder, ChunkIndex
from treefold_workers.formats.layouts.codecs import Codecs, CorruptChunk
from treefold_workers.formats.layouts.extents import Extent
from treefold_workers.formats.layouts.places import Place, Recipe
from treefold_workers.formats.layouts.slabs import cursors_in_use
from treefold_workers.formats.zarr.pipeline import Sharding
from treefold_workers.memory import Buffer
from treefold_workers.open_files import most_kept
from treefold_workers.storage import File, Location, RealPaths, Stamp
from treefold_workers.storage.archives import ArchiveMember
from treefold_workers.storage.file_log import stamps_seen_in
from treefold_workers.storage.files import changed
from treefold_workers.storage.location import Denied

_SECONDS_BETWEEN_CHECKS = {False: 0.01, True: 2.0}
"""How often the metadata is looked at during a read, locally and remotely."""
_ABSENT = 2**64 - 1
_OPEN_SHARDS = 16
_INDEX_BYTES = 32 * MIB

T = TypeVar("T")


@dataclass(frozen=True)
class ZarrChunks:
    folder: Location
    metadata_file: str
    stamp: Stamp
    """The metadata's, which is written anew whenever the array is replaced or resized."""
    key_prefix: tuple[str, ...]
    separator: str
    codecs: Codecs
    most_bytes: int
    sharding: Sharding | None
    append_only: bool = False

    @property
    def remote(self) -> bool:
        return self.folder.remote

    @property
    def is_in_closed_archive(self) -> bool:
        """If so, the archive's version vouches for every chunk."""
        return isinstance(self.folder, ArchiveMember) and self.folder.archive.is_closed

    def open(self) -> ChunkFinder:
        return _KeyFinder(self) if self.sharding is None else _ShardFinder(self, self.sharding)

    def placer(self, paths: RealPaths, chunk_bytes: int) -> _ZarrPlacer | None:
        """That a store only grows is checked in Python, which sees the values."""
        recipe, folder = self.codecs.recipe, None if self.append_only else paths.of_tree(self.folder)
        return None if recipe is None or folder is None else _ZarrPlacer(self, recipe, folder, chunk_bytes)

    def key(self, index: ChunkIndex) -> str:
        return self.separator.join((*self.key_prefix, *map(str, index))) or "0"

    def location(self, index: ChunkIndex) -> Location:
        return self.folder.child(self.key(index))

    def name(self, index: ChunkIndex) -> str:
        if self.sharding is None:
            return str(self.location(index))
        shard, inner = _in_shard(index, self.sharding)
        return f"{self.location(shard)}{list(inner)}"


def _in_shard(index: ChunkIndex, sharding: Sharding) -> tuple[ChunkIndex, ChunkIndex]:
    counts = sharding.chunks
    return tuple(map(int.__floordiv__, index, counts)), tuple(map(int.__mod__, index, counts))


def _unless_denied(request: Callable[[], T]) -> T:
    """Some servers deny a chunk that they lack. Nothing tells it from one that they keep from us."""
    try:
        return request()
    except Denied as refusal:
        advice = "If the server says so of chunks that it lacks, copy the store, or have it answer 404."
        raise Denied(refusal.code, f"{refusal.detail} {advice}") from None


class _ZarrPlacer:
    def __init__(self, store: ZarrChunks, recipe: Recipe, folder: str, size: int) -> None:
        self.recipe, self._store, self._folder, self._size = recipe, store, folder, size
        self._seen = stamps_seen_in(store.folder)
        self._shards = None if store.sharding is None else _ShardFinder(store, store.sharding)
        self._metadata = Place(f"{folder}/{store.metadata_file}", 0, 0, 0, store.stamp)

    def places(self, indexes: list[ChunkIndex]) -> list[Place] | None:
        """The metadata comes last, to show that the array was not replaced meanwhile."""
        folder, size, seen, sharding = self._folder, self._size, self._seen, self._store.sharding
        if self._shards is None or sharding is None:
            keys = map(self._store.key, indexes)
            return [
                *[Place(f"{folder}/{key}", 0, -1, size, None, (seen, key)) for key in keys],
                self._metadata,
            ]
        places = []
        for index in indexes:
            if (extent := self._shards.find(index)) is None:
                return None
            file, start, length, _ = extent
            if start + length > file.size:
                return None
            key = self._store.key(_in_shard(index, sharding)[0])
            places.append(Place(f"{folder}/{key}", start, length, size, file.stamp))
        return [*places, self._metadata]

    def close(self) -> None:
        if self._shards:
            self._shards.close()


def _opened_for_ranges(location: Location) -> File | None:
    if not location.remote:
        return location.fetch()
    stamp = _unless_denied(location.stamp)
    return None if stamp is None else location.open(stamp)


class _ZarrFinder:
    def __init__(self, store: ZarrChunks) -> None:
        self._store = store
        self._next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS[True] if store.remote else 0.0
        self._seen = {} if store.is_in_closed_archive else stamps_seen_in(store.folder)
        self._trusted: dict[str, Stamp] = {}
        """The files of a store that only grows. Their versions are not noted, unless they have room left."""

    def _note(self, key: str, file: File | None) -> None:
        if file is not None and self._store.append_only:
            self._trusted.setdefault(key, file.stamp)
        else:
            self._seen.setdefault(key, None if file is None else file.stamp)

    def note_unwritten(self, index: ChunkIndex) -> None:
        sharding = self._store.sharding
        key = self._store.key(index if sharding is None else _in_shard(index, sharding)[0])
        if key in self._trusted:
            self._seen.setdefault(key, self._trusted[key])

    def check_unchanged(self, surely: bool) -> None:
        store, now = self._store, time.monotonic()
        if surely or now >= self._next_check:
            self._next_check = now + _SECONDS_BETWEEN_CHECKS[store.remote]
            if store.folder.child(store.metadata_file).stamp() != store.stamp:
                raise changed(store.folder)


class _KeyFinder(_ZarrFinder):
    _file: File | None = None

    def find(self, index: ChunkIndex) -> Extent | None:
        store = self._store
        self.close()
        key = store.key(index)
        location = store.folder.child(key)
        if cursors_in_use.get():
            file = _opened_for_ranges(location)
        else:
            file = _unless_denied(lambda: location.fetch(store.most_bytes if store.remote else None))
        self._note(key, file)
        if file is None:
            return None
        if not store.remote:
            self._file = file
        return Extent(file, 0, file.size, store.codecs)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


class _ShardFinder(_ZarrFinder):
    def __init__(self, store: ZarrChunks, sharding: Sharding) -> None:
        super().__init__(store)
        self._sharding = sharding
        self._most = max(2, min(_OPEN_SHARDS, most_kept(), _INDEX_BYTES // sharding.index_bytes))
        self._shards: dict[ChunkIndex, Future[tuple[File, Array] | None]] = {}
        self._lock = threading.Lock()

    def find(self, index: ChunkIndex) -> Extent | None:
        shard, inner = _in_shard(index, self._sharding)
        opened = self._opened(shard)
        if opened is None:
            return None
        file, table = opened
        start, length = table[inner].tolist()
        if start == length == _ABSENT:
            self.note_unwritten(index)
            return None
        return Extent(file, start, length, self._store.codecs)

    def _opened(self, shard: ChunkIndex) -> tuple[File, Array] | None:
        """Threads that want the same shard wait for the first to read its index."""
        with self._lock:
            future = self._shards.get(shard)
            if is_first := future is None:
                if len(self._shards) >= self._most:
                    self._forget(next(iter(self._shards)))
                future = self._shards[shard] = Future()
        assert future is not None
        if is_first:
            try:
                future.set_result(self._read_index(self._store.key(shard)))
            except BaseException as error:
                future.set_exception(error)
        return future.result()

    def _read_index(self, key: str) -> tuple[File, Array] | None:
        location = self._store.folder.child(key)
        file = _opened_for_ranges(location)
        self._note(key, file)
        if file is None:
            return None
        sharding = self._sharding
        size, table = sharding.index_bytes, np.empty(16 * prod(sharding.chunks), U8)
        try:
            encoded = file.view(max(0, file.size - size) if sharding.index_at_end else 0, size)
            sharding.index_codecs.decode(encoded, table, Buffer())
        except BaseException as error:
            file.close()
            if isinstance(error, CorruptChunk):
                raise unreadable(f"The index of {location} is truncated or corrupt: {error}.") from error
            raise
        return file, table.view(sharding.index_dtype).reshape(*sharding.chunks, 2)

    def _forget(self, shard: ChunkIndex) -> None:
        future = self._shards.pop(shard)
        if future.done() and future.exception() is None and (opened := future.result()):
            opened[0].close()

    def close(self) -> None:
        with self._lock:
            for shard in list(self._shards):
                self._forget(shard)
