"""Where in the frame a range of groups lies, so that a tile of groups reads only that."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treefold_engine.chunking import Box
from treefold_engine.dtypes import Array
from treefold_engine.logical.nodes import Table
from treefold_engine.logical.reductions import Reduce
from treefold_engine.logical.regions import runs
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.sparse import met_by
from treefold_engine.planning.stored import Runs


@dataclass(frozen=True, eq=False)
class _Lane:
    """A key that lies along one of the frame's axes. Each row of `codes` gives every position a group."""

    key: int
    axis: int
    codes: Array
    groups: int

    @cached_property
    def extents(self) -> tuple[Array, Array]:
        """Where each group begins and ends."""
        rows, at = np.nonzero(self.codes >= 0)
        firsts = np.full(self.groups, self.codes.shape[1])
        ends = np.zeros(self.groups, int)
        np.minimum.at(firsts, self.codes[rows, at], at)
        np.maximum.at(ends, self.codes[rows, at], at + 1)
        return firsts, ends


@dataclass(frozen=True, eq=False)
class Whereabouts:
    reduction: Reduce

    @cached_property
    def _lanes(self) -> list[_Lane]:
        dims, lanes = self.reduction.elements.dims, []
        for number, (node, groups) in enumerate(self.reduction.keys):
            axes = [dims.index(dim) for dim in node.dims]
            own = [axis for axis in axes if axis not in self.reduction.repeats]
            if isinstance(node, Table) and node.size and len(own) == 1 and own[0] in self.reduction.axes:
                codes = np.moveaxis(node.values, axes.index(own[0]), -1)
                lanes.append(_Lane(number, own[0], codes.reshape(-1, codes.shape[-1]), groups))
        return lanes

    def reads(self, tile: Box) -> Box:
        """A box that holds all that a tile's cells take in."""
        box = list(self.reduction.reads(tile))
        for lane in self._lanes:
            firsts, ends = (each[tile[lane.key].start : tile[lane.key].stop] for each in lane.extents)
            start = max(box[lane.axis].start, int(firsts.min()))
            box[lane.axis] = range(start, max(start, min(box[lane.axis].stop, int(ends.max()))))
        for axis, is_met in met_by(self.reduction, tile).items():
            at = np.flatnonzero(is_met)
            box[axis] = range(at[0], at[-1] + 1) if len(at) else range(0)
        return tuple(box)

    def spans(self, reading: Reading, tile: Box, reads: Box) -> Runs:
        """The stretches of `reads` that hold any of a tile's groups. No two share a chunk."""
        spans = [[span] if span else [] for span in reads]
        met = met_by(self.reduction, tile).items()
        meets = {axis: is_met[reads[axis].start : reads[axis].stop] for axis, is_met in met}
        for lane in self._lanes:
            groups, span = tile[lane.key], reads[lane.axis]
            codes = lane.codes[:, span.start : span.stop]
            is_met = np.asarray(((codes >= groups.start) & (codes < groups.stop)).any(axis=0))
            meets[lane.axis] = is_met & meets.get(lane.axis, True)
        for axis, is_met in meets.items():
            spans[axis] = runs(np.flatnonzero(is_met) + reads[axis].start, reading.grid[axis].width)
        return spans
