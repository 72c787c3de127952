"""What the planner knows of a job's sources: their metadata, after selection."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from treefold_engine.chunking import AxisChunks
from treefold_engine.dtypes import DType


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
    """Whether its NaN are skipped by a job that does not say."""
    has_blanks: bool = False
    """Whether some of it may lie in no file, and so be missing."""
    cursor_bytes: int | None = None
    """If a chunk can be decoded slab by slab, in C order: the memory that keeps one's place in it. It is 0
    where slabs can be had in any order."""
