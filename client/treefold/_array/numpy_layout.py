"""NumPy's functions that move elements, or only ask for a shape."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from treefold._array import layout
from treefold._array.array import LazyArray, node_of, records
from treefold._array.elementwise import cast, ufunc
from treefold._array.layout import Index, Slice
from treefold._array.nodes import Node, Shape, Unsupported


def _stand_in(a: Any) -> Any:
    """An array with its shape and dtype, that takes no memory."""
    return np.broadcast_to(np.zeros((), a.dtype), a.shape) if isinstance(a, LazyArray) else a


def _shape(shape: Any) -> Shape:
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


def _from_outline(function: Callable[..., Any]) -> None:
    records(function)(lambda *arguments, **options: function(*map(_stand_in, arguments), **options))


def _by_its_shape(function: Callable[..., Any]) -> None:
    """It adds or drops axes of length 1."""

    @records(function)
    def recorder(a: Any, *arguments: Any, **options: Any) -> Node:
        if function in (np.atleast_1d, np.atleast_2d) and arguments:
            raise Unsupported
        return layout.reshaped(node_of(a), function(_stand_in(a), *arguments, **options).shape)


def _by_its_order(function: Callable[..., Any]) -> None:
    """It permutes axes, which shows in an array whose axes each have another length."""

    @records(function)
    def recorder(a: LazyArray, *arguments: Any, **options: Any) -> Node:
        return layout.transposed(a.node, function(np.empty(range(a.ndim)), *arguments, **options).shape)


_each: Any
for _each in (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast):
    _from_outline(_each)
for _each in (np.expand_dims, np.squeeze, np.atleast_1d, np.atleast_2d):
    _by_its_shape(_each)
for _each in (np.transpose, np.moveaxis, np.swapaxes, np.rollaxis, np.matrix_transpose):
    _by_its_order(_each)


@records(np.copy)
def copy(a: LazyArray, order: str = "K", subok: bool = False) -> Node:
    return a.node


@records(np.reshape)
def reshape(a: LazyArray, shape: Any, order: str = "C", copy: bool | None = None) -> Node:
    if order != "C":
        raise Unsupported
    return layout.reshaped(a.node, _shape(shape))


@records(np.ravel)
def ravel(a: LazyArray, order: str = "C") -> Node:
    return reshape(a, a.size, order)


@records(np.broadcast_to)
def broadcast_to(array: LazyArray, shape: Any, subok: bool = False) -> Node:
    return layout.broadcast(array.node, _shape(shape))


@records(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any, subok: bool = False) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(np.broadcast_to(each, shape) for each in arrays)


@records(np.full_like)
def full_like(a: LazyArray, fill_value: Any, dtype: Any = None, *, shape: Any = None, **_: Any) -> Node:
    fill = cast(node_of(fill_value), dtype or a.dtype)
    return layout.broadcast(fill, a.shape if shape is None else _shape(shape))


@records(np.zeros_like, np.empty_like)
def zeros_like(a: LazyArray, dtype: Any = None, **options: Any) -> Node:
    return full_like(a, np.zeros((), dtype or a.dtype), dtype, **options)


@records(np.ones_like)
def ones_like(a: LazyArray, dtype: Any = None, **options: Any) -> Node:
    return full_like(a, np.ones((), dtype or a.dtype), dtype, **options)


@records(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: Any = None) -> Node:
    nodes = [node_of(np.ravel(each) if axis is None else each) for each in arrays]
    dtype = dtype or np.result_type(*{node.dtype for node in nodes})
    return layout.concatenated(
        [cast(node, dtype) for node in nodes], normalize_axis_index(axis or 0, nodes[0].ndim)
    )


@records(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> Node:
    return concatenate([np.expand_dims(each, axis) for each in arrays], axis, dtype=dtype)


@records(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Node:
    return concatenate([arr, values], axis)


@records(np.vstack)
def vstack(tup: Sequence[Any]) -> Node:
    return concatenate([np.atleast_2d(each) for each in tup])


@records(np.hstack)
def hstack(tup: Sequence[Any]) -> Node:
    return concatenate([np.atleast_1d(each) for each in tup], int(np.ndim(tup[0]) > 1))


@records(np.flip)
def flip(m: LazyArray, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


@records(np.roll)
def roll(a: LazyArray, shift: Any, axis: Any = None) -> Node:
    if axis is None:
        return layout.reshaped(roll(np.ravel(a), shift, 0), a.shape)  # type: ignore[arg-type]
    node = a.node
    for steps, each in np.broadcast(shift, axis):
        each = normalize_axis_index(each, a.ndim)
        positions = range(a.shape[each])
        cut = int(-steps) % max(1, len(positions))
        halves = [layout.along_axis(node, each, half) for half in (positions[cut:], positions[:cut])]
        node = layout.concatenated(halves, each)
    return node


@records(np.take)
def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    whole = LazyArray(node_of(a if axis is not None else np.ravel(a)))
    return whole[(*[slice(None)] * normalize_axis_index(axis or 0, whole.ndim), indices)]


@records(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    if isinstance(repeats, LazyArray):
        raise Unsupported
    return take(a, np.repeat(np.arange(np.size(a, axis)), repeats), axis)


@records(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    if axis is None or np.ndim(arr) != np.ndim(indices):
        raise Unsupported
    key = list(np.indices(np.shape(arr), sparse=True))
    key[axis] = indices
    return LazyArray(node_of(arr))[tuple(key)]


@records(np.pad)
def pad(array: LazyArray, pad_width: Any, mode: Any = "constant", **options: Any) -> Node:
    widths = np.broadcast_to(pad_width, (array.ndim, 2)) if not isinstance(pad_width, dict) else None
    if widths is None or widths.dtype.kind not in "iu" or (widths < 0).any():
        raise Unsupported
    node = array.node
    if mode == "constant" and np.ndim(fill := options.get("constant_values", 0)) == 0:
        return layout.padded(node, widths.tolist(), fill)
    for axis, (before, after) in enumerate(widths.tolist()):
        if not before + after:
            continue
        if mode == "constant":
            fills = np.broadcast_to(options["constant_values"], (array.ndim, 2))[axis]
            for pair, fill in zip([(before, 0), (0, after)], fills, strict=True):
                node = layout.padded(
                    node, [pair if each == axis else (0, 0) for each in range(array.ndim)], fill
                )
        elif (
            mode in ("edge", "wrap", "reflect", "symmetric") and options.get("reflect_type", "even") == "even"
        ):
            length = node.shape[axis]
            at = np.pad(np.arange(length), (before, after), mode)
            ends = [layout.along_axis(node, axis, each) for each in (at[:before], at[before + length :])]
            node = layout.concatenated([ends[0], node, ends[1]], axis)
        else:
            raise Unsupported
    return node


@records(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: LazyArray, window_shape: Any, axis: Any = None, *, subok: bool = False) -> Node:
    shape = np.lib.stride_tricks.sliding_window_view(_stand_in(x), window_shape, axis).shape
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    grid = np.indices(shape, sparse=True)
    index: list[Index] = list(map(Slice, range(x.ndim)))
    for each in set(axes):
        index[each] = grid[each] + sum(grid[x.ndim + at] for at, other in enumerate(axes) if other == each)
    return layout.taken(x.node, index, shape)


@records(np.diagonal)
def diagonal(a: LazyArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    shape = np.diagonal(_stand_in(a), offset, axis1, axis2).shape
    starts = {axis1 % a.ndim: max(0, -offset), axis2 % a.ndim: max(0, offset)}
    places = iter(range(a.ndim))
    index = [
        Slice(a.ndim - 2, starts[axis]) if axis in starts else Slice(next(places)) for axis in range(a.ndim)
    ]
    return layout.taken(a.node, index, shape)


@records(np.unravel_index)
def unravel_index(indices: LazyArray, shape: Any) -> tuple[LazyArray, ...]:
    rest, found = cast(indices.node, np.intp), []
    for length in reversed(_shape(shape)):
        found.append(LazyArray(ufunc("remainder", rest, length)))
        rest = ufunc("floor_divide", rest, length)
    return tuple(reversed(found))


@records(np.ravel_multi_index)
def ravel_multi_index(multi_index: Sequence[Any], dims: Any, mode: str = "raise") -> Any:
    if mode != "wrap":
        raise Unsupported
    flat: Any = 0
    for positions, length in zip(multi_index, _shape(dims), strict=True):
        flat = flat * length + positions.astype(np.intp) % length
    return flat
