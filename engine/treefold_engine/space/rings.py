"""The outlines of polygons and cells, many at a time, and taking them to another plane."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from treefold_engine.dtypes import I8, Array
from treefold_engine.logical.pairs import spread_out
from treefold_engine.space.axes import TURN, Axis
from treefold_engine.space.sphere import Points

_MOST_HALVINGS = 12
_BEND = 1e-5
"""A side is halved until that changes its ring's area by less than this share."""


@dataclass(frozen=True, eq=False)
class Rings:
    """Each has three vertices or more, and its last leads back to its first."""

    x: Array
    y: Array
    sizes: Array
    owners: Array
    """Ascending."""
    signs: Array
    """1, or -1 for a hole."""

    @classmethod
    def of_cells(cls, corners: Points, cells: Array) -> Rings:
        x, y = corners
        rings = cls(x.ravel(), y.ravel(), np.full(len(x), x.shape[1]), cells, np.ones(len(x), I8))
        return rings.at(np.flatnonzero(np.isfinite(x + y).all(axis=1)))

    @property
    def firsts(self) -> Array:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    @property
    def following(self) -> Array:
        """Each vertex's next."""
        following = np.arange(1, len(self.x) + 1)
        following[np.cumsum(self.sizes) - 1] = self.firsts
        return following

    def each(self, of_rings: Array) -> Array:
        """For each vertex, its ring's."""
        return np.repeat(of_rings, self.sizes)

    def over(self, function: np.ufunc, of_vertices: Array) -> Array:
        return np.asarray(function.reduceat(of_vertices, self.firsts))

    def at(self, numbers: Array, firsts: Array | None = None) -> Rings:
        _, at = spread_out((self.firsts if firsts is None else firsts)[numbers], self.sizes[numbers])
        return Rings(self.x[at], self.y[at], self.sizes[numbers], self.owners[numbers], self.signs[numbers])

    def areas(self) -> Array:
        """Positive if a ring runs anticlockwise."""
        following = self.following
        x, y = self.x - self.each(self.x[self.firsts]), self.y - self.each(self.y[self.firsts])
        return self.over(np.add, x * y[following] - x[following] * y) / 2

    def in_every_turn(self, axis: Axis) -> Rings:
        """A copy of each ring in each turn of the Earth in which it meets the axis."""
        if not axis.period:
            return self
        low, high = axis.extent
        first = np.floor((low - self.over(np.maximum, self.x)) / axis.period).astype(int) + 1
        end = np.ceil((high - self.over(np.minimum, self.x)) / axis.period).astype(int)
        numbers, turns = spread_out(first, (end - first).clip(0))
        copies = self.at(numbers)
        return replace(copies, x=copies.x + copies.each(turns * axis.period))

    def unwrapped(self, pole: float, jumps: Array | None = None) -> Rings:
        """Longitudes without their jumps, or those `jumps`. A ring that goes round a pole is closed there."""
        turns = -np.round((self.x[self.following] - self.x) / TURN)
        turns = turns if jumps is None else turns * jumps
        before = np.cumsum(turns) - turns
        x = self.x + TURN * (before - self.each(before[self.firsts]))
        winding = self.over(np.add, turns)
        polar = np.flatnonzero(winding)
        first, ends = self.firsts[polar], np.repeat(np.cumsum(self.sizes)[polar], 3)
        beyond, poles = x[first] + TURN * winding[polar], np.copysign(pole, self.over(np.add, self.y)[polar])
        return replace(
            self,
            x=np.insert(x, ends, np.stack([beyond, beyond, x[first]], axis=1).ravel()),
            y=np.insert(self.y, ends, np.stack([self.y[first], poles, poles], axis=1).ravel()),
            sizes=self.sizes + 3 * (winding != 0),
        )


def joined(parts: list[Rings]) -> Rings:
    return Rings(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))


def traced(
    rings: Rings,
    move: Callable[[Points], Points],
    halfway: Callable[[Points, Points], Points],
    pole: float | None,
    most_bend: float = np.inf,
) -> Rings:
    """The rings in another plane, with more vertices where their sides bend.

    `pole` is the north pole's y, if x is a longitude. A ring that has no place there is left out.
    """
    x, y = move((rings.x, rings.y))
    is_placed = np.isfinite(x + y)
    new = replace(rings, x=np.where(is_placed, x, 0), y=np.where(is_placed, y, 0))
    areas = abs((new if pole is None else new.unwrapped(pole)).areas())
    is_whole = rings.over(np.logical_and, is_placed)
    ring, sides = rings.each(np.arange(len(areas))), np.flatnonzero(rings.each(is_whole))

    def across(dx: Array) -> Array:
        return dx if pole is None else dx - TURN * np.round(dx / TURN)

    for _ in range(_MOST_HALVINGS):
        ends = rings.following[sides]
        old = halfway((rings.x[sides], rings.y[sides]), (rings.x[ends], rings.y[ends]))
        x, y = move(old)
        dx, dy = across(new.x[ends] - new.x[sides]), new.y[ends] - new.y[sides]
        ex, ey = across(x - new.x[sides]) - dx / 2, y - new.y[sides] - dy / 2
        area = areas[ring[sides]]
        if pole is None:  # Across a projection's cut, the middle of a side lies at one of its ends.
            is_torn = (np.hypot(ex, ey) > 0.45 * np.hypot(dx, dy)) & (dx**2 + dy**2 > area)
            is_whole[ring[sides[is_torn]]] = False
        bent = np.flatnonzero(
            abs(dx * ey - dy * ex) / 2 > np.minimum(_BEND * area, most_bend) + 1e-14 * dx**2
        )
        if not len(bent):
            break
        at, sizes = sides[bent] + 1, rings.sizes + np.bincount(ring[sides[bent]], minlength=len(areas))
        rings, new = (
            replace(each, x=np.insert(each.x, at, p[bent]), y=np.insert(each.y, at, q[bent]), sizes=sizes)
            for each, (p, q) in ((rings, old), (new, (x, y)))
        )
        ring = np.insert(ring, at, ring[at - 1])
        sides = np.ravel((at + np.arange(len(at)))[:, None] - [1, 0])
    new = new.at(np.flatnonzero(is_whole))
    return new if pole is None else new.unwrapped(pole)
