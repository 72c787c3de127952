"""The intervals that a time coordinate's stamps stand for, by its `bounds`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from treefold_engine.dtypes import Array, DType
from treefold_engine.errors import TreefoldError
from treefold_engine.labels.dates import NAT, Times, to_times
from treefold_engine.labels.reading import read_labels
from treefold_engine.labels.variable import Variable

MIDPOINT = "_midpoint"
"""After the name of a time coordinate that has bounds, it names the middles of those."""
MOST_BOUNDED = 2**20
"""A dimension with more labels has no bounds, since those travel with the job."""


def bounds_of(labels: Variable) -> Variable | None:
    """The two ends of each label's cell, if all files give them alike."""
    name = labels.attrs.get("bounds", labels.attrs.get("climatology"))
    with suppress(TreefoldError):
        bounds = labels.find(name) if isinstance(name, str) and labels.same_units else None
        if bounds and bounds.shape == (*labels.shape, 2) and bounds.same_units:
            return bounds if bounds.source.info.dtype.kind in "iufmM" else None
    return None


def intervals(time: Variable) -> tuple[Times, Array, Array] | None:
    """The stamps, and each interval's start and end in microseconds. None if any file lacks them."""
    found = []
    for part in [time] if bounds_of(time) else time.in_each_file():
        bounds = bounds_of(part)
        if bounds is None:
            return None
        stamps = to_times(read_labels(part.source), part.attrs)
        # CF lets bounds inherit their units.
        ends = to_times(read_labels(bounds.source), part.attrs | bounds.attrs)
        if stamps is None or ends is None or stamps.calendar is None or ends.calendar is None:
            return None
        found.append(np.stack([stamps.micros, ends.micros.min(-1), ends.micros.max(-1)]).reshape(3, -1))
        calendar = stamps.calendar
    micros, starts, stops = np.concatenate(found, axis=1).reshape(3, *time.shape)
    return Times(micros, calendar), starts, stops


def midpoints(time: Variable) -> Times | None:
    found = intervals(time) if len(time.shape) < 2 else None
    if found is None:
        return None
    stamps, starts, stops = found
    return Times(np.where(starts == NAT, NAT, starts // 2 + stops // 2), stamps.calendar)


def read_bounds(labels: Variable, attrs: Mapping[str, Any], dtype: DType) -> Array | None:
    """The two ends of each label's cell, in the units and dtype that the labels are read in."""
    if len(labels.shape) > 1:
        return None
    found, units = bounds_of(labels), attrs.get("units")
    if found and found.attrs.get("units", units) == units:
        return read_labels(found.source)
    dated = intervals(labels)
    if dated is None:
        return None
    micros = np.stack(dated[1:], axis=-1)
    if dtype.kind == "M":
        return micros.view("M8[us]").astype(np.promote_types(dtype, "M8[s]"))
    scale = to_times(np.arange(2), attrs)
    if scale is None or not np.diff(scale.micros).all():
        return None
    return np.where(micros == NAT, np.nan, (micros - scale.micros[0]) / np.diff(scale.micros))


def by_their_periods(stamps: Times, bounds: Times) -> Times | None:
    """The dates, with each that lies at the end of its bounds moved to their middle. None if none does."""
    starts, stops = bounds.micros.min(-1), bounds.micros.max(-1)
    is_at_the_end = (stamps.micros >= stops) & (starts < stops) & (starts != NAT)
    if not is_at_the_end.any():
        return None
    return Times(np.where(is_at_the_end, starts // 2 + stops // 2, stamps.micros), stamps.calendar)


def between(edges: Array) -> Array | None:
    """The bounds of cells that meet at `edges`."""
    return np.stack([edges[:-1], edges[1:]], axis=1) if len(edges) - 1 <= MOST_BOUNDED else None
