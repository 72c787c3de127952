"""How a pass walks its frame: in leaves, and a leaf block by block."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from treefold_engine.chunking import AxisChunks, Box, Cuts
from treefold_engine.logical.nodes import Dims, Node, Shape
from treefold_engine.logical.regions import Need, visit
from treefold_engine.planning.stored import Runs, StoredNodes


@dataclass(frozen=True, eq=False)
class Reading:
    dims: Dims
    shape: Shape
    roots: tuple[Node, ...]
    """The arrays that are computed for each block."""
    stored: StoredNodes
    grid: tuple[AxisChunks, ...]
    counts: Shape
    """How many of the grid's chunks a block takes along each axis."""
    inner: tuple[int, ...] = ()
    """The axes that run fastest: the reduced ones, so that the state in use stays in cache."""
    joins_files: bool = False
    """Whether a block may lie in several files, which costs a copy."""
    held: frozenset[Node] = frozenset()
    """Arrays whose chunks a task keeps until their last use, since several blocks need them."""

    @property
    def block(self) -> Shape:
        sides = zip(self.shape, self.counts, self.grid, strict=True)
        return tuple(min(length, count * chunks.width) for length, count, chunks in sides)

    @property
    def order(self) -> list[int]:
        """The axes from slowest to fastest."""
        return sorted(range(len(self.shape)), key=self.inner.__contains__)

    def needs(self, box: Box) -> dict[Node, list[Need]]:
        """What a part of the frame takes from each stored array."""
        found = defaultdict(list)
        for node, need in visit(self.roots, self.dims, box, self.stored) if all(box) else ():
            if node in self.stored:
                found[node].append(need)
        return found

    def cuts(self, spans: Runs) -> list[Sequence[range]]:
        """The blocks' spans along each axis."""
        if not all(map(any, spans)):
            return [[] for _ in spans]
        sides = zip(self.grid, spans, self.counts, strict=True)
        return [Cuts(chunks, along, n, by_file=n > 1 and not self.joins_files) for chunks, along, n in sides]

    def blocks(self, spans: Runs) -> Iterator[Box]:
        cuts, order = self.cuts(spans), self.order
        places = [order.index(axis) for axis in range(len(order))]
        for box in itertools.product(*(cuts[axis] for axis in order)):
            yield tuple(box[place] for place in places)

    def leaves(self, reads: Box, wanted: int) -> list[Box]:
        """Cut the inner axes at chunk borders, outermost first, into about `wanted` boxes."""
        per_axis = [[span] for span in reads]
        for axis in self.inner if all(reads) else ():
            span, chunks = reads[axis], self.grid[axis]
            touched = chunks.touched(span)
            count = min(wanted, touched)
            if count > 1:
                first = chunks.chunk_at(span.start)
                borders = (chunks.border(first + touched * k // count) for k in range(1, count))
                per_axis[axis] = [
                    range(*ends) for ends in itertools.pairwise((span.start, *borders, span.stop))
                ]
                wanted //= count
        return list(itertools.product(*per_axis))
