"""From rows of keys to the outputs of ops that need their elements in order."""

from __future__ import annotations

import numpy as np

from treefold_engine.dtypes import BOOL, Array, DType, has_nan
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import cast, var
from treefold_engine.logical.reductions import Ranks
from treefold_engine.ops.quantiles import from_key, key_dtype
from treefold_engine.ops.ranks import MeanOver, Pick, SortedRows
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels import order

_PARTITIONED_FROM = 512
"""Shorter rows are sorted in registers, which is quicker."""


def picks_of(method: Ranks) -> list[Pick]:
    return sorted({pick for op in method.ops for pick in op.picks})


def _order(keys: Array, ranks: Array | None) -> None:
    """Sort each row, or as much of it as puts these ranks in place. Two partitions take half as long."""
    length = keys.shape[1]
    if ranks is not None and ranks.size and length >= _PARTITIONED_FROM and keys.itemsize > 2:
        low, high = int(ranks.min()), int(ranks.max())
        if high - low < length // 4:
            keys.partition(high, axis=1)
            keys[:, : high + 1].partition(low, axis=1)
            keys = keys[:, low : high + 1]
    keys.sort(axis=1, kind="stable" if keys.itemsize == 1 else None)


class Ranking:
    """Of cells along one axis. `count` and `nans` are the census of each."""

    def __init__(self, method: Ranks, dtype: DType, count: Array, nans: Array) -> None:
        self._method, self._dtype, self._count = method, dtype, count
        self._picks = picks_of(method)
        self._is_void = (count < max(1, method.min_count)) | (nans > 0)
        self.ranks, self.fractions = order.neighbours(count, self._picks)
        self.found = np.zeros(self.ranks.shape, key_dtype(dtype))
        """The key at each of the `ranks`."""
        self._statistics = {op.name: np.zeros(count.shape, op.dtype) for op in method.ops if op.statistic}

    def sort(
        self,
        cpu: Device,
        cells: slice | Array,
        keys: Array,
        weights: Array | None = None,
        beside: Array | None = None,
    ) -> None:
        """Take a row of keys for each of some cells. They are reordered in place."""
        if weights is None:
            _order(keys, None if self._statistics else self.ranks[:, cells])
        else:
            places = keys.argsort(axis=1, kind="stable")
            keys = np.take_along_axis(keys, places, axis=1)
            weights = np.take_along_axis(weights, places, axis=1)
            self._weigh(cells, weights)
        self.found[:, cells] = np.take_along_axis(keys, self.ranks[:, cells].T, axis=1).T
        for op in self._method.ops:
            if isinstance(op.statistic, MeanOver):
                assert beside is not None
                result = order.mean_over(cpu, op.statistic, keys, self._dtype, self._count[cells], beside)
            elif op.statistic:
                (values,) = evaluate([from_key(var("key", keys.dtype), self._dtype)], {"key": keys})
                rows = SortedRows(values.astype(self._dtype, copy=False), self._count[cells], weights)
                result = op.statistic(rows)
            else:
                continue
            (self._statistics[op.name][cells],) = evaluate(
                [cast(var("x", result.dtype), op.dtype)], {"x": result}
            )

    def take_commonest(self, values: Array) -> None:
        """In the place of sorting, for ops that are tallied."""
        for each in self._statistics.values():
            each[...] = values

    def outputs(self, device: Device) -> dict[str, tuple[Array, Array]]:
        """Each op's values, with its own axis first if it has one, and where they are missing."""
        outputs = {}
        for op in self._method.ops:
            if op.statistic:
                values = self._statistics[op.name]
            else:
                rows = np.array([self._picks.index(pick) for pick in op.picks])
                keys = self.found[[*rows, *rows + len(self._picks)]]
                values = order.interpolated(device, keys, self.fractions[rows], self._dtype, op.dtype)
                values = values if op.has_axis else values[0]
            gaps = np.broadcast_to(self._is_void, values.shape)
            if has_nan(op.dtype):
                values[gaps | np.isnan(values)] = complex(np.nan, np.nan) if op.dtype.kind == "c" else np.nan
                gaps = np.zeros(values.shape, BOOL)
            outputs[op.name] = values, gaps
        return outputs

    def _weigh(self, cells: slice | Array, weights: Array) -> None:
        order.refuse_negative(weights)
        reached = np.cumsum(weights, axis=1)
        total = reached[:, -1:].copy()
        reached /= total
        self._is_void[cells] |= ~(total[:, 0] > 0) | np.isinf(total[:, 0])
        for number, pick in enumerate(self._picks):
            before = order.falls_short(reached, pick.q).sum(axis=1)
            self.ranks[number :: len(self._picks), cells] = np.minimum(before, weights.shape[1] - 1)
