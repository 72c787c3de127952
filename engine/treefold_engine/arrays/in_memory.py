"""An array that is small enough to travel with each task, as a source."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treefold_engine.arrays.boxes import contiguous_chunks, slices_of
from treefold_engine.arrays.source import Block, Source, TakesSteps
from treefold_engine.chunking import AxisChunks, Box, part_of
from treefold_engine.dtypes import Array, native
from treefold_engine.inputs import ArrayInfo, Decoding


@dataclass(frozen=True, eq=False)
class MemorySource(TakesSteps):
    values: Array

    @cached_property
    def info(self) -> ArrayInfo:
        shape, dtype = self.values.shape, self.values.dtype
        widths = contiguous_chunks(shape, dtype.itemsize, range(len(shape)))
        return ArrayInfo(
            shape, native(dtype), tuple(map(AxisChunks.regular, shape, widths)), dtype.itemsize, 0
        )

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        for box in boxes:
            yield Block(part_of(self.values, slices_of(box)), Decoding(self.info.dtype))


def array_source(values: Array) -> Source:
    return MemorySource(np.asarray(values))
