"""How a GPU spreads a loop: one thread per lane, with no shared memory and no barriers."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache

from treefold_engine.chunking import ceil_div
from treefold_engine.errors import too_large
from treefold_engine.settings import MIB
from treefold_engine.shapes import Run
from treefold_workers.compute.compiler.loop import Loop, Variant
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.devices.launch import Launcher
from treefold_workers.compute.devices.schedule import Schedule, Split, Walk, single

WARP = 32
BLOCK_THREADS = 256
ENOUGH_THREADS = 2**18
"""About what the largest GPUs keep resident."""
ROWS_PER_THREAD = 32
"""Each round of lanes is at least this many times smaller than what it folds."""
MOST_LANE_BYTES = 128 * MIB
LANE_BYTES_PER_ELEMENT = 6
"""With the later rounds, this stays within the scratch space that the planner allows for a block."""
ELEMENTS_PER_START = 256
"""Fewer lanes than a warp are used only if they take this many, so that the start table stays small."""
MOST_WORDS = 512
"""A kernel's parameters must fit in 4 KiB."""


@lru_cache(maxsize=128)
def _schedule(walk: Walk) -> Schedule:
    kept, reduced = walk.runs
    enough = min(WARP, ceil_div(ELEMENTS_PER_START, math.prod(run.length for run in reduced)))
    longest = max(kept, default=single(walk, False))
    lanes = next((run for run in reversed(kept) if run.length >= enough), longest)
    *panels, rows = reduced or [single(walk, True)]
    return Schedule(walk, [run for run in kept if run is not lanes], lanes, panels, rows, rows.length, False)


class Threads(Device):
    """A GPU's launch geometry, apart from what launches it."""

    @abstractmethod
    def _launch_blocks(
        self, loop: Loop, variant: Variant, schedule: Schedule, words: list[int], blocks: int
    ) -> None:
        """Run `blocks * BLOCK_THREADS` threads. Those past the last lane do nothing."""

    def split(self, runs: Sequence[Run], fixed_slot: Sequence[bool], state_bytes: int) -> Split | None:
        reduced = [number for number, run in enumerate(runs) if run.reduced]
        if not reduced or not state_bytes or not all(run.length for run in runs):
            return None
        kept = math.prod(run.length for run in runs if not run.reduced)
        # Lanes along the innermost axis make a warp's loads one transaction.
        coalesces = (
            runs[-1].reduced and runs[-1].length >= WARP and kept * runs[-1].length >= ENOUGH_THREADS // 8
        )
        number = reduced[-1] if coalesces else max(reduced, key=lambda each: runs[each].length)
        per_output = math.prod(runs[each].length for each in reduced)
        room = min(MOST_LANE_BYTES, LANE_BYTES_PER_ELEMENT * kept * per_output)
        lanes = min(
            max(ceil_div(ENOUGH_THREADS, kept), WARP if coalesces else 1),
            runs[number].length,
            per_output // ROWS_PER_THREAD,
            room // (kept * state_bytes),
        )
        return Split(number, 1 << (lanes.bit_length() - 1)) if lanes > 1 else None

    def schedule(self, walk: Walk) -> Schedule:
        return _schedule(walk)

    def _runner(self, loop: Loop, variant: Variant, schedule: Schedule) -> Launcher:
        return lambda words, _: self._run(loop, variant, schedule, words)

    def _run(self, loop: Loop, variant: Variant, schedule: Schedule, words: list[int]) -> None:
        if (count := len(schedule.header(0, 0)) + len(words)) > MOST_WORDS:
            raise too_large(
                f"The job's state is too wide for a GPU: a kernel would take {count} arguments, and the "
                f"limit is {MOST_WORDS}. Run its ops as separate jobs, or set 'device': 'cpu'."
            )
        blocks = ceil_div(len(schedule.start_table) * schedule.lanes.length, BLOCK_THREADS)
        self._launch_blocks(loop, variant, schedule, words, blocks)
