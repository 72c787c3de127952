"""Ops that count and test."""

from treefold_engine.dtypes import BOOL
from treefold_engine.expr.functions import FALSE, TRUE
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
    return call.fold(Accumulator((TRUE,), (cast(call.x, BOOL),), lambda a, b: [a[0] & b[0]]))[0]


@op("any")
def any_(call: Call) -> Expr:
    """Whether some element is not zero."""
    return call.fold(Accumulator((FALSE,), (cast(call.x, BOOL),), lambda a, b: [a[0] | b[0]]))[0]
