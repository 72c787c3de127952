"""An angle of any size as whole quarter turns and a rest within an eighth of a turn."""

import math
from functools import reduce
from operator import add

from treefold_engine.dtypes import F64, I32, I64
from treefold_engine.expr.elementary import pairs
from treefold_engine.expr.elementary.pairs import Pair
from treefold_engine.expr.elementary.series import PI, ROUNDER
from treefold_engine.expr.floats import ZERO
from treefold_engine.expr.functions import bitcast, usually, where
from treefold_engine.expr.nodes import Expr, cast, const

_NEAR = 2.0**20
_QUARTER_TURN = pairs.pieces(PI / 2, 32, 4)
"""The first three have exact products with a count of turns up to `_NEAR`."""
_DIGIT = 28
"""Bits. Three products of two digits fit int64."""
_MASK = 2**_DIGIT - 1
_PLACES = 6
"""Digits after the point. No float64 is within 2**-62 of a quarter turn, and the rest needs 58 bits."""


def quarter_turns(size: Expr, is_wide: bool) -> tuple[Expr, Pair]:
    """For a size that is not negative. Only the count's last two bits mean anything."""
    near_count, near = _near(size, is_wide)
    far_count, far = _far(size, 1024 if is_wide else 128)
    is_near = ~((size > _NEAR) & (size < math.inf))
    low = usually(is_near, near.low, far.low) if is_wide else ZERO
    return usually(is_near, near_count, far_count), Pair(usually(is_near, near.high, far.high), low)


def _near(size: Expr, is_wide: bool) -> tuple[Expr, Pair]:
    """Cody and Waite's method: subtract the turns piece by piece."""
    shifted = size * float(2 / PI) + ROUNDER
    first, second, third, last = ((shifted - ROUNDER) * -piece for piece in _QUARTER_TURN)
    rest = pairs.plus(pairs.plus(Pair(size + first, last), second), third)
    return bitcast(shifted, I64), pairs.ordered_sum(*rest) if is_wide else Pair(rest.high, ZERO)


def _far(size: Expr, overflow: int) -> tuple[Expr, Pair]:
    """Payne and Hanek's method: multiply by only those digits of 2 / pi that fall near the point."""
    bits = bitcast(size, I64)
    mantissa = (bits & (2**52 - 1)) | 2**52
    # The size is `mantissa * 2**shift * 2**(_DIGIT * (place - 2))`.
    exponent = (bits >> 52) - 1075 + 2 * _DIGIT
    place = (exponent * (2**20 // _DIGIT + 1)) >> 20
    shift = exponent - place * _DIGIT
    upper = mantissa >> (_DIGIT - shift)
    digits = ((mantissa << shift) & _MASK, upper & _MASK, upper >> _DIGIT)
    last_place = (overflow - 53) // _DIGIT + 2
    window = _digits_of_inverse(place, last_place, _PLACES + len(digits))

    columns, carry = [], const(0, I64)
    for column in reversed(range(_PLACES + 1)):
        total = reduce(add, (digit * window[column + k] for k, digit in enumerate(digits)), carry)
        columns.append(total & _MASK)
        carry = total >> _DIGIT
    whole, first, *others = reversed(columns)
    rounds_up = first >> (_DIGIT - 1)
    fraction = Pair(_weighted(first - (rounds_up << _DIGIT), 1), ZERO)
    for number, digit in enumerate(others[:-1], 2):
        fraction = pairs.plus(fraction, _weighted(digit, number))
    return whole + rounds_up, pairs.ordered_sum(*pairs.times(fraction, pairs.constant(PI / 2)))


def _weighted(digit: Expr, place: int) -> Expr:
    return cast(cast(digit, I32), F64) * 2.0 ** (-_DIGIT * place)


def _digits_of_inverse(place: Expr, last_place: int, count: int) -> list[Expr]:
    """`count` digits of 2 / pi from digit `place - 2` on. With no tables, each bit shifts a row."""
    bits = last_place.bit_length()
    places = (min(k, last_place + count) - 2 for k in range(2**bits + count - 1))
    row = [const(int(2 / PI * 2 ** (_DIGIT * k)) & _MASK if k > 0 else 0, I64) for k in places]
    for bit in reversed(range(bits)):
        is_set = (place & 2**bit) != 0
        row = [where(is_set, moved, kept) for kept, moved in zip(row, row[2**bit :], strict=False)]
    return row
