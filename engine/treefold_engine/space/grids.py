"""The two kinds of horizontal grid. Both number their cells in C order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.errors import invalid
from treefold_engine.logical.nodes import Shape
from treefold_engine.logical.pairs import FieldsOnly
from treefold_engine.space import sphere
from treefold_engine.space.axes import TURN, Axis
from treefold_engine.space.sphere import LON_LAT, UNKNOWN, Points

_TRUE_ENOUGH = 0.01
"""A projection that changes no area by more than this is taken at its word, so a UTM pixel has 900 m²."""


@dataclass(frozen=True, eq=False)
class Lattice(FieldsOnly):
    """Rows and columns, in degrees or in a projection."""

    y: Axis
    x: Axis
    crs: str

    @property
    def shape(self) -> Shape:
        return len(self.y), len(self.x)

    @property
    def is_in_degrees(self) -> bool:
        """As a rotated pole's grid is too."""
        return bool(self.x.period)

    @property
    def halfway(self) -> Callable[[Points, Points], Points]:
        """Along a cell's side."""
        return sphere.on_straight_line

    def centres(self, cells: Array) -> Points:
        rows, columns = np.divmod(cells, len(self.x))
        return self.x.labels[columns], self.y.labels[rows]

    def corners(self, cells: Array) -> Points:
        """A row for each cell. They are drawn in by a hair, so that none lies on a projection's cut."""
        rows, columns = np.divmod(cells, len(self.x))
        hair = 1e-11 * (self.x.highs[columns] - self.x.lows[columns])
        west, east = self.x.lows[columns] + hair, self.x.highs[columns] - hair
        south, north = self.y.lows[rows], self.y.highs[rows]
        return np.stack([west, east, east, west], axis=1), np.stack([south, south, north, north], axis=1)

    def with_true_areas(self) -> Lattice:
        """Its plane, with the sines of any latitudes."""
        return replace(self, y=self.y.in_sines()) if self.is_in_degrees else self

    def sample(self, most: int = 17) -> Array:
        """Some cells, from edge to edge."""
        rows, columns = (np.unique(np.linspace(0, n - 1, most).astype(int)) for n in self.shape)
        return np.ravel(rows[:, None] * len(self.x) + columns)

    def sides(self) -> tuple[Array, Array]:
        """Each row's height and each column's width. Times `stretch`, their product is in m²."""
        if self.is_in_degrees:
            return self.y.in_sines().widths * sphere.RADIUS, np.deg2rad(self.x.widths) * sphere.RADIUS
        if self.crs == UNKNOWN:
            return self.y.widths, self.x.widths
        metres = sphere.transformer(self.crs, LON_LAT).source_crs.axis_info[0].unit_conversion_factor
        return self.y.widths * metres, self.x.widths * metres

    def stretch(self, cells: Array) -> Array:
        """The true area of a projection's cells, over that on the map."""
        x, y = self.centres(cells)
        metres = self.sides()[1][0] / self.x.widths[0]
        step = 100 / metres
        ends = [(x - step, y), (x + step, y), (x, y - step), (x, y + step)]
        west, east, south, north = (sphere.unit_vectors(*sphere.moved(at, self.crs, LON_LAT)) for at in ends)
        on_sphere = np.linalg.norm(np.cross(east - west, north - south), axis=-1) / 200**2
        earth = sphere.transformer(self.crs, LON_LAT).source_crs.ellipsoid
        a, b = earth.semi_major_metre, earth.semi_minor_metre
        return np.asarray(on_sphere * (b / (1 - (1 - (b / a) ** 2) * west[..., 2] ** 2)) ** 2)

    @cached_property
    def is_stretched(self) -> bool:
        if self.is_in_degrees or self.crs == UNKNOWN:
            return False
        return bool((abs(self.stretch(self.sample()) - 1) > _TRUE_ENOUGH).any())


@dataclass(frozen=True, eq=False)
class Mesh(FieldsOnly):
    """A longitude and a latitude for each cell: curvilinear in two dimensions, and unstructured in one."""

    lon: Array
    lat: Array
    given_corners: Points | None = None
    """With a last axis that goes round each cell."""
    crs = LON_LAT

    @property
    def shape(self) -> Shape:
        return tuple(self.lon.shape)

    @property
    def halfway(self) -> Callable[[Points, Points], Points]:
        return sphere.on_great_circle

    @property
    def has_cells(self) -> bool:
        """Otherwise it is only points."""
        return self.given_corners is not None or (self.lon.ndim == 2 and min(self.shape) > 1)

    def centres(self, cells: Array) -> Points:
        return self.lon.ravel()[cells], self.lat.ravel()[cells]

    def corners(self, cells: Array) -> Points:
        lon, lat = self._corners
        return lon[cells], lat[cells]

    @cached_property
    def _corners(self) -> Points:
        if not self.has_cells:
            raise invalid(
                "These latitudes and longitudes have no 'bounds', so they are points and have no area. "
                "From points, regrid with method='nearest'. To points, use interp."
            )
        lon, lat = (each.reshape(self.lon.size, -1) for each in self.given_corners or self._between_centres())
        # A cell with fewer corners than others leaves its last ones missing.
        return np.where(np.isnan(lon), lon[:, :1], lon), np.where(np.isnan(lat), lat[:, :1], lat)

    def _between_centres(self) -> Points:
        vectors = sphere.unit_vectors(self.lon, self.lat)
        vectors = np.pad(vectors, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
        at = vectors[:-1, :-1] + vectors[:-1, 1:] + vectors[1:, 1:] + vectors[1:, :-1]
        return sphere.places_of(np.stack([at[:-1, :-1], at[:-1, 1:], at[1:, 1:], at[1:, :-1]], axis=2))

    def sample(self, most: int = 17) -> Array:
        return np.unique(np.linspace(0, self.lon.size - 1, most**2).astype(int))

    def areas(self) -> Array:
        on_sphere = sphere.areas_within(sphere.unit_vectors(*self._corners))
        return np.asarray(on_sphere.reshape(self.shape) * sphere.RADIUS**2)


Grid: TypeAlias = Lattice | Mesh


def size_of(grid: Grid) -> int:
    return math.prod(grid.shape)


def vectors_of(grid: Grid, cells: Array) -> Array:
    return sphere.unit_vectors(*sphere.moved(grid.centres(cells), grid.crs, LON_LAT))


def radii_of(grid: Grid, cells: Array) -> Array:
    """From each centre to its farthest corner, on the unit sphere."""
    corners = sphere.unit_vectors(*sphere.moved(grid.corners(cells), grid.crs, LON_LAT))
    return np.asarray(np.fmax.reduce(sphere.chords(corners, vectors_of(grid, cells)[:, None]), axis=1))


def global_lattice(degrees: float) -> Lattice:
    rows = round(180 / degrees) if 1e-3 <= degrees <= 180 else 0
    if not math.isclose(rows * degrees, 180, rel_tol=1e-4):
        raise invalid(
            f"a global grid's cells divide 180 degrees, and are 0.001 or more. {degrees:g} does not"
        )

    def axis(count: int, half: float, period: float) -> Axis:
        marks = (np.arange(2 * count + 1) - count) * half / count
        return Axis(marks[1::2], marks[:-1:2], marks[2::2], period)

    return Lattice(axis(rows, 90, 0), axis(2 * rows, 180, TURN), LON_LAT)
