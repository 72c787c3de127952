"""GeoTIFF, with a band for each map of each output."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import BF16, F16, F32, U8, Array, DType
from treefold_engine.errors import invalid, too_large
from treefold_engine.labels.dates import as_dates, iso_text
from treefold_engine.labels.projections import are_other_projections
from treefold_service.exports.map_grid import MapGrid, grid_of
from treefold_service.exports.scratch import built_on_disk
from treefold_workers.results.stored_output import StoredOutput

_TILE = 256
_VALUES_AT_ONCE = 2**21
_MOST_BANDS = 2**16 - 1
_GEOKEYS, _GEOKEY_TEXT = 34735, 34737


class _Raster(NamedTuple):
    output: StoredOutput
    place: dict[str, int]
    """Along its other dimensions."""
    description: str


def stream(outputs: Sequence[StoredOutput]) -> Iterator[bytes]:
    if absent := [name for name in ("rasterio", "pyproj", "tifffile") if find_spec(name) is None]:
        remedy = 'Run `pip install ".[geo]"` in a clone of Treefold, for the service.'
        raise invalid(f"Writing tif needs {' and '.join(absent)}. {remedy}", "format")
    grid = grid_of(outputs[0])
    if other := next((output for output in outputs[1:] if grid_of(output) != grid), None):
        detail = (
            f"{other.name} lies on another grid than {outputs[0].name}. Download one at a time, or use nc."
        )
        raise invalid(detail, "format")
    values = sum(output.array.size for output in outputs)
    if (bands := values // prod(grid.shape)) > _MOST_BANDS or not bands:
        raise too_large(
            f"A tif holds 1 to {_MOST_BANDS:,} bands, and this needs {bands:,}. Use nc.", "format"
        )
    dtype, nodata = _storage(outputs)
    maps = [each for output in outputs for each in _maps(output, grid)]
    return built_on_disk(
        "GeoTIFF", values * dtype.itemsize, lambda path: _write(path, maps, grid, dtype, nodata)
    )


def _storage(outputs: Sequence[StoredOutput]) -> tuple[DType, float | None]:
    """The one dtype and nodata value that all bands must share."""
    if odd := next((output for output in outputs if output.dtype.kind in "mMU"), None):
        raise invalid(f"A tif holds numbers, and {odd.name} is {odd.dtype}. Use nc.", "format")
    dtype = np.result_type(*(F32 if o.dtype in (F16, BF16) else o.dtype for o in outputs))
    dtype = U8 if dtype.kind == "b" else dtype
    fills = {output.array.attrs.get("_FillValue") for output in outputs}
    if dtype.kind in "iu" and len(fills) == 1:
        (fill,) = fills
        if fill is None or abs(fill) < 2**53:  # rasterio takes it as a float.
            return dtype, fill
    return np.promote_types(dtype, F32), np.nan


def _maps(output: StoredOutput, grid: MapGrid) -> Iterator[_Raster]:
    lengths = dict(zip(output.dims, output.shape, strict=True))
    labels = {dim: _labels(output, dim, length) for dim, length in lengths.items() if dim not in grid.dims}
    for positions in product(*(range(lengths[dim]) for dim in labels)):
        place = dict(zip(labels, positions, strict=True))
        words = (f"{dim}={labels[dim][position]}" for dim, position in place.items())
        yield _Raster(output, place, " ".join([output.name, *words]))


def _labels(output: StoredOutput, dim: str, length: int) -> Sequence[Any]:
    coordinate = output.coordinates.get(dim)
    if coordinate is None:
        return range(length)
    values = coordinate.read()
    dates = as_dates(values, coordinate.attrs)
    return list(values if dates is values and values.dtype.kind != "M" else iso_text(dates))


def _write(path: str, maps: list[_Raster], grid: MapGrid, dtype: DType, nodata: float | None) -> None:
    import rasterio

    height, width = grid.shape
    shape = {"height": height, "width": width, "count": len(maps), "dtype": dtype.name, "nodata": nodata}
    crs = grid.projection and rasterio.CRS.from_wkt(grid.projection)
    has_keys = crs is None or _fits_geokeys(crs)
    # Any projection makes GDAL write the tags that `_cite` replaces.
    place = {"crs": crs if has_keys else "EPSG:4326", "transform": rasterio.Affine.from_gdal(*grid.transform)}
    tiles = {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "interleave": "band"}
    encoding = {"compress": "deflate", "zlevel": 1, "bigtiff": "if_safer", "photometric": "minisblack"}
    columns = _VALUES_AT_ONCE // _TILE
    with (
        rasterio.Env(GDAL_CACHEMAX=2**26),
        rasterio.open(path, "w", driver="GTiff", **shape, **place, **tiles, **encoding) as file,
    ):
        for band, each in enumerate(maps, 1):
            file.set_band_description(band, each.description)
            file.set_band_unit(band, str(each.output.array.attrs.get("units", "")))
            for top, left in product(range(0, height, _TILE), range(0, width, columns)):
                window = ((top, min(top + _TILE, height)), (left, min(left + columns, width)))
                file.write(_read(each, grid, window, dtype), band, window=window)
    if not has_keys:
        _cite(path, str(grid.projection))


def _fits_geokeys(crs: Any) -> bool:
    """GeoTIFF has no keys for a rotated pole, among others. GDAL would put it in a sidecar."""
    import rasterio

    pixel = {"count": 1, "height": 1, "width": 1, "dtype": "uint8", "transform": rasterio.Affine.scale(2)}
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
        memory.open(driver="GTiff", crs=crs, **pixel).close()
        with memory.open() as file:
            return bool(file.crs) and not are_other_projections(
                {"crs_wkt": crs.wkt}, {"crs_wkt": file.crs.wkt}
            )


def _cite(path: str, wkt: str) -> None:
    """Give the projection as text, in the citation where GDAL looks for one."""
    import tifffile

    text = f"ESRI PE String = {wkt.replace('|', ' ')}|".encode("ascii", "replace")
    header = (1, 1, 0, 3)
    user_defined_model, pixel_is_area = (1024, 0, 1, 32767), (1025, 0, 1, 1)
    citation = (3073, _GEOKEY_TEXT, len(text), 0)
    with tifffile.TiffFile(path, mode="r+") as file:
        tags = file.pages.first.tags
        tags[_GEOKEYS].overwrite((*header, *user_defined_model, *pixel_is_area, *citation))
        tags[_GEOKEY_TEXT].overwrite(text)


def _read(source: _Raster, grid: MapGrid, window: tuple[tuple[int, int], ...], dtype: DType) -> Array:
    output = source.output
    spans = {dim: range(position, position + 1) for dim, position in source.place.items()}
    spans |= {dim: range(*span) for dim, span in zip(grid.dims, window, strict=True)}
    stored = output.array.read(tuple(spans[dim] for dim in output.dims))
    stored = stored.transpose([output.dims.index(dim) for dim in spans]).reshape(-1, len(spans[grid.dims[1]]))
    values = stored.astype(dtype)
    if stored.dtype.kind in "iu" and dtype.kind in "fc":
        fill = output.array.attrs.get("_FillValue")
        is_missing = stored == fill
        known = stored[~is_missing]
        if known.size and max(-int(known.min()), int(known.max())) > 2**53:
            raise invalid(f"{output.name} has integers that this tif's floats would round. Use nc.", "format")
        values[is_missing] = np.nan
    return values
