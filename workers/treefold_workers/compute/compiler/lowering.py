"""Rewriting expressions over bools, integers, float32 and float64 alone, with operations that never trap.

A lowered value is a tuple of parts: two for a complex number, else one. A 16-bit float is a float32 that is
rounded after each operation, as in NumPy. A date is an int64.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from treefold_engine.dtypes import BF16, BOOL, F16, F32, I64, U8, U16, DType, real_part
from treefold_engine.expr.elementary import spelled_out
from treefold_engine.expr.functions import bitcast, usually, where
from treefold_engine.expr.nodes import Expr, cast, const, node, var, walk
from treefold_workers.compute.compiler import halves
from treefold_workers.compute.compiler.arithmetic import complex_operation, date_operation, real_operation

Parts: TypeAlias = tuple[Expr, ...]


def _is_half(dtype: DType) -> bool:
    return dtype in (F16, BF16)


def held_as(dtype: DType) -> tuple[DType, ...]:
    """The dtypes of a value's parts in registers."""
    if dtype.kind == "c":
        return (real_part(dtype),) * 2
    return (F32 if _is_half(dtype) else I64 if dtype.kind in "mM" else dtype,)


def stored_as(dtype: DType) -> tuple[DType, ...]:
    """The dtypes of a value's parts in memory."""
    return (U16,) if _is_half(dtype) else (U8,) if dtype == BOOL else held_as(dtype)


def parts_of(variable: Expr) -> Parts:
    """The lowered variables that stand for a variable."""
    return tuple(var(f"{variable.value}.{k}", dtype) for k, dtype in enumerate(held_as(variable.dtype)))


def unpack(stored: Parts, dtype: DType) -> Parts:
    if _is_half(dtype):
        return (halves.from_bits(stored[0], dtype),)
    return (stored[0] != 0,) if dtype == BOOL else stored


def pack(parts: Parts, dtype: DType) -> Parts:
    if _is_half(dtype):
        return (halves.to_bits(parts[0], dtype),)
    return (cast(parts[0], U8),) if dtype == BOOL else parts


def lower(roots: Iterable[Expr]) -> list[Parts]:
    roots = spelled_out(roots)
    lowered: dict[Expr, Parts] = {}
    for each in walk(roots):
        lowered[each] = _lower(each, [lowered[arg] for arg in each.args])
    return [lowered[root] for root in roots]


def _lower(expr: Expr, args: Sequence[Any]) -> Parts:
    given = expr.args[0].dtype if expr.args else expr.dtype
    match expr.op:
        case "var":
            return parts_of(expr)
        case "const":
            values = np.array([expr.value], expr.dtype)
            values = values.astype(F32) if _is_half(expr.dtype) else values.view(held_as(expr.dtype)[0])
            return tuple(const(value, values.dtype) for value in values)
        case "where" | "usually":
            pick = where if expr.op == "where" else usually
            return tuple(pick(args[0][0], yes, no) for yes, no in zip(args[1], args[2], strict=True))
        case "table":
            return (expr,)
        case "entry":
            return (node("entry", expr.dtype, (args[0][0], args[1][0])),)
        case "complex":
            return (args[0][0], args[1][0])
        case "cast":
            return _convert(args[0], expr.dtype)
        case "bitcast":
            return unpack((bitcast(pack(args[0], given)[0], stored_as(expr.dtype)[0]),), expr.dtype)
    if given.kind == "c":
        return complex_operation(expr.op, *args)
    if given.kind in "mM":
        return (date_operation(expr.op, args[0][0], args[1][0]),)
    result = real_operation(expr.op, *(arg[0] for arg in args))
    is_exact = expr.op in ("minimum", "maximum", "absolute", "negative", "floor")
    return (halves.round_to(result, expr.dtype) if _is_half(expr.dtype) and not is_exact else result,)


def _convert(parts: Parts, dtype: DType) -> Parts:
    if dtype == BOOL:
        return ((parts[0] != 0) | (parts[-1] != 0),)
    if _is_half(dtype):
        return (halves.round_to(parts[0], dtype),)
    return tuple(map(cast, (*parts, const(0, F32)), held_as(dtype)))
