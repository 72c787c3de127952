"""Indexing by lazy arrays, which xarray allows only where the indexed array is Dask's."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from treefold._array import layout
from treefold._array.array import LazyArray, can_be_lazy, node_of
from treefold._array.fallback import download
from treefold._array.layout import Index, Slice
from treefold._xarray.hooks.attaching import hook
from treefold._xarray.variables import is_lazy, lined_up


def _entries(key: Any) -> list[Any]:
    return list(key.values()) if isinstance(key, dict) else list(key) if type(key) is tuple else [key]


def _has_lazy(key: Any) -> bool:
    return any(is_lazy(each) for each in _entries(key) if not isinstance(each, slice | int))


def _known(indexer: Any) -> Any:
    """With NaN where a position is missing."""
    if not is_lazy(indexer):
        return indexer
    if isinstance(indexer, LazyArray):
        return download([indexer.node], "Indexing")[0]
    return indexer.copy(deep=False, data=_known(indexer.data))


@hook("xarray.Variable.__getitem__", lambda _, key: _has_lazy(key))
def select(original: Any, self: xr.Variable, key: Any) -> xr.Variable:
    key = xr.core.indexing.expanded_indexer(self._item_key_to_tuple(key), self.ndim)
    if not can_be_lazy(self) or any(getattr(each, "dtype", None) == np.bool_ for each in key):
        return original(self, tuple(map(_known, key)))  # type: ignore[no-any-return]
    keys = {dim: _as_variable(dim, each) for dim, each in zip(self.dims, key, strict=True)}
    sizes: dict[Hashable, int] = {}
    for dim, each in keys.items():
        own = {dim: len(range(self.sizes[dim])[each])} if isinstance(each, slice) else each.sizes
        if any(sizes.setdefault(name, length) != length for name, length in own.items()):
            raise IndexError(f"Dimensions of indexers mismatch: {key}")
    dims = list(sizes)

    def index(dim: Hashable, each: Any) -> Index:
        if isinstance(each, slice):
            positions = range(self.sizes[dim])[each]
            return Slice(dims.index(dim), positions.start, positions.step)
        if each.dtype.kind not in "iu":
            raise TypeError(f"invalid indexer array, does not have integer dtype: {each!r}")
        return lined_up(each, dims) if is_lazy(each) else each.set_dims(dims).values

    node = layout.taken(node_of(self.data), list(map(index, keys, keys.values())), tuple(sizes.values()))
    return xr.Variable(dims, LazyArray(node), self.attrs, self.encoding)


def _as_variable(dim: Hashable, indexer: Any) -> Any:
    if isinstance(indexer, slice | xr.Variable | xr.DataArray):
        return getattr(indexer, "variable", indexer)
    return xr.Variable([dim] * np.ndim(indexer), indexer)


@hook("xarray.Variable.__setitem__", lambda _, key, value: _has_lazy(key) or is_lazy(value))
def assign(original: Any, self: xr.Variable, key: Any, value: Any) -> None:
    if is_lazy(value) and can_be_lazy(self) and not isinstance(self, xr.IndexVariable):
        self.data = LazyArray(node_of(self.data))
    original(self, tuple(map(_known, _entries(self._item_key_to_tuple(key)))), value)


@hook("xarray.DataArray.isel", lambda *_: True)
@hook("xarray.Dataset.isel", lambda *_: True)
def isel(original: Any, self: Any, indexers: Any = None, *arguments: Any, **options: Any) -> Any:
    """An indexer that decides a shape or an index is computed once, and not for each variable."""

    def resolved(given: dict[Any, Any]) -> dict[Any, Any]:
        needed = [dim for dim, each in given.items() if is_lazy(each) and _is_needed(self, dim, each)]
        nodes = [node_of(getattr(given[dim], "data", given[dim])) for dim in needed]
        return given | {
            dim: values if isinstance(given[dim], LazyArray) else given[dim].copy(deep=False, data=values)
            for dim, values in zip(needed, download(nodes, "Indexing"), strict=True)
        }

    indexers = resolved(indexers) if isinstance(indexers, dict) and _has_lazy(indexers) else indexers
    return original(self, indexers, *arguments, **(resolved(options) if _has_lazy(options) else options))


def _is_needed(indexed: Any, dim: Hashable, indexer: Any) -> bool:
    if indexer.dtype.kind == "b":
        return True
    labels = [each for each in indexed.coords.variables.values() if dim in each.dims]
    keeps_index = dim in indexed.xindexes and getattr(indexer, "dims", (dim,) * indexer.ndim) == (dim,)
    return keeps_index or not all(map(can_be_lazy, labels))
