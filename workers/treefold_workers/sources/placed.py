"""Files at their places in a larger array, which is missing wherever none lies."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from treefold_engine.arrays.source import Block, Source, TakesSteps
from treefold_engine.chunking import AxisChunks, Box, ceil_div, shape_of
from treefold_engine.decoding import decode_array, with_gaps
from treefold_engine.dtypes import Array, DType, has_nan
from treefold_engine.inputs import ArrayInfo

_BOXES_AT_ONCE = 64
_FILES_AT_ONCE = 16
"""Each stays open from its first box to its last."""
_CHUNKS_IN_A_WIDTH = 4
"""A file's chunks need not line up with the whole's, and one on a border is decoded for both sides."""
_LEAST_IN_A_CHUNK, _MOST_IN_A_CHUNK = 2**20, 2**22


class Share(NamedTuple):
    """A file's part of a box."""

    number: int
    box: Box
    """In the file."""
    place: tuple[slice, ...]
    """In the box."""


@dataclass(frozen=True, eq=False)
class Placed(TakesSteps):
    """Where files overlap, the first valid value counts. With no files it is a gap in a join."""

    parts: tuple[Source, ...]
    """Each takes steps."""
    starts: Array
    """A row for each part, with its first position along each axis."""
    info: ArrayInfo

    @cached_property
    def _stops(self) -> Array:
        return self.starts + np.array([part.info.shape for part in self.parts], int).reshape(
            self.starts.shape
        )

    def shares(self, box: Box) -> list[Share]:
        firsts, lasts = [span[0] for span in box], [span[-1] for span in box]
        shares = []
        for number in np.flatnonzero(((self.starts <= lasts) & (self._stops > firsts)).all(1)).tolist():
            own, place = [], []
            for span, start, stop in zip(box, self.starts[number].tolist(), self._stops[number], strict=True):
                first, last = (max(0, ceil_div(end - span.start, span.step)) for end in (start, int(stop)))
                if inside := span[first:last]:
                    own.append(range(inside[0] - start, inside[-1] - start + 1, inside.step))
                    place.append(slice(first, first + len(inside)))
            if len(own) == len(box):
                shares.append(Share(number, tuple(own), tuple(place)))
        return shares

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        for batch in self._batches(boxes):
            wanted = defaultdict(list)
            for _, shares in batch:
                for share in shares:
                    wanted[share.number].append(share.box)
            with ExitStack() as stack:
                readers = {
                    number: stack.enter_context(closing(_read(self.parts[number], own)))
                    for number, own in wanted.items()
                }
                for box, shares in batch:
                    pieces = ((share.place, next(readers[share.number])) for share in shares)
                    yield _assembled(shape_of(box), self.info.dtype, pieces, len(shares))

    def _batches(self, boxes: Iterable[Box]) -> Iterator[list[tuple[Box, list[Share]]]]:
        """A file that is asked for several boxes at once is opened once, and can read ahead."""
        batch: list[tuple[Box, list[Share]]] = []
        files: set[int] = set()
        for box in boxes:
            shares = self.shares(box)
            own = {share.number for share in shares}
            if batch and (len(batch) == _BOXES_AT_ONCE or len(files | own) > _FILES_AT_ONCE):
                yield batch
                batch, files = [], set()
            batch.append((box, shares))
            files |= own
        yield batch


def _read(part: Source, boxes: list[Box]) -> Generator[Block, None, None]:
    """The file is closed before its last block is used. A reader checks then that it has not changed."""
    with closing(part.blocks(boxes)) as blocks:
        for _ in boxes[1:]:
            yield next(blocks)
        (last,) = [block._replace(values=block.values.copy("K")) for block in blocks]
    yield last


def _assembled(
    shape: tuple[int, ...], dtype: DType, pieces: Iterable[tuple[tuple[slice, ...], Block]], count: int
) -> Block:
    if not count:
        blank, decoding = with_gaps(np.zeros((), dtype), np.ones((), bool))
        return Block(np.broadcast_to(blank, shape), decoding)
    values, gaps, absent = np.zeros(shape, dtype), np.ones(shape, bool), list[str]()
    for place, block in pieces:
        if count == 1 and (block.values.shape == shape or block.decoding.missing):
            return _padded(block._replace(decoding=replace(block.decoding, dtype=dtype)), place, shape)
        own, missing = decode_array(block.values, block.decoding)
        counts = gaps[place] & ~(missing | np.isnan(own) if has_nan(own.dtype) else missing)
        np.copyto(values[place], own, where=counts)
        gaps[place] &= ~counts
        absent += block.absent
    return Block(*with_gaps(values, gaps), tuple(absent))


def _padded(block: Block, place: tuple[slice, ...], shape: tuple[int, ...]) -> Block:
    if block.values.shape == shape:
        return block
    values = np.full(shape, block.decoding.missing[0], block.values.dtype)
    values[place] = block.values
    return block._replace(values=values)


def blank(like: ArrayInfo, axis: int, length: int) -> Source:
    shape, chunks = list(like.shape), list(like.chunks)
    shape[axis], chunks[axis] = length, AxisChunks.regular(length, like.chunks[axis].stored)
    info = replace(
        like, shape=tuple(shape), chunks=tuple(chunks), declares_missing=True, skipna=True, has_blanks=True
    )
    return Placed((), np.empty((0, len(shape)), int), info)


def place(parts: Sequence[Source], starts: Array, shape: tuple[int, ...], dtype: DType) -> Source:
    infos = [part.info for part in parts]
    itemsize = max(dtype.itemsize, *(info.stored_itemsize for info in infos))
    stored = [max(info.chunks[axis].stored for info in infos) for axis in range(len(shape))]
    widths = _widths(stored, shape)
    chunk_bytes = max(prod(widths) * itemsize, *(info.chunk_bytes for info in infos))
    chunks = tuple(map(AxisChunks.regular, shape, widths))
    return Placed(
        tuple(parts),
        starts,
        ArrayInfo(
            shape, dtype, chunks, itemsize, chunk_bytes, declares_missing=True, skipna=True, has_blanks=True
        ),
    )


def _widths(stored: list[int], shape: tuple[int, ...]) -> list[int]:
    """Of the whole's chunks."""
    widths = list(stored)
    while axes := [axis for axis, length in enumerate(shape) if widths[axis] < length]:
        narrow = [axis for axis in axes if widths[axis] < _CHUNKS_IN_A_WIDTH * stored[axis]]
        size = prod(map(min, widths, shape))
        if 2 * size > _MOST_IN_A_CHUNK or (size >= _LEAST_IN_A_CHUNK and not narrow):
            break
        widths[min(narrow or axes, key=widths.__getitem__)] *= 2
    return list(map(min, widths, shape))
