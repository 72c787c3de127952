"""One output of a finished result, with its labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from treefold_engine.dtypes import DType
from treefold_workers.results.layout import ResultArray


class CellBounds(NamedTuple):
    attribute: str
    """The coordinate's that names them: `bounds`, or `climatology`."""
    array: ResultArray


@dataclass(frozen=True)
class StoredOutput:
    """Names here are the user's. Those in the stored arrays are keys, which differ where a name is unsafe."""

    name: str
    dims: tuple[str, ...]
    array: ResultArray
    coordinates: Mapping[str, ResultArray]
    bounds: Mapping[str, CellBounds] = field(default_factory=dict)
    """By their coordinates' keys."""
    about: Mapping[str, str] = field(default_factory=dict)
    """The attributes of the whole result that a file of it carries."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """Those of them that its job gave it."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    def dims_of(self, coordinate: ResultArray) -> tuple[str, ...]:
        return tuple(self.dims[self.array.dims.index(key)] for key in coordinate.dims)
