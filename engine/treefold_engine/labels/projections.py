"""The projection that a CF grid mapping stands for. pyproj interprets it."""

import math
import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from treefold_engine import units

AXIS_SIGNS = {
    "Y": {"y", "lat", "latitude", "degrees_north", "rlat", "grid_latitude"}
    | {"projection_y_coordinate", "projection_y_angular_coordinate"},
    "X": {"x", "lon", "longitude", "degrees_east", "rlon", "grid_longitude"}
    | {"projection_x_coordinate", "projection_x_angular_coordinate"},
}
"""A dimension's name, or its coordinate's axis, units or standard name."""
_WKT_NAMES = ("crs_wkt", "spatial_ref", "esri_pe_string")
_PROJ_NAMES = ("proj4", "proj4_params", "proj4_string", "proj4text")
_PLAIN_TEXT = re.compile(r"[\w .,:()-]*")
_PLAIN_PROJ = re.compile(r"(?!.*(init|grids|file))[\w .,+=-]*")
"""In other text, PROJ would follow the names of files."""
_OF_THE_EARTH = {"datum", "ellps", "towgs84", "a", "b", "rf", "R", "no_defs"}


def crs_of(mapping: Mapping[str, Any], axis_units: str = "m") -> Any:
    """pyproj's, or None if the mapping names none. One that makes no sense is a ValueError."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        if wkt := _first_of(mapping, _WKT_NAMES):
            return CRS.from_wkt(wkt)
        if "grid_mapping_name" in mapping:
            return CRS.from_cf(_as_pyproj_takes_it(mapping, axis_units))
        if code := _first_of(mapping, ("epsg_code", "epsg")):
            return CRS.from_epsg(int(code.upper().removeprefix("EPSG:")))
        if (text := _first_of(mapping, _PROJ_NAMES)) and not _PLAIN_PROJ.fullmatch(text):
            raise ValueError("its PROJ string names a file")
        return CRS.from_proj4(text) if text else None
    except KeyError as error:
        raise ValueError(f"it lacks {error}") from None
    except (CRSError, TypeError, AttributeError) as error:
        raise ValueError(str(error)[:200]) from None


def _first_of(mapping: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    return next((str(mapping[name]) for name in names if mapping.get(name)), None)


def _as_pyproj_takes_it(mapping: Mapping[str, Any], axis_units: str) -> dict[str, Any]:
    cf = {key: value for key, value in mapping.items() if key not in _WKT_NAMES}
    if not _PLAIN_TEXT.fullmatch(str(cf.get("geographic_crs_name", ""))):
        del cf["geographic_crs_name"]
    for name in ("false_easting", "false_northing"):  # CF gives these in the units of the axes.
        if cf.get(name):
            cf[name] = float(cf[name]) * _metres_in(axis_units, cf.get("perspective_point_height"))
    if "semi_major_axis" in cf and not (cf.get("inverse_flattening") or cf.get("semi_minor_axis")):
        cf["earth_radius"] = cf.pop("semi_major_axis")
        cf.pop("inverse_flattening", None)
    # With one parallel, pyproj would put the origin on it.
    parallel = cf.get("standard_parallel")
    if cf["grid_mapping_name"] == "lambert_conformal_conic" and isinstance(parallel, int | float):
        cf["standard_parallel"] = [parallel, parallel]
        cf.setdefault("latitude_of_projection_origin", parallel)
    return cf


def unit_scale(crs: Any, axis_units: str) -> float:
    """What takes labels to the unit of `crs`. Labels without units are in it already."""
    axis = crs.axis_info[0]
    if axis_units.lower() in ("", "1", axis.unit_name.lower()):
        return 1
    if crs.is_geographic:
        to_radians = units.conversion("degree" if axis_units.lower().startswith("deg") else axis_units, "rad")
        if to_radians is None:
            raise ValueError(f"it is in degrees, and the labels are in {axis_units!r}")
        size = to_radians.scale
    else:
        size = _metres_in(axis_units, _parameters(crs).get("h"))
    scale: float = size / axis.unit_conversion_factor
    return 1 if math.isclose(scale, 1) else scale


def _metres_in(unit: str, satellite_height: float | None) -> float:
    for spelling in (unit or "m", unit.replace(" ", "_"), unit.lower()):
        if length := units.conversion(spelling, "m"):
            return length.scale
    if satellite_height and (angle := units.conversion(unit, "rad")):  # A satellite's scanning angle.
        return angle.scale * float(satellite_height)
    raise ValueError(f"the labels are in {unit!r}, which is no length")


def _parameters(crs: Any) -> dict[str, Any]:
    """As in a PROJ string. pyproj warns whenever it is asked for one."""
    from rasterio.crs import CRS

    return dict(CRS.from_wkt(crs.to_wkt()).to_dict())


def are_other_projections(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Whether two grid mappings are known to put the same labels in other places, however they are spelt."""
    if ours == theirs or not all(map(find_spec, ("pyproj", "rasterio"))):
        return False
    try:
        both = [crs_of(mapping) for mapping in (ours, theirs)]
    except ValueError:
        return False
    if any(crs is None for crs in both):
        return False
    first, second = (_parameters(crs) for crs in both)
    pairs = ((first.get(key), second.get(key)) for key in first.keys() & second.keys() - _OF_THE_EARTH)
    return ("south" in first) != ("south" in second) or not all(_is_close(*pair) for pair in pairs)


def _is_close(first: Any, second: Any) -> bool:
    """NetCDF's attributes are often float32."""
    are_numbers = isinstance(first, int | float) and isinstance(second, int | float)
    return math.isclose(first, second, rel_tol=1e-6) if are_numbers else bool(first == second)


def is_map_axis(dim: str, attrs: Mapping[str, Any]) -> bool:
    return any(signs_of(dim, attrs) & signs for signs in AXIS_SIGNS.values())


def signs_of(dim: str, attrs: Mapping[str, Any]) -> set[str]:
    words = (dim, *(attrs.get(name) for name in ("axis", "units", "standard_name")))
    return {str(word).lower() for word in words}
