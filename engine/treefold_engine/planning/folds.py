"""Planning a reduction over axes or groups: leaves fold, a tree merges, and its root finishes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from treefold_engine.chunking import Box, ceil_div, shape_of
from treefold_engine.outputs import Output
from treefold_engine.planning import tuning
from treefold_engine.planning.layout import Layout
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.steps import Graph, Step
from treefold_engine.planning.tiles import Shape, choose_tile, rereading, tile_count, tiles_of
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.tracing import Program

LANE_BYTES = {"cpu": 3, "gpu": 8}
"""Scratch space for lanes of state, as a multiple of a block's size."""


@dataclass(frozen=True, eq=False)
class Tree:
    """How tiles of a state of some size are cut into leaves and merged."""

    tile: Shape
    leaves: int
    fan_in: int
    memory: int
    bytes_read: int


def plan_tree(reading: Reading, state_bytes: int, output_bytes: int, budget: int, scratch: int) -> Tree:
    """`state_bytes` and `output_bytes` are per cell; `scratch` is per task."""

    def memory(tile: Shape, fan_in: int = 2) -> int:
        return reading.memory + scratch + math.prod(tile) * ((fan_in + 1) * state_bytes + 2 * output_bytes)

    axes = reading.tile_axes()
    for_comfort = ceil_div(math.prod(reading.cells) * state_bytes, tuning.COMFORTABLE_STATE)
    wanted = max(reading.wanted_leaves, min(for_comfort, tuning.MOST_LEAVES))
    tile = choose_tile(axes, lambda tile: memory(tile) <= budget, wanted)
    tiles, state = max(1, tile_count(reading.cells, tile)), math.prod(tile) * state_bytes
    bytes_read = reading.bytes_when_reread(rereading(axes, tile))
    worthwhile = bytes_read // tiles // (tuning.READ_PER_STATE * state)
    leaves = max(1, min(ceil_div(reading.wanted_leaves, tiles), worthwhile))
    if leaves < 16:
        leaves = 1 << (leaves.bit_length() - 1)  # A few leaves share a few cores evenly.
    is_small = state <= tuning.SMALL_STATE and memory(tile, tuning.BRANCHES) <= budget
    fan_in = tuning.BRANCHES if leaves > 2 and is_small else 2
    return Tree(tile, leaves, fan_in, memory(tile, fan_in), bytes_read)


@dataclass(frozen=True, eq=False)
class FoldPart:
    program: Program
    tree: Tree
    outputs: tuple[Output, ...]

    @classmethod
    def plan(cls, program: Program, reading: Reading, layout: Layout) -> FoldPart:
        reducer, budget = build_reducer(program), reading.budget
        scratch = LANE_BYTES[reading.device] * min(
            reading.block_bytes, reading.block_size * reading.element_bytes
        )
        output_bytes = sum(value.dtype.itemsize for value in reducer.finish)
        tree = plan_tree(reading, reducer.state_bytes, output_bytes, budget, scratch)
        outputs = (
            layout.output(o.name, o.op, o.value.dtype, o.unit_power, tree.tile) for o in reducer.outputs
        )
        return cls(program, tree, tuple(outputs))

    @property
    def exact_program(self) -> Program:
        """Only the ops whose rounding can be in doubt, with exact totals."""
        reducer = build_reducer(self.program)
        names = {doubt.output for doubt in reducer.doubts}
        doubted = {output.field for output in reducer.outputs if output.name in names}
        return replace(self.program.only(lambda _, field: field in doubted), exact=True)

    def add_steps(self, graph: Graph, reading: Reading, number: int, tile: Box) -> None:
        leaves = reading.leaves(reading.reads_of(tile), self.tree.leaves)
        if len(leaves) == 1:
            graph.add(Step("reduce", number, tile, leaves[0], device=reading.device))
        else:
            folds = [Step("fold", number, tile, reads, device=reading.device) for reads in leaves]
            states = graph.branches(folds, self.tree.fan_in, "merge")
            graph.add(Step("finish", number, tile, (), states))

    def add_exact_steps(self, graph: Graph, reading: Reading, number: int, tile: Box, doubtful: Box) -> None:
        """Recompute the doubtful cells of a tile in batches that fit, then patch what was stored."""
        state_bytes = build_reducer(self.exact_program).state_bytes
        room = reading.settings.task_memory - reading.memory
        axes = [
            replace(axis, length=min(axis.length, n))
            for axis, n in zip(reading.tile_axes(), self.tree.tile, strict=True)
        ]
        sides = shape_of(doubtful)
        batch = choose_tile(axes, lambda shape: 4 * state_bytes * math.prod(map(min, shape, sides)) <= room)
        settled = []
        for cells in tiles_of(doubtful, batch):
            leaves = reading.leaves(reading.reads_of(cells), self.tree.leaves)
            folds = [Step("fold", number, cells, reads, exact=True) for reads in leaves]
            states = graph.branches(folds, 2, "merge")
            settled.append(graph.add(Step("settle", number, cells, (), states, exact=True)))
        graph.add(Step("patch", number, tile, (), tuple(settled), exact=True))
