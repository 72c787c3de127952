"""Labels and values as people read them, with every digit that they hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from treefold_engine.dtypes import BF16, F32, F64, I64, Array, kind
from treefold_engine.labels.dates import as_dates, as_objects, is_cf_duration, iso_text, to_times

_DURATION_UNITS = ("D", "h", "m", "s", "ms", "us")


def in_longest_unit(durations: Array) -> Array:
    """The same durations, in the longest unit of which each is a whole number."""
    for unit in _DURATION_UNITS:
        if np.can_cast(f"m8[{unit}]", durations.dtype):
            coarser = durations.astype(f"m8[{unit}]")
            if np.array_equal(coarser, durations, equal_nan=True):
                return coarser
    return durations


def as_text(values: Array, attrs: Mapping[str, Any]) -> list[str]:
    """In C order. A float is the shortest text that reads back as the same value of its dtype."""
    stored = values.ravel()
    durations = to_times(stored, attrs) if is_cf_duration(attrs) else None
    meant = as_dates(stored, attrs) if durations is None else as_objects(durations)
    if meant.dtype.kind in "MO":
        texts = iso_text(meant).tolist()
        if all(text.endswith(("T00:00:00", "NaT")) for text in texts):
            texts = [text.removesuffix("T00:00:00") for text in texts]
    elif meant.dtype.kind == "m":
        texts = list(map(str, in_longest_unit(meant)))
    elif meant.dtype.kind in "iuU":
        texts = list(map(str, meant))
    else:
        texts = list(map(_number, meant.astype(F32) if meant.dtype == BF16 else meant))
    for position in np.flatnonzero(is_filled(stored, attrs)):
        texts[position] = "missing"
    return list(texts)


def is_filled(values: Array, attrs: Mapping[str, Any]) -> Array:
    """Where a result's integers, which have no NaN, are missing."""
    if values.dtype.kind in "iu" and "_FillValue" in attrs:
        return np.asarray(values == attrs["_FillValue"])
    return np.zeros(values.shape, bool)


def _number(value: np.generic) -> str:
    return str(value).lower().strip("()").removesuffix(".0").replace("nan", "NaN")


MOST_LABELS = 2**22
"""A larger coordinate is left out of an output's labels, which are built in memory."""


def json_ready(values: Array) -> Any:
    """Nested lists, in which a duration is a count of its dtype's unit."""
    if values.dtype.kind == "M":
        return np.datetime_as_string(values).tolist()
    if values.dtype.kind == "m":
        return np.where(np.isnat(values), "NaT", values.view(I64).astype(object)).tolist()
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], axis=-1)
    if kind(values.dtype) != "f":
        return values.tolist()
    values = values.astype(F64)
    if np.isfinite(values).all():
        return values.tolist()
    spelled = values.astype(object)
    spelled[np.isnan(values)] = "NaN"
    spelled[values == np.inf] = "Infinity"
    spelled[values == -np.inf] = "-Infinity"
    return spelled.tolist()
