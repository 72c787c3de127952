"""Arrays with numbered axes, as logical nodes with named dimensions.

Transposing, broadcasting and joining axes change only which dimensions an axis stands for, so they cost
nothing. Names are kept wherever they can be, since reductions share a pass only if theirs agree.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from treefold_engine.dtypes import DType
from treefold_engine.errors import invalid
from treefold_engine.logical.layouts import reshaped
from treefold_engine.logical.maps import spread, terms_of
from treefold_engine.logical.nodes import Along, Index, Node, Shape, Table
from treefold_engine.logical.takes import position_key, take

Axis: TypeAlias = Mapping[str, int]
"""The lengths of the dimensions that run through it, in C order."""


@dataclass(frozen=True, eq=False)
class Positional:
    node: Node
    """It is broadcast along the dimensions that it lacks."""
    axes: tuple[Axis, ...]
    dtype: DType
    """NumPy's. The node may hold whole numbers in int64, so that they need no check until they are stored."""

    @cached_property
    def shape(self) -> Shape:
        return tuple(map(length_of, self.axes))

    @cached_property
    def sizes(self) -> dict[str, int]:
        return sizes_of(self.axes)

    def varies(self, axis: int) -> bool:
        return any(dim in self.node.sizes for dim in self.axes[axis])

    def with_rank(self, rank: int) -> Positional:
        more: tuple[Axis, ...] = ({},) * (rank - len(self.axes))
        return Positional(self.node, (*more, *self.axes), self.dtype)


def length_of(axis: Axis) -> int:
    return math.prod(axis.values())


def sizes_of(axes: Iterable[Axis]) -> dict[str, int]:
    return {dim: length for axis in axes for dim, length in axis.items()}


def unused(taken: Container[str], wanted: str | None = None) -> str:
    names = itertools.chain(filter(None, [wanted]), (f"axis_{number}" for number in itertools.count()))
    return next(name for name in names if name not in taken)


def claimed(axis: Axis, taken: set[str]) -> Axis:
    """The axis under names that are not taken, which they then are."""
    named = {}
    for dim, length in axis.items():
        taken.add(name := unused(taken, dim))
        named[name] = length
    return named


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    lengths = [set(each) - {1} for each in itertools.zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(each) > 1 for each in lengths):
        raise invalid(f"The shapes {', '.join(map(str, dict.fromkeys(shapes)))} do not broadcast together.")
    return tuple(max(each, default=1) for each in reversed(lengths))


def largest_first(arrays: Iterable[Positional]) -> list[Positional]:
    """Tables come last, since renaming them costs nothing."""

    def weight(array: Positional) -> int:
        return max((term.size for term in terms_of(array.node) if not isinstance(term, Table)), default=0)

    return sorted(arrays, key=weight, reverse=True)


def shared_axes(arrays: Sequence[Positional], shape: Shape, single: Container[int] = ()) -> tuple[Axis, ...]:
    """Each as the largest array that varies along it has it. Those in `single` are one dimension."""
    ranked = [array.with_rank(len(shape)) for array in largest_first(arrays)]
    axes: dict[int, Axis] = {}
    taken: set[str] = set()
    for array, (axis, length) in itertools.product(ranked, enumerate(shape)):
        if axis not in axes and array.shape[axis] == length and array.varies(axis):
            own = array.axes[axis]
            axes[axis] = claimed({next(iter(own)): length} if axis in single else own, taken)
    for axis, length in enumerate(shape):
        if axis not in axes:
            axes[axis] = claimed({"": length} if length > 1 or axis in single else {}, taken)
    return tuple(axes[axis] for axis in range(len(shape)))


def along(array: Positional, axes: Sequence[Axis]) -> Node:
    """Its node under the dimensions of axes that it broadcasts to."""
    array = array.with_rank(len(axes))
    taken = {*array.sizes, *sizes_of(axes)}
    wanted: dict[str, Index] = {}
    uneven = []
    for number, (ours, theirs) in enumerate(zip(array.axes, axes, strict=True)):
        if not array.varies(number):
            continue
        if list(ours.values()) == list(theirs.values()):
            names = theirs
        elif length_of(ours) == 1:
            wanted |= dict.fromkeys(ours, position_key((), 0))
            continue
        else:
            is_free = all(dim not in other for dim in ours for other in axes if other is not theirs)
            names = ours if is_free else claimed(ours, taken)
            uneven.append((names, theirs))
        wanted |= {dim: Along.of(name, range(ours[dim])) for dim, name in zip(ours, names, strict=True)}
    node = take(array.node, wanted)
    for names, theirs in uneven:
        node = reshaped(spread(node, {**node.sizes, **names}), tuple(names), theirs)
    return node


def with_single_axes(array: Positional, single: Container[int]) -> Positional:
    axes = shared_axes([array], array.shape, single)
    return Positional(along(array, axes), axes, array.dtype)


def storage_order(nodes: Sequence[Node], sizes: Mapping[str, int]) -> dict[str, int]:
    """The dimensions as the largest array has them, since kernels then walk its memory in order."""
    terms = sorted((term for node in nodes for term in terms_of(node)), key=lambda term: -term.size)
    own = [dim for dim in (terms[0].dims if terms else ()) if dim in sizes]
    rest = iter(own)
    return {name: sizes[name] for name in (next(rest) if dim in own else dim for dim in sizes)}


def reshape(array: Positional, shape: Shape) -> Positional:
    """Only an axis that ends within a dimension needs a node."""
    if math.prod(shape) != math.prod(array.shape):
        raise invalid(f"An array of shape {array.shape} cannot take the shape {shape}.")
    node = take(array.node, {dim: position_key((), 0) for dim, n in array.sizes.items() if n == 1})
    dims = [(dim, length) for dim, length in array.sizes.items() if length > 1]
    axes: list[Axis] = []
    taken = set(array.sizes)
    while len(axes) < len(shape):
        old: dict[str, int] = {}
        new = [shape[len(axes)]]
        while length_of(old) != math.prod(new):
            if length_of(old) < math.prod(new):
                old.update([dims.pop(0)])
            else:
                new.append(shape[len(axes) + len(new)])
        if len(new) == 1:
            axes.append(old)
            continue
        split = [{next(iter(old)): new[0]}, *(claimed({"": length}, taken) for length in new[1:])]
        if old.keys() & node.sizes.keys():
            node = reshaped(spread(node, node.sizes | old), tuple(old), sizes_of(split))
        axes += split
    return Positional(node, tuple(axes), array.dtype)


def is_whole(dtype: DType) -> bool:
    return dtype.kind in "iu"
