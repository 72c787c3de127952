"""Where a field's points lie, and the order in which it stores them."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np
from cachetools import LRUCache, cached

from treefold_engine.dtypes import Array
from treefold_engine.errors import unreadable
from treefold_engine.settings import MIB
from treefold_workers.formats.grib.library import Handle, opened

_REGULAR = ("regular_ll", "regular_gg")
_PROJECTED = (
    *("rotated_ll", "rotated_gg", "lambert", "lambert_azimuthal_equal_area", "albers"),
    "polar_stereographic",
)
_CACHE_BYTES = 256 * MIB

Coordinates: TypeAlias = Mapping[str, tuple[tuple[str, ...], Array]]


class Scanning(NamedTuple):
    shape: tuple[int, ...]
    by_columns: bool = False
    alternates: bool = False
    """Every second row runs backwards."""

    def put_in_order(self, values: Array) -> None:
        lines = values.reshape(self.shape[::-1] if self.by_columns else self.shape)
        if self.alternates:
            lines[1::2] = lines[1::2, ::-1]
        if self.by_columns:
            values[:] = lines.T.ravel()


class Grid(NamedTuple):
    dims: tuple[str, ...]
    scanning: Scanning
    coordinates: Coordinates
    """Latitude and longitude with their dimensions, if ecCodes can work them out."""
    digest: str
    """The same for one grid in either edition."""


def _size(grid: Grid) -> int:
    return 2**14 + sum(values.nbytes for _, values in grid.coordinates.values())


@cached(LRUCache(_CACHE_BYTES, getsizeof=_size), key=lambda key, title, message: key, lock=threading.Lock())
def grid_of(key: str, title: str, message: Callable[[], bytes]) -> Grid:
    """`key` is a digest of the section that defines it."""
    with opened(message()) as field:
        kind = field.get("gridType")
        points = _points(field)
        if kind not in (*_REGULAR, *_PROJECTED):
            dims, scanning = ("values",), Scanning((field.get("numberOfPoints", int),))
            return _grid(dims, scanning, {name: (dims, each) for name, each in points.items()})
        shape = field.get("Ny", int), field.get("Nx", int)
        flags = (bool(field.get(key, int)) for key in ("jPointsAreConsecutive", "alternativeRowScanning"))
        scanning = Scanning(shape, *flags)
    if kind in _PROJECTED:
        if scanning.by_columns:
            raise unreadable(
                f"{title} stores a {kind} grid column by column, which Treefold cannot place. "
                "Convert it with `cdo -f nc copy`."
            )
        return _grid(("y", "x"), scanning, {n: (("y", "x"), a.reshape(shape)) for n, a in points.items()})
    maps = {
        name: each.reshape(shape, order="F" if scanning.by_columns else "C") for name, each in points.items()
    }
    axes = {
        name: ((name,), (each[:, 0] if name == "latitude" else each[0]).copy()) for name, each in maps.items()
    }
    return _grid(("latitude", "longitude"), scanning, axes)


def _points(field: Handle) -> dict[str, Array]:
    """Spherical harmonics have none, and nor have ICON's triangles without their grid file."""
    if field.get("gridType") not in ("sh", "unstructured_grid"):
        import eccodes

        with suppress(eccodes.GribInternalError):
            return {name: field.array(f"{name}s") for name in ("latitude", "longitude")}
    return {}


def _grid(dims: tuple[str, ...], scanning: Scanning, coordinates: Coordinates) -> Grid:
    digest = hashlib.sha256(repr((dims, scanning)).encode())
    for _, values in coordinates.values():
        digest.update(
            np.rint(values * 1e3).astype(np.int32).tobytes()
        )  # GRIB 1 holds thousandths of a degree.
    return Grid(dims, scanning, coordinates, digest.hexdigest())
