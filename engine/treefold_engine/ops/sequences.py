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


@op("longest_run", kinds=REAL, ordered=True, identity=0, follows_time=True)
def longest_run(call: Call) -> Expr:
    """The most true elements in a row. A missing one ends a run, and so does a gap in the dates."""

    def merge(a: State, b: State) -> State:
        """A state is whether it is all one run; its first, last and longest runs; and its end steps."""
        (a_whole, a_start, a_end, a_most, *a_steps), (b_whole, b_start, b_end, b_most, *b_steps) = a, b
        joins, steps = TRUE, []
        if a_steps:
            a_empty, b_empty = a_whole & (a_start == 0), b_whole & (b_start == 0)
            joins = a_empty | b_empty | (a_steps[1] + 1 == b_steps[0])
            steps = [where(a_empty, b_steps[0], a_steps[0]), where(b_empty, a_steps[1], b_steps[1])]
        across = where(joins, a_end + b_start, 0)
        start, end = where(a_whole & joins, across, a_start), where(b_whole & joins, across, b_end)
        return a_whole & b_whole & joins, start, end, maximum(maximum(a_most, b_most), across), *steps

    holds = cast(call.x, BOOL) & ~isnan(call.x)
    steps = call.operands[1:] * 2
    nothing = (*[const(0, call.count_dtype)] * 3, *(const(0, step.dtype) for step in steps))
    lift = (holds, *[cast(holds, call.count_dtype)] * 3, *steps)
    state = call.fold(Accumulator((TRUE, *nothing), lift, merge, ordered=True, left_out=(FALSE, *nothing)))
    return cast(state[3], I64)
