"""The ops, groups and windows of `x.treefold`, against NumPy and SciPy."""

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import treefold

pytestmark = pytest.mark.filterwarnings("ignore")

RMS = treefold.Reducer(init=0, lift=lambda x: x * x, merge=np.add, finish=lambda s, n: np.sqrt(s / n))


def of_valid(function, x, dim="time"):
    def one(values):
        valid = values[~np.isnan(values)]
        return function(valid) if valid.size else np.nan

    return xr.apply_ufunc(one, x, input_core_dims=[[dim]], vectorize=True)


def ring(x, taps):
    return sum(tap * x.roll(lon=len(taps) // 2 - at) for at, tap in enumerate(taps)) / sum(taps)


CASES = {
    "first": (lambda d: d.tas.treefold.first("time"), lambda d: of_valid(lambda v: v[0], d.tas)),
    "last": (lambda d: d.tas.treefold.last("time"), lambda d: of_valid(lambda v: v[-1], d.tas)),
    "mode": (lambda d: d.k.treefold.mode("time"), lambda d: of_valid(lambda v: stats.mode(v).mode, d.k)),
    "skew": (lambda d: d.tas.treefold.skew("time"), lambda d: of_valid(stats.skew, d.tas)),
    "kurtosis": (lambda d: d.tas.treefold.kurtosis("time"), lambda d: of_valid(stats.kurtosis, d.tas)),
    "norm": (lambda d: d.land.treefold.norm("lon"), lambda d: np.sqrt((d.land**2).sum("lon"))),
    "logsumexp": (
        lambda d: d.land.treefold.logsumexp("lat"),
        lambda d: of_valid(special.logsumexp, d.land, "lat"),
    ),
    "min_by": (lambda d: d.land.treefold.min_by(d.region, "lon"), lambda d: d.land[d.region.argmin(["lon"])]),
    "corr": (lambda d: d.tas.treefold.corr(d.k, "time"), lambda d: xr.corr(d.tas, d.k, "time")),
    "cov": (lambda d: d.tas.treefold.cov(d.k, "time"), lambda d: xr.cov(d.tas, d.k, "time")),
    "intercept": (
        lambda d: d.land.treefold.intercept("lon"),
        lambda d: d.land.polyfit("lon", 1).polyfit_coefficients.sel(degree=0),
    ),
    "cummin": (lambda d: d.k.treefold.cummin("time"), lambda d: d.k.cumulative("time").min()),
    "cummax in groups": (
        lambda d: d.k.treefold.groupby("time.year").cummax(),
        lambda d: d.k.groupby("time.year").map(lambda year: year.cumulative("time").max()),
    ),
    "a reducer": (lambda d: d.land.treefold.reduce(RMS, "lon"), lambda d: np.sqrt((d.land**2).mean("lon"))),
    "sum_of_weights": (
        lambda d: d.tas.treefold.weighted(d.land).sum_of_weights("lon"),
        lambda d: d.tas.weighted(d.land).sum_of_weights("lon"),
    ),
    "weighted groups": (
        lambda d: d.tas.treefold.groupby("band").weighted(d.land).mean(["lat", "lon"]),
        lambda d: d.groupby("band").map(lambda each: each.tas.weighted(each.land).mean(["lat", "lon"])),
    ),
    "idxmin in periods": (
        lambda d: d.k.treefold.resample(time="YS").idxmin(),
        lambda d: d.k.resample(time="YS").map(lambda year: year.idxmin("time")),
    ),
    "a window that wraps": (
        lambda d: d.land.treefold.rolling(lon=3, center=True, wrap=True, weights=[1, 2, 4]).mean(),
        lambda d: ring(d.land, [1, 2, 4]),
    ),
    "blocks of a Dataset": (
        lambda d: d[["k"]].drop_vars("band").treefold.coarsen(time=7, boundary="trim").first().k,
        lambda d: d.k.isel(time=slice(0, 56, 7)),
    ),
}


@pytest.mark.parametrize(("ours", "theirs"), CASES.values(), ids=CASES)
def test_a_method_is_one_job(ds, real, jobs, ours, theirs):
    found, expected = ours(ds).compute(), theirs(real)
    assert len(jobs) == 1
    xr.testing.assert_allclose(found.variable, expected.variable.transpose(*found.dims), rtol=1e-10)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: x.treefold.mode("tim"), "time"),
        (lambda x: x.treefold.longest_run(), "one dimension"),
        (lambda x: x.treefold.histogram([1, 0]), "rising edges"),
        (lambda x: x.treefold.rolling(lon=3, wrap=True), "center=True"),
        (lambda x: x.treefold.reduce(np.mean), "x.reduce"),
    ],
)
def test_a_mistake_is_named_at_its_line(ds, call, words):
    with pytest.raises(treefold.TreefoldError, match=words):
        call(ds.tas)
