"""The CF calendars, for whole arrays: between dates and days since each calendar's 1970-01-01.

Years are astronomical: the one before 1 is 0.
"""

from typing import Any

import numpy as np

from treefold_engine.dtypes import I64, Array

_OTHER_NAMES = {"": "standard", "gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
CALENDARS = ("standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day")
GREGORIAN = ("standard", "proleptic_gregorian")
"""They count the same days, and differ only in what they call those before the reform."""
TIME_SCALES = ("tai", "utc")
"""Their dates are Gregorian, and are read as such."""
WITHOUT_YEAR_ZERO = ("standard", "julian")

_REFORM = -141427
"""1582-10-15, the first Gregorian day of the standard calendar."""
_JULIAN_LAG = 13
"""How many days later the Julian 1970-01-01 fell."""
_COMMON = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
_LEAP = [31, 29, *_COMMON[2:]]
_MONTH_STARTS = {
    "julian": np.cumsum([0, *_COMMON, *_COMMON, *_LEAP, *_COMMON]),
    "noleap": np.cumsum([0, *_COMMON]),
    "all_leap": np.cumsum([0, *_LEAP]),
    "360_day": np.arange(0, 361, 30),
}
"""Through one cycle of the calendar from 1970, and then the cycle's length."""


def canonical(calendar: object) -> str:
    name = str(calendar or "").strip().lower()
    return _OTHER_NAMES.get(name, name)


def count_alike(first: str | None, second: str | None) -> bool:
    """Whether a count of days since 1970 means the same in both."""
    return first == second or (first in GREGORIAN and second in GREGORIAN)


def days_of(year: Any, month: Any, day: Any, calendar: str) -> Array:
    """A month or day past the end runs on into the next."""
    months = (np.asarray(year, I64) - 1970) * 12 + month - 1
    if calendar in _MONTH_STARTS:
        starts = _MONTH_STARTS[calendar]
        cycles, within = np.divmod(months, len(starts) - 1)
        return np.asarray(cycles * starts[-1] + starts[within] + day - 1)
    days = np.asarray(months).astype("M8[M]").astype("M8[D]").view(I64) + day - 1
    if calendar == "standard":
        return np.where(days < _REFORM, days_of(year, month, day, "julian") + _JULIAN_LAG, days)
    return np.asarray(days)


def date_of(days: Array, calendar: str) -> tuple[Array, Array, Array]:
    """The year, month and day."""
    if calendar in _MONTH_STARTS:
        starts = _MONTH_STARTS[calendar]
        cycles, into_cycle = np.divmod(days, starts[-1])
        within = np.searchsorted(starts, into_cycle, "right") - 1
        months, into_month = cycles * (len(starts) - 1) + within, into_cycle - starts[within]
    else:
        whole_months = np.asarray(days, I64).view("M8[D]").astype("M8[M]")
        months = whole_months.view(I64)
        into_month = days - whole_months.astype("M8[D]").view(I64)
    year, month, day = months // 12 + 1970, months % 12 + 1, into_month + 1
    if calendar == "standard" and np.any(early := days < _REFORM):
        year, month, day = np.where(early, date_of(days - _JULIAN_LAG, "julian"), (year, month, day))
    return year, month, day
