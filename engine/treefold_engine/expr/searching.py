"""Constant tables in expressions, and finding a value's place among sorted edges by them."""

import numpy as np

from treefold_engine.dtypes import F32, I32, Array
from treefold_engine.expr.functions import bitcast, where
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import Expr, cast, node, var


def entry(table: Array, index: Expr) -> Expr:
    """Of int32, float32 or float64. An index beyond the table gives its last entry, so no load can stray."""
    last = len(table) - 1
    index = where((index < 0) | (index > last), last, index)
    return node("entry", table.dtype, (node("table", table.dtype, value=table.tobytes()), index))


def edges_reached(x: Expr, edges: Array) -> Expr:
    """How many of the edges are at most `x`, as int32. They have its float dtype, and do not decrease.

    Arithmetic finds one of some even cells, and a binary search the place among that cell's edges. For
    edges that are evenly spaced, the search is one step, however many there are.
    """
    cells = len(edges) - 1
    finite = edges[np.isfinite(edges)]
    with np.errstate(all="ignore"):
        first = finite[0] if len(finite) else 0
        scale = cells / (finite[-1] - first) if len(finite) else 0
    scale = float(scale) if np.isfinite(scale) else 0.0

    def cell_of(value: Expr) -> Expr:
        place = cast((value - float(first)) * scale, F32)
        place = where(place > 0, where(place < cells, place, cells), 0)
        # Adding 2**23 leaves the nearest whole number in the low bits.
        return bitcast(place + 2.0**23, I32) & (2**23 - 1)

    (edge_cells,) = evaluate([cell_of(var("edge", edges.dtype))], {"edge": edges})
    before = np.searchsorted(edge_cells, np.arange(cells + 1)).astype(I32)
    is_even = (before == np.arange(cells + 1)).all()
    reached = cell_of(x) if is_even else entry(before, cell_of(x))
    never_reached = np.append(edges, edges.dtype.type(np.nan))
    for level in reversed(range(int(np.bincount(edge_cells).max()).bit_length())):
        step = 2**level
        reached = where(x >= entry(never_reached, reached + (step - 1)), reached + step, reached)
    return reached
