"""The tasks of one stage, and the fixed trees that join them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from treefold_engine.chunking import Box, ceil_div
from treefold_engine.planning.tuning import BRANCHES
from treefold_engine.settings import DeviceName

Kind: TypeAlias = Literal[
    "describe",
    "reduce",
    "fold",
    "merge",
    "finish",
    "settle",
    "patch",
    "window",
    "sort",
    "count",
    "add",
    "narrow",
    "pick",
]
_REPORTING = frozenset({"describe", "reduce", "finish", "patch", "window", "sort", "pick"})


@dataclass(frozen=True, slots=True)
class Step:
    kind: Kind
    part: int = 0
    tile: Box = ()
    """The cells that it works towards: a range of groups, then one range per axis."""
    reads: Box = ()
    inputs: tuple[int, ...] = ()
    """Earlier steps of the stage, by position."""
    device: DeviceName = "cpu"
    exact: bool = False
    """It recomputes outputs whose rounding was in doubt."""

    @property
    def reports(self) -> bool:
        """Whether it writes results and reports to the runner. Other steps' values stay on the workers."""
        return self.kind in _REPORTING


@dataclass(frozen=True)
class Stage:
    steps: tuple[Step, ...]

    @property
    def depth(self) -> int:
        depths: list[int] = []
        for step in self.steps:
            depths.append(1 + max((depths[earlier] for earlier in step.inputs), default=0))
        return max(depths)


class Graph:
    """Steps in the order that they are best run: each tree's leaves just before their merge."""

    def __init__(self) -> None:
        self.steps: list[Step] = []

    def add(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def branches(self, leaves: Sequence[Step], fan_in: int, merge: Kind) -> tuple[int, ...]:
        """Add a tree over the leaves, all but its root, and give the root's inputs.

        A node has up to `BRANCHES` branches, and merges them from the left, `fan_in` states at a time. So few
        states ever wait in memory, however many leaves there are.
        """
        size, first, roots = ceil_div(len(leaves), BRANCHES), leaves[0], list[int]()

        def merged(inputs: Sequence[int]) -> int:
            return self.add(Step(merge, first.part, first.tile, (), tuple(inputs), exact=first.exact))

        for start in range(0, len(leaves), size):
            if len(roots) == fan_in:
                roots = [merged(roots)]
            share = leaves[start : start + size]
            roots.append(
                self.add(share[0]) if len(share) == 1 else merged(self.branches(share, fan_in, merge))
            )
        return tuple(roots)
