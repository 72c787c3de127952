"""Small grids with their files, and CDO as their oracle."""

import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr

from tests.support import direct
from treefold_engine.errors import TreefoldError

needs_cdo = pytest.mark.skipif(not shutil.which("cdo"), reason="needs CDO")
NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}


def field(lat, lon, days=3, gaps=0.0, dtype="f8", seed=0) -> xr.DataArray:
    rng = np.random.default_rng(seed)
    values = rng.normal(280, 10, (days, len(lat), len(lon))).astype(dtype)
    values[rng.random(values.shape) < gaps] = np.nan
    coords = {
        "time": xr.date_range("2001-01-30", periods=days),
        "lat": ("lat", np.asarray(lat, float), NORTH),
        "lon": ("lon", np.asarray(lon, float), EAST),
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "v", {"units": "K"})


def globe(step, west=0.0, **options) -> xr.DataArray:
    return field(np.arange(-90 + step / 2, 90, step), west + np.arange(step / 2, 360, step), **options)


def curvilinear(ny=14, nx=18, seed=1) -> xr.Dataset:
    """A sheared patch across the date line, with its corners."""

    def place(j, i):
        return (160 + 2.5 * i + 0.8 * j + 180) % 360 - 180, 20 + 2.2 * j + 3 * np.sin(i / 6)

    j, i = np.indices((ny, nx))
    lon, lat = place(j, i)
    lons, lats = place(j[..., None] + [-0.5, -0.5, 0.5, 0.5], i[..., None] + [-0.5, 0.5, 0.5, -0.5])
    coords = {
        "lat": (("y", "x"), lat, NORTH | {"bounds": "lat_b"}),
        "lon": (("y", "x"), lon, EAST | {"bounds": "lon_b"}),
    }
    values = np.random.default_rng(seed).normal(size=(ny, nx))
    corners = {"lat_b": (("y", "x", "corner"), lats), "lon_b": (("y", "x", "corner"), lons)}
    return xr.Dataset({"v": (("y", "x"), values), **corners}, coords)


def write(root, name, data, chunks=None) -> str:
    data = data if isinstance(data, xr.Dataset) else data.to_dataset()
    encoding = {name: {"_FillValue": None} for name in data.variables if name.startswith(("lat", "lon"))}
    for name_, each in data.variables.items():
        if name_.endswith("_b"):
            each.encoding["coordinates"] = None
    if chunks:
        encoding["v"] = {"chunksizes": chunks, "zlib": True}
    data.to_netcdf(root / name, engine="netcdf4", encoding=encoding)
    return name


def scene(root, name, values, crs, west, north, size, **profile) -> str:
    import rasterio

    height, width = values.shape
    transform = rasterio.Affine(size, 0, west, 0, -size, north)
    with rasterio.open(
        root / name, "w", "GTiff", width, height, 1, crs, transform, values.dtype, **profile
    ) as f:
        f.write(values, 1)
    return name


def cdo(root, operator, source, output="by_cdo.nc"):
    subprocess.run(["cdo", "-s", "-b", "F64", operator, source, output], cwd=root, check=True)
    return xr.load_dataset(root / output, decode_times=False)


def value(root, source, of, settings=None, **inputs) -> xr.DataArray:
    job = {"source": source, "of": of, "inputs": inputs}
    return direct.run(job, root, **settings or {}).labelled


def refusal(root, job, code="invalid_request") -> str:
    with pytest.raises(TreefoldError) as error:
        direct.run(job, root)
    assert error.value.code == code, error.value.detail
    return error.value.detail


def collection(shapes: dict, **members) -> dict:
    features = [
        {"type": "Feature", "properties": {"NAME": name}, "geometry": shape.__geo_interface__}
        for name, shape in (shapes.items() if isinstance(shapes, dict) else shapes)
    ]
    return {"type": "FeatureCollection", "features": features, **members}
