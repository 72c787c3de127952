"""A graph's outputs, with the labels and attributes that it gives them."""

from collections.abc import Mapping
from functools import partial

from treefold_engine.arrays.views import arrange
from treefold_engine.binding.arrays import Arrays, needs_a_reduction
from treefold_engine.binding.bound import Bound, bound_by
from treefold_engine.binding.catalog import Catalog
from treefold_engine.dtypes import is_supported
from treefold_engine.errors import brief, invalid
from treefold_engine.graphs.axes import Positional
from treefold_engine.graphs.binder import bind_nodes, blaming
from treefold_engine.graphs.moving import in_order
from treefold_engine.job import JobRequest
from treefold_engine.job.graph import Graph, GraphArray
from treefold_engine.labels.cf_attributes import is_used_up
from treefold_engine.logical.nodes import Node
from treefold_engine.logical.products import Product
from treefold_engine.metadata.model import Coordinate, Metadata
from treefold_engine.outputs import Kept
from treefold_engine.settings import Limits


def bind_graph(job: JobRequest, catalog: Catalog, limits: Limits) -> Bound:
    assert job.graph is not None
    return bound_by(partial(_outputs, job.graph, catalog), job, catalog, limits)


def changes_reading(name: str) -> bool:
    """Whether an attribute would have a result read otherwise than it was computed."""
    is_ours = name.startswith(("_", "treefold_")) and name != "treefold_intervals"
    return is_ours or is_used_up(name) or name in ("coordinates", "bounds", "climatology", "dtype")


def _outputs(graph: Graph, catalog: Catalog, arrays: Arrays) -> list[tuple[Product, Metadata]]:
    bound = bind_nodes(graph, catalog, arrays)
    sizes: dict[str, int] = {}
    with blaming("graph.attrs"):
        _check_attrs(graph.attrs)
    coords: dict[str, Node] = {}
    for name, spec in graph.coords.items():
        with blaming(f"graph.coords.{name}"):
            coords[name] = _node_of(spec, bound[spec.node], sizes)
            if needs_a_reduction(coords[name]) or name in graph.outputs:
                raise invalid(f"The coordinate {brief(name)} must be no output, and need no reduction.")
    made = []
    for name, spec in graph.outputs.items():
        with blaming(f"graph.outputs.{name}"):
            node = _node_of(spec, bound[spec.node], sizes)
            if not is_supported(node.dtype):
                raise invalid(f"{brief(name)} is text, and results hold numbers or dates.")
        own = {
            key: _placed(coords[key], labels, spec.dims, arrays)
            for key, labels in graph.coords.items()
            if set(labels.dims) <= set(spec.dims)
        }
        origins = tuple(map(Kept, range(len(spec.dims))))
        product = Product(name, node, "", origins, 1, "graph", tuple(spec.dims))
        made.append((product, Metadata(own, given=spec.attrs, about=graph.attrs)))
    return made


def _node_of(spec: GraphArray, array: Positional, sizes: dict[str, int]) -> Node:
    """`sizes` are those of the result's dimensions so far."""
    _check_attrs(spec.attrs)
    if not len(spec.dims) == len(set(spec.dims)) == len(array.shape):
        raise invalid(
            f"The dims {brief(spec.dims)} do not give each axis of {array.shape} a name of its own."
        )
    for dim, length in zip(spec.dims, array.shape, strict=True):
        if sizes.setdefault(dim, length) != length:
            raise invalid(f"The dimension {brief(dim)} has the lengths {sizes[dim]:,} and {length:,}.")
    return in_order(array)


def _check_attrs(attrs: Mapping[str, object]) -> None:
    for name in filter(changes_reading, attrs):
        raise invalid(f"The attribute {brief(name)} would change how the result is read. Leave it out.")


def _placed(node: Node, spec: GraphArray, dims: list[str], arrays: Arrays) -> Coordinate:
    axes = sorted(map(dims.index, spec.dims))
    source = arrange(arrays.source(node), tuple(spec.dims.index(dims[axis]) for axis in axes))
    return Coordinate(source, tuple(axes), spec.attrs)
