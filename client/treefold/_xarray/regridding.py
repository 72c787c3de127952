"""`x.treefold.regrid`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from treefold._array.array import LazyArray, node_of, with_client
from treefold._array.elementwise import cast
from treefold._array.nodes import Node, constant, made
from treefold._xarray.grids import Grid, grid_of
from treefold_engine.binding.regridding import GLOBAL_AXES, check_options, global_dims
from treefold_engine.errors import brief, invalid
from treefold_engine.labels.horizontal import is_latitude
from treefold_engine.space.grids import global_lattice

if TYPE_CHECKING:
    from treefold._client import Client

_OF_THE_OLD_GRID = ("grid_mapping", "cell_measures", "coordinates", "bounds")


def regridded(
    subject: xr.DataArray | xr.Dataset, client: Client, like: Any, options: dict[str, Any]
) -> xr.DataArray | xr.Dataset:
    op = check_options(options["method"], options["min_coverage"])
    if options["weights"] is not None:
        options = options | {"weights": client._locate(str(options["weights"]))}
    old = grid_of(subject, "The array")
    if isinstance(like, xr.DataArray | xr.Dataset):
        new = grid_of(like, "The array to regrid to")
    elif isinstance(like, int | float | np.number):
        new = _globe(float(like), old)
    else:
        raise invalid(f"regrid takes a DataArray, a Dataset or a number of degrees, not {brief(like)}.")
    if clashes := set(new.dims) & set(subject.dims) - set(old.dims):
        raise invalid(f"Two dimensions would be named {brief(clashes.pop())}. Rename one.")
    labels: list[Any] = [None]
    fields = {"grid": old.spec(labels), "like": new.spec(labels), **options}

    def moved(variable: xr.Variable) -> xr.Variable:
        node = _in_floats(with_client(node_of(variable.data), constant(0, client)), op)
        kept = {dim: length for dim, length in variable.sizes.items() if dim not in old.dims}
        axes = list(variable.get_axis_num(old.dims))
        node = made(
            "regrid", [node, *labels[1:]], (*kept.values(), *new.shape), node.dtype, axes=axes, **fields
        )
        attrs = _without(variable.attrs, _OF_THE_OLD_GRID)
        attrs |= {} if new.projection is None else {"grid_mapping": new.projection.name}
        dims = [*kept][: min(axes)]
        return xr.Variable([*kept, *new.dims], LazyArray(node), attrs).transpose(*dims, *new.dims, ...)

    def stays(name: Hashable, variable: xr.Variable) -> bool:
        is_projection = old.projection is not None and name == old.projection.name
        return (
            set(old.dims).isdisjoint(variable.dims) and not is_projection and "crs_wkt" not in variable.attrs
        )

    coords = {name: each for name, each in subject.coords.variables.items() if stays(name, each)}
    coords |= _coords_of(new, like)
    if isinstance(subject, xr.DataArray):
        return xr.DataArray(moved(subject.variable), coords, name=subject.name)
    described = {each.name for each in (old.y, old.x)} | {each.attrs.get("bounds") for each in (old.y, old.x)}
    arrays = {
        name: each.variable if stays(name, each.variable) else moved(each.variable)
        for name, each in subject.items()
        if name not in described
        and (stays(name, each.variable) or (set(old.dims) <= set(each.dims) and each.dtype.kind in "biufc"))
    }
    return xr.Dataset(arrays, coords, subject.attrs)


def _in_floats(node: Node, op: str) -> Node:
    """As xarray has any numbers that may be missing."""
    if node.dtype.kind not in ("biufc" if op == "mean" else "biufmM"):
        raise invalid(f"{node.dtype} values cannot be regridded by this method.")
    is_narrow = node.dtype.itemsize <= 2 and op != "mean"
    return cast(node, np.dtype("f4" if is_narrow else "f8")) if node.dtype.kind in "biu" else node


def _without(attrs: Any, names: tuple[str, ...]) -> dict[Hashable, Any]:
    return {name: value for name, value in attrs.items() if name not in names}


def _coords_of(grid: Grid, like: Any) -> dict[Hashable, xr.Variable]:
    along = [grid.y, grid.x, *getattr(like, "coords", {}).values()]
    along = [each for each in along if each.dims and set(each.dims) <= set(grid.dims)]
    return {
        each.name: xr.Variable(each.dims, each.data, _without(each.attrs, ("bounds",)))
        for each in (*along, grid.projection)
        if each is not None
    }


def _globe(degrees: float, old: Grid) -> Grid:
    lattice = global_lattice(degrees)
    dims = global_dims(tuple(map(str, old.dims)), old.y.dims != old.x.dims and is_latitude(old.y))
    sides = list(zip(dims, (lattice.y, lattice.x), GLOBAL_AXES, strict=True))
    y, x = (xr.DataArray(axis.labels, dims=dim, name=dim, attrs=attrs) for dim, axis, attrs in sides)
    return Grid(y, x, [xr.Variable((dim, "end"), np.c_[axis.lows, axis.highs]) for dim, axis, _ in sides])
