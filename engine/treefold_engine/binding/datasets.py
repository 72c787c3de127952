"""A source whose variables and coordinates are an expression's names, cut by the job's selection."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from treefold_engine.arrays.views import Positions
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.catalog import Contents
from treefold_engine.binding.expressions import Namespace
from treefold_engine.binding.selection import by_position
from treefold_engine.binding.values import (
    Coord,
    Value,
    cut,
    periods_of,
    positions_along,
    projection_of,
    remaining,
)
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.job.model import Reducing
from treefold_engine.labels.by_label import by_label
from treefold_engine.labels.cut_short import RangeCheck
from treefold_engine.labels.dimensions import placeholders
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.logical.nodes import Dims


class Dataset(Namespace):
    """`leader` is the job's source, whose selection serves for a dimension that has no labels here."""

    def __init__(
        self, name: str | None, members: Contents, job: Reducing, arrays: Arrays, leader: Dataset | None
    ) -> None:
        self._name, self.members, self._job, self._arrays, self._leader = name, members, job, arrays, leader
        self._values: dict[str, Value | None] = {}
        self._coords: dict[tuple[str, str], Coord] = {}
        self.labelled_keys: set[str] = set()
        """Those of the job's `sel` that it has labels for."""
        self._by_label: dict[str, tuple[int, Positions]] = {}
        for key, labels in (job.sel or {}).items():
            field, coordinate = f"sel.{key}", members.find(key)
            if coordinate is None or not coordinate.shape:
                continue
            if len(coordinate.shape) > 1 or coordinate.dims is None:
                raise invalid(f"{brief(key)} does not lie along one dimension. Use 'isel' or 'where'.", field)
            (dim,) = coordinate.dims
            if dim in self._by_label or dim in (job.isel or {}):
                raise invalid(f"{brief(dim)} is selected twice. Select each dimension once.", field)
            self._by_label[dim] = coordinate.shape[0], by_label(labels, coordinate, field)
            self.labelled_keys.add(key)

    def find(self, name: str) -> Value | None:
        if name not in self._values:
            array = self.members.find(name)
            is_only = array is not None and array is self.members.only
            self._values[name] = self._only if is_only else self.value_of(array, name) if array else None
        return self._values[name]

    def unknown(self, name: str) -> str:
        return f"{brief(self._name)} has no variable {brief(name)}. {suggest(name, self.members.names())}"

    def whole(self) -> Value:
        if self.members.only is not None:
            return self._only
        names = self.members.data_names()
        found = self.find(names[0]) if len(names) == 1 else None
        if found is None:
            example = f", as in {self._name}.{names[0]}" if names else ""
            raise invalid(f"{brief(self._name)} is a dataset. Name one of its variables{example}")
        return found

    def dimension(self, name: str) -> Value | None:
        """The positions along one that has no labels, after selection."""
        length = self.sizes.get(name)
        if length is None:
            return None
        selected = self._wanted((name,), (length,), name).get(name, range(length))
        return None if isinstance(selected, int) else positions_along(name, len(selected))

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Before selection."""
        sizes: dict[str, int] = {}
        for name in self.members.data_names():
            with suppress(TreefoldError):
                array = self.members.find(name)
                sizes |= zip(_dims(array), array.shape, strict=True) if array else ()
        return sizes

    @cached_property
    def _only(self) -> Value:
        assert self.members.only is not None
        return self.value_of(self.members.only, None)

    def value_of(self, array: LabelledArray, name: str | None, dims: Dims | None = None) -> Value:
        dims = _dims(array) if dims is None else dims
        title = ".".join(filter(None, (self._name, name))) or array.name or "source"
        if len(set(dims)) < len(dims):
            raise invalid(f"{brief(title)} has two dimensions of one name, so it cannot be in an expression")
        wanted = self._wanted(dims, array.shape, title)
        node = self._arrays.read(cut(array.source, dims, wanted), remaining(dims, wanted), title)
        coords = dict(self._coords_of(array, (name or "").rpartition("/")[0], wanted)) | projection_of(array)
        is_coordinate = dims in ((), (name,)) or any(name == known for known, _ in self._coords)
        periods = periods_of(Coord.of(title, dims, array).selected(wanted), self._arrays)
        name = name or array.name or self._name
        return Value(node, coords, array.attrs, name, is_coordinate, array, periods=periods)

    def _range_check(self, labels: LabelledArray, wanted: dict[str, Positions]) -> RangeCheck | None:
        if len(labels.shape) != 1 or (kept := wanted.get(_dims(labels)[0])) is None:
            return None
        selections = {"isel": self._job.isel, "sel": self._job.sel}
        return RangeCheck(labels, kept, {field: given for field, given in selections.items() if given})

    def _wanted(self, dims: Dims, shape: tuple[int, ...], title: str) -> dict[str, Positions]:
        wanted: dict[str, Positions] = {}
        by_labels = (self._leader._by_label if self._leader else {}) | self._by_label
        for dim, length in zip(dims, shape, strict=True):
            full, positions = by_labels.get(dim, (length, None))
            if dim in (self._job.isel or {}):
                assert self._job.isel is not None
                is_broadcast = length == 1 and self._leader is not None
                if is_broadcast:
                    wanted[dim] = 0
                else:
                    wanted[dim] = by_position(self._job.isel[dim], dim, length, f"isel.{dim}")
            elif positions is not None and length == full:
                wanted[dim] = positions
            elif positions is not None and length != 1:
                raise invalid(
                    f"{brief(title)} has no labels along {brief(dim)} to select by, "
                    "and not the source's length"
                )
            elif dim in (self._job.sel or {}) and positions is None:
                raise invalid(
                    f"The dimension {brief(dim)} of {brief(title)} has no coordinate to select by. Use 'isel'"
                )
        return wanted

    def _coords_of(
        self, array: LabelledArray, group: str, wanted: dict[str, Positions]
    ) -> Iterator[tuple[str, Coord]]:
        for name in array.coordinate_names:
            key = name, group
            try:
                if key not in self._coords:
                    found = array.sibling(name)
                    coord = Coord.of(name, found.dims or (), found).selected(wanted)
                    self._coords[key] = replace(coord, check_range=self._range_check(found, wanted))
            except TreefoldError as error:  # The numbers are still worth having.
                self._arrays.warnings.append(f"The result lacks the coordinate {brief(name)}. {error}")
                continue
            yield name, self._coords[key]


def _dims(array: LabelledArray) -> Dims:
    return array.dims or placeholders(len(array.shape))
