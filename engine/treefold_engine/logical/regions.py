"""What computing a part of an array takes from others. Plans are costed by this, and tasks read by it."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from treefold_engine.chunking import Box, part_of
from treefold_engine.dtypes import Array
from treefold_engine.logical.layouts import Concat, Reshape
from treefold_engine.logical.nodes import Along, Dims, Index, Node, Table, Take
from treefold_engine.logical.reductions import Result
from treefold_engine.logical.takes import positions_in

Ascending: TypeAlias = range | Array
"""Ascending."""
Need: TypeAlias = tuple[Ascending, ...]
"""Of each axis. Only what a `Take` takes from is asked for anything but a box."""

_MOST_KEYS_LISTED = 2**16
"""More keys than this are taken to want everything between their ends."""


def project(dims: Dims, box: Box, node: Node) -> Box:
    """A node's part of a box. It is whole along a dimension of its own."""
    if node.dims == dims:
        return box
    return tuple(box[dims.index(dim)] if dim in dims else range(length) for dim, length in node.sizes.items())


def visit(
    roots: Iterable[Node], dims: Dims, box: Box, stored: Container[Node]
) -> Iterator[tuple[Node, Need]]:
    """Every array, down to the stored ones, that the roots' values in a box depend on, and which part."""
    pending = [(root, project(dims, box, root)) for root in roots]
    seen = set()
    while pending:
        node, part = each = pending.pop()
        if each in seen or not all(part):
            continue
        seen.add(each)
        yield each
        if node in stored:
            continue
        if isinstance(node, Take):
            need = taken_from(node, part)
            if all(map(len, need)):
                yield node.base, need
                pending += _under(node.base, need) if isinstance(node.base, Concat | Reshape) else []
            pending += [(key, project(node.dims, part, key)) for key in node.keys]
        elif isinstance(node, Concat | Reshape):
            pending += _under(node, part)
        elif isinstance(node, Result):
            reads = node.reduction.reads(node.cells_of(part))
            pending += [(each, project(node.reduction.elements.dims, reads, each)) for each in node.inputs]
        else:
            pending += [(each, project(node.dims, part, each)) for each in node.inputs]


def hull(need: Need) -> Box:
    return tuple(range(int(at[0]), int(at[-1]) + 1) if len(at) else range(0) for at in need)


def shares(node: Concat, need: Need) -> Iterator[tuple[Node, Need]]:
    """Each part that is needed, and what of it, along all of the node's dimensions."""
    axis = node.dims.index(node.dim)
    for part, start, among in node.parts_at(need[axis]):  # type: ignore[arg-type]
        at = need[axis][among]
        own = range(at.start - start, at.stop - start, at.step) if isinstance(at, range) else at - start
        yield part, (*need[:axis], own, *need[axis + 1 :])


def _under(node: Concat | Reshape, need: Need) -> list[tuple[Node, Box]]:
    if isinstance(node, Reshape):
        return [(node.operand, node.cover(hull(need))[0])]
    return [(part, project(node.dims, hull(own), part)) for part, own in shares(node, need)]


def taken_from(node: Take, box: Box) -> Need:
    return tuple(_positions(node, box, *each) for each in zip(node.index, node.base.shape, strict=True))


def inside(along: Along, span: range) -> range:
    start = max(span.start, along.inside.start)
    return range(start, max(start, min(span.stop, along.inside.stop)))


def _positions(node: Take, box: Box, index: Index, length: int) -> Ascending:
    if isinstance(index, Along):
        span = inside(index, box[node.dims.index(index.dim)])
        positions = index.positions[span.start : span.stop]
        return positions if positions.step > 0 else positions[::-1]
    if not isinstance(index, Table):
        return range(length)
    keys = part_of(index.values, (slice(span.start, span.stop) for span in project(node.dims, box, index)))
    found = positions_in(keys, index.decoding)
    if keys.size > _MOST_KEYS_LISTED:
        return range(int(found.min(initial=length, where=found >= 0)), int(found.max()) + 1)
    found = np.unique(found)
    found = found[found >= 0]
    is_a_run = len(found) and found[-1] - found[0] < len(found)
    return range(int(found[0]), int(found[-1]) + 1) if is_a_run else found


def runs(positions: Ascending, width: int) -> list[range]:
    """Spans that hold the positions. They break only where a whole chunk of this width could be skipped."""
    if not len(positions):
        return []
    if isinstance(positions, range) and positions.step <= width:
        return [range(positions[0], positions[-1] + 1)]
    at = np.asarray(positions)
    breaks = np.flatnonzero(np.diff(at) > width)
    firsts, lasts = at[np.r_[0, breaks + 1]], at[np.r_[breaks, -1]]
    return list(map(range, firsts.tolist(), (lasts + 1).tolist()))


def joined(spans: Sequence[range]) -> list[range]:
    """The same positions, in order and once."""
    whole: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if whole and span.start <= whole[-1].stop:
            whole[-1] = range(whole[-1].start, max(span.stop, whole[-1].stop))
        else:
            whole.append(span)
    return whole
