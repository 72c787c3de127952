"""Whatever the chunks, a job reads its input a few times at most, and its plan says what it then does."""

import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.support.direct import execute
from treefold_engine.chunking import box_of
from treefold_engine.job import parse_job
from treefold_engine.settings import PlanSettings
from treefold_workers import results
from treefold_workers.storage import Access
from treefold_workers.tasks import prepare

DIMS = ("time", "lat", "lon")
SETTINGS = PlanSettings(task_memory=2**21, leaf_bytes=2**19)
"""The defaults, for data that is 500 times smaller than an archive."""


def rolling(op, size, dim="time"):
    return {"of": "a", "op": op, "window": {"size": {dim: size}, "padding": "trailing"}}


def questions(random):
    """Each job, and xarray's answer."""
    size, dim = int(random.integers(2, 200)), str(random.choice(DIMS))
    others = [each for each in DIMS if each != dim]
    normals = {"of": "a", "op": "mean", "groupby": "time.dayofyear"}
    anomaly = {"of": "a - n.sel(dayofyear=time.dayofyear)", "op": "max", "axis": others}
    return [
        ({"of": "a", "op": "std", "axis": dim}, lambda d: d.a.std(dim)),
        (rolling("mean", size), lambda d: d.a.rolling(time=size, min_periods=1).mean()),
        (rolling("max", 7, dim), lambda d: d.a.rolling({dim: 7}, min_periods=1).max()),
        ({"of": "a", "op": "median", "axis": dim}, lambda d: d.a.median(dim)),
        ({"of": "a", "op": ["median", "mean"], "axis": others}, lambda d: d.a.median(others)),
        ({"of": "a", "op": "median", "groupby": "time.month"}, lambda d: d.a.groupby("time.month").median()),
        (normals, lambda d: d.a.groupby("time.dayofyear").mean()),
        ({"of": ["a", "b"], "op": "cov", "axis": dim}, lambda d: xr.cov(d.a, d.b, dim)),
        (
            {"of": "a", "op": "sum", "axis": others, "weights": "abs(b)", "where": "b < 1"},
            lambda d: (d.a * abs(d.b)).where(d.b < 1).sum(others),
        ),
        ({"of": "a", "op": "sum", "scan": dim}, lambda d: d.a.cumsum(dim)),
        (
            {"steps": {"n": normals, "anomaly": anomaly}},
            lambda d: (d.a.groupby("time.dayofyear") - d.a.groupby("time.dayofyear").mean()).max(others),
        ),
        (
            {"steps": {"n": rolling("sum", size), "most": {"of": "n", "op": "max", "axis": "time"}}},
            lambda d: d.a.rolling(time=size, min_periods=1).sum().max("time"),
        ),
    ]


def chunks_for(shape, random):
    """Maps, series or cubes, of 4 to 50 KiB."""
    wanted = int(random.integers(1_000, 12_000))
    side = max(1, round((wanted / shape[0]) ** 0.5))
    edge = round(wanted ** (1 / 3))
    choices = [(max(1, wanted // (shape[1] * shape[2])), *shape[1:]), (shape[0], side, side), (edge,) * 3]
    return tuple(map(min, choices[random.integers(3)], shape))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 24))))
def test_a_run_reads_and_holds_what_its_plan_says(seed, tmp_path):
    random = np.random.default_rng(seed)
    shape = int(random.integers(500, 900)), int(random.integers(25, 45)), int(random.integers(25, 45))
    values = {name: (DIMS, random.normal(size=shape).astype("float32")) for name in "ab"}
    data = xr.Dataset(values, {"time": pd.date_range("2001", periods=shape[0])})
    chunks = {name: chunks_for(shape, random) for name in values}
    every = questions(random)
    job, answer = every[seed % len(every)]
    names = ["a", "b"] if "weights" in job or job.get("op") == "cov" else ["a"]
    encoding = {name: {"chunks": chunks[name], "compressors": None} for name in names}
    data[names].to_zarr(tmp_path / "x.zarr", encoding=encoding, consolidated=False)

    prepared = prepare(parse_job({"source": "x.zarr"} | job), Access(roots=(str(tmp_path),)), SETTINGS)
    plan, location = prepared.plan, f"{tmp_path}/result.zarr"
    reports = [report for stage in execute(prepared, location) for report in stage]

    ours = results.read_box(location, plan.outputs[0], box_of(plan.outputs[0].shape))
    np.testing.assert_allclose(ours, answer(data.astype("float64")), rtol=1e-6, atol=1e-6)
    stored = sum(4 * np.prod(-(-np.array(shape) // chunks[name]) * chunks[name]) for name in names)
    assert plan.bytes_read <= 4 * stored
    assert plan.bytes_read == pytest.approx(sum(report.bytes_read for report in reports), rel=0.25)
    assert max(report.peak_memory for report in reports) <= plan.task_memory <= SETTINGS.task_memory


def test_doubtful_cells_cost_their_own_chunks_however_far_apart(tmp_path):
    values = np.random.default_rng(0).normal(size=(8, 200, 200))
    corners = np.s_[:, [0, -1], [0, -1]]
    values[corners] = np.array([1e300, 1e200, 1e100, 1, -1e300, -1e200, -1e100, 2**-60])[:, None]
    xr.Dataset({"a": (DIMS, values)}).to_zarr(
        tmp_path / "x.zarr", encoding={"a": {"chunks": (8, 20, 20)}}, consolidated=False
    )
    prepared = prepare(
        parse_job({"source": "x.zarr", "op": "sum", "axis": 0}), Access((str(tmp_path),)), SETTINGS
    )
    location = f"{tmp_path}/result.zarr"
    _, settling = execute(prepared, location)
    assert sum(report.bytes_read for report in settling) == 2 * values[:, :20, :20].nbytes
    assert results.read_box(location, prepared.plan.outputs[0], box_of((200, 200)))[corners[1:]].tolist() == [
        1,
        1,
    ]
