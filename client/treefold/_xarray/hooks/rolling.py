"""`rolling`, as the service's windows."""

from typing import Any

import xarray as xr

from treefold._array.reducing import Op
from treefold._xarray.hooks.attaching import hook
from treefold._xarray.variables import Along, is_lazy, reduce_variables, rolling_window

_ROLLING = "xarray.computation.rolling.DataArrayRolling"
_OPS = ("sum", "prod", "mean", "min", "max", "std", "var", "median")


def _is_lazy(rolling: Any, *_: Any) -> bool:
    return is_lazy(rolling.obj)


def _rolled(rolling: Any, op: Op, array: xr.DataArray, keep_attrs: Any) -> xr.DataArray:
    windows = dict(
        zip(rolling.dim, map(rolling_window, map(int, rolling.window), rolling.center), strict=True)
    )
    result = reduce_variables(op, [array.variable], Along(rolling.dim, windows=windows))
    return xr.DataArray(result, array.coords, name=array.name, attrs=rolling.obj.attrs if keep_attrs else {})


@hook(f"{_ROLLING}._array_reduce", _is_lazy)
def reduce(original: Any, self: Any, array_agg_func: Any, *arguments: Any, **options: Any) -> Any:
    name = getattr(array_agg_func, "__name__", "mean")
    given = options.keys() - {"rolling_agg_func", "keep_attrs", "fillna", "sliding_window_view_kwargs"}
    given -= {"bottleneck_move_func", "numbagg_move_func", *["ddof"] * (name in ("std", "var"))}
    if options.get("skipna") and name in _OPS:
        given.remove("skipna")
    if name not in _OPS or given or self.obj.dtype.kind not in "biuf":
        in_numpy_calls = {"bottleneck_move_func": None, "numbagg_move_func": None}
        return original(self, array_agg_func, *arguments, **options | in_numpy_calls)
    array = self.obj if self.obj.dtype.kind == "f" else self.obj.astype(float)
    op = Op(name, {"ddof": float(options["ddof"])} if "ddof" in options else {}, True, self.min_periods)
    return _rolled(self, op, array, options["keep_attrs"])


@hook(f"{_ROLLING}._counts", _is_lazy)
def counts(original: Any, self: Any, keep_attrs: Any) -> Any:
    return _rolled(self, Op("count", skipna=True), self.obj, keep_attrs)
