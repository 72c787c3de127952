"""Small labelled files, as the manual's examples and the console's tests read them."""

import json
import sys
from pathlib import Path

import numpy as np
import xarray as xr

COUNTRIES = {"Northland": (22.5, 0, 90, 60), "Southland": (157.5, -45, 202.5, 0)}
"""West, south, east and north."""


def climate() -> xr.Dataset:
    """Three years of daily temperature and rain, with one cell that has no temperature."""
    random = np.random.default_rng(7)
    time = xr.date_range("2000-01-01", "2002-12-31")
    lat, lon = np.arange(-75.0, 76, 30), np.arange(0.0, 360, 45)
    north = np.sin(np.radians(lat))[:, None]
    season = np.cos(2 * np.pi * np.arange(time.size) / 365.25)[:, None, None]
    shape = (time.size, lat.size, lon.size)
    t2m = 298 - 35 * north**2 - (3 + 12 * north) * season + random.normal(0, 2, shape)
    t2m[:, 0, 0] = np.nan
    dims = ("time", "lat", "lon")
    return xr.Dataset(
        {
            "t2m": (dims, t2m, {"units": "K", "long_name": "Temperature at 2 m"}),
            "pr": (dims, random.gamma(0.6, 4, shape), {"units": "mm", "long_name": "Rain"}),
        },
        {"time": time, "lat": ("lat", lat, {"units": "degrees_north"}), "lon": lon},
    )


def write_climate(folder: Path) -> None:
    """climate.nc, the same again as years/*.nc, and regions.nc."""
    if (folder / "climate.nc").exists():
        return
    dataset = climate()
    (folder / "years").mkdir(parents=True)
    for year, part in dataset.groupby("time.year"):
        part.to_netcdf(folder / "years" / f"{year}.nc", engine="h5netcdf")
    region = (dataset.lat > 0) * 2 + (dataset.lon >= 180)
    xr.Dataset({"region": region.drop_attrs()}).to_netcdf(folder / "regions.nc", engine="h5netcdf")
    dataset.to_netcdf(folder / "climate.nc", engine="h5netcdf")


def write_others(folder: Path) -> None:
    """What the cookbook reads beside the climate: forecasts, winds, scenes, observations and places."""
    random = np.random.default_rng(8)
    grid = climate().drop_vars(["t2m", "pr", "time"]).coords

    def write(name, coords, **variables):
        sizes = [len(labels) for labels in coords.values()]
        drawn = {key: (list(coords), draw(sizes)) for key, draw in variables.items()}
        xr.Dataset(drawn, coords).to_netcdf(folder / name, engine="h5netcdf")

    def normal(mean, spread):
        return lambda sizes: random.normal(mean, spread, sizes)

    def whole(stop):
        return lambda sizes: random.integers(1, stop, sizes, "uint16")

    days = xr.date_range("2002-01-25", periods=10)
    leads = np.array([1, 3, 5], "timedelta64[D]").astype("timedelta64[ns]")
    write("forecast.nc", {"time": days, "lead": leads, "member": np.arange(5), **grid}, t2m=normal(285, 9))
    hours = xr.date_range("2002-01-01", periods=20, freq="6h")
    write("winds.nc", {"time": hours, "level": [250, 850], **grid}, u=normal(10, 8), v=normal(0, 6))
    pixels = {"y": np.arange(360.0, 0, -30), "x": np.arange(0.0, 300, 30)}
    write("scenes.nc", {"time": days, **pixels}, red=whole(9000), nir=whole(9000), qa=whole(32))
    coarse = {"lat": [-60.0, 0, 60], "lon": np.arange(22.5, 360, 90)}
    write("observed.nc", {"time": climate().time.values, **coarse}, t2m=normal(285, 9))
    (folder / "stations.csv").write_text("name,lat,lon\nOslo,59.9,10.7\nPerth,-31.9,115.9\n")
    features = [
        {
            "type": "Feature",
            "properties": {"NAME": name},
            "geometry": {"type": "Polygon", "coordinates": [[[w, s], [e, s], [e, n], [w, n], [w, s]]]},
        }
        for name, (w, s, e, n) in COUNTRIES.items()
    ]
    (folder / "countries.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


if __name__ == "__main__":
    write_climate(Path(sys.argv[1]))
    write_others(Path(sys.argv[1]))
