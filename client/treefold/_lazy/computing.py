"""The methods that compute: element by element, along dimensions, in groups and in windows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xarray.groupers import BinGrouper, TimeResampler, UniqueGrouper

from treefold._lazy import elementwise, keys, labels, reducing, running
from treefold._lazy.arguments import counts, for_each, named
from treefold._lazy.base import Base
from treefold._lazy.combining import UNNAMED, Operand, aligned
from treefold._lazy.dates import SPELLED_PARTS
from treefold._lazy.errors import Mistake, Unsupported, check_dims, not_computed
from treefold._lazy.methods import ORDERED, Dims, Flag, running_op
from treefold._lazy.nodes import quoted
from treefold._lazy.reducing import Op
from treefold._lazy.scopes import LazyGroups, LazyWeighted, LazyWindows, chosen_dims
from treefold._lazy.value import Value
from treefold._lazy.windows import Coarsening, Rolling
from treefold_engine.errors import brief

T = TypeVar("T")
ByName = Mapping[str, Any] | None

_NUMPY_REDUCTIONS = ("sum", "prod", "mean", "var", "std", "min", "max", "all", "any")


class Computing(Base[T]):
    def _apply(self, name: str, *operands: Any) -> T:
        return self._with(partial(elementwise.apply, name), *operands)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> T:
        """The result has the first array's name, as in xarray."""
        if method != "__call__" or options:
            raise Unsupported(f"Lazy arrays take np.{ufunc.__name__} as a plain call, with no keywords.")

        def apply(*given: Operand) -> Value:
            names = (each.name for each in given if isinstance(each, Value) and each.name != UNNAMED)
            return replace(elementwise.apply(ufunc.__name__, *given), name=next(names, None))

        return self._with(apply, *operands)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = {"amin": "min", "amax": "max", "around": "round"}.get(function.__name__, function.__name__)
        if name in ("shape", "ndim", "size"):
            return getattr(self, name)
        if name in ("round", "clip", "isin") and arguments[0] is self:
            return getattr(self, name)(*arguments[1:], *options.values())
        if name in ("where", "real", "imag") and len(arguments) == (3 if name == "where" else 1):
            return self._apply(name, *arguments)
        nearest = name.removeprefix("nan")
        if nearest in _NUMPY_REDUCTIONS and arguments[0] is self and not self._is_dataset:
            return self._as_numpy_does(nearest, *arguments[1:], **options)
        given = (*arguments, *options.values())
        if all(each._frame.known is not None for each in given if isinstance(each, Base)) and any(
            each is self for each in given
        ):
            labelled = [np.asarray(each) if isinstance(each, Base) else each for each in given]
            return function(
                *labelled[: len(arguments)], **dict(zip(options, labelled[len(arguments) :], strict=True))
            )
        remedy = f"Use the method .{nearest}()" if hasattr(type(self), nearest) else "Call .compute() first"
        raise Unsupported(f"Lazy arrays have no np.{name}. {remedy}.")

    def _as_numpy_does(self, method: str, axis: Any = None, **options: Any) -> Any:
        """As on a DataArray, `np.mean` skips what is missing too."""
        if options.keys() - {"ddof"}:
            raise Unsupported(f"np.{method} takes only an axis here. Use the method .{method}().")
        dims = self._frame.dims
        try:
            chosen = None if axis is None else [dims[each] for each in np.atleast_1d(axis)]
        except (IndexError, TypeError):
            raise Mistake(f"{brief(axis)} is no axis of {dims}.") from None
        return getattr(self, method)(chosen, **options)

    def _value_of(self, other: Any) -> Value:
        operand = self._operand(other)
        return operand if isinstance(operand, Value) else self._value_of(np.asarray(operand))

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
            return elementwise.fillna(
                own, labels.reindexed(other, own) if isinstance(other, Value) else other
            )

        if not isinstance(value, dict):
            return self._with(filled, self, value)
        fills = {self._named(name).name: self._operand(fill) for name, fill in value.items()}
        return self._each(lambda own: filled(own, fills[own.name]) if own.name in fills else own)

    def clip(self, min: Any = None, max: Any = None, *, keep_attrs: Flag = None) -> T:
        bounds = [bound for bound in (min, max) if bound is not None]

        def clipped(value: Value, *given: Operand) -> Value:
            return elementwise.clip(
                value, None if min is None else given[0], None if max is None else given[-1]
            )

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

    def weighted(self, weights: Any) -> LazyWeighted[T]:
        return LazyWeighted(self, self._value_of(weights))

    def rolling(
        self,
        dim: ByName = None,
        min_periods: int | None = None,
        center: bool | Mapping[str, bool] = False,
        *,
        wrap: bool = False,
        weights: ArrayLike | Mapping[str, ArrayLike] | None = None,
        **keywords: int,
    ) -> LazyWindows[T]:
        """With `wrap`, centred windows run on round the ends. `weights` has one for each tap."""
        sizes = counts(named(dim, keywords), self._frame.dims, least=1)
        centred = for_each(center, sizes, False)
        if min_periods is not None and min_periods < 1:
            raise Mistake(f"min_periods is at least 1, not {min_periods}.")
        if wrap and not all(centred.values()):
            raise Mistake("Windows that wrap are centred. Add center=True.")
        given = for_each(weights, sizes, None)
        taps = {each: np.asarray(given[each], float).tolist() for each in sizes if given[each] is not None}
        for each in taps:
            if np.shape(taps[each]) != (sizes[each],):
                raise Mistake(
                    f"A window of {sizes[each]} along {each!r} has weights of shape {np.shape(taps[each])}."
                )
        return LazyWindows(self, Rolling(sizes, centred, min_periods, wrap, taps))

    def coarsen(
        self,
        dim: ByName = None,
        boundary: str = "exact",
        side: str | Mapping[str, str] = "left",
        **keywords: int,
    ) -> LazyWindows[T]:
        sizes = counts(named(dim, keywords), self._frame.dims, least=1)
        blocks = Coarsening(sizes, boundary, for_each(side, sizes, "left"))
        blocks.check(self._frame.sizes)
        return LazyWindows(self, blocks)

    def groupby(self, group: Any = None, *, window: int | None = None, **groupers: Any) -> LazyGroups[T]:
        """With `window`, each group of the first key takes its neighbours' elements too, in a circle."""
        if isinstance(group, Mapping) or group is None:
            pairs: Sequence[tuple[Any, Any]] = list(named(group, groupers).items())
        else:
            pairs = [
                (each, UniqueGrouper()) for each in (group if isinstance(group, list | tuple) else [group])
            ]
        if not pairs:
            raise Mistake("groupby needs a key, such as 'time.month'.")
        first, *others = pairs
        return LazyGroups(self, [self._key(*first, window), *(self._key(*pair, None) for pair in others)])

    def groupby_bins(
        self,
        group: Any,
        bins: Any,
        right: bool = True,
        labels: Any = None,
        precision: int = 3,
        include_lowest: bool = False,
    ) -> LazyGroups[T]:
        by, text = self._by(group)
        return LazyGroups(self, [keys.by_bins(by, text, bins, right, labels, precision, include_lowest)])

    def resample(
        self,
        indexer: ByName = None,
        *,
        closed: Any = None,
        label: Any = None,
        offset: Any = None,
        origin: Any = "start_day",
        **keywords: Any,
    ) -> LazyGroups[T]:
        given = named(indexer, keywords)
        if len(given) != 1:
            raise Mistake(
                f"resample takes one dimension and its period, as in time='MS', not {brief(given)}."
            )
        check_dims(given, self._frame.dims)
        ((dim, freq),) = given.items()
        resampler = freq if hasattr(freq, "factorize") else TimeResampler(freq, closed, label, origin, offset)
        return LazyGroups(self, [self._key(dim, resampler, None)])

    def _key(self, group: Any, grouper: Any, window: int | None) -> keys.Key:
        by, text = self._by(group)
        match grouper:
            case UniqueGrouper(labels=wanted):
                return keys.by_value(by, text, partial(running.distinct, self._client), wanted, window)
            case BinGrouper():
                return keys.by_bins(
                    by,
                    text,
                    grouper.bins,
                    grouper.right,
                    grouper.labels,
                    grouper.precision,
                    grouper.include_lowest,
                )
            case TimeResampler():
                return keys.by_period(by, grouper)
        return keys.by_grouper(by, grouper)

    def _by(self, group: Any) -> tuple[Value, str | None]:
        """A key, and its name in a job if that is a dimension's labels or a part of them."""
        frame = self._frame
        if isinstance(group, str):
            dim, _, part = (group, "", "") if group in self._names() else group.rpartition(".")
            is_plain = frame.labels(dim) is not None and quoted(dim) == dim and part in ("", *SPELLED_PARTS)
            return self._named(group), group if is_plain else None
        own, by = aligned([frame, self._value_of(group)])
        check_dims(by.dims, frame.dims)
        if own.sizes != frame.sizes or not by.dims:
            raise Mistake(
                f"The key has the sizes {dict(by.sizes)}, and must label each element of {dict(frame.sizes)}."
            )
        return replace(by, name=None if by.name == UNNAMED else by.name), None
