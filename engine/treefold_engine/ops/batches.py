"""Adding narrow floats with no check for each: their sizes show afterwards that none was needed."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_, mul
from typing import NamedTuple, TypeAlias

from treefold_engine.dtypes import F32, F64, I32, U32
from treefold_engine.expr.floats import ZERO, two_sum, two_sum_of_sizes
from treefold_engine.expr.functions import TRUE, bitcast, minimum, where
from treefold_engine.expr.nodes import Expr, Limit, cast, const
from treefold_engine.reducers.reducer import BATCH_BITS, VALID, State
from treefold_engine.reducers.tracing import Accumulator

MOST_HASTY = 2**20
"""Elements. The float32 sum of as many sizes is short by less than `_MARGIN`."""
_MARGIN = 1.125
_EXPONENT = 0x7F800000

Keeper: TypeAlias = Callable[[Accumulator], State]
"""`Call.gather` for a batch, or `Call.fold` for a hasty program."""


class Subtotal(NamedTuple):
    words: State
    is_exact: Expr


def subtotal(keep: Keeper, factors: Sequence[Expr]) -> Subtotal:
    """The total of the product of factors that float32 holds, in a word for each. Two need a batch."""
    if not factors:
        return Subtotal((cast(_sum(keep, cast(VALID, I32)), F64),), TRUE)
    factors = [where(VALID, cast(factor, F32), 0) for factor in factors]
    term = reduce(mul, (cast(factor, F64) for factor in factors))
    if len(factors) == 1:
        return Subtotal((_sum(keep, term),), _spans_under(keep, factors[0], 53))

    def add(words: State, other: State) -> State:
        high, error = (two_sum_of_sizes if factors[0] is factors[1] else two_sum)(words[0], other[0])
        return high, words[1] + error

    # Each error lies 53 bits below the high word, and the low word must hold the sum of them all.
    bits = (2 * 53 - BATCH_BITS) // 2
    words = keep(Accumulator((ZERO, ZERO), (term, ZERO), add, minds_validity=True))
    return Subtotal(words, reduce(and_, (_spans_under(keep, x, bits) for x in factors)))


def _sum(keep: Keeper, term: Expr) -> Expr:
    return keep(
        Accumulator((const(0, term.dtype),), (term,), lambda a, b: [a[0] + b[0]], minds_validity=True)
    )[0]


def _spans_under(keep: Keeper, x: Expr, bits: int) -> Expr:
    """Whether the sum of the sizes is under `2 ** bits` times the last place of the least element."""
    lowered = bitcast(abs(x), U32) - 1  # Zeros wrap round, and are never the least.
    (least,) = keep(
        Accumulator(
            (const(Limit.HIGHEST, U32),), (lowered,), lambda a, b: [minimum(a[0], b[0])], minds_validity=True
        )
    )
    return _sum(keep, abs(x)) * math.ldexp(_MARGIN, 23 - bits) < bitcast(least & _EXPONENT, F32)
