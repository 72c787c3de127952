"""Fingerprints of the parts of a logical plan: two with one digest have the same values.

A part's fingerprint leaves out whatever lies beyond the part, such as the length of an archive that grows.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from treefold_engine.arrays.evaluation import Evaluator, picked
from treefold_engine.arrays.source import Source
from treefold_engine.chunking import Box, box_of
from treefold_engine.expr.nodes import walk
from treefold_engine.logical.elements import numbered
from treefold_engine.logical.layouts import Concat, Reshape
from treefold_engine.logical.maps import scalar
from treefold_engine.logical.nodes import Along, Apply, Dims, Iota, Map, Node, Read, Table, Take
from treefold_engine.logical.reductions import Ranks, Reduce, Reduction, Result, Scan, Window
from treefold_engine.logical.regions import hull, inside, project, shares, taken_from
from treefold_engine.logical.sparse import OfPair, Sparse
from treefold_workers.saving.fingerprints import Fingerprint, fingerprint_of, unverifiable
from treefold_workers.saving.identity import Identities

_MOST_DEPTH = 25
"""Of nodes within one another, each of which takes several of Python's frames."""


class _TooDeepError(Exception):
    """Its arguments are a node and a box, whose fingerprint is to be found first."""


class _Depth(threading.local):
    nodes = 0


class NodeFingerprints:
    def __init__(self, sources: Sequence[Source], identities: Identities) -> None:
        self._sources, self._identities = sources, identities
        self._known: dict[tuple[Node, Box], Fingerprint] = {}
        self._depth = _Depth()
        self.of_method = cache(self._of_method)
        self._formula = cache(lambda node: fingerprint_of(numbered(scalar(node), node.terms)))

    def within(self, nodes: Sequence[Node], dims: Dims, box: Box) -> list[Fingerprint]:
        """Of each node's part of a box in a frame."""
        return [self.of(node, project(dims, box, node)) for node in nodes]

    def of(self, node: Node, box: Box) -> Fingerprint:
        """A chain may be longer than Python's stack, so it is worked out in stretches, from its end."""
        if self._depth.nodes:
            return self._of(node, box)
        waiting = [(node, box)]
        while waiting:
            try:
                self._of(*waiting[-1])
                waiting.pop()
            except _TooDeepError as error:
                waiting.append(error.args)
        return self._known[node, box]

    def _of(self, node: Node, box: Box) -> Fingerprint:
        if (node, box) not in self._known:
            if self._depth.nodes == _MOST_DEPTH:
                raise _TooDeepError(node, box)
            self._depth.nodes += 1
            try:
                content = self._content(node, box) if all(box) else None
            finally:
                self._depth.nodes -= 1
            self._known[node, box] = fingerprint_of(node.dims, node.dtype, box, content)
        return self._known[node, box]

    def _content(self, node: Node, box: Box) -> Any:
        if isinstance(node, Read):
            return self._identities.of(self._sources[node.number], box)
        if isinstance(node, OfPair):
            return "of a pair"
        if isinstance(node, Table):
            return picked(node.values, box), node.decoding
        if isinstance(node, Iota):
            return "positions"
        if isinstance(node, Map):
            return self._formula(node), self.within(node.terms, node.dims, box)
        if isinstance(node, Take):
            return self._taken(node, box)
        if isinstance(node, Apply):
            return self._applied(node, box)
        if isinstance(node, Concat):
            parts = ((part, hull(own)) for part, own in shares(node, box))
            return node.dim, [(own, self.within([part], node.dims, own)) for part, own in parts]
        if isinstance(node, Reshape):
            inner = (
                [node.sizes[dim] for dim in node.new[1:]],
                [node.operand.sizes[dim] for dim in node.old[1:]],
            )
            return node.old, node.new, inner, self.of(node.operand, node.cover(box)[0])
        if isinstance(node, Result):
            return node.name, node.axes, self._reduced(node.reduction, node.cells_of(box))
        return unverifiable(f"nothing tells whether a {type(node).__name__} has changed")

    def _applied(self, node: Apply, box: Box) -> Any:
        """A function such as a lookup holds all the labels, so its values are a steadier fingerprint."""
        if any(isinstance(each, Read | Result) for each in walk([node.operand], lambda each: each.inputs)):
            return node.function, node.fill, self.of(node.operand, box)
        return Evaluator((), lambda *_: NotImplemented).block(node, box)[:2]

    def _taken(self, node: Take, box: Box) -> Any:
        index: list[Any] = []
        for each in node.index:
            if isinstance(each, Along):
                span = inside(each, box[node.dims.index(each.dim)])
                index.append((each.dim, span, each.positions[span.start : span.stop]))
            else:
                index.append(self.of(each, project(node.dims, box, each)))
        return index, self.of(node.base, hull(taken_from(node, box)))

    def _reduced(self, reduction: Reduction, cells: Box) -> Any:
        reads = reduction.reads(cells)
        if isinstance(reduction, Scan):
            axis = reduction.axis
            reads = (*reads[:axis], range(reads[axis].stop), *reads[axis + 1 :])
        return self.of_method(reduction), reads, self.within(reduction.inputs, reduction.elements.dims, reads)

    def _of_method(self, reduction: Reduction) -> Fingerprint:
        """All but its elements."""
        elements, method = reduction.elements, reduction.method
        if isinstance(method, Ranks):
            return fingerprint_of(elements.dims, elements.formula, method, _geometry(reduction))
        reducer = reduction.reducer
        exprs = reducer.identity, reducer.lift, reducer.step, reducer.merge, reducer.finish
        strides = [elements.shape[axis] for axis in _indexed(reduction)[1:] if reducer.reads_index]
        return fingerprint_of(
            elements.dims, elements.formula, exprs, method.count_bits, strides, _geometry(reduction)
        )

    def of_whole(self, node: Node) -> Fingerprint:
        return self.of(node, box_of(node.shape))


def _indexed(reduction: Reduction) -> list[int]:
    """The axes that an element's index counts along."""
    return sorted(reduction.axes) if isinstance(reduction, Reduce) else []


def _geometry(reduction: Reduction) -> Any:
    if isinstance(reduction, Window):
        return [replace(each, length=0, outputs=0, origin=None) for each in reduction.windows], reduction.taps  # type: ignore[arg-type]
    if isinstance(reduction, Scan):
        return "scan", reduction.axis
    if isinstance(reduction, Sparse):
        return reduction.axes, reduction.repeats, reduction.paired, reduction.pairs.digest
    assert isinstance(reduction, Reduce)
    return reduction.axes, reduction.repeats
