"""Ops that count and test."""

from treefold_engine.dtypes import BOOL, has_nan
from treefold_engine.expr.functions import FALSE, isnan
from treefold_engine.expr.nodes import Expr, cast
from treefold_engine.ops.registry import ANY, op
from treefold_engine.reducers.tracing import Accumulator, Call


@op("count", kinds=ANY)
def count(call: Call) -> Expr:
    """How many elements are not left out."""
    return call.n


@op("all")
def all_(call: Call) -> Expr:
    """Whether no element is zero."""
    return _unless_spoilt(call, ~holds_anywhere(call, ~cast(call.x, BOOL)))


@op("any")
def any_(call: Call) -> Expr:
    """Whether some element is not zero."""
    return _unless_spoilt(call, holds_anywhere(call, cast(call.x, BOOL)))


def holds_anywhere(call: Call, condition: Expr) -> Expr:
    return call.fold(Accumulator((FALSE,), (condition,), lambda a, b: [a[0] | b[0]]))[0]


def _unless_spoilt(call: Call, truth: Expr) -> Expr:
    """NaN is missing, and spreads unless it is skipped."""
    if call.program.skipna or not has_nan(call.x.dtype):
        return truth
    return call.unless(holds_anywhere(call, isnan(call.x)), truth)
