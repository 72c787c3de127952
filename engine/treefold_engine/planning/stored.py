"""The arrays that a pass reads: the job's sources, and what earlier passes left in scratch storage."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from treefold_engine.chunking import AxisChunks, Box, Stretch
from treefold_engine.inputs import ArrayInfo
from treefold_engine.logical.nodes import Node, Shape
from treefold_engine.logical.regions import Need, joined, runs


@dataclass(frozen=True)
class Scratch:
    """An array in scratch storage: a file for each `piece`, which holds uncompressed chunks."""

    number: int
    shape: Shape
    piece: Shape
    chunk: Shape

    def info(self, node: Node, itemsize: int) -> ArrayInfo:
        chunks = []
        for length, piece, chunk in zip(self.shape, self.piece, self.chunk, strict=True):
            whole, rest = divmod(length, piece)
            files = [Stretch(range(piece), chunk)] * whole + [Stretch(range(rest), chunk)] * bool(
                rest or not whole
            )
            chunks.append(AxisChunks(tuple(files)))
        return ArrayInfo(self.shape, node.dtype, tuple(chunks), itemsize, math.prod(self.chunk) * itemsize)


class StoredNode(NamedTuple):
    name: str
    info: ArrayInfo
    place: int | Scratch
    """A source's number, or where it lies in scratch storage."""
    is_staged: bool = False
    """It is cut to suit the pass, so it does not decide how the pass is cut."""
    is_in_slabs: bool = False
    """Its `info` gives slabs for chunks."""

    def staged(self, info: ArrayInfo, place: Scratch) -> StoredNode:
        return StoredNode(f"{self.name}, staged", info, place, is_staged=True)

    def read_like(self, other: StoredNode) -> StoredNode:
        return other._replace(name=self.name, place=self.place)

    def uncut(self) -> StoredNode:
        """The same array, as if any box could be read without reading more."""
        return self._replace(info=replace(self.info, chunk_bytes=0), is_staged=True)


StoredNodes: TypeAlias = Mapping[Node, StoredNode]
Runs: TypeAlias = list[list[range]]
"""Spans along each axis, which stand for every box that has one from each."""


def runs_of(needs: Sequence[Need], info: ArrayInfo) -> Runs:
    return [
        joined([span for need in needs for span in runs(need[axis], chunks.width)])
        for axis, chunks in enumerate(info.chunks)
    ]


def hull_of(spans: Runs) -> Box:
    """The least box that holds them."""
    return tuple(range(along[0].start, along[-1].stop) if along else range(0) for along in spans)


def bytes_in(spans: Runs, info: ArrayInfo) -> int:
    return info.stored_itemsize * math.prod(sum(map(len, along)) for along in spans)


def bytes_decoded(spans: Runs, info: ArrayInfo) -> int:
    """If each chunk is decoded once."""
    if not info.chunk_bytes:
        return bytes_in(spans, info)
    return info.chunk_bytes * math.prod(map(_chunks_touched, spans, info.chunks))


def bytes_held(spans: Runs, info: ArrayInfo) -> int:
    """The bytes of the chunks that the spans touch, as far as those are selected."""
    sides = (
        _chunks_touched(along, chunks) * chunks.width
        for along, chunks in zip(spans, info.chunks, strict=True)
    )
    return info.stored_itemsize * math.prod(sides)


def _chunks_touched(spans: list[range], chunks: AxisChunks) -> int:
    if chunks.width == 1:
        return sum(map(len, spans))
    count, last = 0, -1
    for span in spans:
        first = max(last + 1, chunks.chunk_at(span.start))
        last = chunks.chunk_at(span[-1])
        count += last - first + 1
    return count


def runs_in_file(spans: Runs, info: ArrayInfo) -> int:
    """How many separate ranges hold them, where an array has no chunks."""
    sides = list(zip(spans, info.shape, info.chunks, strict=True))
    # It is shared out in slabs that are whole along its fastest axes, which shows Fortran order.
    shares = [chunks.width / max(1, length) for _, length, chunks in sides]
    sides = sides[::-1] if shares and shares[0] > shares[-1] else sides
    while sides and sum(map(len, sides[-1][0])) == sides[-1][1]:
        sides.pop()
    return math.prod(sum(map(len, along)) for along, _, _ in sides[:-1])
