"""Files joined along an axis, as one source."""

from bisect import bisect_right
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from treefold_engine.chunking import AxisChunks, Box
from treefold_engine.dtypes import DType
from treefold_engine.inputs import ArrayInfo
from treefold_workers.data.sources.protocol import Block, Source
from treefold_workers.data.sources.stored import TakesSteps


@dataclass(frozen=True, eq=False)
class Joined(TakesSteps):
    parts: tuple[Source, ...]
    """Each takes steps, and keeps its own decoding."""
    axis: int
    info: ArrayInfo

    @cached_property
    def _starts(self) -> list[int]:
        return self.info.chunks[self.axis].seams

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        for number, in_part in groupby(boxes, self._part_of):
            start = self._starts[number]
            with closing(self.parts[number].blocks(self._shifted(box, start) for box in in_part)) as blocks:
                for block in blocks:
                    yield block._replace(decoding=replace(block.decoding, dtype=self.info.dtype))

    def _part_of(self, box: Box) -> int:
        return bisect_right(self._starts, box[self.axis].start) - 1

    def _shifted(self, box: Box, start: int) -> Box:
        along = box[self.axis]
        moved = range(along.start - start, along.stop - start, along.step)
        return (*box[: self.axis], moved, *box[self.axis + 1 :])


def join(parts: list[Source], axis: int, dtype: DType) -> Source:
    infos = [part.info for part in parts]
    length = sum(info.shape[axis] for info in infos)
    chunks = [
        max(each, key=lambda c: c.stored) for each in zip(*(info.chunks for info in infos), strict=True)
    ]
    chunks[axis] = AxisChunks(tuple(info.chunks[axis].stretches[0] for info in infos))
    info = ArrayInfo(
        (*infos[0].shape[:axis], length, *infos[0].shape[axis + 1 :]),
        dtype,
        tuple(chunks),
        max(info.stored_itemsize for info in infos),
        max(info.chunk_bytes for info in infos),
        any(info.declares_missing for info in infos),
        any(info.skipna for info in infos),
    )
    return Joined(tuple(parts), axis, info)
