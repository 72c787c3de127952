"""Everyday analyses, each as one job beside its answer in xarray."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr

from tests.support import direct, weather
from tests.support.weather import analyse, assert_agrees
from treefold_engine.errors import TreefoldError

DAILY, FORECAST = weather.daily().astype("float64"), weather.forecast()
tas, pr, snow, cover, zone, land, time = (DAILY[name] for name in [*DAILY.data_vars, "time"])
MAP, EDGES = ["lat", "lon"], [0, 1, 5, 50]
MONTHLY = {"by": "time", "freq": "MS"}
VERIFIED = {"source": "forecast.zarr", "inputs": {"truth": "daily.zarr"}}
OBSERVED = "truth.tas.sel(time=time + lead)"


def along(dim, function, *arrays, **options):
    cores = [[dim] if dim in each.dims else [] for each in arrays]
    return xr.apply_ufunc(function, *arrays, input_core_dims=cores, vectorize=True, **options)


def stacked(dim, labels, function):
    return xr.concat(map(function, labels), pd.Index(labels, name=dim))


def observed():
    return tas.sel(time=FORECAST.time + FORECAST.lead).assign_coords(time=FORECAST.time)


def crps(members, truth):
    members = members[~np.isnan(members)].astype(float)
    return abs(members - truth).mean() - abs(members[:, None] - members).mean() / 2


def monthly_anomaly():
    monthly = tas.resample(time="MS").mean()
    return (monthly.groupby("time.month") - monthly.groupby("time.month").mean()).max("time")


def near(month):
    return abs((time.dt.month - month + 6) % 12 - 6) <= 1


def trend(values, days):
    is_valid = ~np.isnan(values)
    return scipy.stats.linregress(days[is_valid], values[is_valid]).slope


CASES = {
    "standard scores, with the steps in any order": (
        {
            "steps": {
                "peak": {"of": "(tas - m.mean) / m.std", "op": "max", "axis": "time"},
                "m": {"of": "tas", "op": ["mean", "std"], "axis": "time"},
            }
        },
        lambda: ((tas - tas.mean("time")) / tas.std("time")).max("time"),
    ),
    "departures from a zone's mean, where some cells have no zone": (
        {
            "steps": {
                "means": {"of": "tas", "op": "mean", "groupby": "zone"},
                "departure": "tas - means.sel(zone=zone)",
            }
        },
        lambda: (tas - tas.groupby(zone).mean().sel(zone=zone.fillna(1))).where(zone.notnull()),
    ),
    "anomalies of monthly means": (
        {
            "steps": {
                "monthly": {"of": "tas", "op": "mean", "groupby": MONTHLY},
                "normal": {"of": "monthly", "op": "mean", "groupby": "time.month"},
                "most": {"of": "monthly - normal.sel(month=monthly.time.month)", "op": "max", "axis": "time"},
            }
        },
        monthly_anomaly,
    ),
    "a step's selection leaves out the keys that are no labels": (
        {
            "steps": {
                "change": "tas.sel(time=time + '1D') - tas",
                "most": {"of": "change", "op": "max", "axis": "time", "sel": {"time": "2000"}},
            }
        },
        lambda: (tas.shift(time=-1) - tas).sel(time="2000").max("time"),
    ),
    "a centred mean of even length keeps its labels": (
        {
            "steps": {
                "smooth": {
                    "of": "tas",
                    "op": "mean",
                    "window": {"size": {"time": 12}, "padding": "same_lower"},
                },
                "rest": "tas - smooth",
            }
        },
        lambda: tas - tas.rolling(time=12, center=True, min_periods=1).mean(),
    ),
    "the range between quartiles": (
        {
            "steps": {
                "quartiles": {"of": "pr", "op": {"name": "quantile", "q": [0.25, 0.75]}, "axis": "time"},
                "range": "quartiles.sel(quantile=0.75) - quartiles.sel(quantile=0.25)",
            }
        },
        lambda: pr.quantile(0.75, "time") - pr.quantile(0.25, "time"),
    ),
    "the rain on the hottest day": (
        {"steps": {"day": {"of": "tas", "op": "idxmax", "axis": "time"}, "rain": "pr.sel(time=day)"}},
        lambda: pr.isel(time=tas.fillna(0).argmax("time")).where(tas.notnull().any("time")),
    ),
    "the day of the year of the hottest day, in a model's calendar": (
        {
            "source": "model.zarr",
            "steps": {"day": {"of": "tas", "op": "idxmax", "axis": "time"}, "number": "day.dayofyear"},
        },
        lambda: ((tas.fillna(0).argmax("time") + 300) % 360 + 1).where(tas.notnull().any("time")),
    ),
    "the first hot day": (
        {"of": "time", "op": "first", "where": "tas > 305", "axis": "time"},
        lambda: (tas > 305).where(tas > 305).idxmax("time"),
    ),
    "whole numbers with gaps": (
        {"of": "snow * cover - 3", "op": "min", "axis": "time"},
        lambda: (snow * cover - 3).min("time"),
    ),
    "whole numbers with gaps that are not skipped": (
        {"of": "snow", "op": "sum", "axis": "lon", "skipna": False},
        lambda: snow.sum("lon", skipna=False),
    ),
    "a gap that is not skipped is not true": (
        {"of": "pr > 9", "op": "any", "axis": "lon", "skipna": False},
        lambda: (pr > 9).any("lon").where(pr.notnull().all("lon")),
    ),
    "a mask brings dimensions that the value lacks": (
        {"of": "land", "op": "sum", "where": "tas > 300", "axis": MAP},
        lambda: land.where(tas > 300).sum(MAP),
    ),
    "only the branch that is taken needs a value": (
        {"of": "round(clip(tas, None, 295), 1) if pr > 1 else fillna(snow, -1) // 2"},
        lambda: xr.where(pr > 1, tas.astype("f4").clip(max=295).round(1), snow.fillna(-1) // 2).where(
            pr >= 0
        ),
    ),
    "what has no value is missing": (
        {"of": "fillna(cover // snow, 7) + fillna(sqrt(pr - 1) > 1, 5) + isnull(tas > nan)"},
        lambda: (cover // snow.where(snow > 0)).fillna(7) + (pr > 2).where(pr >= 1, 5) + 1,
    ),
    "differences of unsigned numbers": (
        {"of": "cover.diff('time').shift(lon=-1)"},
        lambda: cover.diff("time").shift(lon=-1),
    ),
    "winters, which straddle the years": (
        {
            "of": "pr",
            "op": "sum",
            "where": "time.season == 'DJF'",
            "groupby": {"by": "time.year + (time.month == 12)", "as": "winter", "values": [2001, 2000]},
        },
        lambda: stacked(
            "winter", [2001, 2000], lambda y: pr.sel(time=slice(f"{y - 1}-12", f"{y}-02")).sum("time")
        ),
    ),
    "a class for each day, one of them empty": (
        {"of": "snow", "op": "max", "groupby": {"by": "cover", "values": [200, 7, 0]}, "axis": MAP},
        lambda: stacked("cover", [200, 7, 0], lambda kind: snow.where(cover == kind).max(MAP)),
    ),
    "three months at a time, by zone": (
        {"of": "pr", "op": "median", "groupby": ["zone", {"by": "time.month", "window": 3}]},
        lambda: stacked("month", range(1, 13), lambda month: pr[near(month)].groupby(zone).median(...)),
    ),
    "neighbours among months that step evenly": (
        {
            "sel": {"time": ["2000-01-01", "2000-04-01", "2000-07-01", "2000-10-01"]},
            "of": "time.month",
            "op": "sum",
            "groupby": {"by": "time.month", "window": 3},
        },
        lambda: xr.DataArray([15, 12, 21, 18], {"month": [1, 4, 7, 10]}),
    ),
    "groups by an earlier step": (
        {
            "steps": {
                "rain": {"of": "pr", "op": "mean", "groupby": {"by": "is warm", "values": [False, True]}},
                "is warm": "normal > 290",
                "normal": {"of": "tas", "op": "mean", "axis": "time"},
            }
        },
        lambda: pr.groupby((tas.mean("time") > 290).where(tas.count("time")).rename("is warm")).mean(),
    ),
    "filling forward": (
        {"of": "snow", "op": "last", "scan": "time"},
        lambda: along("time", lambda line: pd.Series(line).ffill().values, snow, output_core_dims=[["time"]]),
    ),
    "a smoother round the globe": (
        {
            "of": "land",
            "op": "mean",
            "window": {"size": {"lon": 3}, "padding": "wrap", "weights": {"lon": [1, 2, 5]}},
        },
        lambda: (land.roll(lon=1) + 2 * land + 5 * land.roll(lon=-1)) / 8,
    ),
    "skew as SciPy has it": (
        {"of": "pr", "op": "skew", "axis": "time"},
        lambda: pr.reduce(scipy.stats.skew, "time", nan_policy="omit"),
    ),
    "kurtosis as SciPy has it": (
        {"of": "pr", "op": "kurtosis", "axis": "time"},
        lambda: pr.reduce(scipy.stats.kurtosis, "time", nan_policy="omit"),
    ),
    "a trend against dates that are given": (
        {"of": ["pr", "time + '6h'"], "op": {"name": "slope", "per": "decade"}, "axis": "time"},
        lambda: along("time", trend, pr, time.copy(data=np.arange(time.size) / 3652.5)),
    ),
    "a trend of yearly means": (
        {
            "steps": {
                "yearly": {"of": "pr", "op": "mean", "groupby": "time.year"},
                "trend": {"of": "yearly", "op": {"name": "slope", "per": "decade"}, "axis": "year"},
            }
        },
        lambda: 10 * pr.groupby("time.year").mean().polyfit("year", 1).polyfit_coefficients[0],
    ),
    "each model's score": (
        {**VERIFIED, "of": ["tas", OBSERVED], "op": "crps", "groupby": "model"},
        lambda: FORECAST.tas.groupby(FORECAST.model).map(
            lambda each: along("member", crps, each, observed())
        ),
    ),
    "the days that forecasts verify on, one of which none does": (
        {
            **VERIFIED,
            "of": "lead / '1D'",
            "op": "sum",
            "groupby": {
                "by": "time + lead",
                "as": "day",
                "values": ["2000-02-29", "1999-01-01", "2000-02-27"],
            },
        },
        lambda: xr.DataArray(
            [4, np.nan, 1], {"day": pd.to_datetime(["2000-02-29", "1999-01-01", "2000-02-27"])}
        ),
    ),
    "filling backward": (
        {
            "steps": {
                "reversed": {"of": "snow", "op": "last", "scan": "time", "isel": {"time": {"step": -1}}},
                "filled": "reversed.isel(time=slice(None, None, -1))",
            }
        },
        lambda: along("time", lambda line: pd.Series(line).bfill().values, snow, output_core_dims=[["time"]]),
    ),
    "errors of the later members, by the month that they verify in": (
        {
            **VERIFIED,
            "of": f"(tas - {OBSERVED}) * (member > 1)",
            "op": "sum",
            "groupby": "(time + lead).month",
        },
        lambda: (
            ((FORECAST.tas - observed()) * (FORECAST.member > 1))
            .groupby((FORECAST.time + FORECAST.lead).dt.month)
            .sum(min_count=1)
        ),
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_xarray(stores, name):
    job, answer = CASES[name]
    (result,) = analyse({"source": "daily.zarr", **job}, stores).data_vars.values()
    assert_agrees(result, answer(), atol=5e-5)


def test_each_variable_is_reduced_over_what_it_has(stores):
    job = {"source": {"uri": "daily.zarr", "variables": "*"}, "op": "max"}
    result = analyse(job | {"axis": "time"}, stores)
    xr.testing.assert_equal(result.astype("float64"), DAILY[["tas", "pr", "snow", "cover"]].max("time"))
    outcome = direct.run(job | {"op": ["count"], "axis": "time"}, stores)
    assert set(outcome.values) == {"tas_count", "pr_count", "snow_count", "cover_count"}
    assert [warning.split("'")[1] for warning in sorted(outcome.warnings)] == ["land", "zone"]


def test_outputs_are_named_and_their_dimensions_told_apart(stores):
    steps = {"m": {"of": "cover", "op": ["min", "max"], "groupby": MONTHLY}, "daily": "cover"}
    job = {"source": "daily.zarr", "steps": steps, "outputs": {"both": "m", "top": "m.max", "day": "daily"}}
    outcome = direct.run(job, stores)
    dims = {output.name: output.dims[0] for output in outcome.plan.outputs}
    assert dims == {"both_min": "time", "both_max": "time", "top": "time", "day": "time_day"}
    assert "'time_day'" in outcome.warnings[0]


def test_a_gap_is_never_mistaken_for_a_value(stores):
    result = analyse({"source": "daily.zarr", "of": "cover | 55", "where": "pr > 1"}, stores)
    assert_agrees(result.value, (cover.astype(int) | 55).where(pr > 1))


def test_axes_without_names_broadcast_from_the_last(stores):
    inputs = {"square": {"data": [[1, 1], [1, 1]]}, "row": {"data": [1, 2]}}
    outcome = direct.run({"inputs": inputs, "of": "square * row * square"}, stores)
    assert (outcome.only.tolist(), outcome.warnings) == ((np.ones((2, 2)) * [1, 2]).tolist(), [])


def test_one_label_of_text_stays_with_the_result(stores):
    source = {"data": [[1, 2], [3, 4]], "dims": ["station", "day"], "coords": {"station": ["Oslo", "Ii"]}}
    result = analyse({"source": source, "of": "x.sel(station='Ii')", "op": "sum"}, stores)
    assert (result["sum"].item(), result.station.item()) == (7, "Ii")


def test_roots_of_whole_numbers_are_float64(tmp_path):
    found = direct.run({"source": {"data": [200, 201], "dtype": "uint8"}, "of": "sqrt(x)"}, tmp_path).only
    np.testing.assert_array_equal(found, np.sqrt([200.0, 201.0]), strict=True)


@pytest.mark.parametrize(
    ("labels", "west", "east", "right"),
    [
        (range(-85, -74), -78, -82, None),
        (range(-85, -74), -78, -79, None),
        (range(-85, -74), 278, 280, [-82, -81, -80]),
        (range(-2, 2), 0, 360, [0, 1, -2, -1]),
        ([0, 10, 20, 340, 350], -10, 10, [350, 0, 10]),
        ([0, 10, 20, 340, 350], 20, -20, None),
        (range(0, 360, 90), 200, 100, [270, 0, 90]),
    ],
)
def test_longitudes_wrap_only_where_the_grid_does(tmp_path, labels, west, east, right):
    source = {"data": list(labels), "dims": ["lon"], "coords": {"lon": list(labels)}}
    job = {"source": source, "of": "x", "sel": {"lon": {"start": west, "stop": east}}}
    if right is None:
        with pytest.raises(TreefoldError, match="both edges"):
            direct.run(job, tmp_path)
    else:
        assert direct.run(job, tmp_path).only.tolist() == right
