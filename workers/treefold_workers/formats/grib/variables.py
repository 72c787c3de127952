"""Sorting a file's fields into variables, which share their dimensions and each have a name of their own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from treefold_engine.dtypes import Array
from treefold_workers.formats.grib.grids import Grid
from treefold_workers.formats.grib.headers import Field, Labels, Quantity

_FALLING = ("isobaricInhPa", "isobaricInPa")
_QUALIFIERS = ("level_type", "step_type", "code", "statistic")

Users: TypeAlias = dict[Hashable, list["GribVariable"]]
"""The variables that have each form of something."""


@dataclass(eq=False)
class GribVariable:
    quantity: Quantity
    grid: Grid
    fields: list[Field]
    name: str = ""
    axes: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """The labels of each of `Labels`' fields that it has. A single one makes no dimension."""
    names: dict[str, str] = field(default_factory=dict)
    """What the file calls each of its dimensions and coordinates."""

    def usual_name(self, axis: str) -> str:
        return self.quantity.level_type if axis == "level" else axis

    @property
    def long_names(self) -> list[str]:
        """What it would be called beside namesakes on other types of level or of step."""
        name, level, step, *_ = self.quantity
        return [f"{name}_{level}", f"{name}_{step}", f"{name}_{level}_{step}"]

    @property
    def dims(self) -> list[str]:
        """Those before the grid's."""
        return [axis for axis, labels in self.axes.items() if len(labels) > 1]

    def coordinates(self) -> dict[str, tuple[tuple[str, ...], Array]]:
        found = {
            axis: ((axis,), np.array(labels)) if len(labels) > 1 else ((), np.array(labels[0]))
            for axis, labels in self.axes.items()
        }
        (time_dims, time), (step_dims, step) = found["time"], found["step"]
        valid = np.asarray(np.add.outer(time, np.rint(step * 3600)))
        return {**found, **self.grid.coordinates, "valid_time": (time_dims + step_dims, valid)}


def sort_fields(fields: Iterable[Field], grid_of: Callable[[Field], Grid]) -> dict[str, GribVariable]:
    grids: dict[str, Grid] = {}
    found: dict[Hashable, GribVariable] = {}
    for each in fields:
        quantity = each.quantity
        grid = grids.get(quantity.grid) or grids.setdefault(quantity.grid, grid_of(each))
        key = quantity[:-1], grid.digest, each.labels.count(None)
        if key not in found:
            found[key] = GribVariable(quantity, grid, [])
        found[key].fields.append(each)
    variables = sorted(found.values(), key=lambda each: each.quantity[:-1])
    for namesakes in _grouped(variables, lambda each: each.quantity.name).values():
        _name(namesakes, _QUALIFIERS, namesakes[0].quantity.name)
    for axis in Labels._fields:
        for sharing in _grouped(variables, lambda each, axis=axis: each.usual_name(axis)).values():  # type: ignore[misc]
            _label(sharing, axis)
    _name_coordinates(variables)
    return {each.name: each for each in variables}


def _grouped(variables: Iterable[GribVariable], key: Callable[[GribVariable], Hashable]) -> Users:
    groups = defaultdict(list)
    for each in variables:
        groups[key(each)].append(each)
    return groups


def _name(namesakes: list[GribVariable], qualifiers: Sequence[str], name: str) -> None:
    """Each gets after its name what tells it from the others, or else a number."""
    if not qualifiers:
        for number, each in enumerate(namesakes, 1):
            each.name = f"{name}_{number}" if len(namesakes) > 1 else name
        return
    groups = _grouped(namesakes, lambda each: getattr(each.quantity, qualifiers[0]))
    for value, group in groups.items():
        _name(group, qualifiers[1:], f"{name}_{value}" if len(groups) > 1 and value else name)


def _label(variables: list[GribVariable], axis: str) -> None:
    """If any variable has several labels, all have the same, and lack fields at those that are not theirs."""
    at = Labels._fields.index(axis)
    own = {each: {field.labels[at] for field in each.fields} - {None} for each in variables}
    varied = set().union(*(labels for labels in own.values() if len(labels) > 1))

    def stands_apart(variable: GribVariable) -> bool:
        """As a wind at 10 m does, or ERA5's analyses beside its forecasts of rain."""
        is_analysis = axis == "step" and own[variable] == {0} and 0 not in varied
        is_height = variable.usual_name(axis) == "heightAboveGround" and len(own[variable]) == 1
        return not varied or is_analysis or is_height

    shared = set().union(*(labels for each, labels in own.items() if not stands_apart(each)))
    in_order = tuple(sorted(shared, reverse=variables[0].usual_name(axis) in _FALLING))  # type: ignore[type-var]
    for each, labels in own.items():
        if labels:
            each.axes[axis] = tuple(labels) if stands_apart(each) else in_order


def _name_coordinates(variables: list[GribVariable]) -> None:
    """Where variables differ in one, the largest form keeps the name. Others end in their first user's."""
    forms: dict[tuple[str, str], Users] = defaultdict(lambda: defaultdict(list))
    for each in variables:
        own = {axis: (len(labels) > 1, labels) for axis, labels in each.axes.items()}
        valid = (len(each.axes["time"]) > 1) + (len(each.axes["step"]) > 1)
        times = (
            (each.axes["time"], each.axes["step"]) if valid else each.coordinates()["valid_time"][1].item()
        )
        points = int(np.prod(each.grid.scanning.shape))
        grid = dict.fromkeys((*each.grid.dims, *each.grid.coordinates), (points, each.grid.digest))
        for key, form in (own | grid | {"valid_time": (valid, times)}).items():
            forms[key, each.usual_name(key)][form].append(each)
    taken = {each.name for each in variables}
    for (key, name), users in forms.items():
        sizes = [form[0] for form in users]  # type: ignore[index]
        largest = sizes.index(max(sizes)) if (max(sizes) or len(sizes) == 1) and name not in taken else None
        taken.add(name)
        for number, group in enumerate(users.values()):
            for each in group:
                each.names[key] = name if number == largest else f"{name}_{group[0].name}"
