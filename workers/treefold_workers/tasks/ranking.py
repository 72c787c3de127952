"""The steps of a quantile: one that sorts, or rounds that count and narrow."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from treefold_engine.chunking import shape_of
from treefold_engine.dtypes import I32, U64, Array, DType
from treefold_engine.ops.quantiles import key_dtype
from treefold_engine.planning import Report
from treefold_engine.planning.quantiles import QuantilePart
from treefold_workers.compiler.loop import Loop
from treefold_workers.kernels import order
from treefold_workers.kernels.fold import LABEL
from treefold_workers.kernels.states import dtypes_of, new_state
from treefold_workers.tasks.folding import fold_block
from treefold_workers.tasks.task import Partial, Task

Counts: TypeAlias = dict[Any, Array]
"""Histograms by the number of their rank, and the census under "count" and "nans"."""

SORT_BATCH = 2**22
"""Keys sorted between two checks for cancellation."""


def _part(task: Task) -> QuantilePart:
    part = task.plan.parts[task.step.part]
    assert isinstance(part, QuantilePart)
    return part


def _dtype(task: Task) -> DType:
    return task.plan.reading.inputs.operands[0].dtype


def _write(task: Task, keys: Array, count: Array, nans: Array) -> Report:
    """`keys` are those of the ranks that `order.neighbours` gives."""
    part, values = _part(task), {}
    _, fractions = order.neighbours(count, part.q)
    for op in part.ops:
        rows = np.searchsorted(part.q, op.q)
        result = order.interpolated(
            task.device, keys[[*rows, *rows + len(part.q)]], fractions[rows], _dtype(task), op.dtype
        )
        result[:, (count < max(1, part.min_count)) | (nans > 0)] = (
            complex(np.nan, np.nan) if op.dtype.kind == "c" else np.nan
        )
        result[np.isnan(result) & (op.dtype.kind != "c")] = np.nan
        values[op.name] = result if op.has_axis else result[0]
    return task.write(values)


def sort(task: Task) -> Report:
    device, dtype, reads, axes = task.device, _dtype(task), task.step.reads, task.plan.reading.axes
    cells, shape = shape_of(task.step.tile), shape_of(reads)
    kept_first = sorted(range(len(shape)), key=axes.__contains__)
    keys = device.allocate([key_dtype(dtype)], shape, kept_first)
    census = new_state(device, order.census(dtype), cells)
    grouped = task.plan.reading.inputs.grouping.axes if task.plan.reading.inputs.grouping else ()
    labels_shape = [n if axis in grouped else 1 for axis, n in enumerate(shape)]
    labels = device.allocate([I32], labels_shape)
    device.download(labels, labels_shape)[0][...] = -1
    for box, feed in task.leaf_feeds():
        corner = [span.start - whole.start for span, whole in zip(box, reads, strict=True)]
        loop = Loop(feed.inputs, feed.scalars, emit=feed.express([order.sort_key(dtype)]))
        device.launch(loop, shape_of(box), [*feed.views, keys.at(corner)], scalars=feed.scalar_bits)
        fold_block(task, order.census(dtype), box, feed, census)
        if grouped:
            sides = [len(span) if axis in grouped else 1 for axis, span in enumerate(box)]
            device.launch(Loop(((LABEL,),), emit=(LABEL,)), sides, [feed.views[-1], labels.at(corner)])

    count, nans = device.download(census, cells)
    rows = device.download(keys, shape)[0].transpose(kept_first).reshape(math.prod(cells[1:]), -1)
    ranks, _ = order.neighbours(count.reshape(cells[0], -1), _part(task).q)
    found = np.zeros(ranks.shape, rows.dtype)
    reduced_shape = [n if axis in axes else 1 for axis, n in enumerate(shape)]
    by_element = np.broadcast_to(device.download(labels, labels_shape)[0], reduced_shape) if grouped else None
    for group, members in _members(by_element, task.step.tile[0], rows.shape[1]):
        batch = max(1, SORT_BATCH // rows.shape[1])
        for first in range(0, len(rows), batch):
            task.checkpoint()
            some = (
                rows[first : first + batch]
                if members is None
                else rows[first : first + batch].take(members, axis=1)
            )
            some.sort(axis=1, kind="stable" if rows.itemsize == 1 else None)
            found[:, group, first : first + batch] = np.take_along_axis(
                some, ranks[:, group, first : first + batch].T, 1
            ).T
    return _write(task, found.reshape(-1, *cells), count, nans)


def _members(labels: Array | None, groups: range, length: int) -> Iterator[tuple[int, Array | None]]:
    """Each group that has elements, counted from the tile's first, and their positions; None for all."""
    if labels is None:
        yield from [(0, None)] if length else []
        return
    flat = labels.ravel()
    by_label = np.argsort(flat, kind="stable")
    borders = np.searchsorted(flat[by_label], np.arange(groups.start, groups.stop + 1))
    for group in np.flatnonzero(np.diff(borders)):
        yield int(group), by_label[borders[group] : borders[group + 1]]


def count(task: Task, search: order.Search | None = None) -> Partial:
    """A histogram of the next digit for each distinct prefix. The first round takes the census too."""
    device, dtype, cells = task.device, _dtype(task), shape_of(task.step.tile)
    undecided = search.undecided if search else 8 * dtype.itemsize
    bits = min(_part(task).digit_bits, undecided)
    state, step, slot = order.digit_counter(dtype, bits, grouped=task.bound.groups is not None)
    shape, histograms = (*cells, 2**bits), {}
    for number in set(search.distinct()) if search else [0]:
        # Groups and digits lie last, so that together they are one range of slots.
        histograms[number] = device.allocate(dtypes_of(state), shape, [*range(1, len(cells)), 0, len(cells)])
        counts, prefixes = device.download(histograms[number], shape)
        counts[...], prefixes[...] = 0, search.prefixes[number][..., None] if search else 0

    census = None if search else new_state(device, order.census(dtype), cells)
    for box, feed in task.leaf_feeds():
        if census:
            fold_block(task, order.census(dtype), box, feed, census)
        feed = feed.given(order.UNDECIDED, U64.type(undecided - bits))
        loop = Loop(feed.inputs, feed.scalars, state, feed.express(step), slot=feed.express([slot])[0])
        for histogram in histograms.values():
            views = [*feed.views, histogram.strided(histogram.strides[1:-1]).at(task.corner_in_tile(box))]
            device.launch(
                loop, shape_of(box), views, task.plan.reading.axes, feed.scalar_bits, (cells[0] << bits, 1)
            )
    found: Counts = {number: device.download(view, shape)[0].copy() for number, view in histograms.items()}
    if census:
        found["count"], found["nans"] = device.download(census, cells)
    return task.hand_on(found)


def _total(branches: tuple[Counts, ...]) -> Counts:
    return {key: sum((branch[key] for branch in branches[1:]), first) for key, first in branches[0].items()}


def add(task: Task, *branches: Counts) -> Partial:
    return task.hand_on(_total(branches))


def _narrowed(task: Task, inputs: tuple[Any, ...]) -> order.Search:
    if isinstance(inputs[-1], order.Search):
        search, counts = inputs[-1], _total(inputs[:-1])
    else:
        counts = _total(inputs)
        ranks, _ = order.neighbours(counts["count"], _part(task).q)
        search = order.Search(
            counts["count"], counts["nans"], np.zeros(ranks.shape, U64), ranks, 8 * _dtype(task).itemsize
        )
    return search.narrowed(counts, min(_part(task).digit_bits, search.undecided))


def narrow(task: Task, *inputs: Any) -> Partial:
    return task.hand_on(_narrowed(task, inputs))


def pick(task: Task, *inputs: Any) -> Report:
    search = _narrowed(task, inputs)
    return _write(task, search.prefixes, search.valid, search.nans)
