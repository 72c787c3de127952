"""The attributes that decoding reads, and the numbers in them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any

import numpy as np

from treefold_engine.dtypes import DType
from treefold_engine.errors import brief

PACKING = ("scale_factor", "add_offset")
_OTHERS = ("_Unsigned", "valid_range", "valid_min", "valid_max")
_MARKERS = {"fillvalue", "missingvalue", "codemissingvalue", "nodata", "nodatavalue", "nodatavals"}
"""As `spelled` gives them. Beside CF's are those of HDF-EOS, GPM, GDAL and Open Data Cube."""


class Role(Enum):
    DATA = auto()
    AUXILIARY = auto()
    """Any other coordinate, or bounds."""
    DIMENSION = auto()
    """The labels of the dimension that it is named for."""


def spelled(name: str) -> str:
    return name.lower().replace("_", "")


def is_marker(name: str) -> bool:
    return spelled(name) in _MARKERS


def is_used_up(name: str) -> bool:
    """Whether the attribute describes stored values, and is untrue of decoded ones."""
    return name in PACKING or name in _OTHERS or is_marker(name)


def says(attrs: Mapping[str, Any], name: str, word: str) -> bool:
    return str(attrs.get(name)).lower() == word


def holds_booleans(attrs: Mapping[str, Any], dtype: DType) -> bool:
    """NetCDF has none, so xarray writes them as bytes with this attribute."""
    return dtype.kind in "iu" and dtype.itemsize == 1 and says(attrs, "dtype", "bool")


def shown(value: Any) -> str:
    return brief(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def numbers_in(value: Any) -> list[Any] | None:
    """An attribute as a flat list of Python numbers; None if it is anything else."""
    items = value if isinstance(value, list) else np.ravel(value).tolist()
    numbers = [_parsed(item) if isinstance(item, str) else item for item in items]
    return numbers if numbers and all(isinstance(each, int | float | complex) for each in numbers) else None


def _parsed(text: str) -> float | None:
    """JSON has no NaN, and some writers quote every number."""
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return None


def as_stored(number: Any, stored: DType, seen: DType, may_round: bool) -> np.generic | None:
    """The number as a scalar of `seen`, the dtype that values are compared in; None if it cannot be one."""
    if number is None or (isinstance(number, complex) and seen.kind != "c"):
        return None
    if seen.kind in "iu" or (stored.kind == "u" and isinstance(number, int)):
        for dtype in (stored, seen) if seen.kind in "iu" else (stored,):
            if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number == int(number):
                whole: np.generic = dtype.type(int(number)).view(seen)
                return whole
        return None
    with np.errstate(over="ignore"):
        scalar: np.generic = seen.type(number * 1.0)
    held = complex(scalar.item())
    fits = held == number or number != number or (may_round and np.isfinite(held))
    return scalar if fits else None


def grid_mappings(attrs: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each with its coordinates, which only CF's long form gives: `crs: x y wgs84: lat lon`."""
    text = attrs.get("grid_mapping")
    found: dict[str, list[str]] = {}
    for word in re.findall(r"[^\s:]+(?:\s*:)?", text) if isinstance(text, str) else ():
        if word.endswith(":") or not found:
            coordinates = found[word.rstrip(": ")] = []
        else:
            coordinates.append(word)
    return found
