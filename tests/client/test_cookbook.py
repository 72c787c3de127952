"""The cookbook's recipes, beside the same text run by xarray, or else beside NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from tests.support.climate import COUNTRIES, write_others
from tests.support.docs import examples

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Variable does not have")

SET_UP, *RECIPES = examples("docs/cookbook.md")


def along(dim, function, *arrays):
    core = [[dim] if dim in array.dims else [] for array in arrays]
    return xr.apply_ufunc(function, *arrays, input_core_dims=core, vectorize=True)


def warm_and_dry(ds, area):
    day = ds.time.dt.dayofyear
    around = np.stack([(ds.time + np.timedelta64(offset, "D")).dt.dayofyear for offset in range(-2, 3)])
    near = [ds.t2m.values[(around == k).any(0)] for k in range(1, 367)]
    limits = np.stack([np.quantile(values, 0.9, axis=0) for values in near])
    warm = (ds.t2m > limits[day.values - 1]).groupby("time.year").sum()

    def longest(flags):
        return np.diff(np.flatnonzero(np.r_[True, ~flags, True])).max() - 1

    dry = (ds.pr < 1).groupby("time.year").map(lambda dry: along("time", longest, dry))
    has_data = ds.groupby("time.year").count() > 0
    return warm.where(has_data.t2m), dry.where(has_data.pr)


def crps(ds, area):
    members = xr.load_dataset("forecast.nc").t2m
    observed = ds.t2m.sel(time=members.time + members.lead).assign_coords(time=members.time)
    spread = abs(members - members.rename(member="other")).mean(["member", "other"])
    return (abs(members - observed).mean("member") - spread / 2).weighted(area).mean(["time", "lat", "lon"])


def histogram(ds, area):
    return xr.DataArray(
        [np.histogram(row, [0, 1, 5, 10, 100])[0] for row in ds.pr.transpose("lat", ...)], dims=["lat", "bin"]
    )


def country_means(ds, area):
    def mean(west, south, east, north):
        rows = ((ds.lat + 15).clip(south, north) - (ds.lat - 15).clip(south, north)) * area
        columns = (ds.lon + 22.5).clip(west, east) - (ds.lon - 22.5).clip(west, east)
        return ds.t2m.weighted(rows * columns).mean(["lat", "lon"])

    return xr.concat([mean(*box) for box in COUNTRIES.values()], "shape").groupby("time.year").mean()


def bias(ds, area):
    observed, weights = xr.load_dataset("observed.nc").t2m, area * ds.t2m.notnull()
    total, weight = (each.coarsen(lat=2, lon=2).sum() for each in (ds.t2m * weights, weights))
    return (total / weight - observed).groupby("time.season").mean()


BEYOND_XARRAY = {
    "Country means": country_means,
    "A model's bias against observations on another grid": bias,
    "Warm days and dry spells": warm_and_dry,
    "A trend map": lambda ds, _: (
        ds.t2m.groupby("time.year").mean().polyfit("year", 1).polyfit_coefficients[0]
    ),
    "Forecast CRPS by lead": crps,
    "A histogram": histogram,
}


@pytest.fixture(scope="module")
def others(root):
    write_others(root)


def results(value):
    return value if isinstance(value, tuple) else (value,)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.heading)
def test_a_recipe(recipe, client, folder, others, requests, monkeypatch):
    lazy, eager = {}, {}
    monkeypatch.setattr("treefold.local", lambda: client)
    SET_UP.run(lazy)
    ours = results(recipe.run(lazy))
    assert requests.count(("POST", "/v1/jobs")) == 1

    monkeypatch.setattr("treefold.local", lambda: SimpleNamespace(open=xr.load_dataset))
    monkeypatch.setattr("treefold.compute", lambda *values: values)
    SET_UP.run(eager)
    if recipe.heading not in BEYOND_XARRAY:
        for result, expected in zip(ours, results(recipe.run(eager)), strict=True):
            xr.testing.assert_allclose(result, expected, rtol=1e-10, atol=1e-11)
        return
    for result, expected in zip(
        ours, results(BEYOND_XARRAY[recipe.heading](eager["ds"], eager["area"])), strict=True
    ):
        np.testing.assert_allclose(result, expected.transpose(*result.dims), rtol=1e-8, atol=1e-9)
