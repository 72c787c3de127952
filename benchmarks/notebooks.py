"""What a notebook waits for: opening a store shaped like ERA5, selecting in it, and a small `compute`."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
import zarr

import treefold
from benchmarks.latency import median_ms
from benchmarks.measure import best, heading, row, seconds

STEPS, VARIABLES = 750_000, 200


def write_era5(path):
    """Its labels and metadata. No chunk is written, since none is read."""
    coords = {
        "time": xr.date_range("1940", periods=STEPS, freq="h"),
        "lat": np.linspace(90, -90, 721),
        "lon": np.arange(0, 360, 0.25),
    }
    xr.Dataset(coords=coords).to_zarr(path)
    group = zarr.open_group(path, use_consolidated=False)
    for number in range(VARIABLES):
        layout = {"shape": (STEPS, 721, 1440), "chunks": (1, 721, 1440), "dimension_names": list(coords)}
        group.create_array(f"v{number}", dtype="f4", attributes={"units": "K"}, **layout)
    zarr.consolidate_metadata(path)


def write_small(path):
    coords = {"time": xr.date_range("2000", periods=365), "lat": np.arange(-75.0, 76, 30), "lon": range(8)}
    xr.DataArray(np.random.default_rng(0).random((365, 6, 8)), coords, name="t").to_zarr(path)


def anomaly(ds):
    months = ds.t.groupby("time.month")
    return (months - months.mean()).weighted(np.cos(np.deg2rad(ds.lat))).mean(["lat", "lon"])


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, treefold.local(roots=[folder]) as client:
        write_era5(era5 := Path(folder, "era5.zarr"))
        write_small(small := Path(folder, "small.zarr"))
        client.open(small).t.mean().compute()
        heading("From xarray (ms)", "Case", "Treefold", "xarray")
        openers = client.open, partial(xr.open_zarr, chunks=None)
        title = f"Opening {STEPS:,} steps of {VARIABLES} variables"
        row(title, *(1e3 * seconds(partial(each, era5)) for each in openers))
        row("The same again", *(1e3 * best(partial(each, era5)) for each in openers))
        opened = [each(era5) for each in openers]
        for name, when in (("a year", "2020"), ("an hour", "2020-07-01T12")):
            row(f"`ds.sel` of {name}", *(median_ms(partial(ds.sel, time=when), 20) for ds in opened))
        hour = opened[0].v7.sel(time="2020-07-01T12", lat=slice(50, 49)).count()
        row("`compute` of a small part of that store", median_ms(hour.compute, 20), "")
        opened = client.open(small), xr.open_zarr(small)
        for name, code in (("time mean", lambda ds: ds.t.mean("time")), ("anomaly series", anomaly)):
            taken = (median_ms(lambda ds=ds, code=code: code(ds).compute(), 30) for ds in opened)
            row(f"Writing and computing a small {name}, beside Dask", *taken)


if __name__ == "__main__":
    main()
