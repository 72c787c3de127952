"""Selecting by label. xarray finds the positions, so its rules hold and a mistake shows at once."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from treefold._lazy import elementwise
from treefold._lazy.combining import aligned, frame_of
from treefold._lazy.errors import Mistake, NotFound, OutOfRange, Unsupported, not_computed
from treefold._lazy.nodes import literal, method
from treefold._lazy.positions import Positions, relabelled, take, take_as_written, without
from treefold._lazy.value import Value, along_itself, constant, is_same, within
from treefold._receiving.arrays import Array
from treefold_engine.errors import brief

_ISO_DATE = re.compile(r"\d{4}(-\d\d(-\d\d(T\d\d:\d\d:\d\d)?)?)?")


def isel(value: Value, dim: str, indexer: Any) -> Value:
    if dim not in value.sizes:
        return value
    if isinstance(indexer, Value):
        if indexer.known is None:
            return _at_lazy_positions(value, dim, indexer)
        if indexer.dims not in ((), (dim,)):
            return _gathered(value, dim, indexer, _positions(value, dim, indexer.known.ravel()), None)
        indexer = indexer.known
    positions = _positions(value, dim, indexer)
    if isinstance(indexer, slice):
        return take_as_written(value, dim, indexer)
    if isinstance(positions, int):
        return take_as_written(value, dim, int(indexer))
    return take(value, dim, positions)


def _at_lazy_positions(value: Value, dim: str, places: Value) -> Value:
    """By labels that count from 0, so that `argmax`'s -1 for "none" is refused, and never takes the last."""
    if places.dtype.kind not in "iu":
        raise Unsupported(f"Positions are whole numbers, not {places.dtype}. To select by a mask use .where.")
    numbered = relabelled(value, dim, constant(np.arange(value.sizes[dim]), [dim]))
    found = without(lookup(numbered, dim, places), [] if dim in places.sizes else [dim])
    if value.labels(dim) is None or dim in places.sizes:
        return found
    table = replace(value.coords[dim], node=None, coords={dim: numbered.coords[dim]})
    return replace(found, coords={**found.coords, dim: lookup(table, dim, places).as_coordinate()})


def _positions(value: Value, dim: str, indexer: Any) -> Positions:
    length = value.sizes[dim]
    try:
        if isinstance(indexer, slice):
            return range(length)[indexer]
        chosen = np.asarray(indexer)
        found = np.arange(length)[chosen if chosen.size else chosen.astype(int)]
    except (IndexError, TypeError, ValueError) as error:
        detail = f"{brief(indexer)} is no position along {dim!r}, of length {length}: {error}."
        raise OutOfRange(f"{detail} To select by label use .sel.") from None
    if found.ndim > 1:
        raise Mistake(f"The positions along {dim!r} have {found.ndim} axes. Name them, with a DataArray.")
    return found if found.ndim else int(found)


def sel(value: Value, dim: str, indexer: Any, how: str | None = None, tolerance: Any = None) -> Value:
    """`dim` may also be a coordinate that lies along one dimension."""
    name, labels = dim, value.coords.get(dim)
    if labels is not None and len(labels.dims) == 1:
        (dim,) = labels.dims
    if dim not in value.sizes:
        return value
    if labels is None:
        return isel(value, dim, indexer)
    if labels.known is None:
        raise not_computed(f"Selecting among {labels.size:,} labels")
    if isinstance(indexer, Value):
        if indexer.known is None and how is None and name == dim:
            return lookup(value, dim, indexer)
        if indexer.known is None:
            raise not_computed("Selecting by 'method' or by an auxiliary coordinate")
        if indexer.dims not in ((), (dim,)):
            positions = _found(labels, name, indexer.known.ravel(), how, tolerance)
            return _gathered(value, dim, indexer, positions, indexer if how is None and name == dim else None)
        indexer = indexer.known
    positions = _found(labels, name, indexer, how, tolerance)
    text = _dates_text(indexer, value.index(dim), positions) if name == dim and how is None else None
    if text is None:
        return take(value, dim, positions)
    return take(value, dim, positions, lambda node: method(node, "sel", dim, text))


def _dates_text(indexer: Any, index: Any, positions: Positions) -> str | None:
    """A date or a range of them stays in the job as dates, which still hold when the data grows."""
    is_dates = index.dtype.kind == "M" or hasattr(index, "calendar")
    if not (is_dates and index.is_monotonic_increasing and np.size(positions)):
        return None
    if isinstance(positions, int):
        label = _iso(index[positions])
        return label and literal(label)
    period = slice(indexer, indexer) if isinstance(indexer, str) else indexer
    if not isinstance(period, slice) or period.step is not None:
        return None
    ends = [period.start, period.stop]
    texts = [_iso(end) for end in ends]
    if any(end is not None and text is None for end, text in zip(ends, texts, strict=True)):
        return None
    return f"slice({', '.join(map(literal, texts))})"


def _iso(date: Any) -> str | None:
    """None for one that the service might read in another way than xarray does."""
    if isinstance(date, np.datetime64):
        date = pd.Timestamp(date)
    if hasattr(date, "microsecond"):
        date = date.isoformat()
    return date if isinstance(date, str) and _ISO_DATE.fullmatch(date) else None


def _found(labels: Value, name: str, indexer: Any, how: str | None, tolerance: Any) -> Positions:
    assert labels.known is not None
    table = xr.DataArray(np.arange(labels.size), {"at": labels.known}, ["at"])
    try:
        found = table.sel(at=indexer, method=how, tolerance=tolerance).values
    except (LookupError, TypeError, ValueError, NotImplementedError) as error:
        raise _absent(table, name, indexer, error) from None
    return found if found.ndim else int(found)


def _absent(table: xr.DataArray, name: str, indexer: Any, error: Exception) -> Exception:
    index = table.indexes["at"]
    extent = f"runs from {index[0]} to {index[-1]}" if len(index) else "is empty"
    if not isinstance(error, KeyError):
        return Mistake(f"Cannot select {brief(indexer)} from {name!r}, which {extent}: {error}")
    try:
        nearest = table.sel(at=indexer, method="nearest")["at"].values
        remedy = f"The nearest is {', '.join(map(str, nearest.flat[:5]))}."
    except (LookupError, TypeError, ValueError, NotImplementedError):
        remedy = "Give its labels, or a slice."
    return NotFound(f"{brief(indexer)} is not among the labels of {name!r}, which {extent}. {remedy}")


def _gathered(value: Value, dim: str, indexer: Value, positions: Positions, key: Value | None) -> Value:
    """At positions that lie along other dimensions. `key` holds their labels, if it is at hand."""
    places = np.reshape(positions, indexer.shape)
    had_labels = dim in value.coords
    if not had_labels:
        value = relabelled(value, dim, value.coordinate(dim))
    labels = value.coords[dim].known
    assert labels is not None
    if key is None or key.dtype != labels.dtype:
        key = replace(constant(labels[places], indexer.dims), coords=indexer.coords)
    found = lookup(value, dim, key, places)
    return found if had_labels else without(found, [dim])


def lookup(table: Value, dim: str, key: Value, places: Array | None = None) -> Value:
    """The key's dimensions replace `dim`. `places` are the positions of its labels, if none is missing."""
    if key.can_be_missing and places is None:
        table = elementwise.with_gaps(table)
    rest = Value(None, {name: n for name, n in table.sizes.items() if name != dim}, table.dtype)
    rest = replace(rest, coords=within(without(table, [dim]).coords, rest.dims))
    if [each.sizes for each in aligned([rest, key])] != [rest.sizes, key.sizes]:
        raise Mistake(
            f"The labels that select along {dim!r} have other coordinates than the array. Align them."
        )
    coords = dict(frame_of([rest, key]).coords)
    for name, labels in without(table, [dim]).coords.items():
        if dim in labels.sizes and (labels.node is not None or places is not None):
            coords[name] = _looked_up(labels, dim, key, places)
    if dim not in key.sizes:
        coords[dim] = key.as_coordinate()
    return replace(_looked_up(table, dim, key, places), coords=coords)


def _looked_up(table: Value, dim: str, key: Value, places: Array | None) -> Value:
    sizes: dict[str, int] = {}
    for name, size in table.sizes.items():
        sizes |= key.sizes if name == dim else {name: size}
    if table.known is not None and places is not None:
        chosen = table.variable.isel({dim: xr.Variable(key.dims, places)}).transpose(*sizes)
        return replace(table, node=None, sizes=sizes, known=chosen.values)
    return replace(table, node=method(table.spelled(), "sel", dim, key.spelled()), sizes=sizes, known=None)


def cut_to_shared(frames: Sequence[Value]) -> Callable[[Value], Value]:
    """What cuts a variable to the labels that the frames share, whichever of them it lies in."""
    shared = frame_of(aligned(frames))
    return lambda value: reindexed(value, shared)


def reindexed(value: Value, frame: Value) -> Value:
    """With the labels of `frame`, and missing where it lacks one."""
    for dim in value.dims:
        if (
            value.labels(dim) is None
            or frame.labels(dim) is None
            or is_same(value.coords[dim], frame.coords[dim])
        ):
            continue
        positions = value.index(dim).get_indexer(frame.index(dim))
        if (positions < 0).all():
            raise Mistake(f"The operands share no label of {dim!r}. Use assign_coords.")
        value = take(value, dim, positions.clip(0))
        if (positions < 0).any():
            labelled = along_itself(dim, frame.coords[dim])
            is_there = replace(constant(positions >= 0, [dim]), coords=labelled.coords)
            value = elementwise.masked(relabelled(value, dim, frame.coords[dim]), is_there)
    return value
