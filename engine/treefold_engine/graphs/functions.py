"""NumPy's ufuncs as maps. A float that is missing counts as NaN, and whole numbers never wrap."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from treefold_engine.dtypes import BOOL, I64, U64, Array, DType, has_nan, is_supported, kind
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.expr import functions as fn
from treefold_engine.expr.functions import FALSE, any_of
from treefold_engine.expr.nodes import Expr, apply, cast, const
from treefold_engine.graphs.axes import Positional, along, broadcast_shape, is_whole, shared_axes
from treefold_engine.logical import elementwise
from treefold_engine.logical.maps import Scalar, bounds_of, mapped, scalar
from treefold_engine.logical.nodes import Map, Node, applied

NAN_WEIGHTS = "`weights` cannot contain missing values. Replace them, as in `weights.fillna(0)`."

_NAT = -(2**63)
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "negative")
"""Their result is NaN wherever an operand is, so a gap need not be made NaN first."""
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_ON_BITS = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "right_shift")
_IN_INT64: dict[str, Callable[..., elementwise.Operand]] = {
    "add": partial(elementwise.operate, ast.Add()),
    "subtract": partial(elementwise.operate, ast.Sub()),
    "multiply": partial(elementwise.operate, ast.Mult()),
    "negative": partial(elementwise.operate, ast.USub()),
    "power": partial(elementwise.operate, ast.Pow()),
    "absolute": elementwise.absolute,
    "left_shift": lambda x, n: elementwise.operate(ast.Mult(), x, elementwise.operate(ast.Pow(), 2, n)),
}
_NAMED_ALIKE = (
    *("sqrt", "exp", "log", "log1p", "log10", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("hypot", "power", "sign", "floor", "ceil", "minimum", "maximum", "isnan", "isfinite", "real", "imag"),
    *("signbit", "copysign"),
)
_IN_KERNELS: dict[str, Callable[..., Expr]] = {
    **{name: partial(apply, name) for name in (*_ARITHMETIC, *_COMPARISONS, *_ON_BITS)},
    **{name: partial(apply, name) for name in ("floor_divide", "remainder", "left_shift")},
    **{name: getattr(fn, name) for name in _NAMED_ALIKE},
    "absolute": abs,
    "rint": fn.round_,
    "deg2rad": fn.radians,
    "rad2deg": fn.degrees,
    "isnat": fn.isnan,
    "isinf": lambda x: ~fn.isfinite(x) & ~fn.isnan(x),
    "fmin": lambda a, b: fn.where(fn.isnan(a), b, fn.where(fn.isnan(b), a, fn.minimum(a, b))),
    "fmax": lambda a, b: fn.where(fn.isnan(a), b, fn.where(fn.isnan(b), a, fn.maximum(a, b))),
}
_IN_NUMPY = (
    "sinh",
    "cosh",
    "tanh",
    "arcsinh",
    "arccosh",
    "arctanh",
    "exp2",
    "expm1",
    "log2",
    "cbrt",
    "trunc",
)
_OF_COMPLEX = (*_ARITHMETIC, "equal", "not_equal", "absolute", "isnan", "isfinite", "real", "imag")
_OF_TIMES = (*_COMPARISONS, "add", "subtract", "isnat")
"""They take dates and durations of one unit."""


def loop_of(name: str, dtypes: Sequence[DType]) -> tuple[DType, ...] | None:
    """The dtypes that NumPy gives a function's operands, then its result's. None if it does not run here."""
    loop: tuple[DType, ...]
    try:
        if name == "where" and len(dtypes) == 3:
            loop = (BOOL, *[np.result_type(*dtypes[1:])] * 3)
        elif name in ("real", "imag", "weights") and len(dtypes) == 1:
            loop = (dtypes[0], dtypes[0] if name == "weights" else np.empty(0, dtypes[0]).real.dtype)
        elif name in _IN_KERNELS or name in _IN_NUMPY:
            loop = getattr(np, name).resolve_dtypes((*dtypes, None))
        else:
            return None
    except (TypeError, AttributeError):
        return None
    kinds = {dtype.kind for dtype in loop}
    if not all(map(is_supported, loop)) or ("c" in kinds and name not in (*_OF_COMPLEX, "where")):
        return None
    if kinds & set("mM") and (name not in (*_OF_TIMES, "where") or tuple(dtypes) != loop[:-1]):
        return None
    return loop


def call(name: str, arrays: Sequence[Positional]) -> Positional:
    loop = loop_of(name, [array.dtype for array in arrays])
    if loop is None:
        known = sorted([*_IN_KERNELS, *_IN_NUMPY, "where"])
        dtypes = ", ".join(str(array.dtype) for array in arrays)
        remedy = "" if name in known else f" {suggest(name, known)}"
        raise invalid(f"There is no function {brief(name)} of {dtypes}.{remedy}")
    axes = shared_axes(arrays, broadcast_shape([array.shape for array in arrays]))
    nodes = []
    for array, dtype in zip(arrays, loop, strict=False):
        node = narrowed(along(array, axes), array.dtype) if name in _ON_BITS else along(array, axes)
        nodes.append(node if is_whole(dtype) and is_whole(node.dtype) else converted(node, dtype))
    return Positional(_called(name, nodes, loop[-1]), axes, loop[-1])


def _called(name: str, nodes: list[Node], dtype: DType) -> Node:
    if name == "where":
        return choose(nodes[0], nodes[1], nodes[2], dtype)
    if name == "weights":
        checked = applied(elementwise.isnull(nodes[0]), _refuse_gaps, BOOL, False)
        return choose(checked, constant(0, dtype), nodes[0], dtype=dtype)
    if name in _IN_NUMPY:
        return applied(nodes[0], partial(_quietly, getattr(np, name)), dtype)
    if name in _IN_INT64 and is_whole(dtype):
        return elementwise.as_node(_IN_INT64[name](*nodes))
    if any(node.dtype.kind in "mM" for node in nodes) and name != "isnat":
        return _formula(partial(_of_times, name, dtype), nodes)
    if is_whole(dtype) and U64 in (dtypes := [node.dtype for node in nodes]) and I64 in dtypes:
        nodes = [narrowed(node, dtype) for node in nodes]
    if name in ("isnan", "isnat") or (name == "isfinite" and not has_nan(nodes[0].dtype)):
        return elementwise.isnull(nodes[0]) if name != "isfinite" else elementwise.notnull(nodes[0])
    made = _formula(_IN_KERNELS[name], nodes, keeps_nan=name in _ARITHMETIC and has_nan(dtype))
    return made if is_whole(dtype) and made.dtype == I64 else converted(made, dtype)


def _quietly(function: Callable[[Array], Array], values: Array) -> Array:
    with np.errstate(all="ignore"):
        return function(values)


def _refuse_gaps(are_missing: Array) -> Array:
    if are_missing.any():
        raise invalid(NAN_WEIGHTS, "weights")
    return are_missing


def _of_times(name: str, dtype: DType, a: Expr, b: Expr) -> Expr:
    is_unknown = fn.isnan(a) | fn.isnan(b)
    value = apply(name, fn.bitcast(a, I64), fn.bitcast(b, I64))
    if name in _COMPARISONS:
        return value | is_unknown if name == "not_equal" else value & ~is_unknown
    return fn.bitcast(fn.where(is_unknown, _NAT, value), dtype)


def _plain(node: Node) -> Scalar:
    """With NaN where it is missing, if its dtype has that."""
    value, missing, overflow = element = scalar(node)
    if not has_nan(node.dtype) or missing is FALSE:
        return element
    overflow = FALSE if overflow is FALSE else overflow & ~missing
    return Scalar(fn.where(missing, fn.not_a_value(node.dtype), value), FALSE, overflow)


def _formula(function: Callable[..., Expr], nodes: Sequence[Node], keeps_nan: bool = False) -> Map:
    elements = [scalar(node) if keeps_nan else _plain(node) for node in nodes]
    values, missing, overflows = zip(*elements, strict=True)
    return mapped(nodes, Scalar(function(*values), any_of(*missing), any_of(*overflows)))


def constant(value: object, dtype: DType) -> Map:
    element = const(value, dtype)
    bounds = (int(element.value), int(element.value)) if is_whole(dtype) else None
    return mapped([], Scalar(element, FALSE), bounds)


def choose(condition: Node, yes: Node, no: Node, dtype: DType) -> Node:
    if yes.dtype != no.dtype and U64 in (yes.dtype, no.dtype):
        yes, no = narrowed(yes, dtype), narrowed(no, dtype)
    return elementwise.where(condition, yes, no)


def converted(node: Node, dtype: DType) -> Node:
    """As `astype` does it. Dates and durations only become their ticks, and ticks become them."""
    if node.dtype == dtype:
        return node
    if {node.dtype.kind, dtype.kind} & set("mM"):
        if I64 not in (node.dtype, dtype):
            raise invalid(f"{node.dtype} cannot be cast to {dtype}. Cast through int64.")
        return _formula(lambda value: fn.bitcast(value, dtype), [node])
    if kind(node.dtype) == "f" and is_whole(dtype):
        with np.errstate(invalid="ignore"):
            of_nan = const(np.array(math.nan).astype(dtype), dtype)
        return _formula(lambda value: fn.where(fn.isnan(value), of_nan, cast(value, dtype)), [node])
    made = _formula(lambda value: cast(value, dtype), [node], keeps_nan=has_nan(dtype))
    if is_whole(dtype) and kind(node.dtype) in "biu" and _fits(node, dtype):
        return replace(made, bounds=bounds_of(node))
    return _folded(made)


def _folded(node: Map) -> Map:
    """A literal stays one when it is cast, so that `x ** 2` is multiplied out."""
    (inner,) = node.value.args if node.value.op == "cast" else (node.value,)
    is_literal = inner.op == "const" and kind(node.dtype) in "fc" and not node.dims
    return constant(inner.value.item(), node.dtype) if is_literal and node.missing is FALSE else node


def _fits(node: Node, dtype: DType) -> bool:
    low, high = bounds_of(node)
    return bool(np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)


def narrowed(node: Node, dtype: DType) -> Node:
    """In the dtype that NumPy has for it. A whole number that does not fit that is an overflow."""
    if node.dtype == dtype or not (is_whole(node.dtype) and is_whole(dtype)) or _fits(node, dtype):
        return converted(node, dtype)
    value, missing, overflow = scalar(node)
    overflow = any_of(overflow, value < int(np.iinfo(dtype).min), value > int(np.iinfo(dtype).max))
    return mapped([node], Scalar(cast(value, dtype), missing, overflow))
