"""The methods that compute: element by element, and along dimensions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from treefold._lazy import elementwise, labels, reducing
from treefold._lazy.arguments import counts
from treefold._lazy.combining import Operand, aligned
from treefold._lazy.errors import not_computed
from treefold._lazy.methods import ORDERED, Dims, Flag, running_op
from treefold._lazy.numpy_calls import NumpyCalls
from treefold._lazy.reducing import Op
from treefold._lazy.scopes import chosen_dims
from treefold._lazy.scoping import Scoping
from treefold._lazy.value import Value

T = TypeVar("T")


class Computing(NumpyCalls[T], Scoping[T]):
    def where(self, cond: Any, other: Any = None, drop: bool = False) -> T:
        """`drop` needs a condition on coordinates, since it decides the shape."""
        cond, other = (each(self) if callable(each) else each for each in (cond, other))
        if other is None:
            result = self._with(elementwise.masked, self, cond)
        else:
            result = self._with(elementwise.replaced, self, cond, other)
        return self._dropped(result, self._value_of(cond)) if drop else result

    def _dropped(self, result: Any, condition: Value) -> T:
        _, condition = aligned([result._frame, condition])
        if condition.known is None:
            raise not_computed("where(..., drop=True) on data, whose result has no known shape,")
        holds = condition.variable.astype(bool)
        kept = {dim: np.flatnonzero(holds.any(set(condition.dims) - {dim})) for dim in condition.dims}
        dropped: T = result.isel(kept)
        return dropped

    def fillna(self, value: Any) -> T:
        def filled(own: Value, other: Operand) -> Value:
            fill = labels.reindexed(other, own) if isinstance(other, Value) else other
            return elementwise.fillna(own, fill)

        if not isinstance(value, dict):
            return self._with(filled, self, value)
        fills = {self._named(name).name: self._operand(fill) for name, fill in value.items()}
        return self._each(lambda own: filled(own, fills[own.name]) if own.name in fills else own)

    def clip(self, min: Any = None, max: Any = None, *, keep_attrs: Flag = None) -> T:
        bounds = [bound for bound in (min, max) if bound is not None]

        def clipped(value: Value, *given: Operand) -> Value:
            low = None if min is None else given[0]
            high = None if max is None else given[-1]
            return elementwise.clip(value, low, high)

        return self._with(clipped, self, *bounds)

    def astype(self, dtype: DTypeLike, *, keep_attrs: Flag = None) -> T:
        return self._each(lambda value: elementwise.astype(value, dtype))

    def isin(self, test_elements: ArrayLike) -> T:
        return self._each(lambda value: elementwise.isin(value, test_elements))

    def isnull(self, keep_attrs: Flag = None) -> T:
        return self._each(elementwise.isnull)

    def notnull(self, keep_attrs: Flag = None) -> T:
        return self._each(elementwise.notnull)

    def round(self, decimals: int = 0) -> T:
        return self._each(lambda value: elementwise.like(value, elementwise.rounded(value, decimals)))

    def _reduce(self, op: Op, dim: Dims) -> T:
        known = dict.fromkeys(each for value in (self._frame, *op.others) for each in value.dims)
        dims = chosen_dims(dim, known)
        self._check(op)
        return self._each(lambda value: reducing.reduced(value, op, dims))

    def cumsum(self, dim: Dims = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._scan(running_op("sum", skipna), dim)

    def cumprod(self, dim: Dims = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._scan(running_op("prod", skipna), dim)

    def cummin(self, dim: Dims = None, *, skipna: Flag = None) -> T:
        """The least value so far."""
        return self._scan(Op("min", reducing.same, kinds=ORDERED, skipna=skipna), dim)

    def cummax(self, dim: Dims = None, *, skipna: Flag = None) -> T:
        """The greatest value so far."""
        return self._scan(Op("max", reducing.same, kinds=ORDERED, skipna=skipna), dim)

    def _scan(self, op: Op, dim: Dims) -> T:
        dims = chosen_dims(dim, self._frame.dims)
        self._check(op)

        def scanned(value: Value) -> Value | None:
            if value.dtype.kind not in op.kinds:
                return None if set(dims) & set(value.dims) else value
            for each in dims:
                value = reducing.scanned(value, op, each)
            return value

        return self._each(scanned)

    def ffill(self, dim: str, limit: int | None = None) -> T:
        counts({dim: 1 if limit is None else limit}, self._frame.dims, least=1)
        return self._each(lambda value: reducing.filled_forward(value, dim, limit))

    def bfill(self, dim: str, limit: int | None = None) -> T:
        counts({dim: 1 if limit is None else limit}, self._frame.dims, least=1)

        def filled(value: Value) -> Value:
            forward = reducing.filled_forward(reducing.reversed_along(value, dim), dim, limit)
            return replace(reducing.reversed_along(forward, dim), coords=value.coords)

        return self._each(filled)
