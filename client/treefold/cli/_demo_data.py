"""A made-up climate for the demo: warm tropics, seasons, a trend, weather and some gaps."""

from pathlib import Path

import numpy as np
import xarray as xr


def write_climate(store: Path) -> str:
    """Returns its sizes, in words."""
    random = np.random.default_rng(0)
    time = np.arange("2019-01-01", "2024-01-01", dtype="datetime64[D]")
    lat, lon = np.arange(-88.0, 90, 4), np.arange(2.0, 360, 4)
    years = (np.arange(time.size) / 365.25)[:, None, None]
    north = np.sin(np.radians(lat))[:, None]
    usual = 300 - 42 * north**2 - 14 * north * np.cos(2 * np.pi * (years - 0.05)) + 0.4 * years
    kelvin = usual.astype("float32") + 2 * random.standard_normal((time.size, lat.size, lon.size), "float32")
    kelvin[random.random(kelvin.shape, "float32") < 0.01] = np.nan
    coords = {"time": time.astype("datetime64[ns]"), "lat": lat, "lon": lon}
    dataset = xr.Dataset({"t2m": (list(coords), kelvin, {"units": "K"})}, coords)
    dataset.to_zarr(store, zarr_format=2, encoding={"t2m": {"chunks": (128, lat.size, lon.size)}})
    return f"{time.size:,} days on a {lat.size} x {lon.size} grid"
