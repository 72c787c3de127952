"""GRIB 1 and 2, with cfgrib's names, dimensions and labels. A file is a heap of fields in any order."""

from treefold_workers.formats.grib.file import Grib

__all__ = ["Grib"]
