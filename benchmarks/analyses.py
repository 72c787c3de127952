"""Eight analyses of the wind, each as one job."""

import dask.array as da
import numpy as np
import xarray as xr
from dask.array.reductions import cumreduction

from benchmarks import datasets, floors
from benchmarks.comparison import Workload, compare

EDGES = np.linspace(-20, 20, 41)
TIME_MEAN = {"op": "mean", "axis": "time"}


def speed(d):
    wind = np.sqrt(d.u * d.u + d.v * d.v)
    return [wind.mean("time"), wind.max("time")]


def anomaly_variance(d):
    months = d.u.groupby("time.month")
    return [((months - months.mean()) ** 2).weighted(np.cos(np.deg2rad(d.lat))).mean(["lat", "lon"])]


def eddy_flux(d):
    flux = (d.u - d.u.mean("lon")) * (d.v - d.v.mean("lon"))
    return [flux.mean("lon").resample(time="D").mean()]


def longest_run(d):
    """By running totals, as xclim does, which needs no rechunking."""
    is_westerly = d.u > 0
    total = is_westerly.astype("int16").cumsum("time", dtype="int16")
    before = cumreduction(np.maximum.accumulate, np.maximum, 0, (total * ~is_westerly).data, 0, "int16")
    return [(total - xr.DataArray(before, dims=total.dims)).max("time")]


def analyses():
    store = datasets.wind()
    one, both = (floors.zarr_chunks(store, "lz4", datasets.SLABS, names=names) for names in ("u", "uv"))
    squares = {"uu": "u * u", "vv": "v * v", "uv": "u * v"}
    anomaly = {
        "normal": {"of": "u", "op": "mean", "groupby": "time.month"},
        "variance": {
            "of": "(u - normal.sel(month=time.month)) ** 2",
            "op": "mean",
            "axis": ["lat", "lon"],
            "weights": "cos(radians(lat))",
        },
    }
    eddy = {
        "u0": {"of": "u", "op": "mean", "axis": "lon"},
        "v0": {"of": "v", "op": "mean", "axis": "lon"},
        "flux": {
            "of": "(u - u0) * (v - v0)",
            "op": "mean",
            "axis": ["time", "lon"],
            "groupby": {"by": "time", "freq": "D"},
        },
    }
    wettest = {
        "five": {
            "of": "u",
            "op": "sum",
            "window": {"size": {"time": 5}, "padding": "trailing"},
            "min_count": 5,
        },
        "most": {"of": "five", "op": "max", "axis": "time"},
    }
    return [
        Workload(
            "Time mean and maximum of `sqrt(u*u + v*v)`",
            store,
            both,
            {"of": "sqrt(u*u + v*v)", "op": ["mean", "max"], "axis": "time"},
            speed,
            tolerance=1e-5,
        ),
        Workload(
            "Time means of `u*u`, `v*v` and `u*v`",
            store,
            both,
            {"steps": {name: {"of": of, **TIME_MEAN} for name, of in squares.items()}},
            lambda d: [each.mean("time") for each in (d.u * d.u, d.v * d.v, d.u * d.v)],
            tolerance=1e-5,
        ),
        Workload(
            "Area-weighted mean of the squared monthly anomaly",
            store,
            one,
            {"steps": anomaly},
            anomaly_variance,
            passes=2,
            tolerance=1e-5,
        ),
        Workload(
            "Steps with `u > 5`, by month",
            store,
            one,
            {"of": "u > 5", "op": "sum", "groupby": "time.month"},
            lambda d: [(d.u > 5).groupby("time.month").sum()],
        ),
        Workload(
            "Daily zonal mean of the eddy flux", store, both, {"steps": eddy}, eddy_flux, tolerance=1e-5
        ),
        Workload(
            "Time maximum of a rolling sum of 5",
            store,
            one,
            {"steps": wettest},
            lambda d: [d.u.rolling(time=5).sum().max("time")],
        ),
        Workload(
            "Longest run of `u > 0`",
            store,
            one,
            {"of": "u > 0", "op": "longest_run", "axis": "time"},
            longest_run,
            notebook=lambda d: [(d.u > 0).treefold.longest_run("time")],
        ),
        Workload(
            "Histogram of `u` in 40 bins",
            store,
            one,
            {"of": "u", "op": {"name": "histogram", "bins": EDGES.tolist()}},
            lambda d: [da.histogram(d.u.data, 40, (-20, 20))[0]],
            notebook=lambda d: [d.u.treefold.histogram(EDGES)],
        ),
    ]


def main():
    compare("Analyses (seconds)", analyses(), with_xarray=True)
