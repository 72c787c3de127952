"""The values of a logical plan's arrays in a box, worked out with NumPy. Tasks add kernels and reductions."""

from __future__ import annotations

from collections.abc import Callable, Container, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treefold_engine.arrays.boxes import contiguous_chunks, slabs
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.arrays.source import Block, Source
from treefold_engine.arrays.views import select
from treefold_engine.chunking import AxisChunks, Box, part_of, shape_of
from treefold_engine.decoding import decode_array, with_gaps
from treefold_engine.dtypes import BF16, BOOL, F32, I64, Array, has_nan
from treefold_engine.errors import TreefoldError
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import walk
from treefold_engine.inputs import ArrayInfo, Decoding
from treefold_engine.logical.layouts import Concat, Reshape
from treefold_engine.logical.maps import opaque
from treefold_engine.logical.nodes import Along, Apply, Dims, Iota, Map, Node, Read, Table, Take, aligned
from treefold_engine.logical.regions import Ascending, Need, hull, inside, project, shares, taken_from
from treefold_engine.logical.takes import gather, positions_in

_APPLIED_AT_ONCE = 2**16
"""A function's temporaries then stay in the cache."""


def overflow() -> TreefoldError:
    detail = "A whole number in an expression does not fit int64. Make an operand a float, as in float64(x)."
    return TreefoldError("overflow", detail)


class Evaluator:
    """Works out nodes. It remembers each, so one evaluator serves one block of a pass."""

    def __init__(self, stored: Container[Node], read: Callable[[Node, Need], Block]) -> None:
        self._stored, self._read = stored, read
        self._known: dict[tuple[Node, Box], Block] = {}

    def block(self, node: Node, box: Box) -> Block:
        if (node, box) not in self._known:
            self._known[node, box] = self._computed(node, box)
        return self._known[node, box]

    def aligned(self, node: Node, dims: Dims, box: Box) -> Block:
        """The node's part of a box in a frame, with an axis for each of the frame's."""
        values, decoding, _ = self.block(node, project(dims, box, node))
        return Block(aligned(values, node.dims, dims), decoding)

    def _computed(self, node: Node, box: Box) -> Block:
        if not all(box):
            return Block(np.empty(shape_of(box), node.dtype), Decoding(node.dtype))
        if node in self._stored or isinstance(node, Table | Iota | Concat | Reshape):
            return self._listed(node, box)
        if isinstance(node, Take):
            return self._taken(node, box)
        if isinstance(node, Apply):
            return self._applied(node, box)
        return self._mapped(node, box) if isinstance(node, Map) else self._reduced(node, box)

    def _reduced(self, node: Node, box: Box) -> Block:
        raise NotImplementedError

    def _mapped(self, node: Map, box: Box) -> Block:
        known: dict[str, Array] = {}
        for term in node.terms:
            decoded = decode_array(*self.aligned(term, node.dims, box)[:2])
            known |= {variable.value: each for variable, each in zip(opaque(term), decoded, strict=False)}
        values, gaps, overflows = evaluate((node.value, node.missing, node.overflow), known)
        if (overflows & ~gaps).any():
            raise overflow()
        values, decoding = with_gaps(values, gaps)
        return Block(np.broadcast_to(values, shape_of(box)), decoding)

    def _listed(self, node: Node, need: Need) -> Block:
        if isinstance(node, Table):
            return Block(picked(node.values, need), node.decoding)
        if isinstance(node, Iota):
            return Block(as_array(need[0]), Decoding(I64))
        if isinstance(node, Concat):
            return self._concatenated(node, need)
        return self._reshaped(node, need) if isinstance(node, Reshape) else self._read(node, need)

    def _concatenated(self, node: Concat, need: Need) -> Block:
        blocks = []
        for part, own in shares(node, need):
            values, decoding, _ = self.aligned(part, node.dims, box := hull(own))
            blocks.append(Block(picked(np.broadcast_to(values, shape_of(box)), _from_start(own)), decoding))
        if len(blocks) == 1:
            return blocks[0]
        decoded = zip(*(decode_array(*block[:2]) for block in blocks), strict=True)
        shapes, axis = [block.values.shape for block in blocks], node.dims.index(node.dim)
        return Block(
            *with_gaps(*(np.concatenate(list(map(np.broadcast_to, each, shapes)), axis) for each in decoded))
        )

    def _reshaped(self, node: Reshape, need: Need) -> Block:
        cover, start = node.cover(hull(need))
        values, decoding, _ = self.block(node.operand, cover)
        wanted, kept = (
            dict(zip(node.dims, need, strict=True)),
            tuple(d for d in node.dims if d not in node.new),
        )
        values = aligned(values, node.operand.dims, (*kept, *node.old))
        values = picked(
            values.reshape(*values.shape[: len(kept)], -1), _from_start(tuple(map(wanted.__getitem__, kept)))
        )
        shape = [len(wanted[dim]) for dim in node.new]
        grid = np.ix_(*(as_array(wanted[dim]) for dim in node.new))
        places = np.ravel_multi_index(grid, [node.sizes[dim] for dim in node.new]).ravel() - start
        is_a_run = places[-1] - places[0] < len(places)
        values = values[..., places[0] : places[-1] + 1] if is_a_run else values.take(places, -1)
        return Block(
            aligned(values.reshape(*values.shape[:-1], *shape), (*kept, *node.new), node.dims), decoding
        )

    def _taken(self, node: Take, box: Box) -> Block:
        need = taken_from(node, box)
        if not all(map(len, need)):
            return Block(*with_gaps(np.zeros(shape_of(box), node.dtype), np.ones((), BOOL)))
        index: list[tuple[Dims, Array | slice]] = []
        gaps = np.zeros((), BOOL)
        dims: Dims
        for each, positions in zip(node.index, need, strict=True):
            if isinstance(each, Along):
                dims, span = (each.dim,), box[node.dims.index(each.dim)]
                if inside(each, span) == span:
                    index.append((dims, slice(None, None, 1 if each.positions.step > 0 else -1)))
                    continue
                ours = as_array(span)
                is_inside = (ours >= each.inside.start) & (ours < each.inside.stop)
                wanted = np.where(is_inside, each.positions.start + ours * each.positions.step, -1)
            else:
                dims, wanted = each.dims, _key(self.block(each, project(node.dims, box, each)))
            index.append((dims, _places(wanted, positions)))
            gaps = gaps | aligned(np.asarray(wanted < 0), dims, node.dims)
        values, decoding, _ = self._listed(node.base, need)
        values = gather(values, index, node.dims)
        if gaps.any():
            values, missing = decode_array(values, decoding)
            values, decoding = with_gaps(values, np.asarray(gaps | missing))
        return Block(np.broadcast_to(values, shape_of(box)), decoding)

    def _applied(self, node: Apply, box: Box) -> Block:
        operand = self.block(node.operand, box)
        values = np.zeros(shape_of(box), node.dtype)
        gaps = np.zeros(shape_of(box), BOOL)
        for slab in slabs(shape_of(box), _APPLIED_AT_ONCE):
            labels, missing = labels_in(picked(operand.values, slab), operand.decoding)
            target = picked(values, slab)
            if not missing.any():
                target[...] = node.function(labels.ravel()).reshape(labels.shape)
                continue
            picked(gaps, slab)[...] = missing
            if not missing.all():
                target[~missing] = node.function(labels[~missing])
        if node.fill is None:
            return Block(*with_gaps(values, gaps))
        values[gaps] = node.fill
        return Block(values, Decoding(node.dtype))


def labels_in(values: Array, decoding: Decoding) -> tuple[Array, Array]:
    """The labels in a dtype that NumPy can sort, and which of them are missing."""
    labels, missing = decode_array(values, decoding)
    labels = labels.astype(F32) if labels.dtype == BF16 else labels
    if labels.dtype.kind == "U":
        return labels, np.asarray(labels == "")
    return labels, np.asarray(missing | np.isnan(labels)) if has_nan(labels.dtype) else missing


def as_array(positions: Ascending) -> Array:
    if isinstance(positions, range):
        return np.arange(positions.start, positions.stop, positions.step)
    return positions


def picked(values: Array, need: Need) -> Array:
    """The values at these positions: a view, if they allow it."""
    slices = (slice(at.start, at.stop, at.step) if isinstance(at, range) else slice(None) for at in need)
    values = part_of(values, slices)
    for axis, at in enumerate(need):
        if not isinstance(at, range):
            values = values.take(at, axis)
    return values


def _from_start(need: Need) -> Need:
    """The positions within their own hull."""
    return tuple(
        range(0, at[-1] - at[0] + 1, at.step) if isinstance(at, range) else at - at[0] for at in need
    )


def _key(block: Block) -> Array:
    """A key's positions. If they are all the same they shrink to one, which needs no gathering."""
    positions = positions_in(*block[:2])
    first = picked(positions, (range(1),) * positions.ndim)
    return first if (positions == first).all() else positions


def _places(wanted: Array, positions: Ascending) -> Array:
    """Where each wanted position lies among those read; anywhere for a negative one."""
    if isinstance(positions, range):
        return np.asarray(np.maximum((wanted - positions.start) // positions.step, 0))
    return np.asarray(np.searchsorted(positions, wanted))


@dataclass(frozen=True, eq=False)
class Computed:
    """An array that needs no reduction, as a source: for labels, and for finding groups."""

    node: Node
    sources: dict[Node, Source]

    @classmethod
    def of(cls, node: Node, sources: Sequence[Source]) -> Source:
        if isinstance(node, Read):
            return sources[node.number]
        nodes = walk([node], lambda each: each.inputs)
        return cls(node, {each: sources[each.number] for each in nodes if isinstance(each, Read)})

    @cached_property
    def info(self) -> ArrayInfo:
        node = self.node
        for read, source in self.sources.items():
            if (read.dims, read.shape) == (node.dims, node.shape):
                info = source.info
                return ArrayInfo(node.shape, node.dtype, info.chunks, info.stored_itemsize, info.chunk_bytes)
        widths = contiguous_chunks(node.shape, node.dtype.itemsize, range(len(node.shape)))
        chunks = tuple(map(AxisChunks.regular, node.shape, widths))
        return ArrayInfo(node.shape, node.dtype, chunks, node.dtype.itemsize, 0)

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        for box in boxes:
            yield Evaluator(self.sources, self._read).block(self.node, box)

    def _read(self, node: Node, need: Need) -> Block:
        values, missing = read_decoded(select(self.sources[node], need))
        return Block(*with_gaps(values, missing))
