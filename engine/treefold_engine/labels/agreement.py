"""Whether two arrays have the same labels."""

from enum import Enum, auto

import numpy as np

from treefold_engine.arrays.boxes import slabs
from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import select
from treefold_engine.labels.comparing import LabelValues, same_labels
from treefold_engine.labels.dates import as_dates, iso_text, to_times
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.labels.reading import read_labels
from treefold_engine.logical.nodes import MOST_IN_TABLE


class Agreement(Enum):
    SAME = auto()
    REVERSED = auto()
    DIFFERENT = auto()


def compare_labels(first: LabelledArray, second: LabelledArray) -> Agreement:
    """For arrays of any rank, with their axes in one order. Only one of rank 1 can be reversed."""
    if first.shape != second.shape:
        return Agreement.DIFFERENT
    if _all_match(first, second, second.source):
        return Agreement.SAME
    if len(second.shape) != 1:
        return Agreement.DIFFERENT
    backwards = select(second.source, (range(second.shape[0])[::-1],))
    return Agreement.REVERSED if _all_match(first, second, backwards) else Agreement.DIFFERENT


def _all_match(first: LabelledArray, second: LabelledArray, ordered: Source) -> bool:
    for box in slabs(first.shape, MOST_IN_TABLE):
        ours = LabelValues(read_labels(first.source, box), first.attrs)
        theirs = LabelValues(read_labels(ordered, box), second.attrs)
        if not same_labels(ours, theirs):
            return False
    return True


def extent(coordinate: LabelledArray) -> str:
    """Its first and last labels, as in "from 90.0 to -90.0"."""
    if 0 in coordinate.shape:
        return "over no labels"
    corners = [(range(1),) * len(coordinate.shape), tuple(range(n - 1, n) for n in coordinate.shape)]
    labels = np.concatenate([read_labels(coordinate.source, corner).ravel() for corner in corners])
    ends = as_dates(labels, coordinate.attrs)
    first, last = iso_text(ends) if ends.dtype.kind in "MO" else ends
    is_duration = ends.dtype.kind in "iuf" and to_times(ends, coordinate.attrs) is not None
    return f"from {str(first)[:80]} to {str(last)[:80]}" + (
        f" {coordinate.attrs['units']}" if is_duration else ""
    )
