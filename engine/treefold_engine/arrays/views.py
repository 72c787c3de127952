"""Selections and transpositions of a source, which read nothing until asked."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import tee
from typing import TypeAlias

import numpy as np

from treefold_engine.arrays.gathered import Gathered
from treefold_engine.arrays.source import Block, Source, TakesSteps
from treefold_engine.chunking import AxisChunks, Box, part_of
from treefold_engine.dtypes import Array
from treefold_engine.inputs import ArrayInfo

Positions: TypeAlias = int | range | Array
"""What is taken from one axis. A single position drops it; an array has one axis, in any order."""


def select(source: Source, index: tuple[Positions, ...]) -> Source:
    shape = source.info.shape
    index = tuple(compact(each) if isinstance(each, np.ndarray) else each for each in index)
    checked = tuple(_within(positions, length) for positions, length in zip(index, shape, strict=True))
    kept = [positions for positions in index if isinstance(positions, range | np.ndarray)]
    listed = {axis: positions for axis, positions in enumerate(kept) if isinstance(positions, np.ndarray)}
    if checked != tuple(map(range, shape)) or (listed and not isinstance(source, TakesSteps)):
        source = Selected(source, checked)
    for axis, positions in listed.items():
        source = Gathered(source, axis, positions)
    return source


def compact(positions: Array) -> range | Array:
    """A range, if the positions are evenly spaced."""
    if not len(positions):
        return range(0)
    steps = np.diff(positions)
    step = int(steps[0]) if len(steps) else 1
    if step and (steps == step).all():
        return _between(range(int(positions[0]), int(positions[-1]) + step, step))
    return positions


def arrange(source: Source, axes: tuple[int | None, ...]) -> Source:
    """Put the source's axes in the order given. None inserts an axis of length 1."""
    own = list(range(len(source.info.shape)))
    if sorted(axis for axis in axes if axis is not None) != own:
        raise ValueError(f"{axes} does not name each of {len(own)} axes once")
    return source if list(axes) == own else Arranged(source, axes)


def _within(positions: Positions, length: int) -> range | int:
    """The whole axis for an array of positions, which are gathered afterwards."""
    if isinstance(positions, np.ndarray):
        if positions.min() < 0 or positions.max() >= length:
            raise IndexError(f"{positions} is outside an axis of length {length}")
        return range(length)
    if not isinstance(positions, range):
        return range(length)[positions]
    if not positions:
        return range(0)
    if not (0 <= positions[0] < length and 0 <= positions[-1] < length):
        raise IndexError(f"{positions} is outside an axis of length {length}")
    return _between(positions)


def _between(positions: range) -> range:
    """The same positions, with a step of 1 if there is only one, and no slack at the end."""
    step = positions.step if len(positions) > 1 else 1
    return range(positions[0], positions[-1] + (1 if step > 0 else -1), step)


def _ascending(positions: range) -> range:
    return _between(positions if positions.step > 0 else positions[::-1])


@dataclass(frozen=True, eq=False)
class Selected(TakesSteps):
    source: Source
    index: tuple[range | int, ...]

    @cached_property
    def info(self) -> ArrayInfo:
        info = self.source.info
        kept = [(c, p) for c, p in zip(info.chunks, self.index, strict=True) if isinstance(p, range)]
        return replace(
            info,
            shape=tuple(len(positions) for _, positions in kept),
            chunks=tuple(chunks.selected(positions) for chunks, positions in kept),
        )

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        asked, answered = tee(map(self.in_source, boxes))
        with closing(self.source.blocks(box for box, _ in asked)) as blocks:
            for block, (_, pick) in zip(blocks, answered, strict=True):
                yield block._replace(values=part_of(block.values, pick))

    def in_source(self, box: Box) -> tuple[Box, list[slice | int]]:
        """The box to read, and the index that takes ours from it."""
        ours = iter(box)
        theirs: list[range] = []
        pick: list[slice | int] = []
        for positions in self.index:
            if isinstance(positions, int):
                theirs.append(range(positions, positions + 1))
                pick.append(0)
                continue
            axis = next(ours)
            taken = _between(positions[axis.start : axis.stop : axis.step])
            rising = _ascending(taken)
            if isinstance(self.source, TakesSteps):
                theirs.append(rising)
                pick.append(slice(None, None, 1 if taken.step > 0 else -1))
            else:
                theirs.append(range(rising.start, rising.stop))
                pick.append(slice(None, None, taken.step))
        return tuple(theirs), pick


@dataclass(frozen=True, eq=False)
class Arranged(TakesSteps):
    source: Source
    axes: tuple[int | None, ...]

    @cached_property
    def info(self) -> ArrayInfo:
        info, order = self.source.info, [axis for axis in self.axes if axis is not None]
        return replace(
            info,
            shape=tuple(1 if axis is None else info.shape[axis] for axis in self.axes),
            chunks=tuple(AxisChunks.regular(1, 1) if a is None else info.chunks[a] for a in self.axes),
            cursor_bytes=info.cursor_bytes if order == sorted(order) else None,
        )

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        order = [axis for axis in self.axes if axis is not None]
        widen = [None if axis is None else slice(None) for axis in self.axes]
        source = self.source
        if not isinstance(source, TakesSteps):
            source = Selected(source, tuple(map(range, source.info.shape)))
        with closing(source.blocks(map(self.in_source, boxes))) as blocks:
            for block in blocks:
                yield block._replace(values=part_of(block.values.transpose(order), widen))

    def in_source(self, box: Box) -> Box:
        return tuple(box[self.axes.index(axis)] for axis in range(len(box) - self.axes.count(None)))
