"""Moving along a dimension by position: taking, shifting, and giving other labels or another name."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import xarray as xr

from treefold._lazy.errors import Mistake
from treefold._lazy.nodes import Call, Node, Step, literal, method
from treefold._lazy.value import Value
from treefold._receiving.arrays import Array

Positions: TypeAlias = int | range | Array
"""All within the dimension, and none negative."""

MOST_LISTED = 24
"""More positions than this are written beside an expression rather than in it."""


def take(value: Value, dim: str, positions: Positions, spell: Callable[[Node], Node] | None = None) -> Value:
    """`spell` says the same selection in words that still hold when the data has grown."""
    if dim not in value.sizes:
        return value
    length = value.sizes[dim]
    positions = _compact(positions)
    if spell is None:
        spell = partial(_as_found, dim, positions, length, _may_grow(value, dim))
    sizes = dict(value.sizes)
    if isinstance(positions, int):
        del sizes[dim]
    else:
        sizes[dim] = len(positions)
    node = value.node and spell(value.node)
    known = value.known
    if known is not None:
        chosen = positions if isinstance(positions, int) else np.asarray(positions, np.intp)
        known = np.asarray(known.take(chosen, value.dims.index(dim)), known.dtype)
    coords = {name: take(labels, dim, positions, spell) for name, labels in value.coords.items()}
    return replace(value, node=node, sizes=sizes, known=known, coords=coords)


def take_as_written(value: Value, dim: str, index: int | slice) -> Value:
    """An open end, or a position that counts from the end, follows the data as it grows."""
    if dim not in value.sizes or index == slice(None):
        return value
    positions = range(value.sizes[dim])[index]
    text = _slice_text(index) if isinstance(index, slice) else str(index)
    return take(value, dim, positions, lambda node: method(node, "isel", dim, text))


def _slice_text(index: slice) -> str:
    parts = [index.start, index.stop, *([] if index.step is None else [index.step])]
    return f"slice({', '.join('None' if part is None else str(int(part)) for part in parts)})"


def _may_grow(value: Value, dim: str) -> bool:
    labels = value.labels(dim)
    return "time" in dim.lower() or (labels is not None and labels.dtype.kind == "M")


def _as_found(dim: str, positions: Positions, length: int, may_grow: bool, node: Node) -> Node:
    """Positions that were worked out from today's labels, and would quietly leave out tomorrow's."""
    if may_grow:
        node = method(node, "of_length", dim, str(length))
    is_all = isinstance(positions, range) and positions == range(length)
    return node if is_all else _taken(node, dim, positions, length)


def _compact(positions: Positions) -> Positions:
    if isinstance(positions, int | range):
        return positions
    if len(positions) < 2:
        return range(int(positions[0]), int(positions[0]) + 1) if len(positions) else range(0)
    steps = np.unique(np.diff(positions))
    if len(steps) > 1 or steps[0] == 0:
        return positions
    return range(int(positions[0]), int(positions[-1] + steps[0]), int(steps[0]))


def _taken(node: Node, dim: str, positions: Positions, length: int) -> Node:
    if isinstance(positions, int):
        return method(node, "isel", dim, str(positions))
    if isinstance(positions, range):
        positions = positions or range(0)
        stop = positions.stop if positions.stop >= 0 else -length - 1
        step = "" if positions.step == 1 else f", {positions.step}"
        return method(node, "isel", dim, f"slice({positions.start}, {stop}{step})")
    if len(positions) <= MOST_LISTED:
        return method(node, "isel", dim, str(positions.tolist()))
    return Step("part", {"of": node, "isel": {dim: tuple(positions.tolist())}})


def shifted(value: Value, dim: str, count: int) -> Value:
    """`value` must be able to hold a missing one."""
    if dim not in value.sizes or not count:
        return value
    known = None if value.known is None else xr.DataArray(value.variable).shift({dim: count}).values
    return replace(value, node=value.node and method(value.node, "shift", dim, str(count)), known=known)


def relabelled(value: Value, dim: str, labels: Value) -> Value:
    """With `labels` along `dim`, here and on the service."""
    if dim not in value.sizes:
        return value
    node = value.node and method(value.node, "assign_coords", dim, replace(labels, node=None).spelled())
    # The other coordinates' expressions have the old labels, unless they are relabelled too.
    coords = {name: relabelled(other, dim, labels).as_coordinate() for name, other in value.coords.items()}
    return replace(value, node=node, coords=coords | {dim: replace(labels, node=None).as_coordinate()})


def without(value: Value, coords: Collection[str]) -> Value:
    return replace(
        value, coords={name: labels for name, labels in value.coords.items() if name not in coords}
    )


def renamed(value: Value, old: str, new: str) -> Value:
    """With another name for a dimension, a coordinate, or both."""
    if old != new and new in value.sizes and old in value.sizes:
        raise Mistake(f"There is a dimension {new!r} already. Choose another name.")
    node = value.node
    if node is not None and old in value.sizes and old != new:
        node = method(node, "rename", old, literal(new))
    sizes = {new if dim == old else dim: size for dim, size in value.sizes.items()}
    coords = {new if name == old else name: renamed(value.coords[name], old, new) for name in value.coords}
    return replace(value, node=node, sizes=sizes, coords=coords)


def spelled_in_order(value: Value) -> Value:
    """With its dimensions in the same order on the service."""
    if value.node is None or len(value.dims) < 2:
        return value
    return replace(value, node=Call(f"{{}}.transpose({', '.join(map(literal, value.dims))})", (value.node,)))


def transposed(value: Value, dims: list[str]) -> Value:
    """`dims` may name others too. Operands meet by name, so the order matters only in a result."""
    sizes = {dim: value.sizes[dim] for dim in dims if dim in value.sizes}
    known = None if value.known is None else value.known.transpose([value.dims.index(dim) for dim in sizes])
    coords = {name: transposed(labels, dims) for name, labels in value.coords.items()}
    return replace(value, sizes=sizes, known=known, coords=coords)
