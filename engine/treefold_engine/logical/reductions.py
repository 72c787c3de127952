"""The reductions of a logical plan. Each fills a grid of cells, of which its results are views."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from treefold_engine.chunking import Box, box_of, part_of
from treefold_engine.dtypes import Array
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.nodes import Node, Shape, Table
from treefold_engine.ops.ranks import RankOp
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.reducer import Reducer
from treefold_engine.reducers.tracing import Program
from treefold_engine.windows import AxisWindow

_reducers: WeakKeyDictionary[Reduction, Reducer] = WeakKeyDictionary()
"""Every block asks, and hashing a program is slow. A reducer does not pickle, so it is kept apart."""


class Key(NamedTuple):
    node: Node
    """Each element's group as int32; -1 for none."""
    groups: int

    @property
    def has_runs(self) -> bool:
        """Whether neighbours are known to share their group, as days do their month."""
        if not isinstance(self.node, Table):
            return False
        return 4 * int(np.count_nonzero(np.diff(self.node.values.ravel()))) <= self.node.size


class Ranks(NamedTuple):
    """Ops that need their elements in order, and so have no small state."""

    ops: tuple[RankOp, ...]
    min_count: int
    is_tallied: bool = False
    """Each gives the commonest value, which a count of each value shows as well."""


@dataclass(frozen=True, eq=False)
class Reduction:
    step: str
    """What plans call it."""
    elements: Elements
    method: Program | Ranks
    keys: tuple[Key, ...]

    @property
    def cells(self) -> Shape:
        return self.elements.shape

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (*self.elements.terms, *(key.node for key in self.keys))

    @property
    def reducer(self) -> Reducer:
        assert isinstance(self.method, Program)
        return _reducers.get(self) or _reducers.setdefault(self, build_reducer(self.method))

    @property
    def is_free_of_chunking(self) -> bool:
        return isinstance(self.method, Ranks) or self.reducer.is_order_free

    @property
    def may_leave_gaps(self) -> bool:
        """Whether NaN among its results may mean no value, and so is skipped by whatever reduces them."""
        elements, method = self.elements, self.method
        has_totals_that_lack = isinstance(method, Program) and method.emptiness != "identity"
        return bool(elements.skipna or elements.mask or method.min_count or self.keys or has_totals_that_lack)

    def reads(self, cells: Box) -> Box:
        """The elements that these cells take in."""
        return cells


@dataclass(frozen=True, eq=False)
class Reduce(Reduction):
    """Over axes and groups. Cells have an axis for each key, then the elements' with length 1 if reduced."""

    axes: tuple[int, ...]
    repeats: tuple[int, ...] = ()
    """The reduced axes that only bring each element to its neighbouring groups."""

    @cached_property
    def cells(self) -> Shape:
        kept = (1 if axis in self.axes else n for axis, n in enumerate(self.elements.shape))
        return (*(key.groups for key in self.keys), *kept)

    @property
    def reduced_size(self) -> int:
        return math.prod(self.elements.shape[axis] for axis in self.axes)

    def reads(self, cells: Box) -> Box:
        sides = enumerate(zip(box_of(self.elements.shape), cells[len(self.keys) :], strict=True))
        return tuple(whole if axis in self.axes else span for axis, (whole, span) in sides)

    @cached_property
    def has_runs(self) -> bool:
        """Of all its keys. Finding out reads their tables, and every task asks."""
        return all(key.has_runs for key in self.keys)


@dataclass(frozen=True, eq=False)
class Window(Reduction):
    windows: tuple[AxisWindow, ...]
    taps: Array | None = None
    """Each tap's weight, with an axis for each of the window's."""

    @cached_property
    def cells(self) -> Shape:
        return tuple(window.outputs for window in self.windows)

    @property
    def is_free_of_chunking(self) -> bool:
        return True

    def reads(self, cells: Box) -> Box:
        return tuple(w.cells(w.taps(span)) for w, span in zip(self.windows, cells, strict=True))


@dataclass(frozen=True, eq=False)
class Scan(Reduction):
    """Its cells must be computed in order along the axis, since each goes on from the one before."""

    axis: int


@dataclass(frozen=True, eq=False)
class Result(Node):
    """One output of a reduction."""

    reduction: Reduction
    name: str
    axes: tuple[int | None, ...]
    """The cells' axis for each dimension. None, which comes first, is an axis of the op's own."""

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.reduction.inputs

    @property
    def depth(self) -> int:
        return 1

    def cells_of(self, box: Box) -> Box:
        spans = dict(zip(self.axes, box, strict=True))
        return tuple(spans.get(axis, range(1)) for axis in range(len(self.reduction.cells)))

    def box_of(self, cells: Box) -> Box:
        sides = zip(self.axes, self.shape, strict=True)
        return tuple(range(length) if axis is None else cells[axis] for axis, length in sides)

    def arranged(self, values: Array) -> Array:
        """Values that have the cells' axes, after any of the op's own, with this array's instead."""
        own = self.axes.count(None)
        order = [0 if axis is None else axis + own for axis in self.axes]
        dropped = [axis for axis in range(values.ndim) if axis not in order]
        return part_of(values.transpose((*order, *dropped)), [slice(None)] * len(order) + [0] * len(dropped))
