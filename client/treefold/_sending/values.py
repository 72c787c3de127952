"""Python's and NumPy's values as a job's JSON spells them."""

import datetime
import json
import math
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from treefold_engine.errors import brief, invalid

MAX_NESTING = 64


def plain(value: Any, field: str, depth: int = 0) -> Any:
    if value is None or type(value) in (str, bool, int):
        return value
    if depth > MAX_NESTING:
        raise invalid(f"{field} is nested more than {MAX_NESTING} deep.", field)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    if isinstance(value, complex):
        return [plain(value.real, field), plain(value.imag, field)]
    if isinstance(value, Mapping):
        return _mapping(value, field, depth)
    if isinstance(value, list | tuple | range):
        return [plain(item, field, depth + 1) for item in value]
    if isinstance(value, slice):
        ends = {"start": value.start, "stop": value.stop, "step": value.step}
        return {key: plain(end, field, depth + 1) for key, end in ends.items() if end is not None}
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    is_scalar_type = isinstance(value, type) and issubclass(value, np.generic | int | float | complex)
    if isinstance(value, np.dtype) or is_scalar_type:
        return np.dtype(value).name
    if isinstance(value, np.timedelta64 | datetime.timedelta) and "sel" in field.split("."):
        return duration(value, field)
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, datetime.date) or hasattr(value, "calendar"):  # cftime's dates are not `date`s
        return value.isoformat()
    if hasattr(value, "__array__"):
        return _array(value, field, depth)
    if isinstance(value, str | int):  # Enumerations
        return value
    raise invalid(f"{field}: {brief(value)} is a {type(value).__name__}, which a job cannot hold.", field)


def _mapping(value: Mapping[Any, Any], field: str, depth: int) -> dict[str, Any]:
    entries = {
        str(plain(key, field)): plain(item, f"{field}.{key}", depth + 1) for key, item in value.items()
    }
    if len(entries) < len(value):
        raise invalid(f"{field} names something twice: {brief(list(value))}.", field)
    return entries


def _array(value: Any, field: str, depth: int) -> Any:
    if has_mask(value):
        raise invalid(f"{field} has masked values. Pass a masked array as the source itself.", field)
    array = np.asarray(value)
    if array.dtype.kind == "M":
        return np.datetime_as_string(array).tolist()
    if array.dtype.kind == "m" and "sel" in field.split("."):
        return plain(list(array) if array.ndim else array[()], field, depth + 1)
    if array.dtype.kind == "m":
        return np.where(
            np.isnat(array), np.array("NaT", object), array.astype(np.int64).astype(object)
        ).tolist()
    items = array.tolist()
    if isinstance(items, np.generic) or items is value:  # Long doubles stay NumPy's.
        raise invalid(f"{field}: a job cannot hold {array.dtype} values.", field)
    return plain(items, field, depth + 1)


def duration(value: Any, field: str) -> str:
    """With its unit, since the labels may count in another."""
    length = np.timedelta64(value.to_timedelta64() if hasattr(value, "to_timedelta64") else value)
    if np.isnat(length) or np.datetime_data(length.dtype)[0] in ("Y", "M", "generic"):
        raise invalid(f"{field}: {value!r} has no fixed length. Give it in weeks or less.", field)
    unit = next(unit for unit in ("D", "h", "s", "us", "ns") if length.astype(f"m8[{unit}]") == length)
    return f"{length.astype(f'm8[{unit}]').astype(np.int64)}{unit}"


def has_mask(value: Any) -> bool:
    # `numpy.ma` takes a while to load, and if it is not loaded there are no masked arrays.
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray) and bool(np.ma.is_masked(value))
