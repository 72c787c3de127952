"""Whole jobs on a warm service, beside xarray and Dask at their best and the cost of reading."""

import itertools
import os
import statistics
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import xarray as xr

import treefold
from benchmarks import datasets, floors
from benchmarks.measure import CORES, best, heading, row, seconds

STATS = ["mean", "std", "min", "max"]


@dataclass
class Workload:
    name: str
    path: Path
    floor: Callable
    job: dict
    peer: Callable
    """From a DataArray to a list of lazy results, in the order of the job's ops."""


def workloads():
    def on_zarr(name, codec, job, peer, chunks=datasets.SLABS):
        store = datasets.zarr_store(codec, chunks)
        return Workload(name, store, floors.zarr_chunks(store, codec, chunks), job, peer)

    time_mean = {"op": "mean", "axis": "time"}, lambda t: [t.mean("time")]
    npy, netcdf, blocks = datasets.npy_file(), datasets.netcdf_file(), {"size": [8] * 3, "stride": [8] * 3}
    return [
        Workload(
            "Sum of a .npy", npy, floors.plain_files([npy]), {"op": "sum"}, lambda t: [t.sum(skipna=False)]
        ),
        on_zarr("Time mean, Zarr uncompressed", "raw", *time_mean),
        on_zarr("Time mean, zstd", "zstd", *time_mean),
        on_zarr(
            "Time mean, std, min and max, LZ4",
            "lz4",
            {"op": STATS, "axis": "time"},
            lambda t: [getattr(t, op)("time") for op in STATS],
        ),
        on_zarr(
            "Mean over lat and lon, 4,096 LZ4 chunks",
            "lz4",
            {"op": "mean", "axis": ["lat", "lon"]},
            lambda t: [t.mean(["lat", "lon"])],
            (1, 256, 256),
        ),
        Workload("Time mean, NetCDF4 deflate + shuffle", netcdf, floors.netcdf_chunks(netcdf), *time_mean),
        on_zarr(
            "Monthly mean, LZ4",
            "lz4",
            {"op": "mean", "groupby": "time.month"},
            lambda t: [t.groupby("time.month").mean()],
        ),
        on_zarr(
            "8 x 8 x 8 block mean, LZ4",
            "lz4",
            {"op": "mean", "window": blocks},
            lambda t: [t.coarsen(time=8, lat=8, lon=8).mean()],
        ),
        on_zarr("Time median, LZ4", "lz4", {"op": "median", "axis": "time"}, lambda t: [t.median("time")]),
    ]


def opened(path, large_chunks):
    chunks = {"time": 32, "lat": -1, "lon": -1} if large_chunks else {}
    if path.suffix == ".npy":
        # Each task maps the file itself, so that Dask neither copies nor hashes it.
        mapped, rows = np.load(path, mmap_mode="r"), 32 if large_chunks else 16
        pieces = [dask.delayed(_mapped_rows)(path, at, at + rows) for at in range(0, len(mapped), rows)]
        return xr.DataArray(
            da.concatenate([da.from_delayed(p, (rows, *mapped.shape[1:]), mapped.dtype) for p in pieces])
        )
    if path.suffix == ".zarr":
        return xr.open_zarr(path, chunks=chunks, consolidated=False)["t"]
    return xr.open_dataset(path, chunks=chunks)["t"]


def _mapped_rows(path, start, stop):
    return np.asarray(np.load(path, mmap_mode="r")[start:stop])


def fastest(variants):
    """Each variant that is not far behind runs twice; the best then runs four times more."""
    for name, work in variants.items():
        if name.startswith("32 MiB") and "numbagg" in name:
            work()  # numba compiles once in each process, which is no part of the peer's best.
    first = {name: seconds(work) for name, work in variants.items()}
    contenders = [name for name in variants if first[name] < 3 * min(first.values()) + 2]
    shortest = {name: min(first[name], seconds(variants[name])) for name in contenders}
    name = min(shortest, key=shortest.get)
    return min(shortest[name], *(seconds(variants[name]) for _ in range(4))), name


def peer_variants(path, lazy, cluster):
    def run(large_chunks, scheduler, accelerated):
        with xr.set_options(use_numbagg=accelerated, use_bottleneck=accelerated):
            return dask.compute(*lazy(opened(path, large_chunks)), scheduler=scheduler)

    return {
        f"{'32 MiB' if large else 'stored'}, {where}{', numbagg' * accelerated}": partial(
            run, large, scheduler, accelerated
        )
        for large, (where, scheduler), accelerated in itertools.product(
            (False, True), (("threads", "threads"), ("cluster", cluster)), (False, True)
        )
    }


def check(result, workload):
    """Against the peer's answer in float64, to a float32's last bit."""
    wanted = dask.compute(*workload.peer(opened(workload.path, True).astype("float64")), scheduler="threads")
    for ours, theirs in zip(result.values(), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2**-23, err_msg=workload.name)


def chart(rows, path):
    from matplotlib.figure import Figure

    figure = Figure((8, 4.6), dpi=110, layout="constrained")
    axes, places = figure.subplots(), np.arange(len(rows))
    series = (
        ("xarray and Dask at their best", "#b9bfc7"),
        ("Treefold", "#1f6f54"),
        ("Reading and decoding alone", "#9fd3c0"),
    )
    for k, (label, colour) in enumerate(series):
        axes.bar_label(
            axes.barh(
                places + 0.28 * (k - 1), [each[k + 1] for each in rows], 0.27, label=label, color=colour
            ),
            fmt=" %.2f",
            size=7,
        )
    axes.set(yticks=places, yticklabels=[each[0] for each in rows], xlabel="Seconds")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path)


def main():
    warnings.simplefilter("ignore")
    every, rows = workloads(), []
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        treefold.local(roots=[datasets.FOLDER]) as client,
        distributed.LocalCluster(n_workers=CORES, threads_per_worker=1, **options) as workers,
        distributed.Client(workers, set_as_default=False) as cluster,
    ):
        heading(
            "Workloads (seconds)", "Workload", "Treefold", "Best peer", "Floor", "Speed-up", "The peer's best"
        )
        for each in every:
            reduce = partial(client.reduce, each.path.name, **each.job)
            check(reduce(), each)
            # Three runs before the peer's and three after, since a shared machine's speed drifts.
            before = best(reduce, runs=3), best(each.floor, runs=3)
            theirs, how = fastest(peer_variants(each.path, each.peer, cluster))
            ours, floor = map(min, before, (best(reduce, runs=3), best(each.floor, runs=3)))
            row(each.name, ours, theirs, floor, theirs / ours, how)
            rows.append((each.name, theirs, ours, floor))
        row(
            "Geometric mean",
            "",
            "",
            "",
            statistics.geometric_mean(theirs / ours for _, theirs, ours, _ in rows),
            "",
        )

        heading(
            "Mean, std, min and max beside dask.array's nan-functions (seconds)",
            "Treefold",
            "dask.array",
            "Speed-up",
            "Its best",
        )
        functions = [getattr(da, f"nan{op}") for op in STATS]
        theirs, how = fastest(
            peer_variants(every[3].path, lambda t: [f(t.data, axis=0) for f in functions], cluster)
        )
        row(rows[3][2], theirs, theirs / rows[3][2], how.removesuffix(", numbagg"))
    if "TREEFOLD_BENCH_CHART" in os.environ:
        chart(rows, os.environ["TREEFOLD_BENCH_CHART"])
