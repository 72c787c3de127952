"""What to say of a method or a name that a lazy object does not have."""

import difflib
from collections.abc import Iterable

import xarray as xr

from treefold._lazy.errors import Lacking
from treefold_engine.errors import brief

_COMPUTE = ".compute(), and then xarray's own"
_NEAREST = {
    **dict.fromkeys(("map", "apply", "map_blocks"), "a reduction, or .reduce with a treefold.Reducer"),
    **dict.fromkeys(("interp", "interp_like"), ".sel with method='nearest'"),
    **dict.fromkeys(("polyfit", "curvefit"), ".slope and .intercept"),
    **dict.fromkeys(("to_netcdf", "to_zarr"), ".submit().save(path), or .submit(output=location)"),
    **dict.fromkeys(("load", "to_numpy"), ".compute()"),
    "persist": "client.open(x.submit()), which keeps the result on the service",
    "reindex_like": ".reindex",
    **dict.fromkeys(("stack", "unstack"), "a list of dimensions in the reduction"),
    **dict.fromkeys(("rolling_exp", "construct"), ".rolling with weights"),
    **dict.fromkeys(("interpolate_na", "combine_first"), ".ffill, .bfill or .fillna"),
    **dict.fromkeys(("dot", "integrate"), ".weighted(...).sum"),
    **dict.fromkeys(("drop", "drop_isel", "drop_dims"), ".isel, .drop_sel or .drop_vars"),
    **dict.fromkeys(("chunks", "chunksizes"), ".plan(), since the service chooses how to read"),
    "dropna": ".where, since reductions skip what is missing",
    "differentiate": ".diff",
    "cumulative": ".cumsum, .cumprod, .cummin or .cummax",
    "rank": ".quantile",
    "expand_dims": ".broadcast_like",
    "rename_dims": ".rename",
}


def lacking(name: str, kind: type, variables: Iterable[str] = ()) -> Lacking:
    """`variables` are the names that the object has beside its methods."""
    if name.startswith("_"):
        return Lacking(f"A {kind.__name__} has no {name}.")
    names = list(variables)
    is_in_xarray = hasattr(xr.DataArray, name) or hasattr(xr.Dataset, name)
    if name in _NEAREST or (is_in_xarray and not hasattr(kind, name)):
        return Lacking(
            f"A {kind.__name__} lacks xarray's .{name}. The nearest is {_NEAREST.get(name, _COMPUTE)}."
        )
    methods = [each for each in dir(kind) if not each.startswith("_")]
    nearest = difflib.get_close_matches(name[:100], [*names, *methods], n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Its variables and coordinates are: {brief(names, 400)}." if names else ""
    return Lacking(f"This {kind.__name__} has no {brief(name)}.{hint}{listing}")
