"""The data, about 35 GiB, generated once into benchmarks/data or $TREEFOLD_BENCH_DATA."""

import os
import shutil
from pathlib import Path

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, ZstdCodec

FOLDER = Path(os.environ.get("TREEFOLD_BENCH_DATA", Path(__file__).parent / "data")).resolve()
CUBE, SLABS = (1024, 512, 512), (16, 512, 512)
COMPRESSORS = {"raw": None, "zstd": [ZstdCodec()], "lz4": [BloscCodec(cname="lz4", shuffle="shuffle")]}


def slab(shape, seed, nans=True):
    """280 + 10 * noise to two decimals, and about 8% NaN."""
    random = np.random.default_rng(seed)
    values = (280 + 10 * random.standard_normal(shape, "float32")).round(2)
    if nans:
        values[random.random(shape, "float32") < 0.08] = np.nan
    return values


def smooth(first, count, shape=CUBE[1:]):
    """Daily maps like a temperature's: a climate, a season and drifting weather, rounded to 1/512 K.

    That is the step of GRIB's 16 bits, which such fields have mostly been through.
    """
    lat, lon = np.ix_(np.linspace(-1.5, 1.5, shape[0]), np.linspace(0, 2 * np.pi, shape[1]))
    days, random = np.arange(first, first + count)[:, None, None], np.random.default_rng(0)
    values = (250 + 50 * np.cos(lat) + 10 * np.sin(lat) * np.cos(days / 58) + 0 * lon).astype("float32")
    for waves in 2, 5, 11, 23, 47:
        speed, shift, tilt = random.uniform(0.1, 1, 3)
        across, along = np.cos(waves * (lat + shift) + tilt * days), np.cos(waves * lon - speed * days)
        values += (12 / waves * across).astype("float32") * along.astype("float32")
    return np.round(values * 512) / 512


def once(name, write):
    path, partial = FOLDER / name, FOLDER / f"partial-{name}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(partial, ignore_errors=True)
        write(partial)
        partial.rename(path)
        os.sync()
    return path


def zarr_store(codec, chunks=SLABS, shape=CUBE):
    def write(path):
        pieces = da.empty(
            shape,
            chunks=(max(16, chunks[0]), *(shape[1:] if chunks[0] <= 16 else chunks[1:])),
            dtype="float32",
        )
        values = pieces.map_blocks(
            lambda block, block_id: slab(block.shape, block_id), dtype="float32", meta=np.float32([])
        )
        time = pd.date_range("2001-01-01", periods=shape[0])
        coords = {"time": time, "lat": np.linspace(-90, 90, shape[1]), "lon": np.linspace(0, 359, shape[2])}
        encoding = {"t": {"chunks": chunks, "compressors": COMPRESSORS[codec]}}
        xr.Dataset({"t": (("time", "lat", "lon"), values)}, coords).to_zarr(
            path, encoding=encoding, consolidated=False
        )

    return once(f"{codec}-{'x'.join(map(str, shape))}-in-{'x'.join(map(str, chunks))}.zarr", write)


def smooth_zarr():
    def write(path):
        options = {"chunks": SLABS, "compressors": COMPRESSORS["zstd"], "fill_value": np.nan}
        values = zarr.create_group(path).create_array(
            "t", shape=CUBE, dtype="float32", dimension_names=("time", "lat", "lon"), **options
        )
        for start in range(0, CUBE[0], SLABS[0]):
            values[start : start + SLABS[0]] = smooth(start, SLABS[0])

    return once("smooth.zarr", write)


def wind():
    """u and v, every six hours: 5 * noise to two decimals."""

    def write(path):
        random, dims = np.random.default_rng(0), ("time", "lat", "lon")
        winds = {name: (dims, (5 * random.standard_normal((512,) * 3, "float32")).round(2)) for name in "uv"}
        time = pd.date_range("2001-01-01", periods=512, freq="6h")
        coords = {"time": time, "lat": np.linspace(-90, 90, 512), "lon": np.linspace(0, 359, 512)}
        encoding = {name: {"chunks": SLABS, "compressors": COMPRESSORS["lz4"]} for name in winds}
        xr.Dataset(winds, coords).to_zarr(path, encoding=encoding, consolidated=False)

    return once("wind.zarr", write)


def many_variables(count):
    """Each of 16 MiB, in two chunks."""

    def write(path):
        variables = {f"v{n}": (("time", "lat", "lon"), slab((128, 128, 256), n)) for n in range(count)}
        encoding = {name: {"chunks": (64, 128, 256), "compressors": COMPRESSORS["lz4"]} for name in variables}
        xr.Dataset(variables).to_zarr(path, encoding=encoding, consolidated=False)

    return once(f"{count}-variables.zarr", write)


def daily_netcdf(days, per_file, shape=(360, 720)):
    """A folder of uncompressed files with CF coordinates, as models write them."""

    def write(folder):
        folder.mkdir()
        lat = ("lat", np.linspace(-90, 90, shape[0]), {"units": "degrees_north"})
        lon = ("lon", np.linspace(0, 359, shape[1]), {"units": "degrees_east"})
        time = pd.date_range("2001-01-01", periods=days)
        encoding = {
            "t": {"chunksizes": (1, *shape)},
            "time": {"units": "days since 2001-01-01", "dtype": "f8"},
        }
        for start in range(0, days, per_file):
            values = np.concatenate([slab((1, *shape), day) for day in range(start, start + per_file)])
            coords = {"time": time[start : start + per_file], "lat": lat, "lon": lon}
            maps = xr.Dataset({"t": (("time", "lat", "lon"), values)}, coords)
            maps.to_netcdf(folder / f"{start:05}.nc", encoding=encoding)

    return once(f"{days}-days-in-files-of-{per_file}", write)


def small_days():
    return daily_netcdf(1000, 1, (180, 360))


def small_netcdf():
    return daily_netcdf(24, 24, (18, 36)) / "00000.nc"


def npy_file():
    def write(path):
        values = np.lib.format.open_memmap(path, "w+", "float32", CUBE)
        for start in range(0, CUBE[0], SLABS[0]):
            values[start : start + SLABS[0]] = slab(SLABS, start, nans=False)
        values.flush()

    return once("cube.npy", write)


def netcdf_file(is_smooth=False):
    def write(path):
        with netCDF4.Dataset(path, "w") as file:
            for dim, length in (("time", 256), ("lat", 512), ("lon", 512)):
                file.createDimension(dim, length)
            options = {"zlib": True, "shuffle": True, "chunksizes": (1, 512, 512), "fill_value": np.nan}
            values = file.createVariable("t", "f4", tuple(file.dimensions), **options)
            for start in range(0, 256, SLABS[0]):
                values[start : start + SLABS[0]] = (
                    smooth(start, SLABS[0]) if is_smooth else slab(SLABS, start)
                )

    return once("smooth.nc" if is_smooth else "cube.nc", write)


def netcdf_files(count, shape):
    """Uncompressed, with a chunk for each map."""

    def write(folder):
        folder.mkdir()
        for number in range(count):
            maps = xr.Dataset({"t": (("time", "lat", "lon"), slab(shape, number))})
            maps.to_netcdf(folder / f"{number:05}.nc", encoding={"t": {"chunksizes": (1, *shape[1:])}})

    return sorted(once(f"{count}-files", write).iterdir())


def grib_file(edition, packing, hours=518):
    """Hourly fields of a quarter of a degree in 16 bits, as ERA5's are. They take 2 GiB as float32."""
    import eccodes

    def write(path):
        handle = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
        corners = {
            "latitudeOfFirst": 90.0,
            "latitudeOfLast": -90.0,
            "longitudeOfFirst": 0.0,
            "longitudeOfLast": 359.75,
        }
        keys = {f"{corner}GridPointInDegrees": degrees for corner, degrees in corners.items()}
        keys |= {f"{axis}DirectionIncrementInDegrees": 0.25 for axis in "ij"}
        keys |= {"Ni": 1440, "Nj": 721, "shortName": "2t", "bitsPerValue": 16, "packingType": packing}
        eccodes.codes_set_key_vals(handle, keys)
        with open(path, "wb") as file:
            for hour, time in enumerate(pd.date_range("2001-01-01", periods=hours, freq="h")):
                eccodes.codes_set_key_vals(
                    handle, {"dataDate": int(f"{time:%Y%m%d}"), "dataTime": 100 * time.hour}
                )
                if hour % 24 == 0:
                    eccodes.codes_set_values(handle, slab(1440 * 721, hour, nans=False).astype(float))
                eccodes.codes_write(handle, file)

    return once(f"{hours}-hours-{packing}.grib{edition}", write)
