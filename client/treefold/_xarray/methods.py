"""The service's ops as methods, for arrays, datasets, groups, windows and weights alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from treefold._array.reducing import Op
from treefold._tracing.reducer import Reducer
from treefold_engine.dtypes import F64
from treefold_engine.errors import brief, invalid

Dims: TypeAlias = str | Iterable[Hashable] | EllipsisType | None
Flag: TypeAlias = bool | None


def op_named(name: str, skipna: Flag = None, min_count: int | None = None, **parameters: Any) -> Op:
    return Op(name, parameters, skipna is not False, min_count or 0)


class Reductions(ABC):
    """`dim` is a dimension or several. Missing elements are skipped unless `skipna` is false."""

    @abstractmethod
    def _reduce(self, op: Op, dim: Dims, other: Any = None) -> Any:
        """`other` is the op's second operand."""

    def sum(self, dim: Dims = None, *, skipna: Flag = None, min_count: int | None = None) -> Any:
        return self._reduce(op_named("sum", skipna, min_count), dim)

    def prod(self, dim: Dims = None, *, skipna: Flag = None, min_count: int | None = None) -> Any:
        return self._reduce(op_named("prod", skipna, min_count), dim)

    def mean(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("mean", skipna), dim)

    def var(self, dim: Dims = None, *, skipna: Flag = None, ddof: float = 0) -> Any:
        return self._reduce(op_named("var", skipna, ddof=float(ddof)), dim)

    def std(self, dim: Dims = None, *, skipna: Flag = None, ddof: float = 0) -> Any:
        return self._reduce(op_named("std", skipna, ddof=float(ddof)), dim)

    def min(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("min", skipna), dim)

    def max(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("max", skipna), dim)

    def count(self, dim: Dims = None) -> Any:
        return self._reduce(op_named("count"), dim)

    def all(self, dim: Dims = None) -> Any:
        return self._reduce(op_named("all"), dim)

    def any(self, dim: Dims = None) -> Any:
        return self._reduce(op_named("any"), dim)

    def median(self, dim: Dims = None, *, skipna: Flag = None, method: str = "linear") -> Any:
        return self._reduce(op_named("median", skipna, method=method), dim)

    def quantile(self, q: ArrayLike, dim: Dims = None, *, method: str = "linear", skipna: Flag = None) -> Any:
        fractions = np.asarray(q, float)
        if fractions.ndim > 1 or not fractions.size or not ((fractions >= 0) & (fractions <= 1)).all():
            raise invalid(f"q is a number from 0 to 1, or a list of them, not {brief(q)}.")
        return self._reduce(
            Op("quantile", {"q": fractions.tolist(), "method": method}, skipna is not False, 0, F64), dim
        )

    def argmin(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("argmin", skipna), dim)

    def argmax(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("argmax", skipna), dim)

    def idxmin(self, dim: str | None = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("idxmin", skipna), dim)

    def idxmax(self, dim: str | None = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("idxmax", skipna), dim)

    def first(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        """The first valid element."""
        return self._reduce(op_named("first", skipna), dim)

    def last(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        """The last valid element."""
        return self._reduce(op_named("last", skipna), dim)

    def min_by(self, key: Any, dim: Dims = None) -> Any:
        """The value where `key` is least. The first wins a tie."""
        return self._reduce(op_named("min_by"), dim, key)

    def max_by(self, key: Any, dim: Dims = None) -> Any:
        """The value where `key` is greatest. The first wins a tie."""
        return self._reduce(op_named("max_by"), dim, key)

    def mode(self, dim: Dims = None) -> Any:
        """The commonest value. The least wins a tie."""
        return self._reduce(op_named("mode"), dim)

    def histogram(self, bins: ArrayLike, dim: Dims = None) -> Any:
        """Counts between the edges `bins`, as `numpy.histogram` has them, along a new dimension `bin`."""
        edges = np.asarray(bins)
        if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
            raise invalid(f"bins is a list of rising edges, such as [0, 1, 5], not {brief(bins)}.")
        return self._reduce(op_named("histogram", bins=edges.tolist()), dim)

    def slope(self, dim: Dims = None, *, against: Any = None, per: str | None = None) -> Any:
        """Of the least-squares line against `dim`'s labels, or another array. `per` is the unit for dates."""
        return self._reduce(op_named("slope", per=per), dim, against)

    def intercept(self, dim: Dims = None, *, against: Any = None, per: str | None = None) -> Any:
        """Of the line whose `slope` takes the same arguments."""
        return self._reduce(op_named("intercept", per=per), dim, against)

    def skew(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("skew", skipna), dim)

    def kurtosis(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("kurtosis", skipna), dim)

    def norm(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("norm", skipna), dim)

    def logsumexp(self, dim: Dims = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("logsumexp", skipna), dim)

    def longest_run(self, dim: str | None = None) -> Any:
        """The most true elements in a row. A missing one ends a run, and so does a gap in the dates."""
        return self._reduce(op_named("longest_run"), dim)

    def cov(self, other: Any, dim: Dims = None, *, ddof: float = 1) -> Any:
        return self._reduce(op_named("cov", ddof=float(ddof)), dim, other)

    def corr(self, other: Any, dim: Dims = None) -> Any:
        return self._reduce(op_named("corr"), dim, other)

    def crps(self, truth: Any, dim: str | None = None, *, fair: bool = False) -> Any:
        """The continuous ranked probability score of the members along `dim`."""
        return self._reduce(op_named("crps", fair=fair or None), dim, truth)

    def reduce(self, reducer: Reducer, dim: Dims = None, *, dtype: DTypeLike = np.float64) -> Any:
        """A `treefold.Reducer` with one output, which is given as `dtype`."""
        if not isinstance(reducer, Reducer):
            raise invalid(
                f"This takes a treefold.Reducer, not {brief(reducer)}. For a function, use x.reduce."
            )
        parts = reducer.to_op()
        return self._reduce(Op(parts.pop("name"), parts, True, dtype=np.dtype(dtype)), dim)
