"""What every kind of pass has."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from treefold_engine.chunking import Box, shape_of
from treefold_engine.logical.nodes import Node, Shape
from treefold_engine.logical.reductions import Result
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.stored import StoredNode
from treefold_engine.planning.tasks import Graph, Task
from treefold_engine.planning.tiles import tile_count, tiles_of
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
    series: Shape | None = field(default=None, kw_only=True)
    """Where tiles are too many for tasks of their own: the cells whose trees one task runs in turn."""

    @abstractmethod
    def add_tasks(self, graph: Graph, number: int, tile: Box) -> None: ...

    def add_all_tasks(self, graph: Graph, number: int) -> None:
        for cells in tiles_of(self.region, self.series or self.tile):
            if self.series:
                graph.add(Task("series", number, cells, cells, device=self.device))
            else:
                self.add_tasks(graph, number, cells)

    @property
    def tasks_per_tile(self) -> int:
        """About, so that a plan can be judged before its tasks are listed."""
        return self.leaves

    @property
    def readers(self) -> int:
        """How many tasks share its reading."""
        return tile_count(shape_of(self.region), self.series) if self.series else self.tiles * self.leaves

    @property
    def tasks(self) -> int:
        return self.readers if self.series else self.tiles * self.tasks_per_tile

    @property
    def names_read(self) -> list[str]:
        return list(dict.fromkeys(array.name for array in self.reading.stored.values()))

    @property
    def names_written(self) -> list[str]:
        return [array.name for array in self.writes.values()]

    @property
    def is_order_free(self) -> bool:
        """Whether a leaf may fold into any other's state, and the outputs keep their bits."""
        return False

    @property
    def tiles(self) -> int:
        return tile_count(shape_of(self.region), self.tile)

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
