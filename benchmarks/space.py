"""Regridding beside CDO, polygons beside exactextract, stations, and memory at the largest sizes."""

import math
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
import pyogrio.raw
import rasterio
import shapely
import xarray as xr
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource

import treefold
from benchmarks import datasets
from benchmarks.cdo import run
from benchmarks.measure import CORES, heading, in_turns, row, seconds
from benchmarks.memory import on_a_new_worker

LAT, LON = np.linspace(90, -90, 721), np.arange(-180, 180, 0.25)
COORDS = {"lat": ("lat", LAT, {"units": "degrees_north"}), "lon": ("lon", LON, {"units": "degrees_east"})}
DAYS, SCENE, UTM_CORNER = 365, 7800, (400e3, 5.8e6)


def year_of_maps():
    """Without gaps, since CDO would work out its weights again for each day."""

    def write(path):
        xr.Dataset(coords={"time": xr.date_range("2001-01-01", periods=DAYS), **COORDS}).to_netcdf(path)
        with netCDF4.Dataset(path, "a") as file:
            values = file.createVariable("t", "f4", ("time", "lat", "lon"), chunksizes=(1, 721, 1440))
            for day in range(DAYS):
                values[day] = datasets.slab((721, 1440), day, nans=False)

    return datasets.once("quarter-degree.nc", write)


def series():
    def write(path):
        maps = xr.Dataset({"t": (("time", "lat", "lon"), datasets.slab((64, 721, 1440), 0, False))}, COORDS)
        encoding = {"t": {"chunks": (64, 32, 32), "compressors": datasets.COMPRESSORS["lz4"]}}
        maps.to_zarr(path, encoding=encoding, consolidated=False)

    return datasets.once("quarter-degree.zarr", write)


def scene():
    def write(path):
        place = rasterio.Affine(30, 0, UTM_CORNER[0], 0, -30, UTM_CORNER[1])
        with rasterio.open(
            path, "w", "GTiff", SCENE, SCENE, 1, "EPSG:32633", place, "uint16", tiled=True
        ) as f:
            f.write(np.random.default_rng(0).integers(1, 9000, (SCENE, SCENE), "uint16"), 1)

    return datasets.once("scene.tif", write)


def saved(name, polygons, crs):
    def write(path):
        geometries = shapely.to_wkb(polygons())
        pyogrio.raw.write(path, geometries, [], [], driver="GPKG", crs=crs, geometry_type="Polygon")

    return datasets.once(name, write)


def districts():
    """3,000 that tile the Earth up to 80 degrees, with a vertex every quarter of a degree."""
    earth = shapely.box(-180, -80, 179.75, 80)
    seeds = shapely.multipoints(np.random.default_rng(0).uniform([-180, -80], [179, 80], (3000, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=earth))
    return shapely.segmentize(shapely.intersection(cells, earth), 0.25)


def fields():
    """A million of 5 by 5 pixels, off the pixels' borders."""
    x, y = (each.ravel() * 230 + 40.0 for each in np.indices((1000, 1000)))
    return shapely.box(UTM_CORNER[0] + x, UTM_CORNER[1] - y - 150, UTM_CORNER[0] + x + 150, UTM_CORNER[1] - y)


def regridding_commands():
    source = year_of_maps()
    with tempfile.TemporaryDirectory(dir=datasets.FOLDER) as folder:
        ours, theirs = Path(folder, "ours.nc"), Path(folder, "theirs.nc")
        flags = "--regrid", "1.5", "-o", ours, "--overwrite"
        times = in_turns(
            partial(run, sys.executable, "-m", "treefold", "reduce", source, *flags),
            partial(run, "cdo", "-O", "-P", str(CORES), "remapcon,global_1.5", source, theirs),
            runs=2,
        )
        np.testing.assert_allclose(xr.load_dataset(ours).t, xr.load_dataset(theirs).t, rtol=2e-7)
    row("From 0.25 to 1.5 degrees, from command to exit", *times, "CDO", times[1] / times[0])


def regridding(client):
    source = year_of_maps().name
    jobs = {"of": "t.regrid(1.5)"}, {"op": "mean", "axis": "time"}
    times = in_turns(
        *(partial(lambda job: client.submit(source, **job).result(), job) for job in jobs), runs=4
    )
    row("The same on a warm service", *times, "Our time mean", times[1] / times[0])


def polygons(client):
    source, shapes = year_of_maps(), saved("districts.gpkg", districts, "EPSG:4326")
    job = partial(client.reduce, source.name, "mean", groupby={"shapes": shapes.name})
    (ours,), result = in_turns(job, runs=2), job()
    assert result.job.plan["bytes_read"] == DAYS * 721 * 1440 * 4
    features = [{"type": "Feature", "geometry": each.__geo_interface__} for each in districts()]
    on_grid = partial(NumPyRasterSource, xmin=-180.125, ymin=-90.125, xmax=179.875, ymax=90.125)
    areas = on_grid(np.cos(np.deg2rad(LAT))[:, None].repeat(1440, axis=1))

    def extract(day):
        found = exact_extract(on_grid(maps.t[day].values), features, "weighted_mean", weights=areas)
        np.testing.assert_allclose(
            result["mean"][day], [f["properties"]["weighted_mean"] for f in found], 2e-7
        )

    with xr.open_dataset(source) as maps:
        theirs = DAYS * min(seconds(partial(extract, day)) for day in range(3))
    row("Means of 3,000 polygons", ours, theirs, "exactextract: one map's time, for each day", theirs / ours)


def stations(client):
    store, random = series(), np.random.default_rng(0)
    towns = random.uniform([-50, -170], [65, 170], (40, 2))
    lat, lon = (towns.repeat(25, axis=0) + random.uniform(-4, 4, (1000, 2))).T
    keys = {"lat": xr.DataArray(lat, dims="site"), "lon": xr.DataArray(lon, dims="site")}
    at_sites = client.open(store.name).t.interp(keys)

    def by_xarray():
        return xr.open_zarr(store, consolidated=False).t.interp(keys).compute()

    def check():
        np.testing.assert_allclose(found, by_xarray(), rtol=1e-6)

    found = at_sites.compute()
    times = *in_turns(at_sites.compute, runs=3), seconds(check)
    row("Series at 1,000 stations", *times, "xarray and Dask", times[1] / times[0])
    rows, columns = ((90 - lat) * 4).astype(int), ((lon + 180) * 4).astype(int)
    held = {
        ((j + a) // 32, (i + b) // 32)
        for j, i in zip(rows, columns, strict=True)
        for a in (0, 1)
        for b in (0, 1)
    }
    read = at_sites.treefold.plan()["bytes_read"]
    chunks, chunk_bytes = math.ceil(721 / 32) * 45, 64 * 32 * 32 * 4
    print(f"\nThe stations lie in {len(held)} of {chunks:,} chunks. A job reads {read / chunk_bytes:.0f}.")


def memory():
    heading("Memory in space", "Job", "Seconds", "Peak resident (MiB)", "Planned for a task (MiB)")
    source, shapes = scene().name, saved("fields.gpkg", fields, "EPSG:32633").name
    with rasterio.open(scene()) as file:
        corner = file.read(1, window=((1, 7), (1, 7)))
    parts = np.array([2, 3, 3, 3, 3, 1]) / 3
    like = {"lat": np.arange(52.2, 50.4, -0.001), "lon": np.arange(13.8, 16.7, 0.001)}
    grid = {"data": np.zeros((len(like["lat"]), len(like["lon"])), "u1"), "dims": list(like), "coords": like}

    def check_fields(result):
        np.testing.assert_allclose(result["mean"][0], parts @ corner @ parts / 25)

    def check_scene(result):
        np.testing.assert_allclose(np.mean(result["value"]), 4500, rtol=1e-3)

    jobs = {
        "A million polygons on a 30 m scene": (check_fields, {"op": "mean", "groupby": {"shapes": shapes}}),
        "That scene to 0.001 degrees": (check_scene, {"of": "band_1.regrid(like)", "inputs": {"like": grid}}),
    }
    for name, (check, job) in jobs.items():
        taken, worker, plan = on_a_new_worker(source, check, **job)
        row(name, taken, worker["peak_memory"] >> 20, plan["task_memory"] >> 20)


def times():
    heading("Space (seconds)", "Job", "Treefold", "The other", "Which is", "Speed-up")
    if shutil.which("cdo"):
        regridding_commands()
    year_of_maps()
    with treefold.local(roots=[datasets.FOLDER]) as client:
        for compare in (regridding, polygons, stations):
            compare(client)


def main():
    times()
    memory()
