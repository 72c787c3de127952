"""Weights for the area of cells on a sphere."""

from dataclasses import replace

import numpy as np

from treefold_engine.binding.values import Value
from treefold_engine.dtypes import F64, Array, kind
from treefold_engine.errors import brief, invalid
from treefold_engine.logical.nodes import applied
from treefold_engine.units import conversion

COSLAT = "weights.coslat"


def cosine_weights(name: str, latitude: Value) -> Value:
    """An element whose latitude is missing weighs nothing."""
    units = str(latitude.attrs.get("units", "degrees"))
    is_longitude = "east" in units.lower() or name.lower() in ("lon", "longitude")
    is_other = (
        units.startswith("rad") or " since " in units or ("deg" not in units and conversion(units, "m"))
    )
    if kind(latitude.node.dtype) not in "iuf" or is_longitude or is_other:
        raise invalid(f"{brief(name)} is not a latitude in degrees. Name one that is.", COSLAT)
    return replace(latitude, node=applied(latitude.node, _cosine, F64, 0), attrs={}, is_labels=True)


def _cosine(degrees: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.fmax(np.cos(np.deg2rad(degrees.astype(F64))), 0)  # type: ignore[no-any-return]
