"""Recording `x[key]` and `x[key] = value`, by NumPy's rules."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treefold._array.elementwise import cast, where
from treefold._array.layout import Index, Slice, arranged, broadcast, from_values, padded, reshaped, taken
from treefold._array.nodes import Node, Shape, Unsupported

_MOST_ASSIGNED = 2**24
"""Positions along the axes that an assignment indexes, since each gets an entry in a table."""
_BOUNDS = {int, np.int64, type(None)}


class _Selection(NamedTuple):
    taken: list[Index]
    shape: Shape


def selected(node: Node, key: Sequence[Any]) -> Node:
    """The key's lazy arrays are nodes."""
    if all(type(each) is int or each is ... or _has_whole_bounds(each) for each in key):
        bounds = tuple((each.start, each.stop, each.step) if type(each) is slice else each for each in key)
        return taken(node, *_plain_selection(node.shape, bounds))
    return taken(node, *_selection(node.shape, key))


def _has_whole_bounds(entry: Any) -> bool:
    return type(entry) is slice and {type(entry.start), type(entry.stop), type(entry.step)} <= _BOUNDS


@functools.lru_cache(16)
def _plain_selection(shape: Shape, bounds: tuple[Any, ...]) -> _Selection:
    """A Dataset asks the same of hundreds of variables. Slices come as tuples, which can be hashed."""
    return _selection(shape, [slice(*each) if type(each) is tuple else each for each in bounds])


def _entries(shape: Shape, key: Sequence[Any]) -> list[Any]:
    """None, slices, whole numbers and arrays of them, with one `...`."""
    entries: list[Any] = []
    for each in key:
        if each is None or each is ... or isinstance(each, slice):
            entries.append(each)
            continue
        array = each if isinstance(each, Node) else np.asarray(each)
        if array.dtype.kind == "b":
            if isinstance(array, Node) or not array.ndim:
                raise Unsupported
            _check_mask(array.shape, shape, key, each)
            entries += np.nonzero(array)
        elif array.dtype.kind in "iu" or (isinstance(each, list | tuple) and not array.size):
            entries.append(array if isinstance(array, Node) or array.ndim else operator.index(array))
        else:
            raise IndexError("arrays used as indices must be of integer (or boolean) type")
    if sum(each is ... for each in entries) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    return entries if any(each is ... for each in entries) else [*entries, ...]


def _check_mask(mask: Shape, shape: Shape, key: Sequence[Any], entry: Any) -> None:
    def axes(each: Any) -> int:
        is_mask = not isinstance(each, Node | slice) and np.asarray(each).dtype.kind == "b"
        return 0 if each is None or each is ... else np.ndim(each) if is_mask else 1

    before = key[: next(place for place, each in enumerate(key) if each is entry)]
    skipped = len(shape) - sum(map(axes, key)) if any(each is ... for each in before) else 0
    first = sum(map(axes, before)) + skipped
    if shape[first : first + len(mask)] != mask:
        raise IndexError(f"a boolean index of shape {mask} does not match the array's shape {shape}")


def _selection(shape: Shape, key: Sequence[Any]) -> _Selection:
    entries = _entries(shape, key)
    skipped = len(shape) - sum(each is not None and each is not ... for each in entries)
    if skipped < 0:
        raise IndexError(f"too many indices for array: array is {len(shape)}-dimensional")
    arrays = [each for each in entries if isinstance(each, Node | np.ndarray)]
    places = [at for at, each in enumerate(entries) if isinstance(each, Node | np.ndarray | int)]
    try:
        common = np.broadcast_shapes(*(each.shape for each in arrays))
    except ValueError as error:
        raise IndexError(f"indexing arrays could not be broadcast together: {error}") from None
    # The arrays' axes stand where the arrays do if those are neighbours, and else come first.
    stands_at = places[0] if places and places[-1] - places[0] < len(places) else 0
    result: list[int] = []
    index: list[Index] = []
    first = 0
    for place, each in enumerate(entries):
        if place == stands_at:
            first, result = len(result), [*result, *common]
        if each is None:
            result.append(1)
        elif each is ... or isinstance(each, slice):
            for cut in [slice(None)] * skipped if each is ... else [each]:
                positions = range(shape[len(index)])[cut]
                index.append(Slice(len(result), positions.start, positions.step if positions[1:] else 1))
                result.append(len(positions))
        else:
            index.append(each)
    return _Selection([_placed(each, first + len(common), len(result)) for each in index], tuple(result))


def _placed(index: Index, end: int, rank: int) -> Index:
    """An array with the result's axes, where its own end at `end`."""
    if isinstance(index, int | Slice):
        return index
    shape = (*[1] * (end - index.ndim), *index.shape, *[1] * (rank - end))
    return (
        arranged(index, range(end - index.ndim, end), shape)
        if isinstance(index, Node)
        else index.reshape(shape)
    )


def assigned(node: Node, key: Sequence[Any], value: Node) -> Node:
    value = cast(value, node.dtype)
    if len(key) == 1 and getattr(key[0], "dtype", None) == np.bool_ and value.size == 1:
        mask = key[0] if isinstance(key[0], Node) else from_values(key[0])
        if mask.shape == node.shape[: mask.ndim]:
            mask = reshaped(mask, (*mask.shape, *[1] * (node.ndim - mask.ndim)))
            return where(mask, reshaped(value, ()), node)
    index, shape = _selection(node.shape, key)
    if 0 in shape:
        return node
    surplus = max(0, value.ndim - len(shape))
    if math.prod(value.shape[:surplus]) == 1:
        value = reshaped(value, value.shape[surplus:])
    value = broadcast(value, shape)
    if any(isinstance(each, Node) for each in index):
        raise Unsupported
    if all(isinstance(each, int) or (isinstance(each, Slice) and each.step == 1) for each in index):
        return _into_box(node, index, value)
    return _into_positions(node, index, value)


def _into_box(node: Node, index: Sequence[Any], value: Node) -> Node:
    spans = [
        range(each.start, each.start + value.shape[each.axis])
        if isinstance(each, Slice)
        else [range(n)[each]]
        for each, n in zip(index, node.shape, strict=True)
    ]
    value = reshaped(value, tuple(map(len, spans)))
    if value.shape == node.shape:
        return value
    widths = [(span[0], length - span[-1] - 1) for span, length in zip(spans, node.shape, strict=True)]
    inside = padded(broadcast(from_values(True), value.shape), widths, False)
    return where(inside, padded(value, widths, np.zeros((), node.dtype)), node)


def _into_positions(node: Node, index: Sequence[Any], value: Node) -> Node:
    """Each position looks up the element of the value that lands on it, and the last one wins."""
    whole = {
        axis: each.axis
        for axis, each in enumerate(index)
        if isinstance(each, Slice) and each[1:] == (0, 1) and value.shape[each.axis] == node.shape[axis]
    }
    ours = [1 if axis in whole else length for axis, length in enumerate(node.shape)]
    theirs = [1 if axis in whole.values() else length for axis, length in enumerate(value.shape)]
    if math.prod(ours) > _MOST_ASSIGNED:
        raise Unsupported
    grid = np.indices(theirs, sparse=True)
    key = [each.start + each.step * grid[each.axis] if isinstance(each, Slice) else each for each in index]
    landing = np.full(ours, -1)
    landing[tuple(key)] = np.arange(math.prod(theirs)).reshape(theirs)
    lookups: list[Index] = list(np.unravel_index(landing.clip(0), theirs))
    for axis, own in whole.items():
        lookups[own] = Slice(axis)
    moved = taken(value, lookups, node.shape)
    return moved if landing.min() >= 0 else where(from_values(landing >= 0), moved, node)
