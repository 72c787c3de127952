"""Planning once for passes that differ only in which arrays they read, as those of 200 variables do."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from treefold_engine.expr.nodes import Expr
from treefold_engine.job.specs import OpSpec
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.nodes import Node, Table
from treefold_engine.logical.reductions import Reduction, Result
from treefold_engine.ops.ranks import RankOp
from treefold_engine.planning.blocks import below
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.reducing import TreePass
from treefold_engine.planning.stored import Scratch, StoredNode, StoredNodes
from treefold_engine.planning.ways import Way
from treefold_engine.reducers.tracing import Program

_OF_NO_CONCERN = ("serial", "step", "name", "fields")
"""Of nodes, reductions and their methods: these only name things."""


class KnownWays:
    def __init__(self, available: StoredNodes, numbers: Iterator[int]) -> None:
        """`numbers` are for arrays in scratch storage."""
        self._available, self._numbers = available, numbers
        self._known: dict[Hashable, tuple[list[Node], Way]] = {}

    def way(self, made: Sequence[Node], plan: Callable[[], Way]) -> Way:
        nodes = below(made, self._available)
        likeness = _likeness(made, nodes, self._available)
        if likeness not in self._known:
            self._known[likeness] = nodes, plan()
            return self._known[likeness][1]
        theirs, way = self._known[likeness]
        ours = dict(zip(theirs, nodes, strict=True))
        staged = {
            each: self._staged(ours[node], each) for part in way.before for node, each in part.writes.items()
        }
        return Way(*([self._for(ours, staged, each) for each in passes] for passes in way))

    def _staged(self, node: Node, like: StoredNode) -> StoredNode:
        assert isinstance(like.place, Scratch)
        return self._available[node].staged(like.info, replace(like.place, number=next(self._numbers)))

    def _for(self, ours: Mapping[Node, Node], staged: Mapping[StoredNode, StoredNode], like: Pass) -> Pass:
        reading = like.reading
        stored = {
            ours[node]: (staged[each] if each.is_staged else self._available[ours[node]].read_like(each))
            for node, each in reading.stored.items()
        }
        roots, held = (
            tuple(map(ours.__getitem__, reading.roots)),
            frozenset(map(ours.__getitem__, reading.held)),
        )
        each = replace(
            like,
            made=tuple(map(ours.__getitem__, like.made)),
            reading=replace(reading, roots=roots, stored=stored, held=held),
            reads={ours[node]: size for node, size in like.reads.items()},
            writes={ours[node]: staged[each] for node, each in like.writes.items()},
        )
        if not isinstance(each, TreePass):
            return each
        reductions: dict[Reduction, Any] = {
            theirs.reduction: node.reduction
            for theirs, node in ours.items()
            if isinstance(theirs, Result) and isinstance(node, Result)
        }
        return replace(each, members=tuple(map(reductions.__getitem__, each.members)))


def _likeness(made: Sequence[Node], nodes: Sequence[Node], available: StoredNodes) -> Hashable:
    """All that planning may look at. Nodes and reductions are known by their places."""
    places = {node: place for place, node in enumerate(nodes)}
    reductions: dict[Reduction, int] = {}

    def of_fields(whole: Any) -> Hashable:
        own = (getattr(whole, each.name) for each in fields(whole) if each.name not in _OF_NO_CONCERN)
        return type(whole), *map(of_value, own)

    def of_value(value: Any) -> Hashable:
        if isinstance(value, Node):
            return places.get(value) if value in places else of_fields(value)
        if isinstance(value, Reduction):
            return reductions.setdefault(value, len(reductions)), of_fields(value)
        if isinstance(value, Elements | Program | RankOp):
            return of_fields(value)
        if isinstance(value, OpSpec):
            return value.model_copy(update={"as_": None})
        if isinstance(value, tuple):
            return tuple(map(of_value, value))
        if isinstance(value, Expr):
            return None
        return value if isinstance(value, Hashable) else id(value)

    def of_node(node: Node) -> object:
        if node in available:
            return type(node), node.dims, available[node].info
        return node if isinstance(node, Table) else of_fields(node)

    return of_value(tuple(made)), *map(of_node, nodes)
