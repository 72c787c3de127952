"""What every kind of pass has."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from treefold_engine.chunking import Box
from treefold_engine.logical.nodes import Node, Shape
from treefold_engine.logical.reductions import Result
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.stored import StoredNode
from treefold_engine.planning.tasks import Graph
from treefold_engine.planning.tiles import tile_count
from treefold_engine.settings import DeviceName


@dataclass(frozen=True, eq=False)
class Pass(ABC):
    """One walk over some arrays. Its cells are cut into tiles, and each tile is a tree of tasks."""

    made: tuple[Node, ...]
    reading: Reading
    device: DeviceName
    region: Box
    """The cells that it computes."""
    tile: Shape
    memory: int
    reads: Mapping[Node, int]
    """The bytes that it decodes of each array."""
    writes: Mapping[Node, StoredNode] = field(default_factory=dict, kw_only=True)
    """What it leaves in scratch storage."""
    leaves: int = field(default=1, kw_only=True)
    """How many each tile has."""

    @abstractmethod
    def add_tasks(self, graph: Graph, number: int, tile: Box) -> None: ...

    @property
    def is_order_free(self) -> bool:
        """Whether a leaf may fold into any other's state, and the outputs keep their bits."""
        return False

    @property
    def tiles(self) -> int:
        return tile_count(tuple(map(len, self.region)), self.tile)

    @property
    def piece(self) -> Shape:
        """The cells that a task stores at once."""
        return self.tile

    def piece_of(self, node: Node) -> Shape:
        if not isinstance(node, Result) or node in self.reading.stored:
            return self.piece
        return tuple(max(1, len(span)) for span in node.box_of(tuple(map(range, self.piece))))

    @property
    def bytes_read(self) -> int:
        return sum(self.reads.values())

    @property
    def bytes_written(self) -> int:
        cells = math.prod(map(len, self.region))
        return sum(
            stored.info.stored_itemsize * (cells if stored.is_staged else node.size)
            for node, stored in self.writes.items()
        )
