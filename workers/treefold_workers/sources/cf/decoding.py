"""From a stored array, its attributes and the source's own fields to a source."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from treefold_engine.dtypes import BF16, DType, kind, native
from treefold_engine.inputs import Decoding
from treefold_engine.job.sources import Overrides
from treefold_engine.labels.cf_attributes import Role, holds_booleans, numbers_in, says
from treefold_workers.formats.container import StoredArray
from treefold_workers.sources.cf.markers import find_markers, given_markers
from treefold_workers.sources.cf.packing import Packing, converted, find_packing, packing_as_written
from treefold_workers.sources.cf.valid_range import ValidRange, find_valid_range
from treefold_workers.sources.stored import ArraySource
from treefold_workers.sources.suspects import Every


def source_for(
    array: StoredArray, decode: bool, given: Overrides, role: Role, warnings: list[str]
) -> ArraySource:
    layout = array.layout()
    stored = native(layout.dtype)
    if not decode:
        attrs = {name: value for name, value in array.attrs.items() if name == "treefold_dtype"}
        array = replace(array, attrs=attrs, default_fill=None, fill=None)
    seen = _seen(array, stored)
    seen_as = None if seen == stored else seen
    if kind(seen) not in "iufc":
        unfit = [_holds_no_numbers(array, field) for field in given.fields if getattr(given, field) != []]
        return ArraySource(layout, Decoding(seen), seen_as, skipna=array.is_netcdf, suspects=tuple(unfit))

    packing = find_packing(array, seen, given, role)
    written = (
        packing if (given.scale, given.offset) == (None, None) else packing_as_written(array, seen, given)
    )
    markers = find_markers(array, stored, seen, written, role, warnings if given.missing is None else [])
    valid = find_valid_range(array, stored, seen, written, role, markers.values)
    declared = markers.declared or valid.declared
    skipna = declared or array.is_netcdf or bool(given.missing)
    if given.missing is not None:
        markers, valid = given_markers(array, layout, stored, seen, given.missing), ValidRange()
        declared = markers.declared
    if holds_booleans(array.attrs, seen) and packing == Packing(seen):
        packing = Packing(np.dtype(bool))
    packing = converted(packing, array, given.units)
    decoding = Decoding(packing.dtype, markers.values, *valid.span, packing.scale, packing.offset)
    suspects = (*packing.suspects, *markers.suspects, *valid.suspects)
    return ArraySource(layout, decoding, seen_as, declared, skipna, suspects)


def _holds_no_numbers(array: StoredArray, field: str) -> Every:
    return Every(
        f"The source's `{field}` cannot apply to {array.title}, which holds {array.dtype.name}. "
        "Give it as a map from a variable's name to its value."
    )


def _seen(array: StoredArray, stored: DType) -> DType:
    """What the stored bits mean."""
    attrs = array.attrs
    if stored.name == "uint16" and says(attrs, "treefold_dtype", "bfloat16"):
        return BF16
    if stored.kind == "i" and (says(attrs, "_Unsigned", "true") or _has_unsigned_range(array)):
        return np.dtype(f"u{stored.itemsize}")
    if stored.kind == "u" and says(attrs, "_Unsigned", "false"):
        return np.dtype(f"i{stored.itemsize}")
    return stored


def _has_unsigned_range(array: StoredArray) -> bool:
    """NetCDF 3's older way to say that bytes are unsigned: a valid range in a wider integer type."""
    if not array.is_netcdf or array.dtype.itemsize != 1 or "_Unsigned" in array.attrs:
        return False
    attrs = array.attrs
    limits = numbers_in(attrs.get("valid_range")) or [
        (numbers_in(attrs.get(name)) or [None])[0] for name in ("valid_min", "valid_max")
    ]
    return all(isinstance(limit, int) for limit in limits) and limits[0] >= 0 and 127 < limits[-1] <= 255
