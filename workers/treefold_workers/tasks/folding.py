"""Folding blocks into the states of a tile, and recomputing the cells whose rounding is in doubt."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, shape_of
from treefold_engine.dtypes import Array
from treefold_engine.logical.nodes import Node
from treefold_engine.logical.reductions import Reduce, Reduction
from treefold_engine.reducers.build import build_reducer, exact_program
from treefold_engine.reducers.reducer import Reducer
from treefold_engine.reducers.tracing import Program
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.devices.tape import Tape
from treefold_workers.compute.devices.view import View, dense_strides, index_view, memory_order
from treefold_workers.compute.kernels import states
from treefold_workers.compute.kernels.exact import exact_values
from treefold_workers.compute.kernels.feed import Feed, RawTerm, elements
from treefold_workers.compute.kernels.fold import Fold, Slots, group_slot, labelled
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Finishing, Work

Position: TypeAlias = int | Array
"""Along an axis. On a tape there is one for each turn."""


def flat_shape(reduction: Reduce, tile: Box) -> tuple[int, ...]:
    """States have one axis for all of a tile's groups, and then the frame's."""
    keys = len(reduction.keys)
    return (math.prod(shape_of(tile[:keys])), *shape_of(tile[keys:]))


def corner_in(reduction: Reduce, tile: Box, box: Box) -> list[Position]:
    """Where a block's first element lands among a tile's cells, leaving out the groups."""
    return _cell_of(reduction, tile, [span.start for span in box])


def _cell_of(reduction: Reduce, tile: Box, corner: Sequence[Position]) -> list[Position]:
    sides = enumerate(zip(corner, tile[len(reduction.keys) :], strict=True))
    return [0 if axis in reduction.axes else start - cells.start for axis, (start, cells) in sides]


class TileFold:
    """Folds blocks into the states of one tile."""

    def __init__(self, device: Device, reduction: Reduce, reducer: Reducer, tile: Box) -> None:
        self._device, self._reduction, self._reducer, self._tile = device, reduction, reducer, tile
        self.shape = flat_shape(reduction, tile)
        self._started: tuple[View, Fold] | None = None
        self._begun: tuple[Array, ...] = ()
        counted = set(reduction.axes) - set(reduction.repeats)
        lengths = [n if axis in counted else 1 for axis, n in enumerate(reduction.elements.shape)]
        self._index = index_view(dense_strides(lengths))

    @property
    def state(self) -> View:
        if self._started:
            return self._started[0]
        return states.new_state(self._device, self._reducer, self.shape)

    @property
    def may_go_row_by_row(self) -> bool:
        return self._reducer.ordered and len(self._reduction.axes) > 1

    def go_on_from(self, fields: Sequence[Array]) -> None:
        """Fold on into another leaf's states, which the CPU changes in place."""
        self._begun = tuple(fields)
        self._begin(self._device.upload(*fields))

    def fields(self) -> tuple[Array, ...]:
        return self._begun or self._device.download(self.state, self.shape)

    def add(self, box: Box, terms: BlockTerms) -> None:
        self.add_feed(box, terms.feed(self._device, self._tile[: len(self._reduction.keys)]))

    def add_feed(self, box: Box, feed: Feed) -> None:
        corner = [span.start for span in box]
        self._folding(corner, shape_of(box), feed)()

    def record(
        self, tape: Tape, corner: Sequence[Array], shape: Sequence[int], term: Callable[[Node], RawTerm]
    ) -> None:
        """Add a block in each turn of the tape. `corner` has their starts along each axis."""
        assert isinstance(self._device, Cpu)
        reduction = self._reduction
        feed = elements(reduction.elements.formula, list(map(term, reduction.elements.terms)))
        labels = [term(key.node).view for key in reduction.keys]
        fold = self._folding(corner, shape, labelled(feed, labels, self._tile[: len(labels)]))
        with self._device.recording(tape):
            fold()

    def _folding(self, corner: Sequence[Position], shape: Sequence[int], feed: Feed) -> Callable[[], None]:
        """The states are made at once, and the fold when it is called."""
        if self._reducer.reads_index or not feed.views:
            feed = feed.with_index(self._index.at(corner))
        state, fold = self._started or self._begin(self._new_state(feed))
        cells = state.strided(state.strides[1:]).at(_cell_of(self._reduction, self._tile, corner))
        return partial(fold.add, feed, shape, cells)

    def _new_state(self, feed: Feed) -> View:
        # States lie in the source's own order, so that both are read in whole vectors.
        order = [0, *(axis + 1 for axis in memory_order(feed.views[0].strides))]
        return states.new_state(self._device, self._reducer, self.shape, order)

    def _begin(self, state: View) -> tuple[View, Fold]:
        slots = _slots(self._reduction, state, self.shape)
        self._started = state, Fold(self._device, self._reducer, self._reduction.axes, slots)
        return self._started


def _slots(reduction: Reduce, state: View, shape: Sequence[int]) -> Slots | None:
    if not (keys := reduction.keys):
        return None
    return Slots(group_slot(len(keys)), shape[0], state.strides[0], reduction.has_runs)


def finished(work: Work, device: Device, reducer: Reducer, state: View, shape: Sequence[int]) -> Finishing:
    return work.finishing(reducer, states.finish(device, reducer, state, shape))


def fold_at_once(work: Work, reduction: Reduce, cells: Box, terms: BlockTerms) -> dict[str, Block]:
    """Fold a reduction without groups whose elements are all at hand, and settle its doubts here."""
    box = reduction.reads(cells)
    tile_fold = TileFold(work.device, reduction, reduction.reducer, cells)
    tile_fold.add(box, terms)
    finishing = finished(work, work.device, reduction.reducer, tile_fold.state, tile_fold.shape)
    points = doubtful_cells(finishing)
    if points is not None:
        exact = ExactFold(work.cpu, reduction, (), points.shape[1])
        exact.add(range(points.shape[1]), points[1:], box, terms)
        for name, values in settled(work, exact.reducer, exact.fields()).items():
            finishing.values[name][tuple(points)] = values[0]
    return {name: block._replace(values=block.values[0, ...]) for name, block in finishing.blocks().items()}


def doubtful_cells(finishing: Finishing) -> Array | None:
    """The positions of the cells in doubt, with a row for each axis."""
    doubtful = finishing.doubtful
    return None if doubtful is None else np.array(np.nonzero(doubtful))


def exact_reducer(reduction: Reduction) -> Reducer:
    assert isinstance(reduction.method, Program)
    return build_reducer(exact_program(reduction.method))


class ExactFold:
    """Exact totals for some kept positions, in each of some groups. Only their elements are gathered."""

    def __init__(self, device: Device, reduction: Reduce, groups: Box, count: int) -> None:
        self._device, self._reduction, self._groups = device, reduction, groups
        self.reducer = exact_reducer(reduction)
        self._shape = math.prod(shape_of(groups)), count
        self._state = states.new_state(device, self.reducer, self._shape)
        axes = range(1, 1 + len(reduction.axes))
        self._fold = Fold(device, self.reducer, axes, _slots(reduction, self._state, self._shape))

    def add(self, numbers: range, points: Array, box: Box, terms: BlockTerms) -> None:
        """`numbers` say which of the cells these are, and `points` where they lie in the block."""
        axes = self._reduction.axes
        feed = terms.changed(partial(gathered, points=points, axes=axes)).feed(self._device, self._groups)
        feed = feed if feed.views else feed.with_index(index_view([0] * (1 + len(axes))))
        cells = self._state.strided((self._state.strides[1], *[0] * len(axes))).at([numbers.start])
        self._fold.add(feed, (len(numbers), *(len(box[axis]) for axis in axes)), cells)

    def fields(self) -> tuple[Array, ...]:
        return self._device.download(self._state, self._shape)


def gathered(values: Array, points: Array, axes: Sequence[int]) -> Array:
    """The points' elements, with an axis for the points and then the reduced axes."""
    kept = [axis for axis in range(values.ndim) if axis not in axes]
    index = (points[axis] if values.shape[axis] > 1 else np.zeros(1, int) for axis in kept)
    return np.asarray(values.transpose(*kept, *axes)[np.newaxis][(np.zeros(1, int), *index)])


def settled(work: Work, reducer: Reducer, state: Sequence[Array]) -> dict[str, Array]:
    """The outputs of an exact reducer, with every doubtful one taken from its totals."""
    values, _, doubts = finished(work, work.cpu, reducer, work.cpu.upload(*state), state[0].shape)
    for doubt, in_doubt in zip(reducer.doubts, doubts, strict=True):
        output = values[doubt.output]
        part = (output.real, output.imag)[doubt.part] if output.dtype.kind == "c" else output
        part[in_doubt] = exact_values(reducer, doubt, [field[in_doubt] for field in state], part.dtype)
    return values
