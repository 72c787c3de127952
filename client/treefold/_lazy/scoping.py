"""The methods that say where the next op works: in groups, in windows, or with weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from xarray.groupers import BinGrouper, TimeResampler, UniqueGrouper

from treefold._lazy import keys, running
from treefold._lazy.arguments import counts, for_each, named
from treefold._lazy.base import Base
from treefold._lazy.combining import UNNAMED, aligned
from treefold._lazy.dates import SPELLED_PARTS
from treefold._lazy.errors import Mistake, check_dims
from treefold._lazy.nodes import quoted
from treefold._lazy.scopes import LazyGroups, LazyWeighted, LazyWindows
from treefold._lazy.value import Value
from treefold._lazy.windows import Coarsening, Rolling
from treefold_engine.errors import brief

T = TypeVar("T")
ByName = Mapping[str, Any] | None


class Scoping(Base[T]):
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
            listed = group if isinstance(group, list | tuple) else [group]
            pairs = [(each, UniqueGrouper()) for each in listed]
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
