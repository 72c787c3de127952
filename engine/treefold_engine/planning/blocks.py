"""Choosing a pass's blocks. The chunks of its largest array set their grid."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from treefold_engine.chunking import AxisChunks, ceil_div
from treefold_engine.expr.nodes import walk
from treefold_engine.logical.layouts import Concat, Reshape
from treefold_engine.logical.nodes import Along, Dims, Node, Shape, Take
from treefold_engine.logical.reductions import Reduce, Reduction, Result, Window
from treefold_engine.planning import tuning
from treefold_engine.planning.memory import block_memory
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.stored import StoredNode, StoredNodes
from treefold_engine.settings import DeviceName, PlanSettings

WINDOWS_IN_A_BLOCK = 4
"""A block that holds a window is this many windows long, or it would be mostly halo."""


@dataclass(frozen=True)
class Budget:
    settings: PlanSettings
    device: DeviceName
    leaf_share: float = 1
    """Of the leaves that a pass would have alone, where all of a job's passes would have too many."""

    @property
    def memory(self) -> int:
        """The most bytes that one task may use."""
        settings = self.settings
        if self.device == "gpu":
            return min(settings.task_memory, settings.device_memory)
        return settings.task_memory

    @property
    def block_bytes(self) -> int:
        return min(tuning.BLOCK_BYTES[self.device], self.settings.leaf_bytes, self.settings.task_memory // 16)

    @property
    def most_leaves(self) -> int:
        return max(1, min(tuning.MOST_LEAVES, self.settings.limits.max_tasks // 4))

    def wanted_leaves(self, size: int) -> int:
        spread = min(tuning.SPREAD_TASKS, size // tuning.SMALL_TASK_BYTES)
        alone = min(self.most_leaves, max(spread, ceil_div(size, self.settings.leaf_bytes)))
        return max(1, round(alone * self.leaf_share))


class _Met(NamedTuple):
    """A stored array's chunks, along the dimensions that a pass meets them on."""

    stored: StoredNode
    size: int
    chunks: dict[str, AxisChunks]


def below(roots: Iterable[Node], stored: StoredNodes) -> list[Node]:
    """The roots and what they are made of, down to the stored arrays."""
    return walk(roots, lambda node: () if node in stored else node.inputs)


def plan_reading(
    dims: Dims,
    shape: Shape,
    roots: Sequence[Node],
    available: StoredNodes,
    budget: Budget,
    inner: tuple[int, ...] = (),
    whole: Iterable[int] = (),
    state_bytes: int = 0,
) -> Reading:
    """Blocks are not cut along the `whole` axes. `state_bytes` is per cell."""
    nodes = below(roots, available)
    stored = {node: available[node] for node in nodes if node in available}
    met = sorted(_met(roots, stored), key=lambda each: (-each.size, each.stored.is_staged))
    large = [each for each in met if 2 * each.size >= met[0].size]
    lead = min(large, key=lambda each: each.stored.is_staged).chunks if large else {}
    least = _least_widths(nodes, stored) | {dims[axis]: shape[axis] for axis in whole}
    grid = [_along(lead.get(dim), length, least.get(dim, 1)) for dim, length in zip(dims, shape, strict=True)]
    reading = Reading(dims, shape, tuple(roots), stored, tuple(grid), (1,) * len(dims), inner)
    element_bytes = sum(each.stored.info.stored_itemsize for each in large) or 8
    free = [axis for axis, dim in enumerate(dims) if dim not in lead]
    reading = _grown(_covering(reading, large, element_bytes, budget), free, element_bytes, budget)
    reading = _outweighing(_joining(reading), state_bytes, element_bytes, budget)
    return _shrunk(reading, [axis for axis, dim in enumerate(dims) if dim not in least], budget)


def fits_a_block(reduction: Reduction, available: StoredNodes, budget: Budget, or_a_chunk: bool) -> bool:
    """Whether a pass that uses its results can compute them as it goes.

    `or_a_chunk`: also where it lies within one stored chunk, however large that is.
    """
    elements = reduction.elements
    reading = plan_reading(elements.dims, elements.shape, reduction.inputs, available, budget)
    if isinstance(reduction, Reduce) and 0 in reduction.axes and reading.grid[0].count > 1:
        return False  # Archives grow along this axis, and a job should not change its passes as they do.
    widths = _widths(reduction)
    sides = zip(elements.dims, elements.shape, reading.grid, strict=True)
    size = math.prod(min(length, max(chunks.width, widths.get(dim, 1))) for dim, length, chunks in sides)
    element_bytes = sum(each.info.stored_itemsize for each in reading.stored.values())
    if or_a_chunk and size == math.prod(chunks.width for chunks in reading.grid):
        return True
    return size * element_bytes <= budget.memory // 10


def _met(roots: Sequence[Node], stored: StoredNodes) -> Iterator[_Met]:
    nodes = walk(
        roots, lambda node: () if node in stored or isinstance(node, Concat | Reshape) else node.inputs
    )
    used = (each for node in nodes if not isinstance(node, Take | Concat | Reshape) for each in node.inputs)
    direct = {*roots, *used}
    for node in nodes:
        if node in direct:
            yield from _laid_out(node, stored)
        for base in _laid_out(node.base, stored) if isinstance(node, Take) else ():
            assert isinstance(node, Take)
            chunks = {}
            for dim, index in zip(node.base.dims, node.index, strict=True):
                if isinstance(index, Along) and (theirs := base.chunks.get(dim)):
                    is_plain = not index.has_gaps and theirs.seams[-1] == node.base.sizes[dim]
                    regular = AxisChunks.regular(len(index.positions), theirs.width)
                    chunks[index.dim] = theirs.selected(index.positions) if is_plain else regular
            # A table that is looked up spreads over the frame without being large.
            yield _Met(base.stored, min(node.size, base.size) - bool(node.keys), chunks)


def _laid_out(node: Node, stored: StoredNodes) -> Iterator[_Met]:
    """Its chunks, if it is stored, or is made of stored arrays that are put end to end or reshaped."""
    if node in stored:
        yield _Met(stored[node], node.size, dict(zip(node.dims, stored[node].info.chunks, strict=True)))
    if not isinstance(node, Concat | Reshape):
        return
    leads = [max(_met([each], stored), key=lambda met: met.size, default=None) for each in node.inputs]
    largest = max(filter(None, leads), key=lambda met: met.size, default=None)
    if largest is None:
        return
    chunks = {dim: each for dim, each in largest.chunks.items() if dim in node.sizes}
    if isinstance(node, Concat):
        own = (lead.chunks.get(node.dim) if lead else None for lead in leads)
        parts = (_along(each, n, n if each is None else 1) for each, n in zip(own, node.lengths, strict=True))
        chunks[node.dim] = AxisChunks(tuple(stretch for each in parts for stretch in each.stretches))
    else:
        first, *inner = (node.operand.sizes[dim] for dim in node.old)
        width = _along(largest.chunks.get(node.old[0]), first, 1).width * math.prod(inner)
        for dim in reversed(node.new):
            chunks[dim] = AxisChunks.regular(node.sizes[dim], min(width, node.sizes[dim]))
            width = ceil_div(width, node.sizes[dim])
    yield _Met(largest.stored, min(node.size, sum(lead.size for lead in leads if lead)), chunks)


def _widths(reduction: Reduction) -> dict[str, int]:
    """How wide a block must be along each dimension to hold the reduction."""
    dims, shape = reduction.elements.dims, reduction.elements.shape
    if isinstance(reduction, Window):
        sides = zip(dims, reduction.windows, strict=True)
        return {dim: WINDOWS_IN_A_BLOCK * window.span for dim, window in sides if window.span > 1}
    assert isinstance(reduction, Reduce)
    return {dims[axis]: shape[axis] for axis in reduction.axes}


def _least_widths(nodes: list[Node], stored: StoredNodes) -> dict[str, int]:
    """What the reductions that are computed within a block ask of it."""
    least: dict[str, int] = {}
    for node in nodes:
        if isinstance(node, Result) and node not in stored:
            for dim, width in _widths(node.reduction).items():
                length = node.reduction.elements.shape[node.reduction.elements.dims.index(dim)]
                scale = length // max(1, node.sizes.get(dim, length))
                is_window = isinstance(node.reduction, Window)
                least[dim] = max(least.get(dim, 1), ceil_div(width, max(1, scale)) if is_window else width)
    return least


def _along(chunks: AxisChunks | None, length: int, least: int) -> AxisChunks:
    if chunks is None:
        return AxisChunks.regular(length, least)
    if chunks.seams[-1] == length and (least == 1 or chunks.count == 1):
        return chunks
    width = ceil_div(chunks.width * length, max(length, chunks.seams[-1], 1))
    return AxisChunks.regular(length, ceil_div(least, max(1, width)) * width)


def _size(reading: Reading, element_bytes: int) -> int:
    return max(1, math.prod(reading.block) * element_bytes)


def _scaled(reading: Reading, axis: int, factor: int) -> Reading:
    count = max(1, min(reading.grid[axis].count, reading.counts[axis] * max(1, factor)))
    return replace(reading, counts=(*reading.counts[:axis], count, *reading.counts[axis + 1 :]))


def _covering(reading: Reading, large: list[_Met], element_bytes: int, budget: Budget) -> Reading:
    """A grid of the widest chunks along each axis spares holding the other arrays'."""
    chunked = [each.chunks for each in large if each.stored.info.chunk_bytes]
    grid = []
    for dim, length, ours in zip(reading.dims, reading.shape, reading.grid, strict=True):
        others = (_along(theirs[dim], length, 1) for theirs in chunked if dim in theirs)
        grid.append(max((ours, *others), key=lambda chunks: chunks.width))
    covering = replace(reading, grid=tuple(grid))
    return covering if _size(covering, element_bytes) <= budget.settings.task_memory // 16 else reading


def _grown(reading: Reading, free: list[int], element_bytes: int, budget: Budget) -> Reading:
    """Chunks stacked along the first axis decode in place. Joining along others costs a copy."""
    for axis in (*reversed(free), *range(len(reading.dims))):
        target = budget.block_bytes // (1 if axis == 0 or axis in free else 8)
        reading = _scaled(reading, axis, target // _size(reading, element_bytes))
    return reading


def _joining(reading: Reading) -> Reading:
    """Files that are far smaller than a block are read several at a time."""
    if not reading.grid or (files := len(reading.grid[0].seams) - 1) < 2:
        return reading
    return replace(reading, joins_files=reading.shape[0] * 4 <= files * reading.block[0])


def _outweighing(reading: Reading, state_bytes: int, element_bytes: int, budget: Budget) -> Reading:
    """With thicker blocks where a block would load more state than it brings elements."""
    state = state_bytes * math.prod(n for axis, n in enumerate(reading.block) if axis not in reading.inner)
    if not reading.inner or state <= tuning.CACHED_STATE:
        return reading
    target = min(2 * state, budget.settings.task_memory // 16)
    thicker = _scaled(reading, reading.inner[0], target // _size(reading, element_bytes))
    return replace(thicker, joins_files=reading.joins_files or thicker.counts != reading.counts)


def _shrunk(reading: Reading, axes: list[int], budget: Budget) -> Reading:
    """Lookups and broadcasts can make far more of a block than is read for it."""
    for axis in axes:
        while reading.block[axis] > 1 and block_memory(reading) > budget.memory // 2:
            grid, counts = list(reading.grid), list(reading.counts)
            if counts[axis] > 1:
                counts[axis] //= 2
            else:
                grid[axis] = AxisChunks.regular(reading.shape[axis], ceil_div(reading.block[axis], 2))
            reading = replace(reading, grid=tuple(grid), counts=tuple(counts))
    return reading
