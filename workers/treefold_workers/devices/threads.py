"""How a GPU spreads a loop: one thread per lane, with no shared memory and no barriers."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache

from treefold_engine.chunking import ceil_div
from treefold_engine.settings import MIB
from treefold_engine.shapes import Run
from treefold_workers.compiler.loop import Loop, Variant
from treefold_workers.devices.device import Device
from treefold_workers.devices.schedule import Schedule, Split, Walk, single

WARP = 32
BLOCK_THREADS = 256
ENOUGH_THREADS = 2**18
"""About what the largest GPUs keep resident."""
ROWS_PER_THREAD = 32
"""Each round of lanes is at least this many times smaller than what it folds."""
MOST_LANE_BYTES = 128 * MIB


@lru_cache(maxsize=128)
def _schedule(walk: Walk) -> Schedule:
    kept, reduced = walk.runs
    lanes = next((run for run in reversed(kept) if run.length >= WARP), max(kept, default=single(walk, False)))
    *panels, rows = reduced or [single(walk, True)]
    return Schedule(walk, [run for run in kept if run is not lanes], lanes, panels, rows, rows.length, False)


class Threads(Device):
    """A GPU's launch geometry, apart from what launches it."""

    @abstractmethod
    def _launch_blocks(self, loop: Loop, variant: Variant, schedule: Schedule, words: list[int], blocks: int) -> None:
        """Run `blocks * BLOCK_THREADS` threads. Those past the last lane do nothing."""

    def split(self, runs: Sequence[Run], fixed_slot: Sequence[bool], state_bytes: int) -> Split | None:
        reduced = [number for number, run in enumerate(runs) if run.reduced]
        if not reduced:
            return None
        kept = math.prod(run.length for run in runs if not run.reduced)
        # Lanes along the innermost axis make a warp's loads one transaction.
        coalesces = runs[-1].reduced and runs[-1].length >= WARP and kept * runs[-1].length >= ENOUGH_THREADS // 8
        number = reduced[-1] if coalesces else max(reduced, key=lambda each: runs[each].length)
        lanes = min(
            max(ceil_div(ENOUGH_THREADS, kept), WARP if coalesces else 1),
            runs[number].length,
            math.prod(runs[each].length for each in reduced) // ROWS_PER_THREAD,
            MOST_LANE_BYTES // (kept * state_bytes),
        )
        return Split(number, 1 << (lanes.bit_length() - 1)) if lanes > 1 else None

    def schedule(self, walk: Walk) -> Schedule:
        return _schedule(walk)

    def _run(self, loop: Loop, variant: Variant, schedule: Schedule, words: list[int]) -> None:
        blocks = ceil_div(len(schedule.start_table) * schedule.lanes.length, BLOCK_THREADS)
        self._launch_blocks(loop, variant, schedule, words, blocks)
