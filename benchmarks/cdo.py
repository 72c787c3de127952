"""The command line beside CDO, from command to exit, on large NetCDF files and on many small ones."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks import datasets
from benchmarks.measure import CORES, heading, in_turns, row, seconds

QUESTIONS = {
    "Time mean": (["--axis", "time"], "timmean"),
    "Monthly normals": (["--groupby", "time.month"], "ymonmean"),
    "Field mean": (["--of", "t", "--axis", "lat,lon", "--weights", "cos(radians(lat))"], "fldmean"),
    "Running mean of 5": (["--rolling", "time=5", "--min-count", "1"], "runmean,5"),
}


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


def last_step(path):
    with xr.open_dataset(path) as file:
        values = next(each for name, each in file.items() if name in ("t", "mean")).squeeze()
        return values[-1].values


def compare(name, question, source, runs):
    """The first run knows nothing of the files. Their pages are in memory, and the kernels on disk."""
    flags, operator = QUESTIONS[question]
    files = sorted(source.parent.glob(source.name))
    inputs = files if len(files) == 1 else ["-mergetime", *files]
    with tempfile.TemporaryDirectory(dir=datasets.FOLDER) as folder:
        ours, theirs = Path(folder, "ours.nc"), Path(folder, "theirs.nc")
        command = "reduce", source, "--op", "mean", *flags, "-o", ours, "--overwrite"
        treefold = partial(run, sys.executable, "-m", "treefold", *command)
        os.environ["TREEFOLD_SURVEY_CACHE"] = "off"
        treefold()
        os.environ["TREEFOLD_SURVEY_CACHE"] = f"{folder}/surveys"
        first = seconds(treefold)
        cdo = partial(run, "cdo", "-O", "-P", str(CORES), operator, *inputs, theirs)
        times = in_turns(treefold, cdo, runs=runs)
        np.testing.assert_allclose(last_step(ours), last_step(theirs), rtol=1e-5, err_msg=name)
    row(f"{question}, {name}", first, *times, times[1] / times[0])


def main():
    if shutil.which("cdo") is None:
        print("\nCDO is not installed, so it was not compared.")
        return
    heading("Beside CDO, from command to exit (seconds)", "Job", "First run", "Treefold", "CDO", "Speed-up")
    compare("256 MiB deflated", "Time mean", datasets.netcdf_file(), runs=5)
    compare("256 MiB deflated, smooth", "Time mean", datasets.netcdf_file(is_smooth=True), runs=5)
    compare("1,000 daily files", "Monthly normals", datasets.small_days() / "*.nc", runs=3)
    for size, days, runs in ("1.1 GiB", 1095, 3), ("4.2 GiB", 4380, 1):
        for question in QUESTIONS:
            compare(size, question, datasets.daily_netcdf(days, days) / "00000.nc", runs)
