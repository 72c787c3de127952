"""Accumulators that add without losing track, and the one rounding at their end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from treefold_engine.dtypes import F32, F64, I64, U64, DType
from treefold_engine.expr.floats import ZERO, frexp, round_to_odd, two_product, two_sum, words
from treefold_engine.expr.functions import TRUE, bitcast, fma, isfinite, maximum, where
from treefold_engine.expr.nodes import Expr, cast, const
from treefold_engine.reducers.reducer import State, Tally
from treefold_engine.reducers.tracing import Accumulator, Call, plain_sum


@dataclass(frozen=True, eq=False)
class Total:
    """The true total lies within `bound` of `high + low`."""

    high: Expr
    low: Expr
    bound: Expr
    special: Expr
    """Not finite exactly when some term was not, and then it is the total."""


def float_total(call: Call, terms: Sequence[Expr]) -> Total:
    """Add up terms of any float dtype in two words, keeping the magnitude of what even those lose."""
    wide = [cast(term, F64) for term in terms]
    can_overflow = any(term.dtype == F64 for term in terms)

    def add(state: State, value: Expr) -> State:
        high, error = two_sum(state[0], value)
        low, lost = two_sum(state[1], error)
        # Terms that are not finite are summed apart too, to tell them from an overflow.
        specials = (special + where(isfinite(value), 0, value) for special in state[3:])
        return (high, low, state[2] + abs(lost), *specials)

    def step(state: State) -> State:
        return reduce(add, wide, state)

    def shortcut(state: State) -> tuple[Expr, State]:
        """Narrow terms nearly always fit the first word exactly, and the errors of wide ones the second."""
        new, exact = list(state), TRUE
        for rest in wide:
            if can_overflow:
                new[0], rest = two_sum(new[0], rest)
            before = new[can_overflow]
            after = new[can_overflow] = before + rest
            exact &= (after - before == rest) & (after - rest == before)
        return exact, tuple(new)

    def merge(a: State, b: State) -> State:
        high, low, dropped = add(a[:3], b[0])
        low, lost = two_sum(low, b[1])
        return (high, low, dropped + b[2] + abs(lost), *(p + q for p, q in zip(a[3:], b[3:], strict=True)))

    identity = (ZERO,) * (4 if can_overflow else 3)
    state = call.fold(Accumulator(identity, step(identity), merge, step, shortcut))
    high, low = two_sum(state[0], state[1])
    # Wide enough to survive its own rounding errors, and being added to `low`.
    bound = where(state[2] == 0, 0, 2 * state[2] + abs(low) * 2.0**-51)
    return Total(high, low, bound, special=state[3] if can_overflow else state[0])


def integer_total(call: Call, x: Expr) -> tuple[Expr, Expr]:
    """The exact sum as 128 bits: a uint64 low word and an int64 high word."""
    if x.dtype.itemsize * 8 + call.program.count_bits <= 63:
        (total,) = call.fold(plain_sum(cast(x, I64)))
        return cast(total, U64), total >> 63

    def merge(a: State, b: State) -> State:
        low = a[0] + b[0]
        return low, a[1] + b[1] + cast(low < b[0], I64)

    sign = cast(x, I64) >> 63 if x.dtype.kind == "i" else const(0, I64)
    low, high = call.fold(Accumulator((const(0, U64), const(0, I64)), (cast(x, U64), sign), merge))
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


def exact_tally(call: Call, x: Expr, factor: Expr | None = None) -> Tally:
    """Add up finite values, or their products with a factor, in limbs with room for every carry."""
    least, top = (-149, 128) if is_narrow(x.dtype) or x.dtype.kind in "biu" else (-1074, 1024)
    terms = [(word, const(0, I64)) for word in words(x)]
    if factor is not None:
        # Products of values near 1 have exact errors, whatever the exponents that are set aside.
        least, top, (scaled, shift) = least - 1074, top + 1024, frexp(factor)
        split = [frexp(word) for word, _ in terms]
        terms = [(half, shift + other) for word, other in split for half in two_product(word, scaled)]
    width = 62 - call.program.count_bits - (len(terms) - 1).bit_length()
    limbs = [const(0, I64)] * -((least - top) // width)
    for term, exponent in terms:
        bits = bitcast(term, I64)
        biased = (bits >> 52) & 0x7FF
        significand = (bits & (2**52 - 1)) | (cast(biased != 0, I64) << 52)
        place, sign = maximum(biased, 1) + exponent - (1075 + least), bits >> 63
        for k, limb in enumerate(limbs):
            # A shift by a negative count, or by 64 or more, gives zero.
            piece = (significand << (place - k * width)) | (significand >> (k * width - place))
            limbs[k] = limb + (((piece & (2**width - 1)) ^ sign) - sign)
    return Tally(call.fold(plain_sum(*limbs)), least, width)


def finite_or(special: Expr, value: Expr) -> Expr:
    return where(isfinite(special), value, cast(special, value.dtype))


def is_narrow(dtype: DType) -> bool:
    """Whether float32 holds every value of a real dtype, so that products of two are exact in float64."""
    return dtype.itemsize <= 2 or dtype == F32
