"""A job as a graph of array operations on positions, which is how xarray programs are sent.

Its nodes mean what NumPy's functions do. Each refers to earlier ones by number, so there are no cycles.
"""

import math
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from treefold_engine.errors import invalid, too_large
from treefold_engine.job.base import Part, Whole
from treefold_engine.job.dataset import ShapesRequest
from treefold_engine.job.selection import Finite
from treefold_engine.job.sources import Name, SourceField, Uri
from treefold_engine.job.specs import OpSpec

GRAPH_VERSION = 1
MAX_NODES = 50_000
MAX_DEPTH = 5000
MAX_REDUCTIONS = 5000
MAX_OUTPUTS = 5000
MAX_AXES = 32

_REMEDY = "Compute fewer values at once, or keep a part on the service with persist()."

Count: TypeAlias = Annotated[int, Field(ge=0, le=2**62)]
Length: TypeAlias = Annotated[int, Field(ge=1, le=2**62)]
Axis: TypeAlias = Annotated[int, Field(ge=0, lt=MAX_AXES)]
Shape: TypeAlias = Annotated[list[Length], Field(max_length=MAX_AXES)]
One: TypeAlias = Annotated[list[Count], Field(min_length=1, max_length=1)]
Attrs: TypeAlias = dict[Name, str | int | Finite | list[str] | list[int | Finite]]


class _Node(Part):
    args: list[Count] = Field(default_factory=list)

    @property
    def used(self) -> list[int]:
        """The numbers of the nodes that it is made from."""
        return self.args


class ReadNode(_Node):
    """An array of a source, which must still have this shape."""

    kind: Literal["read"]
    args: Annotated[list[Count], Field(max_length=0)] = Field(default_factory=list)
    source: Count
    name: Annotated[str, Field(max_length=1024)] | None = None
    shape: Annotated[list[Count], Field(max_length=MAX_AXES)]


class MapNode(_Node):
    """A ufunc, or `where`."""

    kind: Literal["map"]
    args: Annotated[list[Count], Field(min_length=1, max_length=3)]
    function: Name


class CastNode(_Node):
    kind: Literal["cast"]
    args: One
    dtype: Name


class Slice(Part):
    """Position `i` of the result's `axis` takes `start + i * step`."""

    axis: Axis
    start: Count = 0
    step: Whole = 1


class TakeNode(_Node):
    """Indexing, transposing and broadcasting. Each "key" is the next argument, which holds positions."""

    kind: Literal["take"]
    args: Annotated[list[Count], Field(min_length=1, max_length=MAX_AXES + 1)]
    index: Annotated[list[Count | Slice | Literal["key"]], Field(max_length=MAX_AXES)]
    shape: Shape


class PadNode(_Node):
    """The second argument is the one value that is put before and after."""

    kind: Literal["pad"]
    args: Annotated[list[Count], Field(min_length=2, max_length=2)]
    widths: Annotated[
        list[Annotated[list[Count], Field(min_length=2, max_length=2)]], Field(max_length=MAX_AXES)
    ]


class ConcatNode(_Node):
    kind: Literal["concat"]
    args: Annotated[list[Count], Field(min_length=1, max_length=MAX_NODES)]
    axis: Axis


class ReshapeNode(_Node):
    kind: Literal["reshape"]
    args: One
    shape: Shape


class GroupCodes(Part):
    """`node` holds each element's group, or a negative number for none."""

    node: Count
    count: Length


class AxisWindowSpec(Part):
    size: Length
    stride: Length = 1
    before: Count = 0
    after: Count = 0
    wrap: bool = False
    """It is centred and runs round the ends, in place of any padding."""
    weights: list[Finite] | None = None


class ReduceNode(_Node):
    """An op along `axes`. All its arrays broadcast together.

    A plain one gives any axis of quantiles, one for each key, the kept axes, and any axis of bins. With
    `windows`, one for each of `axes`, or with `scan`, every axis stays.
    """

    kind: Literal["reduce"]
    args: Annotated[list[Count], Field(min_length=1, max_length=16)]
    op: OpSpec
    axes: Annotated[list[Axis], Field(max_length=MAX_AXES)]
    dtype: Name
    skipna: bool = False
    min_count: Count = 0
    weights: Count | None = None
    groups: Annotated[list[GroupCodes], Field(max_length=8)] = Field(default_factory=list)
    windows: Annotated[list[AxisWindowSpec], Field(min_length=1, max_length=MAX_AXES)] | None = None
    scan: bool = False
    time_steps: Count | None = None
    """Whole numbers that rise by one where the next element is the next time step."""

    @property
    def used(self) -> list[int]:
        beside = [self.weights, self.time_steps, *(key.node for key in self.groups)]
        return [*self.args, *(number for number in beside if number is not None)]


class MixNode(_Node):
    """Weighted means of a few elements each. Its axes are the kept ones, and then the second argument's.

    That one holds positions in C order over `axes`, and the third their weights. Their last axis is averaged.
    """

    kind: Literal["mix"]
    args: Annotated[list[Count], Field(min_length=3, max_length=3)]
    axes: Annotated[list[Axis], Field(min_length=1, max_length=MAX_AXES)]


class GridLabels(Part):
    """Its arrays are places among the node's arguments."""

    name: Name
    labels: Count
    bounds: Count | None = None
    attrs: Attrs = Field(default_factory=dict)


class GridSpec(Part):
    y: GridLabels
    x: GridLabels
    is_mesh: bool = False
    """Both lie along all of its axes."""
    projection: Attrs | None = None
    """A CF grid mapping."""


class _OnGrid(_Node):
    args: Annotated[list[Count], Field(min_length=3, max_length=16)]
    axes: Annotated[list[Axis], Field(min_length=1, max_length=2)]
    grid: GridSpec


class RegridNode(_OnGrid):
    """The first argument on the grid `like`, whose axes come last."""

    kind: Literal["regrid"]
    like: GridSpec
    method: Name = "conservative"
    min_coverage: Finite | None = None
    weights: Uri | None = None


class StoredShapes(ShapesRequest):
    digest: Name
    """That their labels had when they were opened."""


class PackedShapes(Part):
    arguments: Annotated[list[Count], Field(min_length=3, max_length=3)]
    """The places of all features' WKB, of where each ends, and of each one's group."""
    crs_wkt: str | None = None


class ShapesNode(_OnGrid):
    """The first argument is a reduction, which is made for each shape. They stand where a key's groups do."""

    kind: Literal["shapes"]
    shapes: StoredShapes | PackedShapes
    cover: Literal["fraction", "center", "touched"] = "fraction"
    areas: Count | None = None


GraphNode: TypeAlias = Annotated[
    ReadNode
    | MapNode
    | CastNode
    | TakeNode
    | PadNode
    | ConcatNode
    | ReshapeNode
    | ReduceNode
    | MixNode
    | RegridNode
    | ShapesNode,
    Field(discriminator="kind"),
]


class GraphSource(Part):
    source: SourceField
    labels: dict[str, Name] = Field(default_factory=dict)
    """The digest that each of these coordinates had when the source was opened."""


class GraphArray(Part):
    node: Count
    dims: Annotated[list[Name], Field(max_length=MAX_AXES)]
    attrs: Attrs = Field(default_factory=dict)


class Graph(Part):
    version: Literal[1]
    sources: list[GraphSource]
    nodes: list[GraphNode]
    outputs: Annotated[dict[Name, GraphArray], Field(min_length=1)]
    coords: dict[Name, GraphArray] = Field(default_factory=dict)
    """Each labels the outputs that have its dimensions."""
    attrs: Attrs = Field(default_factory=dict)


def check_counts(graph: Any) -> None:
    """On decoded JSON, since checking each part of a huge graph would take seconds."""
    limits = {"nodes": MAX_NODES, "sources": MAX_NODES, "outputs": MAX_OUTPUTS, "coords": MAX_OUTPUTS}
    for field, most in limits.items() if isinstance(graph, dict) else ():
        if isinstance(entries := graph.get(field), list | dict) and len(entries) > most:
            raise too_large(
                f"The graph has {len(entries):,} {field}; the limit is {most:,}. {_REMEDY}", f"graph.{field}"
            )


def check_graph(graph: Graph) -> None:
    depths: list[int] = []
    for number, node in enumerate(graph.nodes):
        field = f"graph.nodes[{number}]"
        if max(node.used, default=-1) >= number:
            raise invalid(f"{field} uses node {max(node.used)}, which does not come before it.", field)
        if isinstance(node, ReadNode) and node.source >= len(graph.sources):
            raise invalid(f"{field} reads source {node.source}, but there are {len(graph.sources)}.", field)
        depths.append(1 + max((depths[each] for each in node.used), default=0))
        if depths[-1] > MAX_DEPTH:
            raise too_large(f"The graph is over {MAX_DEPTH:,} nodes deep, the limit. {_REMEDY}", field)
    if (count := sum(isinstance(node, ReduceNode) for node in graph.nodes)) > MAX_REDUCTIONS:
        raise too_large(
            f"The graph has {count:,} reductions; the limit is {MAX_REDUCTIONS:,}. {_REMEDY}", "graph.nodes"
        )
    for kind, arrays in (("outputs", graph.outputs), ("coords", graph.coords)):
        for name, array in arrays.items():
            if array.node >= len(graph.nodes):
                field = f"graph.{kind}.{name}"
                raise invalid(f"{field} is node {array.node}, but there are {len(graph.nodes)}.", field)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) > MAX_AXES or math.prod(shape) > 2**62:
        raise too_large(f"An array of shape {shape} is past the limit of {MAX_AXES} axes and 2**62 elements.")


def too_intricate() -> Exception:
    return too_large(f"The graph would take too long to plan. {_REMEDY}", "graph.nodes")
