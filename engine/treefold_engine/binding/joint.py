"""Broadcasting values by the names of their dimensions. Where they share one, their labels must agree."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from weakref import WeakKeyDictionary

from treefold_engine.arrays.views import arrange
from treefold_engine.binding.values import Coord, Value
from treefold_engine.dimensions import axis_of, has_names, is_repeated
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.labels.agreement import Agreement, compare_labels, extent
from treefold_engine.labels.horizontal import USUAL_NAMES
from treefold_engine.labels.projections import are_other_projections, is_map_axis
from treefold_engine.logical.nodes import Dims

_SPELLED_OUT = {"lat": ["latitude"], "lon": ["longitude"], "lev": ["level"], "time": ["valid_time"]}
"""Weights along the one would silently broadcast over the other."""
REGRID_ONE = "Put one on the other's grid, as in a.regrid(b)."
_compared: WeakKeyDictionary[Coord, WeakKeyDictionary[Coord, Agreement]] = WeakKeyDictionary()


class Joint:
    """The dimensions and coordinates of the values so far."""

    def __init__(
        self, sizes: Mapping[str, int] | None = None, coords: Mapping[str, Coord] | None = None
    ) -> None:
        self.sizes = dict(sizes or {})
        self.coords = dict(coords or {})
        self._disputed: set[str] = set()

    @property
    def dims(self) -> Dims:
        return tuple(self.sizes)

    def coordinate(self, name: str, field: str = "") -> Coord:
        """Labels of a name that two axes share could be meant for either."""
        if name in map(str, self.sizes):
            axis_of(self.dims, name, field)
        return self.coords[name]

    def join(self, values: Sequence[Value]) -> list[Value]:
        """The values lined up, without their broadcast dimensions of length 1, and turned if reversed."""
        named = [dim for value in values if not value.is_unnamed for dim in value.node.dims]
        widest = max((value.node.dims for value in values if value.is_unnamed), key=len, default=())
        frame = widest if set(named) <= set(widest) else tuple(dict.fromkeys(named))
        values = [_from_the_last(value, frame) if value.is_unnamed else value for value in values]
        order = max((frame, *(value.node.dims for value in values)), key=len)
        long = {dim for value in values for dim, length in value.node.sizes.items() if length != 1}
        values = [self.add(value, long) for value in values]
        if widest:
            self.sizes = {dim: self.sizes[dim] for dim in order} | self.sizes
        return values

    def fit(self, value: Value) -> Value:
        """Weights, a mask or a key. A mask of one date serves for all dates."""
        dims = value.node.dims
        has_other_kind = has_names(dims) != has_names(self.dims) and self.sizes.keys().isdisjoint(dims)
        if value.is_unnamed or has_other_kind:
            value = _from_the_last(value, self.dims)
        single = [dim for dim, length in value.node.sizes.items() if length == 1 != self.sizes.get(dim)]
        for theirs, ours in product(value.node.sizes.keys() - self.dims, self.sizes.keys() - value.node.dims):
            short, long = sorted((theirs.lower(), ours.lower()), key=len)
            if (
                long in (short, *_SPELLED_OUT.get(short, ()))
                and theirs not in single
                and str(theirs) != str(ours)
            ):
                raise invalid(
                    f"This lies along {brief(theirs)}, and the data along {brief(ours)}. Rename one, "
                    "or use regrid if they are two grids."
                )
        coords = {name: each for name, each in value.coords.items() if set(single).isdisjoint(each.dims)}
        return self.add(replace(value, coords=coords).selected(dict.fromkeys(single, 0)))

    def add(self, value: Value, long: set[str] | None = None) -> Value:
        long = {dim for dim, length in self.sizes.items() if length != 1} | (long or set())
        single = (dim for dim, length in value.node.sizes.items() if length == 1 and dim not in value.coords)
        if dropped := long.intersection(single):
            value = value.selected(dict.fromkeys(dropped, 0))
        for theirs, ours in product(value.node.dims, self.sizes):
            if is_repeated(theirs) != is_repeated(ours) and str(theirs) == str(ours):
                raise invalid(
                    f"Several axes are named {brief(str(ours))}, so it is unclear which is meant. "
                    "An array without dimension names lines up with the last."
                )
        self._refuse_another_grid(value)
        had_map = _has_map(self.coords)
        for dim, length in value.node.sizes.items():
            value = self._matched(value, dim, length)
        for name, coord in value.coords.items():
            if not coord.is_projection:
                self._take_in(name, coord)
        self._take_projection(value, had_map)
        return value

    def _refuse_another_grid(self, value: Value) -> None:
        """Two maps whose dimensions have other names would pair every cell with every other."""
        ours, theirs = _grid_dims(self.coords, self.sizes), _grid_dims(value.coords, value.node.sizes)
        if len(ours - theirs) > 1 and len(theirs - ours) > 1:
            raise invalid(
                f"These are maps over other dimensions: {_shape(self.sizes)} against "
                f"{_shape(value.node.sizes)}. {REGRID_ONE} If it is one grid, rename its dimensions."
            )

    def _take_projection(self, value: Value, had_map: bool) -> None:
        """The first map's. One whose map has been reduced away says nothing of another's place."""
        ours, theirs = _projection(self.coords), _projection(value.coords)
        has_map = _has_map(value.coords)
        if ours and has_map and not had_map:
            del self.coords[ours.name]
            ours = None
        if theirs and not ours and (has_map or not had_map):
            self.coords[theirs.name] = theirs
        elif ours and theirs and has_map and are_other_projections(ours.attrs, theirs.attrs):
            raise invalid(f"These maps are in different projections. {REGRID_ONE}")

    def _matched(self, value: Value, dim: str, length: int) -> Value:
        ours, theirs = self.coords.get(dim), value.coords.get(dim)
        is_labelled = ours and theirs and ours.dims == theirs.dims == (dim,)
        if self.sizes.setdefault(dim, length) != length and not is_labelled:
            raise invalid(
                f"{brief(dim)} has length {self.sizes[dim]} on one side and {length} on the other: "
                f"{_shape(self.sizes)} against {_shape(value.node.sizes)}. "
                "Select the same part of both, or give both whole if the job selects. "
                "If they are two grids, use regrid."
            )
        if not (ours and theirs and is_labelled):
            return value
        found = agreement(ours, theirs)
        if found is Agreement.DIFFERENT:
            raise _differing(ours, theirs)
        return value.selected({dim: range(length)[::-1]}) if found is Agreement.REVERSED else value

    def _take_in(self, name: str, theirs: Coord) -> None:
        if name in self._disputed:
            return
        ours = self.coords.setdefault(name, theirs)
        if theirs.dims == (name,):
            # Equal dates are grouped by the periods that either knows, whichever comes first.
            knows_more = ours is not theirs and theirs.labelled.periods and not ours.labelled.periods
            self.coords[name] = theirs if ours.dims != (name,) or knows_more else ours
        elif ours.dims != (name,) and agreement(ours, theirs) is not Agreement.SAME:
            if sorted(ours.dims) == sorted(theirs.dims) and math.prod(ours.source.info.shape) > 1:
                raise _differing(ours, theirs)
            # Single labels may differ, as the heights of a wind and a temperature do.
            self._disputed.add(name)
            del self.coords[name]


def _from_the_last(value: Value, frame: Dims) -> Value:
    """As NumPy lines axes up. A reduction of an array that has no names keeps its `dim_0` and so on."""
    dims = value.node.dims
    names = dict(zip(reversed(dims), reversed(frame), strict=False))
    if set(frame) <= set(dims) or (set(dims) - set(names)) & set(frame):
        return value
    return replace(value.renamed(names), coords={})


def _shape(sizes: Mapping[str, int]) -> str:
    return f"({', '.join(f'{dim!s}: {length}' for dim, length in sizes.items())})"


def _projection(coords: Mapping[str, Coord]) -> Coord | None:
    return next((coord for coord in coords.values() if coord.is_projection), None)


def _has_map(coords: Mapping[str, Coord]) -> bool:
    return any(coord.dims and is_map_axis(name, coord.attrs) for name, coord in coords.items())


def _grid_dims(coords: Mapping[str, Coord], sizes: Mapping[str, int]) -> set[str]:
    """By the coordinates' usual names alone, so that a map may be renamed to pair all cells on purpose."""
    placing = (coord for name, coord in coords.items() if name.lower() in USUAL_NAMES)
    return {dim for coord in placing for dim in coord.dims if sizes.get(dim, 1) > 1}


def agreement(ours: Coord, theirs: Coord) -> Agreement:
    if ours is theirs or (ours.is_projection and ours.attrs == theirs.attrs):
        return Agreement.SAME
    if sorted(ours.dims) != sorted(theirs.dims) or ours.is_projection:
        return Agreement.DIFFERENT
    known = _compared.setdefault(ours, WeakKeyDictionary())
    if theirs not in known:
        turned = arrange(theirs.source, tuple(map(theirs.dims.index, ours.dims)))
        known[theirs] = compare_labels(ours.labelled, replace(theirs.labelled, source=turned))
    return known[theirs]


def _differing(ours: Coord, theirs: Coord) -> TreefoldError:
    counts = [math.prod(each.source.info.shape) for each in (ours, theirs)]
    remedy = f"select the same labels of both, or use .sel({ours.name}=...) or .interp({ours.name}=...)."
    if is_map_axis(ours.name, ours.attrs):
        remedy = "select the same labels of both, or put one on the other's grid, as in a.regrid(b)."
    return invalid(
        f"The labels of {brief(ours.name)} differ: {counts[0]:,} run {extent(ours.labelled)} on one side, "
        f"and {counts[1]:,} run {extent(theirs.labelled)} on the other. Nothing is intersected or "
        f"interpolated unasked: {remedy}"
    )
