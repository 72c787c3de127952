"""CF times, which results keep as numbers, as dates and as text."""

from collections.abc import Mapping

import numpy as np

from treefold_engine.dtypes import Array
from treefold_workers.results.labels import is_cf_time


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
