"""`interp` at points, as one sparse reduction that reads only the chunks around them."""

import math
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from treefold._array.array import LazyArray
from treefold._array.nodes import Unsupported, constant, made
from treefold._xarray.hooks.attaching import hook
from treefold._xarray.variables import is_lazy
from treefold_engine.logical.pairs import MOST_LISTED
from treefold_engine.space.axes import crossed, nearer_of, neighbours


@hook("xarray.core.missing.interpolate_variable", lambda var, *_: is_lazy(var))
def at_points(original: Any, var: xr.Variable, indexes_coords: Any, *, method: str, kwargs: Any) -> Any:
    """A line of new labels along one dimension needs no reduction, and is left to indexing."""
    keys = [new for _, new in indexes_coords.values()]
    sizes = {dim: length for key in keys for dim, length in key.sizes.items()}
    shared = [dim for dim in var.dims if dim in sizes and dim not in indexes_coords]
    is_a_line = len(keys) == 1 and len(sizes) <= 1 and not shared and method == "linear" and var.ndim > 1
    is_plain = method in ("linear", "nearest") and not kwargs and var.dtype.kind in "iuf"
    if is_a_line or not is_plain or not 0 < math.prod(sizes.values()) << len(keys) <= MOST_LISTED:
        raise Unsupported
    lines = {dim: _line(old, new.set_dims(sizes), method) for dim, (old, new) in indexes_coords.items()}
    for dim in shared:  # Each point is taken from its own position there.
        places = xr.Variable(dim, np.arange(sizes[dim])).set_dims(sizes).values.reshape(-1, 1)
        lines[dim] = places, np.ones(places.shape)
    first, *others = lines
    cells, shares = reduce(lambda a, dim: crossed(a, lines[dim], var.sizes[dim]), others, lines[first])
    kept = {dim: length for dim, length in var.sizes.items() if dim not in lines}
    shape, axes = tuple(sizes.values()) or (1,), list(var.get_axis_num(lines))

    def mixed(data: Any, shares: Any) -> Any:
        args = [data.node, *(constant(each.reshape(*shape, -1)) for each in (cells, shares))]
        return LazyArray(made("mix", args, (*kept.values(), *shape), data.dtype, axes=axes))

    data = var.data.astype(var.dtype if var.dtype.kind == "f" and method == "nearest" else float)
    result, is_inside = mixed(data, shares), shares.any(axis=1)
    if method == "linear" and var.dtype.kind == "f" and not shares[is_inside].all() and var.ndim > 1:
        # SciPy lets a gap through even where it has no weight.
        result = np.where(np.isnan(mixed(data * 0, np.ones(shares.shape))), np.nan, result)
    return xr.Variable([*kept, *sizes], result if sizes else result[..., 0], var.attrs)


def _line(old: xr.Variable, new: xr.Variable, method: str) -> Any:
    labels, points = old.values, new.values.ravel()
    if labels.dtype.kind in "mM" and points.dtype.kind == labels.dtype.kind:
        labels, points = ((each - labels.min()) / np.timedelta64(1, "ns") for each in (labels, points))
    if {labels.dtype.kind, points.dtype.kind} - set("iuf") or len(labels) < 2:
        raise Unsupported
    if not (np.diff(labels.astype(float)) > 0).all():
        raise Unsupported
    cells, shares = neighbours(labels.astype(float), points.astype(float))
    return cells, nearer_of(shares) if method == "nearest" else shares
