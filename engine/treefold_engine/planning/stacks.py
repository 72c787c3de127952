"""Reducing large chunks in one reading where their codec only decodes from the start.

A task keeps a cursor in each of many chunks. It reduces the first slab of them all, then the second, and so
holds the states of one slab's cells at a time. The slabs that share chunks in this way are a stack.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from treefold_engine.chunking import AxisChunks, Box, Cuts, ceil_div
from treefold_engine.logical.nodes import Node, Shape
from treefold_engine.logical.regions import Ascending
from treefold_engine.planning import tuning
from treefold_engine.planning.blocks import Budget
from treefold_engine.planning.costs import once, sample
from treefold_engine.planning.memory import block_memory, decoder_memory, output_bytes
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.reducing import LANE_BYTES, ReducePass
from treefold_engine.planning.stored import Runs
from treefold_engine.planning.tasks import Graph, Task
from treefold_engine.planning.tiles import spans_of, tiles_of
from treefold_engine.planning.ways import Way


@dataclass(frozen=True, eq=False)
class SlabPass(ReducePass):
    stack: Shape
    slab: Shape
    """The cells whose states a task holds at once."""
    axis: int
    steps: int
    """A leaf takes at most this many stored chunks along that axis, since it has a cursor in each."""
    cursor_memory: int

    @property
    def piece(self) -> Shape:
        return self.slab

    @property
    def state_bytes(self) -> int:
        return sum(member.reducer.state_bytes for member in self.members)

    @property
    def states_name(self) -> str:
        return f"{self.members[0].step}, states"

    def stack_of(self, tile: Box) -> Box:
        starts = (span.start // size * size for span, size in zip(tile, self.stack, strict=True))
        sides = zip(starts, self.stack, self.region, strict=True)
        return tuple(range(start, min(whole.stop, start + size)) for start, size, whole in sides)

    def leaves_of(self, tile: Box) -> list[Box]:
        reads, axis = self.whereabouts.reads(tile), self.axis
        chunks = Cuts(self.reading.grid[axis], self.spans(tile, reads)[axis], 1)
        count = ceil_div(len(chunks), self.steps)
        borders = (chunks[len(chunks) * leaf // count].start for leaf in range(1, count))
        ends = itertools.pairwise((reads[axis].start, *borders, reads[axis].stop))
        return [(*reads[:axis], range(*each), *reads[axis + 1 :]) for each in ends]


@dataclass(frozen=True, eq=False)
class StackPass(SlabPass):
    """Its tiles are stacks. Unless each is one leaf, it makes nothing but states, in scratch storage."""

    @property
    def tasks_per_tile(self) -> int:
        return self.leaves

    @property
    def names_written(self) -> list[str]:
        return super().names_written if self.made else [self.states_name]

    @property
    def bytes_written(self) -> int:
        cells = math.prod(map(len, self.region))
        return super().bytes_written if self.made else cells * self.leaves * self.state_bytes

    def add_tasks(self, graph: Graph, number: int, tile: Box) -> None:
        if self.made:
            graph.add(Task("stack", number, tile, self.whereabouts.reads(tile), device=self.device))
        for leaf, reads in enumerate(() if self.made else self.leaves_of(tile)):
            graph.add(Task("spill", number, tile, reads, device=self.device, detail=leaf))


@dataclass(frozen=True, eq=False)
class GatherPass(SlabPass):
    """Its tiles are slabs, for which it merges and finishes the states that a `StackPass` has left."""

    @property
    def names_read(self) -> list[str]:
        return [self.states_name]

    def add_tasks(self, graph: Graph, number: int, tile: Box) -> None:
        graph.add(Task("gather", number, tile, tile))


def stacked(sliced: ReducePass, whole: Reading, budget: Budget) -> Iterator[Way]:
    """The way in stacks, if there is one. `sliced` was planned on slabs, and `whole` reads stored chunks."""
    if not sliced.reading.inner or not all(sliced.reading.shape):
        return
    part = _outlined(sliced, whole, min(tuning.COMFORTABLE_STATE, budget.memory // 32))
    reading, axis, cells = part.reading, part.axis, math.prod(part.slab)
    outputs = 2 * sum(map(output_bytes, part.members))
    lanes = LANE_BYTES[budget.device] * budget.block_bytes * len(part.members)
    memory = block_memory(reading) + decoder_memory(reading) + lanes + cells * (part.state_bytes + outputs)
    stacks, weight = sample(
        [spans_of(len(span), size) for span, size in zip(part.region, part.stack, strict=True)]
    )
    spans = [part.spans(each, part.whereabouts.reads(each)) for each in stacks]
    lengths = [sum(map(reading.grid[axis].touched, each[axis])) for each in spans]
    per_step = max(_cursors_of_a_step(part, whole, each) for each in spans)
    steps = (budget.memory - memory) // max(1, per_step)
    if steps < 1 or not _moves_forward(part, whole, stacks[lengths.index(max(lengths))]):
        return
    reads = Counter[Node]()
    for each in spans:
        reads.update({node: round(weight * size) for node, size in once(whole, each).items()})
    longest = max(lengths) * 5 // 4 if weight > 1 else max(lengths)  # A sample may have missed the longest.
    cursors = per_step * min(steps, longest)
    part = replace(part, steps=steps, cursor_memory=cursors, memory=memory + cursors, reads=dict(reads))
    if longest <= steps:
        yield Way([], [part])
        return
    spill = replace(part, made=(), leaves=ceil_div(sum(ceil_div(n, steps) for n in lengths), len(lengths)))
    merging = max(memory, cells * (3 * part.state_bytes + outputs))
    states = {part.made[0]: spill.bytes_written}
    gather = GatherPass(**_fields_of(part, tile=part.slab, device="cpu", memory=merging, reads=states))
    yield Way([spill], [gather])


def _fields_of(part: ReducePass, **changed: Any) -> dict[str, Any]:
    return {each.name: getattr(part, each.name) for each in fields(part)} | changed


def _outlined(sliced: ReducePass, whole: Reading, small_state: int) -> StackPass:
    """Its shapes, before anything is costed. A stack has one group, and the kept cells of a stored chunk."""
    reading = replace(sliced.reading, held=frozenset())
    sides = zip(reading.shape, whole.grid, reading.block, strict=True)
    kept = [min(length, ceil_div(chunks.width, side) * side) for length, chunks, side in sides]
    groups = (1,) * len(sliced.members[0].keys)
    stack = (*groups, *(1 if axis in reading.inner else size for axis, size in enumerate(kept)))
    state = math.prod(stack) * sum(member.reducer.state_bytes for member in sliced.members)
    slab = stack if state <= small_state else tuple(map(min, stack, (*groups, *reading.block)))
    axis = max(reading.inner, key=lambda axis: whole.grid[axis].count > 1)
    given = _fields_of(sliced, reading=reading, tile=stack, leaves=1)
    return StackPass(**given, stack=stack, slab=slab, axis=axis, steps=1, cursor_memory=0)


def _cursors_of_a_step(part: StackPass, whole: Reading, spans: Runs) -> int:
    """Their memory, for one chunk along the pass's axis."""
    axis = part.axis
    first = Cuts(part.reading.grid[axis], spans[axis][:1], 1)[:1]
    sizes = once(whole, [*spans[:axis], first, *spans[axis + 1 :]])
    infos = {node: whole.stored[node].info for node in sizes if part.reading.stored[node].is_in_slabs}
    return sum(
        math.ceil(sizes[node] / info.chunk_bytes) * (info.cursor_bytes or 0) for node, info in infos.items()
    )


def _moves_forward(part: StackPass, whole: Reading, stack: Box) -> bool:
    """Whether, over its first blocks, each asks a chunk only for what lies beyond all that it has given."""
    reading = part.reading
    reached: dict[tuple[Node, Shape], Shape] = {}
    for slab in itertools.islice(tiles_of(stack, part.slab), 3):
        spans = part.spans(slab, part.whereabouts.reads(slab))
        spans[part.axis] = list(reading.cuts(spans)[part.axis][:2])
        for block in itertools.islice(reading.blocks(spans), 8):
            for node, chunk, first, last in _parts_of_chunks(reading, whole, block):
                if first <= reached.get((node, chunk), ()):
                    return False
                reached[node, chunk] = last
    return True


def _parts_of_chunks(
    reading: Reading, whole: Reading, block: Box
) -> Iterator[tuple[Node, Shape, Shape, Shape]]:
    """Each stored chunk that a block takes a slab of, with the first and last corner of what it takes."""
    for node, needs in reading.needs(block).items():
        for need in needs if reading.stored[node].is_in_slabs else ():
            for visit in itertools.product(*map(_visits, need, whole.stored[node].info.chunks)):
                chunk, first, last = zip(*visit, strict=True)
                yield node, chunk, first, last


def _visits(positions: Ascending, chunks: AxisChunks) -> Iterator[tuple[int, int, int]]:
    """Each chunk that is met, and the first and last position in it, rising as they are stored."""
    is_reversed = chunks.stretches[0].positions.step < 0
    for span in chunks.cut(range(int(positions[0]), int(positions[-1]) + 1), 1):
        yield chunks.chunk_at(span[0]), *((-span[-1], -span[0]) if is_reversed else (span[0], span[-1]))
