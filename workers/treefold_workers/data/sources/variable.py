"""An array with its names and coordinates, as a job sees it while it is prepared."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from treefold_engine.dtypes import F64
from treefold_engine.errors import TreefoldError, brief, human_bytes, invalid, suggest, too_large
from treefold_engine.settings import GIB
from treefold_workers.data.sources.dates import as_time_variable
from treefold_workers.data.sources.decoded import read_decoded
from treefold_workers.data.sources.dimensions import placeholders
from treefold_workers.data.sources.protocol import Source

if TYPE_CHECKING:
    import xarray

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

    @property
    @abstractmethod
    def source(self) -> Source:
        """Text is a source too, of a NumPy string dtype, for `read_decoded`."""

    @property
    def same_units(self) -> bool:
        """Whether `attrs` give the units and calendar of every file. If not, use `load`."""
        return True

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

    def load(self, use_cftime: bool | None = None) -> xarray.Variable:
        """The values as xarray would give them: dates decoded, missing numbers as NaN."""
        import xarray

        size = self.source.info.dtype.itemsize * float(np.prod(self.shape, dtype=F64))
        if size > _MOST_LABEL_BYTES:
            raise too_large(
                f"{self.title} takes {human_bytes(size)}; labels may take {human_bytes(_MOST_LABEL_BYTES)}."
            )
        values, missing = read_decoded(self.source)
        dims = self.dims or placeholders(values.ndim)
        times = as_time_variable(dims, values, missing, self.attrs, use_cftime)
        if times is not None:
            return times
        if values.dtype.kind in "iu" and missing.any():
            values = np.where(missing, np.nan, values)
        elif values.dtype.kind == "S":
            values = np.char.decode(values, "utf-8", "replace")
        return xarray.Variable(dims, values, self.attrs)
