"""The steps of a reduction over axes or groups."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from treefold_engine.chunking import Box, shape_of, slices_within
from treefold_engine.dtypes import Array
from treefold_engine.planning import Report
from treefold_engine.planning.folds import FoldPart
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.reducer import Reducer
from treefold_workers.compute.devices.view import View, dense_strides, index_view, memory_order
from treefold_workers.compute.kernels import states
from treefold_workers.compute.kernels.exact import exact_values
from treefold_workers.compute.kernels.feed import Feed
from treefold_workers.compute.kernels.fold import LABELS_SLOT, Fold, Slots
from treefold_workers.data import results
from treefold_workers.tasks.task import Partial, Task

Fields = Sequence[Array]


def _reducer(task: Task) -> Reducer:
    part = task.plan.parts[task.step.part]
    assert isinstance(part, FoldPart)
    return build_reducer(part.exact_program if task.step.exact else part.program)


def block_folder(task: Task, reducer: Reducer, state: View) -> Callable[[Box, Feed], None]:
    """A function that folds a block into a state that has the tile's shape."""
    axes, shape = task.plan.reading.axes, task.plan.reading.inputs.shape
    index = index_view(dense_strides([n if axis in axes else 1 for axis, n in enumerate(shape)]))
    slots = Slots(LABELS_SLOT, len(task.step.tile[0]), state.strides[0]) if task.bound.groups else None
    fold, cells = Fold(task.device, reducer, axes, slots), state.strided(state.strides[1:])

    def fold_block(box: Box, feed: Feed) -> None:
        if reducer.reads_index:
            feed = feed.with_index(index.at(span.start for span in box))
        fold.add(feed, shape_of(box), cells.at(task.corner_in_tile(box)))

    return fold_block


def _fold_leaf(task: Task, reducer: Reducer) -> View:
    shape, state = shape_of(task.step.tile), None
    for box, feed in task.leaf_feeds():
        if state is None:
            # States lie in the source's own order, so that both are read in whole vectors.
            order = [0, *(axis + 1 for axis in memory_order(feed.views[0].strides))]
            state = states.new_state(task.device, reducer, shape, order)
            fold_block = block_folder(task, reducer, state)
        fold_block(box, feed)
    return state or states.new_state(task.device, reducer, shape)


def _finish(task: Task, reducer: Reducer, state: View) -> Report:
    values, doubts = task.split_finish(
        reducer, states.finish(task.device, reducer, state, shape_of(task.step.tile))
    )
    doubts = tuple(doubt for doubt in doubts if doubt.any())
    return task.write(
        values, _bounding_box(reduce(np.logical_or, doubts), task.step.tile) if doubts else None
    )


def _bounding_box(marked: Array, tile: Box) -> Box:
    along = (
        np.flatnonzero(marked.any(axis=tuple(set(range(marked.ndim)) - {axis})))
        for axis in range(marked.ndim)
    )
    return tuple(span[at[0] : at[-1] + 1] for span, at in zip(tile, along, strict=True))


def reduce_tile(task: Task) -> Report:
    reducer = _reducer(task)
    return _finish(task, reducer, _fold_leaf(task, reducer))


def fold_leaf(task: Task) -> Partial:
    return task.hand_on(task.device.download(_fold_leaf(task, _reducer(task)), shape_of(task.step.tile)))


def merge(task: Task, *branches: Fields) -> Partial:
    return task.hand_on(states.merge(task.device, _reducer(task), branches))


def finish(task: Task, *branches: Fields) -> Report:
    reducer = _reducer(task)
    return _finish(task, reducer, task.device.upload(*states.merge(task.device, reducer, branches)))


def settle(task: Task, *branches: Fields) -> Partial:
    """A batch's outputs, with every doubtful one taken from its exact totals."""
    reducer = _reducer(task)
    state = states.merge(task.device, reducer, branches)
    values, doubts = task.split_finish(
        reducer, states.finish(task.device, reducer, task.device.upload(*state), state[0].shape)
    )
    for doubt, marked in zip(reducer.doubts, doubts, strict=True):
        output = values[doubt.output]
        part = (output.real, output.imag)[doubt.part] if output.dtype.kind == "c" else output
        part[marked] = exact_values(reducer, doubt, [field[marked] for field in state], part.dtype)
    return task.hand_on((task.step.tile, values))


def patch(task: Task, *batches: tuple[Box, dict[str, Array]]) -> Report:
    tile, layout = task.step.tile, task.plan.layout
    for output in task.outputs(batches[0][1]):
        whole = tuple(tile[axis] for axis in layout.order)
        stored = np.array(results.read_box(task.location, output, whole))
        for cells, values in batches:
            box, settled = layout.place(cells, values[output.name])
            stored[slices_within(box, whole)] = settled
        results.write_box(task.location, output, whole, stored)
    return Report()
