"""`tif` downloads, as rasterio opens them."""

import json
import sys

import numpy as np
import pytest
import rasterio
import xarray as xr

from tests.support.direct import run
from tests.support.docs import examples
from tests.support.results import exported
from tests.support.scenes import TRANSFORM, UTM, bands, write_scene
from tests.support.sources import refused, sample
from treefold_workers.data.results import open_result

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
    (folder / "out.tif").write_bytes(exported(open_result(run(job, folder).location), name, "tif"))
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
    (example,) = examples("docs/formats.md", "json")
    red, nir = np.where(scenes == 0, np.nan, scenes).transpose(1, 0, 2, 3)[2:]
    ndvi = (nir - red) / (nir + red)
    with as_tif(tmp_path, json.loads(example.code)) as file:
        assert (file.crs, file.transform, np.isnan(file.nodata)) == (UTM, TRANSFORM, True)
        assert file.descriptions == ("median month=1", "median month=2")
        np.testing.assert_allclose(
            file.read(), [np.nanmedian(part, 0) for part in (ndvi[:3], ndvi[3:])], 1e-12
        )


def test_without_rasterio(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with refused("invalid_request", 'pip install ".[geo]"'):
        of(tmp_path, VALUES, op="max", axis="time")
