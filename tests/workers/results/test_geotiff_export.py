"""`tif` downloads, as rasterio opens them."""

import json
import sys

import numpy as np
import pytest
import rasterio
import rasterio.warp
import xarray as xr

from tests.support.direct import run
from tests.support.docs import examples
from tests.support.results import exported, served
from tests.support.scenes import TRANSFORM, UTM, bands, write_scene
from tests.support.sources import refused, sample

VALUES = xr.DataArray(
    sample((3, 5, 36)),
    {
        "time": xr.date_range("2020-01-31", periods=3),
        "lat": np.linspace(2, -2, 5),
        "lon": np.arange(36) * 10.0,
    },
    attrs={"units": "K"},
    name="tas",
)


def as_tif(folder, job, name=None):
    (folder / "out.tif").write_bytes(exported(served(run(job, folder).location), name, "tif"))
    return rasterio.open(folder / "out.tif")


def of(folder, values, **job):
    values.to_netcdf(folder / "a.nc")
    return as_tif(folder, {"source": "a.nc", **job})


@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("lon", "time", "lat")])
def test_each_map_of_each_output_is_a_band(tmp_path, order):
    values = VALUES.where(VALUES.lon > 0)
    with of(tmp_path, values.transpose(*order), op=["max", "count"], groupby="time.month") as file:
        assert file.descriptions == ("max month=1", "max month=2", "count month=1", "count month=2")
        assert (file.crs, file.transform) == ("EPSG:4326", rasterio.Affine(10, 0, -5, 0, -1, 2.5))
        assert np.isnan(file.nodata) and file.units[0] == "K"
        months = values.groupby("time.month")
        np.testing.assert_array_equal(file.read(), np.concatenate([months.max(), months.count()]))


@pytest.mark.parametrize(("op", "dtype"), [("count", "int64"), ("any", "uint8"), ("max", "float32")])
def test_dtypes_and_rows_that_run_northwards(tmp_path, op, dtype):
    values = VALUES.sortby("lat")
    with of(tmp_path, values, op=op, axis="time") as file:
        assert (file.dtypes, file.xy(0, 1)) == ((dtype,), (10, -2))
        assert (file.read(1) == getattr(values, op)("time")).all()


def test_dates_describe_bands_and_a_map_may_span_many_tiles(tmp_path):
    coords = {"time": VALUES.time[:2], "y": np.arange(260.0), "x": np.arange(270.0) * 2}
    values = xr.DataArray(sample((2, 260, 270)), coords, name="v")
    with of(tmp_path, values, op="max", window={"size": {"time": 1}}) as file:
        assert (file.crs, file.descriptions[1]) == (None, "max time=2020-02-01T00:00:00")
        assert (file.read() == values).all()


@pytest.mark.parametrize(
    ("values", "axis", "words"),
    [
        (VALUES, "lat", "dimensions (time, lon)"),
        (VALUES.isel(lat=[0, 1, 4]), "time", "evenly spaced"),
        (VALUES.isel(lat=[0]), "time", "one label on lat"),
        (VALUES.drop_vars("lon"), "time", "with their labels"),
    ],
)
def test_what_is_no_map(tmp_path, values, axis, words):
    with refused("invalid_request", words, "Use nc"):
        of(tmp_path, values, op="max", axis=axis)


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_the_manuals_monthly_median_of_scenes(tmp_path):
    (tmp_path / "scenes").mkdir()
    scenes = np.stack([bands(4, seed=seed) for seed in range(5)])
    scenes[:3, :, :4] = scenes[3, :, 9] = 0
    for day, scene in zip(("0105", "0115", "0125", "0204", "0214"), scenes, strict=True):
        write_scene(tmp_path / f"scenes/S2_2020{day}.tif", scene, nodata=0, driver="COG", blocksize=32)
    _, example = examples("docs/formats.md", "json")
    red, nir = np.where(scenes == 0, np.nan, scenes).transpose(1, 0, 2, 3)[2:]
    ndvi = (nir - red) / (nir + red)
    with as_tif(tmp_path, json.loads(example.code)) as file:
        assert (file.crs, file.transform, np.isnan(file.nodata)) == (UTM, TRANSFORM, True)
        assert file.descriptions == ("median month=1", "median month=2")
        np.testing.assert_allclose(
            file.read(), [np.nanmedian(part, 0) for part in (ndvi[:3], ndvi[3:])], 1e-12
        )


def projected(mapping, units, x, y):
    """A map whose first pixel lies at `x` and `y`."""
    steps = 1 + np.arange(3) / 100
    coords = {dim: (dim, first * steps, {"units": units}) for dim, first in (("y", y), ("x", x))}
    values = (("time", "y", "x"), sample((2, 3, 3)), {"grid_mapping": "crs"})
    return xr.Dataset({"v": values, "crs": ((), 0, mapping)}, coords)


CONIC = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": 30.0,
    "latitude_of_projection_origin": 45.0,
    "longitude_of_central_meridian": 10.0,
}
LCC = "+proj=lcc +lat_1=30 +lat_2=30 +lat_0=45 +lon_0=10"
ROTATED = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 39.25,
    "grid_north_pole_longitude": -162.0,
}
SATELLITE = {"perspective_point_height": 35786023.0, "longitude_of_projection_origin": -75.0}
GOES = SATELLITE | {"grid_mapping_name": "geostationary", "sweep_angle_axis": "x"}
POLAR = {
    "grid_mapping_name": "polar_stereographic",
    "standard_parallel": 70.0,
    "straight_vertical_longitude_from_pole": -45.0,
    "latitude_of_projection_origin": 90.0,
}


@pytest.mark.parametrize(
    ("mapping", "units", "first", "true", "place"),
    [
        (CONIC | {"false_easting": 400.0}, "km", (800, -500), LCC, (4e5, -5e5)),
        (CONIC | {"semi_major_axis": 6371e3}, "m", (8e5, 5e5), f"{LCC} +R=6371000", (8e5, 5e5)),
        (POLAR, "100 km", (8, 5), "EPSG:3413", (8e5, 5e5)),
        ({"crs_wkt": rasterio.CRS.from_string(UTM).wkt}, "km", (500, 5300), UTM, (5e5, 53e5)),
        ({"crs_wkt": rasterio.CRS.from_epsg(2263).wkt}, "m", (3e5, 6e4), "EPSG:32118", (3e5, 6e4)),
        ({"epsg_code": "EPSG:2263"}, "US survey foot", (1e6, 2e5), "EPSG:2263", (1e6, 2e5)),
        ({"proj4": LCC}, "ft", (1e6, 2e5), LCC, (304800, 60960)),
        (GOES, "rad", (0.05, 0.1), "+proj=geos +h=35786023 +lon_0=-75 +sweep=x", (1789301.15, 3578602.3)),
        (
            SATELLITE | {"grid_mapping_name": "vertical_perspective"},
            "km",
            (800, 500),
            "+proj=nsper +h=35786023 +lon_0=-75",
            (8e5, 5e5),
        ),
        (ROTATED, "degrees", (1e-12, 5), "EPSG:4326", (18, 55.75)),
        (CONIC, "degrees", (10, 50), "EPSG:4326", (10, 50)),
    ],
)
def test_a_map_lies_at_its_true_place(tmp_path, mapping, units, first, true, place):
    with of(tmp_path, projected(mapping, units, *first), op="max", axis="time") as file:
        found = rasterio.warp.transform(file.crs, true, *zip(file.xy(0, 0)))
        np.testing.assert_allclose(np.ravel(found), place, 1e-7)


@pytest.mark.parametrize(
    ("mapping", "units", "words"),
    [
        ({"grid_mapping_name": "healpix"}, "m", "healpix"),
        ({"grid_mapping_name": "polar_stereographic"}, "m", "lacks"),
        ({"proj4": "+init=/a/file:1"}, "m", "names a file"),
        (CONIC, "K", "no length"),
    ],
)
def test_a_place_that_cannot_be_told(tmp_path, mapping, units, words):
    with refused("invalid_request", words, "Use nc"):
        of(tmp_path, projected(mapping, units, 1, 1), op="max", axis="time")


def masked(folder, expression, **job):
    source = {"uri": "a.tif", "concat": "time"}
    job |= {"source": source, "inputs": {"land": "mask.tif"}, "of": expression, "op": "max", "axis": "time"}
    return as_tif(folder, job)


@pytest.mark.parametrize("expression", ["where(land > 9, band_1, 0)", "band_1 * (land > 9)"])
def test_a_mask_of_a_wider_area_keeps_the_place(tmp_path, expression):
    write_scene(tmp_path / "a.tif", bands(1))
    wider = TRANSFORM @ rasterio.Affine.translation(-5, 0)
    write_scene(tmp_path / "mask.tif", bands(1, shape=(50, 80)), transform=wider)
    with masked(tmp_path, expression, sel={"x": {"start": TRANSFORM.c, "stop": TRANSFORM.c + 700}}) as file:
        assert (file.crs, file.transform) == (UTM, TRANSFORM)


def test_a_mask_in_another_projection(tmp_path):
    write_scene(tmp_path / "a.tif", bands(1))
    write_scene(tmp_path / "mask.tif", bands(1), crs="EPSG:32634")
    with refused("invalid_request", "different projections"):
        masked(tmp_path, "where(land > 9, band_1, 0)")
    steps = {"all": {"of": "land", "op": "mean"}, "top": {"of": "all + band_1", "op": "max", "axis": "time"}}
    job = {"source": {"uri": "a.tif", "concat": "time"}, "inputs": {"land": "mask.tif"}, "steps": steps}
    with as_tif(tmp_path, job | {"outputs": ["top"]}) as file:
        assert file.crs == UTM


def test_without_rasterio(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with refused("invalid_request", 'pip install ".[geo]"'):
        of(tmp_path, VALUES, op="max", axis="time")
