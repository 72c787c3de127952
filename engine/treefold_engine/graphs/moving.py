"""The nodes that move elements and compute nothing: indexing, padding and concatenation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from treefold_engine.dtypes import I64, Array
from treefold_engine.errors import invalid
from treefold_engine.expr.functions import FALSE, any_of
from treefold_engine.graphs.axes import (
    Axis,
    Positional,
    along,
    broadcast_shape,
    claimed,
    is_whole,
    length_of,
    shared_axes,
    sizes_of,
    storage_order,
    with_single_axes,
)
from treefold_engine.graphs.functions import choose, narrowed
from treefold_engine.job.graph import Slice, TakeNode, check_shape
from treefold_engine.logical.layouts import concatenated
from treefold_engine.logical.maps import Scalar, mapped, scalar, spread
from treefold_engine.logical.nodes import Along, Index, Map, Node, applied, iota
from treefold_engine.logical.takes import position_key, take

OUT_OF_BOUNDS = "is out of bounds"


def indexed(
    spec: TakeNode, array: Positional, keys: Sequence[Positional], settled: Callable[[Node], Node]
) -> Positional:
    shape = tuple(spec.shape)
    _check_index(spec, array, keys)
    keys = [key.with_rank(len(shape)) for key in keys]
    targets = [each.axis for each in spec.index if isinstance(each, Slice)]
    whole = {
        axis
        for axis, each in enumerate(spec.index)
        if isinstance(each, Slice)
        and (each.start, each.step, shape[each.axis]) == (0, 1, array.shape[axis])
        and targets.count(each.axis) == 1
    }
    array = with_single_axes(array, set(range(len(array.axes))) - whole)
    axes = _result_axes(spec, array, keys, whole)
    wanted: dict[str, Index] = {}
    remaining = iter(keys)
    for axis, (each, own) in enumerate(zip(spec.index, array.axes, strict=True)):
        if axis in whole:
            continue
        ((dim, length),) = own.items()
        if isinstance(each, int):
            wanted[dim] = position_key((), each)
        elif isinstance(each, Slice):
            (name,) = axes[each.axis]
            wanted[dim] = Along.of(name, _positions(each, shape))
        else:
            wanted[dim] = settled(applied(along(next(remaining), axes), _Within(length), I64, -1))
    return Positional(take(array.node, wanted), axes, array.dtype)


def _positions(index: Slice, shape: tuple[int, ...]) -> range:
    return range(index.start, index.start + shape[index.axis] * index.step, index.step)


def _check_index(spec: TakeNode, array: Positional, keys: Sequence[Positional]) -> None:
    shape = tuple(spec.shape)
    check_shape(shape)
    if len(spec.index) != len(array.shape) or spec.index.count("key") != len(keys):
        raise invalid(f"The index needs an entry for each of {len(array.shape)} axes, and each key an array.")
    for key in keys:
        if not is_whole(key.dtype) or broadcast_shape([shape, key.shape]) != shape:
            raise invalid(f"A key is whole numbers that fit {shape}, not {key.dtype} of shape {key.shape}.")
    for each, length in zip(spec.index, array.shape, strict=True):
        if isinstance(each, Slice) and (each.axis >= len(shape) or not each.step):
            raise invalid(f"A slice has a step, and lies along one of the {len(shape)} axes of the result.")
        if not isinstance(each, str):
            ends = [each] if isinstance(each, int) else [each.start, _positions(each, shape)[-1]]
            if min(ends) < 0 or max(ends) >= length:
                raise invalid(f"The index {ends[-1]} {OUT_OF_BOUNDS} for an axis of length {length}.")


def _result_axes(
    spec: TakeNode, array: Positional, keys: Sequence[Positional], whole: set[int]
) -> tuple[Axis, ...]:
    """An axis keeps the name of the one that it is cut from, or that its key looks up."""
    shape, taken = tuple(spec.shape), set[str]()
    axes: dict[int, Axis] = {}
    for axis, (each, own) in enumerate(zip(spec.index, array.axes, strict=True)):
        if isinstance(each, Slice) and each.axis not in axes:
            axes[each.axis] = claimed(own if axis in whole else {next(iter(own)): shape[each.axis]}, taken)
    looked_up = [next(iter(own)) for each, own in zip(spec.index, array.axes, strict=True) if each == "key"]
    for axis, length in enumerate(shape):
        if axis not in axes:
            along_it = (
                dim if len(key.node.dims) == 1 else next(iter(key.axes[axis]))
                for key, dim in zip(keys, looked_up, strict=True)
                if key.varies(axis)
            )
            name = next(along_it, "")
            axes[axis] = claimed({name: length} if name or length > 1 else {}, taken)
    return tuple(axes[axis] for axis in range(len(shape)))


@dataclass(frozen=True)
class _Within:
    length: int

    def __call__(self, positions: Array) -> Array:
        for position in (int(positions.min()), int(positions.max())):
            if not -self.length <= position < self.length:
                raise invalid(f"The index {position} {OUT_OF_BOUNDS} for an axis of length {self.length}.")
        return np.asarray(positions.astype(I64) % self.length)


def padded(array: Positional, fill: Positional, widths: Sequence[Sequence[int]]) -> Positional:
    """A shift whose gaps are filled, so that it is pushed down to the reads as any other is."""
    if len(widths) != len(array.shape) or fill.shape or fill.dtype != array.dtype:
        raise invalid(f"Padding takes two widths for each of {len(array.shape)} axes, and one {array.dtype}.")
    check_shape(tuple(length + sum(pair) for length, pair in zip(array.shape, widths, strict=True)))
    wider = [axis for axis, pair in enumerate(widths) if any(pair)]
    array = with_single_axes(array, wider)
    axes, shifts = list(array.axes), {}
    for axis in wider:
        ((dim, length),), (before, after) = axes[axis].items(), widths[axis]
        axes[axis] = {dim: before + length + after}
        shifts[dim] = Along(dim, range(-before, length + after), range(before, before + length))
    node = take(array.node, shifts)
    is_nan = isinstance(fill.node, Map) and not fill.node.terms and fill.node.value.op == "const"
    if is_nan and np.isnan(scalar(fill.node).value.value) and shifts.keys() <= array.node.sizes.keys():
        return Positional(node, tuple(axes), array.dtype)
    positions = [iota(dim, len(each.positions)) for dim, each in shifts.items()]
    is_outside = (
        (scalar(at).value < each.inside.start) | (scalar(at).value >= each.inside.stop)
        for at, each in zip(positions, shifts.values(), strict=True)
    )
    outside = mapped(positions, Scalar(any_of(*is_outside), FALSE))
    return Positional(choose(outside, fill.node, node, array.dtype), tuple(axes), array.dtype)


def concatenation(arrays: Sequence[Positional], axis: int) -> Positional:
    first = arrays[0]
    for array in arrays:
        across = [(*each.shape[:axis], *each.shape[axis + 1 :]) for each in (first, array)]
        if axis >= len(array.shape) or across[0] != across[1] or array.dtype != first.dtype:
            raise invalid(
                f"{first.dtype} of shape {first.shape} and {array.dtype} of shape {array.shape} "
                f"cannot be joined along axis {axis}."
            )
    lengths = [array.shape[axis] for array in arrays]
    shape = (*first.shape[:axis], sum(lengths), *first.shape[axis + 1 :])
    check_shape(shape)
    axes = list(shared_axes(arrays, first.shape, [axis]))
    (dim,) = axes[axis]
    parts = [along(each, [*axes[:axis], {dim: each.shape[axis]}, *axes[axis + 1 :]]) for each in arrays]
    if len({part.dtype for part in parts}) > 1:
        parts = [narrowed(part, first.dtype) for part in parts]
    axes[axis] = {dim: shape[axis]}
    present = {dim, *(each for part in parts for each in part.dims)}
    sizes = {name: length for name, length in sizes_of(axes).items() if name in present}
    return Positional(
        concatenated(storage_order(parts, sizes), dim, parts, lengths), tuple(axes), first.dtype
    )


def in_order(array: Positional) -> Node:
    """With one dimension for each axis, in the array's own order and dtype."""
    array = with_single_axes(array, range(len(array.axes)))
    sizes = {next(iter(axis)): length_of(axis) for axis in array.axes}
    return spread(narrowed(array.node, array.dtype), sizes)
