"""Power series, and the constants that come from them."""

from collections.abc import Callable
from fractions import Fraction
from itertools import count, takewhile

from treefold_engine.dtypes import F64
from treefold_engine.expr.nodes import Expr, const

ROUNDER = 1.5 * 2.0**52
"""Adding this leaves the nearest whole number in the low bits."""
_PLACES = 1300
"""Of the constants. An angle near 2**1024 needs about 1,200 binary places of pi."""


def series(x: Expr, coefficient: Callable[[int], float], reach: float, is_wide: bool) -> Expr:
    """The terms that show in the result, for `abs(x) <= reach` and a sum that is then multiplied by `x`."""
    least = 2.0**-58 if is_wide else 2.0**-33
    shown = takewhile(lambda n: abs(coefficient(n)) * reach ** (n + 1) > least, count())
    *others, last = map(coefficient, shown)
    total = const(last, F64)
    for each in reversed(others):
        total = total * x + each
    return total


def _odd_powers(inverse: int, sign: int) -> Fraction:
    """The arctangent of `1 / inverse` if `sign` is -1, and the hyperbolic one if it is 1."""
    total, power, n = 0, 2**_PLACES // inverse, 0
    while power:
        total += sign**n * (power // (2 * n + 1))
        power //= inverse**2
        n += 1
    return Fraction(total, 2**_PLACES)


PI = 16 * _odd_powers(5, -1) - 4 * _odd_powers(239, -1)
ARCTAN_HALF = _odd_powers(2, -1)
LN2 = 2 * _odd_powers(3, 1)
LN10 = 3 * LN2 + 2 * _odd_powers(9, 1)
