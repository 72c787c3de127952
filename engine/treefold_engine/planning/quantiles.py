"""Planning quantiles: sort where a tile's whole input fits in memory, else narrow by counting."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

from treefold_engine.chunking import Box, ceil_div
from treefold_engine.ops.quantiles import QuantileOp
from treefold_engine.outputs import Output
from treefold_engine.planning.folds import Tree, plan_tree
from treefold_engine.planning.layout import Layout, with_quantile_axis
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.steps import Graph, Step
from treefold_engine.planning.tiles import Shape, TileAxis, choose_tile, rereading

BYTES_PER_RANK = 64
"""Each wanted rank has a position, a key and a fraction, and temporaries of the same."""
COUNTING_PENALTY = 2
"""A counting pass is scalar, so it costs about two plain readings."""


@dataclass(frozen=True, eq=False)
class QuantilePart:
    ops: tuple[QuantileOp, ...]
    min_count: int
    tree: Tree
    digit_bits: int
    """How many bits of the keys each counting pass decides; 0 to sort instead."""
    outputs: tuple[Output, ...]

    @classmethod
    def plan(
        cls, ops: tuple[QuantileOp, ...], min_count: int, reading: Reading, layout: Layout
    ) -> QuantilePart:
        ranks = 2 * len({q for op in ops for q in op.q})
        budget = reading.settings.task_memory
        tree, digit_bits = _sorting(reading, ranks), 0
        if tree.memory > budget or tree.bytes_read > COUNTING_PENALTY * reading.bytes:
            counting, bits = _counting(reading, ranks)
            if tree.memory > budget or tree.bytes_read > COUNTING_PENALTY * counting.bytes_read:
                tree, digit_bits = counting, bits

        outputs, dims = [], _quantile_dims(ops, layout)
        for op in ops:
            output = layout.output(op.name, op.op, op.dtype, 1, tree.tile)
            outputs.append(with_quantile_axis(output, op.q, dims[op.q]) if op.has_axis else output)
        return cls(ops, min_count, tree, digit_bits, tuple(outputs))

    @property
    def q(self) -> list[float]:
        return sorted({q for op in self.ops for q in op.q})

    def add_steps(self, graph: Graph, reading: Reading, number: int, tile: Box) -> None:
        if not self.digit_bits:
            graph.add(Step("sort", number, tile, reading.reads_of(tile)))
            return
        leaves = reading.leaves(reading.reads_of(tile), self.tree.leaves)
        search: tuple[int, ...] = ()
        for left in reversed(range(_passes(reading, self.digit_bits))):
            counts = [Step("count", number, tile, reads, search) for reads in leaves]
            inputs = (*graph.branches(counts, self.tree.fan_in, "add"), *search)
            search = (graph.add(Step("narrow" if left else "pick", number, tile, (), inputs)),)


def _quantile_dims(ops: tuple[QuantileOp, ...], layout: Layout) -> dict[tuple[float, ...], str]:
    """A dimension for each list of q. It is `quantile`, as in xarray, unless an output already is."""
    taken = {*layout.dims, *(op.name for op in ops)}
    names = itertools.chain(("quantile", "q"), (f"q{number}" for number in itertools.count(2)))
    lists = dict.fromkeys(op.q for op in ops if op.has_axis)
    return dict(zip(lists, (name for name in names if name not in taken), strict=False))


def _key_bytes(reading: Reading) -> int:
    return reading.inputs.operands[0].dtype.itemsize


def _passes(reading: Reading, digit_bits: int) -> int:
    return ceil_div(8 * _key_bytes(reading), digit_bits)


def _sorting(reading: Reading, ranks: int) -> Tree:
    grouped, length = reading.inputs.grouping is not None, reading.reduced_size

    def memory(tile: Shape) -> int:
        # With groups, each group's keys are copied out in turn, by an ordering of the labels.
        keys = math.prod(tile[1:]) * length * _key_bytes(reading) * (1 + grouped) + 16 * length * grouped
        return reading.memory + keys + math.prod(tile) * ranks * BYTES_PER_RANK

    groups, *kept = reading.tile_axes()
    axes = [TileAxis(groups.length, 1, lambda size: ceil_div(groups.length, size) ** 2), *kept]
    # One tile would leave all cores but one idle, which is worse than reading everything twice.
    budget = min(
        reading.settings.task_memory, max(memory(reading.cells) * 3 // 4, reading.settings.leaf_bytes // 2)
    )
    tile = choose_tile(axes, lambda tile: memory(tile) <= budget, reading.wanted_leaves)
    return Tree(tile, 1, 2, memory(tile), reading.bytes_when_reread(rereading([groups, *kept], tile)))


def _counting(reading: Reading, ranks: int) -> tuple[Tree, int]:
    """The width of digit that reads least. Wide digits need few passes but large histograms."""
    budget = reading.settings.task_memory
    options = []
    for bits in (4, 8, 11, 16):
        if bits <= 8 * _key_bytes(reading):
            tree = plan_tree(reading, ranks * 8 * 2**bits, ranks * BYTES_PER_RANK, budget, scratch=0)
            histograms = math.prod(reading.cells) * ranks * 8 * 2**bits
            tree = replace(tree, bytes_read=tree.bytes_read * _passes(reading, bits))
            options.append((tree.memory > budget, tree.bytes_read + 4 * histograms, bits, tree))
    *_, bits, tree = min(options, key=lambda option: option[:3])
    return tree, bits
