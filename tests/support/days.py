"""Archives of daily maps that grow and are edited."""

import itertools
import os
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import zarr

GRID = (4, 6)
_ticks = itertools.count(10**18, 10**9)


def maps(random: np.random.Generator, days: int) -> np.ndarray:
    values = random.normal(280, 10, (days, *GRID)).astype("f4")
    values[random.random(values.shape) < 0.05] = np.nan
    return values


class DailyFiles:
    """An `.npy` file for each day, with its date in its name."""

    def __init__(self, folder: Path, random: np.random.Generator, days: int) -> None:
        self.folder, self._random = folder, random
        self.source = {"uri": f"{folder}/*.npy", "concat": "time", "labels": "%Y%m%d"}
        folder.mkdir()
        self.days = 0
        self.append(days)

    def file(self, day: int) -> Path:
        return self.folder / f"{date(2001, 1, 1) + timedelta(day):%Y%m%d}.npy"

    def write(self, day: int) -> None:
        np.save(self.file(day), maps(self._random, 1)[0])
        os.utime(self.file(day), ns=(next(_ticks),) * 2)  # A test can outrun the disk's clock.

    def append(self, days: int) -> None:
        for day in range(self.days, self.days + days):
            self.write(day)
        self.days += days


class DailyStore:
    """A Zarr group with `v` along `time`, in any store."""

    def __init__(self, store, random: np.random.Generator, days: int, chunk: int = 7) -> None:
        self._random = random
        group = zarr.create_group(store)
        dims, units = ("time", "y", "x"), {"units": "days since 2001-01-01"}
        group.create_array("v", shape=(0, *GRID), dtype="f4", chunks=(chunk, *GRID), dimension_names=dims)
        group.create_array(
            "time", shape=(0,), dtype="i4", chunks=(4096,), dimension_names=["time"], attributes=units
        )
        self.append(store, days)

    def append(self, store, days: int) -> None:
        group = zarr.open_group(store)
        start = group["time"].shape[0]
        group["v"].append(maps(self._random, days))
        group["time"].append(np.arange(start, start + days, dtype="i4"))

    def write(self, store, day: int) -> None:
        zarr.open_group(store)["v"][day] = maps(self._random, 1)[0]
