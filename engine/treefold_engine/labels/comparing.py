"""Whether labels are the same: dates as instants, durations by length, and a grid in any precision."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from treefold_engine import units
from treefold_engine.dtypes import F32, F64, Array
from treefold_engine.labels.calendars import canonical, count_alike
from treefold_engine.labels.dates import NAT, Times, is_cf_time, to_times


class LabelValues(NamedTuple):
    """Labels as `read_labels` gives them, with the attributes that say what they mean."""

    values: Array
    attrs: Mapping[str, Any]

    @property
    def scale(self) -> tuple[str, str]:
        return str(self.attrs.get("units", "")), canonical(self.attrs.get("calendar"))

    @property
    def are_dates(self) -> bool:
        return self.values.dtype.kind == "M" or is_cf_time(self.attrs)


def same_labels(first: LabelValues, second: LabelValues) -> bool:
    """For arrays of any rank. Missing labels are the same as each other."""
    if first.values.shape != second.values.shape:
        return False
    if first.scale == second.scale and _equal(first.values, second.values):
        return True
    pair = comparable(first, second)
    if pair is None:
        return False
    ours, theirs = pair
    if _equal(ours, theirs):
        return True
    if ours.dtype.kind == "m":
        return _within_rounding(ours, theirs, first.values.dtype, second.values.dtype)
    return not first.are_dates and _one_grid(ours, theirs)


def in_other_units(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Such as km and m. Axes are often given no units, or ones that only people can read, and those pass."""
    ours, theirs = str(first.get("units", "")), str(second.get("units", ""))
    return bool(ours and theirs) and units.conversion(ours, theirs) not in (None, (1, 0))


def comparable(first: LabelValues, second: LabelValues) -> tuple[Array, Array] | None:
    """Both in a form that NumPy can compare, times as timedelta64. None if they are of different kinds."""
    kinds = {first.values.dtype.kind, second.values.dtype.kind}
    if "U" in kinds:
        return (first.values, second.values) if kinds == {"U"} else None
    needs_times = first.are_dates or second.are_dates or "m" in kinds
    if not needs_times and first.scale == second.scale:
        return first.values, second.values
    ours, theirs = to_times(*first), to_times(*second)
    if ours is not None and theirs is not None:
        return _in_one_unit(ours, theirs) if count_alike(ours.calendar, theirs.calendar) else None
    if in_other_units(first.attrs, second.attrs):
        return None
    is_undecoded = first.scale == second.scale and not kinds & {"m", "M"}  # Such as "months since".
    return (first.values, second.values) if is_undecoded or not needs_times else None


def _in_one_unit(ours: Times, theirs: Times) -> tuple[Array, Array]:
    if ours.nanos is None and theirs.nanos is None:
        return ours.micros.view("m8[us]"), theirs.micros.view("m8[us]")
    return ours.in_nanos().view("m8[ns]"), theirs.in_nanos().view("m8[ns]")


def _equal(ours: Array, theirs: Array) -> bool:
    if ours.dtype.kind != theirs.dtype.kind and {ours.dtype.kind, theirs.dtype.kind} & set("UmM"):
        return False
    return bool(((ours == theirs) | ((ours != ours) & (theirs != theirs))).all())


def _within_rounding(ours: Array, theirs: Array, *stored: np.dtype[Any]) -> bool:
    """Days since the year 1 in float64 are ten microseconds apart."""
    if F64 not in stored or not np.array_equal(ours.view("i8") == NAT, theirs.view("i8") == NAT):
        return False
    present = ~np.isnat(ours)
    gaps = abs(np.diff(ours[present]))
    sliver = np.append(gaps[gaps > np.timedelta64(0, "us")] / 100, np.timedelta64(20, "us")).min()
    return bool((abs(ours[present] - theirs[present]) <= sliver).all())


def _one_grid(ours: Array, theirs: Array) -> bool:
    """One grid may be stored in two precisions. That moves no label by more than a sliver of a step."""
    if not {ours.dtype.kind, theirs.dtype.kind} <= set("fiu"):
        return False
    with np.errstate(all="ignore"):
        if F32 in (ours.dtype, theirs.dtype) and _equal(ours.astype(F32), theirs.astype(F32)):
            return True
        ours, theirs = ours.astype(F64), theirs.astype(F64)
        present = np.isfinite(ours)
        are_whole = _equal(np.rint(ours), ours) and _equal(np.rint(theirs), theirs)
        if are_whole or not _equal(ours[~present], theirs[~present]):
            return False
        rounding = 4 * float(np.finfo(F32).eps) * abs(ours[present]).max()
        gaps = (abs(np.diff(ours, axis=axis)) for axis in range(ours.ndim))
        steps = [gap[gap > 0].min() for gap in gaps if (gap > 0).any()]
        sliver = 0.01 * max(steps, default=np.inf)
        return bool((abs(ours - theirs)[present] <= min(rounding, sliver)).all())
