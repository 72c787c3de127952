"""Finding a value's horizontal grid among its coordinates, and the areas of its cells."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from treefold_engine import units
from treefold_engine.arrays.in_memory import array_source
from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import arrange
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.values import Coord, Value
from treefold_engine.dtypes import F64, Array
from treefold_engine.errors import TreefoldError, brief, invalid, too_large
from treefold_engine.labels.horizontal import placings
from treefold_engine.labels.projections import crs_of, unit_scale
from treefold_engine.labels.reading import read_labels
from treefold_engine.logical import elementwise
from treefold_engine.logical.nodes import Dims, Node, applied, iota, table
from treefold_engine.space import sphere
from treefold_engine.space.axes import TURN, Axis
from treefold_engine.space.grids import Grid, Lattice, Mesh
from treefold_engine.space.sphere import LON_LAT, UNKNOWN

MOST_CELLS_OF_A_MESH = 2**23


@dataclass(frozen=True)
class Located:
    """A grid as a value has it."""

    grid: Grid
    dims: Dims
    """Along the grid's axes."""
    axes: tuple[Coord, ...]
    """The labels that place it: y and x, or latitude and longitude."""
    coords: Mapping[str, Coord]
    """All that lie along it, and its projection."""
    areas: Node | None = None
    """Of its cells, if they are given."""


def locate(coords: Mapping[str, Coord], subject: str) -> Located:
    in_rows, on_map, mesh = placings(
        (c for c in coords.values() if c.source.info.dtype.kind in "iuf"), subject
    )
    projection = next((each for each in coords.values() if each.is_projection), None)
    grid: Grid
    if in_rows:
        axes, grid = in_rows, _lattice(*in_rows, LON_LAT, is_in_degrees=True)
    elif on_map and projection and (projected := _projected(*on_map, projection, bool(mesh))):
        axes, grid = on_map, projected
    elif mesh:
        axes, grid = mesh, _mesh(*mesh)
    else:
        assert on_map
        axes, grid = on_map, _lattice(*on_map, UNKNOWN, is_in_degrees=False)
    dims = tuple(dict.fromkeys(dim for each in axes for dim in each.dims))
    own = {n: c for n, c in coords.items() if c.is_projection or (c.dims and set(c.dims) <= set(dims))}
    return Located(grid, dims, axes, own)


def _in_degrees(values: Array, coord: Coord) -> Array:
    is_in_radians = str(coord.attrs.get("units", "")).lower().startswith("rad")
    return np.rad2deg(values.astype(F64)) if is_in_radians else values.astype(F64)


def _labels_and_bounds(coord: Coord) -> tuple[Array, Array | None]:
    """A single label's cell is as wide as it was before it was selected."""
    labels, bounds = read_labels(coord.source), coord.bounds()
    if bounds is None and len(labels) == 1 and coord.origin and coord.places and len(coord.origin.shape) == 1:
        whole = Axis.of(coord.name, read_labels(coord.origin.source), None)
        bounds = np.stack([whole.lows, whole.highs], axis=1)[np.asarray(coord.places[0])]
    return labels, bounds


def _lattice(y: Coord, x: Coord, crs: str, is_in_degrees: bool, scale: float = 1) -> Lattice:
    def axis(coord: Coord) -> Axis:
        labels, bounds = _labels_and_bounds(coord)
        convert = (
            partial(_in_degrees, coord=coord) if is_in_degrees else partial(np.multiply, np.float64(scale))
        )
        period = TURN if is_in_degrees and coord is x else 0
        ends = None if bounds is None else convert(bounds)
        return Axis.of(coord.name, convert(labels), ends, period, is_latitude=is_in_degrees and coord is y)

    return Lattice(axis(y), axis(x), crs)


def _projected(y: Coord, x: Coord, projection: Coord, has_another_way: bool) -> Lattice | None:
    sphere.require_geo("A grid in a projection", "pyproj", "rasterio")
    own_units = str(x.attrs.get("units", ""))
    try:
        crs = crs_of(projection.attrs, own_units)
        return crs and _lattice(y, x, sphere.name_of(crs), crs.is_geographic, unit_scale(crs, own_units))
    except ValueError as error:
        if has_another_way:
            return None
        raise invalid(f"The projection {brief(projection.name)} cannot be used: {error}.") from None


def _mesh(lat: Coord, lon: Coord) -> Mesh:
    if (size := math.prod(lat.source.info.shape)) > MOST_CELLS_OF_A_MESH:
        raise too_large(
            f"This curvilinear or unstructured grid has {size:,} cells; "
            f"the limit is {MOST_CELLS_OF_A_MESH:,}. Select less of it."
        )

    def read(coord: Coord, source: Source) -> Array:
        values = _in_degrees(read_labels(source), coord)
        order = (*map(coord.dims.index, lat.dims), *range(len(lat.dims), values.ndim))
        return np.ascontiguousarray(np.where(abs(values) < 1e4, values, np.nan).transpose(order))

    x, y = read(lon, lon.source), read(lat, lat.source)
    if (abs(y) > 90.001).any():
        raise invalid(f"{brief(lat.name)} reaches {np.nanmax(abs(y)):g}, so it is no latitude in degrees.")
    xs, ys = map(_corners, (lon, lat))
    return Mesh(x, y, (read(lon, xs), read(lat, ys))) if xs and ys else Mesh(x, y)


def _corners(coord: Coord) -> Source | None:
    if coord.origin:
        found = coord.beside(coord.origin.attrs.get("bounds"))
    else:
        found = None if (bounds := coord.bounds()) is None else array_source(bounds)
    fits = found and found.info.shape[:-1] == coord.source.info.shape and found.info.shape[-1] > 2
    return found if fits else None


def cell_area(value: Value, arrays: Arrays) -> Value:
    place = locate(value.coords, brief(value.name or "this"))
    area = area_of(place, arrays)
    if area is None:
        raise invalid(f"{brief(value.name or 'this')} has points without 'bounds', so they have no area")
    y, x = (str(each.attrs.get("units")) for each in place.axes)
    if place.grid.crs == UNKNOWN:
        sides = [units.conversion(each, "m") for each in (y, x)]
        if sides[0] is None or sides[1] is None:
            raise invalid(f"{brief(value.name or 'this')} names no projection, and its labels are no lengths")
        area = elementwise.call(operator.mul, area, sides[0].scale * sides[1].scale)
    return Value(
        area, place.coords, {"units": "m2", "standard_name": "cell_area"}, "cell_area", is_labels=True
    )


def area_of(place: Located, arrays: Arrays) -> Node | None:
    """None for points. It is worked out block by block where a grid is large."""
    grid = place.grid
    if measured := place.areas or _measured_area(place, arrays):
        return measured
    if isinstance(grid, Mesh):
        return table(place.dims, grid.areas()) if grid.has_cells else None
    heights, widths = (table((dim,), side) for dim, side in zip(place.dims, grid.sides(), strict=True))
    area = elementwise.call(operator.mul, heights, widths)
    return stretched(area, place, arrays)


def stretched(node: Node, place: Located, arrays: Arrays) -> Node:
    """From areas on a projection's map to true ones."""
    grid = place.grid
    if isinstance(grid, Mesh) or not grid.is_stretched:
        return node
    rows, columns = map(iota, place.dims, grid.shape)
    numbers = elementwise.call(lambda row, column: row * grid.shape[1] + column, rows, columns)
    stretch = arrays.settled(applied(numbers, _Stretch(grid), F64, 0))
    return elementwise.call(operator.mul, node, stretch)


@dataclass(frozen=True, eq=False)
class _Stretch:
    lattice: Lattice

    def __call__(self, cells: Array) -> Array:
        return self.lattice.stretch(cells)


def _measured_area(place: Located, arrays: Arrays) -> Node | None:
    """The variable that `cell_measures` names, if the file has it."""
    first = place.axes[0]
    with suppress(TreefoldError):
        found = first.origin.find(first.measure) if first.origin and first.measure else None
        source = first.beside(first.measure, *place.axes[1:])
        if not (found and source and found.dims) or place.grid.crs == UNKNOWN:
            return None
        stored = list(dict.fromkeys(dim for each in place.axes for dim in each.stored_dims))
        kept = [dim for dim in found.dims if dim in stored]
        to_metres = units.conversion(str(found.attrs.get("units", "m2")), "m2")
        if to_metres and sorted(kept) == sorted(stored) and len(source.info.shape) == len(stored):
            node = arrays.read(
                arrange(source, tuple(map(kept.index, stored))), place.dims, str(first.measure)
            )
            return elementwise.call(operator.mul, elementwise.converted(node, F64), to_metres.scale)
    return None
