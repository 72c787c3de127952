"""Analyses written out, from `client.reduce` and from the command line."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from tests.support.climate import climate

REAL = climate()


def test_steps_take_arrays_paths_and_expressions(client, folder):
    offset = REAL.t2m.mean("time")
    steps = {
        "warm": {
            "of": "t2m - offset",
            "op": "max",
            "where": "pr > 1",
            "sel": {"time": slice("2001", "2001")},
        },
        "wet": {
            "of": "pr",
            "op": "mean",
            "where": Path("regions.nc"),
            "groupby": ["time.year", "time.season"],
            "axis": REAL.pr.dims,
        },
    }
    result = client.reduce("climate.nc", steps=steps, inputs={"offset": offset}).to_xarray()
    assert result.warm == (REAL.t2m - offset).where(REAL.pr > 1).sel(time="2001").max()
    inside = REAL.pr.where(xr.load_dataset("regions.nc").region != 0)
    xr.testing.assert_allclose(result.wet, inside.groupby(["time.year", "time.season"]).mean(...))


def test_integers_and_dates_with_gaps_come_as_xarray_has_them(client, folder):
    steps = {
        "level": {"of": "int16(t2m)", "op": "max", "axis": "time"},
        "when": {"of": "t2m", "op": "idxmax", "axis": "time"},
    }
    result = client.reduce("climate.nc", steps=steps).to_xarray()
    np.testing.assert_array_equal(result.level, np.trunc(REAL.t2m.max("time")))
    np.testing.assert_array_equal(result.when, REAL.t2m.idxmax("time"))


def test_many_variables(client, folder):
    result = client.reduce("climate.nc", "max", variables=["t2m", "pr"], axis="time")
    xr.testing.assert_equal(result.to_xarray(), REAL.max("time"))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            ["--of", "pr > 5", "--op", "sum", "--groupby", "time.year"],
            lambda: (REAL.pr > 5).groupby("time.year").sum(),
        ),
        (
            ["-v", "t2m", "--where", "pr < 1", "--op", "median", "--axis", "time"],
            lambda: REAL.t2m.where(REAL.pr < 1).median("time"),
        ),
        (
            [
                "--of",
                "pr - map.region",
                "--input",
                "map=regions.nc",
                "--weights",
                "abs(lat)",
                "--op",
                "mean",
                "--axis",
                "lat",
            ],
            lambda: (REAL.pr - xr.load_dataset("regions.nc").region).weighted(abs(REAL.lat)).mean("lat"),
        ),
        (["-v", "pr", "--op", "sum", "--scan", "time"], lambda: REAL.pr.cumsum("time")),
        (
            [
                "-v",
                "pr",
                "--op",
                "max",
                "--groupby",
                "time.year",
                "--groupby",
                "lat",
                "--bins",
                "lat=-90,0,90",
            ],
            lambda: REAL.pr.groupby("time.year").max().coarsen(lat=3).max(),
        ),
        (
            ["-v", "pr", "--op", "histogram", "--bins", "0,1,100"],
            lambda: np.histogram(REAL.pr, [0, 1, 100])[0],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:All-NaN")
def test_an_analysis_is_one_line(run, tmp_path, flags, expected):
    outcome = run("reduce", "climate.nc", *flags, "-o", tmp_path / "out.npy")
    assert (outcome.status, outcome.err) == (0, "")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected(), rtol=1e-11)


def test_every_variable_with_a_mask(run, tmp_path):
    flags = ["--variables", "*", "--where", "pr > 1", "--op", "min,max", "--axis", "time"]
    assert run("reduce", "climate.nc", *flags, "-o", tmp_path / "out.nc").err == ""
    result = xr.load_dataset(tmp_path / "out.nc")
    assert set(result) == {"t2m_min", "t2m_max", "pr_min", "pr_max"}
    np.testing.assert_array_equal(result.t2m_max, REAL.t2m.where(REAL.pr > 1).max("time"))


def test_a_job_file_with_steps(run, tmp_path):
    steps = {
        "yearly": {"of": "pr", "op": "sum", "groupby": "time.year"},
        "most": {"of": "yearly", "op": "max"},
    }
    (tmp_path / "job.json").write_text(json.dumps({"source": "climate.nc", "steps": steps}))
    name, value = run("submit", tmp_path / "job.json").out.split()
    assert (name, float(value)) == ("most", pytest.approx(REAL.pr.groupby("time.year").sum().max().item()))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--of", "pr", "-v", "t2m"], "Keep one"),
        (["--where", "pr > 1"], "Say what to reduce"),
        (["--of", "pr", "--where", "rain > 1"], "rain"),
        (["-v", "pr", "--groupby", "time.year,lat", "--bins", "-90,0"], "Say which one"),
        (["-v", "pr", "--groupby", "lat", "--bins", "lta=-90,0"], "Did you mean 'lat'"),
    ],
)
def test_unclear_flags_are_refused(run, flags, words):
    outcome = run("reduce", "climate.nc", "--op", "mean", *flags)
    assert outcome.status == 1
    assert words in outcome.err
