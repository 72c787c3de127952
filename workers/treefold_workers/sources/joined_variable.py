"""One variable across many files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import Positions, select
from treefold_engine.dtypes import Array, DType, kind
from treefold_engine.errors import invalid
from treefold_engine.labels.cf_attributes import grid_mappings
from treefold_engine.labels.dates import Times, has_time_units
from treefold_engine.labels.variable import Variable
from treefold_workers.sources.fitting import (
    first_differing,
    first_in_other_units,
    in_each,
    misfit,
    same_in_all,
    times_of,
)
from treefold_workers.sources.joined import held_together, join


@dataclass(frozen=True, eq=False)
class Picks:
    """What is taken along the joined dimension, where that is not each file whole and in turn."""

    lengths: list[int]
    """Of the files."""
    positions: Array
    """Among those of all files, laid end to end."""

    @cached_property
    def runs(self) -> list[tuple[int, range]]:
        """The same as neighbours in one file: its number, and their positions in it."""
        seams = np.cumsum([0, *self.lengths])
        files = seams.searchsorted(self.positions, "right") - 1
        within = self.positions - seams[files]
        starts = np.flatnonzero(np.append(True, (np.diff(files) != 0) | (abs(np.diff(within)) != 1)))
        ends = np.append(starts[1:], len(files)) - 1
        runs = zip(files[starts].tolist(), within[starts].tolist(), within[ends].tolist(), strict=True)
        return [(file, range(a, b + 1) if a <= b else range(a, b - 1, -1)) for file, a, b in runs]


class JoinedVariable(Variable):
    def __init__(
        self, parts: Sequence[Variable], axis: int, picks: Picks | None = None, are_labels: bool = False
    ) -> None:
        first = parts[0]
        self.parts, self._axis, self._picks, self._are_labels = parts, axis, picks, are_labels
        self.title = f"{first.title} (the first of {len(parts)} files)"
        self.name, self.dims, self.attrs, self.warnings = first.name, first.dims, first.attrs, []
        self.remote = any(part.remote for part in parts)
        self._found: dict[str, Variable] = {}
        for part in parts[1:]:
            if part.dims != first.dims:
                raise misfit(part, first, "dimensions", part.dims, first.dims)
            if len(part.shape) != len(first.shape) or self._across(part) != self._across(first):
                raise misfit(part, first, "shape", part.shape, first.shape)
        for part, labelled in zip(parts, picks.lengths if picks else (), strict=False):
            if part.shape[axis] != labelled:
                raise invalid(f"{part.title} has the shape {part.shape}, but its file has {labelled} labels.")
        length = len(picks.positions) if picks else sum(part.shape[axis] for part in parts)
        self.shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])

    def _across(self, part: Variable) -> tuple[int, ...]:
        return part.shape[: self._axis] + part.shape[self._axis + 1 :]

    @cached_property
    def source(self) -> Source:
        first = self.parts[0]
        if self._are_labels:
            if not self.same_units and not all(has_time_units(part.attrs) for part in self.parts):
                self.times()  # Only times are brought to one unit, so this refuses anything else.
            if held := held_together([part.source for part in self.parts], self._axis):
                return _along(held, self._axis, self._picks.positions) if self._picks else held
        dtypes = {part.source.info.dtype: part for part in reversed(self.parts)}
        dtype = first.source.info.dtype
        for other, part in dtypes.items():
            common = _holding_both(dtype, other, may_round=self._are_labels)
            if common is None:
                raise misfit(part, first, "dtype", other, dtype)
            dtype = common
        return join([part.source for part in self.in_each_file()], self._axis, dtype, self.remote)

    @cached_property
    def same_units(self) -> bool:
        return first_in_other_units(self.parts) is None

    def coordinate_names(self) -> list[str]:
        return list(self._coordinate_names)

    @cached_property
    def _coordinate_names(self) -> list[str]:
        names = self.parts[0].coordinate_names()
        return [name for name in names if self._is_joinable(name)]

    def _is_joinable(self, name: str) -> bool:
        """A scalar such as a forecast's start may differ between files, and then labels none of the whole."""
        siblings = in_each(self.parts, name)
        if any(sibling is None for sibling in siblings):
            return False
        first, *others = filter(None, siblings)
        return bool(first.shape) or first_differing(first, others) is None

    @property
    def history(self) -> str:
        return self.parts[0].history

    def sibling_names(self) -> list[str]:
        return self.parts[0].sibling_names()

    def find(self, name: str) -> Variable | None:
        first = self.parts[0].find(name)
        if first is None or first.dims is None or self.dims is None:
            return first
        if name not in self._found:
            self._found[name] = self._in_all_files(name, first, self.dims[self._axis])
        return self._found[name]

    def _in_all_files(self, name: str, first: Variable, dim: str) -> Variable:
        if first.dims and dim in first.dims:
            siblings = [first, *(part.sibling(name) for part in self.parts[1:])]
            return JoinedVariable(siblings, first.dims.index(dim), self._picks, are_labels=True)
        # Coordinates have been compared, and the value of a scalar such as a grid mapping means nothing.
        is_coordinate = name in self.parts[0].coordinate_names() and name not in grid_mappings(self.attrs)
        if name in self._coordinate_names or not (first.shape or is_coordinate):
            return first
        return same_in_all(list(filter(None, in_each(self.parts, name))), dim)

    def in_each_file(self) -> Sequence[Variable]:
        if self._picks is None:
            return self.parts
        return [_Neighbours(self.parts[file], self._axis, positions) for file, positions in self._picks.runs]

    def times(self) -> Times | None:
        if self.same_units:
            return super().times()
        pieces = times_of(self.parts)

        def joined(arrays: list[Array]) -> Array:
            whole = np.concatenate(arrays, self._axis)
            return whole.take(self._picks.positions, self._axis) if self._picks else whole

        micros = joined([piece.micros for piece in pieces])
        if all(piece.nanos is None for piece in pieces):
            return Times(micros, pieces[0].calendar)
        return Times(micros, pieces[0].calendar, joined([piece.in_nanos() % 1000 for piece in pieces]))


class _Neighbours(Variable):
    """Neighbouring positions along one axis of a file's variable, and of those beside it."""

    def __init__(self, whole: Variable, axis: int, positions: range) -> None:
        self._whole, self._axis, self._positions = whole, axis, positions
        self.title, self.name, self.dims, self.remote = whole.title, whole.name, whole.dims, whole.remote
        self.attrs, self.warnings = whole.attrs, whole.warnings
        self.shape = (*whole.shape[:axis], len(positions), *whole.shape[axis + 1 :])

    @property
    def source(self) -> Source:
        return _along(self._whole.source, self._axis, self._positions)

    def coordinate_names(self) -> list[str]:
        return self._whole.coordinate_names()

    def sibling_names(self) -> list[str]:
        return self._whole.sibling_names()

    def find(self, name: str) -> Variable | None:
        found, dim = self._whole.find(name), self.dims and self.dims[self._axis]
        if found is None or found.dims is None or dim not in found.dims:
            return found
        return _Neighbours(found, found.dims.index(dim), self._positions)


def _along(source: Source, axis: int, positions: Positions) -> Source:
    whole = tuple(map(range, source.info.shape))
    return select(source, (*whole[:axis], positions, *whole[axis + 1 :]))


def _holding_both(a: DType, b: DType, may_round: bool) -> DType | None:
    """A dtype for the values of both. Writers store times as int64 in one file and float64 in the next."""
    if a == b:
        return a
    if a.kind == b.kind and a.kind in "SU":
        return np.promote_types(a, b)
    if kind(a) not in "biuf" or kind(b) not in "biuf":
        return None
    with suppress(TypeError):
        common = np.promote_types(a, b)
        rounds = kind(common) == "f" and any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in (a, b))
        if may_round or not rounds:
            return common
    return None
