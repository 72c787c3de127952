"""The tasks of one stage, and the fixed trees that join them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from treefold_engine.chunking import Box, ceil_div
from treefold_engine.planning.tuning import BRANCHES
from treefold_engine.settings import DeviceName

Kind: TypeAlias = Literal[
    "reduce",
    "fold",
    "load",
    "merge",
    "finish",
    "refold",
    "settle",
    "patch",
    "compute",
    "count",
    "add",
    "narrow",
    "pick",
    "tally",
    "pool",
    "elect",
    "series",
    "stack",
    "spill",
    "gather",
    "describe",
    "clear",
]
LEAVES = frozenset({"fold", "refold", "count", "tally"})
"""They read, and hand on a state."""
MERGES = frozenset({"merge", "add", "pool"})
TILES = frozenset({"reduce", "finish", "compute", "pick", "elect", "series", "stack", "spill", "gather"})
"""They store files that no earlier task has touched."""
_REPORTING = TILES | {"patch", "describe", "clear"}


@dataclass(frozen=True, slots=True)
class Task:
    kind: Kind
    part: int = 0
    """The number of its pass."""
    tile: Box = ()
    """The cells that it works towards."""
    reads: Box = ()
    inputs: tuple[int, ...] = ()
    """Earlier tasks of the stage, by position."""
    device: DeviceName = "cpu"
    detail: Any = None
    """What an earlier stage found out, such as the cells whose rounding is in doubt."""

    @property
    def reports(self) -> bool:
        """Whether it writes results and reports to the runner. Other tasks' values stay on the workers."""
        return self.kind in _REPORTING


@dataclass(frozen=True)
class Stage:
    """Tasks that need nothing but each other and what earlier stages stored."""

    tasks: tuple[Task, ...]
    wave: int = 0
    gap_flags: frozenset[tuple[str, str]] = frozenset()
    """What the stages so far have reported of outputs."""

    @property
    def depth(self) -> int:
        depths: list[int] = []
        for task in self.tasks:
            depths.append(1 + max((depths[earlier] for earlier in task.inputs), default=0))
        return max(depths)


@dataclass(frozen=True)
class Outline:
    """All that a runner needs of a plan."""

    waves: tuple[tuple[Task, ...], ...]
    has_scratch: bool
    device: DeviceName
    loads: tuple[float, ...] = ()
    """What a leaf of each pass reads, as a share of `leaf_bytes`."""

    @property
    def first_stage(self) -> Stage:
        return Stage(self.waves[0])

    def load_of(self, leaf: Task) -> float:
        return self.loads[leaf.part] if leaf.reads else 0

    @property
    def tasks(self) -> int:
        return sum(map(len, self.waves)) + self.has_scratch


class Graph:
    """Tasks in the order that they are best run: each tree's leaves just before their merge."""

    def __init__(self) -> None:
        self.tasks: list[Task] = []

    def add(self, task: Task) -> int:
        self.tasks.append(task)
        return len(self.tasks) - 1

    def extend(self, tasks: Sequence[Task]) -> None:
        """Add the tasks of another graph."""
        first = len(self.tasks)
        self.tasks += (replace(task, inputs=tuple(first + at for at in task.inputs)) for task in tasks)

    def branches(
        self, leaves: Sequence[Task], fan_in: int, merge: Kind, anchored: bool = False
    ) -> tuple[int, ...]:
        """Add a tree over the leaves, all but its root, and give the root's inputs.

        A node has up to `BRANCHES` branches, and merges them from the left, `fan_in` states at a time. So few
        states ever wait in memory, however many leaves there are. If it is `anchored`, all branches but the
        last are full trees, which stay as they are when leaves are added.
        """
        size = ceil_div(len(leaves), BRANCHES)
        if anchored:
            size = next(full for power in itertools.count() if (full := BRANCHES**power) >= size)
        first = leaves[0]
        roots: list[int] = []

        def merged(inputs: Sequence[int]) -> int:
            return self.add(Task(merge, first.part, first.tile, (), tuple(inputs), detail=first.detail))

        for start in range(0, len(leaves), size):
            if len(roots) == fan_in:
                roots = [merged(roots)]
            share = leaves[start : start + size]
            if len(share) == 1:
                roots.append(self.add(share[0]))
            else:
                roots.append(merged(self.branches(share, fan_in, merge, anchored)))
        return tuple(roots)
