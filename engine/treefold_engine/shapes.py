"""Simplifying a reduction's shape into runs of axes, as TensorFlow's `ReductionHelper` does."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Run(NamedTuple):
    """Neighbouring axes that are all reduced or all kept, as one axis."""

    length: int
    reduced: bool
    strides: tuple[int, ...] = ()
    """One for each array that is walked."""


@dataclass(frozen=True)
class Simplified:
    runs: tuple[Run, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(run.length for run in self.runs)

    @property
    def reduce_first(self) -> bool:
        return not self.runs or self.runs[0].reduced

    @property
    def permutation(self) -> tuple[int, ...]:
        """The order that puts kept runs first. Strides follow it without a copy."""
        return tuple(sorted(range(len(self.runs)), key=lambda run: self.runs[run].reduced))


def simplify(shape: Sequence[int], axes: Container[int], strides: Sequence[Sequence[int]] = ()) -> Simplified:
    """Drop axes of length 1 and join neighbours, so that reduced and kept runs alternate.

    Given each array's strides, neighbours join only where every array can step through both as one.
    """
    runs: list[Run] = []
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        run = Run(length, axis in axes, tuple(each[axis] for each in strides))
        if runs and runs[-1][1:] == (run.reduced, tuple(stride * length for stride in run.strides)):
            run = run._replace(length=runs.pop().length * length)
        runs.append(run)
    return Simplified(tuple(runs))
