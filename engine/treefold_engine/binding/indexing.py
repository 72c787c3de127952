"""The methods of an expression's values: `sel`, `isel`, `shift`, `diff`, `rename` and a few more."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from treefold_engine.binding.arrays import Arrays, needs_a_reduction
from treefold_engine.binding.cells import still_bounding
from treefold_engine.binding.joint import Joint
from treefold_engine.binding.selection import by_position, labelled_dim
from treefold_engine.binding.values import Coord, Stray, Value, strays_of
from treefold_engine.dtypes import I64, Array
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.job.selection import ByLabel, ByPosition
from treefold_engine.labels.agreement import extent
from treefold_engine.labels.by_label import by_label, positions_of
from treefold_engine.labels.comparing import LabelValues
from treefold_engine.labels.dates import as_dates, iso_text
from treefold_engine.logical.maps import spread
from treefold_engine.logical.nodes import applied
from treefold_engine.logical.takes import shift as shifted
from treefold_engine.metadata.model import descriptive

_LABELS: TypeAdapter[ByLabel] = TypeAdapter(ByLabel)
_POSITIONS: TypeAdapter[ByPosition] = TypeAdapter(ByPosition)


def sel(value: Value, arrays: Arrays, wanted: Mapping[str, Any]) -> Value:
    wanted = dict(wanted)
    own = {*value.node.dims, *value.coords}
    method, tolerance = (None if name in own else wanted.pop(name, None) for name in ("method", "tolerance"))
    if method not in (None, "nearest") or (tolerance is not None and method is None):
        raise invalid("the one method of sel is 'nearest', and only that takes a tolerance")
    keys = {}
    for name, given in wanted.items():
        dim, coordinate = labelled_dim(Joint(value.node.sizes, value.coords), name, name)
        if not isinstance(given, Value):
            if method and not isinstance(given, slice):
                given = {"nearest": given, "tolerance": tolerance}
            found = by_label(_checked(_LABELS, given, "labels"), coordinate, name)
            is_one_date = isinstance(given, str) and not isinstance(found, int) and len(found) == 1
            value = value.selected({dim: int(found[0]) if is_one_date else found})  # type: ignore[index]
        elif method:
            raise invalid("a lookup finds labels exactly. Round the key first")
        else:
            finder = PositionAmong(
                coordinate.variable.labels(), given.attrs, f"{brief(name)}, which runs {extent(coordinate)}"
            )
            finder.check_distinct()
            keys[dim] = _found(given, finder, arrays)
    return _looked_up(value, arrays, keys)


def isel(value: Value, arrays: Arrays, wanted: Mapping[str, Any]) -> Value:
    keys = {}
    for dim, given in wanted.items():
        length = _length(value, dim)
        if not isinstance(given, Value):
            value = value.selected(
                {dim: by_position(_checked(_POSITIONS, given, "whole numbers"), dim, length, dim)}
            )
        elif given.node.dtype.kind not in "iu":
            raise invalid(f"positions are whole numbers, not {given.node.dtype}")
        else:
            keys[dim] = replace(given, node=applied(given.node, _Within(dim, length), I64, -1))
    return _looked_up(value, arrays, keys)


def shift(value: Value, arrays: Arrays, wanted: Mapping[str, Any]) -> Value:
    for dim, steps in wanted.items():
        length = _length(value, dim)
        if not isinstance(steps, int):
            raise invalid(f"a shift is a whole number of positions, as in .shift({dim}=1)")
        value = value.taken({dim: shifted(dim, length, max(-length, min(length, steps)))})
    return value


def rename(value: Value, arrays: Arrays, wanted: Mapping[str, Any]) -> Value:
    for old, new in wanted.items():
        if old not in value.coords:
            _length(value, old)
        if not isinstance(new, str) or not new.isprintable() or not new:
            raise invalid(f"a new name is text, as in .rename({old}='other')")
    names = [wanted.get(name, name) for name in dict.fromkeys((*value.node.dims, *value.coords))]
    if len(set(names)) < len(names):
        raise invalid(f"two dimensions or coordinates would have one name: {', '.join(names)}")
    coords = [
        replace(each, name=wanted.get(name, name), dims=tuple(wanted.get(dim, dim) for dim in each.dims))
        for name, each in value.coords.items()
    ]
    return replace(value.renamed(wanted), coords={each.name: each for each in coords})


def assign_coords(value: Value, arrays: Arrays, wanted: Mapping[str, Any]) -> Value:
    """Other labels for dimensions. The further coordinates along those are dropped, as they may not hold."""
    for dim, labels in wanted.items():
        sizes = {dim: _length(value, dim)}
        if not isinstance(labels, Value) or labels.node.sizes != sizes or needs_a_reduction(labels.node):
            raise invalid(
                f"the labels of {brief(dim)} are an array of {sizes[dim]:,} along it, and no step's"
            )
        labels.refuse_strays(arrays)
        source = arrays.source(arrays.settled(labels.node))
        coords = {name: each for name, each in value.coords.items() if dim not in each.dims}
        attrs = descriptive(labels.attrs)
        bounds = partial(still_bounding, value.coords.get(dim), source, attrs)
        value = replace(value, coords={**coords, dim: Coord(dim, (dim,), source, attrs, bounds=bounds)})
    return value


def transpose(value: Value, dims: Sequence[Any]) -> Value:
    if not all(isinstance(dim, str) for dim in dims) or sorted(dims) != sorted(value.node.dims):
        raise invalid(f"transpose takes each dimension once, as in .transpose{value.node.dims[::-1]}")
    node = spread(value.node, {dim: value.node.sizes[dim] for dim in dims})
    return replace(value, node=node, is_unnamed=value.is_unnamed and node is value.node)


def in_order_of(value: Value, operands: Sequence[Any]) -> Value:
    """With its dimensions as they first appear among the operands."""
    if any(isinstance(each, Value) and each.is_unnamed for each in operands):
        return value
    dims = (dim for each in operands if isinstance(each, Value) for dim in each.node.dims)
    return transpose(value, list(dict.fromkeys(dims)))


def neighbours(value: Value, dim: str, label: str) -> tuple[Value, Value]:
    """All but the first and all but the last along a dimension, both with the "upper" or "lower" labels."""
    positions = range(_length(value, dim))
    upper = value.selected({dim: positions[1:]})
    lower = value.selected({dim: positions[:-1]})
    coords = upper.coords if label == "upper" else lower.coords
    return replace(upper, coords=coords), replace(lower, coords=coords)


def _length(value: Value, dim: str) -> int:
    if dim not in value.node.sizes:
        raise invalid(f"unknown dimension {brief(dim)}. {suggest(dim, value.node.dims)}")
    return value.node.sizes[dim]


def _checked(form: TypeAdapter[Any], given: Any, what: str) -> Any:
    if isinstance(given, slice):
        given = {"start": given.start, "stop": given.stop, "step": given.step}
    try:
        return form.validate_python(given, strict=True)
    except ValidationError:
        raise invalid(
            f"give one of its {what}, a list or a slice(start, stop) of them, or an array"
        ) from None


def _found(key: Value, finder: PositionAmong, arrays: Arrays) -> Value:
    positions = applied(key.node, finder, I64, -1)
    try:
        return replace(key, node=arrays.settled(positions))
    except TreefoldError:
        leniently = applied(key.node, replace(finder, subject=None), I64, -1)
        return replace(key, node=leniently, strays=(*key.strays, Stray(positions)))


def _looked_up(value: Value, arrays: Arrays, keys: Mapping[str, Value]) -> Value:
    """Each key holds positions, and its dimensions and coordinates replace those that it indexes."""
    if not keys:
        return value
    sizes = {dim: length for dim, length in value.node.sizes.items() if dim not in keys}
    joint = Joint(
        sizes, {name: each for name, each in value.coords.items() if not keys.keys() & set(each.dims)}
    )
    keys = {dim: joint.add(key) for dim, key in keys.items()}
    value = value.taken({dim: arrays.settled(key.node) for dim, key in keys.items()})
    is_labels = value.is_labels and all(key.is_labels for key in keys.values())
    return replace(value, coords=joint.coords, is_labels=is_labels, strays=strays_of([value, *keys.values()]))


@dataclass(frozen=True, eq=False)
class PositionAmong:
    labels: LabelValues
    attrs: Mapping[str, Any]
    """The keys'."""
    subject: str | None
    """What the labels are called where a key that is none of them is refused. If None, it gets -1."""

    def __call__(self, keys: Array) -> Array:
        positions = positions_of(self.labels, LabelValues(keys, self.attrs))
        if self.subject and (positions < 0).any():
            stray = as_dates(keys[positions < 0][:1], self.attrs)
            text = str(iso_text(stray)[0]) if stray.dtype.kind in "MO" else stray[0].item()
            raise invalid(
                f"The key {brief(text)} is no label of {self.subject}. Select so that every key is one."
            )
        return positions

    def check_distinct(self) -> None:
        values = self.labels.values
        if len(np.unique(values, equal_nan=False)) < len(values):
            raise invalid(f"{self.subject}, has a label more than once, so a key cannot pick it")


@dataclass(frozen=True)
class _Within:
    dim: str
    length: int

    def __call__(self, positions: Array) -> Array:
        for position in (positions.min(), positions.max()):
            by_position(int(position), self.dim, self.length, "of")
        return np.asarray(positions.astype(I64) % self.length)
