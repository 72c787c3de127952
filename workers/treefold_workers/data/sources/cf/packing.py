"""`scale_factor` and `add_offset`."""

from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import F32, F64, DType
from treefold_engine.errors import unreadable
from treefold_workers.data.sources.cf.attributes import PACKING, numbers_in, shown, spelled
from treefold_workers.data.sources.formats.container import StoredArray

_NEUTRAL = {"scalefactor": 1, "addoffset": 0}


class Packing(NamedTuple):
    dtype: DType
    """Of the decoded values."""
    scale: np.floating[Any] | None = None
    offset: np.floating[Any] | None = None
    """Each is None if it would change nothing."""


def find_packing(array: StoredArray, seen: DType, warnings: list[str]) -> Packing:
    given = {name: array.attrs[name] for name in PACKING if array.attrs.get(name) is not None}
    if not given:
        warnings += _misspelled(array)
        return Packing(seen)
    numbers = {name: _number(array, name, seen) for name in given}
    scale = numbers.get("scale_factor", 1)
    offset = numbers.get("add_offset", 0)
    if (scale, offset) == (1, 0) and seen.kind in "iu" and seen.itemsize == 8:
        return Packing(seen)  # No float holds them all.
    floats = [dtype for value in given.values() if (dtype := np.asarray(value).dtype).kind == "f"]
    is_narrow = bool(floats) and all(dtype.itemsize <= 4 for dtype in floats)
    dtype = F32 if is_narrow and np.can_cast(seen, F32) else F64
    return Packing(
        dtype, None if scale == 1 else dtype.type(scale), None if offset == 0 else dtype.type(offset)
    )


def _number(array: StoredArray, name: str, seen: DType) -> float:
    value = array.attrs[name]
    found = numbers_in(value)
    if found is None or len(found) != 1 or isinstance(found[0], complex) or seen.kind == "c":
        raise unreadable(
            f"Cannot unpack {array.title} ({seen}) with a {name} of {shown(value)}. "
            "Set `decode` to false to read the stored values."
        )
    return float(found[0])


def _misspelled(array: StoredArray) -> list[str]:
    """Those who spell these otherwise also differ on whether to multiply or divide."""
    return [
        f"The {name} of {array.title}, {shown(value)}, was not applied: only scale_factor and add_offset are."
        for name, value in array.attrs.items()
        if spelled(name) in _NEUTRAL and numbers_in(value) not in (None, [_NEUTRAL[spelled(name)]])
    ]
