"""Rarer spellings that CF and GDAL allow."""

import numpy as np
import pytest
import rasterio
import xarray as xr

from tests.support import direct
from tests.support.scenes import TRANSFORM, bands, write_scene
from tests.support.sources import netcdf, opened, refused


@pytest.mark.parametrize("text", ["osgb: x y", "wgs: lat lon osgb: x y", "wgs:lat lon  osgb :x y"])
def test_the_long_form_of_a_grid_mapping(tmp_path, text):
    ones = np.ones((2, 2))
    mappings = {name: ("", 0, {"long_name": name}) for name in ("osgb", "wgs") if name in text}
    attrs = {"grid_mapping": text, "coordinates": "lat lon"}
    axes = {"y": ("y", [0, 1]), "x": ("x", [0, 1]), "lat": ("y x", ones), "lon": ("y x", ones)}
    netcdf(tmp_path / "a.nc", v=("t y x", [ones], attrs), **axes, **mappings)
    result = direct.run({"source": "a.nc", "op": "sum", "axis": "t"}, tmp_path).labelled
    assert result[result.attrs["grid_mapping"]].long_name == "osgb"


@pytest.mark.parametrize(
    ("calendar", "units", "numbers", "dates"),
    [
        ("tai", "seconds since 2016-12-31 23:59:58", [1, 4], ["2016-12-31T23:59:59", "2017-01-01T00:00:02"]),
        ("utc", "seconds since 2016-12-31 23:59:58", [2, 4], ["2016-12-31T23:59:59", "2017-01-01T00:00:01"]),
        ("UTC", "seconds since 2017-01-01", [-3, 0], ["2016-12-31T23:59:58", "2017-01-01"]),
        ("utc", "seconds since 1972-01-01", [0, 1420156827], ["1972-01-01", "2017-01-01"]),
        ("utc", "days since 2016-12-31", [0, 1], ["2016-12-31", "2017-01-01"]),
    ],
)
def test_atomic_and_universal_time(tmp_path, calendar, units, numbers, dates):
    netcdf(
        tmp_path / "a.nc",
        v=("time", [1.0, 2]),
        time=("time", numbers, {"units": units, "calendar": calendar}),
    )
    result = direct.run({"source": "a.nc", "of": "v"}, tmp_path).labelled
    np.testing.assert_array_equal(result.time, np.array(dates, "M8[ns]"))
    assert direct.run({"source": "a.nc", "op": "sum", "sel": {"time": "2017"}}, tmp_path).only == 2


def test_atomic_time_is_not_joined_to_that_of_clocks(tmp_path):
    for day, calendar in enumerate(["tai", "standard"]):
        time = ("time", [day], {"units": "days since 2020-01-01", "calendar": calendar})
        netcdf(tmp_path / f"{day}.nc", v=("time", [1.0]), time=time)
    with refused("invalid_request", "tai"):
        opened(tmp_path, "*.nc")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    "names", ["a.tiff a.tfw", "a.tiff a.tiffw", "a.gtif a.gfw", "a.BTF a.BFW", "a.gtif a.tfw", "a a.wld"]
)
def test_world_files_by_the_names_that_gdal_finds(tmp_path, names):
    image, world = names.split()
    write_scene(tmp_path / image, bands(1), crs=None, transform=None)
    (tmp_path / world).write_text(f"10\n0\n0\n-10\n{TRANSFORM.c}\n{TRANSFORM.f}\n")
    with rasterio.open(tmp_path / image) as file:
        expected = None if file.transform.is_identity else file.xy(0, 0)[0]
    x = opened(tmp_path, image).find("x")
    assert (x and x.labels().values[0]) == expected


def test_variables_in_groups_are_outputs(tmp_path):
    groups = {"sea": xr.Dataset({"t": ("x", [1.0, 2])}), "air/low": xr.Dataset({"t": ("x", [3.0, 4])})}
    xr.DataTree.from_dict(groups).to_netcdf(tmp_path / "a.nc")
    job = {"source": {"uri": "a.nc", "variables": "*"}, "op": "max"}
    assert direct.run(job, tmp_path).values == {"air_low_t": 4, "sea_t": 2}
