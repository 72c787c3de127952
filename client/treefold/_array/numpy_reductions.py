"""NumPy's functions that reduce, as the service's ops."""

from __future__ import annotations

import functools
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from treefold._array import layout
from treefold._array.array import LazyArray, node_of, records
from treefold._array.elementwise import cast, ufunc
from treefold._array.nodes import Node, Unsupported
from treefold._array.reducing import Op, Over, quantiles, reduced
from treefold_engine.dtypes import DType


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, ndim)))


def _finished(result: Node, a: LazyArray, axes: Sequence[int], keepdims: Any) -> Node:
    if keepdims is not True:
        return result
    own = result.shape[: result.ndim - a.ndim + len(axes)]
    return layout.reshaped(result, (*own, *(1 if axis in axes else n for axis, n in enumerate(a.shape))))


def in_dtype(node: Node, name: str, dtype: Any) -> tuple[Node, DType | None]:
    """The operand and the result's dtype, for a function's `dtype` argument."""
    if dtype is None:
        return node, None
    dtype = np.dtype(dtype)
    if dtype.kind not in ("iufc" if name in ("sum", "prod") else "f" if node.dtype.kind != "c" else ""):
        raise Unsupported
    return (node if np.can_cast(node.dtype, dtype, "same_kind") else cast(node, dtype)), dtype


def _register(name: str, skipna: bool, *functions: Callable[..., Any]) -> None:
    def plain(
        a: LazyArray, axis: Any = None, *, keepdims: Any = False, overwrite_input: bool = False
    ) -> Node:
        return typed(a, axis, keepdims=keepdims)

    def typed(
        a: LazyArray, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, **spread: Any
    ) -> Node:
        if spread.keys() - {"ddof"} or spread.get("ddof", 0) < 0 or not isinstance(a, LazyArray):
            raise Unsupported
        node, dtype = in_dtype(a.node, name, dtype)
        axes = axes_of(axis, a.ndim)
        op = Op(name, {key: float(value) for key, value in spread.items()}, skipna, dtype=dtype)
        return _finished(reduced(op, [node], Over(axes)), a, axes, keepdims)

    records(*functions)(typed if name in ("sum", "prod", "mean", "var", "std") else plain)


def _register_scan(name: str, skipna: bool, function: Callable[..., Any]) -> None:
    @records(function)
    def scan(a: LazyArray, axis: int | None = None, dtype: Any = None) -> Node:
        node, dtype = in_dtype(layout.reshaped(a.node, (a.size,)) if axis is None else a.node, name, dtype)
        over = Over((normalize_axis_index(axis or 0, node.ndim),), scan=True)
        return reduced(Op(name, skipna=skipna, dtype=dtype), [node], over)


def quantile_op(dtype: DType, q: Any, method: str, skipna: bool) -> Op:
    if isinstance(q, LazyArray) or np.ndim(q) > 1 or dtype.kind not in "iuf":
        raise Unsupported
    example = (np.nanquantile if skipna else np.quantile)(np.ones((1, 1), dtype), q, axis=0, method=method)  # type: ignore[call-overload]
    return Op("quantile", {"q": np.asarray(q, float).tolist(), "method": method}, skipna, dtype=example.dtype)


def _register_quantile(whole: int, skipna: bool, function: Callable[..., Any]) -> None:
    @records(function)
    def quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: Any = False) -> Node:
        op = quantile_op(a.dtype, q / whole if np.isscalar(q) else np.divide(q, whole), method, skipna)  # type: ignore[operator]
        axes = axes_of(axis, a.ndim)
        return _finished(quantiles(op, a.node, Over(axes)), a, axes, keepdims)


for _prefix in ("", "nan"):
    for _name in ("sum", "prod", "mean", "var", "std", "min", "max", "median", "argmin", "argmax"):
        _register(_name, bool(_prefix), getattr(np, _prefix + _name))
    for _name in ("sum", "prod"):
        _register_scan(_name, bool(_prefix), getattr(np, f"{_prefix}cum{_name}"))
    for _name, _whole in (("quantile", 1), ("percentile", 100)):
        _register_quantile(_whole, bool(_prefix), getattr(np, _prefix + _name))
for _name, _function in (("all", np.all), ("any", np.any), ("min", np.amin), ("max", np.amax)):
    _register(_name, False, _function)


@records(np.count_nonzero)
def count_nonzero(a: LazyArray, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.astype(bool).sum(axis, keepdims=keepdims)


@records(np.ptp)
def ptp(a: LazyArray, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@records(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = LazyArray(node_of(a)), node_of(weights)
    axes = axes_of(axis, a.ndim)
    if weights.shape != a.shape:
        if len(axes) != 1 or weights.shape != (a.shape[axes[0]],):
            raise Unsupported
        weights = layout.arranged(weights, axes, a.shape)
    return _finished(reduced(Op("mean"), [a.node], Over(axes, weights)), a, axes, keepdims)


@records(np.linalg.norm)
def norm(x: LazyArray, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node:
    if ord is not None:
        raise Unsupported
    axes = axes_of(axis, x.ndim)
    return _finished(reduced(Op("norm"), [x.node], Over(axes)), x, axes, keepdims)


@records(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(y, axis, -1)
    widths = dx if x is None else np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return (widths * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)


@records(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    if (
        isinstance(bins, str | LazyArray)
        or not isinstance(a, LazyArray)
        or (np.ndim(bins) == 0 and not range)
    ):
        raise Unsupported
    edges = np.histogram_bin_edges(np.empty(0, a.dtype), bins, range)
    if not (np.diff(edges) > 0).all() or np.isinf(edges).any():
        raise Unsupported
    over = Over(axes_of(None, a.ndim), None if weights is None else node_of(weights))
    dtype = over.weights.dtype if over.weights else None
    op = Op("histogram", {"bins": edges.astype(float).tolist()}, dtype=dtype)
    return LazyArray(reduced(op, [a.node], over)), edges


@records(np.einsum)
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Node:
    if not isinstance(subscripts, str):
        raise Unsupported
    nodes = list(map(node_of, operands))
    terms, kept = _letters(subscripts, [node.ndim for node in nodes])
    frame = list(dict.fromkeys(kept + "".join(terms)))
    lined_up = []
    for node, term in zip(nodes, terms, strict=True):
        lengths = dict(zip(term, node.shape, strict=True))
        lined_up.append(
            layout.arranged(node, list(map(frame.index, term)), tuple(lengths.get(at, 1) for at in frame))
        )
    return sum_of_products(lined_up, tuple(range(len(kept), len(frame))))


def _letters(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """A letter for each axis of each operand, and those of the result."""
    given, arrow, kept = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    unnamed = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    dots = spare[: max(unnamed)]
    if not arrow:
        kept = "..." + "".join(sorted(each for each in given if each.isalpha() and given.count(each) == 1))
    terms = [
        term.replace("...", dots[len(dots) - count :]) for term, count in zip(terms, unnamed, strict=True)
    ]
    return terms, kept.replace("...", dots)


def sum_of_products(nodes: Sequence[Node], axes: tuple[int, ...]) -> Node:
    """The smallest factor is the sum's weights, so that a product of two floats is not rounded."""
    dtype = np.result_type(*(node.dtype for node in nodes))
    *factors, weights = sorted(nodes, key=lambda node: -node.size)
    if dtype.kind == "f" and factors and axes:
        product = functools.reduce(functools.partial(ufunc, "multiply"), factors)
        return reduced(Op("sum", dtype=dtype), [product], Over(axes, weights))
    product = functools.reduce(functools.partial(ufunc, "multiply"), nodes)
    return (
        reduced(Op("any" if dtype.kind == "b" else "sum", dtype=dtype), [product], Over(axes))
        if axes
        else product
    )


@records(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Node:
    ours, theirs = (range(-axes, 0), range(axes)) if np.ndim(axes) == 0 else map(np.atleast_1d, axes)
    left, right = list(string.ascii_lowercase[: np.ndim(a)]), list(string.ascii_uppercase[: np.ndim(b)])
    for one, other in zip(ours, theirs, strict=True):
        if np.shape(a)[one] != np.shape(b)[other]:
            raise ValueError("shape-mismatch for sum")
        right[other] = left[one]
    kept = "".join(letter for letter in left + right if (left + right).count(letter) == 1)
    return einsum(f"{''.join(left)},{''.join(right)}->{kept}", a, b)


@records(np.dot)
def dot(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, max(0, np.ndim(b) - 2))) if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


@records(np.matmul)
def matmul(a: Any, b: Any) -> Node:
    if not (np.ndim(a) and np.ndim(b)) or np.shape(a)[-1] != np.shape(b)[max(0, np.ndim(b) - 2)]:
        raise Unsupported
    rows, columns = "i" * (np.ndim(a) > 1), "k" * (np.ndim(b) > 1)
    return einsum(f"...{rows}j,...j{columns}->...{rows}{columns}", a, b)


@records(np.cross)
def cross(a: Any, b: Any, axis: int | None = None) -> Any:
    a, b = (np.moveaxis(each, -1 if axis is None else axis, 0) for each in (a, b))
    if len(a) != 3 or len(b) != 3:
        raise Unsupported
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, -1 if axis is None else axis)
