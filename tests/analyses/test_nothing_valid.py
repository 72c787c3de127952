"""Without data, a total or an extreme is missing. With nothing to add, a total is 0."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.support import direct

NAN = np.nan


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """2001 is wet, 2002 is missing, 2003 is not there, and 2004 is dry but for a missing day."""
    root = tmp_path_factory.mktemp("nothing")
    times = pd.to_datetime([f"{year}-01-0{day}" for year in (2001, 2002, 2004) for day in (1, 2)])
    data = {"pr": ("time", [2, 3, NAN, NAN, 0.5, NAN]), "known": ("time", [0, 0, 0, 1, 1, 0])}
    whole = {"whole": ("time", [2, 3, NAN, NAN, 1, NAN], {}, {"dtype": "i2", "_FillValue": -9})}
    xr.Dataset(data | whole, {"time": times}).to_netcdf(root / "a.nc", engine="h5netcdf")
    return lambda source="a.nc", **job: direct.run({"source": source, **job}, root).labelled.values


YEARS = {"groupby": {"by": "time", "freq": "YS"}}


@pytest.mark.parametrize(
    ("job", "right"),
    [
        ({"of": "pr", "op": "sum"}, [5, NAN, NAN, 0.5]),
        ({"of": "pr", "op": "prod"}, [6, NAN, NAN, 0.5]),
        ({"of": "pr >= 1", "op": "sum"}, [2, NAN, NAN, 0]),
        ({"of": "pr >= 1", "op": "longest_run"}, [2, NAN, NAN, 0]),
        ({"of": "known", "op": "sum"}, [0, 1, NAN, 1]),
        ({"of": "pr", "op": "sum", "weights": "known"}, [0, NAN, NAN, 0.5]),
        ({"of": "pr", "op": "sum", "min_count": 0}, [5, 0, 0, 0.5]),
        ({"of": "pr", "op": "prod", "min_count": 0}, [6, 1, 1, 0.5]),
        ({"of": "pr", "op": "sum", "where": "pr >= 1"}, [5, NAN, NAN, 0]),
        ({"of": "pr", "op": "prod", "where": "pr >= 1"}, [6, NAN, NAN, 1]),
        ({"of": "pr", "op": "sum", "where": "known == 0"}, [5, NAN, NAN, NAN]),
        ({"of": "pr", "op": "sum", "where": "known == 1", "skipna": False}, [0, NAN, NAN, 0.5]),
        ({"of": "pr", "op": "count"}, [2, 0, 0, 1]),
    ],
)
def test_totals_by_year(run, job, right):
    np.testing.assert_array_equal(run(**job, **YEARS), right)


@pytest.mark.parametrize(
    ("op", "right"), [("min", [2, NAN, NAN, 1]), ("argmax", [1, NAN, NAN, 4]), ("sum", [5, NAN, NAN, 1])]
)
def test_whole_numbers_of_nothing_in_a_job_without_expressions(run, op, right):
    np.testing.assert_array_equal(run({"uri": "a.nc", "variable": "whole"}, op=op, **YEARS), right)


def test_windows_scans_and_bins(run):
    padded = {"size": [2], "padding": [[2, 0]]}
    np.testing.assert_array_equal(run(of="pr", op="sum", window=padded), [0, 2, 5, 3, NAN, 0.5, 0.5])
    backward = {"time": {"step": -1}}
    np.testing.assert_array_equal(run(of="pr", op="sum", scan="time", isel=backward)[:2], [NAN, 0.5])
    bins = {"by": "time.year", "bins": [2000, 2001, 2002, 2003]}
    np.testing.assert_array_equal(run(of="pr", op="sum", groupby=bins), [5, NAN, 0])
    assert run(of="pr", op="sum", isel={"time": {"stop": 0}}) == 0
