"""Finding places on a curvilinear or unstructured grid, and cutting its cells."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.errors import invalid
from treefold_engine.logical.pairs import PairList, concatenated
from treefold_engine.space import sphere
from treefold_engine.space.axes import TURN, listed
from treefold_engine.space.grids import Grid, Mesh, radii_of, size_of, vectors_of
from treefold_engine.space.rings import Rings, traced
from treefold_engine.space.sphere import LON_LAT, Points

AT_ONCE = 2**15
"""Cells or points that are worked on together."""
_CANDIDATES = 4
_NEWTON_STEPS = 12


def batches(grid: Grid) -> Iterator[Array]:
    size = size_of(grid)
    return (np.arange(first, min(size, first + AT_ONCE)) for first in range(0, size, AT_ONCE))


def outlines(grid: Grid, cells: Array, crs: str, is_in_degrees: bool, in_sines: bool = True) -> Rings:
    """Cells in a projection's plane."""

    def move(points: Points) -> Points:
        x, y = sphere.moved(points, grid.crs, crs)
        return x, np.sin(np.deg2rad(y)) if is_in_degrees and in_sines else y

    pole = (1 if in_sines else 90) if is_in_degrees else None
    return traced(Rings.of_cells(grid.corners(cells), cells), move, grid.halfway, pole)


class Finder:
    """The centres that lie nearest to points."""

    def __init__(self, mesh: Mesh) -> None:
        sphere.require_geo("Finding places on a curvilinear or unstructured grid", "scipy")
        from scipy.spatial import KDTree

        self._mesh, vectors = mesh, vectors_of(mesh, np.arange(mesh.lon.size))
        # A swath may give thousands of cells one place, which a tree would have to go through one by one.
        distinct = np.sort(np.unique(mesh.lon + 1j * mesh.lat, return_index=True)[1])
        self._placed = distinct[np.isfinite(vectors[distinct]).all(axis=1)]
        if not len(self._placed):
            raise invalid("All of this grid's latitudes or longitudes are missing, so it lies nowhere.")
        self._tree = KDTree(vectors[self._placed], balanced_tree=False)
        radii = (np.fmax.reduce(radii_of(mesh, cells), initial=0) for cells in batches(mesh))
        self._reach = 4 * max(radii) if mesh.has_cells else np.inf
        """A search that goes farther is slow, and finds no cell that holds the point."""

    def _near(self, vectors: Array, count: int) -> tuple[Array, Array]:
        """Where there is none, the distance is infinite and the cell is any."""
        ranks = range(1, min(count, len(self._placed)) + 1)
        distances, found = self._tree.query(vectors, ranks, distance_upper_bound=self._reach)
        return distances, self._placed.take(found, mode="clip")

    def nearest(self, points: Points, targets: Array) -> PairList:
        mesh, vectors = self._mesh, sphere.unit_vectors(*points)
        distances, cells = self._near(vectors, _CANDIDATES)
        nearest = cells[:, 0]
        if not mesh.has_cells:  # A point stands for as far as its neighbours lie.
            is_inside = distances[:, 0] <= self._near(vectors_of(mesh, nearest), _CANDIDATES)[0][:, -1]
            return listed(cells[:, :1], is_inside[:, None] * 1.0, targets)
        is_inside = distances[:, 0] <= radii_of(mesh, nearest) * (1 + 1e-6)
        if mesh.lon.ndim == 2:
            places = zip(np.unravel_index(nearest, mesh.shape), mesh.shape, strict=True)
            rim = np.flatnonzero(np.logical_or.reduce([(at == 0) | (at == n - 1) for at, n in places]))
            is_inside[rim] = np.isfinite(distances[rim, 0]) & self._holds(cells[rim], vectors[rim]).any(
                axis=1
            )
        return listed(cells[:, :1], is_inside[:, None] * 1.0, targets)

    def _holds(self, cells: Array, vectors: Array) -> Array:
        """A point lies on the same hand of all of its cell's sides."""
        corners = sphere.unit_vectors(*self._mesh.corners(cells))
        hands = np.vecdot(np.cross(corners, np.roll(corners, -1, axis=-2)), vectors[:, None, None])
        slack = 1e-4 * abs(hands).max(axis=-1, keepdims=True, initial=0)
        is_facing = np.vecdot(corners[..., 0, :], vectors[:, None]) > 0
        return np.asarray(is_facing & ((hands >= -slack).all(axis=-1) | (hands <= slack).all(axis=-1)))

    def bilinear(self, points: Points, targets: Array) -> PairList:
        """Among the four centres around each point, in the plane of longitude and latitude, as CDO does."""
        (height, width), found = self._mesh.shape, []
        distances, near = self._near(sphere.unit_vectors(*points), _CANDIDATES)
        left, goes_round = np.flatnonzero(np.isfinite(distances[:, 0])), self._goes_round()
        for candidate, down, back in np.ndindex(near.shape[1], 2, 2):
            row, column = np.divmod(near[left, candidate], width)
            rows = (row - down)[:, None] + [0, 0, 1, 1]
            columns = (column - back)[:, None] + [0, 1, 1, 0]
            columns = columns % width if goes_round else columns
            exists = ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)).all(axis=1)
            cells = np.where(exists[:, None], rows * width + columns, 0)
            lon, lat = self._mesh.centres(cells)
            x = (lon - points[0][left, None] + TURN / 2) % TURN - TURN / 2
            shares = _shares_at_zero(x, lat - points[1][left, None])
            is_inside = exists & (np.ptp(x, axis=1) < TURN / 2) & np.isfinite(shares).all(axis=1)
            found.append(listed(cells[is_inside], shares[is_inside], targets[left[is_inside]]))
            left = left[~is_inside]
        if goes_round:  # No four centres enclose a pole, or a place on a tripolar grid's fold.
            left = self.nearest((points[0][left], points[1][left]), left).targets
            nearness = 1 / distances[left].clip(1e-300)
            found.append(listed(near[left], nearness / nearness.sum(axis=1, keepdims=True), targets[left]))
        return concatenated(found)

    def _goes_round(self) -> bool:
        first, second, last = (
            sphere.unit_vectors(self._mesh.lon[:, k], self._mesh.lat[:, k]) for k in (0, 1, -1)
        )
        is_next = sphere.chords(first, last) <= 1.5 * sphere.chords(first, second)
        return self._mesh.shape[1] > 3 and bool(is_next.mean() > 0.5)


def _shares_at_zero(x: Array, y: Array) -> Array:
    """Of each quadrilateral's corners, at the origin. NaN if that lies outside."""
    a, b, c, d = (x + 1j * y).T
    along, up, twist = b - a, d - a, a - b + c - d
    s = t = np.full(len(a), 0.5)
    for _ in range(_NEWTON_STEPS):
        miss, by_s, by_t = a + s * along + t * up + s * t * twist, along + t * twist, up + s * twist
        area = (by_s.conj() * by_t).imag
        s, t = s - (miss.conj() * by_t).imag / area, t - (by_s.conj() * miss).imag / area
    is_inside = (np.maximum(abs(s - 0.5), abs(t - 0.5)) <= 0.5 + 1e-9) & (abs(miss) ** 2 <= 1e-16 * abs(area))
    s, t = (np.where(abs(each - each.round()) < 1e-9, each.round(), each) for each in (s, t))
    shares = np.stack([(1 - s) * (1 - t), s * (1 - t), s * t, (1 - s) * t], axis=1)
    return np.where(is_inside[:, None], shares, np.nan)


def polygons_of(rings: Rings) -> Any:
    """shapely's, one for each ring."""
    import shapely

    numbers = rings.each(np.arange(len(rings.sizes)))
    polygons = shapely.polygons(shapely.linearrings(rings.x, rings.y, indices=numbers))
    is_broken = ~shapely.is_valid(polygons)
    polygons[is_broken] = shapely.make_valid(polygons[is_broken], method="structure", keep_collapsed=False)
    return polygons


def meeting(tree: Any, others: Any, predicate: str | None = None) -> Iterator[tuple[Array, Array, Any]]:
    """Which of `others` meet which of the tree's in some turn of the Earth, and those others in that turn."""
    import shapely

    if not len(others) or not len(tree.geometries):
        return
    ours, theirs = shapely.total_bounds(tree.geometries), shapely.bounds(others)
    first, last = (ours[0] - np.nanmax(theirs[:, 2])) // TURN, (ours[2] - np.nanmin(theirs[:, 0])) // TURN
    for shift in np.arange(first, last + 1) * TURN if np.isfinite(first) else ():
        near = np.flatnonzero((theirs[:, 2] + shift >= ours[0]) & (theirs[:, 0] + shift <= ours[2]))
        shifted = shapely.transform(others[near], partial(np.add, [shift, 0]))
        numbers, found = tree.query(shifted, predicate)
        yield near[numbers], found, shifted[numbers]


def cut_by(mesh: Mesh, polygons: Any, in_sines: bool) -> Iterator[tuple[PairList, Array]]:
    """The areas that polygons share with cells, in a plane of longitudes, and those cells' own areas."""
    import shapely

    tree = shapely.STRtree(polygons)
    shapely.prepare(polygons)
    for batch in batches(mesh):
        rings = outlines(mesh, batch, LON_LAT, True, in_sines)
        for numbers, found, cells in meeting(tree, polygons_of(rings) if len(rings.sizes) else []):
            whole, theirs = shapely.area(cells), polygons[found]
            common = whole * shapely.contains_properly(theirs, cells)
            cut = np.flatnonzero((common == 0) & shapely.intersects(theirs, cells))
            common[cut] = shapely.area(shapely.intersection(theirs[cut], cells[cut]))
            is_real = common > 1e-10 * whole
            yield PairList(found, rings.owners[numbers], common).at(is_real), whole[is_real]
