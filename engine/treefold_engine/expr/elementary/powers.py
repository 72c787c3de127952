"""Powers, and the hypotenuse."""

import math
import operator
from collections.abc import Callable
from typing import TypeVar

from treefold_engine.dtypes import F64
from treefold_engine.expr.elementary import pairs
from treefold_engine.expr.elementary.exponentials import exp, log, long_log, or_special
from treefold_engine.expr.elementary.pairs import Pair
from treefold_engine.expr.floats import ONE, ZERO, frexp, ldexp
from treefold_engine.expr.functions import copysign, isfinite, round_, signbit, sqrt, usually, where
from treefold_engine.expr.nodes import Expr, cast, const

T = TypeVar("T")
_HUGE_POWER = 2.0**70
"""Even, and enough to take the neighbours of 1 to zero and infinity."""


def real_power(x: Expr, y: Expr, is_wide: bool) -> Expr:
    """`exp(y * log(abs(x)))`. The product may reach 745, so the logarithm needs ten more bits."""
    y = where(abs(y) > _HUGE_POWER, copysign(const(_HUGE_POWER, F64), y), y)
    size = abs(x)
    if is_wide:
        logarithm = long_log(size)
        scaled = pairs.times(Pair(y, ZERO), logarithm)
        value = exp(y * or_special(size, logarithm.high), is_wide, scaled.low)
    else:
        value = exp(y * log(size, is_wide=True), is_wide)
    is_whole = round_(y) == y
    is_odd = is_whole & (round_(0.5 * y) != 0.5 * y)
    value = where(signbit(x) & is_odd, -value, value)
    value = where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, value)
    return where((x == 1) | (y == 0), 1, value)


def _by_squaring(x: T, count: int, multiply: Callable[[T, T], T]) -> T:
    if count == 1:
        return x
    root = _by_squaring(x, count // 2, multiply)
    square = multiply(root, root)
    return multiply(square, x) if count % 2 else square


def whole_power(x: Expr, exponent: int) -> Expr:
    """Multiplications that keep their rounding errors, for a float and an exponent from 2 to 16 in size."""
    plain = _by_squaring(cast(x, F64), abs(exponent), operator.mul)
    plain = plain if exponent > 0 else 1 / plain
    if x.dtype != F64:
        return cast(plain, x.dtype)
    factor, scale = frexp(x)
    power = _by_squaring(Pair(factor, ZERO), abs(exponent), pairs.times)
    power = power if exponent > 0 else pairs.over(Pair(ONE, ZERO), power)
    return where(isfinite(x) & (x != 0), ldexp(power.value, scale * exponent), plain)


def by_bits(x: Expr, exponent: Expr, bits: int) -> Expr:
    """`x` to the power that the low `bits` of an integer make."""
    value = const(1, x.dtype)
    for bit in range(bits):
        value = where((exponent >> bit) & 1, value * x, value)
        x = x * x
    return value


def integer_power(x: Expr, exponent: Expr) -> Expr:
    """It wraps. A negative exponent gives the whole part of the true value."""
    short = by_bits(x, exponent, 6)
    full = by_bits(x, exponent, 8 * x.dtype.itemsize)
    return where((exponent < 0) & (abs(x) != 1), 0, usually(exponent < 64, short, full))


def hypot(x: Expr, y: Expr, is_wide: bool) -> Expr:
    x, y = abs(x), abs(y)
    if is_wide:
        is_large, is_small = (x > 2.0**500) | (y > 2.0**500), (x < 2.0**-500) & (y < 2.0**-500)
        scale = where(is_large, 2.0**-600, where(is_small, 2.0**600, 1.0))
        size = sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) / scale
    else:
        size = sqrt(x * x + y * y)
    return where((x == math.inf) | (y == math.inf), math.inf, size)
