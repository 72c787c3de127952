"""Ops that depend on the order of the elements, which is C order over the reduced axes."""

import operator
from collections.abc import Callable

from treefold_engine.dtypes import BOOL, I64
from treefold_engine.expr.functions import FALSE, TRUE, isnan, maximum, where
from treefold_engine.expr.nodes import Expr, Limit, cast, const
from treefold_engine.ops.registry import ANY, REAL, op
from treefold_engine.reducers.reducer import State
from treefold_engine.reducers.tracing import Accumulator, Call, choose


@op("first", kinds=ANY, unit_power=1, gives_values=True, cell_method="point")
def first(call: Call) -> Expr:
    """The first valid element."""
    return _at_an_end(call, operator.lt, Limit.HIGHEST)


@op("last", kinds=ANY, unit_power=1, gives_values=True, cell_method="point")
def last(call: Call) -> Expr:
    """The last valid element."""
    return _at_an_end(call, operator.gt, Limit.LOWEST)


def _at_an_end(call: Call, is_nearer: Callable[[Expr, Expr], Expr], furthest: Limit) -> Expr:
    """Each element brings its position, so that they may be met in any order."""
    nowhere = const(furthest, call.index.dtype)
    identity, lift = (nowhere, const(0, call.x.dtype)), (call.index, call.x)
    at, value = call.fold(Accumulator(identity, lift, lambda a, b: choose(is_nearer(b[0], a[0]), b, a)))
    return call.unless(at == nowhere, value)


@op("longest_run", kinds=REAL, ordered=True)
def longest_run(call: Call) -> Expr:
    """The most true elements in a row. A missing one ends a run."""

    def merge(a: State, b: State) -> State:
        """A state is whether no element is false, and its first, last and longest runs."""
        (a_whole, a_start, a_end, a_most), (b_whole, b_start, b_end, b_most) = a, b
        across = a_end + b_start
        most = maximum(maximum(a_most, b_most), across)
        return a_whole & b_whole, where(a_whole, across, a_start), where(b_whole, across, b_end), most

    holds = cast(call.x, BOOL) & ~isnan(call.x)
    none = const(0, call.count_dtype)
    identity, lift = (TRUE, *[none] * 3), (holds, *[cast(holds, call.count_dtype)] * 3)
    *_, most = call.fold(Accumulator(identity, lift, merge, ordered=True, left_out=(FALSE, *[none] * 3)))
    return cast(most, I64)
