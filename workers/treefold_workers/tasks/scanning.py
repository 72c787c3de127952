"""Running a reducer along an axis, and finishing it at every element."""

import math
from functools import partial

import numpy as np

from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, box_of, shape_of
from treefold_engine.dtypes import Array
from treefold_engine.errors import human_bytes, too_large
from treefold_engine.expr.functions import TRUE
from treefold_engine.expr.nodes import const
from treefold_engine.logical.reductions import Scan
from treefold_engine.reducers.reducer import Reducer
from treefold_engine.settings import MIB
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.devices.view import View, index_view
from treefold_workers.compute.kernels.fold import group_slot
from treefold_workers.compute.kernels.states import dtypes_of, new_state
from treefold_workers.tasks.folding import exact_reducer, gathered, settled
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Work

_MOST_EXACT_BYTES = 256 * MIB
"""For the exact states of one block's lines: 400,000 running sums of float64."""
_EXACT_BYTES_AT_ONCE = 16 * MIB


class Scanner:
    """It carries states from each block to the next along the axis, so bits do not depend on the blocks."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._carried: dict[tuple[Scan, Reducer, Box], View] = {}
        """By the first cells that need them."""

    def scan(self, reduction: Scan, cells: Box, terms: BlockTerms) -> dict[str, Block]:
        device, reducer, axis = self._work.device, reduction.reducer, reduction.axis
        first = _at(cells, axis, 0)
        state = self._state(device, reduction, reducer, cells, shape_of(first))
        arrays = _run(device, reducer, state, terms, cells, axis)
        finishing = self._work.finishing(reducer, arrays[: len(reducer.finish)])
        for name in finishing.values if reduction.keys else ():
            finishing.gaps[name] = ~arrays[-1] | finishing.gaps.get(name, False)

        doubtful, lines = finishing.doubtful, self._work.exact_lines.get((reduction, first))
        if lines is not None:
            self._settle(reduction, cells, terms, np.nonzero(lines), doubtful, finishing.values)
        if doubtful is not None:
            found = np.asarray(doubtful.any(axis, keepdims=True) & (True if lines is None else ~lines))
            if found.any():
                noted = self._work.doubtful_lines
                noted[reduction, first] = found | noted.get((reduction, first), False)
        return finishing.blocks()

    def _settle(
        self,
        reduction: Scan,
        cells: Box,
        terms: BlockTerms,
        points: tuple[Array, ...],
        doubtful: Array | None,
        values: dict[str, Array],
    ) -> None:
        """Scan the lines that start at `points` with exact totals, and take doubtful values from those."""
        work = self._work
        axis = reduction.axis
        reducer = exact_reducer(reduction)
        count = len(points[0])
        size = count * reducer.state_bytes
        _check_size(reduction, count, size * math.prod(_groups(reduction)))
        state = self._state(work.cpu, reduction, reducer, cells, (count, 1))
        terms = terms.changed(partial(gathered, points=np.array(points), axes=[axis]))
        length = len(cells[axis])
        at_once = max(1, _EXACT_BYTES_AT_ONCE // size)
        for start in range(0, length, at_once):
            work.check_cancelled()
            span = range(start, min(start + at_once, length))
            part = terms.changed(partial(_along_lines, span=span))
            fields = _run(work.cpu, reducer.unfinished, state, part, (range(count), span), 1)
            index = [each[:, None] for each in points]
            index[axis] = np.array(span)[None]
            if doubtful is not None and (in_doubt := doubtful[tuple(index)]).any():
                places = tuple(each[in_doubt] for each in np.broadcast_arrays(*index))
                exact = [field[in_doubt] for field in fields[: len(reducer.dtypes)]]
                for name, true_values in settled(work, reducer, exact).items():
                    values[name][places] = true_values

    def _state(
        self, device: Device, reduction: Scan, reducer: Reducer, cells: Box, shape: tuple[int, ...]
    ) -> View:
        axis = reduction.axis
        if cells[axis].start:
            state = self._carried.pop((reduction, reducer, _at(cells, axis, cells[axis].start)))
        else:
            state = new_state(device, reducer, (math.prod(_groups(reduction)), *shape))
        if cells[axis].stop < reduction.cells[axis]:
            self._carried[reduction, reducer, _at(cells, axis, cells[axis].stop)] = state
        return state


def _run(
    device: Device, reducer: Reducer, state: View, terms: BlockTerms, cells: Box, axis: int
) -> tuple[Array, ...]:
    """`reducer.finish` after each element and then, if there are groups, whether it was in one."""
    groups = tuple(key.groups for key in terms.reduction.keys)
    shape = shape_of(cells)
    positions = index_view([int(each == axis) for each in range(len(cells))], cells[axis].start)
    feed = terms.feed(device, box_of(groups))
    feed = feed.with_index(positions) if reducer.reads_index or not feed.views else feed
    step = feed.step(reducer)
    emitted = (*reducer.at(reducer.finish, step), *([TRUE] if groups else []))
    results = device.allocate(dtypes_of(emitted), shape)
    if groups:  # An element that is in no group is passed over.
        device.launch(Loop((), emit=tuple(const(0, each.dtype) for each in emitted)), shape, [results])
    slot = group_slot(len(groups)) if groups else None
    loop = Loop(feed.inputs, feed.scalars, reducer.a, step, emit=emitted, slot=slot)
    views = [*feed.views, state.strided(state.strides[1:]), results]
    device.launch(loop, shape, views, [axis], feed.scalar_bits, (math.prod(groups), state.strides[0]))
    return device.download(results, shape)


def _groups(reduction: Scan) -> tuple[int, ...]:
    return tuple(key.groups for key in reduction.keys)


def _at(cells: Box, axis: int, position: int) -> Box:
    return (*cells[:axis], range(position, position + 1), *cells[axis + 1 :])


def _along_lines(values: Array, span: range) -> Array:
    return values if values.shape[1] == 1 else values[:, span.start : span.stop]


def _check_size(reduction: Scan, lines: int, size: int) -> None:
    if size > _MOST_EXACT_BYTES:
        raise too_large(
            f"In {reduction.step!r}, {lines:,} lines of one block cancel or overflow so far that only "
            f"exact totals can round them. Those take {human_bytes(size)}; the limit is "
            f"{human_bytes(_MOST_EXACT_BYTES)}. Scale the values, or select fewer lines."
        )
