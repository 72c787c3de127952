"""Stored values whose meaning a file leaves open. A job that reads one is refused, and any other runs."""

from typing import NamedTuple, TypeAlias

import numpy as np

from treefold_engine.dtypes import Array


class ValueRange(NamedTuple):
    low: np.generic | None = None
    high: np.generic | None = None

    def exclude(self, values: Array) -> Array:
        beyond = np.zeros(values.shape, bool)
        if self.low is not None:
            beyond |= values < self.low
        if self.high is not None:
            beyond |= values > self.high
        return beyond


class Equal(NamedTuple):
    value: np.generic
    refusal: str

    def is_in(self, values: Array) -> bool:
        return bool(np.any(values == self.value))


class Disputed(NamedTuple):
    """Outside one reading of a valid range, inside the other, and not one of the `markers`."""

    one: ValueRange
    other: ValueRange
    markers: tuple[np.generic, ...]
    refusal: str

    def is_in(self, values: Array) -> bool:
        found = self.one.exclude(values) & ~self.other.exclude(values)
        return not np.isin(values[found], self.markers).all()


class Every(NamedTuple):
    """Refusing these only once they are read leaves a file's other variables, and its description, usable."""

    refusal: str

    def is_in(self, values: Array) -> bool:
        return True


Suspect: TypeAlias = Equal | Disputed | Every
