"""What the planner knows of a job's sources: their metadata, after selection."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from treefold_engine.chunking import AxisChunks
from treefold_engine.dtypes import Array, DType
from treefold_engine.errors import brief, invalid, suggest


@dataclass(frozen=True)
class Decoding:
    """How kernels turn stored values into an operand. `_Unsigned` is already applied, by a view.

    A stored value is missing if it equals one of `missing` or lies outside the valid range; these are
    scalars of the stored dtype. Any other becomes `value * scale + offset`, computed in the dtype of those
    two, and is then widened to `dtype`.
    """

    dtype: DType
    missing: tuple[np.generic, ...] = ()
    valid_min: np.generic | None = None
    valid_max: np.generic | None = None
    scale: np.floating[Any] | None = None
    offset: np.floating[Any] | None = None

    @property
    def unpacked(self) -> DType:
        return next((each.dtype for each in (self.scale, self.offset) if each is not None), self.dtype)


@dataclass(frozen=True)
class ArrayInfo:
    shape: tuple[int, ...]
    dtype: DType
    """After decoding, in native byte order."""
    chunks: tuple[AxisChunks, ...]
    stored_itemsize: int
    chunk_bytes: int
    """What one stored chunk takes once decompressed; 0 where any box can be read without reading more."""
    declares_missing: bool = False
    skipna: bool = False
    """The default for a job that does not say."""


@dataclass(frozen=True)
class Dimensions:
    """A source's dimension names, and the axes that selecting one value has dropped."""

    names: tuple[str, ...]
    dropped: frozenset[int] = frozenset()

    @property
    def remaining(self) -> tuple[str, ...]:
        return tuple(name for axis, name in enumerate(self.names) if axis not in self.dropped)

    def in_source(self, dim: int | str, field: str) -> int:
        """The source's axis for a name or number. JSON keys are strings, so "1" is a number too."""
        rank = len(self.names)
        if isinstance(dim, str):
            if self.names.count(dim) > 1:
                raise invalid(f"Several axes are named {brief(dim)}. Give the axis's number.", field)
            if dim in self.names:
                return self.names.index(dim)
            if not (dim.removeprefix("-").isdecimal() and len(dim) < 10):
                raise invalid(f"Unknown dimension {brief(dim)}. {suggest(dim, self.names)}", field)
            dim = int(dim)
        if not -rank <= dim < rank:
            remedy = f"Use {-rank} to {rank - 1}." if rank else "A scalar has no axes."
            raise invalid(f"Axis {dim} is out of range for a source of rank {rank}. {remedy}", field)
        return dim % rank

    def in_selection(self, dims: Iterable[int | str], field: str) -> tuple[int, ...]:
        """The selection's axes for names or numbers of the source, in the order given."""
        axes: list[int] = []
        for dim in dims:
            axis = self.in_source(dim, field)
            if axis in self.dropped:
                raise invalid(f"Axis {brief(dim)} was dropped by selecting one value. Select a range.", field)
            if axis in axes:
                raise invalid(
                    f"Axis {brief(dim)} repeats axis {axis} of a source of rank {len(self.names)}. "
                    "Name each axis once.",
                    field,
                )
            axes.append(axis)
        return tuple(axis - sum(gone < axis for gone in self.dropped) for axis in axes)


@dataclass(frozen=True, eq=False)
class Grouping:
    name: str
    """The group axis's name in the result."""
    axes: tuple[int, ...]
    """The grouped axes of the selection, ascending."""
    count: int
    codes: Array | None
    """Each position's group (-1: none) if one axis of moderate length is grouped, to plan by."""


@dataclass(frozen=True)
class Inputs:
    """Weights and `where` have the operands' rank and axis order, with length 1 where they broadcast."""

    dimensions: Dimensions
    operands: tuple[ArrayInfo, ...]
    weights: ArrayInfo | None = None
    where: ArrayInfo | None = None
    grouping: Grouping | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.operands[0].shape

    @property
    def arrays(self) -> tuple[ArrayInfo, ...]:
        return tuple(info for info in (*self.operands, self.weights, self.where) if info is not None)
