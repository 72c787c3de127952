"""From labels to positions, by xarray's indexes."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from xarray.indexes import PandasIndex

from treefold_engine.dtypes import F16, F32, Array
from treefold_engine.errors import brief, invalid, too_large
from treefold_engine.job.model import Label, LabelRange
from treefold_workers.binding.agreement import extent
from treefold_workers.binding.labelled import LabelledArray
from treefold_workers.data.sources.dates import as_dates
from treefold_workers.data.sources.labels import read_labels

MOST_LABELS = 2**26
"""An index holds its labels in memory."""

_YEAR_FIRST = re.compile(r"\s*[+-]?\d{4}")
"""pandas would take 03/02/2001 for the second of March, and say nothing."""
_DURATION_UNITS = ("days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds")


def by_label(wanted: Label | LabelRange, coordinate: LabelledArray, field: str) -> range | int:
    name = brief(coordinate.name)
    if coordinate.shape[0] > MOST_LABELS:
        raise too_large(
            f"{name} has {coordinate.shape[0]:,} labels; the limit is {MOST_LABELS:,}. Use 'isel'.", field
        )
    given = (wanted.start, wanted.stop) if isinstance(wanted, LabelRange) else (wanted,)
    labels = _labels(coordinate, as_text=any(isinstance(label, str) for label in given))
    if isinstance(wanted, LabelRange):
        if wanted.step == 0:
            raise invalid("A step cannot be 0. Use 1 for every label, or -1 to reverse them.", field)
        start, stop = (
            None if end is None else _comparable(end, labels, coordinate, field)
            for end in (wanted.start, wanted.stop)
        )
        query: Any = slice(start, stop, wanted.step)
        asked = brief(wanted.model_dump(exclude_none=True), 200)
        remedy = "Give 'start' and 'stop' within it, in the order that the step meets them."
    else:
        query = _comparable(wanted, labels, coordinate, field)
        asked = brief(wanted)
        remedy = _nearest(query, labels)

    try:
        variable = xr.Variable("label", labels.astype(F32) if labels.dtype == F16 else labels)
        index = PandasIndex.from_variables({"label": variable}, options={})
        found = index.sel({"label": query}).dim_indexers["label"]
    except (LookupError, ValueError, TypeError, OverflowError, AttributeError) as error:
        if isinstance(wanted, LabelRange) or not isinstance(error, KeyError):
            remedy = f"The labels must be in order, and the selection of their kind ({brief(error, 200)})."
        found = slice(0)
    positions = range(len(labels))[found] if isinstance(found, slice) else _evenly_spaced(found, name, field)
    if isinstance(positions, range) and not positions:
        raise invalid(
            f"{asked} selects nothing from {name}, which runs {extent(coordinate)}. {remedy}", field
        )
    return positions


def _labels(coordinate: LabelledArray, as_text: bool) -> Array:
    """A lead time in hours answers both to 6 and to "6h"."""
    stored, units = read_labels(coordinate.source), str(coordinate.attrs.get("units"))
    if as_text and units in _DURATION_UNITS and stored.dtype.kind in "iuf":
        with suppress(ValueError, OverflowError):
            coder = xr.coders.CFTimedeltaCoder(decode_via_units=True)
            return np.asarray(coder.decode(xr.Variable("label", stored, {"units": units})))
    return as_dates(stored, coordinate.attrs)


def _comparable(label: Label, labels: Array, coordinate: LabelledArray, field: str) -> Any:
    """The label in the coordinate's own type, so that 0.1 finds the float32 nearest to it."""
    is_numeric = labels.dtype.kind in "biuf"
    if is_numeric and label in ("Infinity", "-Infinity"):
        label = float(label)
    if is_numeric == isinstance(label, str):
        raise invalid(
            f"{brief(coordinate.name)} runs {extent(coordinate)}, so give "
            f"{'a number' if is_numeric else 'text'}, not {brief(label)}. To select by position use 'isel'.",
            field,
        )
    if labels.dtype.kind in "MO" and not _YEAR_FIRST.match(str(label)):
        raise invalid(
            f"{brief(label)} is not a date that starts with its year. Write it as YYYY-MM-DD; "
            f"{brief(coordinate.name)} runs {extent(coordinate)}.",
            field,
        )
    if labels.dtype.kind != "f":
        return label
    with np.errstate(over="ignore"):
        return float(labels.dtype.type(label))


def _nearest(label: Any, labels: Array) -> str:
    if labels.dtype.kind not in "iuf" or np.isnan(labels).all():
        return "Give one of its labels, or a range."
    return f"The nearest label is {labels[np.nanargmin(abs(labels - float(label)))]!s}."


def _evenly_spaced(found: Any, name: str, field: str) -> range | int:
    positions = np.asarray(found)
    if positions.ndim == 0:
        return int(positions)
    if positions.dtype.kind == "b":
        positions = np.flatnonzero(positions)
    if not positions.size:
        return range(0)
    step = int(positions[1] - positions[0]) if positions.size > 1 else 1
    spaced = range(int(positions[0]), int(positions[-1]) + step, step)
    if not np.array_equal(positions, spaced):
        raise invalid(f"{name} is out of order, so the selected labels are scattered. Use 'where'.", field)
    return spaced
