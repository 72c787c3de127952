"""The sparse reduction: each output takes in a few cells, each by a share.

Regridding, interpolation and polygons are all this. It is a reduction by groups whose elements are pairs of
a target and a cell, so that a cell may be in several groups or in none.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treefold_engine.chunking import Box
from treefold_engine.dtypes import F64, I32, DType
from treefold_engine.inputs import Decoding
from treefold_engine.logical.nodes import Dims, Node, Table
from treefold_engine.logical.pairs import Pairs
from treefold_engine.logical.reductions import Key, Reduce


@dataclass(frozen=True, eq=False)
class OfPair(Table):
    """Stands for a pair's share, or for its target's place along an axis. Tasks put those in its place."""


def _of_pair(dtype: DType) -> OfPair:
    return OfPair((), (), dtype, np.ones((), dtype), Decoding(dtype))


def share() -> OfPair:
    return _of_pair(F64)


def target_key(length: int) -> Key:
    return Key(_of_pair(I32), length)


class Pairing(NamedTuple):
    """How an op takes in the cells. Those that share their keys must have pairs of one reach."""

    pairs: Pairs
    dims: Dims
    """Those of the pairs' cells."""
    weights: Node | None = None
    """In place of the step's. They may be made from a `share`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Sparse(Reduce):
    pairs: Pairs
    paired: tuple[int, ...]
    """The axes of the pairs' cells. They are among the reduced ones."""

    @cached_property
    def target_keys(self) -> list[int]:
        return [number for number, key in enumerate(self.keys) if isinstance(key.node, OfPair)]

    def targets_in(self, tile: Box) -> Box:
        return tuple(tile[number] for number in self.target_keys)
