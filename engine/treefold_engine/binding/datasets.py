"""A source whose variables and coordinates are an expression's names, cut by the job's selection."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from treefold_engine.arrays.views import Positions
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.catalog import Contents
from treefold_engine.binding.expressions import Namespace
from treefold_engine.binding.job_selection import JobSelection, dims_of
from treefold_engine.binding.joint import REGRID_ONE
from treefold_engine.binding.selection import by_position, selected_twice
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
from treefold_engine.labels.agreement import Agreement, compare_labels
from treefold_engine.labels.by_label import by_label
from treefold_engine.labels.cut_short import RangeCheck
from treefold_engine.labels.horizontal import is_latitude, is_longitude
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.logical.nodes import Dims

_AREA = re.compile(r"\barea:\s*(\S+)")


class Dataset(Namespace):
    """`earlier` are the job's source and the inputs before this. The first with a dimension leads."""

    def __init__(
        self,
        name: str | None,
        contents: Contents,
        selection: JobSelection,
        arrays: Arrays,
        earlier: Sequence[Dataset],
        beside: str | None = None,
    ) -> None:
        """`beside` is its field, if it holds a step's weights, mask or labels."""
        self._name, self.contents, self._selection = name, contents, selection
        self._arrays, self._earlier, self._beside = arrays, earlier, beside
        self._values: dict[str, Value | None] = {}
        self._coords: dict[tuple[str, str], Coord] = {}
        self._agreements: dict[str, Agreement | None] = {}
        self.labelled_keys: set[str] = set()
        """Those of the job's `sel` that it has labels for."""
        self._by_label: dict[str, tuple[int, Positions]] = {}
        for key, labels in selection.sel.items():
            field, coordinate = f"sel.{key}", self._coordinate(key)
            if coordinate is None or not coordinate.shape or (beside and coordinate.shape == (1,)):
                continue
            if len(coordinate.shape) > 1 or coordinate.dims is None:
                raise invalid(f"{brief(key)} does not lie along one dimension. Use 'isel' or 'where'.", field)
            (dim,) = coordinate.dims
            if dim in self._by_label or dim in selection.isel:
                raise selected_twice(dim, field)
            theirs = self._leading_labels(key) if self._agreement(dim) is Agreement.SAME else None
            if theirs and theirs.periods and not coordinate.periods:  # The same dates, without their bounds.
                coordinate = theirs
            if self._agreement(dim) is not Agreement.REVERSED:
                self._by_label[dim] = coordinate.shape[0], by_label(labels, coordinate, field)
            self.labelled_keys.add(key)

    def _coordinate(self, name: str) -> LabelledArray | None:
        """An array without a name answers to `x`, but is not the labels of a dimension `x`."""
        found = self.contents.find(name)
        return None if found and found is self.contents.only and not found.name else found

    def _labels(self, dim: str) -> LabelledArray | None:
        found = self._coordinate(str(dim))
        return found if found and found.dims == (dim,) else None

    def _leading_labels(self, dim: str) -> LabelledArray | None:
        return next(filter(None, (each._labels(dim) for each in self._earlier)), None)

    def _agreement(self, dim: str) -> Agreement | None:
        """With the leader's labels before selection, if both have some."""
        if dim not in self._agreements:
            theirs = self._leading_labels(dim)
            ours = theirs and self._labels(dim)
            self._agreements[dim] = compare_labels(ours, theirs) if ours and theirs else None
        return self._agreements[dim]

    def find(self, name: str) -> Value | None:
        if name not in self._values:
            array = self.contents.find(name)
            is_only = array is not None and array is self.contents.only
            self._values[name] = self._only if is_only else self.value_of(array, name) if array else None
        return self._values[name]

    def unknown(self, name: str) -> str:
        return f"{brief(self._name)} has no variable {brief(name)}. {suggest(name, self.contents.names())}"

    def whole(self) -> Value:
        if self.contents.only is not None:
            return self._only
        names = self.contents.data_names()
        found = self.find(names[0]) if len(names) == 1 else None
        if found is None:
            example = f", as in {self._name}.{names[0]}" if names else ""
            raise invalid(f"{brief(self._name)} is a dataset. Name one of its variables{example}")
        return found

    def coordinates(self) -> Mapping[str, Coord]:
        """Those of all its variables. A file that only describes a grid has none but its coordinates."""
        coords: dict[str, Coord] = {}
        names = self.contents.data_names() if self.contents.only is None else []
        for name in names or self.contents.names():
            with suppress(TreefoldError):
                found = self.find(name)
                coords = {**found.coords, **coords} if found else coords
                if found and found.origin and name not in coords and len(found.node.dims) <= 2:
                    itself = Coord.of(name, dims_of(found.origin), found.origin)
                    itself = itself.selected(self._wanted(itself.dims, found.origin.shape, name))
                    coords |= {name: itself} if is_latitude(itself) or is_longitude(itself) else {}
        return coords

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
        for name in self.contents.data_names():
            with suppress(TreefoldError):
                array = self.contents.find(name)
                sizes |= zip(dims_of(array), array.shape, strict=True) if array else ()
        return sizes

    @cached_property
    def _only(self) -> Value:
        assert self.contents.only is not None
        return self.value_of(self.contents.only, None)

    def value_of(self, array: LabelledArray, name: str | None, along: Dims | None = None) -> Value:
        """`along` places it, whatever its own dimensions are called."""
        dims = along or dims_of(array)
        cut_as = along or self._selection.dims_to_cut(array, bool(self._beside))
        title = ".".join(filter(None, (self._name, name))) or array.name or self._beside or "source"
        found = self._wanted(cut_as, array.shape, title)
        wanted = {dim: found[other] for dim, other in zip(dims, cut_as, strict=True) if other in found}
        source = cut(array.source, dims, wanted)
        node = self._arrays.read(source, remaining(dims, wanted), title)
        group = (name or "").rpartition("/")[0]
        coords = {} if along else dict(self._coords_of(array, group, wanted)) | projection_of(array)
        is_coordinate = dims in ((), (name,)) or any(name == known for known, _ in self._coords)
        periods = periods_of(Coord.of(title, dims, array).selected(wanted), self._arrays)
        value = Value(node, coords, array.attrs, name or array.name or self._name, is_coordinate, array)
        return replace(value, periods=periods, is_unnamed=array.dims is None and not along)

    def _wanted(self, dims: Dims, shape: tuple[int, ...], title: str) -> dict[str, Positions]:
        wanted: dict[str, Positions] = {}
        for dim, length in zip(dims, shape, strict=True):
            positions = self._positions(dim, length, title)
            if positions is None:
                continue
            agreement = None if dim in self._by_label else self._agreement(dim)
            if agreement is Agreement.DIFFERENT and self._beside and length > 1:
                raise invalid(f"The labels of {brief(dim)} differ from the source's. " + REGRID_ONE)
            wanted[dim] = _mirrored(positions, length) if agreement is Agreement.REVERSED else positions
        return wanted

    def _positions(self, dim: str, length: int, title: str) -> Positions | None:
        """An axis of length 1 that follows the leader is broadcast, so it is only ever dropped."""
        if (given := self._selection.isel.get(dim)) is not None:
            if length == 1 and self._earlier:
                return 0 if isinstance(given, int) else None
            whole = next((each.sizes[dim] for each in self._earlier if dim in each.sizes), length)
            if self._beside and whole not in (length, 1):
                raise invalid(
                    f"{brief(title)} has length {length} along {brief(dim)}, and the source {whole}. "
                    "Give it whole, since the job's selection cuts it too."
                )
            return by_position(given, dim, length, f"isel.{dim}")
        found = next(filter(None, (each._by_label.get(dim) for each in (self, *self._earlier))), None)
        if found is None and dim in self._selection.sel and length != 1:
            raise invalid(
                f"The dimension {brief(dim)} of {brief(title)} has no coordinate to select by. Use 'isel'",
                f"sel.{dim}",
            )
        if found is None or found[0] == length:
            return found[1] if found else None
        if length != 1:
            raise invalid(
                f"{brief(title)} has no labels along {brief(dim)} to select by, and not the source's length"
            )
        return 0 if isinstance(found[1], int) else None

    def _coords_of(
        self, array: LabelledArray, group: str, wanted: dict[str, Positions]
    ) -> Iterator[tuple[str, Coord]]:
        own, measure = dims_of(array), _AREA.search(str(array.attrs.get("cell_measures")))
        for name in array.coordinate_names:
            key = name, group
            try:
                if key not in self._coords:
                    found = array.sibling(name)
                    dims = tuple(own[list(map(str, own)).index(dim)] for dim in found.dims or ())
                    kept = wanted.get(dims[0]) if len(dims) == 1 else None
                    check = None if kept is None else RangeCheck(found, kept, self._selection.given)
                    self._coords[key] = replace(
                        Coord.of(name, dims, found).selected(wanted), check_range=check
                    )
            except TreefoldError as error:  # The numbers are still worth having.
                self._arrays.warnings.append(f"The result lacks the coordinate {brief(name)}. {error}")
                continue
            if measure and not self._coords[key].measure:
                self._coords[key] = replace(self._coords[key], measure=measure[1])
            yield name, self._coords[key]


def _mirrored(positions: Positions, length: int) -> Positions:
    """The same labels, on an axis that runs the other way."""
    if isinstance(positions, range):
        return range(length - 1 - positions.start, length - 1 - positions.stop, -positions.step)
    return length - 1 - positions
