"""Whether two arrays have the same labels along a dimension."""

from enum import Enum, auto

import numpy as np

from treefold_engine.dtypes import F32, F64, Array
from treefold_workers.binding.opening import LabelledArray
from treefold_workers.results.coordinates import read_labels
from treefold_workers.results.dates import as_dates, iso_text


class Agreement(Enum):
    SAME = auto()
    REVERSED = auto()
    DIFFERENT = auto()


def compare_labels(first: LabelledArray, second: LabelledArray) -> Agreement:
    ours, theirs = read_labels(first.source), read_labels(second.source)
    if any(first.attrs.get(key) != second.attrs.get(key) for key in ("units", "calendar")):
        ours, theirs = as_dates(ours, first.attrs), as_dates(theirs, second.attrs)
    if _match(ours, theirs):
        return Agreement.SAME
    return Agreement.REVERSED if ours.ndim == 1 and _match(ours, theirs[::-1]) else Agreement.DIFFERENT


def _match(ours: Array, theirs: Array) -> bool:
    if ours.shape != theirs.shape:
        return False
    try:
        if ((ours == theirs) | ((ours != ours) & (theirs != theirs))).all():
            return True
    except TypeError:  # Dates of two calendars.
        return False
    if not {ours.dtype.kind, theirs.dtype.kind} <= {"f", "i", "u"}:
        return False
    # One grid may be stored in two precisions. That moves no label by more than a sliver of a step.
    ours, theirs = ours.astype(F64).ravel(), theirs.astype(F64).ravel()
    rounding = 4 * float(np.finfo(F32).eps) * abs(ours).max()
    sliver = 0.01 * abs(np.diff(ours)).min(initial=np.inf)
    return bool((abs(ours - theirs) <= min(rounding, sliver)).all())


def extent(coordinate: LabelledArray) -> str:
    """Its first and last labels, as in "from 90.0 to -90.0"."""
    labels = as_dates(read_labels(coordinate.source).ravel(), coordinate.attrs)
    if not labels.size:
        return "over no labels"
    ends = labels[[0, -1]]
    first, last = iso_text(ends) if ends.dtype.kind in "MO" else ends
    return f"from {str(first)[:80]} to {str(last)[:80]}"
