"""Reductions that xarray builds from several of NumPy's, and that the service has as one op."""

from typing import Any

import numpy as np
import xarray as xr
from xarray.core import dtypes

from treefold._array.array import LazyArray, can_be_lazy
from treefold._array.fallback import download
from treefold._array.nodes import Unsupported
from treefold._array.numpy_reductions import axes_of, in_dtype
from treefold._array.reducing import Op, Over, reduced, usual_dtype
from treefold._xarray.hooks.attaching import hook
from treefold._xarray.variables import Along, is_lazy, reduce_variables


def _total(name: str, a: LazyArray, axis: Any, dtype: Any, min_count: int | None) -> LazyArray:
    node, dtype = in_dtype(a.node, name, dtype)
    over = Over(axes_of(axis, a.ndim))
    dtype = dtype or usual_dtype(name, [node], over)
    dtype = dtype if min_count is None else dtypes.maybe_promote(dtype)[0]
    return LazyArray(reduced(Op(name, {}, True, max(0, min_count or 0), dtype), [node], over))


@hook("xarray.computation.nanops.nansum", lambda a, *_: is_lazy(a))
def nansum(
    original: Any, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, min_count: Any = None
) -> Any:
    return _total("sum", a, axis, dtype, min_count)


@hook("xarray.computation.nanops.nanprod", lambda a, *_: is_lazy(a))
def nanprod(
    original: Any, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, min_count: Any = None
) -> Any:
    return _total("prod", a, axis, dtype, min_count)


def _label_of_extreme(
    name: str, array: xr.DataArray, dim: Any, skipna: Any, fill_value: Any, **options: Any
) -> Any:
    """xarray reads the array twice: for the lines that are all missing, and for the positions."""
    dim = array.dims[0] if dim is None and array.ndim == 1 else dim
    if dim not in array.dims or dim not in array.coords or array.dtype.kind not in "iuf":
        raise Unsupported
    skips = array.dtype.kind == "f" if skipna is None else skipna
    if not skips and array.dtype.kind == "f":
        raise Unsupported
    positions = getattr(array, f"arg{name}")(dim, skipna=skipna, **options).rename(dim)
    labels = array[dim].variable.to_base_variable()
    dtype = labels.where(True).dtype if skips and fill_value is dtypes.NA else labels.dtype
    if not can_be_lazy(labels):
        (found,) = download([positions.data.node])
        picked = labels[xr.Variable(positions.dims, np.nan_to_num(found).astype(int))]
        return positions.copy(data=picked.where(xr.Variable(positions.dims, found == found), fill_value).data)
    if fill_value is not dtypes.NA:
        raise Unsupported
    operands = [labels.astype(dtype), array.variable]
    # The array comes first in the frame, so that the labels do not decide the order of the dimensions.
    operands[0] = operands[0].set_dims(array.sizes)
    return positions.copy(data=reduce_variables(Op(f"{name}_by", skipna=True), operands, Along([dim])).data)


@hook("xarray.DataArray.idxmin", lambda self, *_: is_lazy(self))
def idxmin(
    original: Any, self: Any, dim: Any = None, *, skipna: Any = None, fill_value: Any = dtypes.NA, **rest: Any
) -> Any:
    return _label_of_extreme("min", self, dim, skipna, fill_value, **rest)


@hook("xarray.DataArray.idxmax", lambda self, *_: is_lazy(self))
def idxmax(
    original: Any, self: Any, dim: Any = None, *, skipna: Any = None, fill_value: Any = dtypes.NA, **rest: Any
) -> Any:
    return _label_of_extreme("max", self, dim, skipna, fill_value, **rest)


@hook("xarray.computation.computation._cov_corr", lambda a, b, *_: is_lazy(a) or is_lazy(b))
def comoment(
    original: Any,
    da_a: Any,
    da_b: Any,
    weights: Any = None,
    dim: Any = None,
    ddof: int = 0,
    method: Any = None,
) -> Any:
    if weights is not None or ddof < 0 or {da_a.dtype.kind, da_b.dtype.kind} - set("iuf"):
        raise Unsupported
    a, b = xr.align(da_a, da_b, join="inner", copy=False)
    outline = original(a, b, dim=dim, ddof=ddof, method=method)
    dims = [each for each in (*a.dims, *b.dims) if each not in outline.dims]
    op = Op(method, {"ddof": float(ddof)}, skipna=True, dtype=outline.dtype)
    return outline.copy(
        data=reduce_variables(op, [a.variable, b.variable], Along(dims)).transpose(*outline.dims).data
    )
