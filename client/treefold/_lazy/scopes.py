"""What `groupby`, `rolling`, `coarsen` and `weighted` give: a place for the next op to work in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from treefold._lazy import elementwise, grouping, reducing
from treefold._lazy.errors import Mistake, Unsupported, check_dims
from treefold._lazy.keys import Key
from treefold._lazy.methods import Dims, Flag, Reductions, running_op
from treefold._lazy.operators import Operators
from treefold._lazy.reducing import Op
from treefold._lazy.value import Value
from treefold._lazy.windows import Coarsening, Rolling

T = TypeVar("T", covariant=True)

WEIGHED = ("sum", "mean", "var", "std", "median", "quantile", "histogram")


class Subject(Protocol[T]):
    """A lazy array or dataset."""

    _is_dataset: bool

    @property
    def _frame(self) -> Value: ...

    @property
    def _variables(self) -> dict[str, Value]: ...

    def _each(self, function: Callable[[Value], Value | None]) -> T: ...

    def _value_of(self, other: Any) -> Value: ...

    def _check(self, op: Op) -> None: ...

    def _apply(self, name: str, *operands: Any) -> T: ...

    def _wrap(self, other: Any) -> Any: ...


def chosen_dims(dim: Dims, dims: Iterable[str], default: Iterable[str] | None = None) -> list[str]:
    known = list(dims)
    if dim is ... or dim is None:
        return known if dim is ... or default is None else list(default)
    names = list(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else [dim]
    check_dims(names, known)
    return list(dict.fromkeys(names))


class _Scope(Reductions[T]):
    def __init__(self, subject: Subject[T]) -> None:
        self._subject = subject

    def _value_of(self, other: Any) -> Value:
        return self._subject._value_of(other)


class LazyWindows(_Scope[T]):
    """Rolling windows or blocks. Their ops take no `dim`."""

    def __init__(self, subject: Subject[T], windows: Rolling | Coarsening) -> None:
        super().__init__(subject)
        self._windows = windows

    def _reduce(self, op: Op, dim: Dims) -> T:
        if dim is not None:
            raise Mistake(
                f"A window's {op.name} takes no dimension: it works along {list(self._windows.sizes)}."
            )
        self._subject._check(op)
        return self._subject._each(lambda value: self._windows.reduce(value, op))

    def __repr__(self) -> str:
        return f"<treefold {type(self._windows).__name__.lower()} {dict(self._windows.sizes)}>"


class LazyWeighted(_Scope[T]):
    def __init__(self, subject: Subject[T], weights: Value, keys: Sequence[Key] = ()) -> None:
        super().__init__(subject)
        self._weights = elementwise.astype(weights, np.int64) if weights.dtype.kind == "b" else weights
        self._keys = keys

    def sum_of_weights(self, dim: Dims = None, *, keep_attrs: Flag = None) -> T:
        """Of the valid elements, and NaN where that is 0."""

        def total(value: Value) -> Value | None:
            valid = elementwise.like(value, elementwise.notnull(value))
            summed = self._one(valid, Op("sum", reducing.total, takes_dtype=True), self._dims(dim))
            return summed and elementwise.masked(summed, elementwise.apply("not_equal", summed, 0))

        return self._subject._each(total)

    def _reduce(self, op: Op, dim: Dims) -> T:
        if op.name not in WEIGHED:
            raise Unsupported(f"{op.name} takes no weights. These do: {', '.join(WEIGHED)}.")
        if op.name in ("median", "quantile") and op.parameters.get("method") != "inverted_cdf":
            raise Mistake(
                f"A weighted {op.name} is NumPy's, not xarray's. Say so with method='inverted_cdf'."
            )
        self._subject._check(op)
        dims = self._dims(dim)
        return self._subject._each(lambda value: self._one(value, op, dims))

    def _dims(self, dim: Dims) -> list[str]:
        dims = dict.fromkeys([*self._subject._frame.dims, *self._weights.dims])
        return chosen_dims(dim, dims, grouping.spanned(self._keys) or None)

    def _one(self, value: Value, op: Op, dims: list[str]) -> Value | None:
        if not value.is_number:
            return None
        if self._keys:
            return grouping.grouped(value, op, dims, self._keys, self._weights, self._subject._is_dataset)
        return reducing.weighted(value, op, dims, self._weights)

    def __repr__(self) -> str:
        return f"<treefold weights along {self._weights.dims}>"


class LazyGroups(_Scope[T], Operators[T]):
    """`dim` defaults to what the keys span. Arithmetic takes a value for each group."""

    __array_ufunc__ = None

    def __init__(self, subject: Subject[T], keys: Sequence[Key]) -> None:
        super().__init__(subject)
        self._keys = keys

    def weighted(self, weights: Any) -> LazyWeighted[T]:
        return LazyWeighted(self._subject, self._value_of(weights), self._keys)

    def cumsum(self, dim: str | None = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        """A running total that starts again in each group."""
        return self._scan(running_op("sum", skipna), dim)

    def cumprod(self, dim: str | None = None, *, skipna: Flag = None, keep_attrs: Flag = None) -> T:
        return self._scan(running_op("prod", skipna), dim)

    def _scan(self, op: Op, dim: str | None) -> T:
        along, *others = chosen_dims(dim, self._subject._frame.dims, grouping.spanned(self._keys))
        if others:
            raise Mistake(
                f"A running {op.name} goes along one dimension. Name one of: {along}, {', '.join(others)}."
            )
        return self._subject._each(lambda value: grouping.scanned(value, op, along, self._keys))

    def _reduce(self, op: Op, dim: Dims) -> T:
        dims = chosen_dims(dim, self._subject._frame.dims, grouping.spanned(self._keys))
        self._subject._check(op)
        is_dataset = self._subject._is_dataset
        return self._subject._each(
            lambda value: grouping.grouped(value, op, dims, self._keys, None, is_dataset)
        )

    def _apply(self, name: str, *operands: Any) -> T:
        others = [each for each in operands if each is not self]
        table = self._subject._wrap(others[0]) if len(others) == 1 else None
        if not hasattr(type(table), "_each"):
            raise Unsupported(
                "Arithmetic with groups takes one array or dataset, with a value for each group."
            )
        spread = table._each(lambda value: grouping.spread(value, self._keys, table._is_dataset))  # type: ignore[union-attr]
        result: Any = self._subject._apply(
            name, *(self._subject if each is self else spread for each in operands)
        )
        ordered: T = result._each(self._in_order)
        return ordered

    def _in_order(self, result: Value) -> Value:
        """As it was, after the grouped dimensions that a dataset's variable has gained."""
        own = self._subject._variables.get(str(result.name), self._subject._frame).dims
        gained = [dim for dim in grouping.spanned(self._keys) if dim not in own]
        return reducing.in_order_of(result, [*reversed(gained), *own])

    def __len__(self) -> int:
        return int(np.prod([key.size for key in self._keys]))

    def __iter__(self) -> Any:
        raise Unsupported("Lazy groups are reduced all at once. Call a reduction, or pick one with .where.")

    def __repr__(self) -> str:
        return f"<treefold groups: {', '.join(f'{key.name} ({key.size})' for key in self._keys)}>"
