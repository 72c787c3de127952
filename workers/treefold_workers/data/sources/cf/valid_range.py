"""`valid_range`, `valid_min` and `valid_max`, as limits on stored values."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import DType
from treefold_engine.planning.stages import Remark
from treefold_workers.data.sources.cf.attributes import as_stored, numbers_in, shown
from treefold_workers.data.sources.cf.packing import Packing
from treefold_workers.data.sources.formats.container import StoredArray
from treefold_workers.data.sources.suspects import Outside


class ValidRange(NamedTuple):
    low: np.generic | None = None
    high: np.generic | None = None
    wording: str = ""
    """The attributes, as their writer gave them."""

    @property
    def declared(self) -> bool:
        return self.low is not None or self.high is not None

    def suspects(self, title: str, markers: tuple[np.generic, ...]) -> list[Outside]:
        text = (
            f"Values of {title} that no fill value marks lie outside its {self.wording}, and were taken as "
            "missing. If the range is wrong, correct it, or set `decode` to false to read the stored values."
        )
        return [Outside(self.low, self.high, markers, Remark(text))] if self.declared else []


def find_valid_range(
    array: StoredArray, stored: DType, seen: DType, packing: Packing, warnings: list[str]
) -> ValidRange:
    pair = numbers_in(array.attrs.get("valid_range")) or []
    names = ["valid_range"] * 2 if len(pair) == 2 else ["valid_min", "valid_max"]
    given = {name: array.attrs[name] for name in names if array.attrs.get(name) is not None}
    if not given or seen.kind == "c":
        return ValidRange()
    wording = " and ".join(f"{name} of {shown(value)}" for name, value in given.items())
    if len(pair) != 2:
        pair = [(numbers_in(given.get(name)) or [None])[0] for name in names]
    numbers = [number if isinstance(number, int | float) and number == number else None for number in pair]

    if _is_unpacked(numbers, stored, seen, packing):
        low, high = _packed(numbers, seen, packing)
        wording += " (in unpacked units)"
    else:
        low, high = (_limit(number, stored, seen) for number in numbers)
        unusable = {
            name
            for name, number, limit in zip(names, pair, (low, high), strict=True)
            if name in given and limit is None and number == number
        }
        for name in sorted(unusable):
            warnings.append(
                f"The {name} of {array.title}, {shown(given[name])}, was ignored: {seen} cannot hold it."
            )
        if "valid_range" in unusable:
            return ValidRange()
    if low is not None and high is not None and low > high:
        warnings.append(f"The {wording} of {array.title} was ignored: the limits run backwards.")
        return ValidRange()
    return ValidRange(low, high, wording)


def _limit(number: float | None, stored: DType, seen: DType) -> Any:
    """A float64 limit of float32 data means its nearest float32, which is what a value at the limit holds."""
    return as_stored(number, stored, seen, may_round=True)


def _is_unpacked(numbers: list[Any], stored: DType, seen: DType, packing: Packing) -> bool:
    """CF wants limits in stored units and the stored type. Those of another type often are not."""
    known = [number for number in numbers if number is not None]
    is_packed = packing.scale is not None or packing.offset is not None
    if seen.kind not in "iu" or not is_packed or packing.scale == 0 or not all(map(math.isfinite, known)):
        return False
    if all(isinstance(number, int) and _limit(number, stored, seen) is not None for number in known):
        return False
    if len(known) == 1 or any(number != int(number) for number in known):
        return True
    # Packing spreads the valid values over most of the type, so take the reading that comes nearer to that.
    share = max(1, abs(known[1] - known[0])) / 256**seen.itemsize
    unpacked_share = share / abs(float(packing.scale or 1))
    return abs(math.log(unpacked_share)) <= abs(math.log(share))


def _packed(numbers: list[Any], seen: DType, packing: Packing) -> list[Any]:
    """Each limit rounds as a value at it did when it was packed."""
    scale = float(packing.scale or 1)
    offset = float(packing.offset or 0)
    bounds = np.iinfo(seen)
    steps = [None if number is None else (number - offset) / scale for number in numbers]
    limits = [
        None if step is None else seen.type(round(min(max(step, bounds.min), bounds.max))) for step in steps
    ]
    return limits if scale > 0 else limits[::-1]
