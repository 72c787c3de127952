"""Computing, keeping, submitting and writing lazy values, and the labels that they belong to."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import treefold
from tests.support.against_xarray import assert_alike


def test_values_with_other_labels_share_one_job(ds, real, jobs):
    def values(data):
        return data.k.resample(time="YS").sum(), {"most": data[["k"]].max()}, data.tas[:3, 0], 7

    ours, theirs = treefold.compute(*values(ds)), values(real)
    assert (len(jobs), ours[3]) == (1, 7)
    xr.testing.assert_identical(ours[0], theirs[0])
    xr.testing.assert_identical(ours[1]["most"], theirs[1]["most"])
    xr.testing.assert_identical(ours[2], theirs[2])


def test_the_job_stands_alone_and_its_result_has_the_labels(ds, client, service):
    warmest = (ds.tas.groupby("time.month") - ds.tas.groupby("time.month").mean()).max("lon")
    warmest = warmest.rename("warmest").assign_attrs(comment="Mine").assign_coords(run="a")
    job = service.submit(wait=60, **json.loads(json.dumps(warmest.treefold.to_job())))
    expected = warmest.compute()
    xr.testing.assert_identical(client.job(job["id"]).result().to_xarray().warmest, expected)
    xr.testing.assert_identical(client.open(client.job(job["id"])).warmest.compute(), expected)
    assert "reads tas" in repr(warmest.treefold.plan())


def test_what_is_persisted_is_not_computed_again(ds, real, jobs):
    kept = ds.k.cumsum("time").persist()
    xr.testing.assert_identical(kept.max("time").compute(), real.k.cumsum("time").max("time"))
    assert [b"weather.zarr" in body for body in jobs] == [True, False]


@pytest.mark.filterwarnings("ignore:Consolidated", "ignore:The data type")
@pytest.mark.parametrize("at_once", [2**20, 2000], ids=["whole", "in slabs"])
def test_writing_files(ds, real, tmp_path, monkeypatch, at_once):
    monkeypatch.setattr("treefold._xarray.manager._STORED_AT_ONCE", at_once)
    ds[["k"]].to_netcdf(tmp_path / "a.nc")
    ds[["k"]].isel(time=slice(40)).to_zarr(tmp_path / "a.zarr")
    ds[["k"]].isel(time=slice(40, None)).to_zarr(tmp_path / "a.zarr", append_dim="time")
    for name in ("a.nc", "a.zarr"):
        xr.testing.assert_equal(xr.load_dataset(tmp_path / name).k.variable, real.k.variable)
    xr.testing.assert_identical(pickle.loads(pickle.dumps(ds.land)), real.land)


def test_a_long_loop_is_still_one_job(ds, real, jobs):
    x = expected = 0
    for turn in range(150):
        x, expected = (x + ds.land) / 2 + turn, (expected + real.land) / 2 + turn
    assert_alike(x.compute(), expected, 1e-14)
    assert len(jobs) == 1


def test_whole_numbers_never_wrap(client):
    bands = client.open(
        xr.Dataset({"red": ("x", np.uint16([5, 60000])), "nir": ("x", np.uint16([2, 60000]))})
    )
    assert ((bands.nir - bands.red) / (bands.nir + bands.red)).values.tolist() == [-3 / 7, 0]
    with pytest.raises(treefold.TreefoldError, match="astype"):
        (bands.nir - bands.red).compute()


def test_mistakes_that_only_values_show_are_the_usual_errors(ds):
    with pytest.raises(ValueError, match="cannot contain missing"):
        ds.k.weighted(ds.tas).mean().compute()
    with pytest.raises(IndexError, match="out of bounds"):
        ds.land.isel(lat=ds.region.sum("lat")).compute()


def test_data_that_has_changed_is_not_given_the_old_labels(client, root):
    def write(start, lat):
        data = xr.DataArray(np.ones((3, 2)), {"time": pd.date_range(start, periods=3), "lat": lat})
        data.to_dataset(name="v").to_netcdf(root / "latest.nc", engine="h5netcdf")

    for change in (("2020-01-02", [0, 1]), ("2020-01-01", [1, 0])):
        write("2020-01-01", [0, 1])
        total = client.open(root / "latest.nc").v.isel(time=0).sum()
        job = total.treefold.submit(refreshable=True).wait()
        write(*change)
        for stale in (total.compute, job.refresh):
            with pytest.raises(treefold.TreefoldError, match="Open it again") as caught:
                stale()
            assert caught.value.code == "conflict"


def test_a_notebook_that_runs_again_reads_what_is_new(client, root):
    folder = root / "arriving-days"
    folder.mkdir()
    days = pd.date_range("2000-05-01", periods=281)
    real = xr.DataArray(np.random.default_rng(0).random((281, 50)), {"time": days}, ["time", "x"], "t")

    def notebook(t):
        return (t - 1).groupby("time.month").mean().sel(month=7)

    def run():
        job = notebook(client.open(folder / "*.nc").t).treefold.submit(refreshable=True).wait()
        return job.plan, job.result().to_xarray().t

    for start in range(0, 280, 28):
        real[start : start + 28].to_netcdf(folder / f"{start:03}.nc")
    assert run()[0]["bytes_reused"] == 0
    real[280:].to_netcdf(folder / "280.nc")
    plan, july = run()
    assert_alike(july, notebook(real), 1e-14, attrs=False)
    assert plan["bytes_read"] < 0.1 * real.nbytes < plan["bytes_reused"]
