"""What a small job costs: on a warm service, with a new reducer, and from a cold start."""

import itertools
import statistics
import subprocess
import sys
from pathlib import Path

import distributed
import numpy as np

import treefold
from benchmarks import datasets
from benchmarks.measure import CORES, best, heading, row, seconds

PEER_SCRIPT = """
import sys, dask, xarray
print(xarray.open_zarr(sys.argv[1], consolidated=False).t.mean("time").compute())
"""


def median_ms(work, runs=200):
    for _ in range(10):
        work()
    return 1e3 * statistics.median(seconds(work) for _ in range(runs))


def main():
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

    def run(*command):
        return 1e3 * best(lambda: subprocess.run(command, check=True, capture_output=True))

    ours = run(Path(sys.executable).with_name("treefold"), "reduce", store, "--op", "mean", "--axis", "time")
    row(
        "`treefold reduce`, start to exit, beside an xarray script",
        ours,
        theirs := run(sys.executable, "-c", PEER_SCRIPT, store),
        ours / theirs,
    )
