"""Histograms: a count by one more key, an element's bin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treefold_engine.dtypes import F64, I32, Array
from treefold_engine.errors import brief, invalid, too_large
from treefold_engine.expr.nodes import Expr, const
from treefold_engine.job.model import OpSpec
from treefold_engine.ops.registry import REAL, op
from treefold_engine.ops.sums import sum_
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


@dataclass(frozen=True)
class BinOf:
    """Each value's bin, or -1. A bin holds its left edge, and the last one its right edge too."""

    edges: tuple[float, ...]

    def __call__(self, values: Array) -> Array:
        edges, values = self._edges, values.astype(F64)
        if self._is_even:
            # Arithmetic is at most one bin out, and takes no longer for more of them.
            guess = (values - edges[0]) * ((len(edges) - 1) / (edges[-1] - edges[0]))
            bins = guess.clip(0, len(edges) - 2).astype(I32)
            bins += values >= edges[1:].take(bins)
            bins -= values < edges.take(bins)
        else:
            bins = np.searchsorted(edges, values, "right") - 1
        return np.where(values > edges[-1], -1, np.minimum(bins, len(edges) - 2))

    @cached_property
    def _edges(self) -> Array:
        return np.array(self.edges)

    @cached_property
    def _is_even(self) -> bool:
        edges = self._edges
        with np.errstate(all="ignore"):
            even, width = np.linspace(edges[0], edges[-1], len(edges), retstep=True)
            return bool(1e-290 < width < 1e290 and (abs(edges - even) < width / 4).all())
