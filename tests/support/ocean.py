"""Files whose places and dates are in auxiliary coordinates."""

from pathlib import Path

import numpy as np
import xarray as xr


def ocean() -> xr.Dataset:
    """Two years on a sheared grid that crosses the date line and is stored north first, as NEMO names it."""
    y, x = np.mgrid[:10, :30]
    months = xr.date_range("2015-01-01", periods=24, freq="MS") + np.timedelta64(15, "D")
    sst = np.random.default_rng(9).normal(15, 3, (24, 10, 30)).round(2)
    return xr.Dataset(
        {"tos": (("time_counter", "y", "x"), sst, {"units": "degC"})},
        {
            "time_counter": np.zeros(24),
            "time_centered": ("time_counter", months),
            "nav_lat": (("y", "x"), 50 - 5 * y + x / 4, {"units": "degrees_north"}),
            "nav_lon": (("y", "x"), (330.0 + 2 * x + y) % 360 - 180, {"units": "degrees_east"}),
        },
    )


def write_ocean(folder: Path) -> None:
    """ocean.nc and stations.nc."""
    if (folder / "ocean.nc").exists():
        return
    places = {"name": ["Oslo", "Quito", "Perth"], "lat": [59.9, -0.2, -32.0], "lon": [10.7, 281.5, 115.9]}
    coords = {name: ("station", labels) for name, labels in places.items()}
    stations = xr.Dataset({"rain": (("station", "day"), np.arange(6.0).reshape(3, 2))}, coords)
    stations.to_netcdf(folder / "stations.nc", engine="h5netcdf")
    ocean().to_netcdf(folder / "ocean.nc", engine="h5netcdf")
