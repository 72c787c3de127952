"""Folding the windows of one block."""

import math
from dataclasses import replace

import numpy as np

from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, part_of, shape_of, slices_within
from treefold_engine.dtypes import Array
from treefold_engine.logical.nodes import Map
from treefold_engine.logical.reductions import Window
from treefold_engine.ops.batches import MOST_HASTY
from treefold_engine.planning.tiles import tiles_of
from treefold_engine.planning.windows import strip_of, sweeps_of
from treefold_engine.reducers.build import build_reducer, exact_program
from treefold_engine.reducers.reducer import Reducer
from treefold_engine.reducers.tracing import Program
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.devices.view import View
from treefold_workers.compute.kernels.feed import Feed
from treefold_workers.compute.kernels.padding import Holding, lay_out, window_origins, with_positions
from treefold_workers.compute.kernels.states import dtypes_of
from treefold_workers.compute.kernels.window import Strip
from treefold_workers.tasks.folding import settled
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Work


def fold_windows(work: Work, reduction: Window, cells: Box, terms: BlockTerms) -> dict[str, Block]:
    device, reducer = work.device, reduction.reducer
    patch = _Patch(device, reduction, cells, terms)
    results = device.allocate(dtypes_of(reducer.finish), shape_of(cells))
    strips = list(tiles_of(cells, strip_of(reduction, shape_of(cells), work.task.device)))
    for each_try in _tries(reduction):
        for strip in strips:
            work.check_cancelled()
            target = results.at(span.start - whole.start for span, whole in zip(strip, cells, strict=True))
            patch.reduce(each_try, strip, target)
        finishing = work.finishing(reducer, device.download(results, shape_of(cells)))
        if (doubtful := finishing.doubtful) is None:
            break
        strips = [strip for strip in strips if doubtful[slices_within(strip, cells)].any()]
    for output in reducer.outputs:
        if patch.by_position and output.is_position:
            positions = finishing.values[output.name]
            np.subtract(positions, window_origins(patch.sweeps, cells), out=positions, where=positions >= 0)
    if doubtful is not None:
        _settle(work, reduction, cells, terms, doubtful, finishing.values)
    return finishing.blocks()


def _tries(reduction: Window) -> list[Reducer]:
    """A hasty reducer comes first, if the ops have one. It has the same outputs, and doubts more of them."""
    assert isinstance(reduction.method, Program)
    hasty, careful = build_reducer(replace(reduction.method, hasty=True)), reduction.reducer
    is_small = math.prod(window.size for window in reduction.windows) <= MOST_HASTY
    return [hasty, careful] if is_small and hasty.dtypes != careful.dtypes else [careful]


def _settle(
    work: Work, reduction: Window, cells: Box, terms: BlockTerms, doubtful: Array, values: dict[str, Array]
) -> None:
    """The elements are still at hand, so strips that hold a doubt are reduced again with exact totals."""
    assert isinstance(reduction.method, Program)
    exact = replace(reduction, method=exact_program(reduction.method))
    patch = _Patch(work.cpu, exact, cells, terms)
    for strip in tiles_of(cells, strip_of(exact, shape_of(cells), "cpu")):
        place = slices_within(strip, cells)
        if not (in_doubt := doubtful[place]).any():
            continue
        work.check_cancelled()
        state = work.cpu.allocate(exact.reducer.dtypes, shape_of(strip), reuse="exact")
        patch.reduce(exact.reducer.unfinished, strip, state)
        fields = [field[in_doubt] for field in work.cpu.download(state, shape_of(strip))]
        for name, true_values in settled(work, exact.reducer, fields).items():
            part_of(values[name], place)[in_doubt] = true_values


class _Patch:
    """The elements that some cells' windows take in."""

    def __init__(self, device: Device, reduction: Window, cells: Box, terms: BlockTerms) -> None:
        self._device, self._reduction, self._box = device, reduction, reduction.reads(cells)
        self.sweeps = sweeps_of(reduction)
        self.by_position = reduction.reducer.reads_index and not self.sweeps.whole
        self._feeds = [terms.feed(device)] if all(self._box) else []
        self._weights = None if reduction.taps is None else device.upload(reduction.taps)

    def reduce(self, reducer: Reducer, strip: Box, target: View) -> None:
        padded = tuple(self.sweeps.padded(*each) for each in enumerate(strip))
        feed = self._at_padded_positions(self._reduction.reads(strip), padded)
        if self.by_position:
            feed = with_positions(self._device, self.sweeps, padded, feed)
        Strip(self._device, reducer, self.sweeps, strip, self._weights).reduce(feed, target)

    def _at_padded_positions(self, box: Box, padded: Box) -> Feed:
        """An expression is laid out even where nothing is padded, or every tap would work it out again."""
        elements, corner = self._reduction.elements, [at.start for at in slices_within(box, self._box)]
        blocks = [(box, feed.moved(lambda view: view.at(corner))) for feed in self._feeds if all(box)]
        if shape_of(box) == shape_of(padded) and not any(isinstance(node, Map) for node in elements.nodes):
            return blocks[0][1]
        dtypes = tuple(node.dtype for node in elements.operands)
        holding = Holding(dtypes, elements.skipna, elements.mask is not None)
        return lay_out(self._device, self.sweeps, padded, blocks, holding)
