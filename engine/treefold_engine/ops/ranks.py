"""What an op on ordered elements declares: the ranks that it wants, or a function of them all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from treefold_engine.dtypes import Array, DType


class Pick(NamedTuple):
    q: float
    method: str


class SortedRows(NamedTuple):
    values: Array
    """Each row ascends. Only its first `counts` mean anything."""
    counts: Array
    beside: Array | None
    """The second operand's one value for each row."""
    weights: Array | None = None
    """Of a regridding by classes: the part of its target that each value covers."""


@dataclass(frozen=True)
class RankOp:
    name: str
    op: str
    dtype: DType
    picks: tuple[Pick, ...] = ()
    has_axis: bool = False
    """Whether the picks make an axis. Otherwise there is one."""
    statistic: Callable[[SortedRows], Array] | None = None

    @property
    def axis(self) -> tuple[float, ...] | None:
        return tuple(pick.q for pick in self.picks) if self.has_axis else None
