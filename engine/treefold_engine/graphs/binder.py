"""From a graph's nodes to the logical plan, one by one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.catalog import Catalog
from treefold_engine.dtypes import is_supported, parse_dtype
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.expr.cost import operations
from treefold_engine.expr.nodes import ExprTypeError
from treefold_engine.graphs import functions, moving, reducing
from treefold_engine.graphs.axes import Positional, claimed, reshape, sizes_of
from treefold_engine.graphs.opened import OpenedSources
from treefold_engine.graphs.space import SpaceBinder
from treefold_engine.job import graph as model
from treefold_engine.job.graph import Graph, GraphNode, too_intricate
from treefold_engine.logical.maps import scalar
from treefold_engine.logical.nodes import Map, Node, Table
from treefold_engine.logical.reductions import Result

# An expression that passes one of these is stored, and goes on from there. Three of the most terms fit a map.
_MOST_TERMS, _MOST_OPERATIONS, _MOST_DEPTH, _MOST_PATHS = 32, 600, 16, 2000
_MOST_EFFORT = 3_000_000
"""Of nodes and operations visited in binding, which take about a microsecond each."""
_MOST_CHAINED = 64
"""Reductions of one another's results. Each is a stage of the job, and is walked by recursion."""


def bind_nodes(graph: Graph, catalog: Catalog, arrays: Arrays) -> list[Positional]:
    binder = _Binder(graph, catalog, arrays)
    for number, node in enumerate(graph.nodes):
        with blaming(f"graph.nodes[{number}]"):
            binder.add(node)
    return binder.bound


@contextmanager
def blaming(field: str) -> Iterator[None]:
    try:
        yield
    except ExprTypeError as error:
        raise invalid(f"{field}: {error}.", field) from None
    except TreefoldError as error:
        is_placed = error.field == "weights" or (error.field or "").startswith("graph.")
        raise TreefoldError(error.code, error.detail, error.field if is_placed else field) from None


class _Binder:
    def __init__(self, graph: Graph, catalog: Catalog, arrays: Arrays) -> None:
        self.bound: list[Positional] = []
        self._sources, self._arrays = OpenedSources(graph.sources, catalog), arrays
        self._space = SpaceBinder(graph, self.bound, catalog, arrays)
        self._measures: dict[Node, tuple[int, int]] = {}
        self._effort = 0

    def add(self, spec: GraphNode) -> None:
        for used in (self.bound[number] for number in spec.used):
            if not all(used.shape) or not is_supported(used.dtype):
                raise invalid(f"Nothing is computed from {used.dtype} of shape {used.shape}.")
        array = self._made(spec, [self.bound[number] for number in spec.args])
        node = array.node
        paths, chained = self._measure(node)
        size = operations(scalar(node)) if isinstance(node, Map) else 0
        self._effort += paths + size
        if self._effort > _MOST_EFFORT or chained > _MOST_CHAINED:
            raise too_intricate()
        is_wide = isinstance(node, Map) and len(node.terms) > _MOST_TERMS
        is_deep = node.depth > _MOST_DEPTH or (node.depth > 5 and paths > _MOST_PATHS)
        if is_wide or is_deep or size > _MOST_OPERATIONS:
            array = replace(array, node=reducing.stored(node))
        self.bound.append(array)

    def _measure(self, node: Node) -> tuple[int, int]:
        """How many ways lead down to a stored array, which indexing follows; and the reductions in a row."""
        if node not in self._measures:
            below = [self._measure(each) for each in node.inputs]
            paths, chained = sum(count for count, _ in below), max((count for _, count in below), default=0)
            self._measures[node] = (1, chained + 1) if isinstance(node, Result) else (paths + 1, chained)
        return self._measures[node]

    def _made(self, spec: GraphNode, args: list[Positional]) -> Positional:
        match spec:
            case model.ReadNode():
                return self._read(spec)
            case model.MapNode():
                return functions.call(spec.function, args)
            case model.CastNode():
                return _cast(args[0], spec.dtype)
            case model.TakeNode():
                return moving.indexed(spec, args[0], args[1:], self._arrays.settled)
            case model.PadNode():
                return moving.padded(args[0], args[1], spec.widths)
            case model.ConcatNode():
                return moving.concatenation(args, spec.axis)
            case model.ReshapeNode():
                return reshape(args[0], tuple(spec.shape))
            case model.MixNode():
                return self._space.mixed(spec, args)
            case model.RegridNode():
                return self._space.regridded(spec, args)
            case model.ShapesNode():
                return self._space.by_shapes(spec, args)
        return reducing.reduced(spec, self.bound, self._arrays.settled, self._arrays.limits.max_groups)

    def _read(self, spec: model.ReadNode) -> Positional:
        array, taken = self._sources.array(spec), set[str]()
        names = array.dims if array.dims and array.is_named else [""] * len(array.shape)
        axes = tuple(claimed({dim: n}, taken) for dim, n in zip(names, array.shape, strict=True))
        node = self._arrays.read(array.source, tuple(sizes_of(axes)), spec.name or "data")
        if self._sources.is_given(spec) and node.size:
            node = self._arrays.settled(node)
        if isinstance(node, Table) and not node.dims and is_supported(node.dtype):
            node = functions.constant(node.values[()], node.dtype)
        return Positional(node, axes, node.dtype)


def _cast(array: Positional, name: str) -> Positional:
    dtype = parse_dtype(name)

    return Positional(functions.converted(array.node, dtype), array.axes, dtype)
