"""The groups that xarray has found, as keys for the service, and their labels on a result."""

from __future__ import annotations

from collections.abc import Hashable
from importlib.util import find_spec
from typing import Any

import numpy as np
import xarray as xr

from treefold._array.array import LazyArray
from treefold._array.nodes import Unsupported
from treefold._array.reducing import Op
from treefold._xarray.variables import Along, Key, is_lazy, reduce_variables

RESAMPLED = "__resample_dim__"
"""What xarray calls the periods while the dates are still there."""
_MOST_SPANNED = 2**20


def keys_of(grouped: Any) -> list[Key]:
    return [Key(grouper.name, grouper.codes.variable, len(grouper)) for grouper in grouped.groupers]


def have_elements(keys: list[Key]) -> xr.Variable | None:
    """Which groups do. None if all are known to."""
    if any(is_lazy(key.codes) for key in keys):
        dims = list({dim for key in keys for dim in key.codes.dims})
        return reduce_variables(Op("count"), [keys[0].codes], Along(dims, keys=keys)) > 0
    codes = [
        each.values.ravel() for each in xr.core.variable.broadcast_variables(*(key.codes for key in keys))
    ]
    is_grouped = np.logical_and.reduce([each >= 0 for each in codes])
    filled = np.zeros([key.length for key in keys], bool)
    filled[tuple(each[is_grouped] for each in codes)] = True
    return None if filled.all() else xr.Variable([key.dim for key in keys], filled)


def with_group_labels(result: Any, grouped: Any) -> Any:
    for grouper in grouped.groupers:
        labels = xr.Dataset(coords=grouper.encoded.coords)
        if grouper.name in labels.xindexes and labels.sizes[grouper.name] != len(grouper):
            labels = labels.reindex({grouper.name: grouper.full_index})
        result = result.drop_vars(list(labels.coords), errors="ignore").assign_coords(labels.coords)
    if RESAMPLED in result.dims:
        (dim,) = grouped.groupers[0].codes.dims
        result = result.drop_vars(dim, errors="ignore").rename({RESAMPLED: dim})
    return result


def in_place_of_their_dims(grouped: Any, dims: tuple[Hashable, ...]) -> list[Hashable]:
    """A DataArray's order: groups stand where the one dimension that they replace did, and new ones last."""
    before = list(grouped._original_obj.dims)
    replaced = {each.name: each.codes.dims[0] for each in grouped.groupers if each.codes.ndim == 1}
    if len(grouped.groupers) > 1 and not _uses_flox():
        replaced = {}

    def place(dim: Hashable) -> tuple[int, bool]:
        old = replaced.get(dim, dim)
        return before.index(old) if old in before else len(before), (dim == "quantile") == (
            len(grouped.groupers) < 2
        )

    return sorted(dims, key=place)


def _uses_flox() -> bool:
    return bool(xr.get_options()["use_flox"]) and find_spec("flox") is not None


def distinct_whole_numbers(key: LazyArray) -> Any:
    """The values that a key takes, found by the service so that the key need not be downloaded."""
    is_whole = (np.isnan(key) | (key == np.rint(key))).all()
    low, high, are_whole = np.asarray(np.stack([np.nanmin(key), np.nanmax(key), is_whole]).astype(float))
    if not (are_whole and high - low < _MOST_SPANNED):
        raise Unsupported
    counts, edges = np.histogram(key, np.arange(low, high + 2))
    return edges[:-1][np.asarray(counts) > 0].astype(key.dtype)
