"""CF times: as the numbers that files and results hold, as dates and as text."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from treefold_engine.dtypes import Array

if TYPE_CHECKING:
    import xarray as xr


def is_cf_time(attrs: Mapping[str, Any]) -> bool:
    return " since " in str(attrs.get("units", ""))


def is_cf_duration(attrs: Mapping[str, Any]) -> bool:
    """How xarray tells a duration from a number of days."""
    return str(attrs.get("dtype")).startswith("timedelta64")


def as_dates(values: Array, attrs: Mapping[str, str]) -> Array:
    """datetime64 or cftime objects (None if missing) for CF times that can be decoded; else the values."""
    if not is_cf_time(attrs) or values.dtype.kind not in "iuf" or not values.size:
        return values
    import xarray as xr

    missing = ~np.isfinite(values)
    stand_in = 0 if missing.all() else values.flat[np.argmin(missing)]
    numbers = xr.Variable("label", np.where(missing, stand_in, values).ravel(), dict(attrs))
    try:
        dates: Array = xr.coders.CFDatetimeCoder().decode(numbers).values.reshape(values.shape)
    except (ValueError, OverflowError):  # Such as "months since" in the standard calendar.
        return values
    return np.where(missing, np.array(None, dates.dtype), dates)


def as_time_variable(
    dims: tuple[str, ...], values: Array, missing: Array, attrs: dict[str, Any], use_cftime: bool | None
) -> xr.Variable | None:
    """Dates or durations at full precision, in any rank. None if the values are neither."""
    import xarray as xr

    if values.dtype.kind not in "iuf" or not (is_cf_duration(attrs) or is_cf_time(attrs)):
        return None
    if missing.any() and values.dtype.kind in "iu":
        # float64 would round nanoseconds, and xarray reads the least int64 as NaT.
        is_wide = values.dtype.itemsize == 8
        values = np.where(missing, np.iinfo(np.int64).min if is_wide else np.nan, values.astype(np.int64))
    coder = xr.coders.CFTimedeltaCoder() if is_cf_duration(attrs) else xr.coders.CFDatetimeCoder(use_cftime)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns when dates need cftime.
            decoded: xr.Variable = coder.decode(xr.Variable(dims, values, attrs)).load()
    except (ValueError, OverflowError):
        return None  # Such as months in the standard calendar: the numbers still serve as labels.
    if decoded.dtype.hasobject and missing.any():
        decoded.values[missing] = np.nan  # cftime has no NaT, and would give the epoch.
    return decoded


def as_storable(dates: Array) -> tuple[Array, dict[str, str]]:
    """cftime objects as CF times, with their attributes. NumPy's own dates need none."""
    if dates.dtype.kind != "O":
        return dates, {}
    import xarray as xr

    present = np.array([hasattr(date, "calendar") for date in dates.flat], bool).reshape(dates.shape)
    encoded = xr.coders.CFDatetimeCoder().encode(xr.Variable("label", dates[present]))
    numbers = np.empty(dates.shape, encoded.dtype) if present.all() else np.full(dates.shape, np.nan)
    numbers[present] = encoded.values
    return numbers, encoded.attrs


def iso_text(dates: Array) -> Array:
    """Dates to the second, or finer if any needs it."""
    if dates.dtype.kind == "O":
        texts = ["NaT" if date is None else date.isoformat() for date in dates.ravel()]
        return np.array(texts, str).reshape(dates.shape)
    finer_than_seconds = np.datetime_data(dates.dtype)[0] in ("ms", "us", "ns")
    if finer_than_seconds and np.array_equal(dates.astype("M8[s]"), dates, equal_nan=True):
        dates = dates.astype("M8[s]")
    return np.asarray(np.datetime_as_string(dates))
