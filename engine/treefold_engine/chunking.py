"""Where stored chunks begin along an axis, without ever listing them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from treefold_engine.dtypes import Array

Box: TypeAlias = tuple[range, ...]
"""A block of an array: one range of step 1 per axis."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def box_of(shape: tuple[int, ...]) -> Box:
    return tuple(map(range, shape))


def slices_within(box: Box, outer: Box) -> tuple[slice, ...]:
    """The index that takes `box` from an array that holds `outer`."""
    return tuple(slice(r.start - o.start, r.stop - o.start) for r, o in zip(box, outer, strict=True))


def part_of(values: Array, index: Iterable[slice | int | None]) -> Array:
    """A view, even where plain indexing would give a scalar."""
    key: Any = (*index, ...)
    part: Array = values[key]
    return part


@dataclass(frozen=True)
class Stretch:
    """The `positions` taken from one file's axis, which is stored in chunks of length `chunk`."""

    positions: range
    chunk: int

    @property
    def _phase(self) -> int:
        """How far into its chunk the first position lies, in the direction of travel."""
        within = self.positions.start % self.chunk
        return within if self.positions.step > 0 else self.chunk - 1 - within

    @property
    def count(self) -> int:
        return self.chunk_at(len(self.positions) - 1) + 1 if self.positions else 0

    def chunk_at(self, position: int) -> int:
        return min(position, (self._phase + position * abs(self.positions.step)) // self.chunk)

    def border(self, chunk: int) -> int:
        first = max(chunk, ceil_div(chunk * self.chunk - self._phase, abs(self.positions.step)))
        return min(first, len(self.positions))


@dataclass(frozen=True)
class AxisChunks:
    """The stored chunks that a selection touches along one axis: a stretch for each file."""

    stretches: tuple[Stretch, ...]

    @classmethod
    def regular(cls, length: int, chunk: int) -> AxisChunks:
        return cls((Stretch(range(length), max(1, chunk)),))

    @cached_property
    def seams(self) -> list[int]:
        """Where each file begins, then the axis's length."""
        return list(accumulate((len(stretch.positions) for stretch in self.stretches), initial=0))

    @cached_property
    def first_chunks(self) -> list[int]:
        return list(accumulate((stretch.count for stretch in self.stretches), initial=0))

    @property
    def count(self) -> int:
        return self.first_chunks[-1]

    @cached_property
    def stored(self) -> int:
        """The longest chunk as it is stored, selected or not."""
        return max((stretch.chunk for stretch in self.stretches), default=1)

    @cached_property
    def width(self) -> int:
        """The most selected positions that one chunk holds."""
        widths = (min(len(s.positions), ceil_div(s.chunk, abs(s.positions.step))) for s in self.stretches)
        return max(1, max(widths, default=1))

    def chunk_at(self, position: int) -> int:
        file = bisect_right(self.seams, position) - 1
        return self.first_chunks[file] + self.stretches[file].chunk_at(position - self.seams[file])

    def border(self, chunk: int) -> int:
        """The position at which a chunk begins; the axis's length for any past the last."""
        if chunk >= self.count:
            return self.seams[-1]
        file = bisect_right(self.first_chunks, chunk) - 1
        return self.seams[file] + self.stretches[file].border(chunk - self.first_chunks[file])

    def cut(self, span: range, chunks: int) -> Iterator[range]:
        """Cut `span` at chunk borders into pieces that touch at most `chunks` chunks."""
        start = span.start
        while start < span.stop:
            is_short = span.stop - start <= chunks  # With a file a day, this spares a search for each.
            stop = span.stop if is_short else min(span.stop, self.border(self.chunk_at(start) + chunks))
            yield range(start, stop)
            start = stop

    def touched(self, span: range) -> int:
        if self.width == 1 or len(span) < 2:
            return len(span)
        return self.chunk_at(span[-1]) - self.chunk_at(span[0]) + 1

    def files_begun_in(self, span: range) -> slice:
        return slice(bisect_right(self.seams, span.start), bisect_left(self.seams, span.stop))

    def by_file(self, span: range) -> list[range]:
        """Cut `span` where it passes from one file to the next."""
        if len(self.stretches) == 1:
            return [span] if span else []
        inner = self.seams[self.files_begun_in(span)]
        return [range(*ends) for ends in pairwise((span.start, *inner, span.stop)) if ends[0] < ends[1]]

    def selected(self, positions: range) -> AxisChunks:
        """The chunks as they are met at some of the positions."""
        if not positions:
            return AxisChunks.regular(0, self.stored)
        rising = positions if positions.step > 0 else positions[::-1]
        stretches = []
        for file in range(bisect_right(self.seams, rising[0]) - 1, bisect_right(self.seams, rising[-1])):
            stretch, start, stop = self.stretches[file], self.seams[file], self.seams[file + 1]
            first, last = (max(0, ceil_div(seam - rising.start, rising.step)) for seam in (start, stop))
            if inside := rising[first:last]:
                taken = stretch.positions[inside[0] - start : inside[-1] - start + 1 : inside.step]
                stretches.append(Stretch(taken if positions.step > 0 else taken[::-1], stretch.chunk))
        return AxisChunks(tuple(stretches if positions.step > 0 else reversed(stretches)))


class Cuts(Sequence[range]):
    """Some spans, each cut as `AxisChunks.cut` does. The pieces may be too many to list."""

    def __init__(self, chunks: AxisChunks, spans: Iterable[range], count: int, by_file: bool = False) -> None:
        self._chunks, self._count = chunks, count
        self._ends: list[tuple[int, int]] = []
        """Of the spans, or of their parts in each file."""
        sizes: list[int] = []
        for span in filter(None, spans):
            files = chunks.files_begun_in(span) if by_file else slice(0)
            self._ends += pairwise((span.start, *chunks.seams[files], span.stop))
            firsts = chunks.chunk_at(span.start), *chunks.first_chunks[files], chunks.chunk_at(span[-1]) + 1
            sizes += [-((first - end) // count) for first, end in pairwise(firsts)]
        self._firsts = list(accumulate(sizes, initial=0))

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[range]:
        return (piece for ends in self._ends for piece in self._chunks.cut(range(*ends), self._count))

    def __getitem__(self, number: Any) -> Any:
        wanted = range(len(self))[number]
        if isinstance(wanted, range):
            return [self[each] for each in wanted]
        at = bisect_right(self._firsts, wanted) - 1
        (start, stop), chunks = self._ends[at], self._chunks
        first = chunks.chunk_at(start) + (wanted - self._firsts[at]) * self._count
        return range(max(start, chunks.border(first)), min(stop, chunks.border(first + self._count)))
