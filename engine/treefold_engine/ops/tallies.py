"""Exact totals in fixed point, over the whole range of their dtypes: slow, and kept for settling doubts."""

from functools import reduce
from operator import add
from typing import NamedTuple

from treefold_engine.dtypes import F64, I64
from treefold_engine.expr.floats import frexp
from treefold_engine.expr.functions import bitcast, maximum, where
from treefold_engine.expr.nodes import Expr, cast, const
from treefold_engine.ops.totals import exact_product, exponents, significant_bits
from treefold_engine.reducers.reducer import Tally
from treefold_engine.reducers.tracing import Call, plain_sum


def exact_tally(call: Call, *factors: Expr) -> Tally:
    """Add up the products of finite factors, in limbs with room for every carry. With none, count."""
    if not factors:
        return Tally((call.n,))
    least, top = (sum(ends) for ends in zip(*(exponents(factor.dtype) for factor in factors), strict=True))
    exponent = const(0, I64)
    if any(factor.dtype == F64 for factor in factors) and len(factors) > 1:
        # Products of values near 1 have exact errors, whatever the exponents that are set aside.
        split = [frexp(factor) if factor.dtype == F64 else (factor, None) for factor in factors]
        factors = tuple(factor for factor, _ in split)
        exponent = reduce(add, (shift for _, shift in split if shift is not None))
    terms, _ = exact_product(factors)
    width = 62 - call.program.count_bits - (len(terms) - 1).bit_length()
    numbers = [_as_whole(term, exponent - least) for _, term in terms]

    # An element reaches only a few neighbouring limbs, so only one among those of each remainder.
    reach = (significant_bits(factors) + 1) // width + 2
    first = maximum(numbers[0].place + (51 - significant_bits(factors)), 0) // width
    targets = [first + (remainder - first) % reach for remainder in range(reach)]
    pieces = [reduce(add, (each.piece(target * width, width) for each in numbers)) for target in targets]
    count = -((least - top) // width)
    limbs = (where(targets[k % reach] == k, pieces[k % reach], 0) for k in range(count))
    return Tally(call.fold(plain_sum(*limbs)), least, width)


class _Scaled(NamedTuple):
    """`significand * 2 ** place`, negated where `flip` is -1."""

    significand: Expr
    place: Expr
    flip: Expr

    def piece(self, start: Expr, width: int) -> Expr:
        # A shift by a negative count, or by 64 or more, gives zero.
        moved = (self.significand << (self.place - start)) | (self.significand >> (start - self.place))
        return ((moved & ((1 << width) - 1)) ^ self.flip) - self.flip


def _as_whole(x: Expr, exponent: Expr) -> _Scaled:
    bits = bitcast(x, I64)
    biased = (bits >> 52) & 0x7FF
    significand = (bits & (2**52 - 1)) | (cast(biased != 0, I64) << 52)
    return _Scaled(significand, maximum(biased, 1) + exponent - 1075, bits >> 63)
