"""The pairs that group a grid's cells by polygons."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np

from treefold_engine.chunking import Box, box_of
from treefold_engine.dtypes import I8, I32, I64, Array
from treefold_engine.errors import invalid
from treefold_engine.logical.pairs import Listed, PairList, Pairs, Patched, Reach, concatenated, lie_in
from treefold_engine.space import meshes, sphere
from treefold_engine.space.axes import TURN, Axis
from treefold_engine.space.coverage import covered
from treefold_engine.space.features import Shapes, parts_of, rings_of
from treefold_engine.space.grids import Grid, Lattice, Mesh
from treefold_engine.space.rings import Rings, joined, traced
from treefold_engine.space.sphere import LON_LAT, UNKNOWN

Cover: TypeAlias = Literal["fraction", "center", "touched"]

_NO_RINGS = Rings(np.zeros(0), np.zeros(0), np.zeros(0, I64), np.zeros(0, I64), np.zeros(0, I8))


class Overlay(ABC):
    """Shapes laid on a grid. Its pairs have one reach, whichever their cover."""

    @abstractmethod
    def pairs(self, cover: Cover) -> Pairs: ...


def overlay(shapes: Shapes, grid: Grid) -> Overlay:
    return _OnLattice(shapes, grid) if isinstance(grid, Lattice) else _OnMesh(shapes, grid)


@dataclass(frozen=True, eq=False)
class Outlined(Patched):
    """Polygons on a lattice. Each ring is a patch, and a task lays out those that meet its block."""

    rings: Rings
    lattice: Lattice
    cover: Cover
    homes: PairList | None = None
    """For the shapes that hold no centre, the cell that holds them."""

    @cached_property
    def _firsts(self) -> Array:
        return self.rings.firsts

    def within(self, targets: Box, cells: Box, most: int) -> Iterator[PairList]:
        for rings in self.near((*targets, *cells), most):
            for pairs in covered(rings, self.lattice, cells, most, by_centres=self.cover == "center"):
                yield pairs if self.cover == "fraction" else pairs._replace(shares=np.ones(len(pairs.cells)))
        if self.homes is not None:
            own = self.homes.at(slice(*self.homes.targets.searchsorted([targets[0].start, targets[0].stop])))
            yield from own.at(lie_in(own.cells, cells, self.cells)).cut(most)

    def near(self, box: Box, most: int) -> Iterator[Rings]:
        """The rings that meet a box, those of one owner together, with about `most` pieces at a time."""
        chosen = self.reach.meeting(box)
        starts, stops = self.reach.starts[1:, chosen], self.reach.stops[1:, chosen]
        lengths = np.minimum(stops - starts, [[len(span)] for span in box[1:]])
        batch = np.cumsum(self.rings.sizes[chosen] + 2 * lengths.sum(axis=0)) // most
        owners = self.rings.owners[chosen]
        borders = np.unique(owners.searchsorted(owners[np.flatnonzero(np.diff(batch)) + 1]))
        return (self.rings.at(part, self._firsts) for part in np.split(chosen, borders) if len(part))


class _OnLattice(Overlay):
    def __init__(self, shapes: Shapes, lattice: Lattice) -> None:
        self._shapes, self._lattice = shapes, replace(lattice, x=lattice.x.once_round())
        self._crs = self._projection_of_shapes()
        parts = [self._placed(rings_of(*self._clipped(*batch))) for batch in shapes.batches()]
        rings = joined([_NO_RINGS, *(each for each, _ in parts)])
        ends = np.concatenate([np.zeros((2, 3, 0), I32), *(each for _, each in parts)], axis=2)
        reach = Reach(ends[0], ends[1])
        self._pairs = Outlined((len(shapes.labels),), lattice.shape, reach, rings, self._lattice, "fraction")

    def _projection_of_shapes(self) -> str:
        lattice, crs = self._lattice, self._shapes.crs
        if UNKNOWN not in (lattice.crs, crs):
            return lattice.crs if sphere.are_alike(crs, lattice.crs) else crs
        could_be_degrees = max(map(abs, lattice.y.extent)) <= 91 and max(map(abs, lattice.x.extent)) <= 361
        if (lattice.crs == LON_LAT) or (crs == LON_LAT and not could_be_degrees):
            raise invalid(
                "The shapes name no projection, and are not in degrees. Give their file one."
                if crs == UNKNOWN
                else "The shapes are in degrees, and the array names no projection. Give it a 'grid_mapping'."
            )
        return lattice.crs

    @cached_property
    def _region(self) -> Any:
        """The lattice and a margin, in the shapes' degrees. Far beyond it a projection makes no sense."""
        import shapely

        lattice = self._lattice
        if self._crs != LON_LAT or lattice.is_in_degrees:
            return None
        (x0, x1), (y0, y1) = lattice.x.extent, lattice.y.extent
        west, south, east, north = sphere.transformer(lattice.crs, LON_LAT).transform_bounds(
            x0, y0, x1, y1, 99
        )
        if not np.isfinite([west, south, east, north]).all():
            return None
        east += TURN * (east < west)
        dx, dy = (east - west) / 8 + 1, (north - south) / 8 + 1
        turns = np.arange(-2, 3) * TURN
        south, north = max(-90, south - dy), min(90, north + dy)
        return shapely.union_all(shapely.box(west - dx + turns, south, east + dx + turns, north))

    def _clipped(self, groups: Array, geometries: Any) -> tuple[Array, Any]:
        import shapely

        if self._region is not None:
            shapely.prepare(self._region)
            is_cut = ~shapely.contains(self._region, geometries)
            geometries[is_cut] = shapely.intersection(geometries[is_cut], self._region)
        if self._crs == LON_LAT != self._lattice.crs:  # A side that goes round the Earth has no bend to find.
            geometries = shapely.segmentize(geometries, 10)
        return groups, geometries

    def _placed(self, rings: Rings) -> tuple[Rings, Array]:
        """Those that meet the lattice, in its plane, and the two ends of their reach."""
        lattice = self._lattice
        if self._crs != lattice.crs:
            move = partial(sphere.moved, old=self._crs, new=lattice.crs)
            most_bend = float(lattice.x.widths.max() * lattice.y.widths.max()) / 16
            pole = 90 if lattice.is_in_degrees else None
            count = len(rings.sizes)
            rings = traced(rings, move, sphere.on_straight_line, pole, most_bend)
            if len(rings.sizes) < count and self._crs == LON_LAT:
                raise invalid("A shape reaches where the array's projection ends or is cut. Clip it first.")
        rings = rings.in_every_turn(lattice.x)
        sides = (_spanned(lattice.y, rings, rings.y), _spanned(lattice.x, rings, rings.x))
        ends = np.array([(rings.owners, rings.owners + 1), *sides], I32).swapaxes(0, 1)
        kept = np.flatnonzero((ends[1] > ends[0]).all(axis=0))
        return rings.at(kept), ends[:, :, kept]

    def pairs(self, cover: Cover) -> Pairs:
        return replace(self._pairs, cover=cover, homes=self._homes if cover == "center" else None)

    @cached_property
    def _homes(self) -> PairList:
        pairs, whole = self._pairs, box_of(self._lattice.shape)
        found = []
        for rings in pairs.near((range(pairs.targets[0]), *whole), 2**18):
            held = [np.unique(each.targets) for each in covered(rings, self._lattice, whole, 2**20, True)]
            homeless = rings.at(np.flatnonzero(~np.isin(rings.owners, np.concatenate([[-1], *held]))))
            found.append(_greatest(concatenated(covered(homeless, self._lattice, whole, 2**20))))
        return concatenated(found)


def _greatest(pairs: PairList) -> PairList:
    """For each target, the cell that it covers most of."""
    pairs = pairs.at(np.lexsort((-pairs.shares, pairs.targets)))
    pairs = pairs.at(np.flatnonzero(np.diff(pairs.targets, prepend=-1)))
    return pairs._replace(shares=np.ones(len(pairs.cells)))


def _spanned(axis: Axis, rings: Rings, places: Array) -> tuple[Array, Array]:
    (lines, step), places = axis.lines, places * axis.direction
    firsts = (lines.searchsorted(rings.over(np.minimum, places)) - 1).clip(0) // step
    ends = (lines.searchsorted(rings.over(np.maximum, places), "right") + step - 1) // step
    return firsts, ends.clip(max=len(axis))


class _OnMesh(Overlay):
    """Points without cells lie in a shape or do not."""

    def __init__(self, shapes: Shapes, mesh: Mesh) -> None:
        import shapely

        if shapes.crs == UNKNOWN:
            raise invalid("The shapes name no projection, and are not in degrees. Give their file one.")
        batches = [parts_of(*self._in_degrees(shapes.crs, *batch)) for batch in shapes.batches()]
        owners, polygons = map(np.concatenate, zip(*batches, strict=True))
        size = mesh.lon.size
        placed = np.flatnonzero(np.isfinite(mesh.lon + mesh.lat))
        points = shapely.points(*mesh.centres(placed))
        inside = meshes.meeting(shapely.STRtree(polygons), points, "intersects")
        central = np.unique(
            np.concatenate([placed[:0], *(owners[k] * size + placed[n] for n, k, _ in inside)])
        )
        places, shares = central, np.ones(len(central))
        if mesh.has_cells:
            cuts = meshes.cut_by(mesh, polygons, in_sines=False)
            parts = concatenated([each._replace(shares=each.shares / whole) for each, whole in cuts])
            places, numbers = np.unique(owners[parts.targets] * size + parts.cells, return_inverse=True)
            shares = np.bincount(numbers, parts.shares, len(places)).clip(max=1)
        pairs = PairList(places // size, places % size, shares)
        homes = _greatest(pairs.at(~np.isin(pairs.targets, central[np.isin(central, places)] // size)))
        self._is_central = np.isin(places, np.concatenate([central, homes.targets * size + homes.cells]))
        self._pairs = Listed.of((len(shapes.labels),), mesh.shape, pairs)

    @staticmethod
    def _in_degrees(crs: str, groups: Array, geometries: Any) -> tuple[Array, Any]:
        import shapely

        if crs == LON_LAT:
            return groups, geometries
        move = partial(sphere.moved, old=crs, new=LON_LAT)
        rings = traced(rings_of(groups, geometries), move, sphere.on_straight_line, 90)
        is_shell = rings.signs > 0
        # A hole lies in the turn of the ring around it.
        middles = (rings.over(np.minimum, rings.x) + rings.over(np.maximum, rings.x)) / 2
        numbers = np.cumsum(is_shell) - 1
        x = rings.x + TURN * rings.each(np.round((middles[is_shell][numbers] - middles) / TURN))
        outlines = shapely.linearrings(x, rings.y, indices=rings.each(np.arange(len(numbers))))
        polygons = shapely.make_valid(shapely.polygons(outlines, indices=numbers), method="structure")
        return rings.owners[is_shell], polygons

    def pairs(self, cover: Cover) -> Pairs:
        own = self._pairs.pairs
        shares = {"fraction": own.shares, "center": self._is_central * 1.0, "touched": own.shares * 0 + 1}
        return replace(self._pairs, pairs=own._replace(shares=shares[cover]))
