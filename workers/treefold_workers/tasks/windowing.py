"""The one step of a reduction over windows."""

from collections.abc import Iterator

import numpy as np

from treefold_engine.chunking import Box, shape_of
from treefold_engine.planning import Report
from treefold_engine.planning.tiles import tiles_of
from treefold_engine.planning.windows import WindowPart
from treefold_engine.reducers.build import build_reducer
from treefold_workers.compute.kernels.feed import Feed
from treefold_workers.compute.kernels.padding import Holding, lay_out, window_origins, with_positions
from treefold_workers.compute.kernels.states import dtypes_of
from treefold_workers.compute.kernels.window import Strip
from treefold_workers.tasks.task import Task


def window(task: Task) -> Report:
    part = task.plan.parts[task.step.part]
    assert isinstance(part, WindowPart)
    device, reducer, passes, tile = task.device, build_reducer(part.program), part.passes, task.step.tile[1:]
    by_position = reducer.reads_index and not passes.whole
    results = device.allocate(dtypes_of(reducer.finish), shape_of(tile))
    for patch in tiles_of(tile, part.patch):
        padded = tuple(passes.padded(*each) for each in enumerate(patch))
        for feed in _patch_feed(task, part, patch, padded):
            feed = with_positions(device, passes, padded, feed) if by_position else feed
            for strip in tiles_of(patch, part.strip):
                task.checkpoint()
                corner = [
                    passes.padded(axis, span).start - padded[axis].start for axis, span in enumerate(strip)
                ]
                target = results.at(span.start - whole.start for span, whole in zip(strip, tile, strict=True))
                moved = feed._replace(views=tuple(view.at(corner) for view in feed.views))
                Strip(device, reducer, passes, strip).reduce(moved, target)

    values, _ = task.split_finish(reducer, device.download(results, shape_of(tile)))
    for output in reducer.outputs:
        if by_position and output.is_position:
            positions = values[output.name]
            np.subtract(positions, window_origins(passes, tile), out=positions, where=positions >= 0)
    return task.write({name: each[np.newaxis] for name, each in values.items()})


def _patch_feed(task: Task, part: WindowPart, patch: Box, padded: Box) -> Iterator[Feed]:
    """The patch's elements at their padded positions, valid while this generator waits."""
    reading, windows = task.plan.reading, part.passes.windows
    cells = tuple(window.cells(window.taps(span)) for window, span in zip(windows, patch, strict=True))
    is_unpadded = shape_of(cells) == shape_of(padded)
    if is_unpadded and not any(reading.seams_within(*each) for each in enumerate(cells)):
        yield from (feed for _, feed in task.feeds([cells]))
    else:
        holding = Holding(part.program.dtypes, task.plan.skipna, task.bound.where is not None)
        yield lay_out(task.device, part.passes, padded, task.feeds(reading.blocks(cells)), holding)
