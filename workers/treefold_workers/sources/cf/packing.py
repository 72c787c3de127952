"""`scale_factor` and `add_offset`, and conversion to other units."""

from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import F32, F64, DType, kind
from treefold_engine.errors import brief, unreadable
from treefold_engine.job.sources import Overrides
from treefold_engine.labels.cf_attributes import Role, numbers_in, shown, spelled
from treefold_engine.units import Conversion, conversion, has_a_zero_point
from treefold_workers.formats.container import StoredArray
from treefold_workers.sources.suspects import Every


class _Term(NamedTuple):
    field: str
    attribute: str
    neutral: int
    spellings: tuple[str, ...]
    """As `spelled` gives them."""
    words: tuple[str, ...]
    """These have other meanings too, so they count only on integers that are not coordinates."""


_TERMS = (
    _Term("scale", "scale_factor", 1, ("scalefactor", "scalingfactor"), ("scale", "scales", "slope", "gain")),
    _Term("offset", "add_offset", 0, ("addoffset",), ("offset", "offsets", "intercept")),
)


class Packing(NamedTuple):
    dtype: DType
    """Of the decoded values."""
    scale: np.floating[Any] | None = None
    offset: np.floating[Any] | None = None
    """Each is None if it would change nothing."""
    suspects: tuple[Every, ...] = ()

    @property
    def is_packed(self) -> bool:
        return (self.scale is not None or self.offset is not None) and self.scale != 0

    def packed(self, value: float) -> float:
        return (value - float(self.offset or 0)) / float(self.scale or 1)


def may_pack(attribute: str) -> bool:
    return any(spelled(attribute) in (*term.spellings, *term.words) for term in _TERMS)


def find_packing(array: StoredArray, seen: DType, given: Overrides, role: Role) -> Packing:
    own = {term: getattr(given, term.field) for term in _TERMS}
    values = {term: array.attrs.get(term.attribute) if own[term] is None else own[term] for term in _TERMS}
    absent = [term for term in _TERMS if values[term] is None]
    suspects = _misspelled(array, absent, any_word=seen.kind in "iu" and role is Role.DATA)
    scale, offset = (_number(array, term, value, seen) for term, value in values.items())
    is_wide = seen.kind in "iu" and seen.itemsize == 8  # No float holds them all.
    if (scale, offset) == (1, 0) and (is_wide or len(absent) == len(_TERMS)):
        return Packing(seen, suspects=suspects)
    floats = [dtype for value in values.values() if (dtype := np.asarray(value).dtype).kind == "f"]
    is_narrow = bool(floats) and all(dtype.itemsize <= 4 for dtype in floats)
    return _in(F32 if is_narrow and np.can_cast(seen, F32) else F64, scale, offset, suspects)


def packing_as_written(array: StoredArray, seen: DType, given: Overrides) -> Packing:
    """That which the file's other attributes refer to. The source's fields only fill its gaps."""
    stated = {
        term.field: None for term in _TERMS if len(numbers_in(array.attrs.get(term.attribute)) or ()) == 1
    }
    return find_packing(array, seen, given._replace(**stated), Role.AUXILIARY)


def unit_conversion(array: StoredArray, units: str) -> Conversion | None:
    own = array.attrs.get("units")
    found = conversion(own, units) if isinstance(own, str) else None
    is_difference = "temperature:difference" in "".join(
        str(array.attrs.get("units_metadata")).lower().split()
    )
    return found._replace(offset=0) if found and is_difference and has_a_zero_point(units) else found


def converted(packing: Packing, array: StoredArray, units: str | None) -> Packing:
    """One scale and offset that both unpack and convert."""
    change = Conversion(1, 0) if units is None else unit_conversion(array, units)
    if change == (1, 0):
        return packing
    if change is None or kind(packing.dtype) not in "iuf":
        own = array.attrs.get("units")
        refusal = (
            f"Cannot convert {array.title} to {brief(units)}: it has "
            f"{f'the units {shown(own)}' if own else 'no units'}{f', in {packing.dtype}' if change else ''}. "
            "To convert only some variables, give `units` as a map from a variable's name to its units."
        )
        return packing._replace(suspects=(Every(refusal),))
    scale = change.scale * float(1 if packing.scale is None else packing.scale)
    return _in(F64, scale, change.scale * float(packing.offset or 0) + change.offset, packing.suspects)


def _in(dtype: DType, scale: float, offset: float, suspects: tuple[Every, ...]) -> Packing:
    return Packing(
        dtype,
        None if scale == 1 else dtype.type(scale),
        None if offset == 0 else dtype.type(offset),
        suspects,
    )


def _number(array: StoredArray, term: _Term, value: Any, seen: DType) -> float:
    if value is None:
        return term.neutral
    found = numbers_in(value)
    if found is None or len(found) != 1 or isinstance(found[0], complex) or seen.kind == "c":
        raise unreadable(
            f"Cannot unpack {array.title} ({seen}) with a {term.attribute} of {shown(value)}. "
            f"Set the source's `{term.field}`, or set `decode` to false to read the stored values."
        )
    return float(found[0])


def _misspelled(array: StoredArray, terms: list[_Term], any_word: bool) -> tuple[Every, ...]:
    """Those who spell these otherwise also differ on whether to multiply or divide."""
    found = {
        f"the {name} {shown(value)}": term
        for term in terms
        for name, value in array.attrs.items()
        if spelled(name) in (*term.spellings, *(term.words if any_word else ()))
        and any(number != term.neutral for number in numbers_in(value) or ())
    }
    fields = " and ".join(dict.fromkeys(f"`{term.field}`" for term in found.values()))
    refusal = (
        f"{array.title} has {' and '.join(found)}, which writers apply in different ways. Set the source's "
        f"{fields}: values are read as stored * scale + offset, so 1 and 0 leave them as they are."
    )
    return (Every(refusal),) if found else ()
