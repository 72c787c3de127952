"""Whether the files of a join fit together."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

import numpy as np

from treefold_engine import units
from treefold_engine.dtypes import DType, kind
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.labels.calendars import canonical, count_alike
from treefold_engine.labels.comparing import in_other_units, same_labels
from treefold_engine.labels.dates import Times, is_cf_time
from treefold_engine.labels.variable import Variable
from treefold_workers.formats.layouts.prefetch import side_by_side


def misfit(
    part: Variable, first: Variable, what: str, found: object, expected: object, remedy: str = ""
) -> TreefoldError:
    return invalid(
        f"The files do not fit together: {part.title} has the {what} {found}, "
        f"but {first.title} has {expected}. {remedy}".rstrip()
    )


def units_of(variable: Variable) -> str:
    return str(variable.attrs.get("units", "")).strip()


def first_in_other_units(parts: Sequence[Variable]) -> Variable | None:
    """The first whose numbers mean something else than the first file's."""
    scales = {(units_of(part), canonical(part.attrs.get("calendar"))): part for part in reversed(parts)}
    ours, calendar = units_of(parts[0]), canonical(parts[0].attrs.get("calendar"))
    for (theirs, their_calendar), part in scales.items():
        if their_calendar != calendar or not units.same(ours or "1", theirs or "1"):
            return part
    return None


def units_misfit(part: Variable, first: Variable, remedy: str = "") -> TreefoldError:
    if units_of(part) == units_of(first):
        return misfit(part, first, "calendar", *(canonical(v.attrs.get("calendar")) for v in (part, first)))
    return misfit(part, first, "units", repr(units_of(part)), repr(units_of(first)), remedy)


def check_units(parts: Sequence[Variable]) -> None:
    """For values that are reduced, and so are taken as the numbers that they are."""
    parts = [each for part in parts for each in part.in_each_file()]
    if odd := first_in_other_units(parts):
        remedy = "Set the source's `units` to those that every file is to be converted to."
        if is_cf_time(odd.attrs):
            remedy = "Dates that count from other epochs can label and group, but cannot be reduced."
        raise units_misfit(odd, parts[0], remedy)


def times_of(parts: Sequence[Variable]) -> list[Times]:
    """Each file's dates or durations, which must be of one kind."""
    first, pieces = parts[0], list[Times]()
    for part, piece in zip(parts, side_by_side(lambda part: part.times(), parts, first.remote), strict=True):
        if piece is None or (pieces and (piece.calendar is None) != (pieces[0].calendar is None)):
            raise units_misfit((first_in_other_units(parts) or part) if part is first else part, first)
        if pieces and not count_alike(piece.calendar, pieces[0].calendar):
            raise misfit(part, first, "calendar", piece.calendar, pieces[0].calendar)
        calendars = [canonical(each.attrs.get("calendar")) for each in (part, first)]
        if calendars.count("tai") == 1:
            raise misfit(part, first, "calendar", *calendars)
        pieces.append(piece)
    return pieces


def check_coordinates(parts: Sequence[Variable], dim: str | None, names: Sequence[str] = ()) -> None:
    """Those that do not run along `dim` must be the same in every file that has them."""
    for name in names or parts[0].coordinate_names():
        coordinate = parts[0].sibling(name)
        if coordinate.shape and dim not in (coordinate.dims or ()):
            remedy = f"Join files that differ only along {dim!r}" if dim else "Name files on one grid"
            _check_same(list(filter(None, in_each(parts, name))), f". {remedy}, or set `concat`.")


def same_in_all(parts: Sequence[Variable], dim: str | None) -> Variable:
    """A variable that lacks the joined dimension, such as a land mask."""
    dimension = f"dimension {dim!r}" if dim else "dimension"
    if len(parts) > 1:
        _check_same(parts, f", and no {dimension} to join them along. Name one file of it in `inputs`.")
    return parts[0]


def common_dtype(parts: Sequence[Variable], may_round: bool = False) -> DType:
    dtypes = {part.source.info.dtype: part for part in reversed(parts)}
    dtype = parts[0].source.info.dtype
    for other, part in dtypes.items():
        common = _holding_both(dtype, other, may_round)
        if common is None:
            raise misfit(part, parts[0], "dtype", other, dtype)
        dtype = common
    return dtype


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


def _check_same(parts: Sequence[Variable], ending: str) -> None:
    first, *others = parts
    if odd := first_differing(first, others):
        if in_other_units(odd.attrs, first.attrs):
            raise units_misfit(odd, first)
        raise invalid(
            f"The files do not fit together: {odd.title} has other values than {first.title}{ending}"
        )


def first_differing(first: Variable, others: Sequence[Variable]) -> Variable | None:
    expected = first.labels()
    distinct: dict[object, Variable] = {}
    for other in others:
        distinct.setdefault(other.digest or other, other)
    others = list(distinct.values())

    def differs(other: Variable) -> bool:
        return not same_labels(other.labels(), expected)

    verdicts = side_by_side(differs, others, first.remote, expected.values.nbytes)
    return next(compress(others, verdicts), None)


def in_each(parts: Sequence[Variable], name: str) -> list[Variable | None]:
    return side_by_side(lambda part: part.find(name), parts, any(part.remote for part in parts))
