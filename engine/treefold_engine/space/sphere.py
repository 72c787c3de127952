"""Places on the Earth, and moving them between projections."""

from functools import lru_cache
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.errors import invalid

RADIUS = 6_371_000.0
"""Metres, as CDO has it."""
LON_LAT = "OGC:CRS84"
UNKNOWN = ""
"""The projection of a grid that names none."""

Points: TypeAlias = tuple[Array, Array]
"""x and y, or longitude and latitude in degrees."""


def require_geo(what: str, *modules: str) -> None:
    if absent := [module for module in modules if find_spec(module) is None]:
        raise invalid(
            f"{what} needs {' and '.join(absent)}. "
            'Run `pip install ".[geo]"` in a clone of Treefold, for the service and its workers.'
        )


def unit_vectors(lon: Array, lat: Array) -> Array:
    lon, lat = np.deg2rad(lon), np.deg2rad(lat)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def places_of(vectors: Array) -> Points:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.rad2deg(np.arctan2(y, x)), np.rad2deg(np.arctan2(z, np.hypot(x, y)))


def chords(a: Array, b: Array) -> Array:
    return np.asarray(np.linalg.norm(a - b, axis=-1))


def on_great_circle(a: Points, b: Points) -> Points:
    """Halfway between."""
    return places_of(unit_vectors(*a) + unit_vectors(*b))


def on_straight_line(a: Points, b: Points) -> Points:
    """Halfway between."""
    return (a[0] + b[0]) / 2, (a[1] + b[1]) / 2


def areas_within(corners: Array) -> Array:
    """On the unit sphere, of cells whose corners are unit vectors, as a fan of triangles."""
    a, b, c = corners[..., :1, :], corners[..., 1:-1, :], corners[..., 2:, :]
    volumes = np.vecdot(a, np.cross(b - a, c - a))
    return np.asarray(abs(2 * np.arctan2(volumes, 1 + np.vecdot(a, b + c) + np.vecdot(b, c)).sum(axis=-1)))


@lru_cache(maxsize=32)
def transformer(old: str, new: str) -> Any:
    require_geo("Moving between projections", "pyproj")
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        return Transformer.from_crs(old, new, always_xy=True)
    except ProjError as error:
        raise invalid(f"PROJ knows no way between these projections: {str(error)[:200]}") from None


def moved(points: Points, old: str, new: str) -> Points:
    """NaN where a point has no place in the new projection."""
    if old == new:
        return points
    x, y = (np.asarray(each, float) for each in transformer(old, new).transform(*points))
    is_placed = np.isfinite(x) & np.isfinite(y)
    return np.where(is_placed, x, np.nan), np.where(is_placed, y, np.nan)


@lru_cache(maxsize=32)
def are_alike(one: str, other: str) -> bool:
    if one == other or UNKNOWN in (one, other) or LON_LAT in (one, other):
        return one == other
    from pyproj import CRS

    return bool(CRS(one).equals(other, ignore_axis_order=True))


def name_of(crs: Any) -> str:
    """A pyproj CRS as text that plans can carry. Datums differ by less than grids of degrees can tell."""
    return (
        LON_LAT
        if crs.is_geographic and not crs.is_derived and not crs.prime_meridian.longitude
        else str(crs.to_wkt())
    )
