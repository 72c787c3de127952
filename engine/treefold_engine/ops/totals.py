"""Accumulators that add without losing track, and the one rounding at their end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, mul

import numpy as np

from treefold_engine.dtypes import F32, F64, I64, U64, DType, kind
from treefold_engine.expr.balls import TINY, Ball, Terms, add_into, magnitude, products
from treefold_engine.expr.floats import ZERO, round_to_odd, two_sum, two_sum_of_sizes
from treefold_engine.expr.floats import words as words_of
from treefold_engine.expr.functions import TRUE, fma, isfinite, sign, usually, where
from treefold_engine.expr.nodes import Expr, cast, const
from treefold_engine.ops.batches import subtotal
from treefold_engine.reducers.reducer import VALID, State
from treefold_engine.reducers.tracing import Accumulator, Batched, Call, plain_sum
from treefold_engine.rounding import float_format

_SMALL = 2.0**-860
"""A product of up to 200 bits that is larger than this has no bit below the least subnormal."""


@dataclass(frozen=True, eq=False)
class Total:
    ball: Ball
    special: Expr = ZERO
    """Not finite exactly when some term was not, and then it is the total."""


def product_total(call: Call, factors: Sequence[Expr], words: int = 2) -> Total:
    """The total of the product of real factors, in up to `words` words. With no factors it is the count."""
    if not factors:
        count = words_of(call.n) if call.program.count_bits > 53 else (cast(call.n, F64),)
        return Total(Ball(count, grain=0))
    if all(factor.dtype.kind in "biu" for factor in factors) and significant_bits(factors) <= 64:
        return Total(Ball(as_two_floats(*integer_total(call, _whole_product(factors))), grain=0))
    return _float_total(call, factors, words)


def significant_bits(factors: Sequence[Expr]) -> int:
    """How many significant bits their product may have."""
    dtypes = (factor.dtype for factor in factors)
    return sum(float_format(dtype)[0] if kind(dtype) == "f" else 8 * dtype.itemsize for dtype in dtypes)


def _whole_product(factors: Sequence[Expr]) -> Expr:
    if len(factors) == 1:
        return factors[0]
    letter = "i" if any(factor.dtype.kind == "i" for factor in factors) else "u"
    dtype = np.dtype(f"{letter}{4 if significant_bits(factors) <= 32 else 8}")
    return reduce(mul, (cast(factor, dtype) for factor in factors))


def exact_product(factors: Sequence[Expr]) -> tuple[Terms, list[Expr]]:
    """Terms that add up to the product, and bounds on what underflow took from them."""
    first, *others = factors = sorted(factors, key=lambda factor: significant_bits([factor]))
    terms = list(enumerate(words_of(first)))
    losses: list[Expr] = []
    for count, factor in enumerate(others, 2):
        if significant_bits(factors[:count]) <= 53:
            terms = [(0, terms[0][1] * cast(factor, F64))]
            continue
        terms = products(terms, list(enumerate(words_of(factor))), depth=len(factors) * 2)
        if factor.dtype == F64 or losses:
            underflows = reduce(and_, (each != 0 for each in factors[:count]), abs(terms[0][1]) < _SMALL)
            grown = [loss * (abs(cast(factor, F64)) + 1) for loss in losses]
            losses = [*grown, where(underflows, const(TINY, F64), ZERO)]
    return terms, losses


def _float_total(call: Call, given: Sequence[Expr], most_words: int) -> Total:
    """Add without error into a few words, keeping the magnitude of what even the last of them loses."""
    factors = [where(VALID, factor, const(0, factor.dtype)) for factor in given]
    terms, losses = exact_product(factors)
    # So many words nearly always hold the total exactly.
    enough = 1 if significant_bits(factors) <= 24 else 1 + -(-significant_bits(factors) // 53)
    count = max(2, min(enough, most_words))
    can_overflow = any(factor.dtype == F64 for factor in factors)
    is_finite = reduce(and_, map(isfinite, factors))

    first_sum = two_sum_of_sizes if len(factors) == 2 and factors[0] is factors[1] else two_sum

    def added(state: State, terms: Terms, losses: Sequence[Expr]) -> State:
        words, rest = add_into(state[:count], terms, first_sum)
        lost = magnitude([*losses, *(term for _, term in rest)])
        return (*words, state[count] if lost is ZERO else state[count] + lost)

    def step(state: State) -> State:
        # Terms that are not finite are summed apart too, to tell them from an overflow.
        signs = (where(isfinite(factor), sign(factor), factor) for factor in _as_floats(factors))
        specials = (special + where(is_finite, 0, reduce(mul, signs)) for special in state[count + 1 :])
        return (*added(state, terms, losses), *specials)

    def shortcut(state: State, terms: Terms = terms, losses: Sequence[Expr] = losses) -> tuple[Expr, State]:
        holds = reduce(and_, (loss == 0 for loss in losses), TRUE)
        if enough > count:
            return holds & isfinite(terms[0][1]), (*added(state, terms, ()), *state[count + 1 :])
        words, rest = add_into(state[: enough - 1], terms, first_sum)
        last = state[enough - 1]
        for _, term in rest:
            holds &= _adds_exactly(last, term)
            last += term
        return holds, (*words, last, *state[enough:])

    def batched() -> Batched | None:
        weight = [factor for factor in given if any(factor is each for each in weight_of(call))]
        values = given[: len(given) - len(weight)]
        if not all(is_narrow(value.dtype) for value in values):
            return None
        words, is_exact = subtotal(call.gather, values)
        if weight:
            is_taken = is_exact = is_exact & isfinite(weight[0])
        else:
            is_taken = usually(is_exact, TRUE, is_exact | ~isfinite(words[0]))

        def end(state: State) -> State:
            holds, quick = shortcut(state, *_weighed(words, weight))
            taken = ([where(is_taken, each, 0) for each in parts] for parts in (words, weight))
            careful = (*added(state, *_weighed(*taken)), *state[count + 1 :])
            return tuple(usually(is_exact & holds, *each) for each in zip(quick, careful, strict=True))

        return Batched(end, is_taken)

    def merge(a: State, b: State) -> State:
        specials = (p + q for p, q in zip(a[count + 1 :], b[count + 1 :], strict=True))
        merged = (*added(a, list(enumerate(b[:count])), [b[count]]), *specials)
        if enough > 1:
            return merged
        holds = _adds_exactly(a[0], b[0]) & (b[1] == 0) & (b[2] == 0)  # Windows merge at every element.
        return tuple(usually(holds, *each) for each in zip((a[0] + b[0], *a[1:]), merged, strict=True))

    identity = (ZERO,) * (count + 1 + can_overflow)
    state = call.fold(
        Accumulator(identity, step(identity), merge, step, shortcut, minds_validity=True, batched=batched)
    )
    grain = sum(exponents(factor.dtype)[0] for factor in factors)
    return Total(Ball(state[:count], state[count], grain).tidied(), state[-1 if can_overflow else 0])


def _weighed(words: Sequence[Expr], weight: Sequence[Expr]) -> tuple[Terms, list[Expr]]:
    """As `exact_product`. A batch's one weight multiplies its total, and not each element."""
    terms, losses = list[tuple[int, Expr]](), list[Expr]()
    for level, word in enumerate(words):
        parts, lost = exact_product([*weight, word])
        terms += [(level + below, part) for below, part in parts]
        losses += lost
    return terms, losses


def _adds_exactly(a: Expr, b: Expr) -> Expr:
    return (a + b - a == b) & (a + b - b == a)


def _as_floats(factors: Sequence[Expr]) -> list[Expr]:
    return [cast(factor, F64) for factor in factors]


def weight_of(call: Call) -> tuple[Expr, ...]:
    """The factor that weighs an element, if there is one, in a dtype that tells how many bits it has."""
    if call.weight is None or call.program.weights is None:
        return ()
    return (cast(call.weight, F32) if is_narrow(call.program.weights) else call.weight,)


def integer_total(call: Call, x: Expr) -> tuple[Expr, Expr]:
    """The exact sum as 128 bits: a uint64 low word and an int64 high word."""
    if x.dtype.itemsize * 8 + call.program.count_bits <= 63:
        (total,) = call.fold(plain_sum(cast(x, I64)))
        return cast(total, U64), total >> 63

    def merge(a: State, b: State) -> State:
        low = a[0] + b[0]
        return low, a[1] + b[1] + cast(low < b[0], I64)

    upper = cast(x, I64) >> 63 if x.dtype.kind == "i" else const(0, I64)
    low, high = call.fold(Accumulator((const(0, U64), const(0, I64)), (cast(x, U64), upper), merge))
    return low, high


def as_two_floats(low: Expr, high: Expr) -> tuple[Expr, Expr]:
    upper, error = two_sum(cast(high, F64) * 2.0**64, cast(low >> 32, F64) * 2.0**32)
    return two_sum(upper, error + cast(low & 0xFFFFFFFF, F64))


def rounded(high: Expr, low: Expr, divisor: Expr | None, dtype: DType) -> Expr:
    """`(high + low) / divisor`, rounded once to `dtype`. The divisor is a whole number in a float64."""
    if divisor is not None:
        high, low = two_sum(high, low)
        quotient = high / divisor
        rest = round_to_odd(*two_sum(fma(-quotient, divisor, high), low))
        correction = rest / divisor
        high, low = quotient, round_to_odd(correction, fma(-correction, divisor, rest))
    return high + low if dtype == F64 else cast(round_to_odd(*two_sum(high, low)), dtype)


def exponents(dtype: DType) -> tuple[int, int]:
    """Every value is a multiple of the first power of two, and smaller than the second."""
    return float_format(dtype)[1:] if kind(dtype) == "f" else (0, 8 * dtype.itemsize + 1)


def finite_or(special: Expr, value: Expr) -> Expr:
    return where(isfinite(special), value, cast(special, value.dtype))


def is_narrow(dtype: DType) -> bool:
    """Whether float32 holds every value of a real dtype, so that products of two are exact in float64."""
    return dtype.itemsize <= 2 or dtype == F32
