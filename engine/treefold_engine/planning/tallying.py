"""Planning the commonest of more elements than can be sorted: rounds that tally as many values as fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from treefold_engine.chunking import Box, box_of
from treefold_engine.logical.nodes import Node
from treefold_engine.logical.reductions import Ranks, Reduce
from treefold_engine.planning.blocks import Budget
from treefold_engine.planning.memory import rank_bytes
from treefold_engine.planning.reducing import TreePass, Trees
from treefold_engine.planning.stored import StoredNodes
from treefold_engine.planning.tasks import Graph, Task

BYTES_PER_ENTRY = 256
"""An entry is a cell, a key and a count. Adding two tallies holds both, their order, and two copies."""


@dataclass(frozen=True, eq=False)
class TallyPass(TreePass):
    """Its reads are those of one round. Only the data show whether more are needed."""

    entries: int
    """How many distinct values a round takes, over all of a tile's cells."""

    def add_tasks(self, graph: Graph, number: int, tile: Box) -> None:
        self.add_round(graph, number, tile, None, None)

    def add_round(self, graph: Graph, number: int, tile: Box, floor: Any, standing: Any) -> None:
        """It tallies the entries from `floor` on, and its root goes on from the `standing`."""
        leaves = [Task("tally", number, tile, reads, detail=floor) for reads in self.leaves_of(tile)]
        graph.add(
            Task("elect", number, tile, (), graph.branches(leaves, self.fan_in, "pool"), detail=standing)
        )


def can_tally(reduction: Reduce) -> bool:
    return isinstance(reduction.method, Ranks) and reduction.method.is_tallied


def plan_tally(reduction: Reduce, made: Sequence[Node], available: StoredNodes, budget: Budget) -> TallyPass:
    assert isinstance(reduction.method, Ranks)
    budget = replace(budget, device="cpu")
    trees = Trees([reduction], available, budget, 0)
    entries = max(1, (budget.memory - trees.reading_memory) // 2 // BYTES_PER_ENTRY)
    tree = trees.folding(1, rank_bytes(reduction.method), entries * BYTES_PER_ENTRY)
    return TallyPass(
        tuple(made),
        tree.cost.reading,
        "cpu",
        box_of(trees.cells),
        tree.tile,
        tree.memory,
        tree.cost.reads,
        (reduction,),
        trees.whereabouts,
        2,
        entries,
        leaves=tree.leaves,
    )
