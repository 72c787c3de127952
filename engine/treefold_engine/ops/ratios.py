"""Correct rounding for any op that is a ratio of polynomials in totals, or the root of one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treefold_engine.dtypes import F64, DType, real_part
from treefold_engine.expr.balls import TINY, Ball, exactly
from treefold_engine.expr.floats import ZERO
from treefold_engine.expr.functions import FALSE, bitcast, isfinite, sqrt, usually, where
from treefold_engine.expr.nodes import Expr, cast
from treefold_engine.ops.tallies import exact_tally
from treefold_engine.ops.totals import is_narrow, product_total, rounded
from treefold_engine.reducers.reducer import RatioFormula
from treefold_engine.reducers.tracing import Call

_CLOSE = 2.0**-20
"""The error bounds below are of first order, and hold where relative errors are under this."""


class _Verdict(NamedTuple):
    value: Expr
    is_sure: Expr

    def or_else(self, other: "_Verdict") -> "_Verdict":
        return _Verdict(*(usually(self.is_sure, *each) for each in zip(self, other, strict=True)))


def nearest_ratio(
    call: Call,
    sums: Sequence[Sequence[Expr]],
    formula: RatioFormula,
    dtype: DType,
    *,
    part: int = 0,
    known: Expr = FALSE,
) -> Expr:
    """The formula's value, given the total of the product of each of `sums`' factors.

    It is meaningless where `known` says that the op has another answer, as it must if a value is not finite.
    """
    words = words_for(call, dtype)
    totals = [product_total(call, factors, words).ball for factors in sums]

    def ratio(depth: int) -> tuple[Ball, Ball]:
        top, bottom = formula.ratio(*(total.in_words(depth) for total in totals))
        return top, bottom if isinstance(bottom, Ball) else exactly(bottom)

    verdict = _carefully(*ratio(words), formula, dtype, known)
    if dtype != F64:
        verdict = _quickly(*ratio(1), formula, dtype, known).or_else(verdict)
    call.doubt_if(~verdict.is_sure, part, lambda: [exact_tally(call, *each) for each in sums], formula)
    return verdict.value


def words_for(call: Call, dtype: DType) -> int:
    """Enough to hold sums of products exactly, so that ordinary data's ties and zeros leave no doubt."""
    are_narrow = all(is_narrow(real_part(x.dtype)) for x in call.operands)
    return 2 if are_narrow and dtype != F64 else 3


def _quickly(top: Ball, bottom: Ball, formula: RatioFormula, dtype: DType, known: Expr) -> _Verdict:
    """One word has 29 bits more than a float32 needs."""
    size = _size(top, bottom, formula)
    error = 2 * top.slack / abs(top.head) + 2.0**-44
    is_close = (error < _CLOSE) & (bottom.slack <= abs(bottom.head) * 2.0**-46) & _is_in_range(size)
    below, above = (cast(size + side * size * error, dtype) for side in (-1, 1))
    return _signed(_Verdict(above, is_close & (below == above)), top, bottom, formula, known)


def _carefully(top: Ball, bottom: Ball, formula: RatioFormula, dtype: DType, known: Expr) -> _Verdict:
    """A step of Newton's method narrows it down to two neighbours, and the point between them decides."""

    def excess(guess: Ball, depth: int) -> Ball:
        """Positive if the guess is too small."""
        guess = guess.in_words(depth)
        power = guess * guess if formula.is_root else guess
        return abs(top).in_words(depth) - power * abs(bottom).in_words(depth)

    size = _size(top, bottom, formula)
    rest = excess(Ball((size,)), 2)
    slope = abs(bottom.head) * (2 * size if formula.is_root else 1)
    step, spread = rest.head / slope, rest.slack / slope
    reach = abs(step) + spread
    drift = bottom.slack / abs(bottom.head) + reach / size
    # It is never zero, so that a tie is always seen as one.
    error = 2 * (spread + reach * (drift + 2.0**-50)) + size * 2.0**-100
    is_close = (drift < _CLOSE) & _is_in_range(size) & _is_in_range(slope)
    below, above = (rounded(size, step + side * error, None, dtype) for side in (-1, 1))

    low = cast(below, F64)
    half = (cast(above, F64) - low) * 0.5
    beyond = excess(Ball((low, half) if dtype == F64 else (low + half, ZERO)), len(top.words))
    is_even = bitcast(below, np.dtype(f"u{dtype.itemsize}")) & 1 == 0
    chosen = where((beyond.head < 0) | (beyond.is_zero & is_even), below, above)
    are_neighbours = is_close & (error < size * 2.0**-56)
    tie_break = _Verdict(chosen, are_neighbours & (beyond.has_sure_sign | beyond.is_zero))

    direct = _Verdict(above, is_close & (below == above))
    return _signed(direct, top, bottom, formula, known).or_else(
        _signed(tie_break, top, bottom, formula, known)
    )


def _size(top: Ball, bottom: Ball, formula: RatioFormula) -> Expr:
    quotient = abs(top.head / bottom.head)
    return sqrt(quotient) if formula.is_root else quotient


def _is_in_range(size: Expr) -> Expr:
    return (size > TINY) & isfinite(size)


def _signed(size: _Verdict, top: Ball, bottom: Ball, formula: RatioFormula, known: Expr) -> _Verdict:
    """With its sign, and with the cases that need no rounding."""
    is_undefined = bottom.is_zero
    if formula.needs_positive_bottom:
        is_undefined |= bottom.has_sure_sign & (bottom.head < 0)
    value = where((top.head < 0) != (bottom.head < 0), -size.value, size.value)
    value = where(is_undefined, math.nan, where(top.is_zero, 0, value))
    is_sure = bottom.has_sure_sign & (top.is_zero | (top.has_sure_sign & size.is_sure))
    return _Verdict(value, is_sure | is_undefined | known)
