"""HDF5, and NetCDF 4, which is built on it."""

from treefold_workers.formats.hdf5.file import Hdf5

__all__ = ["Hdf5"]
