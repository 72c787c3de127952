"""Laying pairs onto the loop nest.

A target's pairs are cut into segments of one length, which is padded. Each lane folds a segment, so lanes
are full whatever the other axes are, and no two threads of a GPU share a state.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treefold_engine.chunking import Box, ceil_div, shape_of
from treefold_engine.dtypes import BOOL, I32, Array
from treefold_engine.expr.nodes import var
from treefold_engine.logical.nodes import Shape
from treefold_engine.logical.pairs import PairList
from treefold_engine.reducers.reducer import VALID, Reducer
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.devices.view import View
from treefold_workers.compute.kernels.feed import Feed, states

LANES = 64
"""Segments whose pairs lie together, row by row. Their cells are then neighbours too."""
_LONGEST = 128
_COST_OF_A_SEGMENT = 12
"""In pairs: its state is stored, and merged into its target's."""
_IS_PAIR = var("is_pair", BOOL)


class Segments(NamedTuple):
    cells: Array
    """In C order within the block."""
    shares: Array
    is_pair: Array
    targets: tuple[Array, ...]
    """Each segment's place along each axis of the targets. Padding has -1."""
    length: int

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (*self[:3], *self.targets))


def segmented(pairs: PairList, targets: Shape, cells: Shape, block: Box, is_flat: bool) -> Segments:
    """Flat segments are the pairs themselves, with no padding."""
    places = np.unravel_index(pairs.cells, cells)
    within = np.ravel_multi_index(
        [at - span.start for at, span in zip(places, block, strict=True)], shape_of(block)
    )
    if is_flat:
        own = tuple(each.astype(I32) for each in np.unravel_index(pairs.targets, targets))
        return Segments(within, pairs.shares, np.ones(len(within), BOOL), own, 1)
    order = np.argsort(pairs.targets, kind="stable")
    ascending = pairs.targets[order]
    firsts = np.flatnonzero(np.diff(ascending, prepend=-1))
    counts = np.diff(firsts, append=len(order))
    length = _length(counts)
    each = -(-counts // length)
    rank = np.arange(len(order)) - np.repeat(firsts, counts)
    segment = np.repeat(np.cumsum(each) - each, counts) + rank // length
    at = np.empty_like(order)
    at[order] = (segment // LANES * length + rank % length) * LANES + segment % LANES
    count = ceil_div(int(each.sum()), LANES) * LANES

    def padded(values: Array, index: Array | slice, size: int, fill: int) -> Array:
        whole = np.full(size, fill, values.dtype)
        whole[index] = values
        return whole

    owners = np.unravel_index(np.repeat(ascending[firsts], each), targets)
    shares = padded(pairs.shares, at, count * length, 0)
    own = tuple(padded(along.astype(I32), slice(len(along)), count, -1) for along in owners)
    return Segments(padded(within, at, count * length, 0), shares, shares != 0, own, length)


def _length(counts: Array) -> int:
    """The one that costs least in padding and in segments."""
    longest = min(_LONGEST, int(counts.max()))
    choices = {longest, *(2**k for k in range(longest.bit_length()))}
    return min(sorted(choices), key=lambda n: int((-(-counts // n)).sum()) * (n + _COST_OF_A_SEGMENT))


def fold_segments(
    device: Device, reducer: Reducer, feed: Feed, is_pair: View, shape: Sequence[int], axis: int, length: int
) -> Feed:
    """A feed of states, one for each segment. `shape` is theirs, and along `axis` the feed has the pairs."""
    assert feed.substitutions is not None
    valid = tuple((name, value & _IS_PAIR if name is VALID else value) for name, value in feed.substitutions)
    feed = feed._replace(substitutions=valid).reading(_IS_PAIR, is_pair)
    folded = device.allocate(reducer.dtypes, shape, reuse="segments")
    lanes = LANES if length > 1 else shape[axis]

    def in_rows(view: View, rows: int) -> View:
        step = view.strides[axis]
        own = step * lanes * max(1, rows), step * lanes * bool(rows), step
        return view.strided((*view.strides[:axis], *own, *view.strides[axis + 1 :]))

    views = [*(in_rows(view, length) for view in feed.views), in_rows(folded, 0)]
    loop = Loop(
        feed.inputs,
        feed.scalars,
        reducer.a,
        feed.step(reducer),
        reducer.identity,
        reducer.a,
        prefetches=False,
    )
    walked = (*shape[:axis], shape[axis] // lanes, length, lanes, *shape[axis + 1 :])
    device.launch(loop, walked, views, [axis + 1], feed.scalar_bits)
    return states(reducer, folded)
