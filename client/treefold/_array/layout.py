"""Recording what moves elements: transposing, broadcasting, reshaping, joining and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from treefold._array.nodes import Node, Shape, Unsupported, constant, made, without_repeats
from treefold_engine.arrays.views import compact
from treefold_engine.dtypes import Array


class Slice(NamedTuple):
    """Position `i` of the result's `axis` takes `start + i * step`."""

    axis: int
    start: int = 0
    step: int = 1


Index: TypeAlias = int | Slice | Node | Array
"""What is taken from one axis. An array holds positions, and has the result's axes."""


def taken(node: Node, index: Sequence[Index], shape: Shape) -> Node:
    if 0 in shape:
        return constant(np.empty(shape, node.dtype), node.client)
    index = [_simplest(each, length) for each, length in zip(index, node.shape, strict=True)]
    keys = [each for each in index if isinstance(each, Node)]
    if not keys and shape == node.shape and index == list(map(Slice, range(node.ndim))):
        return node
    entries = [
        "key" if isinstance(each, Node) else each._asdict() if isinstance(each, Slice) else each
        for each in index
    ]
    return made("take", [node, *keys], shape, node.dtype, index=entries, shape=list(map(int, shape)))


def _simplest(index: Index, length: int) -> int | Slice | Node:
    """Evenly spaced positions are a slice, which needs no table and shows the planner its chunks."""
    if isinstance(index, Slice | Node):
        return index
    positions = without_repeats(np.asarray(index))
    for position in (int(positions.min()), int(positions.max())):
        if not -length <= position < length:
            raise IndexError(f"index {position} is out of bounds for an axis with size {length}")
    positions = positions.astype(np.int64) % length
    if positions.size == 1:
        return int(positions.item())
    if positions.size in positions.shape and isinstance(run := compact(positions.ravel()), range):
        return Slice(positions.shape.index(positions.size), run.start, run.step)
    return constant(positions)


def arranged(node: Node, places: Sequence[int], shape: Shape) -> Node:
    """Each axis goes to its place in the shape, and is broadcast along the others."""
    sides = zip(places, node.shape, strict=True)
    return taken(node, [Slice(at) if length == shape[at] else 0 for at, length in sides], shape)


def transposed(node: Node, order: Sequence[int]) -> Node:
    places = [list(order).index(axis) for axis in range(node.ndim)]
    return arranged(node, places, tuple(node.shape[axis] for axis in order))


def broadcast(node: Node, shape: Shape) -> Node:
    if np.broadcast_shapes(node.shape, shape) != shape:
        raise ValueError(f"cannot broadcast shape {node.shape} to {shape}")
    return arranged(node, range(len(shape) - node.ndim, len(shape)), shape)


def from_values(values: Any) -> Node:
    """An array in memory. What is only broadcast in it is not sent."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise Unsupported
    values = np.asarray(values)
    return broadcast(constant(without_repeats(values)), values.shape) if values.size else constant(values)


def along_axis(node: Node, axis: int, positions: range | Array) -> Node:
    shape = (*node.shape[:axis], len(positions), *node.shape[axis + 1 :])
    index: list[Index] = list(map(Slice, range(node.ndim)))
    if isinstance(positions, range):
        index[axis] = Slice(axis, positions.start, positions.step)
    else:
        index[axis] = positions.reshape([-1 if each == axis else 1 for each in range(node.ndim)])
    return taken(node, index, shape)


def reshaped(node: Node, shape: Shape) -> Node:
    if shape.count(-1) == 1 and (known := -math.prod(shape)):
        shape = tuple(node.size // known if length == -1 else length for length in shape)
    if math.prod(shape) != node.size or min(shape, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {node.size} into shape {shape}")
    if node.kind == "reshape":
        (node,) = node.args
    return node if shape == node.shape else made("reshape", [node], shape, node.dtype, shape=list(shape))


def concatenated(nodes: Sequence[Node], axis: int) -> Node:
    """Of one dtype."""
    first = nodes[0]
    if len({(node.ndim, *node.shape[:axis], *node.shape[axis + 1 :]) for node in nodes}) > 1:
        raise ValueError(
            "all the input array dimensions except for the concatenation axis must match exactly"
        )
    shape = (*first.shape[:axis], sum(node.shape[axis] for node in nodes), *first.shape[axis + 1 :])
    parts = [node for node in nodes if node.shape[axis]] or [first]
    return parts[0] if len(parts) == 1 else made("concat", parts, shape, first.dtype, axis=axis)


def padded(node: Node, widths: Sequence[Sequence[int]], fill: Any) -> Node:
    pairs = [[int(before), int(after)] for before, after in widths]
    shape = tuple(length + sum(pair) for length, pair in zip(node.shape, pairs, strict=True))
    if shape == node.shape:
        return node
    with np.errstate(invalid="ignore"):
        value = constant(np.asarray(fill).astype(node.dtype), node.client)
    return (
        made("pad", [node, value], shape, node.dtype, widths=pairs) if node.size else broadcast(value, shape)
    )
