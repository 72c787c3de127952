"""`weighted`, as one op that is rounded once."""

from typing import Any

import xarray as xr

from treefold._array.array import LazyArray
from treefold._array.elementwise import mapped
from treefold._array.nodes import Unsupported
from treefold._array.reducing import Op
from treefold._xarray.hooks.attaching import hook
from treefold._xarray.variables import Along, dims_of, is_lazy, reduce_variables

_WEIGHTED = "xarray.computation.weighted.Weighted"


@hook(f"{_WEIGHTED}.__init__", lambda _, obj, weights: isinstance(weights, xr.DataArray) and is_lazy(weights))
def check_later(original: Any, self: Any, obj: Any, weights: xr.DataArray) -> None:
    """The job looks for missing weights as it reads them."""
    if weights.dtype.kind == "f":
        weights = weights.copy(deep=False, data=LazyArray(mapped("weights", weights.data.node)))
    self.obj, self.weights = obj, weights


def _attach(name: str) -> None:
    @hook(f"{_WEIGHTED}._weighted_{name}", lambda self, da, *_: is_lazy(da) or is_lazy(self.weights))
    def weighted(original: Any, self: Any, da: xr.DataArray, dim: Any = None, skipna: Any = None) -> Any:
        outline = original(self, da, dim, skipna)
        has_negatives = name in ("var", "std") and not is_lazy(self.weights) and (self.weights < 0).any()
        if outline.dtype.kind != "f" or da.dtype.kind not in "biuf" or has_negatives:
            raise Unsupported
        join = "exact" if xr.get_options()["arithmetic_join"] == "exact" else "inner"
        values, weights = xr.align(da, self.weights, join=join, copy=False)  # type: ignore[call-overload]
        along = Along(
            [each for each in dims_of([values, weights]) if each not in outline.dims], weights.variable
        )
        result = reduce_variables(
            Op(name, skipna=skipna is not False, dtype=outline.dtype), [values.variable], along
        )
        return outline.copy(data=result.transpose(*outline.dims).data)


for _name in ("sum", "mean", "var", "std"):
    _attach(_name)
