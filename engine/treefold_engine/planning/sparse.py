"""What a sparse reduction changes in a plan: blocks that no pair touches are passed over."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from treefold_engine.chunking import Box, box_of
from treefold_engine.dtypes import Array
from treefold_engine.logical.nodes import Shape
from treefold_engine.logical.reductions import Ranks, Reduce
from treefold_engine.logical.sparse import Sparse
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.stored import Runs
from treefold_engine.settings import PlanSettings

BYTES_PER_SORTED = 64
"""An element's key, weight and cell, and the same again in order."""
_BYTES_PER_PAIR = 256
"""While pairs are worked out and laid on lanes."""


def pairs_at_once(settings: PlanSettings) -> int:
    """What is gathered for so many stays in the cache."""
    return max(2**8, min(2**18, settings.task_memory // 2**12))


def layout_memory(settings: PlanSettings) -> int:
    """For the pairs of blocks that come again. All tasks of a worker share it."""
    return settings.task_memory // 8


def pairing_memory(members: Sequence[Reduce], settings: PlanSettings) -> int:
    if not isinstance(members[0], Sparse):
        return 0
    state = max(0 if isinstance(each.method, Ranks) else each.reducer.state_bytes for each in members)
    return layout_memory(settings) + pairs_at_once(settings) * (_BYTES_PER_PAIR + 2 * state)


def apart_where_sparse(reduction: Reduce, reading: Reading) -> tuple[Reading, float]:
    """Blocks that join no chunk which is not needed, and the share of those in its spans that are."""
    if not isinstance(reduction, Sparse) or not all(reading.shape):
        return reading, 1
    grids = [reading.grid[axis] for axis in reduction.paired]
    borders = [np.array([chunks.border(k) for k in range(chunks.count + 1)]) for chunks in grids]
    touched = reduction.pairs.touched(box_of(reduction.pairs.targets), borders)
    axes = set(range(touched.ndim))
    spanned = reduce(np.logical_and, (touched.any(tuple(axes - {axis}), keepdims=True) for axis in axes))
    if (touched == spanned).all():
        return reading, 1
    counts = tuple(1 if axis in reduction.paired else n for axis, n in enumerate(reading.counts))
    return replace(reading, counts=counts), float(touched.sum() / spanned.sum())


def met_by(reduction: Reduce, tile: Box) -> dict[int, Array]:
    """By axis, whether a tile may take from each position."""
    if not isinstance(reduction, Sparse):
        return {}
    return dict(zip(reduction.paired, reduction.pairs.met(reduction.targets_in(tile)), strict=True))


def touched_blocks(reduction: Reduce, reading: Reading, tile: Box, spans: Runs) -> Iterator[Box]:
    blocks = reading.blocks(spans)
    if not isinstance(reduction, Sparse) or not all(map(any, spans)):
        return blocks
    cuts, paired = reading.cuts(spans), reduction.paired
    borders = [np.unique([(span.start, span.stop) for span in cuts[axis]]) for axis in paired]
    touched = reduction.pairs.touched(reduction.targets_in(tile), borders)
    places = [{border: place for place, border in enumerate(at.tolist())} for at in borders]
    return (
        box
        for box in blocks
        if touched[tuple(at[box[axis].start] for at, axis in zip(places, paired, strict=True))]
    )


def row_length(reduction: Reduce, tile: Box, lengths: Shape) -> int:
    """The elements that a tile gathers for each kept position, if it reads so many along each axis."""
    if not isinstance(reduction, Sparse):
        return math.prod(lengths[axis] for axis in reduction.axes)
    beside = (lengths[axis] for axis in reduction.axes if axis not in reduction.paired)
    return reduction.pairs.count(reduction.targets_in(tile)) * math.prod(beside)
