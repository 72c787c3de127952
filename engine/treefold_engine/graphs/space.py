"""A graph's sparse reductions. Its arrays have no labels, so a node is given those of its grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from treefold_engine.binding import sparse
from treefold_engine.binding.arrays import Arrays, needs_a_reduction
from treefold_engine.binding.catalog import Catalog, Contents
from treefold_engine.binding.grids import locate
from treefold_engine.binding.regridding import regrid
from treefold_engine.binding.shapes import ShapesKey, group_by_shapes
from treefold_engine.binding.values import Coord, Value
from treefold_engine.dimensions import placeholders
from treefold_engine.dtypes import F64, I64, Array
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.graphs import reducing
from treefold_engine.graphs.axes import (
    Axis,
    Positional,
    along,
    shared_axes,
    sizes_of,
    storage_order,
    unused,
)
from treefold_engine.graphs.functions import converted
from treefold_engine.graphs.moving import in_order
from treefold_engine.job import graph as model
from treefold_engine.job.model import StepSpec
from treefold_engine.job.sources import source_spec
from treefold_engine.job.specs import GroupSpec
from treefold_engine.labels.projections import crs_of
from treefold_engine.labels.reading import read_labels
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.maps import spread
from treefold_engine.logical.nodes import Dims, Node
from treefold_engine.logical.pairs import Listed, check_listed
from treefold_engine.logical.sparse import Pairing, share, target_key
from treefold_engine.logical.step_input import Grouped
from treefold_engine.space import sphere
from treefold_engine.space.axes import listed
from treefold_engine.space.features import Features


class SpaceBinder:
    """`bound` are all the graph's arrays so far."""

    def __init__(self, graph: model.Graph, bound: list[Positional], catalog: Catalog, arrays: Arrays) -> None:
        self._graph, self._bound, self._catalog, self._arrays = graph, bound, catalog, arrays

    def mixed(self, spec: model.MixNode, args: Sequence[Positional]) -> Positional:
        node, old, kept = _with_named_axes(args[0], spec.axes)
        cells, shares = map(self._values, args[1:])
        sizes = tuple(node.sizes[dim] for dim in old)
        are_cells = cells.dtype.kind in "iu" and ((cells >= 0) & (cells < np.prod(sizes))).all()
        if not (are_cells and cells.ndim > 1 and cells.shape == shares.shape and shares.dtype.kind == "f"):
            raise invalid("A mix takes positions within its axes, and a float for each, along a last axis.")
        *shape, count = cells.shape
        rows = cells.reshape(-1, count).astype(I64), shares.reshape(-1, count).astype(F64)
        pairing = Pairing(Listed.of(tuple(shape), sizes, listed(*rows)), old, share())
        new = dict(zip(_new_dims(len(shape), old, kept), shape, strict=True))
        groups = [Grouped(dim, target_key(length), old) for dim, length in new.items()]
        return _placed(sparse.reduced("interp", node, "mean", groups, pairing, skipna=False), kept, new)

    def regridded(self, spec: model.RegridNode, args: Sequence[Positional]) -> Positional:
        node, old, kept = _with_named_axes(args[0], spec.axes)
        dims = _new_dims(_rank_of(spec.like, args), old, kept)
        like = self._coords(spec.like, args, dims)
        weights = None
        if spec.weights is not None:
            weights = partial(self._variable, self._catalog.contents(source_spec(spec.weights), "weights"))
        value = Value(node, self._coords(spec.grid, args, old, node.sizes))
        made = regrid(value, self._arrays, like, spec.method, spec.min_coverage, weights).node
        return _placed(made, kept, {dim: made.sizes[dim] for dim in dims})

    def by_shapes(self, spec: model.ShapesNode, args: Sequence[Positional]) -> Positional:
        plain = self._graph.nodes[spec.args[0]]
        if not isinstance(plain, model.ReduceNode) or plain.groups or plain.windows or plain.scan:
            raise invalid("The first argument of 'shapes' is a reduction without groups, windows or a scan.")
        if len(set(spec.axes) & set(plain.axes)) < len(spec.axes):
            raise invalid("The axes of the grid are distinct, and among those that are reduced.")
        key = ShapesKey("shapes", GroupSpec(cover=spec.cover), self._features(spec, args))

        def paired(step: StepSpec, elements: Elements, axes: Sequence[Axis]) -> reducing.Paired:
            dims = tuple(next(iter(axes[axis])) for axis in spec.axes)
            sizes = sizes_of(axes)
            place = locate(self._coords(spec.grid, args, dims, sizes), "The array to group by shapes")
            if spec.areas is not None:
                areas = _argument(args, spec.areas)
                if areas.shape != tuple(sizes[dim] for dim in dims):
                    raise invalid("The areas do not have the shape of the grid.")
                own = along(areas, [{dim: sizes[dim]} for dim in dims])
                place = replace(place, areas=converted(own, F64))
            grouped, _, pairings = group_by_shapes(key, step, elements, place, self._arrays)
            return grouped._replace(name=unused(sizes, "shape")), pairings

        most = self._arrays.limits.max_groups
        return reducing.reduced(plain, self._bound, self._arrays.settled, most, paired)

    def _features(self, spec: model.ShapesNode, args: Sequence[Positional]) -> Features:
        if isinstance(given := spec.shapes, model.StoredShapes):
            features = self._catalog.shapes(given.shapes, given.by, "shapes")
            if features.digest != given.digest:
                detail = "The shapes have other labels than when they were opened. Group by them again."
                raise TreefoldError("conflict", detail)
            return features
        content, ends, groups = (self._values(_argument(args, at)) for at in given.arguments)
        are_whole = content.dtype == np.uint8 and ends.dtype == groups.dtype == I64
        if not are_whole or ends.ndim != 1 or ends.shape != groups.shape:
            raise invalid("Shapes are their bytes, and for each feature an int64 end and group.")
        sphere.require_geo("Grouping by shapes", "shapely", "pyproj")
        packed = content.tobytes()
        parts = zip([0, *ends.tolist()], ends.tolist(), strict=False)
        geometries = np.array([packed[start:end] or None for start, end in parts], object)
        try:
            crs = crs_of({"crs_wkt": given.crs_wkt})
        except ValueError as error:
            raise invalid(f"The shapes' projection cannot be used: {error}.") from None
        return Features(geometries, groups, crs and sphere.name_of(crs), run_clockwise=True)

    def _coords(
        self,
        grid: model.GridSpec,
        args: Sequence[Positional],
        dims: Dims,
        sizes: Mapping[str, int] | None = None,
    ) -> dict[str, Coord]:
        coords = {}
        if len(dims) != _rank_of(grid, args):
            raise invalid("A grid's labels do not lie along all of its axes.")
        for number, each in enumerate((grid.y, grid.x)):
            labels = _argument(args, each.labels)
            own = dims if len(labels.shape) == len(dims) else (dims[number],)
            bounds = None if each.bounds is None else self._values(_argument(args, each.bounds))
            fits = not sizes or labels.shape == tuple(sizes[dim] for dim in own)
            if bounds is not None:
                fits &= bounds.shape[:-1] == labels.shape and bounds.dtype.kind in "iuf"
            if not fits or len(own) != len(labels.shape):
                raise invalid(f"The labels or bounds of {each.name!r} do not have the shape of their axes.")
            source = self._arrays.source(_known(labels))
            coords[each.name] = Coord(each.name, own, source, each.attrs, bounds=partial(_same, bounds))
        if grid.projection is not None:
            name = unused(coords, "crs")
            coords[name] = Coord(name, (), source, grid.projection, is_projection=True)
        return coords

    def _values(self, array: Positional) -> Array:
        node = _known(array)
        check_listed(node.size // (32 if node.dtype.itemsize == 1 else 4))
        return read_labels(self._arrays.source(node))

    def _variable(self, contents: Contents, name: str) -> Value | None:
        found = contents.find(name)
        if found is None:
            return None
        dims = tuple(placeholders(len(found.shape)))
        return Value(self._arrays.read(found.source, dims, name), attrs=found.attrs)


def _same(bounds: Array | None) -> Array | None:
    return bounds


def _argument(args: Sequence[Positional], place: int) -> Positional:
    if place >= len(args):
        raise invalid(f"There is no argument {place}.")
    return args[place]


def _rank_of(grid: model.GridSpec, args: Sequence[Positional]) -> int:
    rank = len(_argument(args, grid.y.labels).shape) if grid.is_mesh else 2
    if rank not in (1, 2):
        raise invalid("A grid has one axis or two.")
    return rank


def _known(array: Positional) -> Node:
    if needs_a_reduction(array.node):
        raise invalid("Labels, bounds and shapes must be known before the job runs. Compute them first.")
    return in_order(array)


def _with_named_axes(array: Positional, numbers: Sequence[int]) -> tuple[Node, Dims, list[Axis]]:
    """Its node, the one dimension of each of these axes, and the other axes."""
    if len(set(numbers)) < len(numbers) or max(numbers) >= len(array.shape):
        raise invalid(f"The axes {list(numbers)} are not distinct ones of the shape {array.shape}.")
    axes = shared_axes([array], array.shape, numbers)
    node, own = along(array, axes), sizes_of(axes[number] for number in numbers)
    node = spread(node, storage_order([node], node.sizes | own))
    return node, tuple(own), [axis for number, axis in enumerate(axes) if number not in numbers]


def _new_dims(count: int, old: Dims, kept: Sequence[Axis]) -> Dims:
    """The old names where they can serve, which keeps the order in storage."""
    taken, dims = {*old, *sizes_of(kept)}, list(old[:count])
    while len(dims) < count:
        dims.append(unused({*taken, *dims}))
    return tuple(dims)


def _placed(node: Node, kept: Sequence[Axis], new: Mapping[str, int]) -> Positional:
    return Positional(node, (*kept, *({dim: length} for dim, length in new.items())), node.dtype)
