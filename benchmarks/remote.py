"""How well latency is hidden: a mean over chunks of 1 MiB, with and without 50 ms added to every request.

`python -m benchmarks.remote 200` tries it on fewer chunks.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import dask
import numpy as np
import xarray as xr
import zarr
from obstore.store import S3Store

import treefold
from benchmarks import datasets
from benchmarks.measure import best, heading, row, seconds

DELAY = 0.05
MAP = (512, 512)
PEER_THREADS = (16, 64)
BUCKET = datasets.FOLDER.name


@contextmanager
def serving(delay):
    command = [sys.executable, "-m", "benchmarks.slow_server", datasets.FOLDER.parent, str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def point_s3_at(endpoint):
    os.environ.pop("AWS_ENDPOINT_URL_S3", None)
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "unchecked")
    os.environ.update(keys, AWS_ENDPOINT_URL=endpoint, AWS_REGION="us-east-1", no_proxy="127.0.0.1")


def cases(chunks):
    """Each one's name, whether it is read as S3, and its source below the root."""
    store = datasets.zarr_store("raw", (1, *MAP), (chunks, *MAP)).name
    files = [f"{path.parent.name}/{path.name}" for path in datasets.netcdf_files(chunks // 4, (4, *MAP))]
    return [
        ("Zarr on S3", True, [store]),
        ("Zarr on a web server", False, [store]),
        (f"{len(files)} NetCDF files on S3", True, files),
    ]


def ours(endpoint, chunks):
    point_s3_at(endpoint)
    roots = {True: f"s3://{BUCKET}", False: f"{endpoint}/{BUCKET}"}
    with treefold.local(roots=roots.values()) as client:
        for _, is_s3, names in cases(chunks):
            source = {"uri": [f"{roots[is_s3]}/{name}" for name in names], "variable": "t"}
            mean = partial(client.reduce, source, "mean", skipna=True)
            assert np.isclose(mean()["mean"], 280, atol=0.1)
            yield min(seconds(mean) for _ in range(3))


def theirs(endpoint, name):
    """At the better of two thread counts, each well above the cores so that requests overlap."""
    point_s3_at(endpoint)
    bucket = S3Store(BUCKET, prefix=name, endpoint=endpoint, client_options={"allow_http": True})

    def mean(threads):
        with (
            dask.config.set(scheduler="threads", num_workers=threads),
            zarr.config.set({"async.concurrency": 64}),
        ):
            dataset = xr.open_zarr(zarr.storage.ObjectStore(bucket, read_only=True), consolidated=False)
            assert np.isclose(dataset.t.mean().compute(), 280, atol=0.1)

    return min(best(partial(mean, threads), runs=1) for threads in PEER_THREADS)


def main(chunks=2000):
    names = [name for name, _, _ in cases(chunks)]
    with serving(0) as near, serving(DELAY) as far:
        times = [list(ours(endpoint, chunks)) for endpoint in (near, far)]
        peer = theirs(far, cases(chunks)[0][2][0])
    columns = ("Source", "No delay", "50 ms", "Ratio", "xarray and Dask, 50 ms")
    heading(f"Mean of {chunks:,} chunks of 1 MiB in remote storage (s)", *columns)
    for name, quick, slow in zip(names, *times, strict=True):
        row(name, quick, slow, slow / quick, peer if name == names[0] else "")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
