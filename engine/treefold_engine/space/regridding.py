"""The pairs that take one grid to another. A target's shares add up to the part of it that is covered."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from treefold_engine.arrays.boxes import overlap
from treefold_engine.chunking import Box, box_of, ceil_div
from treefold_engine.dtypes import I32, Array
from treefold_engine.errors import invalid, too_large
from treefold_engine.logical.pairs import (
    Listed,
    PairList,
    Pairs,
    Patched,
    Reach,
    Separable,
    concatenated,
    lie_in,
    numbers_in,
)
from treefold_engine.space import meshes, sphere
from treefold_engine.space.axes import Axis, crossed, listed, neighbours, overlaps
from treefold_engine.space.coverage import covered
from treefold_engine.space.grids import Grid, Lattice, Mesh, radii_of, size_of, vectors_of
from treefold_engine.space.rings import Rings
from treefold_engine.space.sphere import LON_LAT, UNKNOWN, Points

Method: TypeAlias = Literal["conservative", "bilinear", "nearest"]

MOST_CELLS = 2**31
MOST_CELLS_OF_A_LIST = 2**23
"""Of a target, where the source is curvilinear or unstructured."""
_LISTED_UP_TO = 2**21
"""Cells. Between larger grids, each task works out the pairs that it needs."""
_CELLS_IN_A_PATCH = 2**12
"""Far fewer than a block has, since a patch is worked out again for each block that it may reach."""
_MOST_PATCHES = 2**18


def pairs_between(source: Grid, target: Grid, method: Method) -> Pairs:
    if size_of(target) > (most := MOST_CELLS if isinstance(source, Lattice) else MOST_CELLS_OF_A_LIST):
        raise too_large(
            f"The new grid has {size_of(target):,} cells; the limit is {most:,}. Select less of it."
        )
    if (source.crs == UNKNOWN) != (target.crs == UNKNOWN):
        which = "The array" if source.crs == UNKNOWN else "The new grid"
        raise invalid(
            f"{which} names no projection, so its place on the other is unknown. It needs a 'grid_mapping', "
            "or latitudes and longitudes."
        )
    if isinstance(source, Mesh):
        return Listed.of(target.shape, source.shape, concatenated(_from_mesh(source, target, method)))
    if isinstance(target, Lattice) and sphere.are_alike(source.crs, target.crs):
        target = replace(target, crs=source.crs)
        if factors := _axis_by_axis(source, target, method):
            sides = zip(target.shape, source.shape, factors, strict=True)
            return Separable.of(*(Listed.of((new,), (old,), pairs) for new, old, pairs in sides))
    source = replace(source, x=source.x.once_round())
    if size_of(target) + size_of(source) * (method == "conservative") > _LISTED_UP_TO:
        return Warped(target.shape, source.shape, _reach(source, target), source, target, method)
    whole = box_of(source.shape)
    lists = (_from_lattice(source, target, method, at, whole, 2**20) for at in meshes.batches(target))
    return Listed.of(target.shape, source.shape, concatenated(each for part in lists for each in part))


def _axis_by_axis(source: Lattice, target: Lattice, method: Method) -> list[PairList] | None:
    if method == "conservative":
        source, target = source.with_true_areas(), target.with_true_areas()
        return [overlaps(source.y, target.y), overlaps(source.x, target.x)]
    sides = ((source.y, target.y.labels), (source.x, target.x.labels))
    if method == "bilinear":
        return None if _is_polar(source, target.y.labels).any() else [listed(*_around(*s)) for s in sides]
    if source.is_in_degrees:
        return None
    cells = (axis.holding(points)[:, None] for axis, points in sides)
    return [listed(each, (each >= 0) * 1.0) for each in cells]


def _around(axis: Axis, points: Array) -> tuple[Array, Array]:
    """A centre that misses a label by a rounding must take no gap from the next."""
    cells, shares = neighbours(axis.labels, points, axis.period, axis.goes_round)
    return cells, np.where(shares < 1e-12, 0, shares)


def _is_polar(source: Lattice, lat: Array) -> Array:
    """Whether a point lies between the last row of a global grid and the pole that its cells reach."""
    labels, (south, north) = source.y.labels, source.y.extent
    is_beyond = ((lat > labels.max()) & (north == 90)) | ((lat < labels.min()) & (south == -90))
    return np.asarray(is_beyond & source.x.goes_round)


def _from_lattice(
    source: Lattice, target: Grid, method: Method, targets: Array, cells: Box, most: int
) -> Iterator[PairList]:
    if method == "conservative":
        yield from _overlapping(source, target, targets, cells, most)
        return
    points = sphere.moved(target.centres(targets), target.crs, source.crs)
    pairs = listed(*(_bilinear if method == "bilinear" else _nearest)(source, points), targets)
    yield pairs.at(lie_in(pairs.cells, cells, source.shape))


def _bilinear(source: Lattice, points: Points) -> tuple[Array, Array]:
    x, y = points
    cells, shares = crossed(_around(source.y, y), _around(source.x, x), len(source.x))
    if len(polar := np.flatnonzero(_is_polar(source, y) & np.isfinite(x))) and len(source.x) >= 4:
        cells[polar], shares[polar] = _by_distance(source, (x[polar], y[polar]))
    return cells, shares


def _by_distance(source: Lattice, points: Points) -> tuple[Array, Array]:
    """Round a pole no four centres enclose a point. As in CDO, the four nearest weigh by their nearness."""
    height, width = source.shape
    offsets = np.arange(min(width, 7)) - 3
    columns = np.sort((source.x.holding(points[0])[:, None] + offsets) % width, axis=1)
    is_last = points[1] * source.y.direction > 0
    rows = np.where(is_last, max(0, height - 2), 0)[:, None] + np.arange(min(2, height))
    cells = (rows[:, :, None] * width + columns[:, None]).reshape(len(rows), -1)
    chords = sphere.chords(sphere.unit_vectors(*source.centres(cells)), sphere.unit_vectors(*points)[:, None])
    nearest = np.argsort(chords.round(13), axis=1, kind="stable")[:, :4]
    nearness = 1 / np.arcsin(np.take_along_axis(chords, nearest, axis=1).clip(1e-300) / 2)
    return np.take_along_axis(cells, nearest, axis=1), nearness / nearness.sum(axis=1, keepdims=True)


def _nearest(source: Lattice, points: Points) -> tuple[Array, Array]:
    x, y = points
    rows, columns = source.y.holding(y), source.x.holding(x)
    is_inside = (rows >= 0) & (columns >= 0)
    if source.is_in_degrees:  # The nearest place on another meridian lies a little nearer to the pole.
        columns = _nearer(source.x, x, columns)
        lat, apart = np.deg2rad(y), np.deg2rad(x - source.x.labels[columns])
        foot = np.rad2deg(np.arctan2(np.sin(lat), np.cos(lat) * np.cos(apart)))
        rows = _nearer(source.y, foot.clip(source.y.labels.min(), source.y.labels.max()), rows)
    return (rows * len(source.x) + columns)[:, None], is_inside[:, None] * 1.0


def _nearer(axis: Axis, points: Array, otherwise: Array) -> Array:
    cells, shares = _around(axis, points)
    nearer = np.where(shares[:, 1] > shares[:, 0], cells[:, 1], cells[:, 0])
    return np.where(shares.any(axis=1), nearer, otherwise)


def _on_lattice(grid: Grid, cells: Array, lattice: Lattice) -> Rings:
    """Cells in a lattice's plane. Far from a projection's own region, they could seem to lie anywhere."""
    if not lattice.is_in_degrees and lattice.crs != grid.crs:
        sample = lattice.sample()
        vectors = vectors_of(lattice, sample)
        middle = np.nanmean(vectors, axis=0)
        middle /= np.linalg.norm(middle)
        radius = np.nanmax(sphere.chords(vectors, middle) + radii_of(lattice, sample))
        is_far = sphere.chords(vectors_of(grid, cells), middle) > 1.25 * radius + radii_of(grid, cells)
        cells = cells[~is_far]
    return meshes.outlines(grid, cells, lattice.crs, lattice.is_in_degrees)


def _overlapping(source: Lattice, target: Grid, targets: Array, cells: Box, most: int) -> Iterator[PairList]:
    rings, plane = _on_lattice(target, targets, source), source.with_true_areas()
    areas, heights, widths = abs(rings.areas()), plane.y.widths, plane.x.widths
    for pairs in covered(rings.in_every_turn(plane.x), plane, cells, most):
        rows, columns = np.divmod(pairs.cells, len(widths))
        whole = areas[rings.owners.searchsorted(pairs.targets)]
        yield pairs._replace(shares=pairs.shares * heights[rows] * widths[columns] / whole)


def _from_mesh(source: Mesh, target: Grid, method: Method) -> Iterator[PairList]:
    if method == "conservative":
        yield from _cut_to_lattice(source, target) if isinstance(target, Lattice) else _cut(source, target)
        return
    if method == "bilinear" and not (source.lon.ndim == 2 and min(source.shape) > 1):
        raise invalid("An unstructured grid has no rows and columns to interpolate between. Use 'nearest'.")
    finder = meshes.Finder(source)
    for targets in meshes.batches(target):
        x, y = sphere.moved(target.centres(targets), target.crs, LON_LAT)
        placed = np.flatnonzero(np.isfinite(x + y))
        yield (finder.bilinear if method == "bilinear" else finder.nearest)(
            (x[placed], y[placed]), targets[placed]
        )


def _cut_to_lattice(source: Mesh, target: Lattice) -> Iterator[PairList]:
    plane = target.with_true_areas()
    for cells in meshes.batches(source):
        rings = _on_lattice(source, cells, target).in_every_turn(plane.x)
        for pairs in covered(rings, plane, box_of(plane.shape), 2**20):
            yield PairList(pairs.cells, pairs.targets, pairs.shares)


def _cut(source: Mesh, target: Mesh) -> Iterator[PairList]:
    sphere.require_geo("Regridding between curvilinear or unstructured grids", "shapely")
    rings = meshes.outlines(target, np.arange(size_of(target)), LON_LAT, True)
    areas = abs(rings.areas())
    for (numbers, cells, common), _ in meshes.cut_by(source, meshes.polygons_of(rings), in_sines=True):
        yield PairList(rings.owners[numbers], cells, common / areas[numbers])


@dataclass(frozen=True, eq=False)
class Warped(Patched):
    """From a lattice to a grid in another projection, a patch of targets at a time."""

    source: Lattice
    target: Grid
    method: Method

    def within(self, targets: Box, cells: Box, most: int) -> Iterator[PairList]:
        rank, waiting, count = len(targets), [], 0
        chosen = self.reach.meeting((*targets, *cells))
        for number in chosen:
            patch = tuple(map(range, self.reach.starts[:rank, number], self.reach.stops[:rank, number]))
            waiting.append(numbers_in(overlap(patch, targets), self.targets))
            count += len(waiting[-1])
            if count * 8 >= most or number == chosen[-1]:
                numbers = np.sort(np.concatenate(waiting))
                yield from _from_lattice(self.source, self.target, self.method, numbers, cells, most)
                waiting, count = [], 0


def _reach(source: Lattice, target: Grid) -> Reach:
    """From a few cells of each patch, with a margin for what bulges between them."""
    rank, side = len(target.shape), _patch_side(source, target)
    corners = np.array(np.meshgrid(*(np.arange(0, n, side) for n in target.shape), indexing="ij"))
    starts = corners.reshape(rank, -1)
    stops = np.minimum(starts + side, np.array(target.shape)[:, None])
    # Neighbours in a mesh's numbering need not be neighbours on the Earth.
    count = side if isinstance(target, Mesh) else min(side, 3)
    steps = np.array(np.meshgrid(*[np.linspace(0, 1, count)] * rank)).reshape(rank, 1, -1)
    ends = []
    for first in range(0, starts.shape[1], at_once := max(1, meshes.AT_ONCE // steps.size)):
        low, high = (each[:, first : first + at_once, None] for each in (starts, stops))
        cells = np.ravel_multi_index(tuple(np.rint(low + steps * (high - 1 - low)).astype(int)), target.shape)
        has_cells = isinstance(target, Lattice) or target.has_cells
        points = target.corners(cells.ravel()) if has_cells else target.centres(cells.ravel())
        x, y = (each.reshape(len(cells), -1) for each in sphere.moved(points, target.crs, source.crs))
        ends.append(np.array([_spanned(source.y, y), _spanned(source.x, x)]))
        if source.is_in_degrees:  # A patch that spans all longitudes may hold a pole.
            is_polar = np.ptp((x - x[:, :1] + 180) % 360, axis=1) > 90
            ends[-1][:, 0, is_polar], ends[-1][:, 1, is_polar] = 0, np.array(source.shape)[:, None]
    lows, highs = np.concatenate(ends, axis=2).swapaxes(0, 1)
    kept = (highs > lows).all(axis=0)
    return Reach(
        np.vstack([starts, lows])[:, kept].astype(I32), np.vstack([stops, highs])[:, kept].astype(I32)
    )


def _patch_side(source: Lattice, target: Grid) -> int:
    rank, cells_each = len(target.shape), 1.0
    if isinstance(target, Lattice) or target.has_cells:
        ours, theirs = (
            grid.x.widths[0]
            if isinstance(grid, Lattice) and grid.crs == UNKNOWN
            else np.nanmedian(radii_of(grid, grid.sample()))
            for grid in (source, target)
        )
        cells_each = float(np.fmax(1, (theirs / ours) ** 2))
    targets = max(min(2**12, _CELLS_IN_A_PATCH / cells_each), ceil_div(size_of(target), _MOST_PATCHES))
    return math.ceil(math.pow(targets, 1 / rank))


def _spanned(axis: Axis, points: Array) -> tuple[Array, Array]:
    """For each row of points, the cells around them. A row that is partly without a place may reach any."""
    own, lines = axis.wrapped(points) * axis.direction, axis.rising
    low, high = np.fmin.reduce(own, axis=1), np.fmax.reduce(own, axis=1)
    margin = (high - low) / 4
    firsts, ends = lines.highs.searchsorted(low - margin) - 4, lines.lows.searchsorted(high + margin) + 4
    is_off = np.isnan(low) | (low - margin > lines.highs[-1]) | (high + margin < lines.lows[0])
    is_anywhere = np.isnan(own).any(axis=1) & ~np.isnan(low)
    if axis.goes_round:
        is_anywhere |= (firsts < 0) | (ends > len(axis))
    firsts, ends = np.where(is_off, 0, firsts.clip(0)), np.where(is_off, 0, ends.clip(max=len(axis)))
    return np.where(is_anywhere, 0, firsts), np.where(is_anywhere, len(axis), ends)
