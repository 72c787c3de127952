"""The command line beside CDO, from command to exit, on one NetCDF file of 1.1 GiB and one of 4.2 GiB."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks import datasets
from benchmarks.measure import CORES, heading, in_turns, row

QUESTIONS = {
    "Time mean": (["--axis", "time"], "timmean"),
    "Monthly normals": (["--groupby", "time.month"], "ymonmean"),
    "Field mean": (["--of", "t", "--axis", "lat,lon", "--weights", "cos(radians(lat))"], "fldmean"),
    "Running mean of 5": (["--rolling", "time=5"], "runmean,5"),
}


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


def last_step(path):
    with xr.open_dataset(path) as file:
        values = next(each for name, each in file.items() if name in ("t", "mean")).squeeze()
        return values[-1].values


def compare(source, runs):
    size = f"{source.stat().st_size / 2**30:.1f} GiB"
    heading(f"Beside CDO on {size}, from command to exit (seconds)", "Job", "Treefold", "CDO", "Speed-up")
    with tempfile.TemporaryDirectory(dir=datasets.FOLDER) as folder:
        ours, theirs = Path(folder, "ours.nc"), Path(folder, "theirs.nc")
        for name, (flags, operator) in QUESTIONS.items():
            command = "reduce", source, "--op", "mean", *flags, "-o", ours, "--overwrite"
            times = in_turns(
                partial(run, sys.executable, "-m", "treefold", *command),
                partial(run, "cdo", "-O", "-P", str(CORES), operator, source, theirs),
                runs=runs,
            )
            np.testing.assert_allclose(last_step(ours), last_step(theirs), rtol=1e-5, err_msg=name)
            row(name, *times, times[1] / times[0])


def main():
    if shutil.which("cdo") is None:
        print("\nCDO is not installed, so it was not compared.")
        return
    for days, runs in (1095, 3), (4380, 2):
        compare(datasets.daily_netcdf(days, days) / "00000.nc", runs)
