"""A lazy array's `.dt`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Generic, TypeVar

import xarray as xr

from treefold._lazy.base import Base
from treefold._lazy.dates import SPELLED_PARTS, date_part
from treefold._lazy.errors import not_computed
from treefold._lazy.value import Value

T = TypeVar("T")
D = TypeVar("D")


class Dates(Generic[T, D]):
    """The parts of an array's dates, as attributes: `month`, `season`, `dayofyear`, ..."""

    def __init__(self, dates: Base[T], as_dataset: Callable[[dict[str, Value]], D]) -> None:
        self._dates = dates
        self._as_dataset = as_dataset

    def strftime(self, date_format: str) -> T:
        return self._by_xarray("strftime", date_format)

    def floor(self, freq: str) -> T:
        return self._by_xarray("floor", freq)

    def ceil(self, freq: str) -> T:
        return self._by_xarray("ceil", freq)

    def round(self, freq: str) -> T:
        return self._by_xarray("round", freq)

    def isocalendar(self) -> D:
        parts = self._labels("isocalendar").isocalendar()
        return self._as_dataset({name: self._holding(part) for name, part in parts.items()})

    def _by_xarray(self, method: str, argument: str) -> T:
        found = getattr(self._labels(method), method)(argument)
        return self._dates._each(lambda _: self._holding(found))

    def _labels(self, method: str) -> Any:
        if self._dates._frame.known is None:
            raise not_computed(f".dt.{method}")
        return xr.DataArray(self._dates._frame.variable).dt

    def _holding(self, found: xr.DataArray) -> Value:
        known, name = found.values, str(found.name)
        return replace(self._dates._frame, node=None, dtype=known.dtype, known=known, name=name, attrs={})

    def __getattr__(self, part: str) -> T:
        if part.startswith("_"):
            raise AttributeError(part)
        return self._dates._each(lambda value: date_part(value, part))

    def __dir__(self) -> Iterable[str]:
        return SPELLED_PARTS
