"""What a result needs of its job's source to label its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treefold_engine.arrays.source import Source
from treefold_engine.dtypes import Array
from treefold_engine.labels.dates import is_cf_duration, tidy_units

# Packing and fill attributes describe stored bytes, and `bounds` names a variable of the source.
DESCRIPTIVE = (
    *("units", "calendar", "long_name", "standard_name", "cell_methods"),
    *("axis", "positive", "climatology", "units_metadata", "treefold_intervals"),
)


@dataclass(frozen=True)
class Coordinate:
    """Labels that are not read until a result is written. CF dates stay numbers, with `units` in `attrs`."""

    source: Source
    axes: tuple[int, ...] = ()
    """The selection's axes that it lies along, ascending; none for a scalar."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    bounds: Array | None = None
    """Of groups: the two ends of each."""


@dataclass(frozen=True)
class Metadata:
    coordinates: Mapping[str, Coordinate] = field(default_factory=dict)
    groups: tuple[Coordinate, ...] = ()
    """For each key, a label for each group."""
    name: str | None = None
    attrs: Mapping[str, str] = field(default_factory=dict)
    """The name and attributes of the first operand."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """Attributes that the output has whatever its op."""
    bounds: Mapping[int, Array] = field(default_factory=dict)
    """The two ends of each cell, by the output's axis."""
    reduced: Mapping[str, str] | None = None
    """What `cell_methods` calls each dimension that the op goes along. None if CF has no words for it."""
    history: str = ""
    """That of the source."""
    request: str = ""
    about: Mapping[str, Any] = field(default_factory=dict)
    """Attributes that the job gives its whole result."""


def descriptive(attrs: Mapping[str, Any]) -> dict[str, str]:
    """The attributes that stay true of the values as they are read."""
    kept = {key: attrs[key] for key in DESCRIPTIVE if isinstance(attrs.get(key), str)}
    if "scale_factor" in attrs or "add_offset" in attrs:  # Read with `decode: false`, so still packed.
        kept.pop("units", None)
    if "units" in kept:
        kept["units"] = tidy_units(kept["units"])
    if is_cf_duration(attrs):
        kept["dtype"] = str(attrs["dtype"])
    return kept


def storable(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """All that JSON can hold, for a projection, whose meaning lies in its attributes."""
    plain = {key: np.asarray(value) for key, value in attrs.items() if key not in ("coordinates", "bounds")}
    return {
        key: value.tolist()
        for key, value in plain.items()
        if value.ndim < 2
        and (value.dtype.kind in "iuU" or (value.dtype.kind == "f" and np.isfinite(value).all()))
    }
