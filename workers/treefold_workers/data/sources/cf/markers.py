"""The stored values that stand for missing cells."""

from typing import NamedTuple

import numpy as np

from treefold_engine.dtypes import I64, DType, kind
from treefold_engine.planning.stages import Remark
from treefold_workers.data.sources.cf.attributes import as_stored, is_marker, numbers_in, shown
from treefold_workers.data.sources.dates import is_cf_duration, is_cf_time
from treefold_workers.data.sources.formats.container import StoredArray
from treefold_workers.data.sources.suspects import Equal

_CF_NAMES = ("_FillValue", "missing_value")


class Markers(NamedTuple):
    values: tuple[np.generic, ...]
    """Without NaN, which is always missing."""
    declared: bool
    """Whether the writer chose any of them."""
    suspects: tuple[Equal, ...]


def find_markers(array: StoredArray, stored: DType, seen: DType, warnings: list[str]) -> Markers:
    by_name = {name: _usable(array, name, stored, seen, warnings) for name in filter(is_marker, array.attrs)}
    declared = [marker for markers in by_name.values() for marker in markers]
    if seen == I64 and (is_cf_time(array.attrs) or is_cf_duration(array.attrs)):
        declared.append(np.int64(-(2**63)))  # How xarray writes NaT, with no attribute to say so.

    fill = None if array.fill is None else array.fill.view(seen)
    zero = "A writer may have left it at its default, so check that zero is no true value."
    suspects = [
        _taken_as_missing(array, name, markers[0], "Check that zero is no true value.")
        for name, markers in by_name.items()
        if name not in _CF_NAMES and markers == [0] and kind(seen) == "f"
    ]
    if fill is not None and array.fill_is_missing and not (fill == 0 and by_name.get("_FillValue")):
        if fill == 0 and fill not in declared:
            suspects.append(_taken_as_missing(array, "fill_value", fill, zero))
        declared.append(fill)

    values = list(declared)
    # In another sign, the default lies in the middle of the range.
    if array.default_fill is not None and not by_name.get("_FillValue") and stored == seen:
        values.append(array.default_fill)
    elif fill is None and array.default_fill is not None and not by_name.get("_FillValue"):
        fill = array.default_fill.view(seen)
    if fill is not None and fill == fill and fill != 0 and fill not in values:
        suspects.append(_taken_as_data(array, fill))
    numbers = tuple(dict.fromkeys(marker for marker in values if marker == marker))
    return Markers(numbers, bool(declared), tuple(suspects))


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


def _taken_as_missing(array: StoredArray, name: str, marker: np.generic, advice: str) -> Equal:
    text = f"Cells of {array.title} that equal its {name}, {marker}, were taken as missing. {advice}"
    return Equal(marker, Remark(f"{text} Set `decode` to false to count them."))


def _taken_as_data(array: StoredArray, fill: np.generic) -> Equal:
    text = (
        f"Cells of {array.title} equal its fill_value, {fill}, and were taken as data. "
        "If they are missing, give the array a _FillValue attribute, or leave them out with `where`."
    )
    return Equal(fill, Remark(text))
