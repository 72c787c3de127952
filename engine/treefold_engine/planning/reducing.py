"""Planning reductions over axes or groups: leaves fold, a tree merges, and its root finishes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from treefold_engine.chunking import Box, box_of, ceil_div, shape_of
from treefold_engine.dtypes import Array
from treefold_engine.logical.nodes import Node, Shape
from treefold_engine.logical.reductions import Ranks, Reduce
from treefold_engine.planning import sparse, tuning
from treefold_engine.planning.blocks import Budget, plan_reading
from treefold_engine.planning.costs import Cost, cost_of, effort, everything, sample
from treefold_engine.planning.groups import Whereabouts
from treefold_engine.planning.memory import block_memory, decoder_memory, output_bytes, sort_memory
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.stored import Runs, StoredNodes
from treefold_engine.planning.tasks import Graph, Task
from treefold_engine.planning.tiles import TileAxis, choose_tile, sampled_cost, spans_of, tile_count, tiles_of
from treefold_engine.reducers.build import build_reducer, exact_program
from treefold_engine.reducers.tracing import Program

LANE_BYTES = {"cpu": 3, "gpu": 8}
"""Scratch space for lanes of state, as a multiple of a block's size."""


class Doubtful(NamedTuple):
    """Outputs of one reduction whose rounding is undecided."""

    member: int
    groups: Box
    points: Array
    """A row for each axis of the frame, with the kept positions in the order that blocks meet them."""


@dataclass(frozen=True, eq=False)
class TreePass(Pass):
    members: tuple[Reduce, ...]
    whereabouts: Whereabouts
    fan_in: int

    @property
    def tasks_per_tile(self) -> int:
        return self.leaves + ceil_div(self.leaves - 1, self.fan_in - 1)

    def spans(self, tile: Box, reads: Box) -> Runs:
        return self.whereabouts.spans(self.reading, tile, reads)

    def blocks(self, tile: Box, spans: Runs) -> Iterator[Box]:
        return sparse.touched_blocks(self.members[0], self.reading, tile, spans)

    def leaves_of(self, tile: Box) -> list[Box]:
        return self.reading.leaves(self.whereabouts.reads(tile), self.leaves)


@dataclass(frozen=True, eq=False)
class ReducePass(TreePass):
    """Reductions, its members, that meet the same blocks. If one sorts, a tile is one leaf."""

    room: int
    """What a task may use beside reading."""

    @property
    def is_order_free(self) -> bool:
        return _commute_exactly(self.members)

    def add_tasks(self, graph: Graph, number: int, tile: Box) -> None:
        leaves = self.leaves_of(tile)
        if len(leaves) == 1:
            graph.add(Task("reduce", number, tile, leaves[0], device=self.device))
            return
        folds = [Task("fold", number, tile, reads, device=self.device) for reads in leaves]
        graph.add(Task("finish", number, tile, (), graph.branches(folds, self.fan_in, "merge")))

    def add_exact_tasks(self, graph: Graph, number: int, tile: Box, doubtful: Doubtful) -> None:
        """Recompute the doubtful cells in batches that fit, then patch what was stored."""
        method = self.members[doubtful.member].method
        assert isinstance(method, Program)
        state_bytes = build_reducer(exact_program(method)).state_bytes
        most = max(1, self.room // (4 * state_bytes))
        axes = [TileAxis(len(span)) for span in doubtful.groups]
        at_once = choose_tile(axes, lambda groups: math.prod(groups) <= most)
        size = max(1, most // math.prod(at_once))
        parts = (
            [doubtful.groups] if at_once == shape_of(doubtful.groups) else tiles_of(doubtful.groups, at_once)
        )
        settled = []
        for groups, start in itertools.product(parts, range(0, doubtful.points.shape[1], size)):
            batch = Doubtful(doubtful.member, groups, doubtful.points[:, start : start + size])
            narrowed = (*groups, *tile[len(groups) :])
            folds = [
                Task("refold", number, narrowed, reads, detail=batch) for reads in self.leaves_of(narrowed)
            ]
            states = graph.branches(folds, 2, "merge")
            settled.append(graph.add(Task("settle", number, narrowed, (), states, detail=batch)))
        graph.add(Task("patch", number, tile, (), tuple(settled), detail=doubtful.member))


def _commute_exactly(members: Sequence[Reduce]) -> bool:
    """Never a custom reducer, whose laws are only sampled."""
    return all(
        isinstance(each.method, Program)
        and each.reducer.is_order_free
        and not each.reducer.ordered
        and not any(op.merge for op in each.method.ops)
        for each in members
    )


class Tree(NamedTuple):
    tile: Shape
    leaves: int
    fan_in: int
    memory: int
    cost: Cost


class Trees:
    """Plans the trees of reductions that walk alike."""

    def __init__(
        self, members: Sequence[Reduce], available: StoredNodes, budget: Budget, state_bytes: int
    ) -> None:
        first = members[0]
        elements = first.elements
        roots = dict.fromkeys(node for member in members for node in member.inputs)
        is_ordered = any(isinstance(each.method, Program) and each.reducer.ordered for each in members)
        long = [axis for axis in first.axes if elements.shape[axis] > 1]
        whole = long[1:] if is_ordered else first.repeats
        # Each group has a state of its own, so a thicker block would not load fewer of them.
        shared_state = 0 if any(key.groups * 4 > first.reduced_size for key in first.keys) else state_bytes
        reading = plan_reading(
            elements.dims, elements.shape, list(roots), available, budget, first.axes, whole, shared_state
        )
        self.reading, self._share_read = sparse.apart_where_sparse(first, reading)
        self.whereabouts = Whereabouts(first)
        self._spans_of_groups = cache(self._find_groups)
        is_shared = _commute_exactly(members)
        self._read_per_state = tuning.READ_PER_SHARED_STATE if is_shared else tuning.READ_PER_STATE
        self.cells, self.budget = first.cells, budget
        sizes = sorted(everything(self.reading).values())
        self.bytes = round(sum(sizes))
        self.reading_memory = block_memory(self.reading) + decoder_memory(self.reading)
        self.reading_memory += sparse.pairing_memory(members, budget.settings)
        self._for_holding = min(budget.memory // 8, round(sum(sizes[:-1])))
        self.axes = [self._tile_axis(axis, len(first.keys)) for axis in range(len(self.cells))]

    def folding(self, state_bytes: int, output_bytes: int, lane_bytes: int) -> Tree:
        """The bytes are per cell, apart from those of the lanes."""

        def memory(tile: Shape, fan_in: int = 2) -> int:
            states = math.prod(tile) * ((fan_in + 1) * state_bytes + 2 * output_bytes)
            return self.reading_memory + lane_bytes + states

        most = self.budget.memory - self._for_holding
        wanted = self.budget.wanted_leaves(self.bytes)
        whole_state = math.prod(self.cells) * state_bytes
        for_comfort = min(tuning.MOST_LEAVES, ceil_div(whole_state, tuning.COMFORTABLE_STATE))
        tile = choose_tile(self.axes, lambda tile: memory(tile) <= most, max(wanted, for_comfort))
        state = math.prod(tile) * state_bytes
        leaves = self._leaves(tile, state, wanted)
        is_small = state <= tuning.SMALL_STATE and memory(tile, tuning.BRANCHES) <= most
        fan_in = tuning.BRANCHES if leaves > 2 and is_small else 2
        return self._costed(tile, leaves, fan_in, memory(tile, fan_in))

    def sorting(self, own_memory: Callable[[Shape, int], int]) -> Tree:
        """`own_memory` is of a tile, given the number of elements that each of its rows gathers."""
        keys = len(self.whereabouts.reduction.keys)
        length = cache(self._longest_row)

        def memory(tile: Shape) -> int:
            return self.reading_memory + own_memory(tile, length(tile[:keys]))

        # One tile would leave all cores but one idle, which is worse than reading everything twice.
        most = self.budget.memory - self._for_holding
        least = max(self.budget.settings.leaf_bytes // 2, memory((1,) * len(self.cells)) * 2)
        most = min(most, max(memory(self.cells) * 3 // 4, least))
        wanted = self.budget.wanted_leaves(self.bytes)
        tile = choose_tile(self.axes, lambda tile: memory(tile) <= most, wanted)
        return self._costed(tile, 1, 2, memory(tile))

    def _spans(self, tile: Box) -> Runs:
        keys = len(self.whereabouts.reduction.keys)
        sides = enumerate(zip(self._spans_of_groups(tile[:keys]), tile[keys:], strict=True))
        return [along if axis in self.reading.inner else [span] * bool(span) for axis, (along, span) in sides]

    def _find_groups(self, groups: Box) -> Runs:
        tile = (*groups, *box_of(self.cells[len(groups) :]))
        return self.whereabouts.spans(self.reading, tile, self.whereabouts.reads(tile))

    def _longest_row(self, groups: Shape) -> int:
        if not all(self.cells):
            return 0
        sides = [*map(spans_of, self.cells, groups), *([span] for span in box_of(self.cells[len(groups) :]))]
        tiles, weight = sample(sides, 64)
        lengths = {tile: tuple(sum(map(len, along)) for along in self._spans(tile)) for tile in tiles}
        longest = max(sparse.row_length(self.whereabouts.reduction, *each) for each in lengths.items())
        return longest * 5 // 4 if weight > 1 else longest  # A sample may have missed the longest.

    def _tile_axis(self, axis: int, keys: int) -> TileAxis:
        whole = box_of(self.cells)

        def cost(span: range) -> float:
            return effort(self.reading, self._spans((*whole[:axis], span, *whole[axis + 1 :])))

        unit = 1 if axis < keys else self.reading.grid[axis - keys].width
        return TileAxis(self.cells[axis], unit, sampled_cost(self.cells[axis], cost))

    def _leaves(self, tile: Shape, state: int, wanted: int) -> int:
        tiles = max(1, tile_count(self.cells, tile))
        share = self.bytes // tiles
        worthwhile = min(ceil_div(wanted, tiles), share // (self._read_per_state * state))
        large_leaves = self.bytes // tuning.LARGE_STATE_LEAF_BYTES
        spread = min(tuning.MOST_LARGE_STATE_LEAVES, large_leaves, share // state)
        paired = min(2, wanted, share // (2 * state))
        leaves = max(1, worthwhile, max(spread, paired) // tiles)
        return leaves if leaves >= 16 else 1 << (leaves.bit_length() - 1)  # A few share a few cores evenly.

    def _costed(self, tile: Shape, leaves: int, fan_in: int, memory: int) -> Tree:
        """With fewer leaves where they would cut through another array's chunks."""
        cost = self._cost(tile, leaves, memory)
        if leaves > 1 and sum(cost.reads.values()) > 1.5 * self.bytes:
            least = sum(self._cost(tile, 1, memory).reads.values())
            while leaves > 1 and sum(cost.reads.values()) > 1.5 * least:
                leaves //= 2
                cost = self._cost(tile, leaves, memory)
        return Tree(tile, leaves, fan_in, memory + cost.held_bytes, cost)

    def _cost(self, tile: Shape, leaves: int, memory: int) -> Cost:
        sides = list(map(spans_of, self.cells, tile))
        tiles, weight = sample(sides, max(4, 24 // leaves))
        tasks, count = [], 0
        for each in tiles:
            if leaves == 1:
                tasks.append(self._spans(each))
                count += 1
                continue
            boxes = self.reading.leaves(self.whereabouts.reads(each), leaves)
            chosen, _ = sample([boxes], max(1, 24 // len(tiles)))
            tasks += [self.whereabouts.spans(self.reading, each, box) for (box,) in chosen]
            count += len(boxes)
        weight *= self._share_read * count / max(1, len(tasks))
        return cost_of(self.reading, tasks, weight, self.budget.memory - memory)


def plan_reduce(
    members: Sequence[Reduce],
    made: Sequence[Node],
    available: StoredNodes,
    budget: Budget,
    kind: type[Trees] = Trees,
) -> ReducePass:
    folds = [member for member in members if isinstance(member.method, Program)]
    sorts = [member for member in members if isinstance(member.method, Ranks)]
    budget = budget if folds else replace(budget, device="cpu")
    state_bytes = sum(fold.reducer.state_bytes for fold in folds)
    outputs = sum(map(output_bytes, folds))
    trees = kind(members, available, budget, state_bytes)
    block_bytes = min(budget.block_bytes, block_memory(trees.reading))
    lanes = LANE_BYTES[budget.device] * block_bytes * len(folds)

    def sorting_memory(tile: Shape, length: int) -> int:
        states = math.prod(tile) * (state_bytes + 2 * outputs)
        return lanes + states + sum(sort_memory(sort, tile, length) for sort in sorts)

    tree = trees.sorting(sorting_memory) if sorts else trees.folding(state_bytes, outputs, lanes)
    return ReducePass(
        tuple(made),
        tree.cost.reading,
        budget.device,
        box_of(trees.cells),
        tree.tile,
        tree.memory,
        tree.cost.reads,
        tuple(members),
        trees.whereabouts,
        tree.fan_in,
        room=budget.settings.task_memory - 2 * trees.reading_memory - tree.cost.held_bytes,
        leaves=tree.leaves,
    )
