"""NumPy's functions that work element by element, or on neighbours, beside the ufuncs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from treefold._array import elementwise
from treefold._array.array import LazyArray, node_of, operand_of, records
from treefold._array.nodes import Node, Unsupported

_MOST_COMPARED = 64
"""Among more members than this, an element is found by bisection."""


@records(np.where)
def where(condition: Any, x: Any, y: Any) -> Node:
    return elementwise.where(node_of(condition), operand_of(x), operand_of(y))


@records(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


@records(np.astype)
def astype(x: LazyArray, dtype: Any, **_: Any) -> Any:
    return x.astype(dtype)


@records(np.real)
def real(val: LazyArray) -> Node:
    return elementwise.mapped("real", val.node) if val.dtype.kind == "c" else val.node


@records(np.imag)
def imag(val: LazyArray) -> Any:
    return elementwise.mapped("imag", val.node) if val.dtype.kind == "c" else np.zeros_like(val)


@records(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag, z.real)
    return radians * (180 / np.pi) if deg else radians


@records(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if np.result_type(a).kind in "iu":  # A bound that the dtype cannot pass does not widen it.
        bounds = np.iinfo(np.result_type(a))
        low = None if type(low) is int and low <= bounds.min else low
        high = None if type(high) is int and high >= bounds.max else high
    a = np.copy(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@records(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return a.copy()
    if a.dtype.kind != "f":
        raise Unsupported
    scale = 10.0 ** abs(decimals)
    return (
        np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale if decimals else np.rint(a)
    )


@records(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


@records(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        raise Unsupported
    most = np.finfo(x.dtype).max
    low, high = (
        x.dtype.type(end if given is None else given) for given, end in ((neginf, -most), (posinf, most))
    )
    return np.select([np.isnan(x), x == np.inf, x == -np.inf], [x.dtype.type(nan), high, low], x)


@records(np.isposinf)
def isposinf(x: Any) -> Any:
    return x == np.inf


@records(np.isneginf)
def isneginf(x: Any) -> Any:
    return x == -np.inf


@records(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    if {np.result_type(a).kind, np.result_type(b).kind} - set("biufc"):
        raise Unsupported
    b = b * 1.0
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@records(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@records(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    members = np.unique(np.asarray(test_elements))
    if not isinstance(element, LazyArray) or {members.dtype.kind, element.dtype.kind} - set("biuf"):
        raise Unsupported
    if len(members) > _MOST_COMPARED:
        found = (
            LazyArray(node_of(members))[np.minimum(searchsorted(members, element), len(members) - 1)]
            == element
        )
    else:
        found = functools.reduce(
            np.logical_or, (element == each for each in members), np.zeros_like(element, bool)
        )
    return ~found if invert else found


@records(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if isinstance(a, LazyArray) or {np.asarray(a).dtype.kind, v.dtype.kind} - set("biuf"):
        raise Unsupported
    if not len(a) or np.isnan(a).any():
        a = np.asarray(a)[~np.isnan(a)]
    edges, count = LazyArray(node_of(a)), np.zeros_like(v, np.intp)

    def passes(edge: Any) -> Any:
        return ~(v <= edge) if side == "left" else ~(v < edge)

    if len(a) <= _MOST_COMPARED:
        return sum((passes(edge) for edge in np.asarray(a)), count)
    for bit in reversed(range(len(a).bit_length())):
        further = count + 2**bit
        count = np.where((further <= len(a)) & passes(edges[np.minimum(further, len(a)) - 1]), further, count)
    return count


@records(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    if isinstance(bins, LazyArray) or not (np.diff(bins) >= 0).all():
        raise Unsupported
    return searchsorted(np.asarray(bins), x, "left" if right else "right")


def _cut(a: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return a[(*[slice(None)] * axis, slice(start, stop))]


@records(np.diff)
def diff(a: LazyArray, n: int = 1, axis: int = -1) -> Any:
    axis = normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        a = (np.not_equal if a.dtype.kind == "b" else np.subtract)(
            _cut(a, axis, 1, None), _cut(a, axis, None, -1)
        )
    return a.copy()


@records(np.gradient)
def gradient(f: Any, *spacing: Any, axis: Any = None, edge_order: int = 1) -> Any:
    if (
        not isinstance(f, LazyArray)
        or f.dtype.kind not in "iuf"
        or any(isinstance(each, LazyArray) for each in spacing)
    ):
        raise Unsupported
    axes = list(range(f.ndim)) if axis is None else np.atleast_1d(axis).tolist()
    steps = list(spacing or [1.0]) * (len(axes) if len(spacing) < 2 else 1)
    slopes = [
        _gradient(f, step, normalize_axis_index(each, f.ndim), edge_order)
        for each, step in zip(axes, steps, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _gradient(f: Any, spacing: Any, axis: int, edge_order: int) -> Any:
    """Each slope weighs three neighbours. NumPy shows the weights, as its slopes of three combs."""
    length, dtype = f.shape[axis], f.dtype if f.dtype.kind == "f" else np.dtype(float)
    positions = np.arange(length)
    combs = np.gradient(np.eye(3)[positions % 3], spacing, axis=0, edge_order=edge_order)  # type: ignore[call-overload]
    wide = f.astype(float)

    def weighed(start: int, stop: int, offsets: Sequence[int]) -> Any:
        at, terms = positions[start:stop], []
        for offset in offsets:
            weights = combs[at, (at + offset) % 3].reshape(-1, *[1] * (f.ndim - axis - 1))
            terms.append(weights * _cut(wide, axis, start + offset, stop + offset))
        return functools.reduce(np.add, terms).astype(dtype)

    # Between evenly spaced neighbours an element has no say in its own slope, even if it is NaN.
    is_even = np.ndim(spacing) == 0 or len(np.unique(np.diff(spacing))) == 1
    reach = range(edge_order + 1)
    parts = [weighed(0, 1, reach), weighed(length - 1, length, [-each for each in reach])]
    if length > 2:
        parts.insert(1, weighed(1, length - 1, (-1, 1) if is_even else (-1, 0, 1)))
    return np.concatenate(parts, axis)
