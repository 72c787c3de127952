"""What CPUs and GPUs share: laying out fields in memory, and preparing launches."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from treefold_engine.dtypes import Array, DType, native
from treefold_engine.expr.nodes import variables
from treefold_engine.reducers.reducer import State
from treefold_engine.shapes import Run
from treefold_workers.compute.compiler.loop import Loop, Variant
from treefold_workers.compute.devices.launch import Launch, Launcher
from treefold_workers.compute.devices.schedule import Schedule, Split, Walk
from treefold_workers.compute.devices.view import View, address_of, dense_strides, in_elements, reach

ALIGNMENT = 256
LEAST_BATCH = 4
"""Fewer rows do not repay taking a batch in."""


class Device(ABC):
    """One task's use of a processor. Not shared between threads."""

    def __init__(self) -> None:
        self._scratch: dict[str, tuple[int, Any, int]] = {}
        self._large: dict[Walk, Schedule] = {}
        self.peak_bytes = 0
        """The most of the host's memory that its allocations have taken at once."""

    @abstractmethod
    def _reserve(self, size: int) -> tuple[Any, int]:
        """`size` bytes: their owner and their address."""

    @abstractmethod
    def _to_host(self, memory: Any) -> tuple[Array, int]:
        """An owner's bytes once all launches are done, and the device's address of the first."""

    @abstractmethod
    def upload(self, *fields: Array) -> View:
        """Host arrays of one shape and layout. They must not change until the next launch has been made."""

    @abstractmethod
    def split(self, runs: Sequence[Run], fixed_slot: Sequence[bool], state_bytes: int) -> Split | None:
        """How to give a fold more lanes, if it needs them. Runs are in memory order."""

    @abstractmethod
    def schedule(self, walk: Walk) -> Schedule: ...

    @abstractmethod
    def _runner(self, loop: Loop, variant: Variant, schedule: Schedule) -> Launcher: ...

    def allocate(
        self,
        dtypes: Sequence[DType],
        shape: Sequence[int],
        order: Sequence[int] | None = None,
        reuse: str = "",
    ) -> View:
        """Uninitialised fields. Under a `reuse` name they take the place of the last that had that name."""
        size = math.prod(shape)
        offsets = []
        end = 0
        for dtype in dtypes:
            offsets.append(end)
            # An odd number of cache lines more, so that the fields of one lane fall in different cache sets.
            end += (-(-size * dtype.itemsize // ALIGNMENT) + 1) * ALIGNMENT + 64
        room, memory, address = self._scratch.get(reuse, (-1, None, 0))
        if room < end:
            self._scratch.pop(reuse, None)
            del memory
            memory, address = self._reserve(end + ALIGNMENT)
            if reuse:
                self._scratch[reuse] = end, memory, address
        first = address + -address % ALIGNMENT
        addresses = tuple(first + offset for offset in offsets)
        return View(memory, addresses, tuple(dtypes), dense_strides(shape, order), 0, range(size))

    def download(self, view: View, shape: Sequence[int]) -> tuple[Array, ...]:
        """The fields of an allocation, as host arrays."""
        return view.arrays(*self._to_host(view.memory), shape)

    def launch(
        self,
        loop: Loop,
        shape: Sequence[int],
        views: Sequence[View],
        axes: Sequence[int] = (),
        scalars: Sequence[int] = (),
        slots: tuple[int, int] = (1, 0),
    ) -> None:
        """Run a loop over `shape`. `scalars` are bits; `slots` is the count of states and their stride."""
        if 0 not in shape and slots[0]:
            self.prepare(loop, shape, views, axes, slots).run(views, scalars)

    def prepare(
        self,
        loop: Loop,
        shape: Sequence[int],
        views: Sequence[View],
        axes: Sequence[int] = (),
        slots: tuple[int, int] = (1, 0),
        has_runs: bool = False,
    ) -> Launch:
        """All of a launch that does not depend on where its views lie. It must have work to do.

        `has_runs` says that neighbouring elements mostly share their slot.
        """
        swapped = _check_dtypes(loop, tuple(view.dtypes for view in views))
        strides = tuple(view.strides for view in views)
        walk = Walk(tuple(shape), tuple(axes), strides, loop.start is None, slot_views(loop))
        schedule = self.schedule(walk)
        if schedule.has_large_tables:  # Schedules are cached for good, so these tables go on a copy.
            schedule = self._large.get(walk) or self._large.setdefault(walk, replace(schedule))
        reaches = list(schedule.reaches)
        if beyond := (slots[0] - 1) * slots[1]:
            state = reaches[len(loop.inputs)]
            reaches[len(loop.inputs)] = range(state.start, state.stop + beyond)
        rows = schedule.rows
        shares_state = loop.slot is not None and not rows.strides[len(loop.inputs)]
        has_runs = shares_state and (has_runs or not walk.changes_slot(rows))
        if loop.batch and not _suits_batches(loop, schedule, has_runs):
            loop = loop._replace(batch=None)
        variant = Variant(schedule.fixed_lane_strides, swapped, schedule.widest, has_runs)
        runner = self._runner(loop, variant, schedule)
        return Launch(runner, [*slots, *schedule.stride_words], reaches, len(loop.scalars))


def _suits_batches(loop: Loop, schedule: Schedule, has_runs: bool) -> bool:
    assert loop.batch
    is_steady = not any(schedule.rows.strides[view] for view in _views_read(loop.inputs, loop.batch.steady))
    return is_steady and schedule.rows_per_visit >= LEAST_BATCH and (loop.slot is None or has_runs)


def slot_views(loop: Loop) -> tuple[int, ...] | None:
    return None if loop.slot is None else _views_read(loop.inputs, (loop.slot,))


@lru_cache(maxsize=1024)
def _views_read(inputs: tuple[State, ...], exprs: State) -> tuple[int, ...]:
    names = variables(exprs)
    return tuple(number for number, view in enumerate(inputs) if any(field.value in names for field in view))


@lru_cache(maxsize=1024)
def _check_dtypes(loop: Loop, given: tuple[tuple[DType, ...], ...]) -> tuple[bool, ...]:
    """Which views are byte-swapped."""
    expected = [[field.dtype for field in view] for view in loop.views]
    if expected != [list(map(native, view)) for view in given]:
        raise TypeError(f"A kernel for {expected} got {given}")
    return tuple(not view[0].isnative for view in given)


def host_view(fields: Sequence[Array]) -> View:
    """Host arrays where they lie, if their layouts allow."""
    layouts = {_host_layout(each.shape, each.strides, each.itemsize) for each in fields}
    layout = layouts.pop()
    if layouts or layout is None:
        return host_view([each.copy() for each in fields])
    strides, bounds = layout
    return View(fields, tuple(map(address_of, fields)), tuple(f.dtype for f in fields), strides, 0, bounds)


@lru_cache(maxsize=1024)
def _host_layout(
    shape: tuple[int, ...], byte_strides: tuple[int, ...], itemsize: int
) -> tuple[tuple[int, ...], range] | None:
    """Strides in elements, and the offsets that they reach. None if they are not whole elements."""
    if any(stride % itemsize for stride in byte_strides):
        return None
    strides = in_elements(shape, byte_strides, itemsize)
    return strides, reach(shape, strides)
