"""Plain jobs: one op, or a few, on one variable."""

import os

import numpy as np

from benchmarks import datasets, floors
from benchmarks.comparison import Workload, compare

STATS = ["mean", "std", "min", "max"]
TIME_MEAN = {"op": "mean", "axis": "time"}, lambda d: [d.t.mean("time")]


def workloads():
    def on_zarr(name, codec, job, peer, chunks=datasets.SLABS):
        store = datasets.zarr_store(codec, chunks)
        return Workload(name, store, floors.zarr_chunks(store, codec, chunks), job, peer)

    npy, netcdf, blocks = datasets.npy_file(), datasets.netcdf_file(), {"size": [8] * 3, "stride": [8] * 3}
    return [
        Workload(
            "Sum of a .npy", npy, floors.plain_files([npy]), {"op": "sum"}, lambda d: [d.t.sum(skipna=False)]
        ),
        on_zarr("Time mean, Zarr uncompressed", "raw", *TIME_MEAN),
        on_zarr("Time mean, zstd", "zstd", *TIME_MEAN),
        on_zarr(
            "Time mean, std, min and max, LZ4",
            "lz4",
            {"op": STATS, "axis": "time"},
            lambda d: [getattr(d.t, op)("time") for op in STATS],
        ),
        on_zarr(
            "Mean over lat and lon, 4,096 LZ4 chunks",
            "lz4",
            {"op": "mean", "axis": ["lat", "lon"]},
            lambda d: [d.t.mean(["lat", "lon"])],
            (1, 256, 256),
        ),
        Workload("Time mean, NetCDF4 deflate + shuffle", netcdf, floors.netcdf_chunks(netcdf), *TIME_MEAN),
        on_zarr(
            "Monthly mean, LZ4",
            "lz4",
            {"op": "mean", "groupby": "time.month"},
            lambda d: [d.t.groupby("time.month").mean()],
        ),
        on_zarr(
            "8 x 8 x 8 block mean, LZ4",
            "lz4",
            {"op": "mean", "window": blocks},
            lambda d: [d.t.coarsen(time=8, lat=8, lon=8).mean()],
        ),
        on_zarr("Time median, LZ4", "lz4", {"op": "median", "axis": "time"}, lambda d: [d.t.median("time")]),
    ]


def on_smooth_fields():
    """Noise hardly compresses, so its decoders have other work to do than on real fields."""
    store, netcdf = datasets.smooth_zarr(), datasets.netcdf_file(is_smooth=True)
    return [
        Workload("Time mean, zstd", store, floors.zarr_chunks(store, "zstd", datasets.SLABS), *TIME_MEAN),
        Workload("Time mean, NetCDF4 deflate + shuffle", netcdf, floors.netcdf_chunks(netcdf), *TIME_MEAN),
    ]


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
    rows = compare("Plain jobs (seconds)", workloads())
    if "TREEFOLD_BENCH_CHART" in os.environ:
        chart(rows, os.environ["TREEFOLD_BENCH_CHART"])
    compare("Plain jobs on smooth fields (seconds)", on_smooth_fields())
