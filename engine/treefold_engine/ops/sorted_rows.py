"""Ops that are a function of all their elements, once those are sorted."""

from dataclasses import dataclass

import numpy as np

from treefold_engine.dtypes import F64, Array, DType
from treefold_engine.expr.functions import sign, where
from treefold_engine.expr.nodes import Expr, cast
from treefold_engine.job.specs import OpSpec
from treefold_engine.ops.ranks import BESIDE, COUNT, MEMBER, PLACE, MeanOver, RankOp, SortedRows
from treefold_engine.ops.registry import float_for, ranked, result_dtype


@ranked("mode", gives_values=True, tallied=True, cell_method="mode")
def mode(spec: OpSpec, dtypes: tuple[DType, ...], weighted: bool, field: str) -> RankOp:
    """The commonest value. The least wins a tie."""
    return RankOp(spec.as_ or "mode", "mode", dtypes[0], statistic=_commonest)


def _commonest(rows: SortedRows) -> Array:
    values = rows.values
    places = np.arange(values.shape[1], dtype=np.min_scalar_type(-values.shape[1] - 1))
    starts = np.zeros(values.shape, places.dtype)
    np.copyto(starts[:, 1:], places[1:], where=values[:, 1:] != values[:, :-1])
    np.maximum.accumulate(starts, axis=1, out=starts)
    if rows.weights is None:
        repeats = np.subtract(places, starts, out=starts)
    else:  # In whole numbers, so that equal areas tie however they are summed.
        weights = np.rint(rows.weights * 2.0**36).astype(np.int64)
        reached = np.cumsum(weights, axis=1)
        repeats = reached - np.take_along_axis(reached - weights, starts, axis=1)
    repeats[places >= rows.counts[:, None]] = -1
    commonest = np.take_along_axis(values, repeats.argmax(axis=1)[:, None], axis=1)[:, 0]
    return np.asarray(commonest + np.zeros((), values.dtype))  # Both zeros are +0.


_ONE_ENSEMBLE = dict.fromkeys(("window", "scan"), "it scores one ensemble. Reduce its scores in a later step")


@ranked("crps", parameters=("dtype", "fair"), operands=2, refuses=_ONE_ENSEMBLE)
def crps(spec: OpSpec, dtypes: tuple[DType, ...], weighted: bool, field: str) -> RankOp:
    """The continuous ranked probability score of an ensemble against the truth."""
    first, second = map(float_for, dtypes)
    dtype = result_dtype(spec, first if first == second else F64, field)
    return RankOp(spec.as_ or "crps", "crps", dtype, statistic=MeanOver(_Score(bool(spec.fair))))


@dataclass(frozen=True)
class _Score:
    fair: bool

    def __call__(self) -> Expr:
        """Sorted member `i` exceeds `i` others and falls short of the rest, which sums the pairs at once."""
        error = where(PLACE < COUNT, MEMBER - BESIDE, 0.0)
        spread = cast(2 * PLACE - COUNT + 1, F64) / cast(COUNT - int(self.fair), F64)
        return error * (sign(error) - spread)
