"""Histograms: a count by one more key, an element's bin."""

import numpy as np

from treefold_engine.dtypes import F32, F64
from treefold_engine.errors import brief, invalid, too_large
from treefold_engine.expr.functions import where
from treefold_engine.expr.nodes import Expr, cast, const
from treefold_engine.expr.searching import edges_reached
from treefold_engine.job.specs import OpSpec
from treefold_engine.ops.registry import REAL, op
from treefold_engine.ops.sums import sum_
from treefold_engine.ops.totals import is_narrow
from treefold_engine.reducers.tracing import Call

MAX_BINS = 1_000_000
_REFUSED = {
    "scan": "a scan gives each element one value, and not one for every bin",
    "min_count": "a bin's count says how many elements it has",
}


@op("histogram", kinds=REAL, parameters=("bins",), weights=True, binned=True, refuses=_REFUSED)
def histogram(call: Call) -> Expr:
    """How many elements, or how much weight, fall between each two edges."""
    if call.weight is None:
        return call.n
    return sum_(call.of(const(1, F64)))


def edges_of(spec: OpSpec, field: str) -> tuple[float, ...]:
    edges = tuple(map(float, spec.bins or ()))
    if len(edges) > MAX_BINS + 1:
        raise too_large(
            f"A histogram has {len(edges) - 1:,} bins; the limit is {MAX_BINS:,}.", f"{field}.bins"
        )
    if len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise invalid(
            f"A histogram needs 'bins', two or more increasing edges, not {brief(spec.bins)}.",
            f"{field}.bins",
        )
    return edges


def bin_of(x: Expr, edges: tuple[float, ...]) -> Expr:
    """As int32, or -1. A bin holds its left edge, and the last one its right edge too."""
    dtype = F32 if is_narrow(x.dtype) else F64
    x, wide = cast(x, dtype), np.array(edges)
    with np.errstate(over="ignore"):
        nearest = wide.astype(dtype)
        least_above = np.where(nearest < wide, np.nextafter(nearest, dtype.type(np.inf)), nearest)
        last = nearest[-1] if nearest[-1] <= wide[-1] else np.nextafter(nearest[-1], dtype.type(-np.inf))
    return where(x <= const(last, dtype), edges_reached(x, least_above[:-1]) - 1, -1)
