"""xarray, Dask and flox at their best."""

import itertools
from contextlib import contextmanager
from functools import partial

import dask
import dask.array as da
import distributed
import numpy as np
import xarray as xr

from benchmarks.measure import CORES, seconds


@contextmanager
def dask_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=CORES, threads_per_worker=1, **options) as workers,
        distributed.Client(workers, set_as_default=False) as cluster,
    ):
        yield cluster


def opened(path, large_chunks):
    """A dataset, in its stored chunks or in those of 32 MiB."""
    chunks = {"time": 32, "lat": -1, "lon": -1} if large_chunks else {}
    if path.suffix == ".npy":
        # Each task maps the file itself, so that Dask neither copies nor hashes it.
        mapped, rows = np.load(path, mmap_mode="r"), 32 if large_chunks else 16
        pieces = [dask.delayed(_mapped_rows)(path, at, at + rows) for at in range(0, len(mapped), rows)]
        values = da.concatenate([da.from_delayed(p, (rows, *mapped.shape[1:]), mapped.dtype) for p in pieces])
        return xr.DataArray(values).to_dataset(name="t")
    if path.suffix == ".zarr":
        return xr.open_zarr(path, chunks=chunks, consolidated=False)
    return xr.open_dataset(path, chunks=chunks)


def _mapped_rows(path, start, stop):
    return np.asarray(np.load(path, mmap_mode="r")[start:stop])


def accelerators(on):
    return xr.set_options(use_numbagg=on, use_bottleneck=on)


def variants(path, lazy, cluster):
    """`lazy` takes the dataset to a list of lazy results."""

    def run(large_chunks, scheduler, accelerated):
        with accelerators(accelerated):
            return dask.compute(*lazy(opened(path, large_chunks)), scheduler=scheduler)

    return {
        f"{'32 MiB' if large else 'stored'}, {where}{', numbagg' * accelerated}": partial(
            run, large, scheduler, accelerated
        )
        for large, (where, scheduler), accelerated in itertools.product(
            (False, True), (("threads", "threads"), ("cluster", cluster)), (False, True)
        )
    }


def fastest(ways, runs=2):
    """Each way that is not far behind runs twice, since numba compiles in the first. The best runs again."""
    first = {name: seconds(work) for name, work in ways.items()}
    least = min(first.values())
    contenders = [name for name in ways if first[name] < 1.5 * least or ("numbagg" in name and least < 10)]
    shortest = {name: min(first[name], seconds(ways[name])) for name in contenders}
    name = min(shortest, key=shortest.get)
    return min([shortest[name], *(seconds(ways[name]) for _ in range(runs))]), name
