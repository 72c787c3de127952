"""Functions of xclim, xskillscore and properscoring that loop or branch on values, as the service's ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from treefold._array.array import LazyArray, node_of
from treefold._array.nodes import Unsupported
from treefold._array.numpy_reductions import axes_of
from treefold._array.reducing import Op, Over, reduced
from treefold._xarray.tracing import stands_for
from treefold_engine.dtypes import F64

_RESETTING_SUM = {
    "init": "scale = 1; total = 0",
    "lift": "scale = float64(x); total = float64(x)",
    "merge": "scale = a.scale * b.scale; total = a.total * b.scale + b.total",
    "finish": "total",
    "ordered": True,
    "check": False,
}
"""`total = x * (total + 1)`, which counts the ones since the last zero."""
_QUANTILE_METHODS = {
    (1, 1): "linear",
    (1 / 3, 1 / 3): "median_unbiased",
    (0.5, 0.5): "hazen",
    (0, 0): "weibull",
}


@stands_for("xclim", "_cumsum_reset_np")
def _run_so_far(arr: Any, index: str = "last", one: Any = 1) -> Any:
    if index != "last":
        return _run_so_far(arr[..., ::-1])[..., ::-1]
    op = Op("run", _RESETTING_SUM, dtype=arr.dtype)
    return LazyArray(reduced(op, [arr.node], Over((arr.ndim - 1,), scan=True)))


def _runs_of(arr: Any) -> Any:
    """At its first element, the length of each run of equal values. Elsewhere NaN."""
    goes_on, others = arr[..., 1:] == arr[..., :-1], [(0, 0)] * (arr.ndim - 1)
    lengths = _run_so_far(np.pad(goes_on, [*others, (0, 1)]).astype(float), "first") + 1
    return np.where(np.pad(goes_on, [*others, (1, 0)]), np.nan, lengths)


def _long_runs(arr: Any, window: int) -> Any:
    lengths = _runs_of(arr)
    return np.where(arr * lengths >= window, lengths, np.nan)


@stands_for("xclim", "windowed_run_count_1d")
def _days_in_runs(arr: Any, window: int) -> Any:
    return np.nansum(_long_runs(arr, window), -1)


@stands_for("xclim", "windowed_run_events_1d")
def _runs(arr: Any, window: int) -> Any:
    return (~np.isnan(_long_runs(arr, window))).sum(-1)


@stands_for("xclim", "statistics_run_1d")
def _statistic_of_runs(arr: Any, statistic: str, window: int) -> Any:
    if statistic == "count":
        return _runs(arr, window)
    if statistic == "max" and arr.dtype.kind == "b":
        longest = LazyArray(reduced(Op("longest_run"), [arr.node], Over((arr.ndim - 1,))))
        return np.where(longest >= window, longest, 0) if window > 1 else longest
    lengths = _long_runs(arr, window)
    if statistic[1:].isdigit():
        found = np.nanquantile(lengths, float(f"0.{statistic[1:]}"), -1)
    else:
        found = getattr(np, f"nan{statistic}")(lengths, -1)
    # Without any run it is 0, but NaN if an element is.
    return np.where(np.isnan(arr).any(-1), found, np.nan_to_num(found))


@stands_for("xclim", "first_run_1d")
def _first_run(arr: Any, window: int) -> Any:
    return np.nanmin(_long_runs(arr, window) * 0 + np.arange(arr.shape[-1]), -1)


@stands_for("xclim", "calc_perc")
def _percentiles(
    arr: Any, percentiles: Any = None, alpha: float = 1, beta: float = 1, copy: bool = True
) -> Any:
    q = np.divide([50] if percentiles is None else percentiles, 100)
    return np.moveaxis(np.nanquantile(arr, q, -1, method=_QUANTILE_METHODS[alpha, beta]), 0, -1)  # type: ignore[call-overload]


def _mean_error(error: Any, weights: Any, axis: Any, skipna: bool) -> Any:
    """xskillscore takes weights that are all missing for none."""
    if weights is not None and np.ndim(weights) == 0 and not isinstance(weights, LazyArray):
        weights = None
    if weights is None:
        return (np.nanmean if skipna else np.mean)(error, axis)
    if not isinstance(weights, LazyArray) and not (weights >= 0).all():
        raise Unsupported
    over = Over(axes_of(axis, error.ndim), node_of(weights))
    return LazyArray(reduced(Op("mean", skipna=skipna), [node_of(error)], over))


@stands_for("xskillscore", "_me")
def _bias(a: Any, b: Any, weights: Any, axis: Any, skipna: bool) -> Any:
    return _mean_error(a - b, weights, axis, skipna)


@stands_for("xskillscore", "_mae")
def _absolute_error(a: Any, b: Any, weights: Any, axis: Any, skipna: bool) -> Any:
    return _mean_error(abs(a - b), weights, axis, skipna)


@stands_for("xskillscore", "_mse")
def _squared_error(a: Any, b: Any, weights: Any, axis: Any, skipna: bool) -> Any:
    return _mean_error((a - b) ** 2, weights, axis, skipna)


@stands_for("xskillscore", "_rmse")
def _root_squared_error(a: Any, b: Any, weights: Any, axis: Any, skipna: bool) -> Any:
    return np.sqrt(_squared_error(a, b, weights, axis, skipna))


@stands_for("xskillscore", "_pearson_r")
def _correlation(a: Any, b: Any, weights: Any, axis: int, skipna: bool) -> Any:
    if weights is None or np.ndim(weights) == 0:
        over = Over(axes_of(axis, max(a.ndim, b.ndim)))
        return LazyArray(reduced(Op("corr", {"ddof": 0.0}, skipna), [node_of(a), node_of(b)], over))

    def mean(values: Any) -> Any:
        return _mean_error(values, weights, axis, skipna)

    is_missing = np.isnan(a) | np.isnan(b)
    a, b = (np.where(is_missing, np.nan, each) for each in (a, b))
    a, b = (each - np.expand_dims(mean(each), axis) for each in (a, b))
    return np.clip(mean(a * b) / np.sqrt(mean(a * a) * mean(b * b)), -1.0, 1.0)


@stands_for("properscoring", "crps_ensemble")
@stands_for("xskillscore", "crps_ensemble")
def _crps(
    observations: Any, forecasts: Any, weights: Any = None, issorted: bool = False, axis: int = -1
) -> Any:
    if weights is not None or axis != -1 or np.ndim(forecasts) != np.ndim(observations) + 1:
        raise Unsupported
    operands = [node_of(forecasts), node_of(observations[..., None])]
    return LazyArray(reduced(Op("crps", skipna=True, dtype=F64), operands, Over((forecasts.ndim - 1,))))
