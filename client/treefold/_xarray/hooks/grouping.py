"""`groupby` and `resample`, as one op with keys. xarray would make a node for each group, or call flox."""

import copy
import functools
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import duck_array_ops
from xarray.core.groupby import GroupBy, ResolvedGrouper
from xarray.groupers import UniqueGrouper

from treefold._array.array import can_be_lazy
from treefold._array.fallback import download
from treefold._array.nodes import Unsupported
from treefold._array.numpy_reductions import quantile_op
from treefold._array.reducing import Op
from treefold._xarray import groups
from treefold._xarray.hooks.attaching import hook
from treefold._xarray.variables import (
    Along,
    dims_of,
    downloaded,
    is_lazy,
    made_lazy,
    reduce_variables,
    variables_of,
)

_MODULE = "xarray.core.groupby"
_OPS = ("sum", "prod", "mean", "var", "std", "min", "max", "median", "count", "all", "any", "first", "last")
_SCANS = {"cumsum": "sum", "cumprod": "prod"}
_FOR_FLOX = ("engine", "method", "reindex")
"""Options that say how flox is to work, and change no answer."""
_MOST_KEYS_FETCHED = 2**22
_MOST_GROUPS_MAPPED = 1000
"""A function that is mapped over more would make too large a graph."""


def _is_lazy(grouped: Any, *_: Any) -> bool:
    return is_lazy(grouped._original_obj) or any(is_lazy(each.codes) for each in grouped.groupers)


@hook(
    "xarray.core._aggregations.contains_only_chunked_or_numpy",
    lambda obj: any(map(is_lazy, variables_of(obj))),
)
@hook(f"{_MODULE}.contains_only_chunked_or_numpy", lambda obj: any(map(is_lazy, variables_of(obj))))
def is_for_flox(original: Any, obj: Any) -> bool:
    return False


@hook(f"{_MODULE}.ResolvedGrouper.__post_init__", lambda self: is_lazy(self.obj) or is_lazy(self.group))
def find_groups(original: Any, self: Any) -> None:
    """A lazy key is computed, unless its groups are given or it is large."""
    key = self.group if isinstance(self.group, xr.DataArray | xr.Variable) else self.obj[self.group]
    if not is_lazy(key):
        return original(self)  # type: ignore[no-any-return]
    is_unique = isinstance(self.grouper, UniqueGrouper)
    given: Any = self.grouper.labels if is_unique else getattr(self.grouper, "bins", None)
    if is_unique and given is None and key.size > _MOST_KEYS_FETCHED and key.dtype.kind in "iuf":
        with suppress(Unsupported):
            self.grouper = UniqueGrouper(labels=(given := groups.distinct_whole_numbers(key.data)))
    if not (np.ndim(given) and np.asarray(given).dtype.kind in "iuf" and is_lazy(self.obj)):
        self.group = _computed(key)
    return original(self)  # type: ignore[no-any-return]


def _computed(key: Any) -> Any:
    return (
        key.copy(deep=False, data=download([key.data.node], "Grouping by this key")[0])
        if is_lazy(key)
        else key
    )


def _with_known_keys(grouped: Any) -> None:
    if any(is_lazy(each.codes) for each in grouped.groupers):
        whole = grouped._original_obj
        known = tuple(
            ResolvedGrouper(each.grouper, _computed(each.group), whole) for each in grouped.groupers
        )
        GroupBy.__init__(grouped, whole, known, grouped._restore_coord_dims)


@hook(f"{_MODULE}.GroupBy.__iter__", _is_lazy)
@hook(f"{_MODULE}.GroupBy._first_or_last", _is_lazy)
@hook(f"{_MODULE}.GroupBy._raise_if_by_is_chunked", _is_lazy)
def needs_its_keys(original: Any, self: Any, *arguments: Any, **options: Any) -> Any:
    _with_known_keys(self)
    return original(self, *arguments, **options)


@hook(f"{_MODULE}.DataArrayGroupByBase.map", _is_lazy)
@hook(f"{_MODULE}.DatasetGroupByBase.map", _is_lazy)
def map_groups(original: Any, self: Any, *arguments: Any, **options: Any) -> Any:
    _with_known_keys(self)
    if len(self) > _MOST_GROUPS_MAPPED:
        self = copy.copy(self)
        self._obj = downloaded(self._obj, f"Mapping over {len(self):,} groups")
    return original(self, *arguments, **options)


@hook(f"{_MODULE}.GroupBy._binary_op", _is_lazy)
def operate(original: Any, self: Any, other: Any, *arguments: Any, **options: Any) -> Any:
    """A table in memory is sent as it is and looked up by the service, and not spread over the elements."""
    _with_known_keys(self)
    if isinstance(other, xr.DataArray | xr.Dataset):
        other = other.copy(deep=False)
        for variable in (
            [other.variable] if isinstance(other, xr.DataArray) else map(other.variables.get, other)
        ):
            if variable is not None and can_be_lazy(variable) and not isinstance(variable, xr.IndexVariable):
                variable.data = made_lazy(variable).data
    return original(self, other, *arguments, **options)


def _op_of(func: Any, dtype: Any, options: dict[str, Any]) -> Op:
    """For xarray's own reductions, and for NumPy's."""
    name = getattr(func, "__name__", "").removeprefix("array_")
    is_xarrays = getattr(func, "__module__", None) == duck_array_ops.__name__
    if not is_xarrays and getattr(np, name, None) is not func:
        raise Unsupported
    skipna = options.get("skipna") if is_xarrays else name.startswith("nan")
    if skipna is None:
        skipna = dtype.kind in "fc" or name in ("count", "first", "last")
    name = name.removeprefix("nan")
    if name not in (*_OPS, *_SCANS) or options.keys() - {"skipna", "min_count", "ddof", "numeric_only"}:
        raise Unsupported
    parameters = {"ddof": float(options["ddof"])} if "ddof" in options else {}
    return Op(_SCANS.get(name, name), parameters, skipna, (options.get("min_count") or 0) if skipna else 0)


def _reduced_dims(grouped: Any, dim: Any) -> list[Hashable]:
    spanned = dims_of(each.codes for each in grouped.groupers)
    given = [dim] if isinstance(dim, str) else spanned if dim is None else dim
    dims = dims_of([grouped._original_obj]) if dim is ... else list(given)
    dims = [name for each in dims for name in (spanned if each == grouped._stacked_dim else [each])]
    if not set(spanned) <= set(dims) <= set(grouped._original_obj.dims):
        raise Unsupported
    return dims


@hook(f"{_MODULE}.DataArrayGroupByBase.reduce", _is_lazy)
@hook(f"{_MODULE}.DatasetGroupByBase.reduce", _is_lazy)
def reduce(
    original: Any, self: Any, func: Any, dim: Any = None, *, keep_attrs: Any = None, **options: Any
) -> Any:
    if getattr(func, "__module__", None) == duck_array_ops.__name__:
        options = {name: value for name, value in options.items() if name not in _FOR_FLOX}
    own = {
        name: value
        for name, value in options.items()
        if name != "shortcut" and (name, value) != ("axis", None)
    }
    name = getattr(func, "__name__", "")

    def outline(whole: Any, dims: list[Hashable]) -> Any:
        alike, given = (duck_array_ops.max, {}) if name in ("first", "last") else (func, own)
        return whole.reduce(alike, dims, keep_attrs=keep_attrs is not False, **given)

    def slowly(grouped: Any) -> Any:
        _with_known_keys(grouped)
        return original(grouped, func, dim, keep_attrs=keep_attrs, **options)

    try:
        op_for = functools.partial(_op_of, func, options=own)
        op_for(np.dtype(float))
        if name.removeprefix("nan") in _SCANS:
            return _scanned(self, op_for, _reduced_dims(self, dim), keep_attrs)
        return _in_groups(self, op_for, _reduced_dims(self, dim), outline, slowly)
    except Unsupported:
        return slowly(self)


@hook(f"{_MODULE}.GroupBy.quantile", _is_lazy)
def quantile(original: Any, self: Any, q: Any, dim: Any = None, **options: Any) -> Any:
    def op_for(dtype: Any) -> Op:
        skipna = options.get("skipna") is not False
        return quantile_op(dtype, np.asarray(q, float), options.get("method", "linear"), skipna)

    def slowly(grouped: Any) -> Any:
        _with_known_keys(grouped)
        return original(grouped, q, dim, **options)

    try:
        return _in_groups(
            self, op_for, _reduced_dims(self, dim), lambda x, dims: x.quantile(q, dims, **options), slowly
        )
    except Unsupported:
        return slowly(self)


def _in_groups(grouped: Any, op_for: Any, dims: list[Hashable], outline_of: Any, slowly: Any) -> Any:
    """The reduction of the whole shows the names, dtypes, attributes and coordinates of the result."""
    whole, keys = grouped._original_obj, groups.keys_of(grouped)
    spanned, filled = set(dims_of(key.codes for key in keys)), groups.have_elements(keys)
    names = [key.dim for key in keys]

    def reduced(variable: xr.Variable, outline: xr.Variable) -> xr.Variable:
        op = op_for(variable.dtype)
        if spanned & set(variable.dims):
            op = Op(op.name, op.parameters, op.skipna, op.min_count, outline.dtype)
            result = reduce_variables(op, [variable], Along(dims, keys=keys))
            needs_gaps = op.name in ("sum", "prod") or result.dtype.kind not in "fcmM"
        else:
            result, needs_gaps = (
                outline.set_dims({key.dim: key.length for key in keys} | dict(outline.sizes)),
                True,
            )
        if filled is not None and needs_gaps:
            result = result.where(filled)
        result.attrs = outline.attrs
        return result.transpose(*names, ...) if len(keys) == 1 else result.transpose(..., *names)

    if isinstance(whole, xr.DataArray):
        if whole.dtype.kind not in "biufc" and op_for(np.dtype(float)).name not in (
            "min",
            "max",
            "first",
            "last",
        ):
            raise Unsupported
        outline = outline_of(whole.copy(deep=False, data=made_lazy(whole.variable).data), dims)
        variable = reduced(whole.variable, outline.variable)
        variable = variable.transpose(*groups.in_place_of_their_dims(grouped, variable.dims))
        coords = outline.drop_vars(names, errors="ignore").coords
        return groups.with_group_labels(xr.DataArray(variable, coords, name=whole.name), grouped)
    awkward = [
        name for name, each in whole.items() if each.dtype.kind not in "biufc" and spanned & set(each.dims)
    ]
    plain = whole.drop_vars(awkward)
    plain = plain.assign(
        {name: made_lazy(each.variable) for name, each in plain.items() if each.dtype.kind in "biufc"}
    )
    outline = outline_of(plain, dims).drop_vars(names, errors="ignore")
    variables = {name: reduced(whole.variables[name], each.variable) for name, each in outline.items()}
    result = groups.with_group_labels(xr.Dataset(variables, outline.coords, outline.attrs), grouped)
    if not awkward:
        return result
    _with_known_keys(grouped)
    rest = copy.copy(grouped)
    rest._obj, rest._original_obj = grouped._obj[awkward], whole[awkward]
    found = {name: each.variable for name, each in slowly(rest).items()}
    merged = result.assign(found)
    return merged[[*(name for name in whole if name in merged.data_vars), *merged.coords]]


def _scanned(grouped: Any, op_for: Any, dims: list[Hashable], keep_attrs: Any) -> Any:
    whole, keys = grouped._original_obj, groups.keys_of(grouped)
    arrays = [whole] if isinstance(whole, xr.DataArray) else list(whole.values())
    if len(dims) > 1 or any(is_lazy(key.codes) or (key.codes < 0).any() for key in keys):
        raise Unsupported
    if any(dims[0] not in array.dims or array.dtype.kind not in "biufc" for array in arrays):
        raise Unsupported

    def scanned(array: xr.DataArray) -> xr.DataArray:
        result = reduce_variables(op_for(array.dtype), [array.variable], Along(dims, keys=keys, scan=True))
        return array.copy(deep=False, data=result.data).drop_encoding()

    result = scanned(whole) if isinstance(whole, xr.DataArray) else whole.map(scanned, keep_attrs=True)
    return result.drop_attrs(deep=False) if keep_attrs is False else result
