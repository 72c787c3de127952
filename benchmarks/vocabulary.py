"""How the costs of histograms, scores, ranks, scans and groups grow, beside the best peer."""

import warnings
from functools import partial

import dask
import dask.array as da
import flox.xarray
import numpy as np
import xarray as xr

import treefold
from benchmarks import datasets, peers
from benchmarks.analyses import longest_run
from benchmarks.measure import best, heading, row

PATCH = {"lat": slice(0, 64)}
"""Rolling medians take long enough on an eighth."""


def histogram(bins):
    """The edges lie between the data's hundredths, since the peer rounds them to float32."""
    ends = -20.005, 19.995
    job = {"of": "u", "op": {"name": "histogram", "bins": np.linspace(*ends, bins + 1).tolist()}}
    return f"Histogram in {bins:,} bins", job, lambda d: da.histogram(d.u.data, bins, ends)[0]


def crps(members):
    """Longitudes stand for members. The peer sorts them too."""

    def peer(d):
        ensemble, truth = d.u.isel(lon=slice(members)), d.v.isel(lon=0)
        ordered = ensemble.data.map_blocks(np.sort, axis=-1)
        spread = (ordered * (2 * np.arange(members) - members + 1)).sum(axis=-1) / members**2
        return abs(ensemble - truth).mean("lon") - spread

    job = {"steps": {"truth": "v.isel(lon=0)", "crps": {"of": ["u", "truth"], "op": "crps", "axis": "lon"}}}
    job["steps"]["crps"]["isel"] = {"lon": {"stop": members}}
    return f"CRPS of {members} members", job, peer


def rolling_median(size):
    window = {"size": {"time": size}, "padding": "trailing"}
    job = {"of": "u", "op": "median", "window": window, "isel": PATCH}

    def peer(d):
        return d.u.isel(PATCH).chunk(time=-1, lat=8).rolling(time=size, min_periods=1).median()

    return f"Rolling median of {size}", job, peer


def by_three_keys():
    def peer(d):
        keys = d.time.dt.month, d.time.dt.hour, (d.lat // 10).rename("band")
        return flox.xarray.xarray_reduce(d.u, *keys, func="mean", dim=["time", "lat", "lon"])

    keys = ["time.month", "time.hour", {"by": "lat // 10", "as": "band"}]
    job = {"of": "u", "op": "mean", "groupby": keys, "axis": ["time", "lat", "lon"]}
    return "Mean by month, hour and band", job, peer


def questions():
    return [
        *map(histogram, (40, 4000)),
        *map(crps, (64, 512)),
        *map(rolling_median, (31, 365)),
        ("Running sum", {"of": "u", "op": "sum", "scan": "time"}, lambda d: d.u.cumsum("time")),
        ("Longest run", {"of": "u > 0", "op": "longest_run", "axis": "time"}, lambda d: longest_run(d)[0]),
        by_three_keys(),
    ]


def run_peer(peer, store, accelerated):
    with peers.accelerators(accelerated):
        return dask.compute(peer(xr.open_zarr(store, consolidated=False)), scheduler="threads")[0]


def main():
    warnings.simplefilter("ignore")
    store = datasets.wind()
    heading("The analyst's ops (seconds)", "Job", "Treefold", "Best peer", "Speed-up", "MiB decoded")
    with treefold.local(roots=[datasets.FOLDER]) as client:
        for name, job, peer in questions():
            reduce = partial(client.reduce, store.name, **job)
            (ours,) = reduce().values()
            np.testing.assert_allclose(ours, run_peer(peer, store, True), 1e-3, 1e-2, err_msg=name)
            taken = best(reduce, runs=2)
            ways = {"numbagg": partial(run_peer, peer, store, True)}
            if "median" not in name:  # Without bottleneck it copies every window.
                ways["plain"] = partial(run_peer, peer, store, False)
            theirs, _ = peers.fastest(ways, runs=1)
            row(name, taken, theirs, theirs / taken, client.plan(store.name, **job)["bytes_read"] >> 20)
