"""The dimensions along which a source's files lie, and each variable put together in them.

A variable's parts come as a map from the numbers of the files that have it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeAlias

import numpy as np

from treefold_engine.arrays.source import Source
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.labels.cf_attributes import grid_mappings
from treefold_engine.labels.dates import Times, has_time_units
from treefold_engine.labels.labelled import in_one_unit
from treefold_engine.labels.variable import GivenVariable, Variable
from treefold_workers.sources.fitting import (
    check_coordinates,
    check_units,
    first_differing,
    in_each,
    same_in_all,
)
from treefold_workers.sources.joined_variable import JoinedVariable, Picks
from treefold_workers.sources.joining import Joining, Parts, dims_of
from treefold_workers.sources.mosaics import Mosaic
from treefold_workers.sources.patterns import NamedDimension
from treefold_workers.sources.stacked import Layer

_Named: TypeAlias = Sequence[NamedDimension]


class Frame:
    """First come the dimensions that a pattern names, then the one that files are joined along."""

    def __init__(self, guides: Sequence[Variable], named: _Named, joining: Joining | None) -> None:
        """`guides` has a variable of each file, by which its coordinates are found."""
        self._guides, self._joining = guides, joining
        self._named = {each.name: each for each in named}
        self._found: dict[tuple[str, str], Variable | None] = {}
        self.joined_dim = joining.dim if joining else None
        self.new_dims = [*self._named, *([joining.dim] if joining and joining.is_new else [])]

    def data(self, parts: Parts, group: str = "") -> Variable:
        """`group` is the one in which its coordinates are looked for."""
        whole = self._assembled(parts, list(self._named.values()), self._is_along(parts))
        first = _first(parts)
        guides = {**dict(enumerate(self._guides)), **parts}
        for name in first.coordinate_names():
            if first.sibling(name).shape:  # Files of other variables must agree too.
                self._beside(guides, group, name)
        return _Member(whole, parts, self.new_dims, lambda name: self._beside(guides, group, name))

    def given(self, name: str) -> Variable | None:
        """The labels of a new dimension."""
        return self._beside(dict(enumerate(self._guides)), "", name) if name in self.new_dims else None

    def describing(self, parts: Parts, group: str = "") -> Variable:
        """A coordinate, bounds or the like. Files of different variables each have a copy."""
        first = _first(parts)
        key = group, str(first.name)
        if (known := self._found.get(key)) is None:
            known = self._found[key] = self._shared(parts)
        return known

    def _beside(self, guides: Parts, group: str, name: str) -> Variable | None:
        if (group, name) not in self._found:
            self._found[group, name] = self._in_all_files(guides, name)
        return self._found[group, name]

    def _in_all_files(self, guides: Parts, name: str) -> Variable | None:
        if name in self._named:
            return self._named[name].labels
        if self._joining and self._joining.is_new and name == self._joining.dim:
            return self._joining.labels(guides)
        found = zip(guides, in_each(list(guides.values()), name), strict=True)
        parts = {file: part for file, part in found if part}
        if not parts:
            return None
        first, guide = _first(parts), guides[next(iter(parts))]
        if first.dims is None or (not first.shape and name in grid_mappings(guide.attrs)):
            return first
        is_coordinate = name in guide.coordinate_names()
        if not is_coordinate and self._is_data(parts):
            check_units(list(parts.values()))
            return self._assembled(parts, list(self._named.values()), self._is_along(parts))
        if first.shape and is_coordinate and self.joined_dim not in first.dims:
            check_coordinates([guides[file] for file in parts], self.joined_dim, [name])
            return first
        return self._shared(parts)

    def _shared(self, parts: Parts) -> Variable:
        """It takes only those of the new dimensions along which it changes."""
        first, named, joining = _first(parts), list(self._named.values()), self._joining
        if joining and not joining.is_new and joining.dim in (first.dims or ()):
            series = list(_grouped(parts, lambda file: _place(named, file)))
            may_differ = len(series) > 1 and not joining.is_own(first)
            if may_differ and _differ([joining.of(each, are_labels=True) for each in series]):
                return self._assembled(parts, named, is_along=True, are_labels=True)
            return joining.of(parts, are_labels=True)
        if not first.shape and {"grid_mapping_name", "crs_wkt"} & first.attrs.keys():
            return first  # Its value means nothing.
        is_stacked = bool(joining and joining.is_new and self._is_along(parts))
        if not _differ(list(parts.values())):
            return first
        choices: list[tuple[_Named, bool]] = [([each], False) for each in named]
        for dims, is_along in (*choices, ([], is_stacked), (named, False), (named, is_stacked)):
            if (dims or is_along) and self._follows(parts, dims, is_along):
                return self._assembled(parts, dims, is_along, are_labels=True)
        return same_in_all(list(parts.values()), self.joined_dim)

    def _is_data(self, parts: Parts) -> bool:
        """Whether each file has values of its own, where a land mask would be the same in all. Two tell."""
        first, *others = parts.values()
        if not first.shape or first.name in self._bounds or has_time_units(first.attrs):
            return False
        if self.joined_dim in dims_of(first) or isinstance(first, Mosaic):
            return True
        return bool(self.new_dims) and (len(parts) < len(self._guides) or _differ([first, *others[:1]]))

    @cached_property
    def _bounds(self) -> set[str]:
        guides = {(guide.name, guide.dims): guide for guide in self._guides}.values()
        labels = (guide.sibling(name) for guide in guides for name in guide.coordinate_names())
        return {str(each.attrs.get("bounds", each.attrs.get("climatology"))) for each in labels}

    def _follows(self, parts: Parts, named: _Named, is_along: bool) -> bool:
        """Whether files at one place along these dimensions agree on it."""
        joining = self._joining if is_along else None
        if joining and joining.is_one_series:
            return True
        groups = _grouped(parts, lambda file: (*_place(named, file), joining and joining.position_of(file)))
        return not any(_differ(list(group.values())) for group in groups)

    def _is_along(self, parts: Parts) -> bool:
        return self._joining is not None and self._joining.takes(parts)

    def _assembled(self, parts: Parts, named: _Named, is_along: bool, are_labels: bool = False) -> Variable:
        if not named:
            if self._joining and is_along:
                return self._joining.of(parts, are_labels)
            return _first(parts) if are_labels else same_in_all(list(parts.values()), self.joined_dim)
        (name, labels, position_of), *inner = named
        if name in dims_of(first := _first(parts)):
            raise invalid(
                f"{first.title} has the dimension {name!r} already. Write * in place of {{{name}}}."
            )
        groups = list(_grouped(parts, position_of.__getitem__))
        layers = [self._assembled(group, inner, is_along, are_labels) for group in groups]
        positions = np.full(labels.shape, -1)
        positions[[position_of[next(iter(group))] for group in groups]] = range(len(groups))
        layers = [Layer(_in_one_unit(layer) if are_labels else layer, name) for layer in layers]
        return JoinedVariable(layers, 0, Picks.of([1] * len(layers), positions), are_labels).checked()


def group_of(name: str | None) -> str:
    return (name or "").strip("/").rpartition("/")[0]


def _first(parts: Parts) -> Variable:
    return next(iter(parts.values()))


def _place(named: _Named, file: int) -> tuple[int, ...]:
    return tuple(each.positions[file] for each in named)


def _grouped(parts: Parts, key: Callable[[int], object]) -> Iterable[Parts]:
    groups: dict[object, dict[int, Variable]] = defaultdict(dict)
    for file, part in parts.items():
        groups[key(file)][file] = part
    return groups.values()


def longest_series(parts: Parts, named: _Named) -> Parts:
    """The most files that have the same labels in their names."""
    return max(_grouped(parts, lambda file: _place(named, file)), key=len)


def _differ(parts: Sequence[Variable]) -> bool:
    first, *others = map(_in_one_unit, parts)
    return bool(others) and first_differing(first, others) is not None


def _in_one_unit(labels: Variable) -> Variable:
    if labels.same_units:
        return labels
    source, attrs = in_one_unit(labels)
    return GivenVariable(labels.title, labels.name, source, list(dims_of(labels)), dict(attrs))


class _Member(Variable):
    """A variable with the coordinates of the whole dataset, which may reach beyond its own files."""

    def __init__(
        self, whole: Variable, parts: Parts, new_dims: list[str], find: Callable[[str], Variable | None]
    ) -> None:
        self._whole, self._parts, self._new_dims, self._find = whole, list(parts.values()), new_dims, find
        self.title, self.name, self.shape, self.dims = whole.title, whole.name, whole.shape, whole.dims
        self.attrs, self.warnings, self.remote = whole.attrs, whole.warnings, whole.remote

    @property
    def source(self) -> Source:
        return self._whole.source

    @property
    def same_units(self) -> bool:
        return self._whole.same_units

    def times(self) -> Times | None:
        return self._whole.times()

    @property
    def history(self) -> str:
        return self._parts[0].history

    def coordinate_names(self) -> list[str]:
        return list(self._coordinate_names)

    @cached_property
    def _coordinate_names(self) -> list[str]:
        """A scalar such as a forecast's start may differ between files, and then labels none of the whole."""
        own = [name for name in self._parts[0].coordinate_names() if all(in_each(self._parts, name))]
        names = []
        for name in dict.fromkeys([*self._new_dims, *own]):
            with suppress(TreefoldError):
                if (found := self._find(name)) and set(found.dims or ()) <= set(dims_of(self)):
                    names.append(name)
        return names

    def sibling_names(self) -> list[str]:
        return self._parts[0].sibling_names()

    def find(self, name: str) -> Variable | None:
        return self._find(name)
