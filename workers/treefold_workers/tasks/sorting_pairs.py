"""Ops on ordered elements in a sparse reduction, where every cell has a row of its own length."""

from __future__ import annotations

import math

import numpy as np

from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, shape_of
from treefold_engine.dtypes import I64, Array
from treefold_engine.expr.functions import isnan
from treefold_engine.logical.reductions import Ranks
from treefold_engine.logical.sparse import Sparse
from treefold_engine.ops.quantiles import key_dtype
from treefold_engine.planning.tuning import SORT_BATCH
from treefold_engine.reducers.reducer import VALID, WEIGHT, operand
from treefold_workers.compute.devices.view import dense_strides
from treefold_workers.compute.kernels import order
from treefold_workers.compute.kernels.padding import along
from treefold_workers.compute.kernels.ranking import Ranking
from treefold_workers.tasks.folding import corner_in, flat_shape
from treefold_workers.tasks.pairing import gathered_pairs
from treefold_workers.tasks.sorting import blocks_of, slots_of
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Work


class PairSorter:
    def __init__(self, work: Work, reduction: Sparse, tile: Box) -> None:
        self._work, self._reduction, self._tile = work, reduction, tile
        self._shape, self._dtype = flat_shape(reduction, tile), reduction.elements.operands[0].dtype
        is_weighted = reduction.elements.weights is not None
        self._emitted = (
            VALID,
            isnan(operand(0, self._dtype)),
            order.sort_key(self._dtype),
            *[WEIGHT] * is_weighted,
        )
        self._nans = np.zeros(math.prod(self._shape), I64)
        self._found = [
            [np.zeros(0, dtype)] for dtype in (I64, key_dtype(self._dtype), *[WEIGHT.dtype] * is_weighted)
        ]
        """The valid elements' cells, keys and any weights."""

    def add(self, box: Box, terms: BlockTerms) -> None:
        reduction, device = self._reduction, self._work.cpu
        stride, *strides = dense_strides(self._shape)
        for own, part, _ in gathered_pairs(self._work, self._tile, box, terms, is_flat=True):
            is_valid, is_nan, *columns = (
                part._replace(labels=[]).feed(device).emit(device, self._emitted, shape_of(own))
            )
            slots = slots_of(part.labels, self._tile[: len(reduction.keys)])
            cells = slots.astype(I64) * stride
            for axis, first in enumerate(corner_in(reduction, self._tile, own)):
                if strides[axis]:
                    cells = cells + along(axis, len(own), (first + np.arange(len(own[axis]))) * strides[axis])
            is_valid = is_valid & (slots >= 0)
            cells = np.broadcast_to(cells, is_valid.shape)
            self._nans[cells[is_valid & is_nan]] = 1
            for found, values in zip(self._found, (cells, *columns), strict=True):
                found.append(values[is_valid])

    def finish(self) -> dict[str, Block]:
        method = self._reduction.method
        assert isinstance(method, Ranks)
        cells, keys, *weights = (np.concatenate(self._found.pop(0)) for _ in range(len(self._found)))
        counts = np.bincount(cells, minlength=len(self._nans))
        firsts, by_cell = np.cumsum(counts) - counts, np.argsort(cells, kind="stable")
        ranking = Ranking(method, self._dtype, counts, self._nans)
        # Rows within a factor of two in length are sorted together.
        sizes = np.frexp(counts)[1]
        for size in np.unique(sizes[counts > 0]):
            alike = np.flatnonzero(sizes == size)
            places = np.arange(counts[alike].max())
            for some in np.array_split(alike, min(len(alike), 1 + len(alike) * len(places) // SORT_BATCH)):
                self._work.check_cancelled()
                at: Array = by_cell.take(firsts[some, None] + places, mode="clip")
                is_there = places < counts[some, None]
                rows = np.where(is_there, keys[at], np.iinfo(keys.dtype).max)
                ranking.sort(
                    self._work.cpu, some, rows, np.where(is_there, weights[0][at], 0) if weights else None
                )
        return blocks_of(self._work, ranking, self._shape)
