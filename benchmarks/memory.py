"""A worker's peak memory, each job on a new worker that is limited to 2 GiB."""

import json
import time
import urllib.request

import numpy as np
import pandas as pd
import zarr

import treefold
from benchmarks import datasets, floors
from benchmarks.measure import heading, row

TOKEN = "benchmark"


def on_a_new_worker(source, check, **job):
    """The job's seconds, the worker's vital signs after it, and its plan."""
    with treefold.local(roots=[datasets.FOLDER], threads=2, worker_memory="2GiB", token=TOKEN) as client:
        start = time.perf_counter()
        finished = client.submit(source, **job).wait()
        taken = time.perf_counter() - start
        time.sleep(1.5)  # Workers report once a second.
        request = urllib.request.Request(
            f"{client.url}/v1/workers", headers={"Authorization": f"Bearer {TOKEN}"}
        )
        (worker,) = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))[
            "workers"
        ]
        check(finished.result())
        return taken, worker, finished.plan


def measured(name, store, check, **job):
    floors.plain_files([path for path in store.rglob("*") if path.is_file()])()  # Into the page cache.
    stored = zarr.open_array(store / "t", mode="r")
    taken, worker, _ = on_a_new_worker(store.name, lambda result: check(result, stored), **job)
    row(name, taken, worker["peak_memory"] >> 20, worker["spilled_bytes"])


def check_stats(result, stored):
    np.testing.assert_allclose(result["std"][7, 9], np.nanstd(stored[:, 7, 9], dtype="float64"), rtol=2e-7)


def check_days(result, stored):
    new_years = np.array(
        [stored[day] for day in (0, 365, 730, 1095, 1461, 1826, 2191, 2556, 2922, 3287)], "float64"
    )
    np.testing.assert_allclose(result["mean"][0], np.nanmean(new_years, axis=0), rtol=2e-7)


def check_anomaly(result, stored):
    days = np.flatnonzero(pd.date_range("2001-01-01", periods=stored.shape[0]).dayofyear == 1)
    normal = np.nanmean(stored.oindex[days], axis=0, dtype="float64").astype("float32")
    np.testing.assert_allclose(result["anomaly"][0], np.nanmean(stored[0] - normal, dtype="float64"), 2e-7)


def check_median(result, stored):
    median, below, above = result["median"], 0, 0
    for start in range(0, stored.shape[0], 64):
        values = stored[start : start + 64]
        below, above = (
            below + np.array([(values < median).sum(), (values <= median).sum()]),
            above + (values > median).sum(),
        )
    assert below[0] <= (below[1] + above) / 2 <= below[1]


def check_rolling(size):
    def check(result, stored):
        wanted = np.nanstd(stored[1000 - size + 1 : 1001, 7, 9], dtype="float64")
        np.testing.assert_allclose(result["std"][1000, 7, 9], wanted, rtol=2e-7)

    return check


def main():
    small, large = datasets.zarr_store("lz4"), datasets.zarr_store("lz4", shape=(10_240, 512, 512))
    decade, series = (
        datasets.zarr_store("lz4", (1, 360, 720), (3652, 360, 720)),
        datasets.zarr_store("lz4", (1024, 64, 64)),
    )
    heading(
        "Peak memory of a worker with two threads and a limit of 2 GiB",
        "Job",
        "Seconds",
        "Peak MiB",
        "Bytes spilled",
    )
    for name, store in (("1 GiB", small), ("10 GiB", large)):
        measured(
            f"Time mean, std, min and max of {name}",
            store,
            check_stats,
            op=["mean", "std", "min", "max"],
            axis="time",
        )
    measured(
        "Day-of-year mean and std, ten years of 360 x 720",
        decade,
        check_days,
        op=["mean", "std"],
        groupby="time.dayofyear",
    )
    normals = {"of": "t", "op": "mean", "groupby": "time.dayofyear"}
    anomaly = {"of": "t - normals.sel(dayofyear=time.dayofyear)", "op": "mean", "axis": ["lat", "lon"]}
    steps = {"normals": normals, "anomaly": anomaly}
    measured("Mean anomaly from day-of-year normals, 10 GiB", large, check_anomaly, steps=steps)
    measured("Median of all of 10 GiB", large, check_median, op="median")
    for size in (15, 365):
        window = {"size": {"time": size}, "padding": "trailing"}
        measured(f"Rolling std of {size} over 1 GiB", series, check_rolling(size), op="std", window=window)
