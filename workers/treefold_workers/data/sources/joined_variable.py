"""One variable across many files, and whether the files fit together."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np

from treefold_engine.dtypes import DType, kind
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.inputs import Dimensions
from treefold_workers.data.sources.calendars import canonical, count_alike
from treefold_workers.data.sources.comparing import same_labels
from treefold_workers.data.sources.dates import Times, is_cf_time
from treefold_workers.data.sources.dimensions import placeholders
from treefold_workers.data.sources.joined import held_together, join
from treefold_workers.data.sources.layouts.prefetch import side_by_side
from treefold_workers.data.sources.protocol import Source
from treefold_workers.data.sources.variable import Variable


class JoinedVariable(Variable):
    def __init__(self, parts: Sequence[Variable], axis: int, are_labels: bool = False) -> None:
        first = parts[0]
        self.parts, self._axis, self._are_labels = parts, axis, are_labels
        self.title = f"{first.title} (the first of {len(parts)} files)"
        self.name, self.dims, self.attrs, self.warnings = first.name, first.dims, first.attrs, []
        self.remote = any(part.remote for part in parts)
        self._joined: dict[str, Variable] = {}
        for part in parts[1:]:
            if part.dims != first.dims:
                raise _misfit(part, first, "dimensions", part.dims, first.dims)
            if len(part.shape) != len(first.shape) or self._across(part) != self._across(first):
                raise _misfit(part, first, "shape", part.shape, first.shape)
        length = sum(part.shape[axis] for part in parts)
        self.shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])

    def _across(self, part: Variable) -> tuple[int, ...]:
        return part.shape[: self._axis] + part.shape[self._axis + 1 :]

    @cached_property
    def source(self) -> Source:
        if self._are_labels and (held := held_together([part.source for part in self.parts], self._axis)):
            return held
        dtypes = {part.source.info.dtype: part for part in reversed(self.parts)}
        first = self.parts[0]
        dtype = first.source.info.dtype
        for other, part in dtypes.items():
            common = _holding_both(dtype, other, may_round=self._are_labels)
            if common is None:
                raise _misfit(part, first, "dtype", other, dtype)
            dtype = common
        return join([part.source for part in self.parts], self._axis, dtype, self.remote)

    @cached_property
    def same_units(self) -> bool:
        return _have_same_units(self.parts)

    def coordinate_names(self) -> list[str]:
        return list(self._coordinate_names)

    @cached_property
    def _coordinate_names(self) -> list[str]:
        names = self.parts[0].coordinate_names()
        return [name for name in names if self._is_joinable(name)]

    def _is_joinable(self, name: str) -> bool:
        """A scalar such as a forecast's start may differ between files, and then labels none of the whole."""
        siblings = _in_each(self.parts, name)
        if any(sibling is None for sibling in siblings):
            return False
        first, *others = filter(None, siblings)
        return bool(first.shape) or _first_differing(first, others) is None

    @property
    def history(self) -> str:
        return self.parts[0].history

    def sibling_names(self) -> list[str]:
        return self.parts[0].sibling_names()

    def find(self, name: str) -> Variable | None:
        first = self.parts[0].find(name)
        dim = self.dims and self.dims[self._axis]
        if first is None or first.dims is None or dim not in first.dims:
            return first
        if name not in self._joined:
            siblings = [first, *(part.sibling(name) for part in self.parts[1:])]
            self._joined[name] = JoinedVariable(siblings, first.dims.index(dim), are_labels=True)
        return self._joined[name]

    def in_each_file(self) -> Sequence[Variable]:
        return self.parts

    def times(self) -> Times | None:
        if self.same_units:
            return super().times()
        pieces = _times_of(self.parts)
        micros = np.concatenate([piece.micros for piece in pieces], self._axis)
        if all(piece.nanos is None for piece in pieces):
            return Times(micros, pieces[0].calendar)
        nanos = np.concatenate([piece.in_nanos() % 1000 for piece in pieces], self._axis)
        return Times(micros, pieces[0].calendar, nanos)


def stacking_dimension(parts: Sequence[Variable], concat: int | str | None, is_labelled: bool) -> str | None:
    """The new dimension that files are stacked along, unless they are joined along one of their own."""
    first = parts[0]
    if isinstance(concat, str) and concat not in (first.dims or placeholders(len(first.shape))):
        scalar = None if concat.lstrip("-").isdecimal() else first.find(concat)
        if is_labelled or (scalar is not None and not scalar.shape):
            return concat
        is_typo = difflib.get_close_matches(concat, first.dims or (), cutoff=0.7)
        return concat if concat.isidentifier() and not is_typo else None
    if concat is not None or len(parts) < 2 or first.shape != parts[1].shape:
        return None
    coordinates = {name: first.sibling(name) for name in first.coordinate_names()}
    differing = [
        name
        for name, ours in coordinates.items()
        if (theirs := parts[1].find(name)) is not None and _first_differing(ours, [theirs])
    ]
    times = sorted((name for name in differing if _is_time(coordinates[name])), key="time".__ne__)
    return times[0] if times and not any(coordinates[name].shape for name in differing) else None


def join_variables(parts: Sequence[Variable], concat: int | str | None, field: str) -> Variable:
    first = parts[0]
    if not first.shape:
        raise invalid(f"{first.title} is a scalar, and has no dimension to join files along.")
    names = first.dims or placeholders(len(first.shape))
    axis = Dimensions(names).in_source(0 if concat is None else concat, f"{field}.concat")
    if len(parts) == 1:
        return first
    joined = JoinedVariable(parts, axis)
    joined.source  # noqa: B018 (checks the dtypes, and has each part make its warnings)
    joined.warnings += [warning for part in parts for warning in part.warnings][:5]
    if other := next((part for part in parts if _units(part) != _units(first)), None):
        joined.warnings.append(
            f"{other.title} has the units {_units(other)!r}, but {first.title} has {_units(first)!r}. "
            "The values were joined as they are."
        )
    for name in first.coordinate_names():
        coordinate = first.sibling(name)
        siblings = [found for found in _in_each(parts[1:], name) if found is not None]
        if coordinate.dims == (names[axis],) and _is_time(coordinate):
            joined.warnings += _disorder([coordinate, *siblings], joined)
        elif coordinate.dims == (name,) == (names[axis],) and concat is None:
            joined.warnings += _repetition(coordinate, siblings[:1])
        elif (
            coordinate.shape
            and names[axis] not in (coordinate.dims or ())
            and (odd := _first_differing(coordinate, siblings))
        ):
            raise invalid(
                f"The files do not fit together: {odd.title} has other values than {coordinate.title}. "
                f"Join files that differ only along {names[axis]!r}, or set `concat`."
            )
    return joined


def same_in_all(parts: Sequence[Variable], dim: str) -> Variable:
    """A variable that lacks the joined dimension, such as a land mask."""
    if odd := _first_differing(parts[0], list(parts[1:])):
        raise invalid(
            f"The files do not fit together: {odd.title} has other values than {parts[0].title}, and no "
            f"dimension {dim!r} to join them along. Name one file of it in `inputs`."
        )
    return parts[0]


def _misfit(part: Variable, first: Variable, what: str, found: object, expected: object) -> TreefoldError:
    return invalid(
        f"The files do not fit together: {part.title} has the {what} {found}, "
        f"but {first.title} has {expected}."
    )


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


def _units(variable: Variable) -> str:
    return str(variable.attrs.get("units", ""))


def _have_same_units(parts: Sequence[Variable]) -> bool:
    return len({(_units(part), canonical(part.attrs.get("calendar"))) for part in parts}) == 1


def _times_of(parts: Sequence[Variable]) -> list[Times]:
    """Each file's dates or durations, which must be of one kind."""
    first, pieces = parts[0], list[Times]()
    for part, piece in zip(parts, side_by_side(lambda part: part.times(), parts, first.remote), strict=True):
        if piece is None or (pieces and (piece.calendar is None) != (pieces[0].calendar is None)):
            odd = next((other for other in parts if _units(other) != _units(first)), part)
            odd = odd if part is first else part
            raise _misfit(odd, first, "units", _units(odd), _units(first))
        if pieces and not count_alike(piece.calendar, pieces[0].calendar):
            raise _misfit(part, first, "calendar", piece.calendar, pieces[0].calendar)
        pieces.append(piece)
    return pieces


def _is_time(coordinate: Variable) -> bool:
    return (
        is_cf_time(coordinate.attrs)
        or coordinate.name == "time"
        or str(coordinate.attrs.get("axis")) == "T"
        or coordinate.source.info.dtype.kind == "M"
    )


def _first_differing(first: Variable, others: list[Variable]) -> Variable | None:
    expected = first.labels()
    distinct: dict[object, Variable] = {}
    for other in others:
        distinct.setdefault(other.digest or other, other)
    others = list(distinct.values())

    def differs(other: Variable) -> bool:
        return not same_labels(other.labels(), expected)

    verdicts = side_by_side(differs, others, first.remote, expected.values.nbytes)
    return next(compress(others, verdicts), None)


def _in_each(parts: Sequence[Variable], name: str) -> list[Variable | None]:
    return side_by_side(lambda part: part.find(name), parts, any(part.remote for part in parts))


def _repetition(coordinate: Variable, others: list[Variable]) -> list[str]:
    if not others or _first_differing(coordinate, others):
        return []
    return [
        f"The files were joined along {coordinate.name!r}, where they have the same labels. "
        "To stack them instead, name a new dimension in `concat`."
    ]


def _disorder(times: list[Variable], joined: JoinedVariable) -> list[str]:
    if len(times) < len(joined.parts):
        return []
    if _have_same_units(times):
        seams = np.cumsum([time.shape[0] for time in times[:-1]])
        numbers = np.split(joined.sibling(str(times[0].name)).labels().values, seams)
    elif all(is_cf_time(time.attrs) and time.times() for time in times):
        numbers = [piece.micros.view("m8[us]") for piece in _times_of(times)]
    else:
        return []  # Using them as labels says what is wrong.
    spans: list[tuple[Variable, Any, Any]] = []
    for time, values in zip(times, numbers, strict=True):
        known = values[values == values]
        if known.size and known.dtype.kind not in "SU":
            spans.append((time, known.min(), known.max()))
    for (before, earliest, latest), (after, start, end) in pairwise(spans):
        with suppress(TypeError):  # Dates beside numbers.
            if start <= latest:
                fault = "runs backwards from" if end < earliest else "overlaps"
                return [
                    f"The time {after.title} {fault} {before.title}. "
                    "The files were joined as they are; check their order and look for duplicates."
                ]
    return []
