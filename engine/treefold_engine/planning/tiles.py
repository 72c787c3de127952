"""Choosing the shape of a tile: the outputs that one tree of tasks produces."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from treefold_engine.chunking import Box, ceil_div
from treefold_engine.logical.nodes import Shape
from treefold_engine.planning.tuning import TOLERATED_REREADING


@dataclass(frozen=True)
class TileAxis:
    length: int
    unit: int = 1
    """Tiles are multiples of this while they can be."""
    cost: Callable[[int], float] = lambda size: 1
    """How much is read along this axis, in any unit, if it is cut into tiles of this size."""

    least: int = 1

    def halved(self, size: int) -> int:
        return ceil_div(ceil_div(size, self.unit), 2) * self.unit if size > self.unit else ceil_div(size, 2)


def sampled_cost(length: int, cost_of_tile: Callable[[range], float]) -> Callable[[int], float]:
    """A `cost` that looks at a few evenly spaced tiles, however many there are."""

    @cache
    def cost(size: int) -> float:
        starts = range(0, length, size)
        sample = starts[:: ceil_div(len(starts), 17) | 1] if starts else starts
        total = sum(cost_of_tile(range(start, min(length, start + size))) for start in sample)
        return max(1, total * len(starts) / max(1, len(sample)))

    return cost


@dataclass(frozen=True)
class _Spans(Sequence[range]):
    starts: range

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, number: Any) -> Any:
        start = self.starts[number]
        return range(start, min(self.starts.stop, start + self.starts.step))


def spans_of(length: int, size: int, start: int = 0) -> Sequence[range]:
    """An axis's tiles, which may be too many to list."""
    return _Spans(range(start, start + length, size))


def rereading(axes: Sequence[TileAxis], tile: Shape) -> float:
    """How many times over the input is read."""
    cut = ((axis, size) for axis, size in zip(axes, tile, strict=True) if size < axis.length)
    return math.prod(axis.cost(size) / axis.cost(axis.length) for axis, size in cut)


def tile_count(lengths: Shape, tile: Shape) -> int:
    return math.prod(map(ceil_div, lengths, tile))


def choose_tile(axes: Sequence[TileAxis], fits: Callable[[Shape], bool], wanted: int = 1) -> Shape:
    """Halve the axis that costs least until a tile fits, then towards `wanted` tiles while that is cheap.

    If nothing fits, the answer is a single cell.
    """
    lengths = tuple(axis.length for axis in axes)
    tile = tuple(max(1, length) for length in lengths)
    while (must := not fits(tile)) or 0 < tile_count(lengths, tile) < wanted:
        options = [
            (*tile[:k], axis.halved(tile[k]), *tile[k + 1 :])
            for k, axis in enumerate(axes)
            if tile[k] > max(1, axis.least)
        ]
        if not options:
            break
        # Rounded, so that near ties go to the outer axis, whose tiles are contiguous.
        best = min(options, key=lambda option: round(math.log(rereading(axes, option)), 2))
        if not must and rereading(axes, best) > TOLERATED_REREADING:
            break
        tile = best
    return tile


def tiles_of(box: Box, tile: Shape) -> Iterator[Box]:
    """The pieces of `box` on a grid that starts at zero."""
    if not all(box):
        return iter(())
    return itertools.product(*(_on_grid(span, size) for span, size in zip(box, tile, strict=True)))


def _on_grid(span: range, size: int) -> list[range]:
    starts = range(span.start // size * size, span.stop, size)
    return [range(max(span.start, at), min(span.stop, at + size)) for at in starts]
