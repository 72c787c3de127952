"""How often an analysis reads its input, and what it writes on the way."""

import numpy as np
import pytest
import xarray as xr

from treefold_engine.job import parse_job
from treefold_engine.settings import PlanSettings
from treefold_workers.storage import Access
from treefold_workers.tasks import prepare

SHAPE = (3650, 180, 360)
VARIABLE = 4 * np.prod(SHAPE)
ZONAL = {f"{name}0": {"of": name, "op": "mean", "axis": "lon"} for name in "uv"}
FIVE_DAYS = {"of": "u", "op": "sum", "window": {"size": {"time": 5}, "padding": "trailing"}}


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """Of ten years of daily maps, of which only the metadata is written."""
    import dask.array

    root, values = tmp_path_factory.mktemp("passes"), dask.array.zeros(SHAPE, dtype="f4", chunks=(10, -1, -1))
    dims, time = ("time", "lat", "lon"), xr.date_range("2001", periods=SHAPE[0])
    winds = xr.Dataset({"u": (dims, values), "v": (dims, values)}, {"time": time})
    winds.to_zarr(root / "winds.zarr", compute=False, consolidated=False)

    def summary(**job):
        job = parse_job({"source": "winds.zarr", **job})
        return prepare(job, Access(roots=(str(root),)), PlanSettings()).plan.summary()

    return summary


def over_time(**expressions):
    return {name: {"of": text, "op": "mean", "axis": "time"} for name, text in expressions.items()}


@pytest.mark.parametrize(
    ("steps", "variables"),
    [
        (over_time(uu="u * u", vv="v * v", uv="u * v"), 2),
        ({"speed": "hypot(u, v)", **over_time(mean="speed", gusts="speed > 20")}, 2),
        ({**ZONAL, "flux": {"of": "(u - u0) * (v - v0)", "op": "mean", "axis": ["time", "lon"]}}, 2),
        ({"five": FIVE_DAYS, "most": {"of": "five", "op": "max", "groupby": "time.year"}}, 1),
        ({"spell": {"of": "u < 1", "op": "longest_run", "axis": "time"}}, 1),
    ],
    ids=["products", "a bare step", "an eddy flux", "a rolling sum's maximum", "a longest run"],
)
def test_one_pass_decodes_each_variable_once(plan, steps, variables):
    summary = plan(steps=steps)
    assert (len(summary["passes"]), summary["bytes_written"]) == (1, 0)
    assert summary["bytes_read"] == pytest.approx(variables * VARIABLE, rel=0.1)


def test_a_scan_reads_at_most_twice(plan):
    assert plan(of="u", op="sum", scan="time")["bytes_read"] <= 2 * VARIABLE


def test_an_anomaly_is_two_passes_and_stores_only_its_normals(plan):
    steps = {
        "base": {"of": "u", "op": "mean", "groupby": "time.month"},
        "series": {"of": "u - base.sel(month=time.month)", "op": "mean", "axis": ["lat", "lon"]},
    }
    summary = plan(steps=steps)
    assert [(each["steps"], set(each["reads"])) for each in summary["passes"]] == [
        (["base"], {"u"}),
        (["series"], {"u", "base"}),
    ]
    assert summary["bytes_written"] == 12 * VARIABLE // SHAPE[0]


def test_unrelated_variables_are_passes_of_their_own(plan):
    summary = plan(steps=over_time(east="u", north="v"))
    assert sorted(each["reads"] for each in summary["passes"]) == [["u"], ["v"]]


def test_a_step_that_no_output_needs_is_not_run(plan):
    summary = plan(steps=over_time(east="u", north="v"), outputs=["east"])
    assert summary["bytes_read"] == VARIABLE


def test_a_step_s_selection_reaches_the_reads(plan):
    steps = {"speed": "hypot(u, v)", "recent": {"of": "speed", "op": "max", "isel": {"time": {"start": -10}}}}
    assert plan(steps=steps)["bytes_read"] == 2 * VARIABLE // 365
