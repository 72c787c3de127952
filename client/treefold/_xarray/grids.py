"""An array's horizontal grid, with the bounds and the projection that a DataArray leaves in its dataset."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from treefold._array.array import node_of
from treefold._array.nodes import Node, in_order
from treefold._xarray.variables import is_lazy, variables_of
from treefold_engine import units
from treefold_engine.errors import brief
from treefold_engine.labels.horizontal import placings
from treefold_engine.metadata.model import storable

Variables: TypeAlias = Mapping[Hashable, xr.Variable]

_OF_A_PROJECTION = {"grid_mapping_name", "crs_wkt", "spatial_ref"}
_MOST_TRIED = 64


@dataclass(frozen=True)
class Grid:
    y: xr.DataArray
    x: xr.DataArray
    bounds: Sequence[xr.Variable | None]
    projection: xr.DataArray | None = None
    areas: xr.Variable | None = None
    """In m², where a variable gives them."""

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys((*self.y.dims, *self.x.dims)))

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = {**self.y.sizes, **self.x.sizes}
        return tuple(sizes[dim] for dim in self.dims)

    def spec(self, args: list[Node]) -> dict[str, Any]:
        """As a graph's node has it. Its arrays are added to `args`."""

        def argument(variable: xr.Variable | None) -> int | None:
            if variable is None:
                return None
            args.append(node_of(variable.transpose(*self.dims, ..., missing_dims="ignore").data))
            return len(args) - 1

        y, x = (
            {
                "name": str(labels.name),
                "labels": argument(labels.variable),
                "bounds": argument(bounds),
                "attrs": storable(labels.attrs),
            }
            for labels, bounds in zip((self.y, self.x), self.bounds, strict=True)
        )
        projection = None if self.projection is None else storable(self.projection.attrs)
        return {"y": y, "x": x, "is_mesh": set(self.y.dims) == set(self.x.dims), "projection": projection}


def grid_of(subject: xr.DataArray | xr.Dataset, what: str) -> Grid:
    own: Variables = subject.variables if isinstance(subject, xr.Dataset) else subject.coords.variables
    arrays = [subject.variable] if isinstance(subject, xr.DataArray) else list(own.values())
    numeric = (subject[name] for name, each in own.items() if each.dtype.kind in "iuf")
    found = placings(numeric, what)
    files = list(_opened(subject))
    projection = None if found.in_rows else _projection(arrays, own, files)
    y, x = found.in_rows or (found.on_map if projection is not None else None) or found.mesh or found.on_map  # type: ignore[misc]
    beside = dict(own)
    for variables in files:
        beside = {**_cut_alike(variables, y, x), **beside}
    bounds = [_along(beside.get(_said(each.variable, "bounds")), each.dims, 1) for each in (y, x)]
    measures = (_said(each, "cell_measures").partition("area:")[2].split() for each in arrays)
    areas = _along(beside.get(next(filter(None, measures), [""])[0]), {*y.dims, *x.dims}, 0)
    to_metres = areas is not None and units.conversion(str(areas.attrs.get("units", "m2")), "m2")
    is_on_map = found.on_map is not None and found.on_map[0] is y
    return Grid(
        y,
        x,
        bounds,
        projection if is_on_map else None,
        areas.astype(float) * to_metres.scale if areas is not None and to_metres else None,
    )


def _said(variable: xr.Variable, attribute: str) -> str:
    """With `decode_coords="all"`, xarray moves such attributes to the encoding."""
    return str(variable.attrs.get(attribute) or variable.encoding.get(attribute) or "")


def _along(variable: xr.Variable | None, dims: Any, further: int) -> xr.Variable | None:
    fits = variable is not None and set(dims) <= set(variable.dims) and variable.ndim == len(dims) + further
    return variable if fits else None


def _opened(subject: xr.DataArray | xr.Dataset) -> Iterator[Variables]:
    """The variables of each dataset that its values come from."""
    nodes = in_order(each.data.node for each in variables_of(subject) if is_lazy(each))
    yield from {id(node.origin.beside): node.origin.beside for node in nodes if node.origin}.values()


def _projection(arrays: Sequence[xr.Variable], own: Variables, files: list[Variables]) -> xr.DataArray | None:
    """One that it names, or else has as a coordinate, or else the only one of its files."""
    named = {_said(each, "grid_mapping").partition(":")[0] for each in arrays}
    for sources in ([own], files):
        found = [
            xr.DataArray(0, name=name, attrs=each.attrs)
            for variables in sources
            for name, each in variables.items()
            if not each.ndim and (name in named or each.attrs.keys() & _OF_A_PROJECTION)
        ]
        found = [each for each in found if each.name in named] or found
        if found and all(each.identical(found[0]) for each in found):
            return found[0]
    return None


def _cut_alike(variables: Variables, y: xr.DataArray, x: xr.DataArray) -> Variables:
    """A file's variables along the grid, if that is an unbroken part of the file's own.

    Labels that are only among the file's, as after coarsening, stand for other cells.
    """
    wholes = [_whole(variables, each) for each in (y, x)]
    if wholes[0] is None or wholes[1] is None:
        return {}
    if set(y.dims) == set(x.dims):
        cuts = [_block(wholes[0], wholes[1], y.variable, x.variable)]
    else:
        cuts = [_stretch(wholes[0], y), _stretch(wholes[1], x)]
    if not all(cuts):
        return {}
    places = {old: found for cut in cuts for old, found in cut.items()}
    cut = {}
    for name, each in variables.items():
        if places.keys() & set(each.dims) and each.ndim <= len(places) + 1:
            part = each.to_base_variable().isel({dim: places[dim][1] for dim in each.dims if dim in places})
            dims = [places[dim][0] if dim in places else f"{dim} of {brief(name)}" for dim in each.dims]
            cut[name] = xr.Variable(dims, part._data, part.attrs)
    return cut


def _whole(variables: Variables, labels: xr.DataArray) -> xr.Variable | None:
    """Labels that were renamed still name their bounds."""
    bounds = _said(labels.variable, "bounds")
    alike = {name: each for name, each in variables.items() if each.ndim == labels.ndim}
    renamed = (each for each in alike.values() if bounds and _said(each, "bounds") == bounds)
    return alike.get(labels.name, next(renamed, None))


def _stretch(whole: xr.Variable, labels: xr.DataArray) -> dict[Hashable, tuple[Hashable, Any]]:
    """By the file's dimension, its name here and its positions. They may be reversed or rolled."""
    known, wanted = whole.values.astype(float), labels.values.astype(float)
    if np.ptp(known) < 360 and not np.isin(wanted, known).all():
        known, wanted = ((each % 360).round(4) for each in (known, wanted))
    order = np.argsort(known)
    places = order[known[order].searchsorted(wanted).clip(max=len(known) - 1)]
    are_neighbours = np.isin(abs(np.diff(places)), (1, len(known) - 1)).all() and len(places) > 1
    is_part = (known[places] == wanted).all() and (are_neighbours or len(known) == 1)
    return {whole.dims[0]: (labels.dims[0], places)} if is_part else {}


def _block(
    lats: xr.Variable, lons: xr.Variable, lat: xr.Variable, lon: xr.Variable
) -> dict[Hashable, tuple[Hashable, Any]]:
    """As `_stretch`, for a curvilinear or unstructured grid."""
    known = lats.values + 1j * lons.transpose(*lats.dims).values
    for dims in (lat.dims, lat.dims[::-1]):
        wanted = lat.transpose(*dims).values + 1j * lon.transpose(*dims).values
        first = np.unravel_index(np.isfinite(wanted).argmax(), wanted.shape)
        for corner in np.argwhere(known == wanted[first])[:_MOST_TRIED] - first:
            box = tuple(map(slice, corner, corner + wanted.shape))
            if np.array_equal(known[box], wanted, equal_nan=True):
                return dict(zip(lats.dims, zip(dims, box, strict=True), strict=True))
    return {}
