"""How windows are reduced: by which sweeps, and in strips of what shape."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

from treefold_engine.chunking import ceil_div
from treefold_engine.logical.nodes import Shape
from treefold_engine.logical.reductions import Window
from treefold_engine.planning import tuning
from treefold_engine.planning.tiles import TileAxis, choose_tile
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.tracing import Program
from treefold_engine.settings import DeviceName
from treefold_engine.windows import AxisWindow

FEW_TAPS = 9
"""Up to this many taps are folded in registers. More go through states in memory, a few rows at a time."""
DIRECT_OVERLAP = 4
"""Along one axis, a cell that lies in more windows than this is scanned instead of folded into each."""
DIRECT_OVERLAP_LAST_AXIS = 16
"""There a fold loads whole vectors, while a scan must gather."""


@dataclass(frozen=True)
class Sweeps:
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
        """The most states that any sweep leaves, for outputs of this shape."""
        if self.whole:
            return math.prod(shape) if math.prod(w.size for w in self.windows) > FEW_TAPS else 0
        first = next(axis for axis, window in enumerate(self.windows) if window.size > 1)
        if self.scanned[first]:
            return self.size(shape)
        return self.size(shape) // self.extent(first, shape[first]) * shape[first]


def sweeps_of(reduction: Window) -> Sweeps:
    method, windows = reduction.method, reduction.windows
    assert isinstance(method, Program)
    # A custom reducer's `index` is the tap's number, which differs between the windows that share a cell.
    by_tap = build_reducer(method.only(lambda op, _: op.merge is not None)).reads_index
    # Axis by axis is not C order.
    in_order = reduction.reducer.ordered and sum(window.size > 1 for window in windows) > 1
    is_small = math.prod(window.size for window in windows) <= FEW_TAPS
    return Sweeps(windows, is_small or by_tap or in_order or reduction.taps is not None)


def strip_of(reduction: Window, patch: Shape, device: DeviceName) -> Shape:
    """The outputs that are reduced at once."""
    return _choose_strip(sweeps_of(reduction), patch, tuning.STRIP_BYTES[device] // _state_bytes(reduction))


def slab_of(reduction: Window, patch: Shape) -> Shape:
    """The outputs whose elements are put in order at once. It is cut first where it has no halo."""

    def slab_axis(length: int, window: AxisWindow) -> TileAxis:
        halo = max(0, window.span - window.stride)
        return TileAxis(length, cost=lambda size: 1 + halo / (size * window.stride), least=4 * halo)

    axes = list(map(slab_axis, patch, reduction.windows))
    return choose_tile(axes, lambda slab: math.prod(slab) <= tuning.RANKED_AT_ONCE)


def padded_size(reduction: Window, cells: Shape) -> int:
    return math.prod(len(w.taps(range(n))) for w, n in zip(reduction.windows, cells, strict=True))


def working_memory(reduction: Window, patch: Shape) -> int:
    """The bytes of a strip's elements at their padded positions, and of its states."""
    sweeps, strip = sweeps_of(reduction), strip_of(reduction, patch, "cpu")
    element_bytes = 1 + sum(node.dtype.itemsize for node in reduction.elements.operands)
    return sweeps.size(strip) * element_bytes + sweeps.states(strip) * _state_bytes(reduction)


def _state_bytes(reduction: Window) -> int:
    """A scan keeps its suffixes, and sweeps along several axes write to two more buffers in turn."""
    reducer, buffers = reduction.reducer, 3 if sum(window.size > 1 for window in reduction.windows) > 1 else 1
    return buffers * reducer.state_bytes + sum(value.dtype.itemsize for value in reducer.finish)


@lru_cache(maxsize=256)
def _choose_strip(sweeps: Sweeps, patch: Shape, cells: int) -> Shape:
    """Strips stay a few windows long, even if that overflows the cache: shorter ones would be mostly halo."""

    def strip_axis(axis: int, window: AxisWindow) -> TileAxis:
        unit = ceil_div(window.size * window.dilation, window.stride)
        units = ceil_div(patch[axis], unit)
        short_rows = 64 if axis == len(sweeps.windows) - 1 else 0
        step = unit * window.stride
        # A halo is only read, unless another axis's sweep has to compute it.
        halo = max(0, window.span - window.stride) * (sum(each.size > 1 for each in sweeps.windows) > 1)
        return TileAxis(units, 1, lambda size: 1 + (halo + short_rows) / (size * step))

    def outputs(units: Shape) -> Shape:
        sizes = (
            n * ceil_div(w.size * w.dilation, w.stride) for n, w in zip(units, sweeps.windows, strict=True)
        )
        return tuple(map(min, sizes, patch))

    axes = [strip_axis(*each) for each in enumerate(sweeps.windows)]
    return outputs(choose_tile(axes, lambda units: sweeps.states(outputs(units)) <= cells))
