"""Arithmetic in int64 that knows when it has wrapped.

Each function takes bools and integers of any width, and gives the value and whether it overflowed. The value
means nothing if it did. A uint64 argument beyond int64 counts as an overflow.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import TypeAlias

from treefold_engine.dtypes import F64, I64, U64
from treefold_engine.expr import functions
from treefold_engine.expr.elementary.powers import by_bits
from treefold_engine.expr.floats import ONE
from treefold_engine.expr.functions import where
from treefold_engine.expr.nodes import Expr, ExprLike, ExprTypeError, cast, typed

Checked: TypeAlias = tuple[Expr, Expr]
_LOWEST = -(2**63)


def _in_int64(operation: Callable[..., Checked]) -> Callable[..., Checked]:
    @wraps(operation)
    def widened(*values: ExprLike) -> Checked:
        args = [typed(value) for value in values]
        if any(arg.dtype.kind not in "biu" for arg in args):
            names = " and ".join(str(arg.dtype) for arg in args)
            raise ExprTypeError(f"{operation.__name__} in int64 is not defined for {names}")
        value, overflowed = operation(*(cast(arg, I64) for arg in args))
        for arg in args:
            if arg.dtype == U64:
                overflowed |= cast(arg, I64) < 0
        return value, overflowed

    return widened


def _strays(wrapped: Expr, estimate: Expr) -> Expr:
    """Wrapping moves a value by 2**64 at least, and rounding moves one that fits by far less."""
    return abs(estimate - cast(wrapped, F64)) > 2.0**62


@_in_int64
def add(a: Expr, b: Expr) -> Checked:
    total = a + b
    return total, ((a ^ total) & (b ^ total)) < 0


@_in_int64
def subtract(a: Expr, b: Expr) -> Checked:
    difference = a - b
    return difference, ((a ^ b) & (a ^ difference)) < 0


@_in_int64
def multiply(a: Expr, b: Expr) -> Checked:
    product = a * b
    return product, _strays(product, cast(a, F64) * cast(b, F64))


@_in_int64
def negative(a: Expr) -> Checked:
    return -a, a == _LOWEST


@_in_int64
def absolute(a: Expr) -> Checked:
    return abs(a), a == _LOWEST


@_in_int64
def power(base: Expr, exponent: Expr) -> Checked:
    """A negative exponent overflows, unless the base is 1 or -1. A constant one is refused."""
    if exponent.op == "const" and exponent.value <= functions.MOST_FACTORS:
        count = int(exponent.value)
        value = functions.power(base, count)
        return value, _strays(value, math.prod([cast(base, F64)] * count, start=ONE))
    # Only 0, 1 and -1 have higher powers that fit, and those depend on the last bit alone.
    short = where((exponent < 0) | (exponent > 64), (exponent & 1) | 64, exponent)
    value, estimate = (by_bits(each, short, 7) for each in (base, cast(base, F64)))
    return value, _strays(value, estimate) | ((exponent < 0) & (base == 0))
