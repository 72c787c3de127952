"""Nodes that lay other nodes' elements out anew: end to end, or along other dimensions."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from treefold_engine.chunking import Box
from treefold_engine.logical.nodes import Dims, Node, shared


@dataclass(frozen=True, eq=False)
class Concat(Node):
    """Its parts end to end along `dim`. A part is broadcast along the dimensions that it lacks."""

    dim: str
    parts: tuple[Node, ...]
    lengths: tuple[int, ...]

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.parts

    @cached_property
    def seams(self) -> list[int]:
        """Where each part begins, then the whole length."""
        return list(itertools.accumulate(self.lengths, initial=0))

    def parts_at(self, positions: Sequence[int]) -> Iterator[tuple[Node, int, slice]]:
        """Each part that ascending positions meet, where it begins, and which of the positions lie in it."""
        done = 0
        while done < len(positions):
            number = bisect_right(self.seams, positions[done]) - 1
            stop = bisect_left(positions, self.seams[number + 1], done)
            yield self.parts[number], self.seams[number], slice(done, stop)
            done = stop


@dataclass(frozen=True, eq=False)
class Reshape(Node):
    """The operand's dimensions `old` are, in C order, its own `new`: axes are joined or split."""

    operand: Node
    old: Dims
    new: Dims

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.operand,)

    def cover(self, box: Box) -> tuple[Box, int]:
        """A box of the operand that holds ours, without holes in C order, and its first position."""
        spans = dict(zip(self.dims, box, strict=True))
        first = last = 0
        for dim in self.new:
            first = first * self.sizes[dim] + spans[dim][0]
            last = last * self.sizes[dim] + spans[dim][-1]
        start, stride, is_single = 0, math.prod(self.sizes[dim] for dim in self.new), True
        for dim in self.old:
            length = self.operand.sizes[dim]
            stride //= length
            low, high = (first // stride % length, last // stride % length) if is_single else (0, length - 1)
            spans[dim], is_single = range(low, high + 1), is_single and low == high
            start += low * stride
        return tuple(spans[dim] for dim in self.operand.dims), start


def concatenated(sizes: Mapping[str, int], dim: str, parts: Sequence[Node], lengths: Sequence[int]) -> Concat:
    dims, shape = tuple(sizes), tuple(sizes.values())
    may_lack = any(part.may_lack for part in parts)
    made = Concat(dims, shape, parts[0].dtype, dim, tuple(parts), tuple(lengths), may_lack=may_lack)
    return shared((dims, shape, dim, tuple(part.serial for part in parts), made.lengths), made)


def reshaped(operand: Node, old: Dims, new: Mapping[str, int]) -> Reshape:
    """The new dimensions stand where the first of the old did."""
    sizes: dict[str, int] = {}
    for dim, length in operand.sizes.items():
        sizes |= new if dim == old[0] else {} if dim in old else {dim: length}
    dims, shape = tuple(sizes), tuple(sizes.values())
    made = Reshape(dims, shape, operand.dtype, operand, old, tuple(new), may_lack=operand.may_lack)
    return shared((operand.serial, old, dims, shape, made.new), made)
