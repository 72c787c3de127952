"""From a file's features to valid polygons, one for each label."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import I8, Array
from treefold_engine.errors import brief, invalid, too_large
from treefold_engine.space.axes import TURN
from treefold_engine.space.rings import Rings
from treefold_engine.space.sphere import LON_LAT, UNKNOWN

MOST_FEATURES = 2**21
MOST_VERTICES = 2**24
_AT_ONCE = 2**14
"""Groups. shapely's objects take several times the memory of their coordinates."""
_POLYGON = 3


class Features(NamedTuple):
    """As a file has them."""

    geometries: Array
    """Each as WKB, or None."""
    labels: Array | None
    crs: str | None
    """None if the file names none."""
    run_clockwise: bool = False
    """Its format turns every outline that way, so a ring's direction says nothing of what is inside."""

    def check_count(self) -> None:
        if not len(self.geometries):
            raise invalid("There are no shapes. Give at least one polygon.")
        if len(self.geometries) > MOST_FEATURES:
            raise too_large(f"There are over {MOST_FEATURES:,} shapes, the limit. Split them between jobs.")

    def groups(self) -> tuple[Array, Array]:
        """Their labels, in the order of their first features, and each feature's group."""
        labels = np.arange(len(self.geometries)) if self.labels is None else self.labels
        _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
        return labels[np.sort(firsts)], np.argsort(np.argsort(firsts))[numbers]

    @property
    def digest(self) -> str:
        """Of the groups' labels."""
        return hashlib.sha256(self.groups()[0].tobytes()).hexdigest()[:32]


class Shapes:
    """Features with one label are one group."""

    def __init__(self, features: Features, warnings: list[str]) -> None:
        features.check_count()
        self._features, self._warnings = features, warnings
        self.labels, self._groups = features.groups()
        self.crs = features.crs or (LON_LAT if self._could_be_degrees() else UNKNOWN)

    def _could_be_degrees(self) -> bool:
        import shapely

        sample = self._features.geometries[:: 1 + len(self._groups) // _AT_ONCE]
        bounds = abs(shapely.bounds(shapely.from_wkb(sample, on_invalid="ignore")))
        return not (bounds > [2 * TURN, 360, 2 * TURN, 360]).any()

    def batches(self) -> Iterator[tuple[Array, Any]]:
        """Groups, ascending, and the shapely geometry of each."""
        import shapely

        order, vertices = np.argsort(self._groups, kind="stable"), 0
        borders = self._groups[order].searchsorted(range(_AT_ONCE, len(self.labels), _AT_ONCE))
        for numbers in np.split(order, borders):
            groups = self._groups[numbers]
            geometries = shapely.from_wkb(self._features.geometries[numbers], on_invalid="fix")
            if (
                is_lost := shapely.is_missing(geometries) & self._features.geometries[numbers].astype(bool)
            ).any():
                raise invalid(
                    f"{self._name(groups[is_lost])} cannot be read as a polygon. Mend it, or leave it out."
                )
            vertices += shapely.get_num_coordinates(geometries).sum()
            if vertices > MOST_VERTICES:
                raise too_large(f"The shapes have over {MOST_VERTICES:,} vertices, the limit. Simplify them.")
            geometries = self._valid(groups, geometries)
            distinct, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
            whole = geometries[firsts]
            for at in np.flatnonzero(counts > 1):
                whole[at] = shapely.union_all(geometries[firsts[at] : firsts[at] + counts[at]])
            yield distinct, whole

    def _name(self, groups: Array) -> str:
        return f"The shape {brief(self.labels[groups[0]].item())}"

    def _valid(self, groups: Array, geometries: Any) -> Any:
        import shapely

        is_thin = np.isin(shapely.get_dimensions(geometries), (0, 1)) & ~shapely.is_empty(geometries)
        if is_thin.any():
            kind = geometries[is_thin][0].geom_type
            raise invalid(
                f"{self._name(groups[is_thin])} is a {kind}, and no polygon. For points, use interp."
            )
        points, owners = shapely.get_coordinates(geometries, return_index=True)
        most = [2 * TURN, 90.001] if self.crs == LON_LAT else 1e15
        if (is_wild := ~(abs(points) <= most).all(axis=1)).any():
            x, y = points[is_wild][0]
            hint = " Longitude comes first, and another projection must be named." * (self.crs == LON_LAT)
            raise invalid(f"{self._name(groups[owners[is_wild]])} has a vertex at ({x:g}, {y:g}).{hint}")
        if self.crs == LON_LAT:
            for at in np.unique(owners[1:][(abs(np.diff(points[:, 0])) > TURN / 2) & (np.diff(owners) == 0)]):
                geometries[at] = self._across_the_date_line(groups[at:], geometries[at])
        if len(broken := np.flatnonzero(~shapely.is_valid(geometries) & ~shapely.is_missing(geometries))):
            reason = shapely.is_valid_reason(geometries[broken[0]])
            others = f", as were {len(broken) - 1:,} more" * (len(broken) > 1)
            self._warnings.append(
                f"{self._name(groups[broken])} is not valid ({reason}). It was repaired{others}."
            )
            geometries[broken] = shapely.make_valid(
                geometries[broken], method="structure", keep_collapsed=False
            )
        return geometries

    def _across_the_date_line(self, groups: Array, geometry: Any) -> Any:
        """A side from 170 to -170 goes the short way, unless its ring makes good sense as it stands."""
        import shapely

        polygons = list(parts_of(groups[:1], np.array([geometry]))[1])
        for number, polygon in enumerate(polygons):
            shell = rings_of(groups[:1], np.array([shapely.Polygon(polygon.exterior)]))
            lengths = abs(shell.x[shell.following] - shell.x)
            jumps = (lengths > TURN / 2) & (lengths < TURN - 1e-6)
            is_simple = polygon.exterior.is_simple
            if not jumps.any() or (is_simple and (self._features.run_clockwise or polygon.exterior.is_ccw)):
                continue
            if is_simple and lengths[jumps].max() < 0.75 * TURN:
                raise invalid(
                    f"{self._name(groups)} has a side of {lengths[jumps].max():g} degrees, which could go "
                    "either way round the Earth. Add vertices along it, or cut it at the date line."
                )
            shell = shell.unwrapped(90, jumps)
            west, holes = shell.x.min(), [np.array(hole.coords)[:, :2] for hole in polygon.interiors]
            for hole in holes:
                hole[:, 0] = (hole[:, 0] - west) % TURN + west
            polygons[number] = shapely.Polygon(np.stack([shell.x, shell.y], axis=1), holes)
            self._warnings.append(f"{self._name(groups)} is taken to cross the date line.")
        return shapely.MultiPolygon(polygons)


def parts_of(groups: Array, geometries: Any) -> tuple[Array, Any]:
    """The polygons among them, each with its group."""
    import shapely

    while (shapely.get_type_id(geometries) > _POLYGON).any():
        geometries, numbers = shapely.get_parts(geometries, return_index=True)
        groups = groups[numbers]
    is_polygon = (shapely.get_type_id(geometries) == _POLYGON) & ~shapely.is_empty(geometries)
    return groups[is_polygon], geometries[is_polygon]


def rings_of(groups: Array, geometries: Any) -> Rings:
    import shapely

    groups, polygons = parts_of(groups, geometries)
    outlines, numbers = shapely.get_rings(polygons, return_index=True)
    signs = np.where(np.diff(numbers, prepend=-1), 1, -1).astype(I8)
    x, y = shapely.get_coordinates(outlines).T
    closed = Rings(x, y, shapely.get_num_coordinates(outlines).astype(int), groups[numbers], signs)
    return replace(closed, sizes=closed.sizes - 1).at(np.flatnonzero(closed.sizes), closed.firsts)
