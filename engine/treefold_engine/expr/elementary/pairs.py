"""Numbers of about 106 bits, as a float64 and a small correction. They must be far from overflow."""

from fractions import Fraction
from typing import NamedTuple

from treefold_engine.dtypes import F64
from treefold_engine.expr.floats import two_sum
from treefold_engine.expr.nodes import Expr, const


class Pair(NamedTuple):
    high: Expr
    low: Expr

    @property
    def value(self) -> Expr:
        return self.high + self.low


def constant(number: Fraction) -> Pair:
    return Pair(const(number, F64), const(number - Fraction(float(number)), F64))


def pieces(number: Fraction, step: int, count: int) -> list[float]:
    """Floats that add up to `number`. All but the last end at a multiple of `step` binary places."""
    found = []
    for place in range(1, count):
        unit = Fraction(1, 2 ** (step * place))
        found.append(float(number // unit * unit))
        number %= unit
    return [*found, float(number)]


def ordered_sum(large: Expr, small: Expr) -> Pair:
    """Exact if `large` is zero or the greater in size."""
    total = large + small
    return Pair(total, small - (total - large))


def plus(a: Pair, b: Expr) -> Pair:
    high, error = two_sum(a.high, b)
    return Pair(high, a.low + error)


def _halves(x: Expr) -> tuple[Expr, Expr]:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def product(a: Expr, b: Expr) -> Pair:
    """Exact, by Dekker's method."""
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    high = a * b
    return Pair(high, (((a1 * b1 - high) + a1 * b2) + a2 * b1) + a2 * b2)


def times(a: Pair, b: Pair) -> Pair:
    high, low = product(a.high, b.high)
    return Pair(high, low + (a.high * b.low + a.low * b.high))


def over(a: Pair, b: Pair) -> Pair:
    quotient = a.high / b.high
    back = product(quotient, b.high)
    rest = ((a.high - back.high) - back.low) + (a.low - quotient * b.low)
    return Pair(quotient, rest / b.high)
