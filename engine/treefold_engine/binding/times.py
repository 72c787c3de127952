"""Dates and durations in expressions, in any CF calendar. Arithmetic on them is done in microseconds."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.binding.values import Value
from treefold_engine.dtypes import I32, I64, Array
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.expr import functions
from treefold_engine.labels.calendars import canonical, count_alike
from treefold_engine.labels.dates import MICROS_IN_DAY, NAT, is_cf_duration, is_cf_time, to_times
from treefold_engine.labels.periods import DATE_PARTS, DatePart
from treefold_engine.labels.time_text import parse_date, parse_duration
from treefold_engine.logical import elementwise
from treefold_engine.logical.elementwise import Operand
from treefold_engine.logical.nodes import Node, applied

PARTS = (*DATE_PARTS, "days_in_month")
_DAYS_IN_YEAR = {"360_day": 360, "noleap": 365, "all_leap": 366}
_DAYS = {"second": 1 / 86400, "minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7}
_YEARS = {"month": 1 / 12, "year": 1, "decade": 10, "century": 100}


class Clock(NamedTuple):
    calendar: str | None
    """None for durations."""

    def __str__(self) -> str:
        return "a date" if self.calendar else "a duration"

    @property
    def attrs(self) -> dict[str, str]:
        if self.calendar is None:
            return {"units": "microseconds", "dtype": "timedelta64[us]"}
        return {"units": "microseconds since 1970-01-01", "calendar": self.calendar}


DURATION = Clock(None)


def clock_of(value: object) -> Clock | None:
    if not isinstance(value, Value) or value.node.dtype.kind not in "mMiuf":
        return None
    if value.node.dtype.kind in "mM":
        return Clock("proleptic_gregorian") if value.node.dtype.kind == "M" else DURATION
    if is_cf_time(value.attrs):
        return Clock(canonical(value.attrs.get("calendar")))
    return DURATION if is_cf_duration(value.attrs) else None


def has_time_units(value: object) -> bool:
    """A number of hours is a duration once it meets a date."""
    return isinstance(value, Value) and to_times(np.zeros(0), value.attrs) is not None


def part_of(dates: Value, part: str) -> Value:
    dtype = np.dtype("U3") if part == "season" else I64
    dates = dates.by_period
    return replace(dates, node=applied(dates.node, DatePart(part, dates.attrs), dtype), attrs={}, name=part)


@dataclass(frozen=True, eq=False)
class _InMicros:
    attrs: Mapping[str, Any]

    def __call__(self, labels: Array) -> Array:
        times = to_times(labels, self.attrs)
        if times is None:
            raise invalid(f"Times in {brief(self.attrs.get('units'))} cannot be read as dates or durations.")
        return times.micros


def in_micros(value: Value) -> Node:
    is_already = value.node.dtype == I64 and (clock := clock_of(value)) and value.attrs == clock.attrs
    return value.node if is_already else applied(value.node, _InMicros(value.attrs), I64)


def unit_of(per: str, field: str) -> str:
    unit = per.replace("centuries", "century").removesuffix("s")
    if unit not in (*_DAYS, *_YEARS):
        raise invalid(f"Unknown unit {brief(per)}. {suggest(unit, [*_DAYS, *_YEARS])}", field)
    return unit


def days_in(unit: str, calendar: str | None) -> float:
    return _DAYS.get(unit) or _YEARS[unit] * _DAYS_IN_YEAR.get(str(calendar), 365.25)


def measured(value: Value, unit: str) -> Node:
    """Dates from 1970 on, durations, or years that are plain numbers, as a number of the unit."""
    clock = clock_of(value)
    year, days = (days_in(each, clock.calendar if clock else None) for each in ("year", unit))
    if not (clock or has_time_units(value)):
        return elementwise.as_node(elementwise.operate(ast.Div(), value.node, days / year))
    return elementwise.as_node(elementwise.operate(ast.Div(), in_micros(value), round(days * MICROS_IN_DAY)))


def operate(op: ast.AST, args: Sequence[Any]) -> tuple[Operand, Clock | None]:
    """An operator of which some operand is a date or a duration, or text that spells one."""
    compares = isinstance(op, ast.cmpop)
    if compares and any(isinstance(arg, str) for arg in args) and not isinstance(op, ast.Eq | ast.NotEq):
        args = [arg.by_period if isinstance(arg, Value) else arg for arg in args]
    scales = isinstance(op, ast.Mult | ast.Div | ast.FloorDiv | ast.USub)
    dated = next((clock for clock in map(clock_of, args) if clock and clock.calendar), None)
    typed = [_typed(arg, dated) for arg in args]
    operands = [operand for operand, _ in typed]
    clocks = [clock for _, clock in typed]
    # One letter for each operand: a number, a Date or a duration.
    kinds = "".join("n" if clock is None else "D" if clock.calendar else "d" for clock in clocks)
    if kinds == "DD" and not count_alike(*(clock and clock.calendar for clock in clocks)):
        raise invalid(f"The calendars differ: {' and '.join(str(c and c.calendar) for c in clocks)}")
    is_divided = isinstance(op, ast.Div) and kinds == "dn"
    is_multiplied = isinstance(op, ast.Mult) and kinds in ("dn", "nd")
    if is_divided or is_multiplied:
        length = elementwise.call(functions.round_, elementwise.operate(op, *operands))
        return elementwise.converted(length, I64), DURATION
    results: dict[str, Clock | None] = {}
    if compares:
        results = {"DD": None, "dd": None}
    elif isinstance(op, ast.Add):
        results = {"Dd": dated, "dD": dated, "dd": DURATION}
    elif isinstance(op, ast.Sub):
        results = {"Dd": dated, "DD": DURATION, "dd": DURATION}
    elif scales and not isinstance(op, ast.Mult):
        results = {"dd": None, "d": DURATION}
    if kinds not in results:
        named = [str(clock or "a number") for clock in clocks]
        if compares:
            what = f"{named[0]} cannot be compared with {named[-1]}"
        else:
            what = f"this is not defined for {' and '.join(named)}"
        raise invalid(
            f"{what}. Write a date as '2001-01-31', a duration as '6h', or take a part, as in time.year"
        )
    return elementwise.operate(op, *operands), results[kinds]


def choose(
    function: Callable[..., Node], conditions: Sequence[Operand], args: Sequence[Any]
) -> tuple[Node, Clock]:
    """A function that gives one of its arguments, which are all dates or all durations, or `nan`."""
    clock = next(filter(None, map(clock_of, args)))
    operands: list[Operand] = []
    for arg in args:
        if isinstance(arg, float) and math.isnan(arg):
            operands.append(elementwise.masked(elementwise.as_node(0), elementwise.as_node(False)))
            continue
        operand, own = _typed(arg, clock if clock.calendar else None)
        if own is None or not count_alike(own.calendar, clock.calendar):
            raise invalid(f"{clock} does not go with {own or 'a number'} here")
        operands.append(operand)
    return function(*conditions, *operands), clock


def micros_of(text: str, clock: Clock) -> int:
    micros, found = _typed(text, clock)
    if found != clock:
        raise invalid(f"{brief(text)} is not {clock}.")
    assert isinstance(micros, int)
    return micros


def _typed(arg: Any, dated: Clock | None) -> tuple[Operand, Clock | None]:
    if isinstance(arg, Value):
        clock = clock_of(arg) or (DURATION if has_time_units(arg) else None)
        return (in_micros(arg) if clock else arg.node), clock
    if not isinstance(arg, str):
        return arg, None
    has_year = arg.strip()[:4].isdigit()
    period = parse_date(arg, dated.calendar) if dated and dated.calendar and has_year else None
    if period is not None:
        return period.start // 1000, dated
    length = parse_duration(arg)
    if length is None:
        raise invalid(
            f"{brief(arg)} is neither a date such as '2001-01-31' in this calendar, "
            "nor a duration such as '6h'"
        )
    return length // 1000, DURATION


def time_steps(micros: Array) -> Array:
    """Numbers that rise by one from a date to the next time step, and by two over a gap.

    Months differ in length, and a year's last composite is short, so the step is the lower quartile of the
    intervals, and half as much again is allowed.
    """
    is_known = (micros[1:] != NAT) & (micros[:-1] != NAT)
    intervals = np.where(is_known, np.diff(micros), 0)
    intervals *= -1 if np.sign(intervals).sum() < 0 else 1
    forward = intervals[intervals > 0]
    step = np.quantile(forward, 0.25, method="lower") if forward.size else 0
    is_next = (intervals > 0) & (intervals <= 1.5 * step)
    return np.cumsum(np.append(0, np.where(is_next, 1, 2))).astype(I32)
