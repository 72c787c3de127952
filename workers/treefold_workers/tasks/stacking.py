"""The tasks of a pass that goes through large chunks slab by slab."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treefold_engine.chunking import Box, shape_of
from treefold_engine.dtypes import Array
from treefold_engine.planning import Report
from treefold_engine.planning.stacks import SlabPass
from treefold_engine.planning.tasks import Graph
from treefold_engine.planning.tiles import tiles_of
from treefold_workers.compute.kernels import states
from treefold_workers.formats.layouts.prefetch import prefetched
from treefold_workers.formats.layouts.slabs import Cursors
from treefold_workers.results.scratch import scratch_folder
from treefold_workers.storage import Location
from treefold_workers.storage.file_log import write_noted
from treefold_workers.tasks import reducing
from treefold_workers.tasks.folding import flat_shape
from treefold_workers.tasks.work import Work


def _part(work: Work) -> SlabPass:
    assert isinstance(work.part, SlabPass)
    return work.part


def _slabs(work: Work) -> Iterator[Work]:
    """The work of each slab of a stack in turn. They share their cursors and their notes."""
    part, task = _part(work), work.task
    cursors = Cursors(part.cursor_memory)
    for slab in tiles_of(task.tile, part.slab):
        kept = part.whereabouts.reads(slab)
        reads = (*kept[: part.axis], task.reads[part.axis], *kept[part.axis + 1 :])
        leaf = replace(task, tile=slab, reads=reads)
        own = replace(work, task=leaf, bytes_read=0, bytes_held=0, cursors=cursors)
        yield own
        work.bytes_read += own.bytes_read
        work.bytes_held = max(work.bytes_held, own.bytes_held + part.cursor_memory - cursors.room)
    cursors.finish()


def reduce_stack(work: Work) -> Report:
    further = Graph()
    for slab in _slabs(work):
        further.extend(reducing.reduce_tile(slab).further)
    return work.report(further.tasks)


def spill(work: Work) -> Report:
    """Store a leaf's states: slab after slab, and of each the members' fields in C order."""
    folded = (each for slab in _slabs(work) for each in reducing.fold_leaf(slab).value)
    fields = (np.ascontiguousarray(field) for state in folded for field in state)
    # An upload holds on to what it is given, while a state's memory is used again.
    pieces = map(np.copy, fields) if scratch_folder(work.location).remote else fields
    write_noted(_file(work, work.task.tile, work.task.detail), pieces)
    return work.report()


def gather(work: Work) -> Report:
    """Merge a slab's states from the left, and finish them."""
    part, slab = _part(work), work.task.tile
    stack = part.stack_of(slab)
    earlier = itertools.takewhile(lambda each: each != slab, tiles_of(stack, part.slab))
    start = part.state_bytes * sum(math.prod(shape_of(each)) for each in earlier)
    size = part.state_bytes * math.prod(shape_of(slab))

    def load(leaf: int) -> Array:
        with _file(work, stack, leaf).open() as file:
            return file.view(start, size)

    merged: reducing.States = ()
    for content in prefetched(load, range(len(part.leaves_of(stack))), size):
        work.check_cancelled()
        work.bytes_read += size
        latest = _states_in(content, part, slab)
        sides = zip(part.members, merged, latest, strict=False)
        merged = [states.merge(work.device, member.reducer, pair) for member, *pair in sides] or latest
    return reducing.finish(work, merged)


def _states_in(content: Array, part: SlabPass, slab: Box) -> reducing.States:
    shape, start = flat_shape(part.members[0], slab), 0
    found: list[list[Array]] = []
    for member in part.members:
        found.append([])
        for dtype in member.reducer.dtypes:
            stop = start + math.prod(shape) * dtype.itemsize
            found[-1].append(np.require(content[start:stop].view(dtype), requirements="A").reshape(shape))
            start = stop
    return found


def _file(work: Work, stack: Box, leaf: int) -> Location:
    reduction = work.plan.reductions.index(_part(work).members[0])
    name = ".".join(map(str, ("states", reduction, leaf, *(span.start for span in stack))))
    return scratch_folder(work.location).child(name)
