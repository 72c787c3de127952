"""What a lazy dataset shows, refuses and sends."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import treefold
from tests.support.climate import climate

REAL = climate()


@pytest.fixture
def ds(client, folder):
    return client.open("climate.nc")


def test_opening_is_one_request_and_writing_code_is_none(client, folder, requests):
    ds = client.open("years/*.nc")
    months = ds.t2m.sel(time=slice("2001", None)).groupby("time.month")
    series = (months - months.mean()).weighted(np.cos(np.deg2rad(ds.lat))).mean(["lat", "lon"])
    assert (series.dims, series.shape, series.dtype) == (("time",), (730,), np.float64)
    assert requests == [("POST", "/v1/datasets")]


def test_it_shows_its_dimensions_coordinates_and_variables(ds):
    assert repr(ds).splitlines()[:3] == [
        "<treefold.LazyDataset (time: 1096, lat: 6, lon: 8), 822 KiB>",
        "Coordinates:",
        "  time  (time)  datetime64[ns]  2000-01-01 2000-01-02 ... 2002-12-31",
    ]
    assert "t2m  (time, lat, lon)  float64  Temperature at 2 m [K]" in repr(ds)
    assert {"t2m", "lat", "groupby"} <= set(dir(ds))
    assert "pr" in ds._ipython_key_completions_()
    page = ds.t2m.rename("<b>").assign_attrs(note="<script>")._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        ("ds.t2", AttributeError, "Did you mean 't2m'"),
        ("ds['t2']", KeyError, "Did you mean 't2m'"),
        ("ds.t2m.maen()", AttributeError, "Did you mean 'mean'"),
        ("ds.t2m.mean('tim')", ValueError, "Did you mean 'time'"),
        ("ds.t2m.groupby('time.mnth')", AttributeError, "Did you mean 'month'"),
        ("ds.sel(lat=14)", KeyError, "The nearest is 15"),
        ("ds.sel(latt=15)", ValueError, "Did you mean 'lat'"),
        ("ds.isel(lat=6)", IndexError, "of length 6"),
        ("ds.resample(time='fortnightly')", ValueError, "Cannot resample"),
        ("ds.coarsen(lat=4)", ValueError, "boundary='trim'"),
        ("ds.t2m.rolling(time=0)", ValueError, "at least 1"),
        ("ds.t2m.quantile(90)", ValueError, "from 0 to 1"),
        ("ds.t2m.idxmax()", ValueError, "one dimension"),
        ("ds.t2m.interp(lat=0)", AttributeError, "method='nearest'"),
        ("ds.t2m.polyfit('time', 1)", AttributeError, ".slope"),
        ("ds.t2m.plot()", AttributeError, ".compute()"),
        ("ds.t2m.groupby('time.year').map(len)", AttributeError, "treefold.Reducer"),
        ("ds.t2m.weighted(ds.pr).max()", TypeError, "takes no weights"),
        ("ds.t2m.weighted(ds.pr).quantile(0.5)", ValueError, "inverted_cdf"),
        ("ds.t2m.groupby('time.year') - ds.t2m.mean()", ValueError, "along 'year'"),
        ("ds.t2m + np.ones(5)", ValueError, "does not fit"),
        ("ds.t2m + ds.pr.assign_coords(lat=ds.lat + 1)", ValueError, "share no label of 'lat'"),
        ("ds.t2m & ds.pr", TypeError, "float64"),
        ("np.sinh(ds.t2m)", TypeError, "Did you mean 'sin'"),
        ("np.nanmedian(ds.t2m)", TypeError, r".median\(\)"),
        ("np.unique(ds.t2m)", TypeError, r"compute\(\)"),
        ("setattr(ds, 't2m', ds.pr)", AttributeError, r"x\['t2m'\] ="),
        ("ds.drop_sel(lat=[14])", KeyError, "labels of 'lat'"),
        ("bool(ds.t2m.max() > 0)", TypeError, r"compute\(\)"),
        ("np.asarray(ds.t2m)", TypeError, r"compute\(\)"),
        ("float(ds.t2m.max())", TypeError, r"compute\(\)"),
        ("ds.t2m.values", TypeError, r"compute\(\)"),
        ("ds.t2m.where(ds.pr > 1, drop=True)", TypeError, r"compute\(\)"),
        ("REAL.t2m.where(ds.pr > 1)", TypeError, "ompute"),
    ],
)
def test_a_mistake_raises_at_its_line_and_reads_nothing(ds, requests, code, kind, words):
    with pytest.raises(kind, match=words) as caught:
        eval(code)
    assert isinstance(caught.value, treefold.TreefoldError)
    assert not requests


def agree(ds, *codes, real=REAL):
    """All in one job."""
    results = treefold.compute(*(eval(code, globals(), {"ds": ds}) for code in codes))
    for code, ours in zip(codes, results, strict=True):
        theirs = eval(code, globals(), {"ds": real})
        xr.testing.assert_allclose(ours, theirs, rtol=1e-12)
        assert dict(ours.sizes) == dict(theirs.sizes), code


ZONES = xr.DataArray([0, 0, 1, 1, 2, 2], {"lat": REAL.lat}, name="zone")
STATIONS = {"lat": xr.DataArray([10, -50], dims="station"), "lon": xr.DataArray([100, 0], dims="station")}


def test_arrays_mix_in_on_either_side(ds):
    agree(
        ds,
        "(REAL.t2m.mean('time') - ds.t2m).max('time')",
        "(np.arange(8) * ds.pr).where(ZONES > 0).weighted(ZONES + 1).mean(['time', 'lat'])",
        "ds.pr.groupby(ZONES).sum(...)",
        "(REAL.isel(time=0) / ds).min('time')",
    )


def test_values_with_other_labels_share_one_job(ds, requests):
    agree(ds, "ds.pr.resample(time='YS').sum()", "ds.resample(time='MS').max()", "ds.t2m[:3, 0]")
    assert requests.count(("POST", "/v1/jobs")) == 1


def test_points_and_absent_groups(ds):
    agree(
        ds,
        "ds.t2m.sel(STATIONS, method='nearest').mean('time')",
        "ds.pr.groupby('time.dayofyear') - ds.pr.sel(time='2001').groupby('time.dayofyear').mean()",
        "ds.assign(change=lambda ds: ds.pr.diff('time')).rename(t2m='tas', lat='y').isel(time=[0, 1, 9])",
    )


def test_a_notebooks_shorthands(ds):
    agree(
        ds,
        "ds.t2m.loc['2001-03':'2001-05', :0].mean('time')",
        "ds.loc[{'lat': 15}].head(time=9).tail(time=5).thin(lon=3).chunk(time=2).reset_coords(drop=True)",
        "ds.pr.drop_sel(lat=[15]).max('time').reindex(lon=[45, 7, 0])",
        "ds.pr[:40].assign_coords(day=ds.time[:40].dt.dayofyear).swap_dims(time='day').sel(day=slice(3, 9))",
        "ds.pr.groupby(ds.time.dt.strftime('%m-%d')).max()",
        "ds.pr.groupby(ds.time.dt.isocalendar().week).min()",
        "ds.pr.resample(time=xr.groupers.SeasonResampler(['DJF', 'JJAS'])).max()",
        "np.std(ds.t2m.sel(time=ds.time.max()), axis=-1)",
    )
    assert float(ds.lat.max()) == REAL.lat.max()
    np.testing.assert_array_equal(np.meshgrid(ds.lon, ds.lat), np.meshgrid(REAL.lon, REAL.lat))


def test_coordinates_are_set_in_place(ds):
    results = []
    for dataset in (ds, REAL.copy()):
        dataset.coords["lon"] = (dataset.lon + 180) % 360 - 180
        rain = dataset.sortby("lon").pr
        rain["month"] = rain.time.dt.month
        del rain.coords["lat"]
        results.append(rain.groupby("month").max().compute())
    xr.testing.assert_equal(*results)


def test_flags_with_a_fill_keep_their_bits(client, root):
    flags = xr.Dataset({"qa": ("x", np.uint16([1, 8, 24, 64]), {"_FillValue": np.uint16(1)})})
    flags.to_netcdf(root / "flags.nc", engine="h5netcdf")
    qa = client.open("flags.nc").qa
    assert ((qa[::-1] >> 3) & 1 == 0).compute().values.tolist() == [True, False, False, False]


def test_filling(ds):
    wet = ds.pr.where(ds.pr > 3).isel(lat=0, lon=0)
    series = REAL.pr.where(REAL.pr > 3).isel(lat=0, lon=0).to_series()
    ours = treefold.compute(wet.ffill("time"), wet.bfill("time", limit=2), wet.cummax("time"))
    for result, expected in zip(
        ours, [series.ffill(), series.bfill(limit=2), series.cummax().ffill()], strict=True
    ):
        np.testing.assert_array_equal(result, expected)


def test_a_models_calendar_packed_integers_and_a_curved_grid(client, root):
    time = xr.date_range("2000-01-01", periods=72, freq="10D", calendar="360_day", use_cftime=True)
    counts = np.random.default_rng(0).integers(0, 5, (72, 2, 3)).astype("f4")
    real = xr.Dataset(
        {"class": (("time", "y", "x"), np.where(counts == 0, np.nan, counts))},
        {"time": time, "nav_lat": (("y", "x"), np.arange(6.0).reshape(2, 3)), "height": 2.0},
    )
    real.to_netcdf(
        root / "model.nc", engine="h5netcdf", encoding={"class": {"dtype": "i2", "_FillValue": -1}}
    )
    ds = client.open("model.nc")
    assert ds["class"].dtype == np.float32
    assert (ds.time.min().compute().item(), ds.time.max().compute().item()) == (time[0], time[-1])
    with pytest.raises(treefold.TreefoldError, match="cannot be padded"):
        ds.coarsen(time=7, boundary="pad").mean()
    codes = (
        "ds['class'].resample(time='QS').max()",
        "(ds['class'] != 2).sel(time=slice('2000-02-30', '2001')).sum('time')",
    )
    agree(
        ds,
        *codes,
        "ds['class'].weighted(ds.nav_lat).sum('x').isel(time=0)",
        "ds['class'].idxmax('time')",
        real=real,
    )


def test_the_job_stands_alone_and_its_plan_is_readable(ds, client, service):
    base = ds.t2m.sel(time=slice("2000", "2001")).groupby("time.month").mean()
    anomaly = (ds.t2m.groupby("time.month") - base).where(ZONES > 0).max("time").rename("warmest")
    anomaly.attrs["comment"] = "Mine"
    job = service.submit(wait=60, **json.loads(json.dumps(anomaly.to_job())))
    expected = anomaly.compute()
    assert expected.comment == "Mine"
    assert ".sel(time=slice('2000', '2001'))" in json.dumps(anomaly.to_job())
    xr.testing.assert_equal(client.job(job["id"]).result().to_xarray().warmest, expected)
    xr.testing.assert_equal(client.open(anomaly.submit()).warmest.max("lon").compute(), expected.max("lon"))
    title, heading, first, second, *_ = repr(anomaly.plan()).splitlines()
    assert ("of memory" in title, heading) == (True, "Passes:")
    assert "reads t2m" in first
    assert second.startswith("  2.")


def test_a_long_loop_is_still_one_job(ds):
    x = expected = 0
    for turn in range(150):
        x, expected = (x + ds.pr[0]) / 2 + turn, (expected + REAL.pr[0]) / 2 + turn
    xr.testing.assert_allclose(x.compute(), expected, rtol=1e-14)


def test_data_that_has_changed_is_not_given_the_old_labels(client, root):
    def write(start):
        days = pd.date_range(start, periods=3)
        xr.Dataset({"v": ("time", [1.0, 2, 3])}, {"time": days}).to_netcdf(
            root / "latest.nc", engine="h5netcdf"
        )

    write("2020-01-01")
    ds = client.open("latest.nc")
    write("2020-01-02")
    with pytest.raises(treefold.TreefoldError, match="Open it again"):
        (ds.v * 2).compute()


def test_an_array_file_a_dataset_in_memory_and_a_reducer(client, root):
    np.save(root / "plain.npy", np.arange(6).reshape(2, 3))
    total = treefold.Reducer(init=0, merge=np.add)
    plain = client.open("plain.npy")["data"].reduce(total, "dim_0", dtype=int)
    sent = client.open(REAL.isel(time=slice(40))).pr.groupby("time.month").max()
    sums, maxima = treefold.compute(plain, sent)
    assert sums.values.tolist() == [3, 5, 7]
    xr.testing.assert_equal(maxima, REAL.pr[:40].groupby("time.month").max())


def test_a_refresh_follows_the_selection_as_it_was_written_or_fails(client, root):
    folder = root / "growing"
    folder.mkdir()
    days = pd.date_range("2000-12-01", periods=40)
    values = np.where(np.arange(40) % 10 == 9, np.nan, np.arange(40.0))
    real = xr.Dataset({"t": ("time", values)}, {"time": days}).t
    following = {
        "latest": lambda t: t.tail(time=5).sum(),
        "yesterday": lambda t: t.isel(time=-2),
        "backward": lambda t: t[::-1].cumsum("time").sum(),
        "year": lambda t: t.sel(time="2000").sum(),
        "day": lambda t: t.sel(time=days[3]),
        "since": lambda t: t.sel(time=slice(days[5].to_datetime64(), None)).sum(),
    }
    real[:20].to_netcdf(folder / "a.nc")
    lazy = client.open(folder / "*.nc", concat="time")
    steps = lazy.assign(
        {name: spell(lazy.t).drop_vars("time", errors="ignore") for name, spell in following.items()}
    )
    job = steps[list(following)].submit(refreshable=True).wait()
    masked = lazy.t.sel(time=lazy.time.dt.day > 3).sum()
    frozen = masked.submit(refreshable=True).wait()
    real[20:].to_netcdf(folder / "b.nc")

    result = job.refresh().result()
    assert {name: result[name] for name in following} == {
        name: spell(real).item() for name, spell in following.items()
    }
    for stale in (masked.compute, lambda: frozen.refresh().result()):
        with pytest.raises(treefold.TreefoldError, match=r"40 positions.*worked out for 20"):
            stale()


def test_bins_are_an_interval_index(ds):
    zones = [each.t2m.groupby_bins("lat", [-90, 0, 90]).max(...) for each in (ds, REAL)]
    xr.testing.assert_equal(zones[0].compute(), zones[1])


def test_a_data_array_is_called_by_its_name_or_x(client):
    rain = xr.DataArray([1, 2, 4], dims="day", name="rain")
    for source in (rain, client.upload(rain)):
        assert client.reduce(source, "sum", of="rain * x")["sum"] == 21
