"""Zarr formats 2 and 3."""

from treefold_workers.formats.zarr.store import Zarr

__all__ = ["Zarr"]
