"""How a job's input is cut for reading: into leaves, and a leaf into blocks."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from treefold_engine.chunking import AxisChunks, Box, box_of, ceil_div
from treefold_engine.dtypes import Array
from treefold_engine.inputs import Inputs
from treefold_engine.planning import tuning
from treefold_engine.planning.tiles import Shape, TileAxis, sampled_cost
from treefold_engine.settings import DeviceName, PlanSettings


@dataclass(frozen=True, eq=False)
class Reading:
    """The first operand's chunks set the grid."""

    inputs: Inputs
    axes: tuple[int, ...]
    """The reduced ones, ascending."""
    settings: PlanSettings
    device: DeviceName

    @property
    def block_bytes(self) -> int:
        return min(tuning.BLOCK_BYTES[self.device], self.settings.leaf_bytes)

    @property
    def budget(self) -> int:
        """The most memory for a task that runs on the job's device."""
        settings = self.settings
        return (
            min(settings.task_memory, settings.device_memory)
            if self.device == "gpu"
            else settings.task_memory
        )

    @property
    def chunks(self) -> tuple[AxisChunks, ...]:
        return self.inputs.operands[0].chunks

    @cached_property
    def cells(self) -> Shape:
        """A group axis, then the input's axes with the reduced ones at length 1."""
        groups = self.inputs.grouping.count if self.inputs.grouping else 1
        return (groups, *(1 if axis in self.axes else n for axis, n in enumerate(self.inputs.shape)))

    @property
    def reduced_size(self) -> int:
        return math.prod(self.inputs.shape[axis] for axis in self.axes)

    @property
    def element_bytes(self) -> int:
        return sum(info.stored_itemsize for info in self.inputs.arrays if info.shape == self.inputs.shape)

    @cached_property
    def bytes(self) -> int:
        """One reading of every touched chunk, decompressed."""
        return sum(
            info.chunk_bytes * math.prod(axis.count for axis in info.chunks)
            or info.stored_itemsize * math.prod(info.shape)
            for info in self.inputs.arrays
        )

    def bytes_when_reread(self, times: float) -> int:
        is_contiguous = not any(info.chunk_bytes for info in self.inputs.operands)
        return self.bytes if is_contiguous else round(self.bytes * times)

    @cached_property
    def wanted_leaves(self) -> int:
        spread = min(tuning.SPREAD_TASKS, self.bytes // tuning.SMALL_TASK_BYTES)
        most = min(tuning.MOST_LEAVES, self.settings.limits.max_tasks // 4)
        return max(1, min(most, max(spread, ceil_div(self.bytes, self.settings.leaf_bytes))))

    @cached_property
    def block_chunks(self) -> Shape:
        """How many chunks a block takes along each axis."""
        widths = [axis.width for axis in self.chunks]
        room = self.settings.task_memory // 16

        def bytes_of(counts: list[int]) -> int:
            return self.element_bytes * math.prod(
                map(min, self.inputs.shape, map(int.__mul__, counts, widths))
            )

        # A block that covers the other operands' chunks too spares decoding those many times over.
        chunked = [info for info in self.inputs.operands if info.chunk_bytes]
        counts = [
            max((ceil_div(o.chunks[k].width, w) for o in chunked), default=1) for k, w in enumerate(widths)
        ]
        if bytes_of(counts) > room:
            counts = [1] * len(widths)
        # Chunks stacked along the first axis decode in place. Joining along others costs a copy.
        for axis, chunks in enumerate(self.chunks):
            target = min(room, self.block_bytes if axis == 0 else self.block_bytes // 8)
            counts[axis] = max(
                1, min(chunks.count, counts[axis] * max(1, target // max(1, bytes_of(counts))))
            )
        return tuple(counts)

    @property
    def block_size(self) -> int:
        sides = zip(self.inputs.shape, self.block_chunks, self.chunks, strict=True)
        return math.prod(min(n, count * axis.width) for n, count, axis in sides)

    @cached_property
    def memory(self) -> int:
        """What reading takes: a block of each array, and a chunk both compressed and not."""
        labels = 4 * self.block_size if self.inputs.grouping else 0
        return labels + sum(
            min(self.block_size, math.prod(info.shape)) * info.stored_itemsize + 2 * info.chunk_bytes
            for info in self.inputs.arrays
        )

    def chunks_touched(self, axis: int, span: range) -> int:
        return self.chunks[axis].chunk_at(span[-1]) - self.chunks[axis].chunk_at(span[0]) + 1 if span else 0

    def tile_axes(self) -> list[TileAxis]:
        def kept(axis: int, length: int) -> TileAxis:
            cost = sampled_cost(length, lambda span: self.chunks_touched(axis, span))
            return TileAxis(length, self.chunks[axis].width, cost)

        return [
            TileAxis(self.cells[0], 1, self._group_cost()),
            *itertools.starmap(kept, enumerate(self.cells[1:])),
        ]

    def _group_cost(self) -> Callable[[int], float]:
        grouping = self.inputs.grouping
        if grouping is None or grouping.codes is None:
            return lambda size: ceil_div(self.cells[0], size)
        codes, width = grouping.codes, self.chunks[grouping.axes[0]].width

        @cache
        def cost(size: int) -> float:
            """How many pairs of a chunk and a tile of groups meet."""
            at = np.flatnonzero(codes >= 0)
            pairs = at // width * grouping.count + codes[at] // size
            return max(1, len(np.unique(pairs[np.diff(pairs, prepend=-1) != 0])))

        return cost

    def reads_of(self, tile: Box) -> Box:
        """The input that a tile's cells depend on."""
        whole = box_of(self.inputs.shape)
        box = [whole[axis] if axis in self.axes else span for axis, span in enumerate(tile[1:])]
        if self.inputs.grouping and self.inputs.grouping.codes is not None:
            axis = self.inputs.grouping.axes[0]
            firsts, ends = (each[tile[0].start : tile[0].stop] for each in self._group_extents)
            box[axis] = range(int(firsts.min()), int(ends.max())) if ends.any() else range(0)
        return tuple(box)

    @cached_property
    def _group_extents(self) -> tuple[Array, Array]:
        """Where each group begins and ends along the grouped axis."""
        grouping = self.inputs.grouping
        assert grouping is not None and grouping.codes is not None
        at = np.flatnonzero(grouping.codes >= 0)
        firsts, ends = np.full(grouping.count, len(grouping.codes)), np.zeros(grouping.count, int)
        np.minimum.at(firsts, grouping.codes[at], at)
        np.maximum.at(ends, grouping.codes[at], at + 1)
        return firsts, ends

    def _spans_in_groups(self, axis: int, span: range, groups: range | None) -> list[range]:
        """The stretches of an axis that hold any of these groups. No two share a chunk."""
        grouping = self.inputs.grouping
        if groups is None or grouping is None or grouping.codes is None or grouping.axes != (axis,):
            return [span]
        codes = grouping.codes[span.start : span.stop]
        at = np.flatnonzero((codes >= groups.start) & (codes < groups.stop)) + span.start
        runs = np.split(at, np.flatnonzero(np.diff(at) > self.chunks[axis].width) + 1)
        return [range(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]

    def leaves(self, reads: Box, wanted: int) -> list[Box]:
        """Cut the reduced axes at chunk borders, outermost first, into about `wanted` boxes."""
        per_axis = [[span] for span in reads]
        for axis in self.axes:
            span, chunks = reads[axis], self.chunks[axis]
            touched = self.chunks_touched(axis, span)
            if (count := min(wanted, touched)) > 1:
                first = chunks.chunk_at(span.start)
                inner = (chunks.border(first + touched * k // count) for k in range(1, count))
                per_axis[axis] = list(
                    itertools.starmap(range, itertools.pairwise((span.start, *inner, span.stop)))
                )
                wanted //= count
        return list(itertools.product(*per_axis))

    def seams_within(self, axis: int, span: range) -> list[int]:
        """Where any array passes from one file to the next, strictly inside a span."""
        every = (info.chunks[axis].seams for info in self.inputs.arrays if info.shape[axis] > 1)
        return sorted(
            {at for s in every for at in s[bisect_right(s, span.start) : bisect_left(s, span.stop)]}
        )

    def blocks(self, reads: Box, groups: range | None = None) -> Iterator[Box]:
        """The boxes to read in turn. Reduced axes run fastest, so that the state in use stays in cache."""

        def pieces(axis: int) -> Iterator[range]:
            for span in self._spans_in_groups(axis, reads[axis], groups):
                for start, stop in itertools.pairwise(
                    (span.start, *self.seams_within(axis, span), span.stop)
                ):
                    yield from self.chunks[axis].cut(range(start, stop), self.block_chunks[axis])

        order = sorted(range(len(reads)), key=self.axes.__contains__)
        places = [order.index(axis) for axis in range(len(reads))]
        for box in itertools.product(*map(pieces, order)):
            yield tuple(box[place] for place in places)
