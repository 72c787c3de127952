"""Files and operands are put together only where their labels mean the same."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.support.direct import run
from tests.support.sources import netcdf, refused

DAYS = {"units": "days since 2000-01-01"}
UNIX = {"units": "seconds since 1970-01-01"}
ALL = {"uri": "*.nc", "variable": "v"}
GRID = np.arange(6.0).reshape(2, 3) / 10 + 40


def write_pair(folder, dims, first, second):
    """Two files of one time step, whose coordinate `c` is given as (values, attributes)."""
    shape = np.shape(first[0])
    return [
        netcdf(
            folder / f"{step}.nc",
            time=("time", [step], DAYS),
            c=(dims, *labels),
            v=(f"time {dims}", np.ones((1, *shape)), {"coordinates": "c"}),
        )
        | {"concat": "time"}
        for step, labels in enumerate((first, second))
    ]


def ways_to_combine(folder, dims, first, second):
    write_pair(folder, dims, first, second)
    ours, theirs = (
        netcdf(folder / name, c=(dims, *labels), v=(dims, np.ones(np.shape(labels[0])), {"coordinates": "c"}))
        for name, labels in (("ours", first), ("theirs", second))
    )
    return [
        {"source": ALL, "op": "count"},
        {"source": [ours, theirs], "op": "cov"},
        {"source": ours, "op": "sum", "weights": theirs},
        {"source": ours, "op": "count", "where": theirs},
        {"source": ours, "op": "count", "groupby": {"labels": theirs}},
    ]


@pytest.mark.parametrize(
    ("dims", "first", "second"),
    [
        ("site", (["hill", "port"],), (["port", "hill"],)),
        ("y x", (GRID,), (GRID + 0.05,)),
        ("c", (1.7e9 + 60 * np.arange(3), UNIX), (1.7e9 + 300 + 60 * np.arange(3), UNIX)),
        ("c", ([1, 2], DAYS), ([1, 2], {"units": "days since 2001-01-01"})),
        ("c", ([70, 80], DAYS), ([70, 80], DAYS | {"calendar": "360_day"})),
        ("c", ([1, 2], {"units": "days"}), ([1, 2], {"units": "hours"})),
        ("c", ([10**9, 10**9 + 2],), ([10**9 + 1, 10**9 + 3],)),
    ],
)
def test_labels_that_differ_are_refused_on_every_way_in(tmp_path, dims, first, second):
    for job in ways_to_combine(tmp_path, dims, first, second):
        with refused("invalid_request", "'c'"):
            run(job, tmp_path)


@pytest.mark.parametrize(
    ("dims", "first", "second"),
    [
        ("y x", (GRID,), (GRID.astype("f4"),)),
        ("c", ([1, 2], DAYS), ([0, 24], {"units": "Hours Since 2000-01-02 00:00 UTC"})),
        ("c", ([1, 2], {"units": "days"}), ([24, 48], {"units": "hours"})),
        ("c", ([1 / 24, 2 / 24], DAYS), ([946688400, 946692000], UNIX)),
    ],
)
def test_labels_that_are_only_stored_differently_agree(tmp_path, dims, first, second):
    size = np.size(first[0])
    answers = [run(job, tmp_path).only.sum() for job in ways_to_combine(tmp_path, dims, first, second)]
    assert answers == [2 * size, 0, size, size, size]


def test_a_map_in_each_file_stacks_along_its_scalar_time(tmp_path):
    for step, day in enumerate([0.0, 1, 40]):
        values = ("y x", np.full((2, 3), step + 1.0), {"coordinates": "time"})
        netcdf(tmp_path / f"{step}.nc", time=("", day, DAYS), y=("y", [9.0, 8]), v=values)
    for source in (ALL, ALL | {"concat": "time"}):
        monthly = run({"source": source, "op": "max", "groupby": "time.month"}, tmp_path)
        assert monthly.only.shape == (2, 2, 3) and monthly.only[:, 0, 0].tolist() == [2, 3]


@pytest.mark.parametrize("labels", ["%Y%m%d", ["2001-01-31", "2001-02-01"]])
def test_files_stack_under_labels_that_the_job_gives(tmp_path, labels):
    for value, day in enumerate(["20010131", "20010201"]):
        np.save(tmp_path / f"v2_{day}.npy", [value, 7])
    source = {"uri": "*.npy", "concat": "time", "labels": labels}
    outcome = run({"source": source, "op": "max", "axis": "time", "sel": {"time": ["2001-02-01"]}}, tmp_path)
    assert outcome.only.tolist() == [1, 7]
    with refused("invalid_request", "1 labels for 2 files"):
        run({"source": source | {"labels": ["a"]}, "op": "max"}, tmp_path)


def test_files_with_durations_in_other_units_join_by_length(tmp_path):
    for name, lead in (("1", pd.to_timedelta([6, 12], "h")), ("2", pd.to_timedelta([1, 2], "D"))):
        xr.Dataset({"v": ("lead", lead / pd.Timedelta("1h"))}, {"lead": lead}).to_netcdf(
            tmp_path / f"{name}.nc"
        )
    job = {"source": ALL, "op": "max", "axis": [], "sel": {"lead": {"start": "12h", "stop": "P1D"}}}
    assert run(job, tmp_path).only.tolist() == [12, 24]
