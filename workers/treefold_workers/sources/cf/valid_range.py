"""`valid_range`, `valid_min` and `valid_max`, as limits on stored values."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import DType, kind
from treefold_engine.labels.cf_attributes import Role, as_stored, numbers_in, shown
from treefold_workers.formats.container import StoredArray
from treefold_workers.sources.cf.markers import as_missing_field
from treefold_workers.sources.cf.packing import Packing
from treefold_workers.sources.suspects import Disputed, ValueRange

_EVERYTHING = ValueRange()


class ValidRange(NamedTuple):
    span: ValueRange = _EVERYTHING
    suspects: tuple[Disputed, ...] = ()

    @property
    def declared(self) -> bool:
        return self.span != _EVERYTHING


def find_valid_range(
    array: StoredArray,
    stored: DType,
    seen: DType,
    packing: Packing,
    role: Role,
    markers: tuple[np.generic, ...],
) -> ValidRange:
    pair = numbers_in(array.attrs.get("valid_range")) or []
    names = ["valid_range"] * 2 if len(pair) == 2 else ["valid_min", "valid_max"]
    given = {name: array.attrs[name] for name in names if array.attrs.get(name) is not None}
    # CF allows no missing label, and longitudes often keep the range of the other convention.
    if not given or seen.kind == "c" or role is Role.DIMENSION:
        return ValidRange()
    if len(pair) != 2:
        pair = [(numbers_in(given.get(name)) or [None])[0] for name in names]
    numbers = [number if isinstance(number, int | float) and number == number else None for number in pair]

    def disputed(span: ValueRange, why: str, other: ValueRange = _EVERYTHING) -> ValidRange:
        wording = " and ".join(f"{name} of {shown(value)}" for name, value in given.items())
        refusal = (
            f"Values of {array.title} lie outside its {wording}, which {why}. Set the source's `missing` to "
            f"the stored values that are missing, such as {as_missing_field(array, markers)}. "
            "The range is then not applied, and `where` can leave out what it should."
        )
        return ValidRange(span, (Disputed(span, other, markers, refusal),))

    # A float64 limit of float32 data means its nearest float32, which is what a value at the limit holds.
    span = ValueRange(*(as_stored(number, stored, seen, may_round=True) for number in numbers))
    is_held = all(
        limit is not None for number, limit in zip(numbers, span, strict=True) if number is not None
    )
    known = [number for number in numbers if number is not None]
    if not is_held:
        span = _nearest(numbers, seen)
    if (
        span.low is not None
        and span.high is not None
        and (span.low.item() > span.high.item() if is_held else known[0] > known[1])
    ):
        # Signed limits of what was unsigned start at a true value and end below zero.
        is_wrapped = seen.kind == "i" and known[0] >= 0 > known[1]
        return disputed(
            ValueRange(span.low) if is_wrapped else ValueRange(span.high, span.low), "runs backwards"
        )
    is_whole = all(isinstance(number, int) for number in known)
    if seen.kind in "iu" and packing.is_packed and not (is_held and is_whole):
        # CF wants limits in stored units and the stored type. Those of another type often are not.
        unpacked = _packed(numbers, seen, packing)
        if any(math.isfinite(number) and number != int(number) for number in known):
            span, is_held = unpacked, True
        else:
            likelier, other = (unpacked, span) if _is_unpacked(known, seen, packing) else (span, unpacked)
            return disputed(likelier, "may be in stored or in unpacked units", other)
    if not is_held:
        return disputed(span, f"{seen} cannot hold")
    if why := _sign_of_error(array, given, span, seen, packing):
        return disputed(span, why)
    return ValidRange(span)


def _sign_of_error(
    array: StoredArray, given: dict[str, Any], span: ValueRange, seen: DType, packing: Packing
) -> str | None:
    """A range outlives the values that it was written for, since most tools copy it without reading it."""
    attrs = array.attrs
    fill = array.fill if array.fill_is_missing else attrs.get("_FillValue")
    if kind(seen) == "f" and any(number != number for number in numbers_in(fill) or ()):
        return "may be out of date, as its missing cells are NaN"
    types = [np.asarray(value).dtype for value in given.values()]
    if kind(seen) == "f" and any(dtype.kind in "iu" and dtype.itemsize <= 2 for dtype in types):
        return "may be left from when it was packed"
    for name in ("flag_masks", "flag_values", *(() if packing.is_packed else ("actual_range",))):
        stated = [as_stored(each, seen, seen, may_round=True) for each in numbers_in(attrs.get(name)) or ()]
        if span.exclude(np.array([each for each in stated if each is not None], seen)).any():
            return f"its {name} contradicts"
    return None


def _is_unpacked(known: list[Any], seen: DType, packing: Packing) -> bool:
    """Packing spreads the valid values over most of the type, so take the reading nearer to that."""
    if len(known) == 1 or not all(map(math.isfinite, known)):
        return True
    share = max(1, abs(known[1] - known[0])) / 256**seen.itemsize
    return abs(math.log(share / abs(float(packing.scale or 1)))) <= abs(math.log(share))


def _packed(numbers: list[Any], seen: DType, packing: Packing) -> ValueRange:
    """Each limit rounds as a value at it did when it was packed."""
    rounded = [None if number is None else float(np.rint(packing.packed(number))) for number in numbers]
    return _nearest(rounded if (packing.scale or 1) > 0 else rounded[::-1], seen)


def _nearest(numbers: list[Any], seen: DType) -> ValueRange:
    """The values of the dtype that lie between the numbers, or else its nearest."""
    if seen.kind not in "iu":
        with np.errstate(over="ignore"):
            return ValueRange(*(None if number is None else seen.type(number * 1.0) for number in numbers))
    bounds = np.iinfo(seen)
    return ValueRange(
        *(
            None if number is None else seen.type(inward(min(max(number, bounds.min), bounds.max)))
            for number, inward in zip(numbers, (math.ceil, math.floor), strict=True)
        )
    )
