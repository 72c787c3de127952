"""Ops on ordered elements over the windows of one block, a slab of cells at a time."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, part_of, shape_of, slices_within
from treefold_engine.dtypes import BOOL, I32, Array
from treefold_engine.expr.functions import isnan
from treefold_engine.logical.reductions import Ranks, Window
from treefold_engine.ops.quantiles import key_dtype
from treefold_engine.planning.tiles import tiles_of
from treefold_engine.planning.tuning import SORT_BATCH
from treefold_engine.planning.windows import slab_of
from treefold_engine.reducers.reducer import VALID, operand
from treefold_engine.windows import AxisWindow
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels import order, sliding
from treefold_workers.compute.kernels.ranking import Ranking
from treefold_workers.tasks.assembly import Assembly
from treefold_workers.tasks.sorting import blocks_of
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Work


def sort_windows(work: Work, reduction: Window, cells: Box, terms: BlockTerms) -> dict[str, Block]:
    def taps(box: Box) -> Box:
        return tuple(map(AxisWindow.taps, reduction.windows, box))

    padded = _padded(work, reduction, cells, terms)
    wholes: dict[str, Assembly] = {}
    for slab in tiles_of(cells, slab_of(reduction, shape_of(cells))):
        work.check_cancelled()
        place = slices_within(taps(slab), taps(cells))
        parts = [part_of(each, place) for each in padded]
        ranking = _ranked(work, reduction, shape_of(slab), *parts)
        for name, block in blocks_of(work, ranking, shape_of(slab)).items():
            own = block.values.shape[: block.values.ndim - len(cells)]
            whole = wholes.setdefault(name, Assembly((*own, *shape_of(cells))))
            whole.put((*(slice(None) for _ in own), *slices_within(slab, cells)), block)
    return {name: whole.block() for name, whole in wholes.items()}


def _ranked(
    work: Work, reduction: Window, shape: tuple[int, ...], keys: Array, valid: Array, nans: Array
) -> Ranking:
    method, windows, dtype = reduction.method, reduction.windows, reduction.elements.operands[0].dtype
    assert isinstance(method, Ranks)
    ranking = Ranking(method, dtype, *(_counts(work.cpu, each, windows).ravel() for each in (valid, nans)))
    long = [axis for axis, window in enumerate(windows) if window.size > 1]
    wants_only_ranks = reduction.taps is None and all(op.picks for op in method.ops)
    if wants_only_ranks and len(long) == 1 and sliding.repays(windows[long[0]]):
        _slide(work, ranking, keys, windows, long[0], shape)
        return ranking
    count = math.prod(shape)
    size = max(1, SORT_BATCH // math.prod(window.size for window in windows))
    for first in range(0, count, size):
        work.check_cancelled()
        batch = slice(first, min(count, first + size))
        index = np.unravel_index(np.arange(batch.start, batch.stop), (1, *shape))
        rows = partial(_rows_of_taps, windows=windows, index=index)
        weights = None if reduction.taps is None else rows(valid) * reduction.taps.ravel()
        ranking.sort(work.cpu, batch, rows(keys), weights)
    return ranking


def _padded(work: Work, reduction: Window, cells: Box, terms: BlockTerms) -> list[Array]:
    """At their padded positions: the keys, which elements are valid, and which of those are NaN."""
    dtype, box = reduction.elements.operands[0].dtype, reduction.reads(cells)
    spans = [window.taps(span) for window, span in zip(reduction.windows, cells, strict=True)]
    padded = [np.full(shape_of(tuple(spans)), np.iinfo(key_dtype(dtype)).max, key_dtype(dtype))]
    padded += [np.zeros(padded[0].shape, BOOL) for _ in range(2)]
    if all(box):
        sides = zip(reduction.windows, box, spans, strict=True)
        places = [
            (w.low + own.start * w.base_dilation - span.start, len(own), w.base_dilation)
            for w, own, span in sides
        ]
        index = tuple(slice(first, first + (count - 1) * step + 1, step) for first, count, step in places)
        exprs = order.sort_key(dtype), VALID, VALID & isnan(operand(0, dtype))
        for target, values in zip(
            padded, terms.feed(work.cpu).emit(work.cpu, exprs, shape_of(box)), strict=True
        ):
            target[index] = values
    return padded


def _counts(cpu: Device, mask: Array, windows: Sequence[AxisWindow]) -> Array:
    if not mask.any():
        return np.zeros([(n - w.span) // w.stride + 1 for n, w in zip(mask.shape, windows, strict=True)], I32)
    counts = mask.astype(np.int64 if mask.size >= 2**31 else I32)
    for axis, window in enumerate(windows):
        along = np.moveaxis(counts, axis, 0)
        if window.size > 1 and window.dilation == 1:
            along = sliding.totals(cpu, along, window.size)
        elif window.size > 1:
            along = sliding_window_view(along, window.span, axis=0)[..., :: window.dilation].sum(axis=-1)
        counts = np.moveaxis(along[:: window.stride], 0, axis)
    return counts


def _rows_of_taps(padded: Array, windows: Sequence[AxisWindow], index: tuple[Array, ...]) -> Array:
    steps = [slice(None, None, w.stride) for w in windows] + [slice(None, None, w.dilation) for w in windows]
    every = sliding_window_view(padded, [window.span for window in windows])[(np.newaxis, *steps)]
    return np.asarray(every[index].reshape(len(index[0]), -1))


def _slide(
    work: Work, ranking: Ranking, keys: Array, windows: Sequence[AxisWindow], axis: int, shape: Sequence[int]
) -> None:
    keys = keys[tuple(slice(None, None, 1 if k == axis else each.stride) for k, each in enumerate(windows))]
    columns = np.moveaxis(keys, axis, 0).reshape(keys.shape[axis], -1)
    # The rank above matters only between two elements.
    wanted = len(ranking.ranks) // (1 if ranking.fractions.any() else 2)
    ranks = np.moveaxis(ranking.ranks[:wanted].reshape(wanted, *shape), axis + 1, 1)
    found = sliding.keys_at_ranks(work.cpu, columns, windows[axis], ranks.reshape(wanted, shape[axis], -1))
    in_order = np.moveaxis(found.reshape(ranks.shape), 1, axis + 1).reshape(wanted, -1)
    ranking.found[:wanted] = ranking.found[-wanted:] = in_order
