"""Where an output lies on Earth, by its coordinates."""

from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import F64, Array
from treefold_engine.errors import TreefoldError, invalid
from treefold_workers.data.results.layout import ResultArray
from treefold_workers.data.results.stored_output import StoredOutput

_SIGNS = {
    "Y": {"y", "lat", "latitude", "degrees_north", "projection_y_coordinate"},
    "X": {"x", "lon", "longitude", "degrees_east", "projection_x_coordinate"},
}
"""A dimension's name, or its coordinate's axis, units or standard name."""
_DEGREES = {"lon", "longitude", "degrees_east"}
_UNEVEN = 0.01
"""Of a pixel. Labels in float32 are further from even than one might think."""


class MapGrid(NamedTuple):
    dims: tuple[str, ...]
    """Of the rows and the columns."""
    shape: tuple[int, ...]
    transform: tuple[float, ...]
    """In GDAL's order."""
    projection: str | None

    def crs(self) -> Any:
        from rasterio.crs import CRS
        from rasterio.errors import CRSError

        if self.projection in (None, "EPSG:4326"):
            return self.projection
        try:
            return CRS.from_wkt(self.projection)  # As user input, it could name a URL for GDAL to fetch.
        except CRSError:
            raise _no_tif("The source's crs_wkt is not a projection that GDAL knows") from None


def grid_of(output: StoredOutput) -> MapGrid:
    y, x = (_dimension(output, axis) for axis in "YX")
    named = output.coordinates.get(str(output.array.attrs.get("grid_mapping")))
    mapping = named.attrs if named else {}
    known = [float(number) for number in str(mapping.get("GeoTransform", "")).split()]
    left, width = _edge_and_step(output, x, known[0:2])
    top, height = _edge_and_step(output, y, known[3::2])
    projection = mapping.get("crs_wkt") or mapping.get("spatial_ref")
    if projection is None and _signs(x, output.coordinates[x]) & _DEGREES:
        projection = "EPSG:4326"
    shape = tuple(output.shape[output.dims.index(dim)] for dim in (y, x))
    return MapGrid((y, x), shape, (left, width, 0, top, 0, height), projection)


def _signs(dim: str, coordinate: ResultArray) -> set[str]:
    words = (dim, *(coordinate.attrs.get(name) for name in ("axis", "units", "standard_name")))
    return {str(word).lower() for word in words}


def _dimension(output: StoredOutput, axis: str) -> str:
    for dim in reversed(output.dims):
        coordinate = output.coordinates.get(dim)
        is_numeric = coordinate is not None and coordinate.dtype.kind in "iuf" and coordinate.size
        if coordinate is not None and is_numeric and _signs(dim, coordinate) & _SIGNS[axis]:
            return dim
    raise _no_tif(
        f"A tif holds maps, on y and x or on lat and lon, with their labels. {output.name} has the "
        f"dimensions ({', '.join(output.dims)})"
    )


def _edge_and_step(output: StoredOutput, dim: str, known: list[float]) -> tuple[float, float]:
    """`known` is the source's edge and step, which are exact, and tell the size of a single pixel."""
    coordinate = output.coordinates[dim]
    centres = coordinate.read().astype(F64)
    if _signs(dim, coordinate) & _DEGREES and abs(np.diff(centres)).max(initial=0) > 180:
        centres = np.unwrap(centres, period=360)  # A selection across the seam.
        centres -= 360 if centres.max() > 360 else 0
    if len(known) == 2 and known[1]:
        edge, step = known
        edge += step * round((centres[0] - edge) / step - 0.5, 0)
        if _misfit(centres, edge, step) < 1e-6:
            return float(edge), step
    if len(centres) == 1:
        raise _no_tif(f"{output.name} has one label on {dim}, which does not tell a pixel's size")
    step = float(centres[-1] - centres[0]) / (len(centres) - 1)
    edge = float(centres[0]) - step / 2
    if not step or not _misfit(centres, edge, step) < _UNEVEN:
        raise _no_tif(f"A tif needs evenly spaced labels, and those of {output.name} on {dim} are not")
    return edge, step


def _misfit(centres: Array, edge: float, step: float) -> float:
    """In pixels."""
    return float(abs((centres - edge) / step - 0.5 - np.arange(len(centres))).max())


def _no_tif(reason: str) -> TreefoldError:
    return invalid(f"{reason}. Use nc.", "format")
