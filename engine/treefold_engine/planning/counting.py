"""Planning quantiles of more elements than can be sorted: rounds that count keys, and narrow the search."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from treefold_engine.chunking import Box, box_of, ceil_div
from treefold_engine.logical.nodes import Node
from treefold_engine.logical.reductions import Ranks, Reduce
from treefold_engine.planning.blocks import Budget
from treefold_engine.planning.memory import BYTES_PER_RANK, rank_bytes
from treefold_engine.planning.reducing import TreePass, Trees
from treefold_engine.planning.stored import StoredNodes
from treefold_engine.planning.tasks import Graph, Task

PENALTY = 2
"""A round is scalar, so it costs about two plain readings."""


@dataclass(frozen=True, eq=False)
class CountPass(TreePass):
    digit_bits: int
    """How many bits of the keys each round decides."""

    @property
    def tasks_per_tile(self) -> int:
        return _rounds(self.members[0], self.digit_bits) * max(2, super().tasks_per_tile)

    def add_tasks(self, graph: Graph, number: int, tile: Box) -> None:
        leaves = self.leaves_of(tile)
        search: tuple[int, ...] = ()
        for left in reversed(range(_rounds(self.members[0], self.digit_bits))):
            counts = [Task("count", number, tile, reads, search, detail=left) for reads in leaves]
            inputs = (*graph.branches(counts, self.fan_in, "add"), *search)
            search = (graph.add(Task("narrow" if left else "pick", number, tile, (), inputs)),)


def can_count(reduction: Reduce) -> bool:
    return isinstance(reduction.method, Ranks) and all(op.picks for op in reduction.method.ops)


def plan_count(reduction: Reduce, made: Sequence[Node], available: StoredNodes, budget: Budget) -> CountPass:
    """With the width of digit that reads least. Wide digits need few rounds but large histograms."""
    assert isinstance(reduction.method, Ranks)
    per_cell = rank_bytes(reduction.method)
    trees = Trees([reduction], available, replace(budget, device="cpu"), 0)

    def option(bits: int) -> CountPass:
        # A bin holds a count and the prefix that it counts.
        tree = trees.folding(per_cell // BYTES_PER_RANK * 8 * 2**bits, per_cell, lane_bytes=0)
        reads = {node: size * _rounds(reduction, bits) for node, size in tree.cost.reads.items()}
        return CountPass(
            tuple(made),
            tree.cost.reading,
            "cpu",
            box_of(trees.cells),
            tree.tile,
            tree.memory,
            reads,
            (reduction,),
            trees.whereabouts,
            tree.fan_in,
            bits,
            leaves=tree.leaves,
        )

    def cost(counting: CountPass) -> tuple[bool, int]:
        histograms = math.prod(trees.cells) * per_cell // BYTES_PER_RANK * 8 * 2**counting.digit_bits
        return counting.memory > budget.settings.task_memory, counting.bytes_read + 4 * histograms

    return min((option(bits) for bits in (4, 8, 11, 16) if bits <= _key_bits(reduction)), key=cost)


def _key_bits(reduction: Reduce) -> int:
    return 8 * reduction.elements.operands[0].dtype.itemsize


def _rounds(reduction: Reduce, digit_bits: int) -> int:
    return ceil_div(_key_bits(reduction), digit_bits)
