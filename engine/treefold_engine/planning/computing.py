"""Planning a pass whose tiles need no merge: windows, scans, plain expressions, and staging an array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from treefold_engine.chunking import AxisChunks, Box, box_of, ceil_div
from treefold_engine.logical.nodes import Node, Shape
from treefold_engine.logical.reductions import Ranks, Reduction, Result, Scan, Window
from treefold_engine.planning.blocks import Budget, plan_reading
from treefold_engine.planning.costs import cost_of, effort, everything, sample
from treefold_engine.planning.memory import block_memory, decoder_memory
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.stored import StoredNodes
from treefold_engine.planning.tasks import Graph, Task
from treefold_engine.planning.tiles import TileAxis, choose_tile, sampled_cost, spans_of, tile_count
from treefold_engine.planning.windows import sweeps_of

_SCANNED_AT_ONCE = 8
"""Blocks. A scan's tile holds its whole axis, so it is stored a piece at a time."""


@dataclass(frozen=True, eq=False)
class ComputePass(Pass):
    """A pass without a merge tree. Its frame is that of the arrays that it makes."""

    stored_at_once: Shape

    @property
    def piece(self) -> Shape:
        return self.stored_at_once

    def add_tasks(self, graph: Graph, number: int, tile: Box) -> None:
        graph.add(Task("compute", number, tile, tile, device=self.device))


def plan_compute(
    made: Sequence[Node], available: StoredNodes, budget: Budget, part: Box | None = None
) -> ComputePass:
    """With a `part`, the array is staged: only the tiles that meet it, and each as it is read."""
    first = made[0]
    reduction = first.reduction if isinstance(first, Result) and first not in available else None
    dims, shape = (reduction.elements.dims, reduction.cells) if reduction else (first.dims, first.shape)
    reading = _reading(made, dims, shape, available, budget)
    scanned = (reduction.axis,) if isinstance(reduction, Scan) else ()
    bytes_read = round(sum(everything(reading).values()))
    bytes_made = sum(node.size * node.dtype.itemsize for node in made)
    size = bytes_read + bytes_made // 8
    axes = [_tile_axis(reading, axis) for axis in range(len(shape))]
    fine = choose_tile(axes, lambda _: True, wanted=size // budget.block_bytes)
    cell_bytes = sum((node.dtype.itemsize + 1) * node.size // max(1, math.prod(shape)) for node in made)
    scans = {node.reduction for node in made if isinstance(node, Result)} if scanned else set()
    carried_bytes = sum(map(_carried_bytes, scans))

    def patch_of(tile: Shape) -> Shape:
        return tuple(map(min, tile, fine))

    def piece_of(tile: Shape) -> Shape:
        return tuple(
            min(n, _SCANNED_AT_ONCE * fine[axis]) if axis in scanned else n for axis, n in enumerate(tile)
        )

    @cache
    def for_patch(patch: Shape) -> int:
        return block_memory(reading, tuple(map(min, patch, shape)))

    def memory(tile: Shape) -> int:
        carried = math.prod(n for axis, n in enumerate(tile) if axis not in scanned) * carried_bytes
        # One copy puts a piece together, and another is what is written.
        copies = (piece_of(tile) != patch_of(tile)) + (part is None)
        pieces = copies * math.prod(piece_of(tile)) * cell_bytes
        return decoder_memory(reading) + for_patch(patch_of(tile)) + carried + pieces

    cuttable = [
        replace(each, least=each.length) if axis in scanned else each for axis, each in enumerate(axes)
    ]
    most = budget.memory * 7 // 8
    tile = choose_tile(cuttable, lambda tile: memory(tile) <= most, budget.wanted_leaves(size))
    if reduction and tile_count(shape, tile) == 1 and budget.wanted_leaves(size) > 2:
        # One tile would leave all cores but one idle, which is worse than decoding everything twice.
        tile = choose_tile(cuttable, lambda tile: tile_count(shape, tile) > 1 and memory(tile) <= most)
    grid = tuple(map(AxisChunks.regular, shape, patch_of(tile)))
    reading = replace(reading, grid=grid, counts=(1,) * len(shape))
    region = box_of(shape) if part is None else tuple(map(_whole_tiles, part, tile, shape))
    tiles, weight = sample([spans_of(len(span), n, span.start) for span, n in zip(region, tile, strict=True)])
    cost = cost_of(
        reading, [[[span] for span in each] for each in tiles], weight, budget.memory - memory(tile)
    )
    needed = memory(tile) + cost.held_bytes
    return ComputePass(
        tuple(made), cost.reading, budget.device, region, tile, needed, cost.reads, piece_of(tile)
    )


def _reading(
    made: Sequence[Node], dims: tuple[str, ...], shape: Shape, available: StoredNodes, budget: Budget
) -> Reading:
    """Its grid has, along each axis, about as many cells as a chunk of the input gives."""
    first = made[0]
    if not isinstance(first, Result) or first in available:
        return plan_reading(dims, shape, made, available, budget)
    reductions = dict.fromkeys(node.reduction for node in made if isinstance(node, Result))
    inputs = [node for reduction in reductions for node in reduction.inputs]
    reading = plan_reading(dims, first.reduction.elements.shape, inputs, available, budget)
    widths = [chunks.width for chunks in reading.grid]
    if isinstance(first.reduction, Window):
        widths = [_outputs_of(first.reduction, *each) for each in enumerate(widths)]
    return replace(
        reading, shape=shape, roots=tuple(made), grid=tuple(map(AxisChunks.regular, shape, widths))
    )


def _outputs_of(reduction: Window, axis: int, width: int) -> int:
    """What a chunk this wide gives. Over thin chunks, it is one of the blocks that a window is scanned in."""
    window = reduction.windows[axis]
    block = window.size * window.dilation
    is_scanned = not isinstance(reduction.method, Ranks) and sweeps_of(reduction).scanned[axis]
    return ceil_div(
        block if is_scanned and 4 * width <= block else width * window.base_dilation, window.stride
    )


def _tile_axis(reading: Reading, axis: int) -> TileAxis:
    whole = [[span] for span in box_of(reading.shape)]

    def cost(span: range) -> float:
        return effort(reading, [*whole[:axis], [span], *whole[axis + 1 :]])

    return TileAxis(reading.shape[axis], reading.grid[axis].width, sampled_cost(reading.shape[axis], cost))


def _carried_bytes(scan: Reduction) -> int:
    """The state that a scan carries along its axis, for each position across it."""
    return math.prod(key.groups for key in scan.keys) * scan.reducer.state_bytes


def _whole_tiles(span: range, tile: int, length: int) -> range:
    return range(span.start // tile * tile, min(length, ceil_div(span.stop, tile) * tile))
