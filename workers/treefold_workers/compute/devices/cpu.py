"""Running loops on one core, a vector of lanes at a time."""

import math
import weakref
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from treefold_engine.dtypes import Array
from treefold_engine.shapes import Run
from treefold_workers.compute.compiler.loop import Loop, Variant
from treefold_workers.compute.compiler.targets import Target, cpu_kernel, host
from treefold_workers.compute.devices.device import Device, host_view
from treefold_workers.compute.devices.launch import Launcher
from treefold_workers.compute.devices.schedule import Schedule, Split, Walk, single
from treefold_workers.compute.devices.tape import Tape
from treefold_workers.compute.devices.view import View, address_of
from treefold_workers.memory import borrow

LANES = 16
"""The same on every CPU, so that no result's bits depend on the machine."""
LANES_FOR_NARROW_STATES = 64
"""Small states with a field of one or two bytes need this many to fill a vector."""
ROWS_PER_LANE = 8
"""A fold is split only if each lane then takes this many elements, enough to repay merging them."""
STREAMS, STREAMS_FOR_LONG_LANES, LONG_LANES = 4, 16, 2**15
"""Rows taken per load of the state. Few streams read fastest, unless the state has outgrown the cache."""
VISIT_ELEMENTS = 4096
"""Rows that lie close together are taken until they hold this much, which stays in the first-level cache."""


def _enough_lanes(runs: Sequence[Run]) -> Run | None:
    """The innermost run that fills a vector, else the longest."""
    return next((run for run in reversed(runs) if run.length >= LANES), max(runs, default=None))


@lru_cache(maxsize=128)
def _schedule(walk: Walk) -> Schedule:
    kept, reduced = walk.runs
    lanes = _enough_lanes([run for run in kept if not walk.changes_slot(run)]) or single(walk, False)
    others = [run for run in kept if run is not lanes]
    if walk.slot_views is not None and lanes.length < LANES // 2:
        # Each row finds its own state, so one lane can take everything in the order of memory.
        *starts, rows = sorted(kept + reduced, key=lambda run: -abs(run.strides[0])) or [lanes]
        return Schedule(walk, starts, single(walk, False), (), rows, rows.length, vectorised=False)
    *panels, rows = reduced or [single(walk, True)]
    if not walk.in_memory:
        return Schedule(walk, others, lanes, panels, rows, rows.length, lanes.length > 1)
    # A large state takes even 16 lanes in several vectors, and each of those walks the visit's rows.
    walks_memory_once = lanes.length == 1 or abs(rows.strides[0]) < abs(lanes.strides[0])
    streams = STREAMS if lanes.length < LONG_LANES else STREAMS_FOR_LONG_LANES
    visit = rows.length if walks_memory_once else max(streams, VISIT_ELEMENTS // lanes.length)
    if len(panels) < 2:
        starts = sorted(others + panels, key=lambda run: -abs(run.strides[0]))
    else:
        starts = others + panels
    return Schedule(walk, starts, lanes, (), rows, visit, lanes.length > 1)


class Cpu(Device):
    def __init__(self, target: Target | None = None) -> None:
        super().__init__()
        self._target = target or host()
        self._live: list[tuple[weakref.ref[Array], int]] = []
        self._tape: Tape | None = None

    @contextmanager
    def recording(self, tape: Tape) -> Iterator[None]:
        """Meanwhile launches go on the tape, and a view may have an offset for each of its turns."""
        self._tape = tape
        try:
            yield
        finally:
            self._tape = None

    def _reserve(self, size: int) -> tuple[Any, int]:
        memory = borrow(size)
        self._live = [each for each in self._live if each[0]() is not None] + [(weakref.ref(memory), size)]
        self.peak_bytes = max(self.peak_bytes, sum(size for _, size in self._live))
        return self._to_host(memory)

    def _to_host(self, memory: Any) -> tuple[Array, int]:
        return memory, address_of(memory)

    def upload(self, *fields: Array) -> View:
        return host_view(fields)

    def split(self, runs: Sequence[Run], fixed_slot: Sequence[bool], state_bytes: int) -> Split | None:
        outside = math.prod(
            run.length for run, fixed in zip(runs, fixed_slot, strict=True) if run.reduced and fixed
        )
        is_narrow = state_bytes < 8 and state_bytes % 4
        within = 1
        for number, run in reversed(list(enumerate(runs))):
            if not fixed_slot[number]:
                continue
            if run.reduced:
                outside //= run.length
                for lanes in (LANES_FOR_NARROW_STATES, LANES) if is_narrow else (LANES,):
                    if run.length >= lanes * ROWS_PER_LANE:
                        return Split(number, lanes)
                if outside >= ROWS_PER_LANE:
                    return Split(number, run.length)
            elif (within := within * run.length) >= LANES:
                return None
        return None

    def schedule(self, walk: Walk) -> Schedule:
        return _schedule(walk)

    def _runner(self, loop: Loop, variant: Variant, schedule: Schedule) -> Launcher:
        kernel = cpu_kernel(loop, variant, self._target)

        def launch(words: list[int], views: Sequence[View]) -> None:
            words = [*schedule.host_header, *words]
            if self._tape is None:
                kernel.run(array("q", words).tobytes())
            else:
                self._tape.add(kernel, words)
                self._tape.keep(schedule, views)

        return launch
