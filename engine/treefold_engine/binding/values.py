"""An array of the logical plan with its labels: what an expression stands for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import Positions, arrange, select
from treefold_engine.binding.arrays import Arrays
from treefold_engine.dtypes import I32, Array
from treefold_engine.errors import TreefoldError, brief
from treefold_engine.labels.cf_attributes import grid_mappings
from treefold_engine.labels.cut_short import RangeCheck
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.labels.variable import GivenVariable
from treefold_engine.logical.nodes import Along, Dims, Index, Node, iota
from treefold_engine.logical.takes import position_key, take
from treefold_engine.metadata.model import Coordinate, descriptive, storable


@dataclass(frozen=True, eq=False)
class Coord:
    """Labels along some dimensions. They are read only if something needs them."""

    name: str
    dims: Dims
    source: Source
    attrs: Mapping[str, Any]
    origin: LabelledArray | None = None
    """As the file has it."""
    is_projection: bool = False
    bounds: Callable[[], Array | None] = lambda: None
    """The two ends of each label's cell, if they are known."""
    check_range: RangeCheck | None = None
    places: tuple[Positions, ...] = ()
    """What it has of each axis of its origin."""
    measure: str | None = None
    """The variable beside it that holds the areas of its grid's cells."""

    @classmethod
    def of(cls, name: str, dims: Dims, array: LabelledArray) -> Coord:
        attrs, places = descriptive(array.attrs), tuple(map(range, array.shape))
        return cls(name, dims, array.source, attrs, array, bounds=lambda: array.bounds, places=places)

    @property
    def stored_dims(self) -> Dims:
        """Its dimensions as its file names them."""
        sides = zip((self.origin and self.origin.dims) or (), self.places, strict=False)
        return tuple(dim for dim, places in sides if not isinstance(places, int))

    def beside(self, name: object, *others: Coord) -> Source | None:
        """Another variable of its file, cut as it and these others are."""
        found = self.origin.find(name) if self.origin and isinstance(name, str) else None
        if found is None or found.dims is None:
            return None
        cuts = (
            zip(each.origin.dims or (), each.places, strict=False) for each in (self, *others) if each.origin
        )
        return cut(found.source, found.dims, dict(chain(*cuts)))

    @cached_property
    def labelled(self) -> LabelledArray:
        variable = GivenVariable(brief(self.name), self.name, self.source, list(self.dims), dict(self.attrs))
        return LabelledArray(
            variable, self.source, self.attrs, given_bounds=self.bounds, check_range=self.check_range
        )

    def selected(self, wanted: Mapping[str, Positions]) -> Coord:
        if not wanted.keys() & set(self.dims):
            return self

        def bounds() -> Array | None:
            whole = self.bounds()
            return None if whole is None else whole[np.asarray(wanted[self.dims[0]], int)]

        source = cut(self.source, self.dims, wanted)
        dims = iter(self.dims)
        places = tuple(
            at if isinstance(at, int) else _among(at, wanted.get(next(dims))) for at in self.places
        )
        return replace(self, dims=remaining(self.dims, wanted), source=source, bounds=bounds, places=places)

    def placed(self, frame: Dims) -> Coordinate:
        axes = sorted(map(frame.index, self.dims))
        source = arrange(self.source, tuple(self.dims.index(frame[axis]) for axis in axes))
        return Coordinate(source, tuple(axes), self.attrs)


class Stray(NamedTuple):
    """A lookup with a key that is no label. It is refused unless a selection leaves that key out."""

    node: Node
    """Working it out raises the error."""
    placed: Callable[[TreefoldError], TreefoldError] | None = None


@dataclass(frozen=True, eq=False)
class Value:
    node: Node
    coords: Mapping[str, Coord] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    is_labels: bool = False
    """It comes from coordinates alone, so it is worked out before the job runs."""
    origin: LabelledArray | None = None
    strays: tuple[Stray, ...] = ()
    periods: Value | None = None
    """Of dates at the end of their bounds: dates within those, to group and select by."""
    is_unnamed: bool = False
    """Nobody has named its axes, so it broadcasts as in NumPy."""

    def selected(self, wanted: Mapping[str, Positions]) -> Value:
        """A single position drops its dimension."""
        taken = self.taken({dim: _index(dim, positions) for dim, positions in wanted.items()})
        return replace(taken, coords={name: each.selected(wanted) for name, each in self.coords.items()})

    def taken(self, index: Mapping[str, Index]) -> Value:
        """With the same coordinates."""
        strays = tuple(each._replace(node=take(each.node, index)) for each in self.strays)
        periods = self.periods and self.periods.taken(index)
        node = take(self.node, index)
        is_unnamed = self.is_unnamed and node.dims == self.node.dims
        return replace(self, node=node, strays=strays, periods=periods, is_unnamed=is_unnamed)

    def renamed(self, names: Mapping[str, str]) -> Value:
        """Its dimensions alone."""
        sizes = self.node.sizes
        return self.taken({dim: Along.of(names[dim], range(sizes[dim])) for dim in sizes if dim in names})

    @property
    def by_period(self) -> Value:
        if self.periods is None:
            return self
        return replace(self, node=self.periods.node, attrs=self.periods.attrs, periods=None)

    def refuse_strays(self, arrays: Arrays) -> None:
        for node, placed in self.strays:
            try:
                arrays.settled(node)
            except TreefoldError as error:
                raise (placed(error) if placed else error) from None

    def coordinate(self, name: str, arrays: Arrays) -> Value:
        return value_of(self.coords[name], self.coords, arrays)


def value_of(coord: Coord, beside: Mapping[str, Coord], arrays: Arrays) -> Value:
    coords = {name: each for name, each in beside.items() if set(each.dims) <= set(coord.dims)}
    node = arrays.read(coord.source, coord.dims, coord.name)
    return Value(node, coords, coord.attrs, coord.name, True, coord.origin, periods=periods_of(coord, arrays))


def periods_of(coord: Coord, arrays: Arrays) -> Value | None:
    found = coord.labelled.periods
    return Value(arrays.read(found.source, coord.dims, coord.name), attrs=found.attrs) if found else None


def strays_of(values: Iterable[Value]) -> tuple[Stray, ...]:
    return tuple(dict.fromkeys(stray for value in values for stray in value.strays))


def positions_along(dim: str, length: int) -> Value:
    """What stands for the labels of a dimension that has none."""
    return Value(iota(dim, length), name=dim, is_labels=True)


def _among(places: range | Array, wanted: Positions | None) -> Positions:
    if wanted is None or isinstance(wanted, int):
        return places if wanted is None else int(places[wanted])
    if isinstance(wanted, range):
        return (
            places[wanted.start : wanted.stop if wanted.stop >= 0 else None : wanted.step]
            if wanted
            else range(0)
        )
    return np.asarray(places.start + wanted * places.step if isinstance(places, range) else places[wanted])


def _index(dim: str, positions: Positions) -> Index:
    if isinstance(positions, range):
        return Along.of(dim, positions)
    return position_key(() if isinstance(positions, int) else (dim,), positions)


def cut(source: Source, dims: Dims, wanted: Mapping[str, Positions]) -> Source:
    return select(
        source, tuple(wanted.get(dim, range(n)) for dim, n in zip(dims, source.info.shape, strict=True))
    )


def remaining(dims: Dims, wanted: Mapping[str, Positions]) -> Dims:
    return tuple(dim for dim in dims if not isinstance(wanted.get(dim), int))


def projection_of(array: LabelledArray) -> dict[str, Coord]:
    """The variable that CF's `grid_mapping` names. Its meaning is all in its attributes."""
    mappings = grid_mappings(array.attrs)
    # Of several, that of the array's own axes.
    name = min(mappings, key=lambda each: not set(mappings[each]) <= set(array.dims or ()), default=None)
    try:
        found = array.variable.find(name) if name else None
    except TreefoldError:
        return {}
    if name is None or found is None:
        return {}
    return {name: Coord(name, (), array_source(np.zeros((), I32)), storable(found.attrs), is_projection=True)}
