"""Staging: an array whose chunks lie across the way that a pass must walk is first cut the other way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from treefold_engine.chunking import Box, box_of, ceil_div
from treefold_engine.logical.nodes import Node, Shape
from treefold_engine.planning import tuning
from treefold_engine.planning.blocks import Budget
from treefold_engine.planning.computing import ComputePass, plan_compute
from treefold_engine.planning.costs import everything
from treefold_engine.planning.memory import block_memory
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.slabs import in_slabs
from treefold_engine.planning.stored import Scratch, StoredNode, StoredNodes, hull_of, runs_of
from treefold_engine.planning.ways import Way

_CHUNKS_WITH_HALO = 8
"""Along a block and its halo. The two at the ends are read in part."""


def cheapest(
    plan: Callable[[StoredNodes], Pass], available: StoredNodes, budget: Budget, numbers: Iterator[int]
) -> Way:
    """The pass as it is, in slabs, or after staging arrays that it would reread: whichever moves least."""
    direct = plan(available)
    sizes = everything(direct.reading)
    worth = sum(sizes.values()) / 10
    reread = [
        node
        for node, size in direct.reads.items()
        if size > tuning.WORTH_STAGING * sizes[node] and size > worth and available[node].info.chunk_bytes
    ]
    choices = [reread, *([node] for node in reread[:4] if len(reread) > 1)] if reread else []
    ways = [Way([], [direct])]
    tolerated = tuning.TOLERATED_REREADING * sum(sizes.values())
    is_good = ways[0].fits(budget) and direct.bytes_read <= tolerated
    for way in in_slabs(plan, direct, available, budget, is_good):
        if way.fits(budget) and way.bytes_moved <= tolerated:
            return way
        ways.append(way)
    ways += [_staged(plan, direct.reading, each, available, budget, numbers) for each in choices]
    most = tuning.MOST_REREADING * sum(sizes.values())
    return min(ways, key=lambda way: (not way.fits(budget), way.bytes_read > most, way.bytes_moved))


def _staged(
    plan: Callable[[StoredNodes], Pass],
    reading: Reading,
    nodes: list[Node],
    available: StoredNodes,
    budget: Budget,
    numbers: Iterator[int],
) -> Way:
    """The pass is planned as if the arrays had no chunks, which shows how it would like them cut."""
    ideal = plan({**available, **{node: available[node].uncut() for node in nodes}})
    staging: list[Pass] = []
    staged: dict[Node, StoredNode] = {}
    for node in nodes:
        stored = available[node]
        copy = plan_compute([node], available, replace(budget, device="cpu"), _part_read(reading, node))
        chunk = tuple(map(min, copy.piece, _wanted_chunk(ideal, node, budget)))
        scratch = Scratch(next(numbers), node.shape, copy.piece, chunk)
        info = scratch.info(node, stored.info.stored_itemsize)
        staged[node] = stored.staged(info, scratch)
        staging.append(replace(copy, writes={node: staged[node]}))
    return Way(staging, [plan({**available, **staged})])


def _part_read(reading: Reading, node: Node) -> Box:
    spans = runs_of(reading.needs(box_of(reading.shape))[node], reading.stored[node].info)
    return hull_of(spans)


def _wanted_chunk(ideal: Pass, node: Node, budget: Budget) -> Shape:
    """What the pass takes of the array at once. Where that overlaps its neighbours, chunks are finer."""
    reading = ideal.reading
    sides = _taken_at_once(ideal, budget)
    if any(not each.is_staged and 2 * other.size >= node.size for other, each in reading.stored.items()):
        sides = tuple(map(min, sides, reading.block))
    starts = ((length - side) // 2 for length, side in zip(reading.shape, sides, strict=True))
    box = tuple(range(start, start + side) for start, side in zip(starts, sides, strict=True))
    needs = reading.needs(box).get(node)
    if not needs:
        return node.shape
    own = dict(zip(reading.dims, sides, strict=True))
    chunk = []
    for dim, positions in zip(node.dims, needs[0], strict=True):
        has_halo = len(positions) > own.get(dim, len(positions))
        chunk.append(ceil_div(len(positions), _CHUNKS_WITH_HALO) if has_halo else max(1, len(positions)))
    return tuple(chunk)


def _taken_at_once(ideal: Pass, budget: Budget) -> Shape:
    """A tile's input. If nothing is folded across blocks, it is as much of that as a block can be."""
    reading = ideal.reading
    tile = ideal.tile[len(ideal.tile) - len(reading.shape) :]
    most = [
        length if axis in reading.inner else min(length, tile[axis])
        for axis, length in enumerate(reading.shape)
    ]
    if not isinstance(ideal, ComputePass):
        return tuple(most)
    sides = reading.block
    for axis in reversed(range(len(sides))):
        while sides[axis] < most[axis]:
            wider = (*sides[:axis], min(most[axis], 2 * sides[axis]), *sides[axis + 1 :])
            if block_memory(reading, wider) > budget.memory // 8:
                return sides
            sides = wider
    return sides
