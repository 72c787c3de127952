"""Planning a reduction over windows: each leaf reads its own halo, and needs no merge."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from treefold_engine.chunking import Box, ceil_div
from treefold_engine.outputs import Output
from treefold_engine.planning import tuning
from treefold_engine.planning.folds import Tree
from treefold_engine.planning.layout import Layout
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.steps import Graph, Step
from treefold_engine.planning.tiles import Shape, TileAxis, choose_tile, rereading, sampled_cost
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.tracing import Program
from treefold_engine.windows import AxisWindow

FEW_TAPS = 9
"""Up to this many taps are folded in registers. More go through states in memory, a few rows at a time."""
DIRECT_OVERLAP = 4
"""Along one axis, a cell that lies in more windows than this is scanned instead of folded into each."""
DIRECT_OVERLAP_LAST_AXIS = 16
"""There a fold loads whole vectors, while a scan must gather."""


@dataclass(frozen=True)
class Passes:
    """How a window is reduced. It depends on the window alone, so that bits never depend on chunking."""

    windows: tuple[AxisWindow, ...]
    whole: bool
    """One direct fold over all taps. Otherwise axis by axis."""

    @cached_property
    def scanned(self) -> tuple[bool, ...]:
        most = (*[DIRECT_OVERLAP] * (len(self.windows) - 1), DIRECT_OVERLAP_LAST_AXIS)
        return tuple(
            not self.whole and w.size > limit * w.stride for w, limit in zip(self.windows, most, strict=False)
        )

    def padded(self, axis: int, outputs: range) -> range:
        """The padded positions that are walked. A scan walks whole blocks, each one window long."""
        window = self.windows[axis]
        taps = window.taps(outputs)
        if not self.scanned[axis]:
            return taps
        block = window.size * window.dilation
        return range(taps.start // block * block, ((taps.stop - window.span) // block + 2) * block)

    def extent(self, axis: int, outputs: int) -> int:
        """The most padded positions that this many outputs need, wherever they lie."""
        window = self.windows[axis]
        # Tiles, patches and strips all lie on grids from 0, so one of whole blocks starts with a block.
        is_aligned = outputs * window.stride % (window.size * window.dilation) == 0
        if outputs >= window.outputs or is_aligned or not self.scanned[axis]:
            return len(self.padded(axis, range(outputs)))
        return len(window.taps(range(outputs))) + 2 * window.size * window.dilation

    def size(self, shape: Shape) -> int:
        return math.prod(self.extent(*each) for each in enumerate(shape))

    def states(self, shape: Shape) -> int:
        """The most states that any pass leaves, for outputs of this shape."""
        if self.whole:
            return math.prod(shape) if math.prod(w.size for w in self.windows) > FEW_TAPS else 0
        first = next(axis for axis, window in enumerate(self.windows) if window.size > 1)
        return (
            self.size(shape)
            if self.scanned[first]
            else self.size(shape) // self.extent(first, shape[first]) * shape[first]
        )


@dataclass(frozen=True, eq=False)
class WindowPart:
    """A tile is loaded patch by patch, and a patch is reduced strip by strip."""

    program: Program
    passes: Passes
    tree: Tree
    patch: Shape
    strip: Shape
    outputs: tuple[Output, ...]

    @classmethod
    def plan(
        cls, program: Program, windows: tuple[AxisWindow, ...], reading: Reading, layout: Layout
    ) -> WindowPart:
        reducer, budget = build_reducer(program), reading.budget
        # A custom reducer's `index` is the tap's number, which differs between the windows that share a cell.
        customs = program.only(lambda op, _: op.merge is not None)
        passes = Passes(
            windows, math.prod(w.size for w in windows) <= FEW_TAPS or build_reducer(customs).reads_index
        )
        output_bytes = sum(value.dtype.itemsize for value in reducer.finish)
        element_bytes = 1 + sum(
            max(info.dtype.itemsize, info.stored_itemsize) for info in reading.inputs.arrays
        )
        strip_bytes = 3 * reducer.state_bytes + output_bytes
        axes = [_tile_axis(reading, axis, window) for axis, window in enumerate(windows)]
        fine = choose_tile(axes, lambda _: True, wanted=reading.bytes // reading.block_bytes)
        scratch = min(tuning.STRIP_BYTES[reading.device], budget // 8)
        strip = _choose_strip(passes, fine, scratch // strip_bytes)

        def memory(tile: Shape, patch: Shape) -> int:
            scratch = min(passes.states(strip), passes.states(patch)) * strip_bytes
            return (
                reading.memory
                + scratch
                + passes.size(patch) * element_bytes
                + math.prod(tile) * 2 * output_bytes
            )

        tile = choose_tile(
            axes, lambda t: memory(t, tuple(map(min, t, fine))) <= budget, reading.wanted_leaves
        )
        patch = tuple(map(min, tile, fine))
        tree = Tree((1, *tile), 1, 2, memory(tile, patch), reading.bytes_when_reread(rereading(axes, patch)))
        outputs = (
            layout.output(o.name, o.op, o.value.dtype, o.unit_power, tree.tile) for o in reducer.outputs
        )
        return cls(program, passes, tree, patch, strip, tuple(outputs))

    def add_steps(self, graph: Graph, reading: Reading, number: int, tile: Box) -> None:
        graph.add(Step("window", number, tile, device=reading.device))


def _tile_axis(reading: Reading, axis: int, window: AxisWindow) -> TileAxis:
    cost = sampled_cost(
        window.outputs, lambda span: reading.chunks_touched(axis, window.cells(window.taps(span)))
    )
    return TileAxis(
        window.outputs, ceil_div(reading.chunks[axis].width * window.base_dilation, window.stride), cost
    )


def _choose_strip(passes: Passes, patch: Shape, cells: int) -> Shape:
    """Strips stay a few windows long, even if that overflows the cache: shorter ones would be mostly halo."""

    def strip_axis(axis: int, window: AxisWindow) -> TileAxis:
        unit = ceil_div(window.size * window.dilation, window.stride)
        units = ceil_div(patch[axis], unit)
        short_rows = 64 if axis == len(passes.windows) - 1 else 0
        step = unit * window.stride
        return TileAxis(
            units, 1, lambda size: 1 + (max(0, window.span - window.stride) + short_rows) / (size * step)
        )

    def outputs(units: Shape) -> Shape:
        sizes = (
            n * ceil_div(w.size * w.dilation, w.stride) for n, w in zip(units, passes.windows, strict=True)
        )
        return tuple(map(min, sizes, patch))

    axes = [strip_axis(*each) for each in enumerate(passes.windows)]
    return outputs(choose_tile(axes, lambda units: passes.states(outputs(units)) <= cells))
