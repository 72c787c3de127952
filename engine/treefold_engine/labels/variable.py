"""An array with its names and coordinates, as a job sees it while it is prepared."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.arrays.source import Source
from treefold_engine.dtypes import I64
from treefold_engine.errors import TreefoldError, brief, human_bytes, invalid, suggest, too_large
from treefold_engine.labels.comparing import LabelValues
from treefold_engine.labels.dates import NAT, Times, to_times
from treefold_engine.labels.reading import read_labels
from treefold_engine.settings import GIB

_MOST_LABEL_BYTES = 2 * GIB


class Variable(ABC):
    title: str
    """What messages call it."""
    name: str | None
    shape: tuple[int, ...]
    dims: tuple[str, ...] | None
    attrs: dict[str, Any]
    """Without those that decoding has used up."""
    warnings: list[str]
    remote = False
    """Whether reads take long enough to be worth running side by side."""
    digest: bytes | None = None
    """Variables that have the same one hold the same labels."""

    @property
    @abstractmethod
    def source(self) -> Source:
        """Text is a source too, of a NumPy string dtype, for `read_decoded`."""

    @property
    def same_units(self) -> bool:
        """Whether `attrs` give the units and calendar of every file. If not, use `times`."""
        return True

    @property
    def history(self) -> str:
        """What its file says of how it was made."""
        return ""

    @abstractmethod
    def coordinate_names(self) -> list[str]:
        """Its dimension, auxiliary and scalar coordinates."""

    @abstractmethod
    def sibling_names(self) -> list[str]: ...

    @abstractmethod
    def find(self, name: str) -> Variable | None:
        """A coordinate or other variable from the same place, if there is one by that name."""

    def sibling(self, name: str) -> Variable:
        found = self.find(name)
        if found is None:
            raise self.unknown(name)
        return found

    def unknown(self, name: str) -> TreefoldError:
        remedy = suggest(name, self.sibling_names())
        return invalid(f"There is no coordinate or variable {brief(name)} beside {self.title}. {remedy}")

    def in_each_file(self) -> Sequence[Variable]:
        """What it takes from its files, in order. A file comes more than once if others lie in between."""
        return [self]

    def labels(self) -> LabelValues:
        size = self.source.info.dtype.itemsize * math.prod(self.shape)
        if size > _MOST_LABEL_BYTES:
            raise too_large(
                f"{self.title} takes {human_bytes(size)}; labels may take {human_bytes(_MOST_LABEL_BYTES)}."
            )
        return LabelValues(read_labels(self.source), self.attrs)

    def times(self) -> Times | None:
        """Its dates or durations, if it holds any."""
        labels = self.labels()
        if self.source.info.dtype.kind not in "iu" or labels.values.dtype.kind != "f":
            return to_times(*labels)
        values, missing = read_decoded(self.source)  # As floats they would lose their nanoseconds.
        return to_times(np.where(missing, NAT, values.astype(I64)), self.attrs)


class GivenVariable(Variable):
    def __init__(
        self, title: str, name: str | None, source: Source, dims: list[str] | None, attrs: dict[str, Any]
    ) -> None:
        self.title = title
        self.name = name
        self.attrs = dict(attrs)
        self.warnings = []
        self._source, self.shape = source, source.info.shape
        self.dims = None if dims is None else tuple(dims)
        self.coordinates: dict[str, Variable] = {}
        if dims is not None and not len(dims) == len(set(dims)) == len(self.shape):
            raise invalid(
                f"The dims of {title} are {brief(dims)}, but its shape is {self.shape}. "
                "Give each axis a name of its own."
            )

    @property
    def source(self) -> Source:
        return self._source

    def coordinate_names(self) -> list[str]:
        return [
            name for name, other in self.coordinates.items() if set(other.dims or ()) <= set(self.dims or ())
        ]

    def sibling_names(self) -> list[str]:
        return list(self.coordinates)

    def find(self, name: str) -> Variable | None:
        return self.coordinates.get(name)


def is_plain(name: str) -> bool:
    return name.isprintable() and not any(part in ("", ".", "..") for part in name.split("/"))
