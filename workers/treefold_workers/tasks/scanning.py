"""Running a reducer along an axis, and finishing it at every element."""

import math

from treefold_engine.chunking import Box, box_of, shape_of
from treefold_engine.expr.functions import TRUE
from treefold_engine.expr.nodes import const
from treefold_engine.logical.reductions import Scan
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.view import View, index_view
from treefold_workers.compute.kernels.fold import group_slot
from treefold_workers.compute.kernels.states import dtypes_of, new_state
from treefold_workers.data.sources.protocol import Block
from treefold_workers.tasks.terms import Terms
from treefold_workers.tasks.work import Work


class Scanner:
    """It carries states from each block to the next along the axis, so bits do not depend on the blocks."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._carried: dict[tuple[Scan, Box], View] = {}
        """By the first cells that need them."""

    def scan(self, reduction: Scan, cells: Box, terms: Terms) -> dict[str, Block]:
        device, reducer, axis = self._work.device, reduction.reducer, reduction.axis
        groups = tuple(key.groups for key in reduction.keys)
        state = self._state(reduction, cells, math.prod(groups))
        positions = index_view([int(each == axis) for each in range(len(cells))], cells[axis].start)
        feed = terms.feed(device, box_of(groups))
        feed = feed.with_index(positions) if reducer.reads_index or not feed.views else feed
        step = feed.step(reducer)
        emitted = (*reducer.at(reducer.finish, step), *([TRUE] if groups else []))
        results = device.allocate(dtypes_of(emitted), shape_of(cells))
        if groups:  # An element that is in no group is passed over.
            device.launch(
                Loop((), emit=tuple(const(0, each.dtype) for each in emitted)), shape_of(cells), [results]
            )
        slot = group_slot(len(groups)) if groups else None
        loop = Loop(feed.inputs, feed.scalars, reducer.a, step, emit=emitted, slot=slot)
        views = [*feed.views, state.strided(state.strides[1:]), results]
        device.launch(
            loop, shape_of(cells), views, [axis], feed.scalar_bits, (math.prod(groups), state.strides[0])
        )
        arrays = device.download(results, shape_of(cells))
        finishing = self._work.finishing(reducer, arrays[: len(reducer.finish)])
        for name in finishing.values if groups else ():
            finishing.gaps[name] = ~arrays[-1] | finishing.gaps.get(name, False)
        return finishing.blocks()

    def _state(self, reduction: Scan, cells: Box, groups: int) -> View:
        axis = reduction.axis

        def at(position: int) -> Box:
            return (*cells[:axis], range(position, position + 1), *cells[axis + 1 :])

        if cells[axis].start:
            state = self._carried.pop((reduction, at(cells[axis].start)))
        else:
            state = new_state(self._work.device, reduction.reducer, (groups, *shape_of(at(0))))
        if cells[axis].stop < reduction.cells[axis]:
            self._carried[reduction, at(cells[axis].stop)] = state
        return state
