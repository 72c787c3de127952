"""What a first job costs: a command from start to exit, a new service, and kernels that must be compiled."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import psutil
import xarray as xr

import treefold
from benchmarks import datasets
from benchmarks.measure import best, heading, in_turns, row, seconds

BARE_IMPORTS = "import numpy, h5py, llvmlite.binding; from pydantic import BaseModel"
PEER_SCRIPT = "import sys, xarray; print(xarray.open_dataset(sys.argv[1]).t.mean('time'))"
LIMITS = range(250, 314)
JOBS = {
    "Time mean": {"op": "mean", "axis": "time"},
    "Grouped `std`": {"op": "std", "groupby": "time.month"},
    "64 masked means": {"steps": {f"m{n}": {"of": "t", "op": "mean", "where": f"t > {n}"} for n in LIMITS}},
}


def commands(source):
    heading("The mean of a small NetCDF file, from command to exit", "Command", "Seconds")
    arguments = {
        "`treefold reduce`": ("-m", "treefold", "reduce", source, "--op", "mean", "--axis", "time"),
        "Only importing NumPy, h5py, llvmlite and pydantic": ("-c", BARE_IMPORTS),
        "An xarray script": ("-c", PEER_SCRIPT, source),
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    times = in_turns(*(partial(run, [sys.executable, *each]) for each in arguments.values()))
    for name, taken in zip(arguments, times, strict=True):
        row(name, taken)


def cpu_seconds():
    return sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children(recursive=True))


def on_a_new_service(source, job):
    """The seconds of its first job, the CPU seconds of that, the seconds of a later one, and the result."""
    with treefold.local(roots=[source.parent]) as client:
        reduce, before = partial(client.reduce, source.name, **job), cpu_seconds()
        return seconds(reduce), cpu_seconds() - before, best(reduce, runs=3), reduce()


def main():
    source = datasets.small_netcdf()
    commands(source)
    columns = "Compiling", "Its CPU time", "Kernels on disk", "A later job"
    heading("A new service's first job, on a small file (seconds)", "Job", *columns)
    for name, job in JOBS.items():
        with tempfile.TemporaryDirectory() as os.environ["TREEFOLD_KERNEL_CACHE"]:
            compiling, cpu, _, _ = on_a_new_service(source, job)
            loading, _, later, result = on_a_new_service(source, job)
        row(name, compiling, cpu, loading, later)
    values = xr.load_dataarray(source).astype("float64")
    wanted = [values.where(values > limit).mean() for limit in LIMITS]
    np.testing.assert_allclose(list(result.values()), wanted, 2**-23)
