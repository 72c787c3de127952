"""Dates and durations as people and files spell them, in nanoseconds."""

import re
import warnings
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from treefold_engine.labels.calendars import WITHOUT_YEAR_ZERO, date_of, days_of

SECOND = 10**9
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND

UNITS = {
    name: length
    for length, names in {
        7 * DAY: "weeks week w",
        DAY: "days day d",
        HOUR: "hours hour hrs hr h",
        MINUTE: "minutes minute mins min",
        SECOND: "seconds second secs sec s",
        10**6: "milliseconds millisecond millisecs millisec millis msecs msec ms",
        10**3: "microseconds microsecond microsecs microsec micros usec us",
        1: "nanoseconds nanosecond nanos nsec ns",
    }.items()
    for name in names.split()
}

_CLOCK = r"(?:[T _]+(\d\d?)(?::?(\d\d?)(?::?(\d\d?)(?:[.,](\d{0,18}))?)?)?)?"
_UTC = r" *(?:Z|UTC?|GMT|\(UTC\))?"
_ZONE = _UTC + r" *(?:([+-])(\d\d?)(?::(\d\d?)|:?(\d\d)?))?" + _UTC
_UNSIGNED_ZONE = re.compile(
    r"(?:(?<=\d):\d\d?(?:\.\d*)?|[T ]\d\d?(?= +0+(?::0+)?$)) +(?P<zone>\d\d?:\d\d?|\d{1,4})$"
)
_MISREAD_BY_PANDAS = re.compile(
    r":\d.*[+-]\d|\d{4}.*[T ]\d\d?[+-]\d"  # It drops a zone, and takes 22-00-02 for an hour with one.
    r"|:[\d.]+ +\d+:"  # Of two clocks it keeps the last.
    r"|^0?(1[0-2]|[1-9])[-/. ](?!0?\1\D)0?(1[0-2]|[1-9])[-/. ]\d{4}"  # Either may be the month.
)
_DATES = [
    re.compile(r"([+-]?\d{1,5})(?:[-/](\d\d?)(?:[-/](\d\d?))?)?" + _CLOCK + _ZONE, re.IGNORECASE),
    re.compile(r"(\d{4})(\d\d)(\d\d)" + _CLOCK + _ZONE, re.IGNORECASE),
]
_AMOUNT = r"(\d{1,20}(?:[.,]\d{1,18})?)"
_ISO_DURATION = re.compile(
    rf"p(?:{_AMOUNT}w)?(?:{_AMOUNT}d)?(?:t(?:{_AMOUNT}h)?(?:{_AMOUNT}m)?(?:{_AMOUNT}s)?)?"
)
_TERM = re.compile(rf"{_AMOUNT} *([a-z]+)[ ,]*")
_PLAIN_DURATION = re.compile(
    rf"((?:{_TERM.pattern})*)(?:(?P<h>\d{{1,9}}):(?P<m>\d\d):(?P<s>\d\d(?:\.\d+)?))?"
)
_LONGEST_TEXT = 100


class Period(NamedTuple):
    """The time that a date covers at the precision it is written to. `stop` is the first instant after."""

    start: int
    stop: int


def parse_date(text: str, calendar: str) -> Period | None:
    """Counted from the calendar's 1970-01-01. None if the text is no date in that calendar."""
    text = text.strip()
    if len(text) > _LONGEST_TEXT:
        return None
    signed = with_signed_zone(text)
    match = next(filter(None, (pattern.fullmatch(signed) for pattern in _DATES)), None)
    if match is None:
        return _in_words(text, calendar)
    year, month, day, hour, minute, second, fraction, sign, zone_hours, *zone_minutes = match.groups()
    if day is None and (hour or sign):
        return None
    start = _midnight(int(year), int(month or 1), int(day or 1), calendar)
    if start is None or int(hour or 0) > 24 or int(minute or 0) > 59 or int(second or 0) > 60:
        return None
    if day is None:
        this_year, this_month, _ = date_of(np.asarray(start // DAY), calendar)
        stop = days_of(this_year, this_month + (1 if month else 12), 1, calendar)
        return Period(start, int(stop) * DAY)
    digits = (fraction or "")[:9]
    start += int(hour or 0) * HOUR + int(minute or 0) * MINUTE + int(second or 0) * SECOND
    start += int(digits.ljust(9, "0"))
    zone = int(zone_hours or 0) * HOUR + int(zone_minutes[0] or zone_minutes[1] or 0) * MINUTE
    if zone >= DAY:
        return None
    start += zone if sign == "-" else -zone
    if digits:
        return Period(start, start + 1000 ** ((9 - len(digits)) // 3))
    return Period(start, start + (SECOND if second else MINUTE if minute else HOUR if hour else DAY))


def with_signed_zone(text: str) -> str:
    """CF lets an eastern zone go without its sign, and then pandas takes it for the time of day."""
    found = _UNSIGNED_ZONE.search(text := text.strip())
    if found is None or not re.match(r"[+-]?\d+[-/]\d|\d{8}", text):
        return text
    zone = found["zone"]
    hours, minutes = (
        zone.split(":") if ":" in zone else (zone[:-2], zone[-2:]) if len(zone) > 2 else (zone, "")
    )
    return f"{text[: found.start('zone')]}+{hours:0>2}:{minutes:0>2}"


def _midnight(year: int, month: int, day: int, calendar: str) -> int | None:
    if calendar in WITHOUT_YEAR_ZERO and year <= 0:
        if year == 0:
            return None
        year += 1
    days = days_of(year, month, day, calendar)
    exists = tuple(map(int, date_of(days, calendar))) == (year, month, day)
    return int(days) * DAY if exists else None


def _in_words(text: str, calendar: str) -> Period | None:
    """Such as "2001 Feb", "2001Q1" or "1 Jan 1970". A time zone is not understood here."""
    import pandas as pd

    if not re.search(r"\d{4}", text) or _MISREAD_BY_PANDAS.search(text):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            period = pd.Period(text)
        first, after = (parse_date(each.start_time.isoformat(), calendar) for each in (period, period + 1))
    except (ValueError, OverflowError):
        return None
    return Period(first.start, after.start) if first and after else None


def parse_duration(text: str) -> int | None:
    """ISO 8601, "48h" or "1 day 06:00:00". None for anything else, and for months and years, which vary."""
    text = text.strip()
    if len(text) > _LONGEST_TEXT or re.fullmatch(r"[-+\d. ]+M", text):
        return None
    words = text.lower().removeprefix("-").removeprefix("+")
    terms: list[tuple[str | None, str]]
    if match := _ISO_DURATION.fullmatch(words):
        terms = list(zip(match.groups(), ("w", "d", "h", "min", "s"), strict=True))
    elif match := _PLAIN_DURATION.fullmatch(words):
        terms = [(amount, "min" if unit == "m" else unit) for amount, unit in _TERM.findall(match[1])]
        terms += [(match["h"], "h"), (match["m"], "min"), (match["s"], "s")]
    else:
        return None
    given = [(Fraction(amount.replace(",", ".")), unit) for amount, unit in terms if amount]
    if not given or any(unit not in UNITS for _, unit in given):
        return None
    length = round(sum(amount * UNITS[unit] for amount, unit in given))
    return -length if text.startswith("-") else length
