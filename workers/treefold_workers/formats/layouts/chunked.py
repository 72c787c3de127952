"""Arrays that are stored as a regular grid of encoded chunks."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Protocol, TypeAlias, cast

import numpy as np

from treefold_engine.chunking import Box, part_of, shape_of
from treefold_engine.dtypes import U8, Array, DType
from treefold_engine.errors import unreadable
from treefold_engine.settings import MIB
from treefold_workers.formats.layouts.codecs import CorruptChunk
from treefold_workers.formats.layouts.cursors import SlabCodec
from treefold_workers.formats.layouts.extents import Extent, downloaded
from treefold_workers.formats.layouts.layout import FileOrigin, RawBlock, origin_of
from treefold_workers.formats.layouts.places import InFiles, Place, Recipe, side_by_side
from treefold_workers.formats.layouts.prefetch import look_ahead, prefetched, without_repeats
from treefold_workers.formats.layouts.slabs import SlabReader, cursors_in_use
from treefold_workers.memory import Buffer
from treefold_workers.storage import MemoryFile, RealPaths
from treefold_workers.storage.local_file import LocalFile

ChunkIndex: TypeAlias = tuple[int, ...]
"""A chunk's place in the grid."""

LEAST_NATIVE_BYTES = 2**17
"""Smaller chunks, such as those of coordinates, do not repay loading the native decoder."""


class ChunkFinder(Protocol):
    def find(self, index: ChunkIndex) -> Extent | None:
        """None if the chunk is absent. A local file stays open only until the next call."""

    def check_unchanged(self, surely: bool) -> None:
        """Raise if the array has changed. Unless `surely`, a costly check may be put off."""

    def close(self) -> None: ...


class GrowingFinder(ChunkFinder, Protocol):
    """That of a store which is `append_only`."""

    def note_unwritten(self, index: ChunkIndex) -> None:
        """Values may yet arrive in a chunk that has been found."""


class Placer(Protocol):
    """A finder for native code."""

    recipe: Recipe

    def places(self, indexes: list[ChunkIndex]) -> list[Place] | None:
        """None if one of the chunks must be read in Python."""

    def close(self) -> None: ...


class ChunkStore(Protocol):
    """The picklable half of a finder. It may have a `placer(paths, chunk_bytes)`, which may give None."""

    @property
    def remote(self) -> bool:
        """If so, chunks are found and fetched ahead, by several threads."""

    def open(self) -> ChunkFinder: ...

    def name(self, index: ChunkIndex) -> str: ...


@dataclass(frozen=True, eq=False)
class Chunked:
    store: ChunkStore
    shape: tuple[int, ...]
    dtype: DType
    chunk_shape: tuple[int, ...]
    fill: bytes
    """One stored value."""
    order: tuple[int, ...] | None = None
    """A chunk's axes from slowest to fastest, unless they are in C order."""
    reports_absent: bool = True
    strict: bool = False
    slab_codec: SlabCodec | None = None

    @property
    def cursor_bytes(self) -> int | None:
        """As in `ArrayInfo`."""
        return self.slab_codec.cursor_bytes(self.store.remote) if self.slab_codec else None

    @property
    def chunk_bytes(self) -> int:
        return prod(self.chunk_shape) * self.dtype.itemsize

    @property
    def origin(self) -> FileOrigin | None:
        origin = origin_of(self.store)
        return origin and FileOrigin(origin.files, (origin.place, self.fill))

    def read(self, boxes: Iterable[Box]) -> Generator[RawBlock, None, None]:
        with ExitStack() as stack:
            finder = stack.enter_context(closing(self.store.open()))
            reader: _BoxReader | SlabReader = _BoxReader(self, finder.find)
            if self.slab_codec and (cursors := cursors_in_use.get()):
                reader = SlabReader(self, finder, cursors)
            elif self.store.remote:
                boxes, ahead = look_ahead(boxes)
                indexes = without_repeats(index for box in ahead for index, _, _ in self.parts(box))
                finding = prefetched(lambda index: self._find(finder, index), indexes, self.chunk_bytes)
                found = stack.enter_context(closing(finding))
                extents = stack.enter_context(closing(downloaded(found, self.chunk_bytes)))
                reader = _BoxReader(self, lambda _: next(extents))
            previous = None
            for box in boxes:
                if box != previous:
                    try:
                        previous, stored = box, reader.read(box)
                    except Exception:
                        finder.check_unchanged(True)  # If it has, that is the better explanation.
                        raise
                    finder.check_unchanged(False)
                    if getattr(self.store, "append_only", False) and _has_room(stored[0], self.fill):
                        for index, _, _ in self.parts(box):
                            cast(GrowingFinder, finder).note_unwritten(index)
                yield stored
            finder.check_unchanged(True)

    def in_files(self, boxes: Iterable[Box], paths: RealPaths) -> Iterator[InFiles]:
        placer: Placer | None = getattr(self.store, "placer", lambda *_: None)(paths, self.chunk_bytes)
        if placer is None:
            return
        with closing(placer):
            for box in boxes:
                arrangement = side_by_side(box, self.chunk_shape, self.order)
                if not arrangement or not (places := placer.places(arrangement[0])):
                    return
                indexes, strides, offset = arrangement
                yield InFiles(places, placer.recipe, self.dtype, strides, offset, len(indexes) > 1)

    def parts(self, box: Box) -> Iterator[tuple[ChunkIndex, tuple[slice, ...], tuple[slice, ...]]]:
        """Each chunk that the box touches, the part of it that is wanted, and where that goes in the box."""
        if not box:
            return iter([((), (), ())])
        numbers, wanted, places = zip(*map(_cut, box, self.chunk_shape), strict=True)
        return zip(product(*numbers), product(*wanted), product(*places), strict=True)

    def check_length(self, extent: Extent, index: ChunkIndex) -> None:
        if extent.length > most_encoded(self.chunk_bytes):
            raise self.corrupt(index, f"it takes {extent.length:,} bytes to hold {self.chunk_bytes:,}")

    def absence(self, index: ChunkIndex) -> list[str]:
        """What is to be reported of a chunk that is not there."""
        if self.strict and self.reports_absent:
            name = self.store.name(index)
            raise unreadable(f"{name} is absent. Write it, or leave out `strict` to read the fill value.")
        return [self.store.name(index)] if self.reports_absent else []

    def corrupt(self, index: ChunkIndex, reason: object) -> Exception:
        return unreadable(f"{self.store.name(index)} is truncated or corrupt: {reason}. Write it again.")

    def _find(self, finder: ChunkFinder, index: ChunkIndex) -> Extent | None:
        extent = finder.find(index)
        if extent is not None:
            self.check_length(extent, index)
        return extent


def most_encoded(chunk_bytes: int) -> int:
    """No codec has reason to make a chunk larger than this; storing bytes as float64 comes nearest."""
    return 8 * chunk_bytes + MIB


def _has_room(values: Array, fill: bytes) -> bool:
    """Whether a whole slice along some axis is the fill value, as in an array made before its data."""
    bits = np.dtype(f"{'u' if len(fill) in (1, 2, 4, 8) else 'V'}{len(fill)}")
    values, unwritten = np.atleast_1d(values).view(bits), np.frombuffer(fill, bits)[0]
    for axis in range(values.ndim):
        slices = np.moveaxis(values, axis, 0)
        # Only a slice whose middle is unwritten is worth a look.
        middles = slices[(slice(None), *(length // 2 for length in slices.shape[1:]))]
        if any((slices[at] == unwritten).all() for at in np.flatnonzero(middles == unwritten)):
            return True
    return False


def _cut(positions: range, chunk: int) -> tuple[list[int], list[slice], list[slice]]:
    numbers, wanted, places = [], [], []
    done = 0
    count = len(positions)
    step = positions.step
    while done < count:
        number, first = divmod(positions[done], chunk)
        taken = min(count - done, (chunk - 1 - first) // step + 1)
        numbers.append(number)
        wanted.append(slice(first, first + (taken - 1) * step + 1, step))
        places.append(slice(done, done + taken))
        done += taken
    return numbers, wanted, places


class _BoxReader:
    """Puts boxes together from chunks. It finds each chunk in turn, but never the same twice in a row."""

    def __init__(self, layout: Chunked, find: Callable[[ChunkIndex], Extent | None]) -> None:
        self._layout = layout
        self._find = find
        self._size = layout.chunk_bytes
        self._fill = np.frombuffer(layout.fill, layout.dtype).reshape(())
        self._box = Buffer()
        self._chunk = Buffer()
        self._encoded = Buffer()
        self._between = Buffer()
        self._last_index: ChunkIndex | None = None
        self._last: Array | None = None
        self._absent: list[str] = []

    def read(self, box: Box) -> RawBlock:
        self._absent = []
        shape, chunk_shape = shape_of(box), self._layout.chunk_shape
        out = None
        for index, wanted, place in self._layout.parts(box):
            if out is None:
                if tuple(part.stop for part in place) == shape:
                    chunk = self._load(index, None)
                    if chunk is not None:
                        return part_of(chunk, wanted), ()
                out = self._arranged(self._box.take(prod(shape) * self._fill.itemsize), shape)
            target = part_of(out, place)
            chunk = self._load(index, target if target.shape == chunk_shape else None)
            if chunk is None:
                target[...] = self._fill
                self._absent += self._layout.absence(index)
            elif chunk is not target:
                target[...] = chunk[wanted]
        assert out is not None
        return out, tuple(self._absent)

    def _load(self, index: ChunkIndex, target: Array | None) -> Array | None:
        """The chunk's values, in `target` if it is laid out as a chunk is."""
        if index != self._last_index:
            self._last_index, self._last = index, None
            extent = self._find(index)
            if extent is not None:
                try:
                    self._last = self._decode(extent, index, target)
                except CorruptChunk as error:
                    raise self._layout.corrupt(index, error) from error
        return self._last

    def _decode(self, extent: Extent, index: ChunkIndex, target: Array | None) -> Array:
        layout = self._layout
        file, start, length, codecs = extent
        if not codecs.items and length != self._size:
            raise CorruptChunk(f"it has {length:,} bytes, not {self._size:,}")
        stored = target if target is None or layout.order is None else target.transpose(layout.order)
        if target is not None and stored is not None and stored.flags.c_contiguous:
            out = stored.ravel().view(U8)
        else:
            if not codecs.items and isinstance(file, MemoryFile):
                downloaded = self._arranged(file.view(start, length), layout.chunk_shape)
                if downloaded.flags.aligned:
                    return downloaded
            out = self._chunk.take(self._size)
            target = self._arranged(out, layout.chunk_shape)
        if not codecs.items:
            file.read_into(start, out)
        elif isinstance(file, MemoryFile):
            codecs.decode(file.view(start, length), out, self._between)
        elif not self._decode_natively(extent, out):
            layout.check_length(extent, index)
            encoded = self._encoded.take(length, slack=length // 4)
            file.read_into(start, encoded)
            codecs.decode(encoded, out, self._between)
        return target

    def _decode_natively(self, extent: Extent, out: Array) -> bool:
        file, start, length, codecs = extent
        recipe = codecs.recipe if self._size >= LEAST_NATIVE_BYTES else None
        if recipe is None or not isinstance(file, LocalFile):
            return False
        from treefold_workers.formats.native import decoding  # It loads LLVM.

        file.check_range(start, length)
        scratch = self._encoded.take(decoding.scratch_bytes(recipe, self._size))
        return decoding.decode(file.descriptor, start, length, recipe, out, scratch)

    def _arranged(self, memory: Array, shape: tuple[int, ...]) -> Array:
        order = self._layout.order
        if order is None:
            return np.ndarray(shape, self._layout.dtype, memory)
        stored: Array = np.ndarray([shape[axis] for axis in order], self._layout.dtype, memory)
        return stored.transpose([order.index(axis) for axis in range(len(order))])
