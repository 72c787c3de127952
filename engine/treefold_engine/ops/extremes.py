"""The least and greatest elements, and where they are. Complex values order by real part, then imaginary."""

import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from treefold_engine.dtypes import F32, F64, I64, has_nan
from treefold_engine.expr.functions import (
    bitcast,
    from_parts,
    isnan,
    maximum,
    minimum,
    not_a_value,
    parts,
    where,
)
from treefold_engine.expr.nodes import Expr, Limit, cast, const
from treefold_engine.ops.registry import ANY, op
from treefold_engine.reducers.reducer import VALID, State
from treefold_engine.reducers.tracing import Accumulator, Batched, Call, choose

Beats: TypeAlias = Callable[[Expr, Expr], Expr]


@op("min", kinds=ANY, unit_power=1, gives_values=True, cell_method="minimum")
def min_(call: Call) -> Expr:
    """The least element."""
    return _extreme(call, minimum, Limit.HIGHEST)


@op("max", kinds=ANY, unit_power=1, gives_values=True, cell_method="maximum")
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


@op("min_by", kinds=ANY, operands=2, unit_power=1, gives_values=True)
def min_by(call: Call) -> Expr:
    """Of a value and a key, the value where the key is least. The first wins a tie."""
    return _value_at_best(call, call.x, call.operands[1], operator.lt, Limit.HIGHEST)


@op("max_by", kinds=ANY, operands=2, unit_power=1, gives_values=True)
def max_by(call: Call) -> Expr:
    """Of a value and a key, the value where the key is greatest. The first wins a tie."""
    return _value_at_best(call, call.x, call.operands[1], operator.gt, Limit.LOWEST)


@op("idxmin", kinds=ANY, labels="given")
def idxmin(call: Call) -> Expr:
    """The label of the first least element, along the one reduced dimension."""
    return _value_at_best(call, call.operands[1], call.x, operator.lt, Limit.HIGHEST)


@op("idxmax", kinds=ANY, labels="given")
def idxmax(call: Call) -> Expr:
    """The label of the first greatest element, along the one reduced dimension."""
    return _value_at_best(call, call.operands[1], call.x, operator.gt, Limit.LOWEST)


def _extreme(call: Call, pick: Callable[[Expr, Expr], Expr], identity: Limit) -> Expr:
    x, dtype = call.x, call.x.dtype
    if dtype.kind == "c":
        # Values that compare equal must be the same bits, or the winner would depend on the order.
        x = where(isnan(x), not_a_value(dtype), from_parts([part + 0 for part in parts(x)], dtype))

    def batched() -> Batched | None:
        if dtype not in (F32, F64):
            return None
        best = _best_of_batch(call, identity)
        return Batched(lambda a: [pick(a[0], best)])

    (best,) = call.fold(
        Accumulator((const(identity, dtype),), (x,), lambda a, b: [pick(a[0], b[0])], batched=batched)
    )
    is_infinite_if_empty = has_nan(dtype) and not call.program.skipna and dtype.kind not in "mM"
    return best if call.program.has_elements or is_infinite_if_empty else call.unless(call.n == 0, best)


def _best_of_batch(call: Call, identity: Limit) -> Expr:
    """One plain comparison for each element. NaN and the sign of zero are tracked beside it."""
    worst, whole = const(identity, call.x.dtype), np.dtype(f"i{call.x.dtype.itemsize}")
    x = where(VALID, call.x, worst)
    # The greatest is negative if all are, and the least if any is.
    beats, join = (operator.gt, operator.and_) if identity is Limit.LOWEST else (operator.lt, operator.or_)

    def merge(a: State, b: State) -> State:
        return where(beats(b[0], a[0]), b[0], a[0]), join(a[1], b[1])

    start, lift = ((each, bitcast(each, whole)) for each in (worst, x))
    best, signs = call.gather(Accumulator(start, lift, merge, minds_validity=True))
    is_nan = -cast(VALID & isnan(call.x), whole)
    (nans,) = call.gather(
        Accumulator((const(0, whole),), (is_nan,), lambda a, b: [a[0] | b[0]], minds_validity=True)
    )
    return bitcast(bitcast(abs(best), whole) | (signs & np.iinfo(whole).min) | nans, x.dtype)


def _position(call: Call, beats: Beats, worst: Limit) -> Expr:
    is_empty, at, _ = _best(call, call.x, beats, worst)
    position = where(is_empty, -1, cast(at, I64))
    return position if call.program.has_elements else call.unless(is_empty, position)


def _value_at_best(call: Call, value: Expr, key: Expr, beats: Beats, worst: Limit) -> Expr:
    is_empty, _, (best, found) = _best(call, key, beats, worst, value)
    return call.unless(is_empty | isnan(best), found)


def _best(call: Call, key: Expr, beats: Beats, worst: Limit, *carried: Expr) -> tuple[Expr, Expr, State]:
    """Whether there is no element; else the position of the first best one, its key and what it carries."""

    def merge(a: State, b: State) -> State:
        (value, at, *_), (other, other_at, *_) = a, b
        nan, other_nan = isnan(value), isnan(other)
        better = where(nan | other_nan, ~nan, beats(other, value))
        tie = (value == other) | (nan & other_nan)
        return choose(better | (tie & (other_at < at)), b, a)

    nowhere = const(Limit.HIGHEST, call.index.dtype)
    identity = (const(worst, key.dtype), nowhere, *(const(0, each.dtype) for each in carried))
    # A new extreme is rare, but with only 256 values a tie with the old one is not.
    shortcut = (lambda a: (beats(a[0], key), a)) if key.dtype.itemsize > 1 else None
    best, at, *found = call.fold(Accumulator(identity, (key, call.index, *carried), merge, shortcut=shortcut))
    return at == nowhere, at, (best, *found)
