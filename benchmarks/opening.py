"""What opening costs: a glob of small NetCDF 4 files, the first time and again, and a file of many variables.

`python -m benchmarks.opening 2000` tries it on fewer files.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np

import treefold
from benchmarks.measure import heading, row, seconds

_STAMP = 123456.5
_ENDS = (123456.25, 123456.75)


def write_days(folder, count):
    """A map a day, with time bounds. Each is the first with other dates, which saves minutes of writing."""
    with netCDF4.Dataset(folder / "model", "w") as file:
        _add_grid(file, None)
        file.createDimension("ends", 2)
        time = file.createVariable("time", "f8", ("time",), chunksizes=(1,))
        time.setncatts({"units": "days since 1950-01-01", "bounds": "time_bnds"})
        time[:] = [_STAMP]
        file.createVariable("time_bnds", "f8", ("time", "ends"), chunksizes=(1, 2))[:] = [_ENDS]
        file.createVariable("t", "f4", ("time", "lat", "lon"), zlib=True)[:] = np.ones((1, 18, 36))
    model = (folder / "model").read_bytes()
    for day in range(count):
        content = model
        for old, new in zip((_STAMP, *_ENDS), (day + 0.5, day, day + 1), strict=True):
            content = content.replace(np.float64(old).tobytes(), np.float64(new).tobytes())
        (folder / f"day{day}.nc").write_bytes(content)


def write_wide(path):
    with netCDF4.Dataset(path, "w") as file:
        _add_grid(file, 24)
        for number in range(100):
            file.createVariable(f"v{number}", "f4", ("time", "lat", "lon"), zlib=True)[:] = number


def _add_grid(file, times):
    file.createDimension("time", times)
    for name, length in (("lat", 18), ("lon", 36)):
        file.createDimension(name, length)
        file.createVariable(name, "f8", (name,))[:] = np.arange(length)


def main(count=20_000):
    with tempfile.TemporaryDirectory() as folder, treefold.local(roots=[folder]) as client:
        write_days(Path(folder), count)
        write_wide(Path(folder, "wide.nc"))
        client.reduce("day0.nc", "sum", groupby="time.month")
        months = {"source": "day*.nc", "op": "sum", "groupby": "time.month"}

        def run():
            assert (client.reduce(**months)["sum"].sum(axis=0) == count).all()

        heading("Opening (s)", "Case", "Treefold")
        row(f"Planning monthly sums of {count:,} files", seconds(partial(client.plan, **months)))
        row("The same again", seconds(partial(client.plan, **months)))
        row("Running them, opening included", seconds(run))
        means = partial(client.reduce, "wide.nc", "mean", variables="*")
        row("The means of all 100 variables of one file", min(seconds(means) for _ in range(3)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
