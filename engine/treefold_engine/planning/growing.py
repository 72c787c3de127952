"""Planning a refreshable job's reductions, so that their leaves stay as they are when the archive grows.

Nothing here may depend on the archive's length, or on the number of groups, more than now and then.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

from treefold_engine.chunking import AxisChunks, Box, ceil_div
from treefold_engine.logical.nodes import Node, Shape
from treefold_engine.logical.reductions import Ranks, Reduce
from treefold_engine.planning import tuning
from treefold_engine.planning.blocks import Budget
from treefold_engine.planning.costs import cost_of, sample
from treefold_engine.planning.groups import Whereabouts
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.reducing import ReducePass, Tree, Trees, plan_reduce
from treefold_engine.planning.stored import StoredNodes
from treefold_engine.planning.tasks import Graph, Task
from treefold_engine.planning.tiles import TileAxis, choose_tile, rereading, spans_of

USUAL_LEAF = 28
"""Positions along the growing axis. Its state is then smaller than its data, and a month fills one."""
LEAST_TILES = 53
"""Along a growing axis that is kept, so that a change costs under 2%."""


@dataclass(frozen=True, eq=False)
class GrowingPass(ReducePass):
    """Every leaf hands on a state of its own, which can be kept."""

    leaf_bytes: int

    @property
    def is_order_free(self) -> bool:
        return False

    def leaves_of(self, tile: Box) -> list[Box]:
        return _leaves_of(self.reading, self.whereabouts, tile, self.leaf_bytes)

    def add_tasks(self, graph: Graph, number: int, tile: Box) -> None:
        folds = [Task("fold", number, tile, reads, device=self.device) for reads in self.leaves_of(tile)]
        graph.add(
            Task("finish", number, tile, (), graph.branches(folds, self.fan_in, "merge", anchored=True))
        )


def plan_growing(
    members: Sequence[Reduce], made: Sequence[Node], available: StoredNodes, budget: Budget
) -> ReducePass:
    if any(isinstance(member.method, Ranks) for member in members):
        return plan_reduce(members, made, available, budget)
    plain = plan_reduce(members, made, available, budget, _GrowingTrees)
    state_bytes = sum(member.reducer.state_bytes for member in members)
    leaf_bytes = _leaf_bytes(budget, plain.tile[len(members[0].keys) :], state_bytes)
    return GrowingPass(
        **{each.name: getattr(plain, each.name) for each in fields(plain)}, leaf_bytes=leaf_bytes
    )


def growing_axis(reading: Reading) -> int:
    """The first if files are joined along it. Else the time, or the one that most files are joined along."""
    files = [len(chunks.stretches) for chunks in reading.grid]
    times = [axis for axis, dim in enumerate(reading.dims) if "time" in dim.lower()]
    return times[0] if times and files[0] == 1 else 0 if files[0] > 1 else files.index(max(files))


def _leaf_bytes(budget: Budget, cells: Shape, state_bytes: int) -> int:
    return max(budget.settings.leaf_bytes, tuning.READ_PER_STATE * math.prod(cells) * state_bytes)


def _leaves_of(reading: Reading, whereabouts: Whereabouts, tile: Box, leaf_bytes: int) -> list[Box]:
    reads = whereabouts.reads(tile)
    spans = whereabouts.spans(reading, tile, reads)
    if not reads or not all(spans):
        return [reads]
    axis = growing_axis(reading)
    itemsize = max((each.info.stored_itemsize for each in reading.stored.values()), default=8)
    across = itemsize * math.prod(len(span) for other, span in enumerate(reads) if other != axis)
    whole = [(reads[axis], len(reads[axis]))]
    leaves = []
    for span, taken in _anchored(spans[axis], reading.grid[axis]) if axis in reading.inner else whole:
        box = (*reads[:axis], span, *reads[axis + 1 :])
        leaves += reading.leaves(box, ceil_div(taken * across, leaf_bytes))
    return leaves


def _anchored(spans: list[range], chunks: AxisChunks) -> Iterator[tuple[range, int]]:
    """Each leaf, and how many positions of the spans it takes. Its borders depend only on what precedes."""
    start = taken = 0
    for span in spans:
        at = span.start
        while at < span.stop:
            start = start if taken else at
            last = min(span.stop, at + _leaf_length(start) - taken) - 1
            stop = min(span.stop, chunks.border(chunks.chunk_at(last) + 1))
            taken += stop - at
            at = stop
            if taken >= _leaf_length(start):
                yield range(start, stop), taken
                taken = 0
    if taken:
        yield range(start, spans[-1].stop), taken


def _leaf_length(start: int) -> int:
    """The first leaves are short, for the sake of small archives. The last of a long one take under 1%."""
    return max(1, min(USUAL_LEAF, start // 4), start // 128)


def _tile_length(length: int) -> int:
    """It changes only when the archive has grown eightfold."""
    size = 4
    while 8 * size * LEAST_TILES <= length:
        size *= 8
    return size if size * LEAST_TILES <= length else 1


class _GroupAxis(TileAxis):
    def halved(self, size: int) -> int:
        """To a power of two, so that a new group moves no border."""
        return 1 << (size - 1).bit_length() - 1


def _steadied(axis: TileAxis, length: int, kind: type[TileAxis]) -> TileAxis:
    """Costs come from samples. Rounded to powers of two, they do not tip the choice from day to day."""

    def cost(size: int) -> float:
        return float(2 ** round(math.log2(axis.cost(size) / axis.cost(length))))

    return kind(length, axis.unit, cost)


def _shrunk(axes: Sequence[TileAxis], tile: Shape, cuttable: range, most_cells: int) -> Shape:
    """The tile halved towards `most_cells`, as far as that reads nothing more."""
    for number in cuttable:
        while math.prod(tile) > most_cells and tile[number] > 1:
            smaller = (*tile[:number], axes[number].halved(tile[number]), *tile[number + 1 :])
            if rereading(axes, smaller) > rereading(axes, tile):
                break
            tile = smaller
    return tile


class _GrowingTrees(Trees):
    def folding(self, state_bytes: int, output_bytes: int, lane_bytes: int) -> Tree:
        def memory(tile: Shape, fan_in: int = 2) -> int:
            states = math.prod(tile) * ((fan_in + 1) * state_bytes + 2 * output_bytes)
            return self.reading_memory + lane_bytes + states

        axes, most = self._steady_axes(), self.budget.memory * 7 // 8
        keys = len(self.whereabouts.reduction.keys)
        tile = choose_tile(axes, lambda tile: memory(tile) <= most)
        # A leaf has elements of few groups, and would fill and merge states for all of its tile's.
        tile = _shrunk(axes, tile, range(keys), tuning.CACHED_STATE // state_bytes)
        tile = _shrunk(axes, tile, range(len(axes)), tuning.COMFORTABLE_STATE // state_bytes)
        is_small = math.prod(tile) * state_bytes <= tuning.SMALL_STATE
        fan_in = tuning.BRANCHES if is_small and memory(tile, tuning.BRANCHES) <= most else 2
        return self._tree(tile, fan_in, memory(tile, fan_in), state_bytes)

    def _steady_axes(self) -> list[TileAxis]:
        keys = len(self.whereabouts.reduction.keys)
        axes = list(self.axes)
        if self.reading.dims and (growing := growing_axis(self.reading)) not in self.reading.inner:
            whole = axes[keys + growing]
            length = ceil_div(_tile_length(whole.length), whole.unit) * whole.unit
            axes[keys + growing] = replace(whole, length=min(whole.length, length))
        return [
            _steadied(axis, axis.length, _GroupAxis if number < keys else TileAxis) if axis.length else axis
            for number, axis in enumerate(axes)
        ]

    def _tree(self, tile: Shape, fan_in: int, memory: int, state_bytes: int) -> Tree:
        leaf_bytes = _leaf_bytes(self.budget, tile[len(self.whereabouts.reduction.keys) :], state_bytes)
        tiles, weight = sample(list(map(spans_of, self.cells, tile)), 12)
        leaves = [
            self.whereabouts.spans(self.reading, each, box)
            for each in tiles
            for box in _leaves_of(self.reading, self.whereabouts, each, leaf_bytes)
        ]
        cost = cost_of(self.reading, leaves, weight, self.budget.memory - memory)
        return Tree(
            tile, max(1, round(len(leaves) / max(1, len(tiles)))), fan_in, memory + cost.held_bytes, cost
        )
