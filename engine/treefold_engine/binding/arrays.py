"""The arrays that a job reads, and working out now those that are small."""

from collections.abc import Hashable

from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.arrays.evaluation import Computed
from treefold_engine.arrays.source import Source
from treefold_engine.decoding import with_gaps
from treefold_engine.expr.nodes import walk
from treefold_engine.labels.classes import Classes
from treefold_engine.labels.reading import read_labels
from treefold_engine.logical.nodes import MOST_IN_TABLE, Dims, Node, Read, Table, table
from treefold_engine.logical.reductions import Result
from treefold_engine.settings import Limits


class Arrays:
    def __init__(self, limits: Limits, warnings: list[str]) -> None:
        self.limits, self.warnings = limits, warnings
        self.sources: list[Source] = []
        """By the numbers of the reads."""
        self._reads: dict[Hashable, Node] = {}
        self._tables: dict[Node, Node] = {}
        self.classes: dict[Hashable, Classes] = {}
        """Those found so far, since each of many variables may be grouped by the same key."""

    def read(self, source: Source, dims: Dims, name: str) -> Node:
        if source.info.dtype.kind in "USOT":
            return table(dims, read_labels(source))
        if (key := (id(source), dims, name)) not in self._reads:
            self._reads[key] = Read.of(len(self.sources), source.info, dims, name)
            self.sources.append(source)
        return self._reads[key]

    def source(self, node: Node) -> Source:
        """A source that computes the node, which must need no reduction."""
        return Computed.of(node, self.sources)

    def settled(self, node: Node) -> Node:
        """The node worked out as a table, if it is small and needs no reduction."""
        if node not in self._tables:
            stays = isinstance(node, Table) or node.size > MOST_IN_TABLE or needs_a_reduction(node)
            if stays:
                self._tables[node] = node
            else:
                self._tables[node] = table(node.dims, *with_gaps(*read_decoded(self.source(node))))
        return self._tables[node]


def needs_a_reduction(node: Node) -> bool:
    below = walk([node], lambda each: () if isinstance(each, Result) else each.inputs)
    return any(isinstance(each, Result) for each in below)
