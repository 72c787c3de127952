"""Whether two arrays have the same labels along a dimension."""

from enum import Enum, auto

import numpy as np

from treefold_engine.dtypes import F32, F64, Array
from treefold_workers.binding.derived import MOST_IN_MEMORY
from treefold_workers.binding.labelled import LabelledArray
from treefold_workers.data.sources import Source, select
from treefold_workers.data.sources.boxes import slabs
from treefold_workers.data.sources.dates import as_dates, iso_text
from treefold_workers.data.sources.labels import read_labels


class Agreement(Enum):
    SAME = auto()
    REVERSED = auto()
    DIFFERENT = auto()


def compare_labels(first: LabelledArray, second: LabelledArray) -> Agreement:
    """Both are one-dimensional and of one length."""
    if _all_match(first, second, second.source):
        return Agreement.SAME
    backwards = select(second.source, (range(second.shape[0])[::-1],))
    return Agreement.REVERSED if _all_match(first, second, backwards) else Agreement.DIFFERENT


def _all_match(first: LabelledArray, second: LabelledArray, ordered: Source) -> bool:
    same_units = all(first.attrs.get(key) == second.attrs.get(key) for key in ("units", "calendar"))
    for box in slabs(first.shape, MOST_IN_MEMORY):
        ours, theirs = read_labels(first.source, box), read_labels(ordered, box)
        if not same_units:
            ours, theirs = as_dates(ours, first.attrs), as_dates(theirs, second.attrs)
        if not _match(ours, theirs):
            return False
    return True


def _match(ours: Array, theirs: Array) -> bool:
    try:
        if ((ours == theirs) | ((ours != ours) & (theirs != theirs))).all():
            return True
    except TypeError:  # Dates of two calendars.
        return False
    if not {ours.dtype.kind, theirs.dtype.kind} <= {"f", "i", "u"}:
        return False
    # One grid may be stored in two precisions. That moves no label by more than a sliver of a step.
    ours, theirs = ours.astype(F64), theirs.astype(F64)
    rounding = 4 * float(np.finfo(F32).eps) * abs(ours).max()
    sliver = 0.01 * abs(np.diff(ours)).min(initial=np.inf)
    return bool((abs(ours - theirs) <= min(rounding, sliver)).all())


def extent(coordinate: LabelledArray) -> str:
    """Its first and last labels, as in "from 90.0 to -90.0"."""
    [length] = coordinate.shape
    if not length:
        return "over no labels"
    labels = [read_labels(coordinate.source, (range(end, end + 1),)) for end in (0, length - 1)]
    ends = as_dates(np.concatenate(labels), coordinate.attrs)
    first, last = iso_text(ends) if ends.dtype.kind in "MO" else ends
    return f"from {str(first)[:80]} to {str(last)[:80]}"
