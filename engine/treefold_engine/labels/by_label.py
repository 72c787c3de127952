"""From labels to positions."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from treefold_engine.arrays.views import Positions, compact
from treefold_engine.dtypes import F64, I64, Array
from treefold_engine.errors import TreefoldError, brief, invalid, too_large
from treefold_engine.job.selection import ByLabel, Label, LabelRange, Nearest
from treefold_engine.labels.agreement import extent
from treefold_engine.labels.calendars import GREGORIAN
from treefold_engine.labels.comparing import LabelValues, comparable
from treefold_engine.labels.dates import NAT, to_times
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.labels.longitudes import TURN, eastward, is_longitude, leaves_the_grid, rounding
from treefold_engine.labels.reading import read_labels
from treefold_engine.labels.time_text import DAY, HOUR, MINUTE, SECOND, parse_date, parse_duration

MOST_LABELS = 2**26
"""Selection holds a coordinate's labels in memory."""

_YEAR_FIRST = re.compile(r"\s*[+-]?\d{4}")
"""03/02/2001 is in March for some and in February for others."""


def by_label(wanted: ByLabel, coordinate: LabelledArray, field: str) -> Positions:
    if coordinate.shape[0] > MOST_LABELS:
        raise too_large(
            f"{brief(coordinate.name)} has {coordinate.shape[0]:,} labels; the limit is {MOST_LABELS:,}. "
            "Use 'isel'.",
            field,
        )
    if coordinate.check_range:
        coordinate.check_range(wanted, field)
    if coordinate.periods:
        return _by_period(wanted, coordinate, coordinate.periods, field)
    return _by_own_label(wanted, coordinate, field)


def _by_period(wanted: ByLabel, stamps: LabelledArray, periods: LabelledArray, field: str) -> Positions:
    """A date that is too precise to hold the middle of any period can only mean a stamp."""
    if isinstance(wanted, LabelRange | Nearest) or wanted == []:
        return _by_own_label(wanted, periods, field)
    labels = wanted if isinstance(wanted, list) else [wanted]
    by_middle, by_stamp = _Index(periods, labels, field), _Index(stamps, labels, field)

    def one(label: Label) -> Positions:
        try:
            return by_middle.one(label)
        except TreefoldError:
            if by_stamp.is_instant(label):
                return by_stamp.one(label)
            raise

    return (
        compact(np.hstack([np.asarray(one(each)) for each in labels])) if labels is wanted else one(labels[0])
    )


def _by_own_label(wanted: ByLabel, coordinate: LabelledArray, field: str) -> Positions:
    if isinstance(wanted, LabelRange):
        return compact(_Index(coordinate, [wanted.start, wanted.stop], field).between(wanted))
    given = wanted.nearest if isinstance(wanted, Nearest) else wanted
    labels = given if isinstance(given, list) else [given]
    if not labels:
        raise invalid("An empty list selects nothing. Give at least one label.", field)
    index = _Index(coordinate, labels, field)
    if isinstance(wanted, Nearest):
        found = index.nearest(labels, wanted.tolerance)
        return compact(found) if isinstance(given, list) else int(found[0])
    return compact(index.each(given)) if isinstance(given, list) else index.one(given)


def positions_of(labels: LabelValues, keys: LabelValues) -> Array:
    """Each key's first position among the labels, which have one axis; -1 if it is missing or not there.

    Dates are found as instants and durations by length. A float is found in the coarser of the two types.
    """
    pair = comparable(labels, keys)
    if pair is None:
        return np.full(keys.values.shape, -1, I64)
    known, wanted = pair
    if known.dtype.kind == wanted.dtype.kind == "f":
        coarser = min(known.dtype, wanted.dtype, key=lambda dtype: dtype.itemsize)
        exact = _first_positions(known, wanted)
        with np.errstate(over="ignore"):
            return np.where(exact < 0, _first_positions(known.astype(coarser), wanted.astype(coarser)), exact)
    return _first_positions(known, wanted)


def _first_positions(known: Array, wanted: Array) -> Array:
    if not known.size:
        return np.full(wanted.shape, -1, I64)
    order = np.argsort(known, kind="stable")
    found = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    is_there = known[found] == wanted
    return np.where(is_there & (wanted != "") if wanted.dtype.kind == "U" else is_there, found, -1)


class _Index:
    """A coordinate's labels that are not missing. Times are whole numbers of ticks."""

    def __init__(self, coordinate: LabelledArray, given: Sequence[Label | None], field: str) -> None:
        self._coordinate = coordinate
        self._field = field
        self._name = brief(coordinate.name)
        self._is_longitude = is_longitude(coordinate)
        values = read_labels(coordinate.source)
        times = to_times(values, coordinate.attrs)
        # A lead time in hours answers both to 6 and to "6h".
        as_text = any(isinstance(label, str) and "Infinity" not in label for label in given)
        if times is not None and times.calendar is None and values.dtype.kind != "m" and not as_text:
            times = None
        self._times, self._tick = times, 1000 if times is None or times.nanos is None else 1
        if times is not None:
            values = times.micros if times.nanos is None else times.in_nanos()
        self._positions = np.flatnonzero(values == values if times is None else values != NAT)
        self._values = values[self._positions]

    def one(self, label: Label) -> Positions:
        """A date covers a period, and keeps the dimension unless it is as precise as the labels."""
        low, high = self._span(label)
        found = self._positions[(self._values >= low) & (self._values <= high)]
        if not found.size and self._is_longitude:
            return int(self.each([label])[0])
        if not found.size:
            raise self._absent(label)
        return int(found[0]) if found.size == 1 and self._is_exact(high, low) else compact(found)

    def is_instant(self, label: Label) -> bool:
        """Whether it names less time than lies between two labels."""
        low, high = self._span(label)
        steps = np.diff(np.unique(self._values))
        return not steps.size or bool(high - low + 1 < steps.min()) or bool(high - low < HOUR // self._tick)

    def each(self, labels: Sequence[Label]) -> Array:
        keys = self._keys(labels)
        found = _first_positions(self._values, keys)
        if self._is_longitude and self._values.size:
            nearest, distances = self._closest(keys)
            found = np.where((found < 0) & (distances <= rounding(self._values)), nearest, found)
        if (found < 0).any():
            raise self._absent(labels[int(found.argmin())])
        distinct, counts = np.unique(self._values, return_counts=True)
        repeated = np.isin(self._values[found], distinct[counts > 1])
        if repeated.any():
            raise invalid(
                f"{self._name} has the label {brief(labels[int(repeated.argmax())])} more than once, "
                "so a list cannot pick it. Use 'isel'.",
                self._field,
            )
        return np.asarray(self._positions[found])

    def nearest(self, labels: Sequence[Label], tolerance: float | str | None) -> Array:
        if self._values.dtype.kind not in "iuf" or not self._values.size:
            raise invalid(f"'nearest' needs numbers or times, and {self._name} has none.", self._field)
        found, distances = self._closest(self._keys(labels))
        if tolerance is not None and (is_far := distances > self._tolerance(tolerance)).any():
            raise self._absent(labels[int(is_far.argmax())], f" within {brief(tolerance)}")
        return np.asarray(self._positions[found])

    def between(self, wanted: LabelRange) -> Array:
        if wanted.step == 0:
            raise invalid("A step cannot be 0. Use 1 for every label, or -1 to reverse them.", self._field)
        step = wanted.step or 1
        first, last = (wanted.start, wanted.stop) if step > 0 else (wanted.stop, wanted.start)
        found = self._positions[self._from_to(first, last)][::step]
        if not found.size:
            remedy = "Give 'start' and 'stop' within it, in the order that the step meets them."
            raise self._nothing(brief(wanted.model_dump(exclude_none=True), 200), remedy)
        return np.asarray(found)

    def _from_to(self, first: Label | None, last: Label | None) -> Array:
        values = self._values
        rises = (values[1:] >= values[:-1]).all()
        falls = (values[1:] <= values[:-1]).all()
        ends = [None if end is None else self._span(end) for end in (first, last)]
        if self._is_longitude and ends[0] and ends[1] and values.size:
            west, east = ends[0][0], ends[1][0]
            least, most = values.min(), values.max()
            is_within = least <= west <= east <= most or (west <= least and most <= east)
            keeps_its_meaning = (rises and is_within) or (falls and not rises and west >= east)
            if math.isfinite(west - east) and not keeps_its_meaning:
                return self._eastward(float(str(first)), float(str(last)))
        if not (rises or falls or self._times):
            start, stop = (None if end is None else self._only_place(end[0]) for end in ends)
            return np.arange(len(values))[start : None if stop is None else stop + 1]
        low, high = reversed(ends) if falls and not rises else ends
        is_inside = np.ones(len(values), bool)
        if low:
            is_inside &= values >= low[0]
        if high:
            is_inside &= values <= high[1]
        return np.flatnonzero(is_inside)

    def _eastward(self, west: float, east: float) -> Array:
        found = eastward(self._values, west, east)
        is_everything = east - west >= TURN or (west <= east and len(found) == len(self._values))
        if not is_everything and leaves_the_grid(self._values, found):
            raise invalid(
                f"Going east from {west:g} to {east:g} takes both edges of {self._name}, which runs "
                f"{extent(self._coordinate)} and does not go round the Earth. "
                "Give the western end as 'start'.",
                self._field,
            )
        return found

    def _only_place(self, key: Any) -> int:
        places = np.flatnonzero(self._values == key)
        if len(places) != 1:
            raise invalid(
                f"The labels of {self._name} are not in order, so a range must start and stop at labels that "
                f"occur once, and {brief(key)} does not. Give a list, or use 'where'.",
                self._field,
            )
        return int(places[0])

    def _closest(self, keys: Array) -> tuple[Array, Array]:
        """Each key's nearest label, and how far off it is. The greater label wins a tie, as in xarray."""
        values = self._values
        if self._is_longitude:
            values, keys = values.astype(F64) % TURN, keys.astype(F64) % TURN
        distinct, firsts = np.unique(values, return_index=True)
        above = np.searchsorted(distinct, keys)
        sides = np.stack([above, above - 1]) % len(distinct)
        neighbours = distinct[sides].astype(object if values.dtype.kind in "iu" else F64)
        distances = abs(neighbours - keys.astype(neighbours.dtype))
        if self._is_longitude:
            distances = np.minimum(distances, TURN - distances)
        is_below = distances[1] < distances[0]
        return firsts[np.where(is_below, sides[1], sides[0])], distances.min(axis=0)

    def _tolerance(self, tolerance: float | str) -> float:
        if self._times is not None:
            return self._duration(tolerance) / self._tick
        if not isinstance(tolerance, str):
            return tolerance
        unit = to_times(np.ones(1, I64), self._coordinate.attrs)
        if unit is None:
            raise self._wrong_kind(tolerance, "a number")
        return self._duration(tolerance) / int(unit.in_nanos()[0])

    def _is_exact(self, high: Any, low: Any) -> bool:
        """As in xarray, where a date in a model's calendar always keeps the dimension."""
        if self._times is None or self._times.calendar is None:
            return True
        lengths = (unit // self._tick for unit in (DAY, HOUR, MINUTE, SECOND, 10**6, 1000, self._tick))
        precision = next(length for length in lengths if not (self._values % length).any())
        return self._times.calendar in GREGORIAN and bool(high - low < precision)

    def _keys(self, labels: Sequence[Label]) -> Array:
        return np.array([self._span(label)[0] for label in labels])

    def _span(self, label: Label) -> tuple[Any, Any]:
        """The least and greatest values that the label stands for."""
        if self._times is None:
            key = self._in_own_type(label)
            return key, key
        if self._times.calendar is None:
            start = self._duration(label)
            stop = start + 1
        else:
            start, stop = self._period(label, self._times.calendar)
        low, high = -(-start // self._tick), (stop - 1) // self._tick
        return min(max(low, NAT + 1), -NAT - 1), min(max(high, NAT + 1), -NAT - 1)

    def _in_own_type(self, label: Label) -> Any:
        """So that 0.1 finds the float32 nearest to it."""
        dtype = self._values.dtype
        if dtype.kind not in "biuf":
            if dtype.kind != "U" or not isinstance(label, str):
                raise self._wrong_kind(label, "text" if dtype.kind == "U" else "positions")
            return label
        if label in ("Infinity", "-Infinity"):
            return float(label)
        if isinstance(label, str):
            raise self._wrong_kind(label, "a number")
        with np.errstate(over="ignore"):
            return float(dtype.type(label)) if dtype.kind == "f" else label

    def _duration(self, label: Label) -> int:
        length = parse_duration(label) if isinstance(label, str) else None
        if length is None:
            raise self._wrong_kind(label, "text for a duration in weeks or less, such as '48h' or 'P2DT6H'")
        return length

    def _period(self, label: Label, calendar: str) -> tuple[int, int]:
        if not isinstance(label, str):
            raise self._wrong_kind(label, "text")
        period = parse_date(label, calendar) if _YEAR_FIRST.match(label) else None
        if period is None:
            raise invalid(
                f"{brief(label)} is not a date of the {calendar} calendar that starts with its year. "
                f"Write it as YYYY-MM-DD; {self._name} runs {extent(self._coordinate)}.",
                self._field,
            )
        return period

    def _wrong_kind(self, label: Label, kind: str) -> TreefoldError:
        return invalid(
            f"{self._name} runs {extent(self._coordinate)}, so give {kind}, not {brief(label)}. "
            "To select by position use 'isel'.",
            self._field,
        )

    def _absent(self, label: Label, how_near: str = "") -> TreefoldError:
        remedy = "Give one of its labels, a range, or 'nearest'."
        if self._times is None and self._values.dtype.kind in "iuf" and self._values.size:
            [nearest], _ = self._closest(self._keys([label]))
            remedy = f"The nearest label is {self._values[nearest]!s}."
        return self._nothing(brief(label) + how_near, remedy)

    def _nothing(self, asked: str, remedy: str) -> TreefoldError:
        return invalid(
            f"{asked} selects nothing from {self._name}, which runs {extent(self._coordinate)}. {remedy}",
            self._field,
        )
