"""exp, log and log1p as expressions: LLVM's own are scalar calls on a CPU and missing on a GPU."""

import math
from collections.abc import Sequence

from treefold_engine.dtypes import F64, I64
from treefold_engine.expr.floats import ldexp
from treefold_engine.expr.functions import bitcast, fma, where
from treefold_engine.expr.nodes import Expr, cast, const

_LN2_HIGH = float.fromhex("0x1.62e42fee00000p-1")
"""Its low bits are zero, so that a product with any exponent is exact."""
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_ROUNDER = 1.5 * 2.0**52
"""Adding this leaves the nearest whole number in the low bits."""


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = const(coefficients[-1], F64)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def exp(x: Expr) -> Expr:
    """`2**k * exp(r)` with `|r| <= ln(2) / 2`, where fourteen terms of the series leave under half an ulp."""
    x = where(x < -750, -750, where(x > 750, 750, x))
    shifted = x * (1 / math.log(2)) + _ROUNDER
    k = shifted - _ROUNDER
    r = fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(n) for n in range(14)])
    return ldexp(series, bitcast(shifted, I64) - bitcast(const(_ROUNDER, F64), I64))


def log(x: Expr) -> Expr:
    """`k * ln(2) + 2 * atanh(f / (2 + f))`, where `x = 2**k * (1 + f)` and `f` is from -0.3 to 0.42."""
    is_subnormal = x < 2.0**-1022
    bits = bitcast(where(is_subnormal, x * 2.0**54, x), I64)
    exponent = (bits - bitcast(const(math.sqrt(0.5), F64), I64)) >> 52
    f = bitcast(bits - (exponent << 52), F64) - 1
    k = cast(exponent - where(is_subnormal, 54, 0), F64)
    s = f / (2 + f)
    tail = s * s * _polynomial(s * s, [2 / (2 * n + 3) for n in range(11)])
    half_square = 0.5 * f * f
    value = k * _LN2_HIGH + (f - (half_square - (s * (half_square + tail) + k * _LN2_LOW)))
    return where((x > 0) & (x < math.inf), value, where(x == 0, -math.inf, where(x < 0, math.nan, x)))


def log1p(x: Expr) -> Expr:
    """The logarithm of the rounded sum, plus the slope times what the rounding lost."""
    total = 1 + x
    lost = where((total > 0) & (total < 2.0**53), (x - (total - 1)) / total, 0)
    return where(total == 1, x, log(total) + lost)
