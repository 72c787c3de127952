"""Where an output lies on Earth, by its coordinates."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import F64, Array
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.labels.projections import AXIS_SIGNS, crs_of, signs_of, unit_scale
from treefold_workers.results.stored_output import StoredOutput

_DEGREES = {"lon", "longitude", "degrees_east"}
_ROTATED = {"rlon", "grid_longitude"}
_UNEVEN = 0.01
"""Of a pixel. Labels in float32 are further from even than one might call_in_thread_if."""


class MapGrid(NamedTuple):
    dims: tuple[str, ...]
    """Of the rows and the columns."""
    shape: tuple[int, ...]
    transform: tuple[float, ...]
    """In GDAL's order."""
    projection: str | None
    """As WKT."""


def grid_of(output: StoredOutput) -> MapGrid:
    y, x = (_dimension(output, axis) for axis in "YX")
    named = output.coordinates.get(str(output.array.attrs.get("grid_mapping")))
    mapping = named.attrs if named else {}
    known = [float(number) for number in str(mapping.get("GeoTransform", "")).split()]
    left, width = _edge_and_spacing(output, x, known[0:2])
    top, height = _edge_and_spacing(output, y, known[3::2])
    try:
        projection, across, down = _projection(mapping, output, x, y)
    except ValueError as error:
        raise _no_tif(f"The grid mapping of {output.name} does not tell its place: {error}") from None
    shape = tuple(output.shape[output.dims.index(dim)] for dim in (y, x))
    transform = (left * across, width * across, 0, top * down, 0, height * down)
    return MapGrid((y, x), shape, transform, projection)


def _projection(
    mapping: Mapping[str, Any], output: StoredOutput, x: str, y: str
) -> tuple[str | None, float, float]:
    """Its WKT, and what takes the labels of `x` and `y` to its unit."""
    x_units, y_units = (str(output.coordinates[dim].attrs.get("units", "")).strip() for dim in (x, y))
    signs = signs_of(x, output.coordinates[x].attrs)
    crs = crs_of(mapping, x_units)
    if crs is None and signs & _DEGREES and not signs & _ROTATED:
        crs = crs_of({"epsg": 4326})
    if crs is None:
        return None, 1, 1
    # True longitudes may come with the mapping of the projection that they were worked out from.
    if crs.is_projected and (x_units.lower().startswith("deg") or (signs & _DEGREES and not x_units)):
        crs = crs.geodetic_crs
    return crs.to_wkt(), unit_scale(crs, x_units), unit_scale(crs, y_units)


def _dimension(output: StoredOutput, axis: str) -> str:
    for dim in reversed(output.dims):
        coordinate = output.coordinates.get(dim)
        is_numeric = coordinate is not None and coordinate.dtype.kind in "iuf" and coordinate.size
        if coordinate is not None and is_numeric and signs_of(dim, coordinate.attrs) & AXIS_SIGNS[axis]:
            return dim
    raise _no_tif(
        f"A tif holds maps, on y and x or on lat and lon, with their labels. {output.name} has the "
        f"dimensions ({', '.join(output.dims)})"
    )


def _edge_and_spacing(output: StoredOutput, dim: str, known: list[float]) -> tuple[float, float]:
    """`known` is the source's edge and spacing, which are exact, and tell the size of a single pixel."""
    coordinate = output.coordinates[dim]
    centres = coordinate.read().astype(F64)
    if signs_of(dim, coordinate.attrs) & (_DEGREES | _ROTATED) and abs(np.diff(centres)).max(initial=0) > 180:
        centres = np.unwrap(centres, period=360)  # A selection across the seam.
        centres -= 360 if centres.max() > 360 else 0
    if len(known) == 2 and known[1]:
        edge, spacing = known
        edge += spacing * round((centres[0] - edge) / spacing - 0.5, 0)
        if _misfit(centres, edge, spacing) < 1e-6:
            return float(edge), spacing
    if len(centres) == 1:
        raise _no_tif(f"{output.name} has one label on {dim}, which does not tell a pixel's size")
    spacing = float(centres[-1] - centres[0]) / (len(centres) - 1)
    edge = float(centres[0]) - spacing / 2
    if not spacing or not _misfit(centres, edge, spacing) < _UNEVEN:
        raise _no_tif(f"A tif needs evenly spaced labels, and those of {output.name} on {dim} are not")
    return edge, spacing


def _misfit(centres: Array, edge: float, spacing: float) -> float:
    """In pixels."""
    return float(abs((centres - edge) / spacing - 0.5 - np.arange(len(centres))).max())


def _no_tif(reason: str) -> TreefoldError:
    return invalid(f"{reason}. Use nc.", "format")
