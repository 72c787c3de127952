"""Files joined along an axis, as one source."""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from math import prod

import numpy as np

from treefold_engine.arrays.source import Block, Source, TakesSteps
from treefold_engine.chunking import AxisChunks, Box, shape_of
from treefold_engine.dtypes import DType
from treefold_engine.inputs import ArrayInfo
from treefold_workers.formats.layouts.layout import InMemory, in_memory
from treefold_workers.formats.layouts.places import InFiles, stacked
from treefold_workers.formats.layouts.prefetch import AHEAD_BYTES, prefetched
from treefold_workers.sources.in_files import source_in_files
from treefold_workers.sources.stored import ArraySource
from treefold_workers.storage import RealPaths

_MOST_AT_ONCE = AHEAD_BYTES // 2


@dataclass(frozen=True, eq=False)
class Joined(TakesSteps):
    parts: tuple[Source, ...]
    """Each takes steps, and keeps its own decoding."""
    axis: int
    info: ArrayInfo
    remote: bool = False
    """If so, each file's first answer is slow to come, and several files are read at once."""

    @cached_property
    def _starts(self) -> list[int]:
        return self.info.chunks[self.axis].seams

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        if not self.remote:
            for number, in_part in groupby(boxes, self._part_of):
                yield from self._read(number, in_part)
            return
        visits = (list(in_part) for _, in_part in groupby(boxes, self._part_of))
        with closing(prefetched(self._begin, visits, self._bytes_ahead)) as begun:
            for blocks in begun:
                yield from blocks

    def in_files(self, boxes: Iterable[Box], paths: RealPaths) -> Iterator[InFiles]:
        """Here a box may lie in several files."""
        axis, starts = self.axis, self._starts
        for box in boxes:
            span, pieces, lengths = box[axis], list[InFiles](), list[int]()
            for number in range(self._part_of(box), bisect_left(starts, span.stop)):
                start, stop = starts[number], starts[number + 1]
                if within := range(max(span.start, start) - start, min(span.stop, stop) - start):
                    part = (*box[:axis], within, *box[axis + 1 :])
                    pieces += source_in_files(self.parts[number], (part,), paths)
                    lengths.append(len(within))
            whole = stacked(pieces, lengths, axis, shape_of(box)) if len(pieces) == len(lengths) else None
            if whole is None or whole.decoding is None:
                return
            yield whole._replace(decoding=replace(whole.decoding, dtype=self.info.dtype))

    def _read(self, number: int, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        start = self._starts[number]
        with closing(self.parts[number].blocks(self._shifted(box, start) for box in boxes)) as blocks:
            for block in blocks:
                yield block._replace(decoding=replace(block.decoding, dtype=self.info.dtype))

    def _begin(self, boxes: list[Box]) -> Iterable[Block]:
        """A little of a file is read at once. More is left to its turn, when it has time to read ahead."""
        blocks = self._read(self._part_of(boxes[0]), boxes)
        if self._bytes_ahead(boxes) >= _MOST_AT_ONCE:
            return blocks
        return [block._replace(values=block.values.copy("K")) for block in blocks]

    def _bytes_ahead(self, boxes: list[Box]) -> int:
        sizes = (prod(shape_of(box)) * self.info.stored_itemsize for box in boxes)
        return min(_MOST_AT_ONCE, sum(max(size, self.info.chunk_bytes) for size in sizes))

    def in_part(self, box: Box) -> tuple[Source, Box]:
        """The file that a box lies in, and the box there."""
        number = self._part_of(box)
        return self.parts[number], self._shifted(box, self._starts[number])

    def _part_of(self, box: Box) -> int:
        return bisect_right(self._starts, box[self.axis].start) - 1

    def _shifted(self, box: Box, start: int) -> Box:
        along = box[self.axis]
        moved = range(along.start - start, along.stop - start, along.step)
        return (*box[: self.axis], moved, *box[self.axis + 1 :])


def held_together(parts: list[Source], axis: int) -> Source | None:
    """Labels that are in memory already, as one array. Only the first file's may still have to be read."""
    first, *others = parts
    if not isinstance(first, ArraySource) or not all(first.info.shape):
        return None
    pieces = []
    for other in others:
        if not (isinstance(other, ArraySource) and isinstance(other.layout, InMemory)):
            return None
        decodes_alike = (other.decoding, other.seen_as) == (first.decoding, first.seen_as)
        if not decodes_alike or other.layout.dtype != first.layout.dtype:
            return None
        pieces.append(other.layout.values)
    own = in_memory(first.layout)
    return replace(first, layout=replace(own, values=np.concatenate([own.values, *pieces], axis)))


def _across(chunks: tuple[AxisChunks, ...]) -> AxisChunks:
    """The longest chunks. Parts that are joined files themselves each bring their seams."""
    longest = max(chunks, key=lambda each: each.stored)
    seams = {seam for each in chunks if len(each.stretches) > 1 for seam in each.seams}
    if not seams or seams <= set(longest.seams):
        return longest
    spans = (longest.selected(range(*ends)) for ends in pairwise(sorted(seams)))
    return AxisChunks(tuple(stretch for span in spans for stretch in span.stretches))


def join(parts: list[Source], axis: int, dtype: DType, remote: bool = False) -> Source:
    infos = [part.info for part in parts]
    length = sum(info.shape[axis] for info in infos)
    chunks = [_across(each) for each in zip(*(info.chunks for info in infos), strict=True)]
    chunks[axis] = AxisChunks(tuple(info.chunks[axis].stretches[0] for info in infos))
    are_coded_alike = len({(info.cursor_bytes, info.chunk_bytes) for info in infos}) == 1
    info = ArrayInfo(
        (*infos[0].shape[:axis], length, *infos[0].shape[axis + 1 :]),
        dtype,
        tuple(chunks),
        max(info.stored_itemsize for info in infos),
        max(info.chunk_bytes for info in infos),
        any(info.declares_missing for info in infos),
        any(info.skipna for info in infos),
        any(info.has_blanks for info in infos),
        infos[0].cursor_bytes if are_coded_alike else None,
    )
    return Joined(tuple(parts), axis, info, remote)
