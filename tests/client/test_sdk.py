"""Values go to a real service and come back the same."""

import datetime
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import treefold
from tests.support.climate import climate
from treefold._sending import npy
from treefold_engine.dtypes import NUMBERS

T2M = {"uri": "climate.nc", "variable": "t2m"}


def test_importing_loads_nothing_heavy():
    code = "import sys, treefold, treefold.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    heavy = {"dask", "distributed", "llvmlite", "numpy", "pydantic", "rich", "treefold_service", "xarray"}
    assert not loaded & heavy


def test_the_exports():
    functions = (
        "cast exp floor fma highest imag isfinite isnan log log1p lowest maximum minimum real sqrt where"
    )
    classes = "Client Job Plan Reducer Result TreefoldError TreefoldWarning compute local"
    expected = {*functions.split(), *classes.split(), *NUMBERS} - {"bool"}
    assert set(treefold.__all__) == expected | {"__version__"}
    assert {name for name in vars(treefold) if not name.startswith("_")} - {"cli"} == expected


@pytest.mark.parametrize("size", [40, 1100], ids=["in the job", "as npy"])
@pytest.mark.parametrize("name", [*NUMBERS, "datetime64[ns]", "timedelta64[s]"])
def test_every_dtype_keeps_its_bits(client, name, size):
    dtype = NUMBERS.get(name) or np.dtype(name)
    random = np.random.default_rng(size)
    values = random.integers(0, 2 if name == "bool" else 256, size * dtype.itemsize, "u1").view(dtype)
    if "float" in name or "complex" in name:
        with np.errstate(invalid="ignore"):
            values[~np.isfinite(values)] = 1
        values[:3] = [np.inf, -np.inf, 0.0 if dtype.kind == "c" else -0.0]
    op = "sum" if dtype.kind == "c" else "max"
    back = np.asarray(client.reduce(values, op, axis=[]))
    assert (back.dtype, back.tobytes()) == (dtype, values.tobytes())
    assert back.flags.writeable


@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, lambda a: a.astype(">f8"), lambda a: a[::-1, ::2].swapaxes(0, 2), lambda a: a[:, :0]],
    ids=["fortran", "big-endian", "strided", "empty"],
)
def test_any_layout_uploads_in_slabs(client, monkeypatch, arrange):
    monkeypatch.setattr(npy, "SLAB_BYTES", 500)
    values = arrange(np.arange(4200.0).reshape(7, 20, 30))
    np.testing.assert_array_equal(
        client.reduce(values, "sum", axis=1)["sum"], values.sum(axis=1), strict=False
    )


def test_a_small_job_is_one_request(client, requests):
    result = client.reduce(np.array([1, np.nan, 3], "f4"), ["sum", "count"], skipna=np.True_)
    assert {name: (value.dtype, value.shape, value) for name, value in result.items()} == {
        "sum": ("float32", (), 4),
        "count": ("int64", (), 2),
    }
    assert requests == [("POST", "/v1/jobs")]


@pytest.mark.parametrize("op", ["sum", "no such op"])
def test_reduce_deletes_its_uploads(client, requests, op):
    try:
        assert client.reduce(np.ones(2000), op, weights=np.full(2000, 2))["sum"] == 4000
    except treefold.TreefoldError:
        assert op != "sum"
    deleted = [path.rpartition("/")[2] for method, path in requests if method == "DELETE"]
    assert len(deleted) == 2
    with pytest.raises(treefold.TreefoldError) as caught:
        client.reduce({"upload": deleted[0]}, "sum")
    assert caught.value.code == "not_found"


def test_an_upload_serves_several_jobs(client, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(5))
    for source in (client.upload(np.arange(5)), client.upload(tmp_path / "a.npy")):
        assert [int(client.reduce(source, op)) for op in ("sum", "max")] == [10, 4]


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_a_mask_is_not_lost(client, dtype):
    values = np.ma.masked_greater(np.array([[1, 99, 3], [4, 5, 99]], dtype), 50)
    np.testing.assert_array_equal(client.reduce(values, "mean", axis=1)["mean"], [2, 4.5])
    assert client.reduce(values, "sum", where=np.array([0, 1, 1]))["sum"] == 8
    assert client.reduce(np.ones((2, 3)), "sum", weights=values)["sum"] == 13
    assert client.reduce(np.ones((2, 3)), "count", where=values)["count"] == 4
    assert list(client.reduce(np.ones((2, 3)), "count", groupby=values).to_xarray().group) == [1, 3, 4, 5]
    with pytest.raises(treefold.TreefoldError, match="mask"):
        client.reduce({"data": values}, "sum")


def test_a_data_array_keeps_its_labels_and_skips_nan(client):
    t2m = climate().t2m.chunk(time=400).copy()
    t2m[3, 1, 1] = np.nan
    t2m = t2m.assign_coords(area=t2m.lat * t2m.lon, name=("lon", list("abcdefgh")), height=2.0)
    ours = client.reduce(t2m, "mean", axis="time").to_xarray()["mean"]
    xr.testing.assert_allclose(ours, t2m.mean("time").compute())
    assert ours.attrs["units"] == "K"
    weights = np.cos(np.radians(t2m.lat))
    ours = client.reduce(t2m, "mean", axis=("lat", "lon"), weights=weights).to_xarray()["mean"]
    xr.testing.assert_allclose(ours, t2m.weighted(weights).mean(("lat", "lon")).compute())


@pytest.mark.parametrize("calendar", ["360_day", "noleap", "standard"])
def test_dates_in_any_calendar(client, calendar):
    time = xr.date_range("1999-12-01", periods=200, freq="12h", calendar=calendar)
    series = xr.DataArray(np.arange(200.0), {"time": time})
    ours = client.reduce(series, "sum", groupby={"by": "time", "freq": "MS"}).to_xarray()["sum"]
    xr.testing.assert_equal(ours, series.resample(time="MS").sum())
    assert client.reduce(series, "sum", sel={"time": slice(time[2], time[4])})["sum"] == 9


def test_bins_become_intervals(client, folder):
    ours = client.reduce(T2M, "count", groupby={"by": "lat", "bins": np.array([-np.inf, 0, 90])}).to_xarray()
    assert list(ours.lat_bins.values) == [pd.Interval(-np.inf, 0), pd.Interval(0, 90)]


@pytest.mark.parametrize("dtype", ["U", "S", "O", "T"])
def test_text_labels(client, dtype):
    result = client.reduce(
        np.arange(4), "sum", groupby={"labels": np.array(["b", "a", "b", "a"], dtype), "axis": 0}
    )
    assert result.to_xarray()["sum"].to_series().to_dict() == {"a": 4, "b": 2}


def test_pythons_spellings(client, folder):
    ours = client.reduce(
        {"uri": folder / "climate.nc", "variable": "t2m"},
        ({"name": "max", "as": "top"}, {"name": "mean", "dtype": np.float32}),
        axis=(np.int64(0),),
        sel={"time": slice(datetime.date(2001, 1, 1), np.datetime64("2001-01-31"))},
        isel={1: slice(None, None, -2), 2: np.int8(3)},
    )
    expected = climate().t2m.sel(time="2001-01")[:, ::-2, 3]
    assert list(ours) == ["top", "mean"]
    np.testing.assert_array_equal(ours["top"], expected.max("time"))
    assert ours["mean"].dtype == "float32"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"axes": 0}, "Use 'axis'"),
        ({"axis": {0}}, "axis: {0} is a set"),
        ({"isel": {0: 1, "0": 2}}, "twice"),
        ({"op": np.mean}, "treefold.Reducer"),
        ({"source": [1, 2, 3]}, "np.array"),
        ({"source": np.array([{}, 1])}, "dtype object"),
        ({"source": xr.Dataset({"rain": 1})}, "rain"),
        ({"groupby": np.array(["a", None, "b"])}, "holds None"),
        ({"weights": [[1], [2, 3]]}, "different lengths"),
    ],
)
def test_bad_arguments_are_explained(client, arguments, said):
    with pytest.raises(treefold.TreefoldError) as caught:
        client.reduce(**{"source": np.ones(3), "op": "sum", **arguments})
    assert caught.value.code == "invalid_request"
    assert said in caught.value.detail


def test_a_job_from_start_to_end(client):
    job = client.submit(np.arange(2000), "sum", window={"size": (2,), "stride": (2,)})
    assert client.reduce(job, "max")["max"] == 3997
    again = client.job(job.id)
    assert (again.status, again.error, again.cancel().status) == ("succeeded", None, "succeeded")
    assert again.progress["done"] == again.progress["total"]
    listed = next(each for each in client.jobs() if each.id == job.id)
    assert listed.result()["sum"][0] == 1
    job.delete()
    with pytest.raises(treefold.TreefoldError) as caught:
        client.job(job.id)
    assert caught.value.code == "not_found"


def test_a_failed_job_raises_from_result_only(client):
    job = client.submit(np.full(4, 3 * 10**18), "sum")
    assert job.wait().status == "failed"
    with pytest.raises(treefold.TreefoldError) as caught:
        job.result()
    assert caught.value.code == "overflow"
    assert "overflow" in job._repr_html_()


def test_a_result_is_a_mapping(client):
    result = client.reduce(np.arange(4.0), ["min", "max"])
    assert (len(result), "min" in result, result.get("mean")) == (2, True, None)
    with pytest.raises(KeyError, match="min, max"):
        result["mean"]
    with pytest.raises(treefold.TreefoldError, match="2 outputs"):
        np.asarray(result)


def test_names_stay_text(client):
    name = "<b>a&b ?#%"
    source = xr.DataArray(np.ones((1500, 2)), dims=["<i>", "y"])
    result = client.reduce(source, {"name": "sum", "as": name}, axis="y")
    assert result[name].sum() == 3000
    for html in (result._repr_html_(), result.job._repr_html_()):
        assert "&lt;b&gt;a&amp;b" in html
        assert "<b>" not in html
        assert "<i>" not in html


def test_an_output_is_fetched_only_on_request(client, root, requests):
    result = client.reduce(np.ones((1500, 2)), "sum", axis=1, output=root / "lazy.zarr")
    assert not [path for method, path in requests if "/outputs" in path]
    np.testing.assert_array_equal(result["sum"], xr.open_zarr(root / "lazy.zarr")["sum"])


def test_a_jobs_warnings_are_raised(client):
    with pytest.warns(treefold.TreefoldWarning):
        result = client.reduce(np.zeros(0), "count")
    assert result.warnings


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda n: int(client.reduce(np.arange(n), "sum")), range(2, 14))
    assert list(totals) == [n * (n - 1) // 2 for n in range(2, 14)]


def test_the_consoles_link_carries_the_token(service):
    with treefold.Client(f"{service.url}/#token={service.token}") as linked:
        assert linked.plan(np.ones(3), "sum")["tasks"] >= 1
    with pytest.raises(treefold.TreefoldError) as caught:
        treefold.Client(service.url, token="wrong").reduce(np.ones(10**6), "sum")
    assert caught.value.code == "unauthorized"


def test_a_lazy_array_that_cannot_be_read_is_not_a_network_failure(client):
    def unreadable(block):
        raise OSError("the disk has gone")

    lazy = xr.DataArray(np.ones(2000)).chunk().data.map_blocks(unreadable, meta=np.ones(0))
    with pytest.raises(treefold.TreefoldError, match="the disk has gone") as caught:
        client.reduce(lazy, "sum")
    assert caught.value.code == "unreadable_source"
