"""What a small job costs: on a warm service, and with a new reducer."""

import itertools
import os
import statistics

import distributed
import numpy as np

import treefold
from benchmarks import datasets
from benchmarks.measure import CORES, heading, row, seconds


def median_ms(work, runs=200):
    for _ in range(10):
        work()
    return 1e3 * statistics.median(seconds(work) for _ in range(runs))


def main():
    os.environ["TREEFOLD_KERNEL_CACHE"] = "off"  # Or an earlier run would have left the new reducers there.
    store = datasets.zarr_store("lz4", (4, 8, 8), (16, 8, 8))
    np.save(datasets.FOLDER / "small.npy", np.arange(1000.0))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=CORES, **options) as cluster,
        distributed.Client(cluster) as dask,
    ):
        bare = median_ms(lambda: dask.submit(abs, -1, pure=False).result())

    heading("Small jobs (ms)", "Case", "Treefold", "Peer", "Ratio")
    with treefold.local(roots=[datasets.FOLDER]) as client:
        assert client.reduce("small.npy", "sum")["sum"] == 499_500
        for name, work in (
            ("Sum of a small .npy, beside a bare Dask task", lambda: client.reduce("small.npy", "sum")),
            (
                "Time mean of a small labelled Zarr store, likewise",
                lambda: client.reduce(store.name, "mean", axis="time"),
            ),
        ):
            row(name, taken := median_ms(work), bare, taken / bare)
        scales = itertools.count(2)

        def new_reducer():
            # Its own constants in `lift`, `merge` and `finish`, so that no kernel is found compiled.
            k = next(scales)
            op = {
                "name": "new",
                "init": f"s = {k}",
                "lift": f"s = x * {k}",
                "merge": f"s = a.s + b.s - {k}",
                "finish": f"s / {k} + n - 1",
            }
            assert client.reduce("small.npy", op)["new"] == 499_500

        row("A new custom reducer's first result", median_ms(new_reducer, runs=20), "", "")
