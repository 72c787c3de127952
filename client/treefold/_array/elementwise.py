"""Recording ufuncs and casts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from treefold._array.layout import from_values
from treefold._array.nodes import Node, Unsupported, constant, made
from treefold_engine.dtypes import BOOL, F64, I64, DType, native
from treefold_engine.graphs.functions import loop_of

Operand: TypeAlias = Node | int | float | complex
"""A Python number takes its dtype from what it meets."""

_ALIASES = {"fabs": "absolute", "degrees": "rad2deg", "radians": "deg2rad", "float_power": "power"}
_OF_TRUTHS = {
    "add": "bitwise_or",
    "multiply": "bitwise_and",
    "maximum": "bitwise_or",
    "minimum": "bitwise_and",
}
_ON_TRUTH = {
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_xor": "bitwise_xor",
    "logical_not": "invert",
}


def mapped(function: str, *nodes: Node) -> Node:
    loop = loop_of(function, [node.dtype for node in nodes])
    if loop is None:
        raise Unsupported
    return made(
        "map", nodes, np.broadcast_shapes(*(node.shape for node in nodes)), loop[-1], function=function
    )


def ufunc(name: str, *operands: Operand) -> Node:
    signature = [each.dtype if isinstance(each, Node) else type(each) for each in operands]
    try:
        loop = getattr(np, name).resolve_dtypes((*signature, None))
    except (TypeError, AttributeError):
        raise Unsupported from None
    if name in _ON_TRUTH:
        return mapped(_ON_TRUTH[name], *(cast(_typed(each, BOOL), BOOL) for each in operands))
    nodes = list(map(_typed, operands, loop))
    if name in _ALIASES or any(dtype.kind in "mM" for dtype in loop):
        nodes = list(map(cast, nodes, loop))
    if name == "divide" and loop[0].kind == loop[1].kind == "m":
        return mapped(name, *map(_ticks, nodes))
    if name in _COMPOSED and loop[0].kind in _COMPOSED[name][0]:
        return _COMPOSED[name][1](*map(cast, nodes, loop))
    name = _OF_TRUTHS.get(name, name) if loop[0] == BOOL else name
    return mapped(_ALIASES.get(name, name), *nodes)


def _typed(operand: Operand, dtype: DType) -> Node:
    if isinstance(operand, Node):
        return operand if operand.values is None or operand.ndim else _literal(operand, dtype)
    try:
        with np.errstate(over="ignore"):
            return constant(np.array(operand, dtype))
    except OverflowError:  # As in `bytes > 300`.
        return constant(operand)


def _literal(node: Node, dtype: DType) -> Node:
    return cast(node, dtype) if dtype.kind in "fc" else node


def _ticks(durations: Node) -> Node:
    return where(mapped("isnat", durations), constant(np.nan), cast(durations, F64))


def _log_of_sum(a: Node, b: Node) -> Node:
    rest = ufunc("log1p", ufunc("exp", ufunc("negative", ufunc("absolute", ufunc("subtract", a, b)))))
    return where(
        ufunc("equal", a, b), ufunc("add", a, float(np.log(2))), ufunc("add", ufunc("maximum", a, b), rest)
    )


def _step(x: Node, at_zero: Node) -> Node:
    return where(ufunc("equal", x, 0), at_zero, ufunc("maximum", ufunc("sign", x), 0))


def _truncated_remainder(a: Node, b: Node) -> Node:
    return ufunc("copysign", ufunc("remainder", ufunc("absolute", a), ufunc("absolute", b)), a)


_COMPOSED: dict[str, tuple[str, Callable[..., Node]]] = {
    "positive": ("iufcm", lambda x: x),
    "conjugate": ("biuf", lambda x: x),
    "absolute": ("bu", lambda x: x),
    "trunc": ("biu", lambda x: x),
    "square": ("iufc", lambda x: mapped("multiply", x, x)),
    "reciprocal": ("fc", lambda x: ufunc("divide", 1, x)),
    "logaddexp": ("f", _log_of_sum),
    "heaviside": ("f", _step),
    "fmod": ("f", _truncated_remainder),
}
"""The kinds of dtype for which a ufunc is made of others, and how."""


def where(condition: Node, yes: Operand, no: Operand) -> Node:
    dtype = np.result_type(*(each.dtype if isinstance(each, Node) else each for each in (yes, no)))
    branches = (cast(each, dtype) if isinstance(each, Node) else _typed(each, dtype) for each in (yes, no))
    return mapped("where", cast(condition, BOOL), *branches)


def cast(node: Node, dtype: Any) -> Node:
    dtype = native(np.dtype(dtype))
    if node.dtype == dtype:
        return node
    if node.values is not None and not node.ndim:
        with np.errstate(all="ignore"):
            return constant(node.values.astype(dtype), node.client)
    if node.dtype.kind == "c" and dtype.kind not in "cb":
        return cast(mapped("real", node), dtype)
    if dtype.kind in "mM" and np.datetime_data(dtype)[0] == "generic":
        if node.dtype.kind != dtype.kind:
            raise Unsupported
        return node
    if node.dtype.kind in "mM" and dtype.kind in "mM":
        return _in_unit(node, dtype)
    if {node.dtype.kind, dtype.kind} & set("mM") and I64 not in (node.dtype, dtype):
        node = cast(node, I64)
    return made("cast", [node], node.shape, dtype, dtype=dtype.name)


def _in_unit(times: Node, dtype: DType) -> Node:
    units = [np.datetime_data(each) for each in (times.dtype, dtype)]
    if times.dtype.kind != dtype.kind or any(unit in "YM" for unit, _ in units):
        raise Unsupported
    old, new = (np.timedelta64(count, unit) for unit, count in units)  # type: ignore[call-overload]
    is_unknown = mapped("isnat", times)
    ticks = where(is_unknown, 0, cast(times, I64))
    ticks = (
        ufunc("multiply", ticks, int(old // new))
        if old > new
        else ufunc("floor_divide", ticks, int(new // old))
    )
    return where(is_unknown, from_values(np.array("NaT", dtype)), cast(ticks, dtype))
