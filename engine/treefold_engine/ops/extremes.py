"""The least and greatest elements, and where they are. Complex values order by real part, then imaginary."""

import operator
from collections.abc import Callable

from treefold_engine.dtypes import I64, has_nan
from treefold_engine.expr.functions import from_parts, isnan, maximum, minimum, not_a_value, parts, where
from treefold_engine.expr.nodes import Expr, Limit, cast, const
from treefold_engine.ops.registry import ANY, op
from treefold_engine.reducers.reducer import State
from treefold_engine.reducers.tracing import Accumulator, Call, choose


@op("min", kinds=ANY, unit_power=1)
def min_(call: Call) -> Expr:
    """The least element."""
    return _extreme(call, minimum, Limit.HIGHEST)


@op("max", kinds=ANY, unit_power=1)
def max_(call: Call) -> Expr:
    """The greatest element."""
    return _extreme(call, maximum, Limit.LOWEST)


@op("argmin", kinds=ANY, is_position=True)
def argmin(call: Call) -> Expr:
    """The position of the first least element, in C order over the reduced axes."""
    return _position(call, operator.lt, Limit.HIGHEST)


@op("argmax", kinds=ANY, is_position=True)
def argmax(call: Call) -> Expr:
    """The position of the first greatest element, in C order over the reduced axes."""
    return _position(call, operator.gt, Limit.LOWEST)


def _extreme(call: Call, pick: Callable[[Expr, Expr], Expr], identity: Limit) -> Expr:
    x, dtype = call.x, call.x.dtype
    if dtype.kind == "c":
        # Values that compare equal must be the same bits, or the winner would depend on the order.
        x = where(isnan(x), not_a_value(dtype), from_parts([part + 0 for part in parts(x)], dtype))
    (best,) = call.fold(Accumulator((const(identity, dtype),), (x,), lambda a, b: [pick(a[0], b[0])]))
    if has_nan(dtype) and (call.program.skipna or dtype.kind in "mM"):
        return where(call.n == 0, not_a_value(dtype), best)
    if call.program.skipna:
        limit = const(identity, dtype).value
        call.warn_if(
            call.n == 0, f"Cells of {call.name!r} with no valid element hold {limit}: {dtype} has no NaN."
        )
    return best


def _position(call: Call, beats: Callable[[Expr, Expr], Expr], worst: Limit) -> Expr:
    def merge(a: State, b: State) -> State:
        (value, at), (other, other_at) = a, b
        nan, other_nan = isnan(value), isnan(other)
        better = where(nan | other_nan, ~nan, beats(other, value))
        tie = (value == other) | (nan & other_nan)
        return choose(better | (tie & (other_at < at)), b, a)

    nowhere = const(Limit.HIGHEST, call.index.dtype)
    identity, lift = (const(worst, call.x.dtype), nowhere), (call.x, call.index)
    # A new extreme is rare, but with only 256 values a tie with the old one is not.
    shortcut = (lambda a: (beats(a[0], call.x), a)) if call.x.dtype.itemsize > 1 else None
    _, at = call.fold(Accumulator(identity, lift, merge, shortcut=shortcut))
    return where(at == nowhere, -1, cast(at, I64))
