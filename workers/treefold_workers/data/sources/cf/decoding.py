"""From a stored array and its attributes to a source."""

from __future__ import annotations

import numpy as np

from treefold_engine.dtypes import BF16, DType, kind, native
from treefold_engine.inputs import Decoding
from treefold_workers.data.sources.cf.attributes import numbers_in, says
from treefold_workers.data.sources.cf.markers import find_markers
from treefold_workers.data.sources.cf.packing import find_packing
from treefold_workers.data.sources.cf.valid_range import find_valid_range
from treefold_workers.data.sources.formats.container import StoredArray
from treefold_workers.data.sources.stored import ArraySource
from treefold_workers.data.sources.suspects import Suspect


def source_for(array: StoredArray, decode: bool, warnings: list[str]) -> ArraySource:
    layout = array.layout()
    stored = native(layout.dtype)
    seen = _seen(array, stored, decode)
    seen_as = None if seen == stored else seen
    if not decode or kind(seen) not in "iufc":
        return ArraySource(layout, Decoding(seen), seen_as, skipna=array.is_netcdf)

    markers = find_markers(array, stored, seen, warnings)
    packing = find_packing(array, seen, warnings)
    valid = find_valid_range(array, stored, seen, packing, warnings)
    decoding = Decoding(packing.dtype, markers.values, valid.low, valid.high, packing.scale, packing.offset)
    declared = markers.declared or valid.declared
    suspects: tuple[Suspect, ...] = (*markers.suspects, *valid.suspects(array.title, markers.values))
    return ArraySource(layout, decoding, seen_as, declared, declared or array.is_netcdf, suspects)


def _seen(array: StoredArray, stored: DType, decode: bool) -> DType:
    """What the stored bits mean."""
    attrs = array.attrs
    if stored.name == "uint16" and says(attrs, "treefold_dtype", "bfloat16"):
        return BF16
    if decode and stored.kind == "i" and (says(attrs, "_Unsigned", "true") or _has_unsigned_range(array)):
        return np.dtype(f"u{stored.itemsize}")
    if decode and stored.kind == "u" and says(attrs, "_Unsigned", "false"):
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
