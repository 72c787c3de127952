"""Gathering the keys that ops on ordered elements sort, by axes and groups."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, shape_of
from treefold_engine.decoding import with_gaps
from treefold_engine.dtypes import BOOL, I32, Array
from treefold_engine.expr.functions import where
from treefold_engine.logical.reductions import Ranks, Reduce
from treefold_engine.planning.stored import Runs
from treefold_engine.planning.tuning import SORT_BATCH
from treefold_engine.reducers.reducer import VALID, WEIGHT, operand
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.view import dense_strides
from treefold_workers.compute.kernels import order
from treefold_workers.compute.kernels.ranking import Ranking
from treefold_workers.tasks.folding import TileFold
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Work


def blocks_of(work: Work, ranking: Ranking, shape: Sequence[int]) -> dict[str, Block]:
    outputs = ranking.outputs(work.cpu).items()
    return {
        name: Block(*with_gaps(*(a.reshape((*a.shape[:-1], *shape)) for a in pair))) for name, pair in outputs
    }


class Sorter:
    """A row of keys for each of a tile's kept positions, with a column for each element that it takes in."""

    def __init__(self, work: Work, reduction: Reduce, tile: Box, spans: Runs) -> None:
        elements, keys = reduction.elements, len(reduction.keys)
        self._work, self._reduction, self._groups = work, reduction, tile[:keys]
        self._dtype = elements.operands[0].dtype
        self._spans = [
            spans[axis] if axis in reduction.axes else [span] for axis, span in enumerate(tile[keys:])
        ]
        self._starts = [list(itertools.accumulate(map(len, along), initial=0)) for along in self._spans]
        kept = shape_of(tile[keys:])
        row = [starts[-1] if axis in reduction.axes else 1 for axis, starts in enumerate(self._starts)]
        self._rows, self._length = math.prod(kept), math.prod(row)
        # Rows a power of two apart would all fall in one cache set.
        self._pitch = self._length + 64 // self._dtype.itemsize * (self._length % 128 == 0)
        self._emitted = (
            order.sort_key(self._dtype),
            *([where(VALID, WEIGHT, 0)] if elements.weights else []),
        )
        self._table = work.cpu.allocate([each.dtype for each in self._emitted], (self._rows, self._pitch))
        self._strides = [
            k * self._pitch + r for k, r in zip(dense_strides(kept), dense_strides(row), strict=True)
        ]
        self._census = TileFold(work.cpu, reduction, order.census(self._dtype), tile)
        self._beside = [np.zeros(kept, node.dtype) for node in elements.operands[1:]]
        spanned = {elements.dims.index(dim) for key in reduction.keys for dim in key.node.dims}
        self._row, self._kept = row, kept
        self._labels = np.full(
            [each[-1] if axis in spanned else 1 for axis, each in enumerate(self._starts)], -1, I32
        )
        self._labels_vary_by_row = bool(spanned - set(reduction.axes))

    def add(self, box: Box, terms: BlockTerms) -> None:
        device, axes = self._work.cpu, self._reduction.axes
        feed = terms.feed(device, self._groups)
        corner = [self._place(axis, span.start) for axis, span in enumerate(box)]
        loop = Loop(feed.inputs, feed.scalars, emit=feed.express(self._emitted))
        # Lanes along a row of keys write whole cache lines, which is three times as quick as scattering.
        is_long = any(len(box[axis]) >= 16 for axis in axes)
        down = [axis for axis in range(len(box)) if (axis in axes) != is_long]
        target = self._table.strided(self._strides).at(corner)
        device.launch(loop, shape_of(box), [*feed.views, target], down, feed.scalar_bits)
        self._census.add_feed(box, feed)

        def part(values: Array) -> tuple[slice, ...]:
            sides = zip(corner, box, values.shape, strict=True)
            return tuple(
                slice(at, at + len(span)) if length > 1 else slice(None) for at, span, length in sides
            )

        for values in self._beside:
            (values[part(values)],) = feed.emit(
                device, (operand(1, values.dtype),), values[part(values)].shape
            )
        if self._groups:
            self._labels[part(self._labels)] = slots_of(terms.labels, self._groups)

    def finish(self) -> dict[str, Block]:
        work, method, shape = self._work, self._reduction.method, self._census.shape
        assert isinstance(method, Ranks)
        census = (np.ascontiguousarray(each).ravel() for each in work.cpu.download(self._census.state, shape))
        ranking = Ranking(method, self._dtype, *census)
        tables = [
            each[:, : self._length] for each in work.cpu.download(self._table, (self._rows, self._pitch))
        ]
        labels = self._labels_by_row() if self._labels_vary_by_row else None
        for group, columns in self._columns():
            size = max(1, SORT_BATCH // (self._length if isinstance(columns, slice) else len(columns)))
            for first in range(0, self._rows, size):
                work.check_cancelled()
                rows = slice(first, min(self._rows, first + size))
                keys, *weights = (table[rows, columns] for table in tables)
                if labels is not None:
                    keys = np.where(labels[rows] == group, keys, np.iinfo(keys.dtype).max)
                    weights = [each * (labels[rows] == group) for each in weights]
                cells = slice(group * self._rows + rows.start, group * self._rows + rows.stop)
                beside = self._beside[0].reshape(-1)[rows] if self._beside else None
                ranking.sort(work.cpu, cells, keys, weights[0] if weights else None, beside)
        return blocks_of(work, ranking, shape)

    def _place(self, axis: int, position: int) -> int:
        number = bisect_right(self._spans[axis], position, key=lambda span: span.start) - 1
        return self._starts[axis][number] + position - self._spans[axis][number].start

    def _labels_by_row(self) -> Array:
        axes = self._reduction.axes
        whole = np.broadcast_to(self._labels, [starts[-1] for starts in self._starts])
        return np.moveaxis(whole, axes, range(-len(axes), 0)).reshape(self._rows, self._length)

    def _columns(self) -> Iterator[tuple[int, Array | slice]]:
        """Each group that has elements, counted from the tile's first, and the columns that may hold them."""
        if not self._length:
            return
        if not self._groups or self._labels_vary_by_row:
            groups = np.unique(self._labels) if self._groups else np.zeros(1, int)
            yield from ((group, slice(None)) for group in groups[groups >= 0].tolist())
            return
        flat = np.broadcast_to(self._labels, self._row).ravel()
        by_label = np.argsort(flat, kind="stable")
        borders = np.searchsorted(flat[by_label], np.arange(self._census.shape[0] + 1))
        for group in np.flatnonzero(np.diff(borders)).tolist():
            yield group, by_label[borders[group] : borders[group + 1]]


def slots_of(labels: Sequence[Array], groups: Box) -> Array:
    """Each element's slot among the groups, as `group_slot` numbers them, or -1."""
    slots, is_inside = np.zeros((), I32), np.ones((), BOOL)
    for values, span in zip(labels, groups, strict=True):
        slots = slots * len(span) + (values - span.start)
        is_inside = is_inside & (values >= span.start) & (values < span.stop)
    return np.where(is_inside, slots, -1)


def sort_at_once(work: Work, reduction: Reduce, cells: Box, terms: BlockTerms) -> dict[str, Block]:
    """The outputs of a reduction without groups whose elements are all at hand."""
    box = reduction.reads(cells)
    sorter = Sorter(work, reduction, cells, [[span] for span in box])
    if all(box):
        sorter.add(box, terms)
    blocks = sorter.finish().items()
    return {name: block._replace(values=block.values.squeeze(-1 - len(cells))) for name, block in blocks}
