"""One variable across many files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import Positions, select
from treefold_engine.dtypes import Array
from treefold_engine.errors import invalid
from treefold_engine.labels.dates import NAT, Times, has_time_units
from treefold_engine.labels.variable import GivenVariable, Variable
from treefold_workers.sources.fitting import (
    common_dtype,
    first_in_other_units,
    in_each,
    misfit,
    times_of,
)
from treefold_workers.sources.joined import held_together, join
from treefold_workers.sources.placed import blank


@dataclass(frozen=True, eq=False)
class Picks:
    """What is taken along the joined dimension, where that is not each file whole and in turn."""

    lengths: list[int]
    """Of the files."""
    positions: Array
    """Among those of all files, laid end to end. -1 where no file has the label."""

    @classmethod
    def of(cls, lengths: list[int], positions: Array) -> Picks | None:
        return None if np.array_equal(positions, np.arange(sum(lengths))) else cls(lengths, positions)

    @cached_property
    def has_gaps(self) -> bool:
        return bool((self.positions < 0).any())

    @cached_property
    def runs(self) -> list[tuple[int, range]]:
        """The same as neighbours in one file: its number, and their positions in it. A gap's file is -1."""
        seams = np.cumsum([0, *self.lengths])
        files = seams.searchsorted(self.positions, "right") - 1
        within = np.where(files < 0, np.arange(len(files)), self.positions - seams[files])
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

    def checked(self) -> JoinedVariable:
        self.source  # noqa: B018 (checks the dtypes, and has each part make its warnings)
        self.warnings += [warning for part in self.parts for warning in part.warnings][:5]
        return self

    @cached_property
    def source(self) -> Source:
        picks = self._picks
        if self._are_labels:
            if not self.same_units and not all(has_time_units(part.attrs) for part in self.parts):
                self.times()  # Only times are brought to one unit, so this refuses anything else.
            has_gaps = picks and picks.has_gaps
            if held := None if has_gaps else held_together([part.source for part in self.parts], self._axis):
                return _along(held, self._axis, picks.positions) if picks else held
        dtype = common_dtype(self.parts, may_round=self._are_labels)
        return join([part.source for part in self.in_each_file()], self._axis, dtype, self.remote)

    @cached_property
    def same_units(self) -> bool:
        return first_in_other_units(self.parts) is None

    def coordinate_names(self) -> list[str]:
        return [name for name in self.parts[0].coordinate_names() if all(in_each(self.parts, name))]

    @property
    def history(self) -> str:
        return self.parts[0].history

    def sibling_names(self) -> list[str]:
        return self.parts[0].sibling_names()

    def find(self, name: str) -> Variable | None:
        """What does not run along the files is the first's. A `Frame` compares those."""
        first, dim = self.parts[0].find(name), self.dims and self.dims[self._axis]
        if first is None or first.dims is None or dim not in first.dims:
            return first
        if name not in self._found:
            siblings = [first, *(part.sibling(name) for part in self.parts[1:])]
            self._found[name] = JoinedVariable(siblings, first.dims.index(dim), self._picks, are_labels=True)
        return self._found[name]

    def in_each_file(self) -> Sequence[Variable]:
        if self._picks is None:
            return self.parts
        return [
            self._gap(len(positions)) if file < 0 else _Neighbours(self.parts[file], self._axis, positions)
            for file, positions in self._picks.runs
        ]

    def _gap(self, length: int) -> Variable:
        source = blank(self.parts[0].source.info, self._axis, length)
        return GivenVariable(self.title, self.name, source, None, self.attrs)

    def times(self) -> Times | None:
        if self.same_units:
            return super().times()
        pieces = times_of(self.parts)

        def joined(arrays: list[Array], in_gaps: int) -> Array:
            whole = np.concatenate(arrays, self._axis)
            if self._picks is None:
                return whole
            return np.insert(whole, 0, in_gaps, self._axis).take(self._picks.positions + 1, self._axis)

        micros = joined([piece.micros for piece in pieces], NAT)
        if all(piece.nanos is None for piece in pieces):
            return Times(micros, pieces[0].calendar)
        return Times(micros, pieces[0].calendar, joined([piece.in_nanos() % 1000 for piece in pieces], 0))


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
