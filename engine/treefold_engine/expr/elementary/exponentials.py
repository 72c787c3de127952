"""exp and the logarithms."""

import math
from fractions import Fraction

from treefold_engine.dtypes import F64, I64
from treefold_engine.expr.elementary import pairs
from treefold_engine.expr.elementary.pairs import Pair
from treefold_engine.expr.elementary.series import LN2, LN10, ROUNDER, series
from treefold_engine.expr.floats import ONE, ZERO, power_of_two
from treefold_engine.expr.functions import bitcast, where
from treefold_engine.expr.nodes import Expr, cast, const

_LN2_HIGH, _LN2_LOW = pairs.pieces(LN2, 32, 2)
"""The first is short, so that its product with any exponent is exact."""
_BEYOND = 750
"""From here on, exp gives zero or infinity."""


def exp(x: Expr, is_wide: bool, correction: Expr = ZERO) -> Expr:
    """`2**k * exp(r)`, where `x + correction = k * ln(2) + r` and `r` is within 0.35."""
    correction = where(abs(x) > _BEYOND, ZERO, correction)
    x = where(x < -_BEYOND, -_BEYOND, where(x > _BEYOND, _BEYOND, x))
    shifted = x * (1 / math.log(2)) + ROUNDER
    k = shifted - ROUNDER
    r, lost = pairs.ordered_sum(x - k * _LN2_HIGH, correction - k * _LN2_LOW)
    tail = r * r * series(r, lambda n: 1 / math.factorial(n + 2), 0.35, is_wide)
    head = pairs.ordered_sum(ONE, r)
    value = head.high + (head.low + (tail + lost * head.high)) if is_wide else head.high + tail
    # Two factors reach the subnormals and infinity.
    exponent = bitcast(shifted, I64) - bitcast(const(ROUNDER, F64), I64)
    half = exponent >> 1
    return value * power_of_two(half) * power_of_two(exponent - half)


def _octave(x: Expr) -> tuple[Expr, Expr]:
    """The `k` and `f` with `x = 2**k * (1 + f)` and `f` from -0.3 to 0.42."""
    is_subnormal = x < 2.0**-1022
    bits = bitcast(where(is_subnormal, x * 2.0**54, x), I64)
    exponent = (bits - bitcast(const(math.sqrt(0.5), F64), I64)) >> 52
    return cast(exponent - where(is_subnormal, 54, 0), F64), bitcast(bits - (exponent << 52), F64) - 1


def or_special(x: Expr, logarithm: Expr) -> Expr:
    """`logarithm` if `x` is positive and finite, else what any logarithm gives."""
    return where((x > 0) & (x < math.inf), logarithm, where(x == 0, -math.inf, where(x < 0, math.nan, x)))


def log(x: Expr, is_wide: bool) -> Expr:
    """`k * ln(2) + 2 * atanh(f / (2 + f))`."""
    k, f = _octave(x)
    s = f / (2 + f)
    tail = s * s * series(s * s, lambda n: 2 / (2 * n + 3), 0.0295, is_wide)
    half_square = 0.5 * f * f
    return or_special(x, k * _LN2_HIGH + (f - (half_square - (s * (half_square + tail) + k * _LN2_LOW))))


def long_log(x: Expr) -> Pair:
    """The same to 64 bits, for a positive and finite `x`."""
    k, f = _octave(x)
    s = pairs.over(Pair(f, ZERO), pairs.ordered_sum(const(2, F64), f))
    square = pairs.times(s, s)
    rest = square.value * series(square.high, lambda n: 2 / (2 * n + 5), 0.0295, is_wide=True)
    tail = pairs.times(pairs.times(s, square), pairs.plus(pairs.constant(Fraction(2, 3)), rest))
    small = (2 * s.low + tail.low) + k * _LN2_LOW
    total = pairs.plus(pairs.plus(Pair(k * _LN2_HIGH, small), 2 * s.high), tail.high)
    return pairs.ordered_sum(*total)


def log1p(x: Expr, is_wide: bool) -> Expr:
    """The logarithm of the rounded sum, plus the slope times what the rounding lost."""
    total = 1 + x
    lost = where((total > 0) & (total < 2.0**53), (x - (total - 1)) / total, 0)
    return where(total == 1, x, log(total, is_wide) + lost)


def log10(x: Expr, is_wide: bool) -> Expr:
    """Close enough that powers of ten give whole numbers."""
    if not is_wide:
        return log(x, is_wide) * float(1 / LN10)
    return or_special(x, pairs.times(long_log(x), pairs.constant(1 / LN10)).value)
