"""HDF5, and NetCDF 4, which is built on it."""

from treefold_workers.data.sources.formats.hdf5.file import Hdf5

__all__ = ["Hdf5"]
