"""The functions that xarray itself hands to `apply_ufunc`, and that cannot be traced."""

from __future__ import annotations

from typing import Any

import numpy as np

from treefold._array.array import LazyArray, node_of
from treefold._array.nodes import Unsupported
from treefold._array.numpy_reductions import einsum
from treefold._array.reducing import Op, Over, Window, reduced
from treefold._xarray.tracing import stands_for


@stands_for("xarray", "einsum")
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> LazyArray:
    """xarray would go through opt_einsum, which rounds each pair's product."""
    return LazyArray(einsum(subscripts, *operands))


@stands_for("xarray", "push")
def filled_forward(array: Any, n: int | None = None, axis: int = -1) -> Any:
    axis %= array.ndim
    if array.dtype.kind in "biu":
        return array
    is_limited = n is not None and n < array.shape[axis] - 1
    over = (
        Over((axis,), windows=(Window(n + 1, before=n),))
        if n is not None and is_limited
        else Over((axis,), scan=True)
    )
    return LazyArray(reduced(Op("last", skipna=True), [array.node], over))


@stands_for("xarray", "_bfill")
def filled_backward(array: Any, n: int | None = None, axis: int = -1) -> Any:
    return np.flip(filled_forward(np.flip(array, axis), n, axis), axis)


@stands_for("xarray", "func_interpolate_na")
def _gaps_interpolated(interpolator: type, y: Any, x: Any, method: str) -> Any:
    if interpolator.__name__ != "NumpyInterpolator" or y.dtype.kind != "f":
        raise Unsupported
    where = np.where(np.isnan(y), np.nan, x)
    (x0, y0), (x1, y1) = ((fill(where), fill(y).astype(float)) for fill in (filled_forward, filled_backward))
    return np.where(np.isnan(y), ((y1 - y0) / (x1 - x0) * (x - x0) + y0).astype(y.dtype), y)


@stands_for("xarray", "_interpnd")
def _interpolated(data: Any, old: Any, new: Any, *, interp_func: type, interp_kwargs: Any, **_: Any) -> Any:
    """Linearly along one dimension, as SciPy's `interp1d` does it."""
    is_plain = {"bounds_error": False, **interp_kwargs} == {"bounds_error": False, "method": "linear"}
    if (
        not is_plain
        or data.ndim < 2
        or len(old) < 2
        or new.ndim > 1
        or {old.dtype.kind, new.dtype.kind} - set("iufM")
    ):
        raise Unsupported
    if old.dtype.kind == "M":
        old, new = ((each - old[0]) / np.timedelta64(1, "ns") for each in (old, new))
    old, new = np.asarray(old, float), np.asarray(new, float)
    if not (np.diff(old) > 0).all():
        raise Unsupported
    above = np.searchsorted(old, new).clip(1, len(old) - 1)
    share = np.where(
        (new >= old[0]) & (new <= old[-1]), (new - old[above - 1]) / np.diff(old)[above - 1], np.nan
    )
    return share * data[..., above] + (1 - share) * data[..., above - 1]


@stands_for("xarray", "_pandas_cut_wrapper")
def _bin_numbers(grouper: Any, data: Any) -> Any:
    edges = np.asarray(grouper.bins)
    if edges.dtype.kind not in "iuf" or not (np.diff(edges) > 0).all():
        raise Unsupported
    passed = np.searchsorted(edges, data, "left" if grouper.right else "right")
    if grouper.include_lowest:
        passed = np.where(data == edges[0], 1, passed)
    return np.where(passed < len(edges), passed - 1, -1)


@stands_for("xarray", "_factorize_given_labels")
def _label_numbers(data: Any, labels: Any) -> Any:
    labels = np.asarray(labels)
    order = np.argsort(labels)
    places = np.minimum(np.searchsorted(labels[order], data), len(labels) - 1)
    found, numbers = (LazyArray(node_of(each))[places] for each in (labels[order], order))
    return np.where(found == data, numbers, -1)
