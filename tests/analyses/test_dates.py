"""Dates mean the periods that they stand for, and neighbours are neighbours by the calendar."""

from itertools import groupby

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.support import direct
from treefold_engine.errors import TreefoldError
from treefold_service.exports import as_netcdf
from treefold_workers.results import open_result


def save(path, times, values):
    xr.Dataset({"v": ("time", np.asarray(values, float))}, {"time": times}).to_netcdf(path, engine="h5netcdf")


def write_months(path, edges, values, epoch, calendar, pointer="bounds"):
    with netCDF4.Dataset(path, "w") as file:
        for name, length in ("time", len(values)), ("x", 2), ("two", 2):
            file.createDimension(name, length)
        time = file.createVariable("time", "f8", "time")
        time.setncatts({"units": f"days since {epoch}", "calendar": calendar, pointer: "span"})
        time[:] = edges[1:]
        file.createVariable("span", "f8", ("time", "two"))[:] = np.stack([edges[:-1], edges[1:]], 1)
        file.createVariable("v", "f8", ("time", "x"))[:] = np.stack([values, values], 1)


@pytest.fixture(scope="module", params=["standard", "noleap"])
def end_stamped(request, tmp_path_factory):
    """Each month of two years holds its number from 1 to 24. Each year's file counts from its own start."""
    root = tmp_path_factory.mktemp("stamps")
    edges = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
    for year in 0, 1:
        write_months(
            root / f"{year}.nc", edges, np.arange(1, 13) + 12 * year, f"200{year + 1}-01-01", request.param
        )
    return lambda **job: direct.run({"source": "*.nc", **job}, root).labelled.values.tolist()


@pytest.mark.parametrize("of", [{}, {"of": "v"}])
@pytest.mark.parametrize(
    ("fields", "right"),
    [
        ({"groupby": "time.year", "axis": ["time", "x"]}, [1, 13]),
        ({"groupby": {"by": "time", "freq": "YS"}, "axis": ["time", "x"]}, [1, 13]),
        ({"sel": {"time": "2001-02"}}, 2),
        ({"sel": {"time": "2002"}}, 13),
        ({"sel": {"time": {"start": "2001-03-01", "stop": "2001-05-31"}}}, 3),
        ({"sel": {"time": ["2001-06", "2001-04"]}}, 4),
        ({"sel": {"time": "2001-02-01T00:00"}}, 1),
    ],
)
def test_dates_at_the_end_of_their_bounds(end_stamped, of, fields, right):
    assert end_stamped(op="min", **of, **fields) == right


def test_they_keep_their_periods_through_steps(end_stamped):
    mean = {"of": "v", "op": "mean", "axis": "x"}
    assert end_stamped(steps={"m": mean, "y": {"of": "m", "op": "min", "groupby": "time.year"}}) == [1, 13]
    assert end_stamped(steps={"m": mean, "y": {"of": "m", "op": "max", "sel": {"time": "2001"}}}) == 12
    assert end_stamped(of="v", op="min", where="time >= '2002-01'") == 13
    assert end_stamped(of="time.days_in_month", isel={"time": 0}) == 31
    assert end_stamped(of="time.month", isel={"time": 11}) == 12


def test_a_climatology_keeps_its_bounds(tmp_path):
    write_months(tmp_path / "a.nc", np.array([0, 31, 59]), [1, 2], "1991-01-01", "standard", "climatology")
    outcome = direct.run({"source": "a.nc", "op": "mean", "axis": "x"}, tmp_path)
    outputs = list(open_result(outcome.location).outputs.values())
    (tmp_path / "out.nc").write_bytes(b"".join(as_netcdf.stream(outputs)))
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert "bounds" not in file["time"].ncattrs()
        assert file[file["time"].climatology][:].tolist() == [[0, 31], [31, 59]]


@pytest.mark.parametrize("freq", ["D", "6h", "MS"])
@pytest.mark.parametrize("settings", [{}, {"leaf_bytes": 256}])
def test_a_run_ends_at_a_gap_in_time_and_at_the_end_of_its_season(tmp_path, freq, settings):
    random = np.random.default_rng(0)
    every = pd.date_range("2001", periods=800, freq=freq)
    kept = np.flatnonzero(random.random(800) < 0.9)
    values = np.zeros(800)
    values[kept] = random.random(len(kept)) < 0.95
    data = xr.Dataset({"v": ("time", values[kept])}, {"time": every[kept]})
    data.to_zarr(tmp_path / "a.zarr", encoding={"v": {"chunks": 7}}, zarr_format=2)

    def longest(flags):
        return max(len(list(run)) for holds, run in groupby(flags) if holds)

    job = {"source": "a.zarr", "of": "v > 0", "op": "longest_run"}
    assert direct.run(job, tmp_path, **settings).only == longest(values)
    by_quarter = direct.run({**job, "groupby": "time.quarter"}, tmp_path, **settings).only
    assert by_quarter.tolist() == [longest(values * (every.quarter == q)) for q in np.unique(every.quarter)]


def test_days_round_a_date_in_leap_years_and_others(tmp_path):
    times = pd.date_range("1999-03-01", "2005-10-01")
    values = np.random.default_rng(0).integers(0, 1000, len(times))
    save(tmp_path / "a.nc", times, values)
    job = {"source": "a.nc", "op": "sum", "groupby": {"by": "time.dayofyear", "window": 5}}
    right = np.zeros(366)
    for offset in range(-2, 3):
        np.add.at(right, (times + pd.Timedelta(days=offset)).day_of_year - 1, values)
    np.testing.assert_array_equal(direct.run(job, tmp_path).only, right)


@pytest.fixture
def years(tmp_path):
    times = pd.date_range("2000", "2003-12-31")
    save(tmp_path / "a.nc", times, times.year)
    cut = {"source": "a.nc", "sel": {"time": {"start": "2002"}}}
    return lambda **steps: direct.run({**cut, "steps": steps}, tmp_path).only


BASE = {"time": {"start": "2000", "stop": "2002"}}
ANNUAL = {"of": "v", "op": "mean", "groupby": "time.year"}


@pytest.mark.parametrize(
    "steps",
    [
        {"base": {"of": "v", "op": "mean", "sel": BASE}},
        {"base": {"of": "v.sel(time=slice('2000', '2002'))", "op": "mean"}},
        {
            "m": {**ANNUAL, "groupby": {"by": "time", "freq": "MS"}},
            "base": {"of": "m", "op": "mean", "sel": BASE},
        },
        {"y": ANNUAL, "base": {"of": "y", "op": "mean", "sel": {"year": {"start": 2000, "stop": 2002}}}},
    ],
)
def test_a_base_period_that_the_job_cuts_short_is_refused(years, steps):
    with pytest.raises(TreefoldError, match=r"2000.*cut short.*2002"):
        years(**steps)


@pytest.mark.parametrize(
    ("span", "right"), [({"stop": "2002"}, 2002), ({"start": "2003", "stop": "2010"}, 2003)]
)
def test_a_range_that_loses_nothing_to_the_job_is_taken(years, span, right):
    assert years(base={"of": "v", "op": "mean", "sel": {"time": span}}) == right


@pytest.mark.parametrize("padding", ["trailing", "same", "wrap"])
def test_they_keep_their_periods_under_a_rolling_window(end_stamped, padding):
    rolled = {"of": "v", "op": "count", "window": {"size": {"time": 3}, "padding": padding}}
    months = {"of": "rolled", "op": "count", "groupby": "time.year", "isel": {"x": 0}}
    assert end_stamped(steps={"rolled": rolled, "months": months}) == [12, 12]


@pytest.mark.parametrize("of", ["v * k", "k * v"])
def test_the_same_dates_without_bounds_take_their_periods(tmp_path, of):
    write_months(tmp_path / "a.nc", np.array([304, 334, 365]), [11, 12], "2001-01-01", "standard")
    save(tmp_path / "k.nc", pd.to_datetime(["2001-12-01", "2002-01-01"]), [1, 100])
    job = {"source": "a.nc", "inputs": {"k": "k.nc"}, "of": of, "op": "max"}
    grouped = direct.run(job | {"groupby": "time.month", "isel": {"x": 0}}, tmp_path).labelled
    assert grouped.to_series().to_dict() == {11: 11, 12: 1200}
    assert direct.run(job | {"sel": {"time": "2001-12"}}, tmp_path).only == 1200
