"""Weights for the area of cells on a sphere."""

import numpy as np

from treefold_engine.dtypes import F64, Array, kind
from treefold_engine.errors import brief, invalid
from treefold_workers.binding.derived import Derived
from treefold_workers.binding.selection import Selection
from treefold_workers.data.sources.protocol import Source

_FIELD = "weights.coslat"


def cosine_weights(name: str, selection: Selection, warnings: list[str]) -> Source:
    """An element whose latitude is missing weighs nothing."""
    latitude = selection.frame.variable(name, _FIELD)
    units = str(latitude.attrs.get("units", "degrees"))
    if kind(latitude.source.info.dtype) not in "iuf" or units.startswith("rad") or " since " in units:
        raise invalid(f"{brief(name)} is not a latitude in degrees. Name one that is.", _FIELD)
    source, _ = Derived(selection.cut(selection.frame.align(latitude, _FIELD)), _cosine, F64, 0).settled()
    if "east" in units.lower() or name.lower() in ("lon", "longitude"):
        warnings.append(f"'coslat' names {brief(name)}, which looks like a longitude.")
    return source


def _cosine(degrees: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.fmax(np.cos(np.deg2rad(degrees.astype(F64))), 0)  # type: ignore[no-any-return]
