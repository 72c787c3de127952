"""CF times and durations: as the numbers that files hold, as microseconds, as dates and as text."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from treefold_engine.dtypes import F64, I64, Array
from treefold_engine.labels.calendars import CALENDARS, GREGORIAN, TIME_SCALES, canonical, date_of
from treefold_engine.labels.leap_seconds import without_leap_seconds
from treefold_engine.labels.time_text import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    UNITS,
    parse_date,
    with_signed_zone,
)

NAT = -(2**63)
"""A missing time."""
MICROS_IN_DAY = DAY // 1000

_SINCE = re.compile(r"\ssince\s", re.IGNORECASE)
_CALENDAR_UNITS = {("360_day", "month"): 30 * DAY, ("noleap", "common_year"): 365 * DAY}
_MONTHS = {"month": 1, "year": 12}
_MOST_MICROS = 2**62
_MOST_MICROS_IN_NANOS = 2**63 // 1000 - 1
_ROUND_TIMES = (HOUR, 30 * MINUTE, 10 * MINUTE, 5 * MINUTE, MINUTE, SECOND, 10**8, 10**7, 10**6)


@dataclass(frozen=True, eq=False)
class Times:
    micros: Array
    """int64: since the calendar's 1970-01-01, or a duration's length. NAT where missing."""
    calendar: str | None
    """One of `CALENDARS`; None for durations."""
    nanos: Array | None = None
    """What is left over, if any of them is finer than a microsecond."""

    def in_nanos(self) -> Array:
        """Those that int64 cannot hold become its ends."""
        held = self.micros.clip(-_MOST_MICROS_IN_NANOS, _MOST_MICROS_IN_NANOS)
        return np.where(self.micros == NAT, NAT, held * 1000 + (0 if self.nanos is None else self.nanos))

    @property
    def fits_nanos(self) -> bool:
        return bool(((abs(self.micros) <= _MOST_MICROS_IN_NANOS) | (self.micros == NAT)).all())


def is_cf_time(attrs: Mapping[str, Any]) -> bool:
    return bool(_SINCE.search(str(attrs.get("units", ""))))


def has_time_units(attrs: Mapping[str, Any]) -> bool:
    """Those of dates or of durations."""
    return is_cf_time(attrs) or _scale(str(attrs.get("units", "")), "standard") is not None


def is_cf_duration(attrs: Mapping[str, Any]) -> bool:
    """How xarray tells a duration from a number of days."""
    return str(attrs.get("dtype")).startswith("timedelta64")


def tidy_units(units: str) -> str:
    """`Hours Since ...`, or an epoch with an unsigned zone, as other readers need it."""
    unit, *reference = _SINCE.split(units, maxsplit=1)
    return f"{unit.lower()} since {with_signed_zone(reference[0])}" if reference else units


def to_times(values: Array, attrs: Mapping[str, Any]) -> Times | None:
    """Dates or durations, from NumPy's own or from numbers with a unit of time. None for anything else."""
    values = np.asarray(values)
    if values.dtype.kind in "mM":
        return _from_numpy(values)
    scale = _scale(str(attrs.get("units", "")), canonical(attrs.get("calendar")))
    if scale is None or values.dtype.kind not in "iuf":
        return None
    unit, origin, calendar = scale
    missing = values == NAT if values.dtype == I64 else ~np.isfinite(values)
    values = np.where(missing, values.dtype.type(0), values)
    if values.size and max(-float(values.min()), float(values.max())) * max(unit, 500) / 1000 > _MOST_MICROS:
        return None
    whole = np.floor(values) if values.dtype.kind == "f" else values
    if unit == 1:
        micros, nanos = np.divmod(whole.astype(I64), 1000)
    else:
        micros = whole.astype(I64) * (unit // 1000)
        nanos = np.zeros((), I64)
        if (whole != values).any():
            micros = micros + _fraction_in_micros(values, whole, unit)
    carried, nanos = np.divmod(nanos + origin % 1000, 1000)
    micros = micros + carried + origin // 1000
    # Whoever writes days or hours means those of the clock, and Unix time has no leap seconds.
    if calendar and origin and unit <= SECOND and canonical(attrs.get("calendar")) == "utc":
        micros = without_leap_seconds(micros, origin // 1000)
    micros = np.where(missing, NAT, micros)
    return Times(micros, calendar, np.broadcast_to(nanos, micros.shape) if nanos.any() else None)


def in_months(values: Array, attrs: Mapping[str, Any]) -> Array | None:
    """Months or years since an epoch, as months since the year 0: no dates, but they have an order."""
    name, *reference = _SINCE.split(str(attrs.get("units", "")), maxsplit=1)
    unit = _MONTHS.get(name.strip().lower().removesuffix("s"))
    origin = parse_date(reference[0], "all_leap") if unit and reference else None
    if unit is None or origin is None:
        return None
    year, month, day = date_of(np.asarray(origin.start // DAY), "all_leap")
    return np.asarray(values.astype(F64) * unit + (12 * year + month - 1) + (day - 1) / 31)


def from_times(times: Times) -> tuple[Array, dict[str, str]]:
    """Labels to store, with their attributes: NumPy's own where it can say them, or else CF times.

    CF times are whole numbers of the longest unit that allows it, and floats only if one is missing.
    """
    if (numpy_times := _as_numpy(times)) is not None:
        return numpy_times, {}
    missing = times.micros == NAT
    micros = np.where(missing, 0, times.micros)
    names = ("days", "hours", "minutes", "seconds", "milliseconds", "microseconds")
    name = next(name for name in names if not (micros % (UNITS[name] // 1000)).any())
    numbers = np.asarray(micros // (UNITS[name] // 1000))
    attrs = {"units": f"{name} since 1970-01-01", "calendar": str(times.calendar)}
    return np.where(missing, np.nan, numbers) if missing.any() else numbers, attrs


def as_dates(values: Array, attrs: Mapping[str, Any]) -> Array:
    """datetime64 or cftime objects (None if missing) for CF times that can be decoded; else the values."""
    is_encoded = is_cf_time(attrs) and values.dtype.kind in "iuf" and values.size
    times = to_times(values, attrs) if is_encoded else None
    return values if times is None else as_objects(times)


def as_objects(times: Times) -> Array:
    """As xarray holds them: datetime64 or timedelta64 where it can, or else cftime's dates."""
    if (numpy_times := _as_numpy(times)) is not None:
        return numpy_times
    import cftime

    present = times.micros != NAT
    dates = np.full(times.micros.shape, None, object)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About years before 1.
        dates[present] = cftime.num2date(
            times.micros[present], "microseconds since 1970-01-01", str(times.calendar)
        )
    return dates


def iso_text(dates: Array) -> Array:
    """Dates to the second, or finer if any needs it."""
    if dates.dtype.kind == "O":
        texts = ["NaT" if date is None else date.isoformat() for date in dates.ravel()]
        return np.array(texts, str).reshape(dates.shape)
    finer_than_seconds = np.datetime_data(dates.dtype)[0] in ("ms", "us", "ns")
    if finer_than_seconds and np.array_equal(dates.astype("M8[s]"), dates, equal_nan=True):
        dates = dates.astype("M8[s]")
    return np.asarray(np.datetime_as_string(dates))


def _as_numpy(times: Times) -> Array | None:
    if times.calendar is None:
        return times.in_nanos().view("m8[ns]") if times.fits_nanos else times.micros.view("m8[us]")
    return times.in_nanos().view("M8[ns]") if times.calendar in GREGORIAN and times.fits_nanos else None


def _from_numpy(values: Array) -> Times | None:
    kind, (unit, _) = values.dtype.kind, np.datetime_data(values.dtype)
    if kind == "m" and unit in ("Y", "M", "generic"):
        return None
    micros = values.astype(f"{kind}8[us]")
    nanos = None
    if unit in ("ns", "ps", "fs", "as"):
        nanos = np.where(np.isnat(values), 0, values.astype(f"{kind}8[ns]").view(I64) % 1000)
    elif not np.array_equal(micros.astype(values.dtype), values, equal_nan=True):
        return None
    calendar = "proleptic_gregorian" if kind == "M" else None
    return Times(micros.view(I64), calendar, nanos if nanos is not None and nanos.any() else None)


@lru_cache(1024)
def _scale(units: str, calendar: str) -> tuple[int, int, str | None] | None:
    """The unit's length and what it counts from, in nanoseconds, and the calendar unless it is a duration."""
    name, *reference = (part.strip() for part in _SINCE.split(units, maxsplit=1))
    if not reference:
        unit = UNITS.get(name.lower() if len(name) > 2 else name)  # S and W are siemens and watts.
        return None if unit is None else (unit, 0, None)
    calendar = "proleptic_gregorian" if calendar in TIME_SCALES else calendar
    unit = UNITS.get(name.lower()) or _CALENDAR_UNITS.get((calendar, name.lower().removesuffix("s")))
    origin = parse_date(reference[0], calendar) if calendar in CALENDARS else None
    return None if unit is None or origin is None else (unit, origin.start, calendar)


def _fraction_in_micros(values: Array, whole: Array, unit: int) -> Array:
    """The roundest time that each value could have been written for: 1/24 of a day has no exact float."""
    exact = (values.astype(F64) - whole) * unit
    # Arithmetic in float64 may have rounded more than once.
    doubt = np.spacing(abs(values)).astype(F64) * unit * (2 if values.dtype == F64 else 0.5)
    chosen, is_open = exact, exact % MINUTE != 0
    for step in _ROUND_TIMES:
        rounded = np.rint(exact / step) * step
        is_near = abs(rounded - exact) <= doubt
        if step == MINUTE and unit == DAY:
            is_near |= abs(rounded - exact) <= _decimal_doubt(values) * unit
        chosen = np.where(is_open & is_near, rounded, chosen)
        is_open &= ~is_near
    return np.asarray(np.rint(chosen / 1000), I64)


def _decimal_doubt(values: Array) -> Array:
    """Half of the last place, for days that went through text with four to eight decimals."""
    doubt = np.zeros(values.shape)
    for places in range(8, 3, -1):
        doubt = np.where(np.round(values.astype(F64), places) == values, 0.5 * 10.0**-places, doubt)
    return doubt
