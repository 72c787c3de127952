"""Laying a walk over some shape onto the loop nest: which axis gives the lanes, and which the rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.shapes import Run, simplify
from treefold_workers.compute.compiler.loop import MOST_FIXED_STRIDE
from treefold_workers.compute.devices.view import address_of, reach

AHEAD = 256
"""Elements. Prefetching this far made a fold down columns a third quicker."""


class Walk(NamedTuple):
    """A launch's geometry, without its addresses. It follows the first view's order in memory."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    """The reduced ones. Each lane meets their elements in C order."""
    strides: tuple[tuple[int, ...], ...]
    in_memory: bool
    """The state is loaded and stored, so the rows may be taken in several visits."""
    slot_views: tuple[int, ...] | None
    """The views that a row's slot depends on; None if there is one state."""

    @property
    def runs(self) -> tuple[list[Run], list[Run]]:
        """The kept runs, outermost in memory first, and the reduced ones."""
        order = sorted(
            range(len(self.shape)), key=lambda k: (1, k) if k in self.axes else (0, -abs(self.strides[0][k]))
        )
        moved = [[each[axis] for axis in order] for each in (self.shape, *self.strides)]
        runs = simplify(moved[0], range(len(order) - len(self.axes), len(order)), moved[1:]).runs
        return [run for run in runs if not run.reduced], [run for run in runs if run.reduced]

    def changes_slot(self, run: Run) -> bool:
        return any(run.strides[view] for view in self.slot_views or ())


class Split(NamedTuple):
    """Deal a reduced run's elements out to this many lanes, each with a state of its own."""

    run: int
    lanes: int


@dataclass(frozen=True, eq=False)
class Schedule:
    walk: Walk
    starts: Sequence[Run]
    lanes: Run
    panels: Sequence[Run]
    rows: Run
    rows_per_visit: int
    vectorised: bool

    @cached_property
    def has_large_tables(self) -> bool:
        starts = math.prod(run.length for run in self.starts) * -(-self.rows.length // self.rows_per_visit)
        return starts + math.prod(run.length for run in self.panels) > 2048

    @cached_property
    def start_table(self) -> Array:
        visits = -(-self.rows.length // self.rows_per_visit)
        step = tuple(stride * self.rows_per_visit for stride in self.rows.strides)
        offsets = self._table([*self.starts, Run(visits, True, step)])
        rows = np.minimum(self.rows_per_visit, self.rows.length - self.rows_per_visit * np.arange(visits))
        return np.column_stack([np.tile(rows, len(offsets) // visits), offsets])

    @cached_property
    def panel_table(self) -> Array:
        return self._table(self.panels)

    def _table(self, runs: Sequence[Run]) -> Array:
        table = np.zeros((1, len(self.walk.strides)), np.int64)
        for run in runs:
            table = (table[:, None] + np.outer(np.arange(run.length), run.strides)).reshape(
                -1, table.shape[1]
            )
        return table

    def header(self, start_table: int, panel_table: int) -> tuple[int, ...]:
        """A launch's first words, given where the device has the tables."""
        return len(self.start_table), self.lanes.length, len(self.panel_table), start_table, panel_table

    @cached_property
    def host_header(self) -> tuple[int, ...]:
        return self.header(address_of(self.start_table), address_of(self.panel_table))

    @cached_property
    def reaches(self) -> tuple[range, ...]:
        return tuple(reach(self.walk.shape, strides) for strides in self.walk.strides)

    @cached_property
    def stride_words(self) -> list[int]:
        pairs = zip(self.lanes.strides, self.rows.strides, strict=True)
        return [word for lane, row in pairs for word in (lane, row, self._ahead(lane, row))]

    def _ahead(self, lane: int, row: int) -> int:
        """How far on a view's next reads lie: along the lanes if they are long, else in later rows."""
        if self.lanes.length >= 8 * AHEAD or not row:
            return AHEAD * lane
        if self.rows_per_visit < self.rows.length:
            rows = self.rows_per_visit
        else:
            rows = 2 * AHEAD // self.lanes.length
        return row * max(8, rows)

    @cached_property
    def widest(self) -> int:
        """Few values, so that launches share kernels."""
        return 1 if not self.vectorised else 64 if self.lanes.length >= 64 else 16

    @cached_property
    def fixed_lane_strides(self) -> tuple[int | None, ...]:
        return tuple(
            s if self.vectorised and 0 <= s <= MOST_FIXED_STRIDE else None for s in self.lanes.strides
        )


def single(walk: Walk, reduced: bool) -> Run:
    """A run of one element, for a level of the nest that a walk does not need."""
    return Run(1, reduced, (0,) * len(walk.strides))
