"""One small array, written in each format."""

import h5py
import numpy as np
import xarray as xr
import zarr

from tests.support.sources import sample

VALUES = sample((6, 5, 4))
DATASET = xr.Dataset({"v": (("t", "y", "x"), VALUES)}, {"t": np.arange(6), "x": list("abcd")})


def write_lzf(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=VALUES, chunks=(3, 5, 4), compression="lzf")


def numpy_writer(save):
    def write(path):
        with open(path, "wb") as file:
            save(file, VALUES)

    return write


WRITERS = {
    "npy": numpy_writer(np.save),
    "npz": numpy_writer(np.savez),
    "deflated npz": numpy_writer(np.savez_compressed),
    "zarr 2": lambda path: DATASET.to_zarr(path, zarr_format=2, encoding={"v": {"chunks": (2, 3, 4)}}),
    "sharded zarr": lambda path: zarr.create_array(path, data=VALUES, chunks=(2, 3, 4), shards=(4, 6, 4)),
    "netcdf 3": lambda path: DATASET.to_netcdf(path, format="NETCDF3_64BIT", unlimited_dims=["t"]),
    "netcdf 4": lambda path: DATASET.to_netcdf(path, encoding={"v": {"zlib": True, "chunksizes": (2, 3, 4)}}),
    "hdf5 with lzf": write_lzf,
}
