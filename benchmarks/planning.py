"""How the analyses of real archives are planned under the default settings.

The stores have labels and no chunks, so nothing is run. Naming some words plans only the jobs that have them:

    python -m benchmarks.planning quantile
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from benchmarks.measure import heading, row
from treefold_engine.errors import TreefoldError, human_bytes
from treefold_engine.settings import PlanSettings
from treefold_service.cluster import remote
from treefold_workers.storage import Access

GLOBE = {"lat": np.linspace(90, -90, 721), "lon": np.arange(1440) / 4}
FIELD = {"lat": 721, "lon": 1440}


def empty_store(path, coords, variables, dtype="float32"):
    """`variables` has each one's chunk lengths by dimension."""
    xr.Dataset(coords=coords).to_zarr(path, consolidated=False)
    group = zarr.open_group(path)
    for name, chunks in variables.items():
        shape = [len(coords[dim]) for dim in chunks]
        group.create_array(
            name, shape=shape, chunks=tuple(chunks.values()), dtype=dtype, dimension_names=list(chunks)
        )


def write_stores(folder):
    hours = pd.date_range("1991", "2021", freq="h", inclusive="left")
    aloft = {name: {"time": 1, "level": 37, **FIELD} for name in "tuvwqz"}
    surface = {name: {"time": 1, **FIELD} for name in ("t2m", *(f"s{n}" for n in range(193)))}
    empty_store(folder / "era5.zarr", {"time": hours, "level": np.arange(37), **GLOBE}, aloft | surface)

    starts = pd.date_range("2016", "2020-12", freq="12h")
    leads = pd.timedelta_range(0, "15D", freq="6h")
    coords = {"time": starts, "member": np.arange(50), "lead": leads, **GLOBE}
    empty_store(folder / "forecasts.zarr", coords, {"t2m": {"time": 1, "member": 50, "lead": 1, **FIELD}})

    metres = np.arange(40_000) * 30.0
    coords = {"time": pd.date_range("2000", "2020", freq="8D"), "y": metres[::-1], "x": metres}
    bands = {name: {"time": 1, "y": 2048, "x": 2048} for name in ("red", "nir", "qa")}
    empty_store(folder / "scenes.zarr", coords, bands, "uint16")


def era5(of, op="mean", **fields):
    return {"source": "era5.zarr", "of": of, "op": op, **fields}


def forecasts(**steps):
    return {"source": "forecasts.zarr", "inputs": {"truth": "era5.zarr"}, "steps": steps}


def scenes(op, of=None, **fields):
    ndvi = "(nir - red) / (nir + red)"
    return {"source": "scenes.zarr", "of": of or ndvi, "op": op, "where": "(qa & 24) == 0", **fields}


MONTHLY, DAILY, YEARLY = ({"by": "time", "freq": freq} for freq in ("MS", "D", "YS"))
BY_AREA = {"axis": ["lat", "lon"], "weights": "cos(radians(lat))"}
BY_LEAD = BY_AREA | {"axis": ["time", "lat", "lon"]}
EXTREME = {"name": "quantile", "q": 0.99}
EVERYTHING = {"uri": "era5.zarr", "variables": "*"}
VERIFYING = "truth.t2m.sel(time=time + lead)"

JOBS = {
    "ERA5 surface: mean": era5("t2m", axis="time"),
    "ERA5 surface: climatology by day of the year": era5("t2m", ["mean", "std"], groupby="time.dayofyear"),
    "ERA5 surface: climatology by month and hour": era5("t2m", groupby=["time.month", "time.hour"]),
    "ERA5 surface: daily maxima": era5("t2m", "max", groupby=DAILY),
    "ERA5 surface: 24-hour rolling mean": era5("t2m", window={"size": {"time": 24}, "padding": "trailing"}),
    "ERA5 surface: global mean anomaly": {
        "source": "era5.zarr",
        "steps": {
            "base": {"of": "t2m", "op": "mean", "groupby": "time.dayofyear"},
            "series": {"of": "t2m - base.sel(dayofyear=time.dayofyear)", "op": "mean", **BY_AREA},
        },
    },
    "ERA5 surface: quantile": era5("t2m", EXTREME, axis="time"),
    "ERA5 surface: quantile by month": era5("t2m", EXTREME, groupby="time.month"),
    "ERA5 surface: quantile by day of the year": era5(
        "t2m", EXTREME, groupby={"by": "time.dayofyear", "window": 5}
    ),
    "ERA5 surface: quantiles of four variables": {
        "source": {"uri": "era5.zarr", "variables": ["s0", "s1", "s2", "s3"]},
        "op": EXTREME,
        "axis": "time",
    },
    "ERA5 levels: mean": era5("t", axis="time"),
    "ERA5 levels: mean and std": era5("t", ["mean", "std"], axis="time"),
    "ERA5 levels: mean at one level": era5("t", axis="time", isel={"level": 20}),
    "ERA5 levels: climatology by month": era5("t", groupby="time.month"),
    "ERA5 levels: climatology by day of the year": era5("t", groupby="time.dayofyear"),
    "ERA5 levels: monthly series": era5("t", groupby=MONTHLY),
    "ERA5 levels: global mean series": era5("t", **BY_AREA),
    "ERA5 levels: zonal mean": era5("u", axis=["time", "lon"]),
    "ERA5 levels: zonal eddy flux": {
        "source": "era5.zarr",
        "steps": {
            "vbar": {"of": "v", "op": "mean", "axis": "lon"},
            "tbar": {"of": "t", "op": "mean", "axis": "lon"},
            "flux": {"of": "(v - vbar) * (t - tbar)", "op": "mean", "axis": ["time", "lon"]},
        },
    },
    "ERA5 levels: mean of a product": era5("u * v", axis="time"),
    "ERA5 levels: transient eddy flux": era5(["v", "t"], "cov", axis="time"),
    "ERA5 levels: transient eddy flux, from anomalies": {
        "source": "era5.zarr",
        "steps": {
            "vbar": {"of": "v", "op": "mean", "axis": "time"},
            "tbar": {"of": "t", "op": "mean", "axis": "time"},
            "flux": {"of": "(v - vbar) * (t - tbar)", "op": "mean", "axis": "time"},
        },
    },
    "ERA5 levels: quantile": era5("t", EXTREME, axis="time"),
    "ERA5, all 200 variables: mean": {"source": EVERYTHING, "op": "mean", "axis": "time"},
    "ERA5, all 200 variables: monthly series": {"source": EVERYTHING, "op": "mean", "groupby": MONTHLY},
    "ERA5, 194 steps: climatology by month": {
        "source": "era5.zarr",
        "steps": {f"m{n}": {"of": f"s{n}", "op": "mean", "groupby": "time.month"} for n in range(193)}
        | {"m": {"of": "t", "op": "mean", "groupby": "time.month"}},
    },
    "Forecasts: climatology by lead": forecasts(m={"of": "t2m", "op": "mean", "axis": ["time", "member"]}),
    "Forecasts: ensemble mean and spread": forecasts(
        m={"of": "t2m", "op": ["mean", "std"], "axis": "member"}
    ),
    "Forecasts: RMSE by lead": forecasts(
        centre={"of": "t2m", "op": "mean", "axis": "member"},
        mse={"of": f"(centre - {VERIFYING}) ** 2", "op": "mean", **BY_LEAD},
        rmse="sqrt(mse)",
    ),
    "Forecasts: CRPS by lead": forecasts(
        each={"of": ["t2m", VERIFYING], "op": "crps", "axis": "member"},
        crps={"of": "each", "op": "mean", **BY_LEAD},
    ),
    "Scenes: mean NDVI": scenes("mean", axis="time"),
    "Scenes: NDVI climatology by month": scenes("mean", groupby="time.month"),
    "Scenes: yearly greatest NDVI": scenes("max", groupby=YEARLY),
    "Scenes: median composite": scenes("median", "red", axis="time"),
    "Scenes: yearly median NDVI": scenes("median", groupby=YEARLY),
}


def planned(job, folder):
    """The plan's summary, and the CPU seconds that a worker takes from the request to the pickled plan."""
    start = time.process_time()
    preparation = remote.prepare(json.dumps(job), Access(roots=(str(folder),)), PlanSettings(), {})
    return preparation.summary, time.process_time() - start


def main(words=()):
    columns = "CPU seconds", "Tasks", "Parallelism", "Memory per task", "Read", "Scratch"
    with tempfile.TemporaryDirectory() as folder:
        write_stores(Path(folder))
        planned(era5("t2m", isel={"time": 0}), folder)  # A worker has its imports behind it.
        heading("Planning archives of real size", "Job", *columns)
        for name, job in JOBS.items():
            if not all(word in name for word in words):
                continue
            try:
                plan, seconds = planned(job, folder)
            except TreefoldError as error:
                row(name, f"Refused: {error.detail}")
                continue
            sizes = (human_bytes(plan[field]) for field in ("task_memory", "bytes_read", "bytes_written"))
            row(name, seconds, f"{plan['tasks']:,}", f"{plan['parallelism']:,}", *sizes)


if __name__ == "__main__":
    main(sys.argv[1:])
