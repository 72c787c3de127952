"""Arrays that lie uncompressed in one file, a fixed number of bytes apart along each axis."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from treefold_engine.arrays.boxes import CONTIGUOUS_BYTES, contiguous_chunks
from treefold_engine.chunking import Box, part_of, shape_of
from treefold_engine.dtypes import Array, DType
from treefold_engine.settings import MIB
from treefold_workers.formats.layouts.layout import FileOrigin, RawBlock
from treefold_workers.formats.layouts.places import InFiles, Place, Recipe
from treefold_workers.formats.layouts.prefetch import look_ahead, prefetched
from treefold_workers.memory import Buffer
from treefold_workers.storage import File, Location, RealPaths, Stamp

_WIDEST_GAP = {False: MIB // 4, True: MIB}
"""Unwanted bytes that are quicker to read than to skip with another request, locally and remotely."""


def packed_strides(shape: tuple[int, ...], itemsize: int, fortran: bool = False) -> tuple[int, ...]:
    return tuple(
        itemsize * prod(shape[:axis] if fortran else shape[axis + 1 :]) for axis in range(len(shape))
    )


class _Piece(NamedTuple):
    """A part of a box that is read as one range of the file."""

    box: Box
    start: int
    length: int


@dataclass(frozen=True)
class Contiguous:
    location: Location
    stamp: Stamp
    offset: int
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    unwrap: Callable[[File], File] | None = None
    """Gives the file that the offset refers to, if that is a stream inside the stored one."""

    chunk_bytes = 0

    @property
    def origin(self) -> FileOrigin:
        return FileOrigin(
            ((self.location, self.stamp),), (self.offset, self.strides, self.dtype.str, self.unwrap)
        )

    @cached_property
    def _order(self) -> list[int]:
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return contiguous_chunks(self.shape, self.dtype.itemsize, self._order)

    @property
    def end(self) -> int:
        """The position after the last value."""
        whole = self._piece(tuple(map(range, self.shape)))
        return 0 if 0 in self.shape else whole.start + whole.length

    def read(self, boxes: Iterable[Box]) -> Generator[RawBlock, None, None]:
        with self.location.open(self.stamp) as stored:
            file = self.unwrap(stored) if self.unwrap else stored
            if not self.location.remote or self.unwrap:
                buffer = Buffer()  # The same for every block, so that it stays in the cache.
                yield from self._assemble(boxes, file, lambda piece: self._view(file, piece, buffer))
                return
            boxes, ahead = look_ahead(boxes)
            pieces = (piece for box in ahead for piece in self._pieces(box))
            with closing(prefetched(lambda p: self._view(file, p), pieces, CONTIGUOUS_BYTES)) as views:
                yield from self._assemble(boxes, file, lambda _: next(views))

    def in_files(self, boxes: Iterable[Box], paths: RealPaths) -> Iterator[InFiles]:
        itemsize = self.dtype.itemsize
        path = None if self.unwrap else paths.of_file(self.location)
        if path is None or any(stride % itemsize for stride in self.strides):
            return
        for box in boxes:
            _, start, length = piece = self._piece(box)
            if not self._is_dense(piece):
                return
            strides = tuple(
                n // itemsize * (len(span) > 1) for n, span in zip(self.strides, box, strict=True)
            )
            yield InFiles(
                [Place(path, start, length, length, self.stamp)], Recipe(), self.dtype, strides, 0, False
            )

    def _assemble(
        self, boxes: Iterable[Box], file: File, view: Callable[[_Piece], Array]
    ) -> Iterator[RawBlock]:
        buffer = Buffer()
        previous = None
        values: Array = np.empty(0)
        for box in boxes:
            if box != previous:
                previous, values = box, self._read_box(box, view, buffer)
            file.check_unchanged()
            yield values, ()
        file.check_unchanged()

    def _read_box(self, box: Box, view: Callable[[_Piece], Array], buffer: Buffer) -> Array:
        out = None
        for piece in self._pieces(box):
            values = view(piece)
            if piece.box == box and values.flags.aligned:
                return values
            if out is None:
                out = self._empty(shape_of(box), buffer)
            place = (slice(b.index(p[0]), b.index(p[-1]) + 1) for p, b in zip(piece.box, box, strict=True))
            part_of(out, place)[...] = values
        assert out is not None
        return out

    def _empty(self, shape: tuple[int, ...], buffer: Buffer) -> Array:
        fortran = self._order != sorted(self._order)
        memory = buffer.take(prod(shape) * self.dtype.itemsize)
        return np.ndarray(shape, self.dtype, memory, order="F" if fortran else "C")

    def _piece(self, box: Box) -> _Piece:
        start, length = self.offset, self.dtype.itemsize
        for axis, stride in zip(box, self.strides, strict=True):
            start += axis.start * stride
            length += (len(axis) - 1) * axis.step * stride
        return _Piece(box, start, length)

    def _is_dense(self, piece: _Piece) -> bool:
        return piece.length <= 1.25 * prod(shape_of(piece.box)) * self.dtype.itemsize

    def _pieces(self, box: Box) -> Iterator[_Piece]:
        """Cut the box so that reading it touches little more memory than it takes itself."""
        whole = self._piece(box)
        is_plain = not (self.location.remote or self.unwrap)
        axis = next((axis for axis in self._order if len(box[axis]) > 1), None)
        if axis is None or (is_plain and self._is_dense(whole)):
            yield whole
            return
        positions = box[axis]
        step = positions.step * self.strides[axis]
        row = whole.length - (len(positions) - 1) * step
        far_apart = (self.location.remote or not self.unwrap) and step - row > _WIDEST_GAP[
            self.location.remote
        ]
        rows = 1 if far_apart else max(1, (CONTIGUOUS_BYTES - row) // step + 1)
        for first in range(0, len(positions), rows):
            part = (*box[:axis], positions[first : first + rows], *box[axis + 1 :])
            yield from self._pieces(part) if rows == 1 else [self._piece(part)]

    def _view(self, file: File, piece: _Piece, buffer: Buffer | None = None) -> Array:
        if buffer is None or self.unwrap:
            content = file.view(piece.start, piece.length)
        else:
            content = buffer.take(piece.length)
            file.read_into(piece.start, content)
        strides = [s * a.step if len(a) > 1 else s for a, s in zip(piece.box, self.strides, strict=True)]
        return np.ndarray(shape_of(piece.box), self.dtype, content, strides=strides)
