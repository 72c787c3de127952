"""Groups of dates, in any CF calendar: by one of their parts, or by resampling period."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np

from treefold_engine.arrays.source import Source
from treefold_engine.dtypes import Array
from treefold_engine.errors import brief, invalid
from treefold_engine.labels.bounds import between
from treefold_engine.labels.calendars import WITHOUT_YEAR_ZERO, date_of, days_of
from treefold_engine.labels.classes import Classes, Lookup, by_value, too_many_groups
from treefold_engine.labels.dates import (
    MICROS_IN_DAY,
    Times,
    as_objects,
    from_times,
    is_cf_time,
    to_times,
)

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

_CLOCK_PARTS = {"hour": (3600 * 10**6, 24), "minute": (60 * 10**6, 60), "second": (10**6, 60)}
_SEASONS = np.array(["DJF", "MAM", "JJA", "SON"])
_FIRST_WEEKDAY = {
    "standard": 3,
    "proleptic_gregorian": 3,
    "julian": 2,
    "noleap": 3,
    "all_leap": 6,
    "360_day": 2,
}
"""Of 1970-01-01, with Monday as 0. Those of the models' calendars are cftime's."""


def check_dates(source: Source, attrs: Mapping[str, str], subject: str) -> None:
    if source.info.dtype.kind != "M" and not (is_cf_time(attrs) and source.info.dtype.kind in "iuf"):
        raise invalid(
            f"{subject} holds no dates: it is not datetime64, and has no units like 'days since 2000-01-01'. "
            "Group by its values or by 'bins', or name a variable of dates.",
            "groupby",
        )


def _times(labels: Array, attrs: Mapping[str, str]) -> Times:
    times = to_times(labels, attrs)
    if times is None:
        units = f"{brief(attrs.get('units'))} in the {brief(attrs.get('calendar', 'standard'))} calendar"
        raise invalid(
            f"These times cannot be read as dates: they are too far off, or {units} names none. "
            "Group by value or fix the units.",
            "groupby",
        )
    return times


def _dates(labels: Array, attrs: Mapping[str, str]) -> Any:
    import xarray as xr

    dates = labels if labels.dtype.kind == "M" else as_objects(_times(labels, attrs))
    try:
        return xr.DataArray(dates, dims="date", name="date")
    except ValueError as error:
        raise invalid(
            f"These dates are too far off for a calendar: {error}. Group by value.", "groupby"
        ) from error


@dataclass(frozen=True)
class DatePart:
    part: str
    attrs: Mapping[str, str] = field(hash=False)

    def __call__(self, labels: Array) -> Array:
        times = _times(labels, self.attrs)
        return date_part(times.micros, str(times.calendar), self.part)


def date_part(micros: Array, calendar: str, part: str) -> Array:
    """One of `DATE_PARTS`, or `days_in_month`, of dates that are not missing."""
    days, time = np.divmod(micros, MICROS_IN_DAY)
    if part in _CLOCK_PARTS:
        length, count = _CLOCK_PARTS[part]
        return np.asarray(time // length % count)
    if part == "dayofweek":
        return np.asarray((days + _FIRST_WEEKDAY[calendar]) % 7)
    year, month, day = date_of(days, calendar)
    match part:
        case "year":
            return np.asarray(year - (year <= 0) if calendar in WITHOUT_YEAR_ZERO else year)
        case "season":
            return np.asarray(_SEASONS[month % 12 // 3])
        case "quarter":
            return np.asarray((month + 2) // 3)
        case "dayofyear":
            return np.asarray(days - days_of(year, 1, 1, calendar) + 1)
        case "days_in_month":
            return np.asarray(days_of(year, month + 1, 1, calendar) - days_of(year, month, 1, calendar))
    return np.asarray({"month": month, "day": day}[part])


def by_period(source: Source, attrs: Mapping[str, str], freq: str, most: int) -> Classes:
    from xarray.groupers import TimeResampler

    distinct = by_value(source, attrs, MOST_DATES).labels
    dates = _dates(distinct, attrs)
    try:
        # "1ns" over a year must be refused before its periods are listed.
        most = min(most, _most_listed(dates, freq))
        if (estimate := _about_how_many(dates, freq)) > 2 * most + 2:
            raise too_many_groups(f"about {estimate:,.0f}", most)
        resampled = TimeResampler(freq).factorize(dates.assign_coords(date=dates)["date"])
    except (ValueError, TypeError, LookupError, ArithmeticError, NotImplementedError) as error:
        raise invalid(
            f"Cannot resample by {brief(freq)}: {str(error)[:200].rstrip('.')}. "
            "Use a frequency such as 'YS', 'QS-DEC', 'MS', '5D' or '6h'.",
            "groupby.freq",
        ) from error
    if len(resampled.full_index) > most:
        raise too_many_groups(f"{len(resampled.full_index):,}", most)
    index, codes = resampled.full_index, resampled.codes.values
    edges = _edges(index, freq, dates.values, codes)
    values = index.values if edges is None else np.append(index.values, edges)
    encoding: dict[str, str] = {}
    if values.dtype.kind == "O":
        values, encoding = from_times(Times(type(index)(values).asi8, values[0].calendar))
    names = {key: attrs[key] for key in ("standard_name", "long_name", "axis") if key in attrs}
    bounds = None if edges is None else between(values[len(index) :])
    return Classes(values[: len(index)], names | encoding, Lookup(distinct, numbers=codes), bounds)


def _edges(index: Any, freq: str, dates: Array, codes: Array) -> Array | None:
    """Where the periods meet. One that is labelled by its last day, as with `ME`, lasts until that ends."""
    import pandas as pd

    with suppress(ValueError, TypeError, ArithmeticError):
        if pd.Grouper(freq=freq).closed == "right":
            parts = [part + timedelta(days=1) for part in (index[:1].shift(-1, freq), index)]
        else:
            parts = [index, index[-1:].shift(1, freq)]
        edges = np.concatenate([part.values for part in parts])
        if ((edges[codes] <= dates) & (dates < edges[codes + 1])).all():
            return edges
    return None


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


def _most_listed(dates: Any, freq: str) -> int:
    """Only plain lengths of time in NumPy's calendar are listed by arithmetic. The rest go one by one."""
    import pandas as pd

    if dates.dtype.kind != "M":
        return 1_000_000
    is_plain = isinstance(pd.tseries.frequencies.to_offset(freq), pd.offsets.Tick | pd.offsets.Day)
    return 2**62 if is_plain else 100_000
