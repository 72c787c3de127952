"""The stored values that stand for missing cells."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import I64, DType, kind
from treefold_engine.labels.cf_attributes import (
    Role,
    as_stored,
    holds_booleans,
    is_marker,
    numbers_in,
    shown,
)
from treefold_engine.labels.dates import is_cf_duration, is_cf_time
from treefold_workers.formats.container import StoredArray
from treefold_workers.formats.layouts.layout import Layout
from treefold_workers.formats.netcdf import default_fill
from treefold_workers.sources.cf.packing import Packing
from treefold_workers.sources.suspects import Equal, Every, Suspect

_CF_NAMES = ("_FillValue", "missing_value")
_NINES = re.compile(r"99+(\.9+)?")
_GREATEST = {2**bits - less for bits in (7, 8, 15, 16, 31, 32) for less in (1, 2)}


class Markers(NamedTuple):
    values: tuple[np.generic, ...]
    """Without NaN, which is always missing."""
    declared: bool
    """Whether the writer chose any of them."""
    suspects: tuple[Suspect, ...] = ()


def find_markers(
    array: StoredArray, stored: DType, seen: DType, packing: Packing, role: Role, warnings: list[str]
) -> Markers:
    by_name = {name: _usable(array, name, stored, seen, warnings) for name in filter(is_marker, array.attrs)}
    declared = _not_a_time(array, seen)
    unsure: dict[np.generic, str] = {}
    for name, markers in by_name.items():
        if name not in _CF_NAMES and markers == [0] and kind(seen) == "f":
            unsure[markers[0]] = f"its {name}, which a writer may have left at zero"
        else:
            declared += markers
        for value in _misstated(array, name, stored, seen, packing):
            unsure[value] = f"what its {name} of {shown(array.attrs[name])} may have been stored as"

    unwritten = [] if array.default_fill is None or by_name.get("_FillValue") else [array.default_fill]
    if array.fill is not None:
        fill, is_default = array.fill.view(seen), array.fill == default_fill(stored, is_padded=True)
        if is_default and stored.itemsize > 2:  # Copied from NetCDF, and too rare a number to be data.
            declared.append(fill)
        elif not array.fill_is_missing:
            if _is_customary(array.fill.item()) and role is not Role.DIMENSION:
                unsure[fill] = "its fill value, which no _FillValue attribute declares missing"
        elif fill != 0:
            declared += [] if is_default and role is Role.DIMENSION else [fill]
        elif role is Role.DATA and not (
            holds_booleans(array.attrs, seen) or any(map(by_name.get, _CF_NAMES))
        ):
            unsure[fill] = "its fill_value, which a writer may have left at zero"

    values = _distinct([*declared, *(each.view(seen) for each in unwritten)])
    suspects = [_suspect(array, value, why, values) for value, why in unsure.items() if value not in values]
    return Markers(values, bool(declared) or 0 in unsure, tuple(suspects))


def given_markers(
    array: StoredArray, layout: Layout, stored: DType, seen: DType, missing: Sequence[float]
) -> Markers:
    """The source's `missing`, and what cannot be a value whatever that says."""
    scalars = [as_stored(number, stored, seen, may_round=True) for number in missing]
    declared = [scalar for scalar in scalars if scalar is not None]
    if not declared and any(number == number for number in missing):
        refusal = (
            f"No cell of {array.title} can equal the source's `missing`, {shown(list(missing))}: it is "
            f"stored as {seen}. Give the values as they are stored, before any scale or offset."
        )
        return Markers((), False, (Every(refusal),))
    declared += _not_a_time(array, seen)
    if (masked := getattr(layout, "marker", None)) is not None:  # What it reads under a mask of its own.
        declared.append(masked)
    unwritten = [each.view(seen) for each in _always_missing(array)]
    return Markers(_distinct(declared + unwritten), bool(declared))


def _distinct(markers: list[np.generic]) -> tuple[np.generic, ...]:
    return tuple(dict.fromkeys(marker for marker in markers if marker == marker))


def _not_a_time(array: StoredArray, seen: DType) -> list[np.generic]:
    """How xarray writes NaT, with no attribute to say so."""
    is_time = seen == I64 and (is_cf_time(array.attrs) or is_cf_duration(array.attrs))
    return [np.int64(-(2**63))] if is_time else []


def _usable(
    array: StoredArray, name: str, stored: DType, seen: DType, warnings: list[str]
) -> list[np.generic]:
    value = array.attrs[name]
    numbers = numbers_in(value)
    if value is None or (numbers is None and name not in _CF_NAMES):
        return []
    # A float64 marker of float32 data can only mean its nearest float32; ignoring it would sum it.
    scalars = [as_stored(number, stored, seen, may_round=True) for number in numbers or [None]]
    usable = [scalar for scalar in scalars if scalar is not None]
    if len(usable) < len(scalars):
        warnings.append(f"The {name} of {array.title}, {shown(value)}, was ignored: {seen} cannot hold it.")
    return usable


def _misstated(
    array: StoredArray, name: str, stored: DType, seen: DType, packing: Packing
) -> Iterator[np.generic]:
    """What integers hold where their writer packed a marker, cut off its fraction or changed its sign."""
    if seen.kind not in "iu":
        return
    other_sign = np.dtype(f"{'u' if seen.kind == 'i' else 'i'}{seen.itemsize}")
    for number in filter(_is_customary, numbers_in(array.attrs[name]) or []):
        found = []
        if as_stored(number, stored, seen, may_round=False) is None:
            found.append(as_stored(int(number), other_sign, seen, may_round=False))
        if isinstance(number, float) and name != "_FillValue" and packing.is_packed:
            found.append(as_stored(np.rint(packing.packed(number)).item(), seen, seen, may_round=False))
        yield from (each for each in found if each is not None)


def _is_customary(number: Any) -> bool:
    """Whether people choose it to mark missing cells, as they do -1, 999 and 255 but not 0, 1 or 20."""
    if isinstance(number, complex) or not np.isfinite(float(number)):
        return False
    return number < 0 or number >= 1e9 or number in _GREATEST or bool(_NINES.fullmatch(f"{number:.7g}"))


def as_missing_field(array: StoredArray, markers: Sequence[np.generic]) -> str:
    """The `missing` that keeps these markers."""
    implied = _always_missing(array)
    return f"[{', '.join(str(marker) for marker in markers if marker not in implied)}]"


def _always_missing(array: StoredArray) -> list[np.generic]:
    return [] if array.default_fill is None or array.dtype.itemsize <= 2 else [array.default_fill]


def _suspect(array: StoredArray, value: np.generic, why: str, sure: tuple[np.generic, ...]) -> Equal:
    with_it, without = as_missing_field(array, (*sure, value)), as_missing_field(array, sure)
    return Equal(
        value,
        f"Cells of {array.title} equal {value}, {why}. If they are missing, set the source's `missing` to "
        f"{with_it}. If they are data, set it to {without}.",
    )
