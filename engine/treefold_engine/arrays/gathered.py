"""Positions along one axis in any order, as a source."""

import math
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product, tee

import numpy as np

from treefold_engine.arrays.source import Block, Source, TakesSteps
from treefold_engine.chunking import AxisChunks, Box, Stretch, ceil_div, shape_of
from treefold_engine.dtypes import Array
from treefold_engine.inputs import ArrayInfo

_MOST_AT_ONCE = 2**21
"""Elements. What lies between the positions is read too, so a larger box is read chunk by chunk."""


@dataclass(frozen=True, eq=False)
class Gathered(TakesSteps):
    """Neighbours that share a stored chunk form a stretch, so no box needs two chunks along the axis."""

    source: Source
    """It takes steps."""
    axis: int
    positions: Array

    @cached_property
    def info(self) -> ArrayInfo:
        info = self.source.info
        shape, chunks = list(info.shape), list(info.chunks)
        shape[self.axis] = len(self.positions)
        chunks[self.axis] = _gathered_chunks(chunks[self.axis], self.positions)
        return replace(info, shape=tuple(shape), chunks=tuple(chunks), cursor_bytes=None)

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        asked, answered = tee((box, self._pieces(box)) for box in boxes)
        with closing(self.source.blocks(piece for _, pieces in asked for piece in pieces)) as blocks:
            for box, pieces in answered:
                picks = self._wanted(box) - pieces[0][self.axis].start
                values, absent = None, list[str]()
                for piece, block in zip(pieces, blocks, strict=False):
                    if values is None:
                        values = np.empty(shape_of(box), block.values.dtype)
                    values[self._place(piece, box)] = block.values.take(picks, self.axis)
                    absent += block.absent
                assert values is not None
                yield Block(values, block.decoding, tuple(absent))

    def _wanted(self, box: Box) -> Array:
        along = box[self.axis]
        return self.positions[along.start : along.stop : along.step]

    def in_source(self, box: Box) -> Box:
        """The least box that holds ours."""
        wanted = self._wanted(box)
        return (*box[: self.axis], range(int(wanted.min()), int(wanted.max()) + 1), *box[self.axis + 1 :])

    def _pieces(self, box: Box) -> list[Box]:
        cover = self.in_source(box)
        if math.prod(shape_of(cover)) <= _MOST_AT_ONCE:
            return [cover]
        return list(product(*map(_by_chunk, cover, self.source.info.chunks)))

    def _place(self, piece: Box, box: Box) -> tuple[slice, ...]:
        return tuple(
            slice(None) if axis == self.axis else slice(whole.index(part[0]), whole.index(part[-1]) + 1)
            for axis, (part, whole) in enumerate(zip(piece, box, strict=True))
        )


def _by_chunk(span: range, chunks: AxisChunks) -> list[range]:
    cuts = chunks.cut(range(span.start, span[-1] + 1), 1)
    ends = ((ceil_div(end - span.start, span.step) for end in (cut.start, cut.stop)) for cut in cuts)
    return [part for first, last in ends if (part := span[first:last])]


def _gathered_chunks(chunks: AxisChunks, positions: Array) -> AxisChunks:
    ascending, borders = np.unique(positions), []
    at = 0
    while at < len(ascending):
        borders.append(chunks.border(chunks.chunk_at(int(ascending[at])) + 1))
        at = int(ascending.searchsorted(borders[-1]))
    in_chunk = np.searchsorted(borders, positions, "right")
    starts = np.flatnonzero(np.diff(in_chunk, prepend=-1))
    lengths = np.diff(starts, append=len(positions)).tolist()
    stretches = {length: Stretch(range(length), chunks.stored) for length in set(lengths)}
    return AxisChunks(tuple(stretches[length] for length in lengths))
