"""What the CF attributes of an array mean for its values. The rules are netCDF4-python's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from treefold_engine.dtypes import BF16, F32, F64, I64, DType, kind, native
from treefold_engine.errors import brief, unreadable
from treefold_engine.inputs import Decoding
from treefold_workers.data.sources.dates import is_cf_duration, is_cf_time
from treefold_workers.data.sources.formats.container import StoredArray
from treefold_workers.data.sources.stored import ArraySource

PACKING = ("scale_factor", "add_offset", "_Unsigned")
MASKING = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max")


def source_for(array: StoredArray, decode: bool, warnings: list[str]) -> ArraySource:
    layout, attrs = array.layout(), array.attrs
    dtype = native(layout.dtype)
    seen_as = None
    if dtype.name == "uint16" and _is(attrs, "treefold_dtype", "bfloat16"):
        seen_as = BF16
    elif decode and dtype.kind == "i" and _is(attrs, "_Unsigned", "true"):
        seen_as = np.dtype(f"u{dtype.itemsize}")
    seen = dtype if seen_as is None else seen_as
    if not decode or kind(seen) not in "iufc":
        return ArraySource(layout, Decoding(seen), seen_as, skipna=array.is_netcdf)

    markers = _Markers(array, dtype, seen, warnings)
    missing = markers.missing()
    low, high = markers.valid_range()
    decoded, scale, offset = _packing(array, seen)
    declared = markers.declared
    decoding = Decoding(decoded, missing, low, high, scale, offset)
    return ArraySource(layout, decoding, seen_as, declared, declared or array.is_netcdf)


def _is(attrs: Mapping[str, Any], name: str, word: str) -> bool:
    return str(attrs.get(name)).lower() == word


def _numbers(value: Any) -> list[Any] | None:
    """An attribute as a flat list of Python numbers; None if it is anything else."""
    items = value if isinstance(value, list) else np.ravel(value).tolist()
    if items and all(isinstance(item, int | float | complex) for item in items):
        return items
    try:
        return [float(value)] if isinstance(value, str) else None  # JSON has no NaN, and some writers quote.
    except ValueError:
        return None


class _Markers:
    """Turns attributes into scalars of the dtype that stored values are compared in."""

    def __init__(self, array: StoredArray, stored: DType, seen: DType, warnings: list[str]) -> None:
        self._array, self._stored, self._seen, self._warnings = array, stored, seen, warnings
        self.declared = False

    def missing(self) -> tuple[np.generic, ...]:
        # A float64 marker of float32 data can only mean its nearest float32; ignoring it would sum it.
        fill = self._scalars("_FillValue", may_round=True)
        default = self._array.default_fill
        if not fill and default is not None and self._stored == self._seen:
            fill = [default]
        markers = [*fill, *self._scalars("missing_value", may_round=True)]
        attrs = self._array.attrs
        if self._seen == I64 and (is_cf_time(attrs) or is_cf_duration(attrs)):
            markers.append(np.int64(-(2**63)))  # How xarray writes NaT, with no attribute to say so.
            self.declared = True
        return tuple(dict.fromkeys(marker for marker in markers if marker == marker))

    def valid_range(self) -> tuple[np.generic | None, np.generic | None]:
        if self._seen.kind == "c":
            return None, None
        may_round = not self._array.has_typed_attrs
        limits: list[np.generic | None] = [*self._scalars("valid_range", may_round)]
        if len(limits) != 2:
            limits = [next(iter(self._scalars(name, may_round)), None) for name in ("valid_min", "valid_max")]
        low, high = (limit if limit == limit else None for limit in limits)
        return low, high

    def _scalars(self, name: str, may_round: bool) -> list[np.generic]:
        value = self._array.attrs.get(name)
        if value is None:
            return []
        scalars = [self._scalar(number, may_round) for number in _numbers(value) or [None]]
        usable = [scalar for scalar in scalars if scalar is not None]
        if len(usable) < len(scalars):
            shown = brief(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
            self._warnings.append(
                f"The {name} of {self._array.title}, {shown}, was ignored: {self._seen} cannot hold it."
            )
            usable = usable if name == "missing_value" else []
        self.declared |= bool(usable)
        return usable

    def _scalar(self, number: Any, may_round: bool) -> np.generic | None:
        if number is None or (isinstance(number, complex) and self._seen.kind != "c"):
            return None
        if self._seen.kind in "iu" or (self._stored.kind == "u" and isinstance(number, int)):
            for dtype in (self._stored, self._seen) if self._seen.kind == "u" else (self._stored,):
                if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number == int(number):
                    whole: np.generic = dtype.type(int(number)).view(self._seen)
                    return whole
            return None
        with np.errstate(over="ignore"):
            scalar: np.generic = self._seen.type(number * 1.0)
        held = complex(scalar.item())
        fits = held == number or number != number or (may_round and np.isfinite(held))
        return scalar if fits else None


def _packing(array: StoredArray, seen: DType) -> tuple[DType, Any, Any]:
    """The decoded dtype, then the scale and offset unless they change nothing."""
    given = {name: array.attrs[name] for name in PACKING[:2] if array.attrs.get(name) is not None}
    if not given:
        return seen, None, None
    numbers = {}
    for name, value in given.items():
        found = _numbers(value)
        if found is None or len(found) != 1 or "c" in (seen.kind, np.asarray(found).dtype.kind):
            raise unreadable(
                f"Cannot unpack {array.title} ({seen}) with a {name} of {brief(value)}. "
                "Set `decode` to false to read the stored values."
            )
        numbers[name] = found[0]
    leading = np.asarray(next(iter(given.values()))).dtype
    dtype = F32 if leading.kind == "f" and leading.itemsize <= 4 and seen != F64 else F64
    scale, offset = numbers.get("scale_factor", 1), numbers.get("add_offset", 0)
    return dtype, None if scale == 1 else dtype.type(scale), None if offset == 0 else dtype.type(offset)
