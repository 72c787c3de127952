"""The worked analyses of the shared material, in xarray."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import treefold
from tests.support.paths import SHARED_DATA

WORKED = SHARED_DATA.parent / "analyses.py"
if not WORKED.exists():
    pytest.skip("The shared material is not here.", allow_module_level=True)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHARED = SimpleNamespace(**runpy.run_path(str(WORKED)))
ANSWERS = {name: answer for name, _, answer in SHARED.STEPS + SHARED.VOCABULARY}
del ANSWERS["warm_days"]  # Its days round New Year are of a leap year. The cookbook's test has our own.
MAP = ["lat", "lon"]


def area_mean(x, *also):
    return x.weighted(np.cos(np.deg2rad(x.lat))).mean([*MAP, *also])


def observed(d):
    return d.truth.z.sel(time=d.forecast.time + d.forecast.lead).assign_coords(time=d.forecast.time)


def ndvi(d):
    return (d.scenes.nir - d.scenes.red) / (d.scenes.nir + d.scenes.red)


def wind_speed(d):
    speed = np.hypot(d.daily.u, d.daily.v)
    return speed.mean("time"), speed.quantile(0.95, "time")


def normalisation(d):
    means, spreads = d.hourly.mean(["time", *MAP]), d.hourly.std(["time", *MAP])
    return [each[name] for name in sorted(d.hourly, key=list(d.names).index) for each in (means, spreads)]


def global_anomaly(d):
    base = d.daily.tas.sel(time=slice("2000", "2001")).groupby("time.month").mean()
    return area_mean(d.daily.tas.groupby("time.month") - base)


def winter_mean(d):
    monthly = d.daily.tas.resample(time="MS").mean()
    return monthly.where(monthly.time.dt.season == "DJF").weighted(monthly.time.dt.days_in_month).mean("time")


def scores_by_lead(d):
    error = d.forecast.z.mean("member") - observed(d)
    return np.sqrt(area_mean(error**2, "time")), area_mean(error, "time")


def eddy_fluxes(d):
    eddy = d.hourly - d.hourly.mean("lon")
    fields = d.hourly.U, eddy.U * eddy.V, eddy.V * eddy.T
    return [field.resample(time="D").mean(["time", "lon"]) for field in fields]


def smooth_climatology(d):
    raw = d.hourly["2m_temperature"].groupby(["time.dayofyear", "time.hour"]).mean()
    return raw.treefold.rolling(dayofyear=61, center=True, wrap=True, weights=SHARED.TAPS).mean()


def weighted_median(d):
    weights = np.cos(np.deg2rad(d.hourly.lat))
    return d.hourly.T.isel(time=0).treefold.weighted(weights).median("lat", method="inverted_cdf")


SPELLINGS = {
    "hot_days": lambda d: (d.daily.tas > 303.15).groupby("time.year").sum(),
    "share_of_valid_days": lambda d: (d.daily.tas > 303.15).where(d.daily.tas.notnull()).mean("time"),
    "each_variable_has_its_own_gaps": lambda d: list(d.daily[["u", "v"]].mean("time").values()),
    "spread_of_tendencies": lambda d: d.hourly["2m_temperature"].diff("time").std(),
    "gaps": lambda d: d.daily.tas.isnull().sum(MAP),
    "clear_median": lambda d: d.scenes.red.where((d.scenes.qa & 24) == 0).median("time"),
    "ndvi_never_wraps": lambda d: ndvi(d).groupby("time.month").mean(),
    "wettest_five_days": lambda d: d.daily.pr.rolling(time=5).sum().groupby("time.year").max(),
    "diurnal_cycle": lambda d: d.hourly.T.groupby(["time.month", "time.hour"]).mean(),
    "region_by_year": lambda d: d.daily.set_coords("region").pr.groupby(["region", "time.year"]).mean(),
    "dry_spell": lambda d: (d.daily.pr < 1).treefold.groupby("time.year").longest_run(),
    "trend": lambda d: d.daily.tas.treefold.slope("time", per="day"),
    "date_of_wettest_day": lambda d: d.daily.pr.treefold.groupby("time.year").idxmax(),
    "rain_histogram_per_cell": lambda d: d.daily.pr.treefold.histogram(SHARED.EDGES, "time"),
    "rain_so_far": lambda d: d.daily.pr.groupby("time.year").cumsum(),
    "crps": lambda d: area_mean(d.forecast.z.treefold.crps(observed(d), "member"), "time"),
    "greenest_pixel": lambda d: d.scenes.red.treefold.max_by(ndvi(d), "time"),
    "commonest_class": lambda d: d.scenes.cover.treefold.mode("time"),
    "block_median": lambda d: d.scenes.red.coarsen(y=2, x=2).median(),
}


@pytest.fixture(scope="module")
def data(client, root):
    """The datasets in xarray, and opened lazily."""
    folder = root / "worked"
    real = SHARED.write(folder)
    lazy = {name: client.open(folder / f"{name}.zarr") for name in vars(real)}
    return real, SimpleNamespace(**lazy, names=list(real.hourly))


@pytest.mark.parametrize("name", ANSWERS)
def test_a_worked_analysis(data, name):
    real, lazy = data
    spelled = (SPELLINGS.get(name) or globals()[name])(lazy)
    results = treefold.compute(*(spelled if isinstance(spelled, list | tuple) else [spelled]))
    for ours, theirs in zip(results, ANSWERS[name](real).values(), strict=True):
        ours = ours.transpose(*theirs.dims)
        for dim in theirs.indexes:
            np.testing.assert_array_equal(ours[dim], theirs[dim])
        if theirs.dtype.kind == "M":
            np.testing.assert_array_equal(ours, theirs)
        else:
            xr.testing.assert_allclose(ours.variable, theirs.variable, rtol=1e-5, atol=2e-5)
