"""A time mean of 1 GiB of GRIB, beside cfgrib with Dask and beside CDO. It takes about three minutes."""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

import treefold
from benchmarks import datasets
from benchmarks.cdo import run
from benchmarks.measure import CORES, heading, in_turns, row

FILES = {"GRIB 1, simple packing": (1, "grid_simple"), "GRIB 2, CCSDS": (2, "grid_ccsds")}


def with_treefold(client, path):
    os.utime(path)  # So that its headers are read again.
    return client.reduce(path.name, "mean", axis="time")["mean"]


def with_cfgrib(path):
    with xr.open_dataset(path, engine="cfgrib", indexpath="", chunks={"time": 8}) as dataset:
        return dataset.t2m.mean("time").compute(scheduler="threads").values


def compare(client, name, path, folder, runs=2):
    ours, theirs = Path(folder, "ours.nc"), Path(folder, "theirs.nc")
    command = "reduce", path, "--op", "mean", "--axis", "time", "-o", ours, "--overwrite"
    works = [
        partial(with_treefold, client, path),
        partial(with_cfgrib, path),
        partial(run, sys.executable, "-m", "treefold", *command),
        partial(run, "cdo", "-O", "-P", str(CORES), "-f", "nc", "-b", "F32", "timmean", path, theirs),
    ]
    service, cfgrib, command_line, cdo = in_turns(*works, runs=runs)
    with xr.open_dataset(ours) as mine, xr.open_dataset(theirs) as other:
        expected = next(each for each in other.values() if each.ndim > 2).squeeze()
        np.testing.assert_allclose(mine["mean"], expected, rtol=2**-22)
    row(name, service, cfgrib, cfgrib / service, command_line, cdo, cdo / command_line)


def main():
    if shutil.which("cdo") is None:
        print("\nCDO is not installed, so GRIB was not compared.")
        return
    paths = {name: datasets.grib_file(*kind) for name, kind in FILES.items()}
    columns = "Warm service", "cfgrib with Dask", "Speed-up", "Command line", "CDO", "Speed-up"
    heading("A time mean of 1 GiB of GRIB (seconds)", "File", *columns)
    with treefold.local(roots=[datasets.FOLDER]) as client, tempfile.TemporaryDirectory() as folder:
        for name, path in paths.items():
            compare(client, name, path, folder)
