"""What every task has to work with: its device, and the notes that it keeps for its report."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box
from treefold_engine.decoding import with_gaps
from treefold_engine.dtypes import Array
from treefold_engine.errors import TreefoldError
from treefold_engine.logical.reductions import Scan
from treefold_engine.planning import Plan, Report, Task
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.stages import MOST_ABSENT_NAMED
from treefold_engine.reducers.reducer import Reducer
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.device import Device
from treefold_workers.formats.layouts.slabs import Cursors
from treefold_workers.tasks.prepared import Prepared

Lines: TypeAlias = dict[tuple[Scan, Box], Array]
"""For a scan and the cells where some of its lines start, a mask that picks among those lines."""


class Partial(NamedTuple):
    """What one task hands to the next. A tuple, so that Dask can see the size of the arrays in it."""

    value: Any
    report: Report


class Finishing(NamedTuple):
    """What `Reducer.finish` gave."""

    values: dict[str, Array]
    gaps: dict[str, Array]
    doubts: tuple[Array, ...]

    @property
    def doubtful(self) -> Array | None:
        """Where any output is in doubt, if one is."""
        doubts = [doubt for doubt in self.doubts if doubt.any()]
        return np.asarray(reduce(np.logical_or, doubts)) if doubts else None

    def blocks(self) -> dict[str, Block]:
        no_gaps = np.zeros((), bool)
        return {
            name: Block(*with_gaps(values, self.gaps.get(name, no_gaps)))
            for name, values in self.values.items()
        }


@dataclass
class Work:
    prepared: Prepared
    task: Task
    location: str
    device: Device
    check_cancelled: Callable[[], None]
    absent: set[str] = field(default_factory=set)
    gap_flags: set[tuple[str, str]] = field(default_factory=set)
    bytes_read: int = 0
    bytes_held: int = 0
    """The most that its readers have held."""
    earlier_peak: int = 0
    exact_lines: Lines = field(default_factory=dict)
    """The lines of scans that an earlier try at this task found in doubt."""
    doubtful_lines: Lines = field(default_factory=dict)
    """Those that this try has found beyond them."""
    cursors: Cursors = field(default_factory=Cursors)

    @property
    def plan(self) -> Plan:
        return self.prepared.plan

    @property
    def part(self) -> Pass:
        return self.plan.passes[self.task.part]

    @cached_property
    def cpu(self) -> Device:
        """Sorting and exact totals run there, whatever the task's device."""
        return self.device if self.task.device == "cpu" else Cpu()

    def note_absent(self, names: Iterable[str]) -> None:
        if len(self.absent) < MOST_ABSENT_NAMED:
            self.absent.update(names)

    def take_over(self, report: Report) -> None:
        """Add the notes of an input's report to this task's."""
        self.note_absent(report.absent)
        self.gap_flags |= report.gap_flags
        self.bytes_read += report.bytes_read
        self.earlier_peak = max(self.earlier_peak, report.peak_memory)

    def report(self, further: Iterable[Task] = ()) -> Report:
        peak = max(self.earlier_peak, self.bytes_held + self.device.peak_bytes)
        absent, gap_flags = frozenset(self.absent), frozenset(self.gap_flags)
        return Report(absent, tuple(further), gap_flags, self.bytes_read, peak)

    def hand_on(self, value: Any) -> Partial:
        return Partial(value, self.report())

    def finishing(self, reducer: Reducer, finished: Iterable[Array]) -> Finishing:
        """Faults are raised."""
        arrays = iter(finished)
        values = {output.name: next(arrays) for output in reducer.outputs}
        gaps = {output.name: next(arrays) for output in reducer.outputs if output.missing is not None}
        for fault in reducer.faults:
            if next(arrays).any():
                raise TreefoldError(fault.code, fault.detail)
        return Finishing(values, gaps, tuple(arrays))
