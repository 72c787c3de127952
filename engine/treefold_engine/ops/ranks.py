"""What an op on ordered elements declares: the ranks that it wants, or a function of them all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from treefold_engine.dtypes import F64, I64, Array, DType
from treefold_engine.expr.nodes import Expr, var


class Pick(NamedTuple):
    q: float
    method: str


class SortedRows(NamedTuple):
    values: Array
    """Each row ascends. Only its first `counts` mean anything."""
    counts: Array
    weights: Array | None = None
    """Of a regridding by classes: the part of its target that each value covers."""


MEMBER, PLACE, COUNT, BESIDE = var("member", F64), var("place", I64), var("count", I64), var("beside", F64)
"""A sorted element, how many come before it and in all, and the second operand's one value for them."""


@dataclass(frozen=True)
class MeanOver:
    """The mean of a term over the sorted elements, which are added in turn."""

    term: Callable[[], Expr]


@dataclass(frozen=True)
class RankOp:
    name: str
    op: str
    dtype: DType
    picks: tuple[Pick, ...] = ()
    has_axis: bool = False
    """Whether the picks make an axis. Otherwise there is one."""
    statistic: Callable[[SortedRows], Array] | MeanOver | None = None

    @property
    def axis(self) -> tuple[float, ...] | None:
        return tuple(pick.q for pick in self.picks) if self.has_axis else None
