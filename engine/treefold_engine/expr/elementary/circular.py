"""sin, cos and tan."""

import math

from treefold_engine.expr.elementary import pairs
from treefold_engine.expr.elementary.pairs import Pair
from treefold_engine.expr.elementary.quarter_turns import quarter_turns
from treefold_engine.expr.elementary.series import series
from treefold_engine.expr.floats import ONE
from treefold_engine.expr.functions import signbit, where
from treefold_engine.expr.nodes import Expr

_REACH = (math.pi / 4) ** 2


def _sine_and_cosine(angle: Pair, is_wide: bool) -> tuple[Pair, Pair]:
    """Within an eighth of a turn."""
    r, low = angle
    square = r * r
    odd = series(square, lambda n: (-1) ** (n + 1) / math.factorial(2 * n + 3), _REACH, is_wide)
    even = series(square, lambda n: (-1) ** n / math.factorial(2 * n + 4), _REACH, is_wide)
    sine_tail, cosine_tail = r * square * odd, square * square * even
    head = pairs.ordered_sum(ONE, -0.5 * square)
    if is_wide:
        sine_tail += low * head.high
        cosine_tail = head.low + (cosine_tail - low * r)
    return pairs.ordered_sum(r, sine_tail), pairs.ordered_sum(head.high, cosine_tail)


def _shifted_sine(size: Expr, more_turns: int, is_wide: bool) -> Expr:
    count, rest = quarter_turns(size, is_wide)
    sine, cosine = _sine_and_cosine(rest, is_wide)
    count += more_turns
    value = where(count & 1, cosine.high, sine.high)
    return where(count & 2, -value, value)


def sin(x: Expr, is_wide: bool) -> Expr:
    value = _shifted_sine(abs(x), 0, is_wide)
    return where(signbit(x), -value, value)


def cos(x: Expr, is_wide: bool) -> Expr:
    return _shifted_sine(abs(x), 1, is_wide)


def tan(x: Expr, is_wide: bool) -> Expr:
    count, rest = quarter_turns(abs(x), is_wide)
    sine, cosine = _sine_and_cosine(rest, is_wide)
    is_odd = (count & 1) != 0
    above = Pair(*(where(is_odd, c, s) for s, c in zip(sine, cosine, strict=True)))
    below = Pair(*(where(is_odd, s, c) for s, c in zip(sine, cosine, strict=True)))
    value = pairs.over(above, below).value if is_wide else above.high / below.high
    return where(signbit(x) ^ is_odd, -value, value)
