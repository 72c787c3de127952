"""Everyday questions crossed with the ways that an archive is stored, on six years of daily maps."""

import shutil
import warnings
from functools import cache, partial

import dask
import numpy as np
import xarray as xr

import treefold
from benchmarks import datasets, peers
from benchmarks.measure import heading, row, seconds

SHAPE = (2190, 360, 720)
CHUNKS = {"Maps": (1, 360, 720), "Series": (2190, 24, 24), "Cubes": (73, 72, 72)}
ALONG_TIME = {"time": -1, "lat": 24, "lon": 240}
ROLLING = {"size": {"time": 90}, "padding": "trailing"}
SAMPLES = {"lon": slice(9, 10), "time": slice(40)}
WHOLE_SERIES = ("Rolling mean of 90", "Median")
"""The questions for which the peer tries a rechunk."""

QUESTIONS = {
    "Time mean": ({"of": "t", "op": "mean", "axis": "time"}, lambda t, _: t.mean("time")),
    "Rolling mean of 90": (
        {"of": "t", "op": "mean", "window": ROLLING},
        lambda t, _: t.rolling(time=90, min_periods=1).mean(),
    ),
    "Median": ({"of": "t", "op": "median", "axis": "time"}, lambda t, _: t.median("time")),
    "Day-of-year normals": (
        {"of": "t", "op": "mean", "groupby": "time.dayofyear"},
        lambda t, _: t.groupby("time.dayofyear").mean(),
    ),
    "Area mean": (
        {"of": "t", "op": "mean", "axis": ["lat", "lon"], "weights": "cos(radians(lat))"},
        lambda t, _: t.weighted(np.cos(np.deg2rad(t.lat))).mean(["lat", "lon"]),
    ),
    "Covariance of two grids": (
        {"of": ["t", "other.t"], "op": {"name": "cov", "ddof": 1}, "axis": "time"},
        lambda t, other: xr.cov(t, other.chunk(t.chunksizes or {}), "time"),
    ),
}


def layouts():
    """Each one's path, and that of an array on another grid."""
    stores = {name: datasets.zarr_store("lz4", chunks, SHAPE) for name, chunks in CHUNKS.items()}
    paths = stores | {"A file a day": datasets.daily_netcdf(SHAPE[0], 1)}
    return {name: (path, stores["Maps" if name == "Series" else "Series"]) for name, path in paths.items()}


def job_on(path, other, job):
    source = path.name if path.suffix else {"uri": f"{path.name}/*.nc", "concat": "time"}
    inputs = {"inputs": {"other": other.name}} if "other.t" in job["of"] else {}
    return {"source": source, **inputs, **job}


@cache
def opened(path):
    """In chunks of about 32 MiB, each of whole stored ones."""
    if not path.suffix:
        options = {"combine": "nested", "concat_dim": "time", "coords": "minimal", "compat": "override"}
        return xr.open_mfdataset(sorted(path.iterdir()), join="override", **options).t.chunk(time=32)
    with dask.config.set({"array.chunk-size": "32MiB"}):
        return xr.open_zarr(path, chunks="auto", consolidated=False).t


def peer_seconds(path, other, name):
    """The peer stores its result too, and its files are open before the clock starts."""
    question, target = QUESTIONS[name][1], datasets.FOLDER / "peer.zarr"

    def run(arrays, accelerated):
        with peers.accelerators(accelerated), dask.config.set(scheduler="threads"):
            result = question(*arrays)
            result = result.chunk({dim: max(sizes) for dim, sizes in result.chunksizes.items()})
            stored = result.drop_encoding().to_dataset(name="result")
            stored.to_zarr(target, encoding={"result": {"compressors": None}}, consolidated=False)

    def timed(arrays, accelerated):
        taken = seconds(partial(run, arrays, accelerated))
        shutil.rmtree(target)
        return taken

    stored = opened(path), opened(other)
    timed([each[:100, :2, :2] for each in stored], True)  # numba compiles once.
    ways = [(stored, True)]
    if name not in WHOLE_SERIES:
        ways.append((stored, False))
    elif len(stored[0].chunks[0]) > 1:
        ways.append(([each.chunk(ALONG_TIME) for each in stored], True))
    return min(timed(*way) for way in ways)


@cache
def sample(path, dim):
    return opened(path).isel({dim: SAMPLES[dim]}).astype("float64").load()


def check(job, path, other, question):
    """Against the peer in float64: on one column, or on the first days if the answer is a series."""
    (ours,) = job.result().to_xarray().data_vars.values()
    dim = "lon" if "lon" in ours.dims else "time"
    wanted = question(sample(path, dim), sample(other, dim).chunk())
    np.testing.assert_allclose(ours.isel({dim: SAMPLES[dim]}), wanted, rtol=2**-23, atol=1e-9)


def measured(client, request, *arguments):
    """The better of two runs, and the bytes that one decoded."""
    jobs = []
    times = [seconds(lambda: jobs.append(client.submit(**request).wait())) for _ in range(2)]
    check(jobs[0], *arguments)
    bytes_read = jobs[0].plan["counted"]["bytes_read"]
    for job in jobs:
        job.delete()
    return min(times), bytes_read


def main():
    warnings.simplefilter("ignore")
    every = layouts()
    heading("Questions by layout: seconds for Treefold / the best peer (reads)", "Question", *every, "Spread")
    with treefold.local(roots=[datasets.FOLDER]) as client:
        for name, (job, question) in QUESTIONS.items():
            cells, times = [], []
            size = 4 * np.prod(SHAPE) * (len(job["of"]) if isinstance(job["of"], list) else 1)
            for path, other in every.values():
                ours, bytes_read = measured(client, job_on(path, other, job), path, other, question)
                cells.append(f"{ours:.2f} / {peer_seconds(path, other, name):.1f} ({bytes_read / size:.1f})")
                times.append(ours)
            row(name, *cells, max(times) / min(times))
