"""Error-free transformations and other exact tricks on float64, as expressions."""

from treefold_engine.dtypes import F64, I64
from treefold_engine.expr.functions import bitcast, fma, isfinite, maximum, minimum, where
from treefold_engine.expr.nodes import Expr, cast, const

ZERO, ONE = const(0, F64), const(1, F64)


def two_sum(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The rounded sum and its exact error."""
    total = a + b
    b_taken = total - a
    return total, (a - (total - b_taken)) + (b - b_taken)


def two_sum_of_sizes(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """`two_sum` in half of the additions, for numbers that are not negative."""
    total = a + b
    return total, where(a < b, a, b) - (total - where(a > b, a, b))


def two_product(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The rounded product and its exact error."""
    product = a * b
    return product, fma(a, b, -product)


def words(x: Expr) -> tuple[Expr, ...]:
    """One or two float64 values that add up to a real `x` exactly, the larger first."""
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        low = x & 0x7FF
        return two_sum(cast(x - low, F64), cast(low, F64))
    return (cast(x, F64),)


def round_to_odd(value: Expr, error: Expr) -> Expr:
    """`value + error` rounded to odd, so that rounding it again to fewer bits is rounding once."""
    bits = bitcast(value, I64)
    towards_zero = (bits ^ bitcast(error, I64)) >> 63
    return where((error != 0) & isfinite(value), bitcast((bits + towards_zero) | 1, F64), value)


def power_of_two(exponent: Expr) -> Expr:
    """For an int64 exponent from -1022 to 1023."""
    return bitcast((exponent + 1023) << 52, F64)


def binary_exponent(x: Expr) -> Expr:
    """The `e` with `2**e <= abs(x) < 2**(e + 1)`; -1023 for zeros and subnormals, 1024 if not finite."""
    return ((bitcast(x, I64) >> 52) & 0x7FF) - 1023


def frexp(x: Expr) -> tuple[Expr, Expr]:
    """A finite `x` as a factor from 2**-51 to 4, or zero, and an exponent of two."""
    exponent = minimum(binary_exponent(x), 1022)
    return x * power_of_two(-exponent), exponent


def clamp(x: Expr, low: float, high: float) -> Expr:
    return minimum(maximum(x, low), high)


def ldexp(x: Expr, exponent: Expr) -> Expr:
    """`x * 2**exponent` for `x` near 1 and any exponent. Two factors reach the subnormals and infinity."""
    exponent = clamp(exponent, -2000, 2000)
    half = exponent >> 1
    return x * power_of_two(half) * power_of_two(exponent - half)
