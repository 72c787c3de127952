"""What `client.open` gives, beside what xarray makes of the same files."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import treefold
from tests.support.climate import write_climate
from tests.support.sources import geotiff


def model_output(calendar):
    time = xr.date_range("2000-01-01", periods=6, freq="30D", calendar=calendar)
    counts = np.random.default_rng(0).integers(0, 5, (6, 2, 3)).astype("f4")
    gappy = np.where(counts == 0, np.nan, counts)
    dims = ("time", "y", "x")
    dataset = xr.Dataset(
        {
            "class": (dims, gappy, {"flag_values": np.int16([1, 2]), "grid_mapping": "crs"}),
            "packed": (dims, gappy / 4, {"units": "K", "factor": np.float32(0.1)}),
            "is_wet": (dims, counts > 2),
            "onset": (dims[1:], pd.to_datetime(["2001", None, "2003"] * 2).values.reshape(2, 3)),
            "lead": ("x", pd.to_timedelta([1, 2, 36], "h")),
            "station": ("x", ["a", "bb", "Zürich"]),
            "crs": ((), 0, {"grid_mapping_name": "latitude_longitude"}),
            "time_bnds": (("time", "nv"), np.stack([time, time.shift(1, "30D")], 1)),
        },
        {"time": ("time", time, {"bounds": "time_bnds"}), "height": 2.0},
        {"title": "A run", "version": 3},
    ).assign_coords(nav_lat=(dims[1:], np.arange(6.0).reshape(2, 3)))
    dataset["class"].encoding = {"dtype": "i2", "_FillValue": -1}
    dataset.packed.encoding = {"dtype": "i2", "_FillValue": -1, "scale_factor": 0.25, "add_offset": 1.0}
    dataset.time.encoding["units"] = "days since 2000-01-01"
    return dataset


def assert_same(ours, theirs):
    assert {name: each.dtype for name, each in ours.data_vars.items() if each.dtype.kind not in "OUT"} == {
        name: each.dtype for name, each in theirs.data_vars.items() if each.dtype.kind not in "OUT"
    }
    xr.testing.assert_identical(ours.compute(), theirs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "calendar", "options"),
    [
        ("model.nc", "360_day", {}),
        ("model.zarr", "standard", {"chunks": {}}),
        ("raw.nc", "noleap", {"decode_times": False, "drop_variables": ["packed"]}),
        ("grouped.nc", "standard", {"group": "ocean/surface"}),
    ],
)
def test_a_file_opens_as_in_xarray(client, root, name, calendar, options):
    dataset = model_output(calendar)
    (dataset.to_zarr if name.endswith("zarr") else dataset.to_netcdf)(root / name, group=options.get("group"))
    ours = client.open(root / name, **options)
    assert type(ours) is xr.Dataset
    assert_same(ours, xr.open_dataset(root / name, **options).compute())


def test_many_files_open_as_in_xarray(client, root):
    write_climate(root)

    def coldest(year):
        return year.t2m.min("time").expand_dims(year=[int(year.time.dt.year[0])]).to_dataset()

    for options in ({}, {"preprocess": coldest}):
        pattern = str(root / "years/*.nc")
        assert_same(client.open(pattern, **options), xr.open_mfdataset(pattern, **options).compute())


def test_the_engine_uses_the_service_that_is_named(service, weather_store, real, monkeypatch):
    monkeypatch.setenv("TREEFOLD_URL", service.url)
    monkeypatch.setenv("TREEFOLD_TOKEN", service.token)
    ds = xr.open_dataset(weather_store, engine="treefold", chunks={"time": 5}, drop_variables="pr")
    assert "treefold.array" in repr(ds.k)
    xr.testing.assert_equal(ds.max("time").compute(), real.drop_vars("pr").max("time"))


def test_opening_and_writing_code_run_no_job(client, weather_store, jobs):
    ds = client.open(weather_store)
    months = ds.tas.sel(time=slice("2001", None)).groupby("time.month")
    series = (months - months.mean()).weighted(ds.land).mean(["lat", "lon"])
    assert "treefold.array" in repr(ds) + repr(series) + ds._repr_html_()
    assert not jobs


def test_an_array_file_a_dataset_in_memory_and_a_result(client, root, real):
    np.save(root / "plain.npy", np.arange(6).reshape(2, 3))
    sent = client.open(real).k.groupby("time.month").max()
    kept = client.open(sent.treefold.submit()).k
    sums, maxima = treefold.compute(client.open(root / "plain.npy")["data"].sum("dim_0"), kept)
    assert sums.values.tolist() == [3, 5, 7]
    xr.testing.assert_identical(maxima, real.k.groupby("time.month").max())


def test_every_hook_fits_this_xarray(ds):
    from treefold._xarray.hooks.attaching import UNATTACHED

    assert not UNATTACHED


def test_importing_and_installing_change_nothing_for_other_arrays(weather_store):
    code = f"""
import sys, xarray as xr, treefold
from xarray.namedarray.parallelcompat import list_chunkmanagers
ds = xr.open_dataset({weather_store!r}, consolidated=False)
assert "treefold" in xr.backends.list_engines() and "treefold" not in list_chunkmanagers()
assert not [name for name in sys.modules if name.startswith(("treefold._xarray.hooks", "treefold._array"))]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_dask_and_numpy_arrays_are_left_alone_after_an_open(ds, real, jobs):
    chunked = real.chunk(time=10).tas.rolling(time=2).mean().groupby("time.year").max()
    assert type(chunked.data).__module__.startswith("dask")
    xr.testing.assert_allclose(chunked, real.tas.rolling(time=2).mean().groupby("time.year").max())
    assert not jobs


def test_files_of_members_and_variables_are_one_dataset(client, root):
    (folder := root / "members").mkdir()
    model_output("noleap")[["packed", "class", "crs", "time_bnds"]].to_netcdf(folder / "whole")
    whole = xr.load_dataset(folder / "whole")
    for member, steps in ("a", [[0, 1], [2, 3, 4, 5]]), ("b", [[1, 2, 3]]):
        for name, number in itertools.product(["packed", "class"], range(len(steps))):
            part = whole[[name, "crs", "time_bnds"]].isel(time=steps[number])
            part.to_netcdf(folder / f"{name}_{member}_{number}.nc")
    ours = client.open(str(folder / "{variable}_{member}_*.nc"))
    maps = whole[["packed", "class"]]
    members = xr.concat([maps, maps.isel(time=[1, 2, 3])], pd.Index(["a", "b"], name="member"), join="outer")
    expected = members.assign(crs=whole.crs, time_bnds=whole.time_bnds)
    xr.testing.assert_equal(ours.compute(), expected)
    xr.testing.assert_equal(ours.packed.count("member").compute(), expected.packed.count("member"))


def test_scenes_with_other_edges_have_bands_by_their_descriptions(client, root):
    for day, column in (1, 0), (2, 1):
        values = np.array([[[day, day]], [[5, 7]]], "u2")
        geotiff(root / f"edges/2020010{day}.tif", values, 0, column, descriptions=["red", "nir"])
    ours = client.open(str(root / "edges/{time:%Y%m%d}.tif"))
    assert list(ours) == ["band_1", "band_2", "red", "nir"]
    assert (ours.nir - ours.band_1).mean("time").values.tolist() == [[4, 4.5, 5]]
    assert ours.red.sel(time="2020-01-02", x=500075).item() == 2


def test_variables_of_one_name_in_several_groups(client, root):
    path = str(root / "realms.nc")
    xr.Dataset({"ocean_sst": ("x", [7])}).to_netcdf(path)
    for group, value in ("ocean", 1), ("land", 2):
        xr.Dataset({"sst": ("x", [value])}).to_netcdf(path, group=group, mode="a")
    result = client.reduce({"uri": path, "variables": ["ocean/sst", "/land/sst", "ocean_sst"]}, "sum")
    assert [result[name] for name in ("ocean_sst_2", "land_sst", "ocean_sst")] == [1, 2, 7]
    with pytest.raises(treefold.TreefoldError, match="one name"):
        client.open(path, variables=["ocean/sst", "land/sst"])
