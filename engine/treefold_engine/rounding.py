"""Rounding exact ratios of Python's integers."""

import math
from functools import cache

import ml_dtypes

from treefold_engine.dtypes import DType


@cache
def float_format(dtype: DType) -> tuple[int, int, int]:
    """A float dtype's precision in bits, the exponent of its least subnormal, and that of its overflow."""
    info = ml_dtypes.finfo(dtype)
    return info.nmant + 1, info.minexp - info.nmant, info.maxexp


def round_ratio(numerator: int, denominator: int, dtype: DType) -> float:
    """The nearest value of `dtype`, ties to even, as a Python float."""
    if numerator == 0 or denominator == 0:
        return 0.0 if denominator else math.nan
    precision, least, overflow = float_format(dtype)
    sign = -1.0 if (numerator < 0) != (denominator < 0) else 1.0
    top, bottom = abs(numerator), abs(denominator)
    exponent = top.bit_length() - bottom.bit_length()
    exponent -= top << max(0, -exponent) < bottom << max(0, exponent)
    ulp = max(exponent - precision + 1, least)
    top, bottom = top << max(0, -ulp), bottom << max(0, ulp)
    units, rest = divmod(top, bottom)
    units += 2 * rest + (units & 1) > bottom
    return sign * (math.inf if units.bit_length() + ulp > overflow else math.ldexp(units, ulp))


def round_root(numerator: int, denominator: int, dtype: DType) -> float:
    """The same for the root of the ratio's size, with its sign."""
    if denominator == 0:
        return math.nan
    top, bottom = abs(numerator), abs(denominator)
    # With over 60 bits, and a last one that stands for any rest, rounding again is rounding once.
    shift = max(0, 64 + (bottom.bit_length() - top.bit_length()) // 2)
    square, rest = divmod(top << 2 * shift, bottom)
    root = math.isqrt(square)
    odd = 2 * root + (rest != 0 or root * root != square)
    return round_ratio(odd if (numerator < 0) == (denominator < 0) else -odd, 2 << shift, dtype)
