"""The ops as methods, for arrays, datasets, groups, windows and weights alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from treefold._lazy import elementwise
from treefold._lazy.errors import Lacking, Mistake
from treefold._lazy.lacking import lacking
from treefold._lazy.reducing import Op, always, floating, label, real, same, total
from treefold._lazy.value import Value, constant
from treefold._tracing.reducer import Reducer
from treefold_engine.errors import brief

T = TypeVar("T", covariant=True)
Dims: TypeAlias = str | Iterable[str] | EllipsisType | None
Flag: TypeAlias = bool | None

ORDERED = "biufcVmM"


class Reductions(ABC, Generic[T]):
    """`dim` is a dimension or several. `keep_attrs` is accepted: results keep what is still true of them."""

    @abstractmethod
    def _reduce(self, op: Op, dim: Dims) -> T: ...

    @abstractmethod
    def _value_of(self, other: Any) -> Value: ...

    def __getattr__(self, name: str) -> Any:
        raise self._lacks(name)

    def _lacks(self, name: str, also: Iterable[str] = ()) -> Lacking:
        return lacking(name, type(self), also)

    def sum(
        self, dim: Dims = None, *, skipna: Flag = None, min_count: int | None = None, keep_attrs: Flag = None
    ) -> T:
        return self._reduce(_total("sum", skipna, min_count), dim)

    def prod(
        self, dim: Dims = None, *, skipna: Flag = None, min_count: int | None = None, keep_attrs: Flag = None
    ) -> T:
        return self._reduce(_total("prod", skipna, min_count), dim)

    def mean(self, dim: Dims = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._reduce(Op("mean", floating, takes_dtype=True, kinds=ORDERED, skipna=skipna), dim)

    def var(self, dim: Dims = None, *, skipna: Flag = None, ddof: float = 0, keep_attrs: Flag = None) -> T:
        return self._reduce(Op("var", real, {"ddof": ddof or None}, True, skipna=skipna), dim)

    def std(self, dim: Dims = None, *, skipna: Flag = None, ddof: float = 0, keep_attrs: Flag = None) -> T:
        return self._reduce(Op("std", real, {"ddof": ddof or None}, True, skipna=skipna), dim)

    def min(self, dim: Dims = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._reduce(Op("min", same, kinds=ORDERED, skipna=skipna), dim)

    def max(self, dim: Dims = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._reduce(Op("max", same, kinds=ORDERED, skipna=skipna), dim)

    def count(self, dim: Dims = None, *, keep_attrs: Flag = None) -> T:
        return self._reduce(Op("count", always(np.int64), kinds=ORDERED), dim)

    def all(self, dim: Dims = None, *, keep_attrs: Flag = None) -> T:
        return self._reduce(Op("all", same, prepare=_truth), dim)

    def any(self, dim: Dims = None, *, keep_attrs: Flag = None) -> T:
        return self._reduce(Op("any", same, prepare=_truth), dim)

    def median(
        self, dim: Dims = None, *, skipna: Flag = None, method: str = "linear", keep_attrs: Flag = None
    ) -> T:
        return self._reduce(Op("median", floating, _method(method), True, skipna=skipna), dim)

    def quantile(
        self,
        q: ArrayLike,
        dim: Dims = None,
        *,
        method: str = "linear",
        skipna: Flag = None,
        keep_attrs: Flag = None,
    ) -> T:
        fractions = np.asarray(q, np.float64)
        if fractions.ndim > 1 or not fractions.size or not ((fractions >= 0) & (fractions <= 1)).all():
            raise Mistake(f"q is a number from 0 to 1, or a list of them, not {brief(q)}.")
        labels = {"quantile": constant(fractions, ["quantile"][: fractions.ndim])}
        parameters = {"q": fractions.tolist(), **_method(method)}
        if fractions.ndim:  # An output of the dimension's name would make that `q`.
            parameters["as"] = "quantiles"
        op = Op("quantile", always(np.float64), parameters, True, skipna=skipna, leading=labels)
        return self._reduce(replace(op, needs_dimension=True), dim)

    def argmin(self, dim: str | None = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._reduce(_along_one("argmin", always(np.int64), kinds=ORDERED, skipna=skipna), dim)

    def argmax(self, dim: str | None = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._reduce(_along_one("argmax", always(np.int64), kinds=ORDERED, skipna=skipna), dim)

    def idxmin(self, dim: str | None = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._reduce(_along_one("idxmin", label, skipna=skipna), dim)

    def idxmax(self, dim: str | None = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._reduce(_along_one("idxmax", label, skipna=skipna), dim)

    def first(self, dim: Dims = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        """The first valid element."""
        return self._reduce(Op("first", same, kinds=ORDERED, skipna=skipna), dim)

    def last(self, dim: Dims = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        """The last valid element."""
        return self._reduce(Op("last", same, kinds=ORDERED, skipna=skipna), dim)

    def min_by(self, key: Any, dim: Dims = None) -> T:
        """The value where `key` is least. The first wins a tie."""
        return self._reduce(Op("min_by", same, others=(self._value_of(key),), kinds=ORDERED), dim)

    def max_by(self, key: Any, dim: Dims = None) -> T:
        """The value where `key` is greatest. The first wins a tie."""
        return self._reduce(Op("max_by", same, others=(self._value_of(key),), kinds=ORDERED), dim)

    def mode(self, dim: Dims = None) -> T:
        """The commonest value. The least wins a tie."""
        return self._reduce(Op("mode", same), dim)

    def histogram(self, bins: ArrayLike, dim: Dims = None) -> T:
        """Counts between the edges `bins`, as `numpy.histogram` has them, along a new dimension `bin`."""
        edges = np.asarray(bins)
        if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
            raise Mistake(f"bins is a list of rising edges, such as [0, 1, 5], not {brief(bins)}.")
        labels = constant(pd.IntervalIndex.from_breaks(edges, closed="left"), ["bin"])
        return self._reduce(
            Op("histogram", always(np.int64), {"bins": edges.tolist()}, trailing={"bin": labels}), dim
        )

    def slope(self, dim: Dims = None, *, against: Any = None, per: str | None = None) -> T:
        """Of the least-squares line against `dim`'s labels, or another array. `per` is the unit for dates."""
        return self._reduce(self._line("slope", against, per), dim)

    def intercept(self, dim: Dims = None, *, against: Any = None, per: str | None = None) -> T:
        """Of the line whose `slope` takes the same arguments."""
        return self._reduce(self._line("intercept", against, per), dim)

    def skew(self, dim: Dims = None, *, skipna: Flag = None) -> T:
        return self._reduce(Op("skew", floating, skipna=skipna), dim)

    def kurtosis(self, dim: Dims = None, *, skipna: Flag = None) -> T:
        return self._reduce(Op("kurtosis", floating, skipna=skipna), dim)

    def norm(self, dim: Dims = None, *, skipna: Flag = None) -> T:
        return self._reduce(Op("norm", real, skipna=skipna), dim)

    def logsumexp(self, dim: Dims = None, *, skipna: Flag = None) -> T:
        return self._reduce(Op("logsumexp", real, skipna=skipna), dim)

    def longest_run(self, dim: str | None = None) -> T:
        """The most true elements in a row."""
        return self._reduce(_along_one("longest_run", always(np.int64)), dim)

    def cov(self, other: Any, dim: Dims = None, *, ddof: float = 1) -> T:
        return self._reduce(_of_two("cov", self._value_of(other), ddof=ddof), dim)

    def corr(self, other: Any, dim: Dims = None) -> T:
        return self._reduce(_of_two("corr", self._value_of(other)), dim)

    def crps(self, truth: Any, dim: str | None = None, *, fair: bool = False) -> T:
        """The continuous ranked probability score of the members along `dim`."""
        return self._reduce(
            replace(_of_two("crps", self._value_of(truth), fair=fair or None), is_along_one=True), dim
        )

    def reduce(self, reducer: Reducer, dim: Dims = None, *, dtype: DTypeLike = np.float64) -> T:
        """A `treefold.Reducer` with one output, which is given as `dtype`."""
        if not isinstance(reducer, Reducer):
            name = getattr(reducer, "__name__", brief(reducer))
            raise Mistake(
                f"No Python reaches the service, so {name} cannot. Use a method, or a treefold.Reducer."
            )
        parts = reducer.to_op()
        return self._reduce(Op(parts.pop("name"), always(dtype), parts, is_custom=True), dim)

    def _line(self, name: str, against: Any, per: str | None) -> Op:
        if against is None:
            return _along_one(name, floating, parameters={"per": per})
        return _of_two(name, self._value_of(against), per=per)


def _total(name: str, skipna: Flag, min_count: int | None) -> Op:
    prepare = elementwise.with_gaps if min_count else lambda value: value
    return Op(name, total, takes_dtype=True, prepare=prepare, skipna=skipna, min_count=min_count)


def running_op(name: str, skipna: Flag) -> Op:
    return _total(name, skipna, None)


def _truth(value: Value) -> Value:
    return elementwise.astype(value, bool)


def _method(method: str) -> dict[str, str]:
    try:
        np.quantile([0], 0, method=method)  # type: ignore[call-overload]
    except ValueError as error:
        raise Mistake(str(error)) from None
    return {} if method == "linear" else {"method": method}


def _along_one(name: str, dtype: Any, **traits: Any) -> Op:
    return Op(name, dtype, is_along_one=True, needs_dimension=True, **traits)


def _of_two(name: str, other: Value, **parameters: Any) -> Op:
    def dtype(value: Value, _: Sequence[str]) -> np.dtype[Any]:
        return np.result_type(real(value), real(other)) if other.is_number else real(value)

    return Op(name, dtype, parameters, others=(other,))
