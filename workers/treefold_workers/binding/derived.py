"""Arrays computed from labels, such as weights and group numbers."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from treefold_engine.chunking import Box
from treefold_engine.dtypes import Array, DType
from treefold_engine.inputs import ArrayInfo, Decoding
from treefold_workers.data.sources import array_source
from treefold_workers.data.sources.absences import collecting_absent
from treefold_workers.data.sources.labels import read_with_gaps
from treefold_workers.data.sources.protocol import Block, Source

MOST_IN_MEMORY = 2**21
"""A larger array is not sent to tasks: they compute the blocks that they need."""


@dataclass(frozen=True)
class Derived:
    """`function` of each label that is there, and `fill` for each that is missing."""

    labels: Source
    function: Callable[[Array], Array]
    dtype: DType
    fill: float

    @property
    def info(self) -> ArrayInfo:
        return replace(self.labels.info, dtype=self.dtype, declares_missing=False, skipna=False)

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        for box in boxes:
            with collecting_absent() as absent:
                values = self.read(box)
            yield Block(values, Decoding(self.dtype), tuple(absent))

    def read(self, box: Box | None = None) -> Array:
        labels, missing = read_with_gaps(self.labels, box)
        values = np.full(labels.shape, self.fill, self.dtype)
        values[~missing] = self.function(labels[~missing])
        return values

    def settled(self) -> tuple[Source, Array | None]:
        """The source for tasks to read, and its values if they are few enough to compute now."""
        if math.prod(self.info.shape) > MOST_IN_MEMORY:
            return self, None
        values = self.read()
        return array_source(values), values


def present_labels(source: Source) -> Iterator[Array]:
    """Every label that is not missing, in pieces of whole stored chunks."""
    info = source.info
    room, cuts = MOST_IN_MEMORY, []
    for chunks, length in reversed(list(zip(info.chunks, info.shape, strict=True))):
        if info.chunk_bytes:
            spans = list(chunks.cut(range(length), max(1, room // chunks.width)))
        else:
            spans = [range(start, min(length, start + room)) for start in range(0, length, room)]
        room = max(1, room // max(map(len, spans), default=1))
        cuts.append(spans)
    for box in product(*reversed(cuts)):
        labels, missing = read_with_gaps(source, box)
        yield labels[~missing]
