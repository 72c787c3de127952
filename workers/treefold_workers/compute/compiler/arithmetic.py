"""NumPy's meaning of the operations that machines lack or trap on, in terms of those they have."""

import math
from typing import TypeAlias

import numpy as np

from treefold_engine.dtypes import BOOL, F64
from treefold_engine.expr.elementary.powers import hypot
from treefold_engine.expr.functions import bitcast, copysign, floor, isnan, where
from treefold_engine.expr.nodes import COMPARISONS, Expr, apply, cast, node

ExprPair: TypeAlias = tuple[Expr, Expr]


def _bits(x: Expr) -> Expr:
    return bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))


def _extreme(name: str, a: Expr, b: Expr) -> Expr:
    is_max = name == "maximum"
    if a.dtype == BOOL:
        return a | b if is_max else a & b
    best = where(a > b if is_max else a < b, a, b)
    if a.dtype.kind != "f":
        return best
    # Equal values differ at most in the sign of zero.
    tied = bitcast(_bits(a) & _bits(b) if is_max else _bits(a) | _bits(b), a.dtype)
    return where(isnan(a), a, where(a == b, tied, best))


def _integer_divmod(a: Expr, b: Expr) -> ExprPair:
    traps = (b == 0) | (b == -1)
    quotient = node("truncated_divide", a.dtype, (a, where(traps, 1, b)))
    quotient = where(b == 0, 0, where(b == -1, -a, quotient))
    rest = where(traps, 0, a - quotient * b)
    overshoots = (rest != 0) & ((rest < 0) != (b < 0))
    return quotient - cast(overshoots, a.dtype), where(overshoots, rest + b, rest)


def _float_divmod(a: Expr, b: Expr) -> ExprPair:
    is_defined = (abs(a) < math.inf) & (abs(b) > 0)
    sizes = (cast(where(is_defined & (abs(b) <= abs(a)), abs(x), 1), F64) for x in (a, b))
    rest = copysign(cast(node("fmod", F64, tuple(sizes)), a.dtype), a)
    rest = where(is_defined, where(abs(b) <= abs(a), rest, a), math.nan)
    overshoots = (rest != 0) & ((rest < 0) != (b < 0))
    quotient = (a - rest) / b - cast(overshoots, a.dtype)
    whole = floor(quotient) + cast(quotient - floor(quotient) > 0.5, a.dtype)
    whole = where(b == 0, a / b, where(quotient == 0, copysign(quotient, a / b), whole))
    return whole, where(rest == 0, copysign(rest, b), where(overshoots, rest + b, rest))


def _shift(name: str, a: Expr, count: Expr) -> Expr:
    width = 8 * a.dtype.itemsize
    if count.op == "const" and 0 <= count.value < width:
        return node(name, a.dtype, (a, count))
    beyond = -cast(a < 0, a.dtype) if name == "right_shift" else 0
    return where((count >= 0) & (count < width), node(name, a.dtype, (a, count & (width - 1))), beyond)


def real_operation(name: str, *args: Expr) -> Expr:
    """An operation on bools, integers, float32 or float64."""
    a, dtype = args[0], args[0].dtype
    if name in ("minimum", "maximum"):
        return _extreme(name, *args)
    if name in ("floor_divide", "remainder"):
        return (_float_divmod if dtype.kind == "f" else _integer_divmod)(*args)[name == "remainder"]
    if name in ("left_shift", "right_shift"):
        return _shift(name, *args)
    if name == "absolute" and dtype.kind != "f":
        return where(a < 0, -a, a) if dtype.kind == "i" else a
    if name in ("add", "multiply") and dtype == BOOL:
        return a | args[1] if name == "add" else a & args[1]
    if name in COMPARISONS and dtype != args[1].dtype:
        # int64 against uint64: a negative value decides alone.
        signed, b = dtype.kind == "i", args[1]
        when_negative = apply(name, *((-1, 0) if signed else (0, -1)))
        unsigned = np.dtype("uint64")
        return where((a < 0) | (b < 0), when_negative, apply(name, cast(a, unsigned), cast(b, unsigned)))
    return node(name, BOOL if name in COMPARISONS else dtype, args)


def _hypot(re: Expr, im: Expr) -> Expr:
    return cast(hypot(cast(re, F64), cast(im, F64), is_wide=re.dtype == F64), re.dtype)


def _complex_divide(a: ExprPair, b: ExprPair) -> ExprPair:
    """Smith's method, as in NumPy."""
    by_real = abs(b[0]) >= abs(b[1])
    large = where(by_real, b[0], b[1])
    small = where(by_real, b[1], b[0])
    ratio = small / large
    scale = 1 / (large + small * ratio)
    re = where(by_real, a[0] + a[1] * ratio, a[0] * ratio + a[1]) * scale
    im = where(by_real, a[1] - a[0] * ratio, a[1] * ratio - a[0]) * scale
    is_zero = (b[0] == 0) & (b[1] == 0)
    return where(is_zero, a[0] / abs(b[0]), re), where(is_zero, a[1] / abs(b[0]), im)


def _complex_order(name: str, a: ExprPair, b: ExprPair) -> Expr:
    strict = apply(name.removesuffix("_equal"), a[0], b[0]) & ~isnan(a[1]) & ~isnan(b[1])
    return strict | ((a[0] == b[0]) & apply(name, a[1], b[1]))


def complex_operation(name: str, a: ExprPair, *others: ExprPair) -> tuple[Expr, ...]:
    if not others:
        return {"negative": (-a[0], -a[1]), "real": a[:1], "imag": a[1:], "absolute": (_hypot(*a),)}[name]
    (b,) = others
    if name in ("add", "subtract"):
        return apply(name, a[0], b[0]), apply(name, a[1], b[1])
    if name == "multiply":
        return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
    if name == "divide":
        return _complex_divide(a, b)
    if name in ("minimum", "maximum"):
        comparison = "greater_equal" if name == "maximum" else "less_equal"
        keep = isnan(a[0]) | isnan(a[1]) | _complex_order(comparison, a, b)
        return where(keep, a[0], b[0]), where(keep, a[1], b[1])
    if name in ("equal", "not_equal"):
        equal = (a[0] == b[0]) & (a[1] == b[1])
        return (equal if name == "equal" else ~equal,)
    return (_complex_order(name, a, b),)


def date_operation(name: str, a: Expr, b: Expr) -> Expr:
    """Dates are int64, and NaT, the lowest, behaves as NaN does."""
    unknown = (a == -(2**63)) | (b == -(2**63))
    if name in ("minimum", "maximum"):
        return where(unknown, -(2**63), _extreme(name, a, b))
    return where(unknown, name == "not_equal", apply(name, a, b))
