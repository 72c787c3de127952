"""A sparse reduction's blocks, as its pairs: what was read is gathered, and then reduced like any groups."""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from treefold_engine.arrays.boxes import slabs, slices_of
from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, shape_of
from treefold_engine.dtypes import I64, Array
from treefold_engine.expr.nodes import var
from treefold_engine.logical.sparse import OfPair, Sparse
from treefold_engine.planning.sparse import layout_memory, pairs_at_once
from treefold_engine.reducers.reducer import INDEX
from treefold_engine.settings import PlanSettings
from treefold_workers.compute.devices.view import dense_strides
from treefold_workers.compute.kernels.fold import labelled
from treefold_workers.compute.kernels.padding import along
from treefold_workers.compute.kernels.segments import Segments, fold_segments, segmented
from treefold_workers.tasks.folding import TileFold
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Work

_INDEX_OF_PAIR = var("index_of_pair", I64)

_layouts: LRUCache[Hashable, list[Segments]] = LRUCache(1, lambda parts: 512 + sum(p.nbytes for p in parts))
"""Each day of an archive has the same pairs."""
_lock = threading.Lock()


def _segments(
    reduction: Sparse, tile: Box, box: Box, is_flat: bool, settings: PlanSettings
) -> Iterator[Segments]:
    global _layouts
    pairs, targets, cells = (
        reduction.pairs,
        reduction.targets_in(tile),
        tuple(box[k] for k in reduction.paired),
    )
    key, room = (pairs.digest, targets, cells, is_flat), layout_memory(settings)
    with _lock:
        _layouts = _layouts if _layouts.maxsize == room else LRUCache(room, _layouts.getsizeof)
        layouts, known = _layouts, _layouts.get(key)
    if known is not None:
        yield from known
        return
    parts, size = list[Segments](), 512
    for each in pairs.within(targets, cells, pairs_at_once(settings)):
        for real in each.at(each.shares != 0).cut(2 * pairs_at_once(settings)):
            part = segmented(real, pairs.targets, pairs.cells, cells, is_flat)
            size += part.nbytes
            parts = [*parts, part] if size <= room // 2 else []
            yield part
    if size <= room // 2:
        with _lock:
            layouts[key] = parts


class Gathered(NamedTuple):
    """Some of a block's pairs. They lie along the first paired axis, and the others have length 1."""

    box: Box
    """Along that axis it counts the segments."""
    terms: BlockTerms
    segments: Segments


def gathered_pairs(
    work: Work, tile: Box, box: Box, terms: BlockTerms, is_flat: bool, is_whole: bool = False
) -> Iterator[Gathered]:
    """`is_whole`: the block is not cut along its other axes."""
    reduction, settings = terms.reduction, work.prepared.settings
    assert isinstance(reduction, Sparse)
    paired, axis = reduction.paired, min(reduction.paired)
    terms = terms.changed(lambda values: _in_one_axis(values, paired, shape_of(box)))
    is_flat = is_flat or any(labels.shape[axis] > 1 for labels in terms.labels)
    beside = tuple(1 if each in paired else len(span) for each, span in enumerate(box))
    for segments in _segments(reduction, tile, box, is_flat, settings):
        own = dict(zip(reduction.target_keys, segments.targets, strict=True))
        most = math.prod(beside) if is_whole else max(1, 2 * pairs_at_once(settings) // len(segments.cells))
        for slab in slabs(beside, most):
            work.check_cancelled()
            part = terms.changed(lambda values: _taken(values, slab, axis, segments.cells))  # noqa: B023
            blocks = [
                Block(along(axis, len(box), segments.shares), block.decoding)
                if isinstance(term, OfPair)
                else block
                for term, block in zip(reduction.elements.terms, part.blocks, strict=True)
            ]
            labels = [
                along(axis, len(box), own[k]) if k in own else each for k, each in enumerate(part.labels)
            ]
            spans = [span[at.start : at.stop] for span, at in zip(box, slab, strict=True)]
            spans[axis] = range(len(segments.targets[0]))
            yield Gathered(tuple(spans), BlockTerms(reduction, blocks, labels), segments)


def _in_one_axis(values: Array, paired: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """The paired axes as one, in the place of the first."""
    if all(values.shape[axis] == 1 for axis in paired):
        return values
    first = min(paired)
    whole = np.broadcast_to(values, [shape[k] if k in paired else n for k, n in enumerate(values.shape)])
    together = np.ascontiguousarray(np.moveaxis(whole, paired, range(first, first + len(paired))))
    return together.reshape(
        [-1 if k == first else 1 if k in paired else n for k, n in enumerate(values.shape)]
    )


def _taken(values: Array, slab: Box, axis: int, cells: Array) -> Array:
    sides = enumerate(zip(slices_of(slab), values.shape, strict=True))
    values = values[tuple(at if length > 1 and each != axis else slice(None) for each, (at, length) in sides)]
    return values if values.shape[axis] == 1 else values.take(cells, axis, mode="wrap")


class SparseFold(TileFold):
    """Folds each segment in a lane, and then the segments' states into their targets'."""

    def __init__(self, work: Work, reduction: Sparse, tile: Box) -> None:
        super().__init__(work.device, reduction, reduction.reducer, tile)
        self._work, self._paired = work, reduction.paired

    def add(self, box: Box, terms: BlockTerms) -> None:
        device, reducer, axis = self._device, self._reducer, min(self._paired)
        groups = self._tile[: len(self._reduction.keys)]
        for own, part, segments in gathered_pairs(self._work, self._tile, box, terms, is_flat=False):
            feed = part._replace(labels=[]).feed(device)
            if reducer.reads_index:
                assert feed.substitutions is not None
                feed = feed._replace(substitutions=(*feed.substitutions, (INDEX, _INDEX_OF_PAIR)))
                feed = feed.reading(_INDEX_OF_PAIR, device.upload(self._indexes(box, own, segments.cells)))
            is_pair = device.upload(along(axis, len(box), segments.is_pair))
            folded = fold_segments(device, reducer, feed, is_pair, shape_of(own), axis, segments.length)
            self.add_feed(own, labelled(folded, [device.upload(each) for each in part.labels], groups))

    def _indexes(self, block: Box, own: Box, cells: Array) -> Array:
        """Each element's number in C order over the reduced axes."""
        reduction, paired, rank = self._reduction, self._paired, len(block)
        strides = dense_strides(
            [n if k in reduction.axes else 1 for k, n in enumerate(reduction.elements.shape)]
        )
        places = np.unravel_index(cells, [len(block[axis]) for axis in paired])
        of_cells = sum(
            (at + block[axis].start) * strides[axis] for axis, at in zip(paired, places, strict=True)
        )
        beside = (along(k, rank, np.array(own[k]) * strides[k]) for k in reduction.axes if k not in paired)
        return np.asarray(sum(beside, along(min(paired), rank, np.asarray(of_cells))))
