"""Rounding the exact totals that settle a doubt."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treefold_engine.dtypes import Array, DType
from treefold_engine.expr.interpret import evaluate
from treefold_engine.reducers.reducer import Doubt, Reducer, Tally
from treefold_engine.rounding import round_ratio, round_root


def exact_values(reducer: Reducer, doubt: Doubt, state: Sequence[Array], dtype: DType) -> Array:
    """The correctly rounded values of a doubted part, for states along one axis."""
    known = {field.value: values for field, values in zip(reducer.a, state, strict=True)}
    formula = doubt.formula
    top, bottom = formula.ratio(*(_total(tally, known) for tally in doubt.tallies))
    nearest = round_root if formula.is_root else round_ratio
    values = [
        math.nan if formula.needs_positive_bottom and below < 0 else nearest(above, below, dtype)
        for above, below in np.broadcast(*top.beside(bottom)[:2])
    ]
    return np.array(values).astype(dtype)


@dataclass(frozen=True)
class _Exact:
    """Python's integers, and the power of two that they count."""

    units: Any
    exponent: int

    def beside(self, other: _Exact | float) -> tuple[Any, Any, int]:
        """Both counting one power of two."""
        if not isinstance(other, _Exact):
            units, power = other.as_integer_ratio()
            other = _Exact(np.array([units], object), 1 - power.bit_length())
        least = min(self.exponent, other.exponent)
        return self.units << (self.exponent - least), other.units << (other.exponent - least), least

    def __add__(self, other: _Exact) -> _Exact:
        ours, theirs, exponent = self.beside(other)
        return _Exact(ours + theirs, exponent)

    def __sub__(self, other: _Exact | float) -> _Exact:
        ours, theirs, exponent = self.beside(other)
        return _Exact(ours - theirs, exponent)

    def __mul__(self, other: _Exact) -> _Exact:
        return _Exact(self.units * other.units, self.exponent + other.exponent)

    def __abs__(self) -> _Exact:
        return _Exact(abs(self.units), self.exponent)


def _total(tally: Tally, known: dict[str, Array]) -> _Exact:
    """Most limbs are zero, and skipped."""
    limbs = evaluate(tally.limbs, known)
    used = [number for number, limb in enumerate(limbs) if limb.any()] or [0]
    units = sum(limbs[number].astype(object) << (number - used[0]) * tally.width for number in used)
    return _Exact(units, tally.least + used[0] * tally.width)
