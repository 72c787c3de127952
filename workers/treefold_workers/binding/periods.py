"""Groups of dates, in any CF calendar: by one of their parts, or by resampling period."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from treefold_engine.dtypes import I64, Array
from treefold_engine.errors import brief, invalid
from treefold_workers.binding.classes import Classes, Lookup, by_value, too_many_groups
from treefold_workers.data.sources.dates import as_dates, as_storable, is_cf_time
from treefold_workers.data.sources.protocol import Source

DATE_PARTS = (
    "year",
    "season",
    "quarter",
    "month",
    "day",
    "dayofyear",
    "dayofweek",
    "hour",
    "minute",
    "second",
)
MOST_DATES = 2**26
"""Resampling holds every distinct date in memory."""


def check_dates(source: Source, attrs: Mapping[str, str], subject: str) -> None:
    if source.info.dtype.kind != "M" and not (is_cf_time(attrs) and source.info.dtype.kind in "iuf"):
        raise invalid(
            f"{subject} holds no dates: it is not datetime64, and has no units like 'days since 2000-01-01'. "
            "Group by its values or by 'bins', or name a variable of dates.",
            "groupby",
        )


def _dates(labels: Array, attrs: Mapping[str, str]) -> Any:
    import xarray as xr

    dates = as_dates(labels, attrs)
    if dates.dtype.kind not in "MO":
        units = f"{brief(attrs.get('units'))} in the {brief(attrs.get('calendar', 'standard'))} calendar"
        raise invalid(
            f"These times cannot be read as dates: {units}. Group by value or fix the units.", "groupby"
        )
    try:
        return xr.DataArray(dates, dims="date", name="date")
    except ValueError as error:
        raise invalid(
            f"These dates are too far off for a calendar: {error}. Group by value.", "groupby"
        ) from error


@dataclass(frozen=True)
class DatePart:
    part: str
    attrs: Mapping[str, str]

    def __call__(self, labels: Array) -> Array:
        dtype = "U3" if self.part == "season" else I64
        if not labels.size:
            return np.empty(0, dtype)
        distinct, places = np.unique(labels, return_inverse=True)
        return np.asarray(getattr(_dates(distinct, self.attrs).dt, self.part).values, dtype)[places]


def by_period(source: Source, attrs: Mapping[str, str], freq: str, most: int) -> Classes:
    from xarray.groupers import TimeResampler

    distinct = by_value(source, None, attrs, MOST_DATES).labels
    dates = _dates(distinct, attrs)
    try:
        # "1ns" over a year must be refused before its periods are listed.
        if (estimate := _about_how_many(dates, freq)) > 2 * most + 2:
            raise too_many_groups(f"about {estimate:,.0f}", most)
        resampled = TimeResampler(freq).factorize(dates.assign_coords(date=dates)["date"])
    except (ValueError, TypeError, LookupError, OverflowError, NotImplementedError) as error:
        raise invalid(
            f"Cannot resample by {brief(freq)}: {str(error)[:200].rstrip('.')}. "
            "Use a frequency such as 'YS', 'QS-DEC', 'MS', '5D' or '6h'.",
            "groupby.freq",
        ) from error
    if len(resampled.full_index) > most:
        raise too_many_groups(f"{len(resampled.full_index):,}", most)
    periods, encoding = as_storable(resampled.full_index.values)
    return Classes(periods, encoding, Lookup(distinct, numbers=resampled.codes.values))


def _about_how_many(dates: Any, freq: str) -> float:
    import pandas as pd
    import xarray as xr

    first, last = dates.values[[0, -1]]
    if dates.dtype.kind == "M":
        starts = pd.date_range(pd.Timestamp(first).as_unit("us"), periods=3, freq=freq)
        seconds = (last.astype("M8[us]") - first.astype("M8[us]")) / np.timedelta64(1, "s")
        period = (starts[-1] - starts[0]) / np.timedelta64(2, "s")
    else:
        starts = xr.date_range(first, periods=3, freq=freq, calendar=first.calendar, use_cftime=True)
        seconds = (last - first).total_seconds()
        period = (starts[-1] - starts[0]).total_seconds() / 2
    if period <= 0:
        raise ValueError("a period must be longer than nothing")
    return float(seconds / period)
