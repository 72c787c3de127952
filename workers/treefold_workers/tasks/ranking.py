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
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.view import dense_strides
from treefold_workers.compute.kernels import order
from treefold_workers.compute.kernels.fold import LABEL
from treefold_workers.compute.kernels.states import dtypes_of, new_state
from treefold_workers.tasks.folding import block_folder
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
    cells = shape_of(task.step.tile)
    rows, labels, (count, nans) = _gather_keys(task)
    ranks, _ = order.neighbours(count.reshape(cells[0], -1), _part(task).q)
    found = np.zeros(ranks.shape, rows.dtype)
    for group, members in _members(labels, task.step.tile[0], rows.shape[1]):
        size = max(1, SORT_BATCH // (rows.shape[1] if members is None else len(members)))
        for first in range(0, len(rows), size):
            task.checkpoint()
            batch = slice(first, first + size)
            keys = rows[batch] if members is None else rows[batch, members]
            keys.sort(axis=1, kind="stable" if rows.itemsize == 1 else None)
            found[:, group, batch] = np.take_along_axis(keys, ranks[:, group, batch].T, axis=1).T
    return _write(task, found.reshape(-1, *cells), count, nans)


def _gather_keys(task: Task) -> tuple[Array, Array | None, tuple[Array, ...]]:
    """A row of keys for each kept position, the label of each column if there are groups, and the census."""
    device, dtype, reading = task.device, _dtype(task), task.plan.reading
    cells, shape = shape_of(task.step.tile), shape_of(task.step.reads)
    grouped = reading.inputs.grouping.axes if reading.inputs.grouping else ()
    row_shape = [n if axis in reading.axes else 1 for axis, n in enumerate(shape)]
    table = math.prod(cells[1:]), math.prod(row_shape)
    # Rows a power of two apart would all fall in one cache set.
    pitch = table[1] + 64 // dtype.itemsize * (table[1] % 128 == 0)
    keys = device.allocate([key_dtype(dtype)], (table[0], pitch))
    places = keys.strided(
        k * pitch + r for k, r in zip(dense_strides(cells[1:]), dense_strides(row_shape), strict=True)
    )
    census = new_state(device, order.census(dtype), cells)
    take_census = block_folder(task, order.census(dtype), census)
    labels = np.full([n if axis in grouped else 1 for axis, n in enumerate(shape)], -1, I32)
    for box, feed in task.leaf_feeds():
        corner = [span.start - whole.start for span, whole in zip(box, task.step.reads, strict=True)]
        loop = Loop(feed.inputs, feed.scalars, emit=feed.express([order.sort_key(dtype)]))
        # Lanes along a row of keys write whole cache lines, which is three times as quick as scattering.
        is_long = any(len(box[axis]) >= 16 for axis in reading.axes)
        down = [axis for axis in range(len(box)) if (axis in reading.axes) != is_long]
        device.launch(loop, shape_of(box), [*feed.views, places.at(corner)], down, feed.scalar_bits)
        take_census(box, feed)
        if grouped:
            sides = [len(span) if axis in grouped else 1 for axis, span in enumerate(box)]
            views = [feed.views[-1], device.upload(labels).at(corner)]
            device.launch(Loop(((LABEL,),), emit=(LABEL,)), sides, views)
    rows = device.download(keys, (table[0], pitch))[0][:, : table[1]]
    return rows, np.broadcast_to(labels, row_shape) if grouped else None, device.download(census, cells)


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
    take_census = census and block_folder(task, order.census(dtype), census)
    for box, feed in task.leaf_feeds():
        if take_census:
            take_census(box, feed)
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
