"""Folding a block into states, over any axes, and by label."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from treefold_engine.chunking import Box
from treefold_engine.dtypes import I32, I64
from treefold_engine.expr.functions import where
from treefold_engine.expr.nodes import Expr, cast, var
from treefold_engine.reducers.reducer import Reducer
from treefold_engine.shapes import Run, simplify
from treefold_workers.compute.devices.device import Device, slot_views
from treefold_workers.compute.devices.schedule import Split
from treefold_workers.compute.devices.view import View, memory_order
from treefold_workers.compute.kernels.feed import Feed, states
from treefold_workers.compute.kernels.states import fill_loop


class Slots(NamedTuple):
    """Several states per output. Each element goes to the one that `which` names, if there is one."""

    which: Expr
    number: int
    stride: int
    has_runs: bool = False
    """Neighbouring elements mostly go to the same one."""


@cache
def group_slot(keys: int) -> Expr:
    """An element's place among a tile's groups, in C order over the keys. Out of range if it has none."""
    places = [cast(var(f"label{key}", I32), I64) - var(f"first{key}", I64) for key in range(keys)]
    slot, is_inside = places[0], places[0] >= 0
    for key, place in enumerate(places[1:], 1):
        slot = slot * var(f"groups{key}", I64) + place
        is_inside &= (place >= 0) & (place < var(f"groups{key}", I64))
    return slot if keys == 1 else where(is_inside, slot, -1)


def labelled(feed: Feed, labels: Sequence[View], groups: Box) -> Feed:
    for key, (view, span) in enumerate(zip(labels, groups, strict=True)):
        feed = feed.reading(var(f"label{key}", I32), view).given(
            var(f"first{key}", I64), np.int64(span.start)
        )
        feed = feed.given(var(f"groups{key}", I64), np.int64(len(span))) if key else feed
    return feed


_Folding: TypeAlias = Callable[[Feed, View], None]


@dataclass
class Fold:
    """Steps states through blocks. A block that is laid out like the one before reuses its launches, since
    preparing them takes as long as folding a few MiB."""

    device: Device
    reducer: Reducer
    axes: Sequence[int]
    slots: Slots | None = None
    depth: int = 0
    _latest: dict[Hashable, _Folding] = field(default_factory=dict, init=False)
    """One entry at most. Keys are told apart by hash, because `==` on expressions builds an expression."""

    def add(self, feed: Feed, shape: Sequence[int], state: View) -> None:
        """Step `state`, whose strides along `axes` are 0, through every element of `shape`."""
        if 0 in shape or (self.slots and not self.slots.number):
            return
        if self.reducer.ordered and (axis := self._out_of_order(feed, shape)) is not None:
            for position in range(shape[axis]):
                row = (*shape[:axis], 1, *shape[axis + 1 :])
                self.add(feed.moved(partial(_along, axis=axis, position=position)), row, state)
            return
        layouts = [(view.dtypes, view.strides) for view in feed.views]
        key = (*shape, *layouts, state.strides, feed.inputs, feed.scalars, feed.substitutions)
        if (folding := self._latest.get(key)) is None:
            self._latest.clear()  # First, so that its lanes can be freed.
            folding = self._latest[key] = self._prepare(feed, shape, state)
        folding(feed, state)

    def _out_of_order(self, feed: Feed, shape: Sequence[int]) -> int | None:
        """The first reduced axis, unless they all make one run that memory has in C order."""
        long = [axis for axis in self.axes if shape[axis] > 1]
        strides = tuple(view.strides for view in feed.views)
        in_memory = [axis for axis in memory_order(strides[0]) if axis in long]
        is_one_run = sum(run.reduced for run in _runs(tuple(shape), tuple(self.axes), strides)) <= 1
        return None if is_one_run and in_memory == long else long[0]

    def _prepare(self, feed: Feed, shape: Sequence[int], state: View) -> _Folding:
        device, reducer, slots = self.device, self.reducer, self.slots
        loop = feed.loop(reducer)._replace(slot=slots and slots.which)
        given = [view._replace(offset=0) for view in (*feed.views, state)]
        runs = _runs(tuple(shape), tuple(self.axes), tuple(view.strides for view in given))
        views = [view.strided(run.strides[number] for run in runs) for number, view in enumerate(given)]
        count, stride, has_runs = slots[1:] if slots else (1, 0, False)
        fixed_slot = [not any(run.strides[view] for view in slot_views(loop) or ()) for run in runs]
        shape = [run.length for run in runs]
        axes = [number for number, run in enumerate(runs) if run.reduced]

        # Lanes take elements in turn.
        split = None if reducer.ordered else device.split(runs, fixed_slot, reducer.state_bytes * count)
        if split is None:
            launch = device.prepare(loop, shape, views, axes, (count, stride), has_runs)
            return lambda feed, state: launch.run([*feed.views, state], feed.scalar_bits)

        # One state per slot, kept position and lane; the lanes come last, and are folded like any states.
        lanes_shape = (count, *(1 if run.reduced else run.length for run in runs), split.lanes)
        # In memory they lie where the split run does, so that they join its neighbours into longer vectors.
        order = [*range(split.run + 2), len(runs) + 1, *range(split.run + 2, len(runs) + 1)]
        lanes = device.allocate(reducer.dtypes, lanes_shape, order, reuse=f"lanes{self.depth}")
        fill = device.prepare(fill_loop(reducer), lanes_shape, [lanes])
        per_slot, pieces = lanes.strided(lanes.strides[1:]), []
        for piece_shape, piece in _dealt(shape, views[:-1], split):
            launch = device.prepare(
                loop, piece_shape, [*piece, per_slot], axes, (count, lanes.strides[0]), has_runs
            )
            pieces.append((launch, [view.offset for view in piece]))
        merging = Fold(device, reducer, [len(lanes_shape) - 1], depth=self.depth + 1)
        lanes_feed = states(reducer, lanes)
        merge = merging._prepare(lanes_feed, lanes_shape, state.strided((stride, *views[-1].strides, 0)))

        def through_lanes(feed: Feed, state: View) -> None:
            fill.run([lanes])
            for launch, shifts in pieces:
                launch.run([*map(View.shifted, feed.views, shifts), lanes], feed.scalar_bits)
            merge(lanes_feed, state)

        return through_lanes


def _along(view: View, axis: int, position: int) -> View:
    return view.shifted(view.strides[axis] * position)


@lru_cache(maxsize=1024)
def _runs(
    shape: tuple[int, ...], axes: tuple[int, ...], strides: tuple[tuple[int, ...], ...]
) -> tuple[Run, ...]:
    """The shape simplified in the first view's memory order, so that Fortran order costs nothing more."""
    order = memory_order(strides[0])
    moved = [[each[axis] for axis in order] for each in (shape, *strides)]
    return simplify(moved[0], [place for place, axis in enumerate(order) if axis in axes], moved[1:]).runs


def _dealt(shape: list[int], views: Sequence[View], split: Split) -> list[tuple[list[int], list[View]]]:
    """A run as rows of lanes, the lanes being a new last axis: the full rows, then what is left over."""
    rows, left_over = divmod(shape[split.run], split.lanes)

    def piece(first_row: int, row_count: int, lanes: int) -> tuple[list[int], list[View]]:
        moved = []
        for view in views:
            strides, step = list(view.strides), view.strides[split.run]
            strides[split.run] = step * split.lanes
            moved.append(view.strided((*strides, step), shift=first_row * split.lanes * step))
        return [*shape[: split.run], row_count, *shape[split.run + 1 :], lanes], moved

    return [piece(0, rows, split.lanes), *([piece(rows, 1, left_over)] if left_over else [])]
