"""Reading boxes of large chunks by decoding no more of each than it takes."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import closing
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from treefold_engine.arrays.source import Block, Source
from treefold_engine.chunking import Box, part_of, shape_of
from treefold_engine.dtypes import U8, Array
from treefold_engine.inputs import ArrayInfo
from treefold_engine.settings import MIB
from treefold_workers.formats.layouts.codecs import CorruptChunk
from treefold_workers.formats.layouts.cursors import Cursor
from treefold_workers.formats.layouts.layout import RawBlock
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.memory import Buffer
from treefold_workers.storage.files import changed

if TYPE_CHECKING:
    from treefold_workers.formats.layouts.chunked import Chunked, ChunkFinder, ChunkIndex

_MOST_AT_ONCE = 4 * MIB
"""Of decoded bytes, where some between them are not wanted."""


@dataclass
class Cursors:
    """Those that a task keeps from one slab to the next, as far as they fit in `room` bytes."""

    room: int = 0
    kept: dict[tuple[Chunked, ChunkIndex], Cursor] = field(default_factory=dict)

    def finish(self) -> None:
        for layout, index in [key for key, cursor in self.kept.items() if cursor.is_under_way]:
            with closing(layout.store.open()) as finder:
                SlabReader(layout, finder, self).finish(index)


cursors_in_use: ContextVar[Cursors | None] = ContextVar("cursors", default=None)


@dataclass(frozen=True)
class InSlabs:
    """A source whose layouts read slabs, however many views and joins lie between."""

    source: Source
    info: ArrayInfo
    cursors: Cursors

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        context = copy_context()
        context.run(cursors_in_use.set, self.cursors)
        with closing(self.source.blocks(boxes)) as blocks:
            while (block := context.run(next, blocks, None)) is not None:
                yield block


class SlabReader:
    def __init__(self, layout: Chunked, finder: ChunkFinder, cursors: Cursors) -> None:
        self._layout, self._finder, self._cursors = layout, finder, cursors
        self._box = Buffer()

    def read(self, box: Box) -> RawBlock:
        layout, shape = self._layout, shape_of(box)
        out = np.ndarray(shape, layout.dtype, self._box.take(prod(shape) * layout.dtype.itemsize))

        def is_absent(part: tuple[ChunkIndex, tuple[slice, ...], tuple[slice, ...]]) -> bool:
            index, wanted, place = part
            try:
                return not self._fill(index, wanted, part_of(out, place))
            except CorruptChunk as error:
                raise layout.corrupt(index, error) from error

        parts = list(layout.parts(box))
        absences = zip(parts, side_by_side(is_absent, parts, layout.store.remote, _MOST_AT_ONCE), strict=True)
        return out, tuple(
            name for (index, *_), absent in absences if absent for name in layout.absence(index)
        )

    def finish(self, index: ChunkIndex) -> None:
        try:
            if cursor := self._cursor(index):
                cursor.finish()
        except CorruptChunk as error:
            raise self._layout.corrupt(index, error) from error

    def _fill(self, index: ChunkIndex, wanted: tuple[slice, ...], target: Array) -> bool:
        """False if the chunk is absent."""
        layout, cursors = self._layout, self._cursors
        cursor = self._cursor(index)
        if cursor is None:
            target[...] = np.frombuffer(layout.fill, layout.dtype).reshape(())
            return False
        sizes = [prod(layout.chunk_shape[axis + 1 :]) * target.itemsize for axis in range(target.ndim)]
        start = sum(part.start * size for part, size in zip(wanted, sizes, strict=True))
        with cursor.lock:
            _copy(cursor, start, [part.step * size for part, size in zip(wanted, sizes, strict=True)], target)
        if (layout, index) not in cursors.kept and 0 < cursor.memory <= cursors.room:
            cursors.room -= cursor.memory
            cursors.kept[layout, index] = cursor
        return True

    def _cursor(self, index: ChunkIndex) -> Cursor | None:
        layout = self._layout
        assert layout.slab_codec
        cursor = self._cursors.kept.get((layout, index))
        if cursor and layout.store.remote:  # Each of its requests names the version.
            return cursor
        extent = self._finder.find(index)
        if cursor is None:
            return extent and layout.slab_codec.cursor(extent, layout.chunk_bytes, layout.store.remote)
        if extent is None or extent.file.stamp != cursor.extent.file.stamp:
            raise changed(layout.store.name(index))
        cursor.extent = extent
        return cursor


def _copy(cursor: Cursor, start: int, strides: list[int], target: Array) -> None:
    """Fill `target` with the values that lie at these strides from `start`, in the order that they lie."""
    length = target.itemsize + sum((n - 1) * stride for n, stride in zip(target.shape, strides, strict=True))
    if length == target.nbytes and target.flags.c_contiguous:
        cursor.read_into(start, target.reshape(-1).view(U8))
    elif length <= _MOST_AT_ONCE:
        decoded = Buffer().take(length)
        cursor.read_into(start, decoded)
        target[...] = np.ndarray(target.shape, target.dtype, decoded, strides=strides)
    else:
        axis = next(axis for axis, n in enumerate(target.shape) if n > 1)
        middle = target.shape[axis] // 2
        for offset, half in zip((0, middle), np.split(target, [middle], axis), strict=True):
            _copy(cursor, start + offset * strides[axis], strides, half)
