"""The examples on analyses, and the table of ops."""

import json

import numpy as np
import pytest
import xarray as xr

from tests.support.climate import write_climate, write_others
from tests.support.docs import examples
from tests.support.paths import REPOSITORY
from tests.support.weather import analyse, assert_agrees
from treefold_engine.errors import TreefoldError
from treefold_engine.ops import describe_ops

JOBS = [json.loads(example.code) for example in examples("docs/analyses.md", "json")]
CUBE = ["time", "lat", "lon"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_climate(folder)
    write_others(folder)
    return folder


def answers(climate, forecast, scenes, winds):
    t2m = climate.t2m
    hot_days = {"sum": (t2m > 303.15).where(t2m.notnull()).groupby("time.year").sum(min_count=1)}
    yield hot_days
    base = t2m.sel(time=slice("2000", "2001")).groupby("time.month").mean()
    yield {"series": (t2m.groupby("time.month") - base).weighted(np.cos(np.radians(t2m.lat))).mean(CUBE[1:])}
    truth = t2m.sel(time=forecast.time + forecast.lead).assign_coords(time=forecast.time)
    error = forecast.t2m.mean("member") - truth
    yield {"rmse": np.sqrt((error**2).mean(CUBE)), "bias": error.mean(CUBE)}
    yield {"winter": t2m.where(t2m.time.dt.season == "DJF").mean("time")}
    yield hot_days
    red, nir = scenes.red.astype(float), scenes.nir.astype(float)
    greenness = ((nir - red) / (nir + red)).where(scenes.qa & 24 == 0)
    yield {"max_by": red.isel(time=greenness.fillna(-2).argmax("time")).where(greenness.count("time"))}
    yield {f"{name}_{op}": getattr(winds[name], op)(CUBE) for name in "uv" for op in ("mean", "std")}


def test_the_analyses(files):
    datasets = (xr.load_dataset(files / f"{name}.nc") for name in ("climate", "forecast", "scenes", "winds"))
    for job, wanted in zip(JOBS, answers(*datasets), strict=True):
        result = analyse(job, files)
        assert set(result) == set(wanted)
        for name, values in wanted.items():
            assert_agrees(result[name], values, rtol=1e-11, atol=1e-11)


def test_the_refusal(files):
    (shown,) = examples("docs/analyses.md", "text")
    with pytest.raises(TreefoldError) as error:
        analyse(json.loads(json.dumps(JOBS[1]).replace("t2m - ", "t2n - ")), files)
    assert error.value.detail.startswith(shown.code.strip())


def row(op):
    fields = {"weights": "weights", "windows": "window", "scans": "scan"}
    parameters = ", ".join(f"`{name}`" for name in op["parameters"])
    takes = ", ".join(f"`{field}`" for trait, field in fields.items() if op[trait])
    operands = " or ".join(map(str, range(op["operands"], op["most_operands"] + 1)))
    return f"| `{op['name']}` | {op['summary'].removesuffix('.')} | {operands} | {parameters} | {takes} |"


def test_the_table_of_ops_is_the_registry_s():
    assert "\n".join(map(row, describe_ops())) + "\n\n" in (REPOSITORY / "docs/jobs.md").read_text("utf-8")
