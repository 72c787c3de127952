"""Slices, shifts and lookups, pushed down to the arrays that are stored, and joined on the way."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from treefold_engine.chunking import part_of
from treefold_engine.decoding import decode_array, with_gaps
from treefold_engine.dtypes import I64, Array
from treefold_engine.expr.functions import any_of
from treefold_engine.expr.nodes import Expr, cast, substitute
from treefold_engine.inputs import Decoding
from treefold_engine.logical.layouts import Concat, Reshape, concatenated, reshaped
from treefold_engine.logical.maps import Scalar, mapped, opaque, scalar
from treefold_engine.logical.nodes import (
    MOST_IN_TABLE,
    Along,
    Apply,
    Dims,
    Index,
    Map,
    Node,
    Table,
    Take,
    aligned,
    applied,
    iota,
    shared,
    table,
)


def take(node: Node, wanted: Mapping[str, Index]) -> Node:
    """Dimensions that are not named stay whole. A key's dimensions stand in for the one that it indexes."""
    whole = tuple(Along.of(dim, range(length)) for dim, length in node.sizes.items())
    index = tuple(wanted.get(each.dim, each) for each in whole)
    if index == whole:
        return node
    if isinstance(node, Map):
        return _of_map(node, index)
    if isinstance(node, Apply):
        return applied(take(node.operand, wanted), node.function, node.dtype, node.fill)
    if isinstance(node, Take):
        composed = tuple(_composed(each, wanted) for each in node.index)
        return _taken(node.base, composed, _sizes(index))
    if isinstance(node, Concat | Reshape):
        return _of_layout(node, index)
    return _taken(node, index, _sizes(index))


def shift(dim: str, length: int, steps: int) -> Along:
    inside = range(min(length, max(0, steps)), max(0, min(length, length + steps)))
    return Along(dim, range(-steps, length - steps), inside)


def position_key(dims: Dims, positions: Array | int) -> Table:
    return table(dims, np.asarray(positions, I64))


def gather(values: Array, index: Sequence[tuple[Dims, Array | slice]], frame: Dims) -> Array:
    """Index each axis by a slice, or by positions along some dimensions. The result is aligned to `frame`."""
    values = part_of(values, (at if isinstance(at, slice) else slice(None) for _, at in index))
    every = [dim for dims, _ in index for dim in dims]
    if len(set(every)) < len(every):
        pointwise = (
            aligned(np.arange(length) if isinstance(at, slice) else at, dims, frame)
            for (dims, at), length in zip(index, values.shape, strict=True)
        )
        return np.asarray(values[tuple(pointwise)])
    for axis, (_, at) in reversed(list(enumerate(index))):
        if isinstance(at, slice):
            continue
        if at.size == 1:  # A view, where `take` would copy.
            values = part_of(values, (*[slice(None)] * axis, at.item(), *[None] * at.ndim))
        else:
            values = values.take(at, axis)
    return aligned(values, tuple(every), frame)


def _sizes(index: Sequence[Index]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for each in index:
        sizes |= {each.dim: len(each.positions)} if isinstance(each, Along) else each.sizes
    return sizes


def _may_miss(index: Index) -> bool:
    if isinstance(index, Along):
        return index.has_gaps
    return not isinstance(index, Table) or index.may_lack or bool((index.values < 0).any())


def _taken(base: Node, index: tuple[Index, ...], sizes: dict[str, int]) -> Node:
    is_known = isinstance(base, Table) and all(isinstance(each, Along | Table) for each in index)
    if isinstance(base, Table) and is_known and base.size and math.prod(sizes.values()) <= MOST_IN_TABLE:
        return _of_table(base, index, tuple(sizes))
    may_lack = base.may_lack or any(map(_may_miss, index))
    made = Take(tuple(sizes), tuple(sizes.values()), base.dtype, base, index, may_lack=may_lack)
    return shared((base.serial, made.dims, *(getattr(each, "serial", each) for each in index)), made)


def positions_in(key: Array, decoding: Decoding) -> Array:
    """A key's values, with -1 where they are missing."""
    values, missing = decode_array(key, decoding)
    return np.where(missing, -1, values) if decoding.missing else values


def _of_table(base: Table, index: Sequence[Index], frame: Dims) -> Table:
    listed: list[tuple[Dims, Array]] = []
    for each in index:
        if isinstance(each, Along):
            positions = np.arange(len(each.positions))
            listed.append(((each.dim,), _moved(positions, each)))
        else:
            assert isinstance(each, Table)
            listed.append((each.dims, positions_in(each.values, each.decoding)))
    picked = gather(base.values, [(dims, np.asarray(at.clip(0))) for dims, at in listed], frame)
    values, gaps = decode_array(picked, base.decoding)
    for dims, at in listed:
        gaps = gaps | aligned(np.asarray(at < 0), dims, frame)
    return table(frame, *with_gaps(values, np.asarray(gaps)))


def _moved(positions: Array, along: Along) -> Array:
    is_inside = (positions >= along.inside.start) & (positions < along.inside.stop)
    return np.where(is_inside, along.positions.start + positions * along.positions.step, -1)


def _composed(inner: Index, wanted: Mapping[str, Index]) -> Index:
    if isinstance(inner, Node):
        return take(inner, wanted)
    outer = wanted.get(inner.dim)
    if outer is None:
        return inner
    start, step = inner.positions.start, inner.positions.step
    if isinstance(outer, Table):
        return position_key(outer.dims, _moved(positions_in(outer.values, outer.decoding), inner))
    if isinstance(outer, Node):
        value, missing, overflow = scalar(outer)
        is_outside = (value < inner.inside.start) | (value >= inner.inside.stop)
        return mapped([outer], Scalar(cast(value, I64) * step + start, missing | is_outside, overflow))
    first, stride = start + outer.positions.start * step, outer.positions.step * step
    positions = range(first, first + len(outer.positions) * stride, stride)
    return Along(outer.dim, positions, _meeting(outer, inner.inside))


def _meeting(along: Along, span: range) -> range:
    """The positions inside `along` that take from `span`."""
    start, step = along.positions.start, along.positions.step
    first, last = (span.start, span.stop - 1) if step > 0 else (span.stop - 1, span.start)
    low = max(along.inside.start, -((start - first) // step))
    return range(low, max(low, min(along.inside.stop, (last - start) // step + 1))) if span else range(0)


def _of_map(node: Map, index: tuple[Index, ...]) -> Node:
    wanted = dict(zip(node.dims, index, strict=True))
    terms = [take(term, wanted) for term in node.terms]
    renamed: dict[Expr, Expr] = {}
    for old, new in zip(node.terms, terms, strict=True):
        renamed |= dict(zip(opaque(old)[:2], opaque(new)[:2], strict=True))
    value, missing, overflow = substitute((node.value, node.missing, node.overflow), renamed)
    # What lies outside is missing, even if the expression would fill its terms' gaps.
    edges = [take(iota(dim, node.sizes[dim]), wanted) for dim, each in wanted.items() if _may_miss(each)]
    element = Scalar(value, any_of(missing, *(opaque(edge).missing for edge in edges)), overflow)
    made = mapped([*terms, *edges], element, node.bounds, _sizes(index))
    return replace(made, may_lack=node.may_lack or bool(edges))


def _of_layout(node: Concat | Reshape, index: tuple[Index, ...]) -> Node:
    """What does not touch the dimensions that it lays out goes down to its inputs."""
    wanted = dict(zip(node.dims, index, strict=True))
    own = (node.dim,) if isinstance(node, Concat) else node.new
    others = {dim: each for dim, each in wanted.items() if dim not in own}
    hidden = {*_sizes([wanted[dim] for dim in own]), *own, *(() if isinstance(node, Concat) else node.old)}
    may_lack_them = isinstance(node, Concat) and any(map(_may_miss, others.values()))
    if hidden & _sizes(list(others.values())).keys() or may_lack_them:
        return _taken(node, index, _sizes(index))
    sizes = _sizes([Along.of(dim, range(n)) if dim in own else wanted[dim] for dim, n in node.sizes.items()])
    if isinstance(node, Reshape):
        moved: Node = reshaped(take(node.operand, others), node.old, {dim: sizes[dim] for dim in own})
    elif isinstance(along := wanted[node.dim], Along) and along.positions and not along.has_gaps:
        return _sliced(node, along, others, _sizes(index))
    else:
        moved = concatenated(sizes, node.dim, [take(part, others) for part in node.parts], node.lengths)
    rest = tuple(wanted[dim] if dim in own else Along.of(dim, range(n)) for dim, n in moved.sizes.items())
    is_whole = rest == tuple(Along.of(dim, range(n)) for dim, n in moved.sizes.items())
    return moved if is_whole else _taken(moved, rest, _sizes(index))


def _sliced(node: Concat, along: Along, others: Mapping[str, Index], sizes: dict[str, int]) -> Node:
    direction = 1 if along.positions.step > 0 else -1
    rising = along.positions[::direction]
    parts, lengths = [], []
    for part, start, among in list(node.parts_at(rising))[::direction]:
        own = range(rising[among].start - start, rising[among].stop - start, rising.step)[::direction]
        parts.append(take(part, {**others, node.dim: Along.of(along.dim, own)}))
        lengths.append(len(own))
    is_enough = len(parts) == 1 and parts[0].dims == tuple(sizes)
    return parts[0] if is_enough else concatenated(sizes, along.dim, parts, lengths)
