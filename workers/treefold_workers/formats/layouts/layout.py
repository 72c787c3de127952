"""What every layout offers."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from treefold_engine.arrays.boxes import contiguous_chunks, slices_of
from treefold_engine.chunking import Box, box_of, part_of
from treefold_engine.dtypes import Array, DType
from treefold_workers.storage import Location, Stamp

RawBlock: TypeAlias = tuple[Array, tuple[str, ...]]
"""A box's values as they are stored, and the names of the chunks that were absent."""


class FileOrigin(NamedTuple):
    """What decides a layout's values."""

    files: tuple[tuple[Location, Stamp], ...]
    """It reads no others, and no other versions."""
    place: Any
    """Plain values that tell it from the other arrays in those files."""


def origin_of(holder: object) -> FileOrigin | None:
    """Of a layout or a store of chunks."""
    return getattr(holder, "origin", None)


class Layout(Protocol):
    """Small and picklable: it holds no open file. Saved states are only used again if it has an `origin`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> DType: ...

    @property
    def chunk_shape(self) -> tuple[int, ...]: ...

    @property
    def chunk_bytes(self) -> int:
        """As in `ArrayInfo`."""

    def read(self, boxes: Iterable[Box]) -> Generator[RawBlock, None, None]:
        """As `Source.blocks`, but a box's ranges may have any positive step."""


@dataclass(frozen=True, eq=False)
class InMemory:
    values: Array
    absent: tuple[str, ...] = ()
    """The chunks that were not there when the values were read."""
    chunk_bytes = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return contiguous_chunks(self.shape, self.dtype.itemsize, range(self.values.ndim))

    def read(self, boxes: Iterable[Box]) -> Generator[RawBlock, None, None]:
        for box in boxes:
            yield part_of(self.values, slices_of(box)), self.absent


def in_memory(layout: Layout) -> InMemory:
    """A copy of all its values, of which there is at least one."""
    (whole,) = (
        InMemory(np.array(values, order="C"), absent)
        for values, absent in layout.read([box_of(layout.shape)])
    )
    return whole
