"""The one loop nest that every kernel is, and the words that a launch passes to it.

    for each start:                         a table of offsets
        for each lane:                      vectorised on a CPU; a thread each on a GPU
            state = start, or load it
            for each panel:                 a second table
                for each row:
                    state = step(state, inputs)

A loop with a `start` writes `emit` once, after the last row. Any other keeps its state in memory, and
writes `emit` at every row, from the state before the step. Folds, merges, finishes, scans, decoding and
histograms are all this loop with different expressions.

Rows are taken in runs. A run ends where the slot changes, or when it fills a `batch`.
"""

from typing import NamedTuple

from treefold_engine.expr.nodes import Expr
from treefold_engine.reducers.reducer import INDEX, Batch, State


class Loop(NamedTuple):
    inputs: tuple[State, ...]
    """The variables of each view that is read. `(INDEX,)` has no memory: its offset is its value."""
    scalars: State = ()
    state: State = ()
    step: State = ()
    start: State | None = None
    emit: State = ()
    slot: Expr | None = None
    """Which of several states a row goes to. A row whose slot is out of range is skipped."""
    prefetches: bool = True
    """Of no use where it walks the same few lines again and again."""
    batch: Batch | None = None
    """It takes the place of `step` wherever a launch's rows allow."""

    @property
    def views(self) -> tuple[State, ...]:
        """What each view of a launch holds: the inputs, then the state, then the outputs."""
        in_memory = self.state if self.start is None else ()
        return (*self.inputs, *filter(None, (in_memory, self.emit)))


def is_index(view: State) -> bool:
    return view[0] is INDEX


MOST_FIXED_STRIDE = 4
"""Lane strides up to this are compiled in, so that loads are whole vectors and a shuffle."""


class Variant(NamedTuple):
    """What a kernel knows of its views when it is compiled."""

    lane_strides: tuple[int | None, ...]
    """None: given at launch."""
    swapped: tuple[bool, ...]
    """Which views are in the other byte order."""
    widest: int
    """The most lanes that a vector may have."""
    has_runs: bool = False
    """Neighbouring rows mostly share their slot, so its state is worth holding between them."""


HEADER = ("starts", "lanes", "panels", "start_table", "panel_table", "slots", "slot_stride")
"""A launch's first words. Then each view's two strides and prefetch distance, the addresses, and the scalars.

A row of the start table is a count of rows and an offset per view; one of the panel table, the offsets alone.
Offsets and strides count elements.
"""


def word_names(loop: Loop) -> list[str]:
    strides = (
        f"{name}{view}" for view in range(len(loop.views)) for name in ("lane_stride", "row_stride", "ahead")
    )
    addresses = (
        f"address{view}_{field}" for view, fields in enumerate(loop.views) for field in range(len(fields))
    )
    return [*HEADER, *strides, *addresses, *(f"scalar{number}" for number in range(len(loop.scalars)))]
