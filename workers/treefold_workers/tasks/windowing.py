"""Folding the windows of one block."""

import numpy as np

from treefold_engine.chunking import Box, shape_of
from treefold_engine.logical.nodes import Map
from treefold_engine.logical.reductions import Window
from treefold_engine.planning.tiles import tiles_of
from treefold_engine.planning.windows import Sweeps, strip_of, sweeps_of
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels.feed import Feed
from treefold_workers.compute.kernels.padding import Holding, lay_out, window_origins, with_positions
from treefold_workers.compute.kernels.states import dtypes_of
from treefold_workers.compute.kernels.window import Strip
from treefold_workers.data.sources.protocol import Block
from treefold_workers.tasks.terms import Terms
from treefold_workers.tasks.work import Work


def fold_windows(work: Work, reduction: Window, cells: Box, terms: Terms) -> dict[str, Block]:
    device, reducer, sweeps = work.device, reduction.reducer, sweeps_of(reduction)
    by_position = reducer.reads_index and not sweeps.whole
    padded = tuple(sweeps.padded(*each) for each in enumerate(cells))
    feed = _at_padded_positions(device, reduction, sweeps, cells, padded, terms)
    feed = with_positions(device, sweeps, padded, feed) if by_position else feed
    weights = None if reduction.taps is None else device.upload(reduction.taps)
    results = device.allocate(dtypes_of(reducer.finish), shape_of(cells))
    for strip in tiles_of(cells, strip_of(reduction, shape_of(cells), work.task.device)):
        work.checkpoint()
        corner = [sweeps.padded(axis, span).start - padded[axis].start for axis, span in enumerate(strip)]
        target = results.at(span.start - whole.start for span, whole in zip(strip, cells, strict=True))
        moved = feed._replace(views=tuple(view.at(corner) for view in feed.views))
        Strip(device, reducer, sweeps, strip, weights).reduce(moved, target)
    finishing = work.finishing(reducer, device.download(results, shape_of(cells)))
    for output in reducer.outputs:
        if by_position and output.is_position:
            positions = finishing.values[output.name]
            np.subtract(positions, window_origins(sweeps, cells), out=positions, where=positions >= 0)
    return finishing.blocks()


def _at_padded_positions(
    device: Device, reduction: Window, sweeps: Sweeps, cells: Box, padded: Box, terms: Terms
) -> Feed:
    """An expression is laid out even where nothing is padded, or every tap would work it out again."""
    elements, box = reduction.elements, reduction.reads(cells)
    if shape_of(box) == shape_of(padded) and not any(isinstance(node, Map) for node in elements.nodes):
        return terms.feed(device)
    holding = Holding(
        tuple(node.dtype for node in elements.operands), elements.skipna, elements.mask is not None
    )
    return lay_out(device, sweeps, padded, [(box, terms.feed(device))] if all(box) else [], holding)
