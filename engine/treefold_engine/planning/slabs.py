"""Reading large chunks a slab at a time, where the state of a whole chunk's cells would not fit a task."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

from treefold_engine.chunking import AxisChunks, Stretch
from treefold_engine.logical.reductions import Ranks
from treefold_engine.logical.sparse import Sparse
from treefold_engine.planning import tuning
from treefold_engine.planning.blocks import Budget, plan_reading
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.reducing import ReducePass
from treefold_engine.planning.stacks import stacked
from treefold_engine.planning.stored import StoredNode, StoredNodes
from treefold_engine.planning.ways import Way

_WORTH_OTHER_BLOCKS = 2
"""A pass that is good as it is takes slabs only if it then reads this many times less."""


def in_slabs(
    plan: Callable[[StoredNodes], Pass], direct: Pass, available: StoredNodes, budget: Budget, is_good: bool
) -> Iterator[Way]:
    """The way in slabs, if there is one. `direct` is the pass on whole chunks.

    Where a codec gives any slab for its own price, slabs simply stand for chunks.
    """
    least = tuning.LARGE_CHUNK_SHARE * budget.settings.task_memory
    large = {
        node: _in_slabs(each, budget)
        for node, each in direct.reading.stored.items()
        if each.info.cursor_bytes is not None and each.info.chunk_bytes > least and _is_all_in_sight(each)
    }
    needs_cursors = any(each.info.cursor_bytes for each in large.values())
    if large and not needs_cursors:
        sliced = plan({**available, **large})
        if not is_good or _WORTH_OTHER_BLOCKS * sliced.bytes_read <= direct.bytes_read:
            yield Way([], [sliced])
    elif large and not is_good and type(direct) is ReducePass and _only_folds(direct):
        sliced = plan({**available, **large})
        assert isinstance(sliced, ReducePass)
        yield from stacked(sliced, _in_whole_chunks(direct.reading, budget), budget)


def _in_whole_chunks(reading: Reading, budget: Budget) -> Reading:
    """Its own blocks may have been cut inside the chunks, for want of memory."""
    boundless = Budget(replace(budget.settings, task_memory=sys.maxsize), "cpu")
    return plan_reading(reading.dims, reading.shape, reading.roots, reading.stored, boundless, reading.inner)


def _only_folds(each: ReducePass) -> bool:
    return not any(isinstance(member.method, Ranks) or isinstance(member, Sparse) for member in each.members)


def _is_all_in_sight(stored: StoredNode) -> bool:
    """A selection may have dropped one of its chunks' axes."""
    info = stored.info
    return math.prod(chunks.stored for chunks in info.chunks) * info.stored_itemsize == info.chunk_bytes


def _in_slabs(stored: StoredNode, budget: Budget) -> StoredNode:
    """A slab is a range of a chunk's bytes, about as long as a block."""
    info = stored.info
    room = max(1, min(tuning.BLOCK_BYTES["cpu"], budget.block_bytes) // info.stored_itemsize)
    slab: list[int] = []
    for chunks in reversed(info.chunks):
        slab.insert(0, next(n for n in range(min(room, chunks.stored), 0, -1) if chunks.stored % n == 0))
        room = room // slab[0] if slab[0] == chunks.stored else 1
    cut = (
        AxisChunks(tuple(Stretch(each.positions, min(each.chunk, size)) for each in chunks.stretches))
        for chunks, size in zip(info.chunks, slab, strict=True)
    )
    info = replace(info, chunks=tuple(cut), chunk_bytes=math.prod(slab) * info.stored_itemsize)
    return stored._replace(info=info, is_in_slabs=True)
