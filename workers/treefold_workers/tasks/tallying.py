"""The tasks that find the commonest values without sorting all elements, in rounds of ascending entries."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from treefold_engine.arrays.boxes import slabs
from treefold_engine.arrays.evaluation import picked
from treefold_engine.chunking import Box, shape_of
from treefold_engine.dtypes import I64, U64, Array
from treefold_engine.expr.functions import isnan
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import var
from treefold_engine.logical.nodes import aligned
from treefold_engine.logical.reductions import Ranks
from treefold_engine.ops.quantiles import from_key, key_dtype, to_key
from treefold_engine.planning import Report
from treefold_engine.planning.tallying import TallyPass
from treefold_engine.planning.tasks import Graph
from treefold_engine.reducers.reducer import VALID, operand
from treefold_workers.compute.devices.view import dense_strides
from treefold_workers.compute.kernels.ranking import Ranking
from treefold_workers.tasks import storing
from treefold_workers.tasks.evaluating import walk
from treefold_workers.tasks.folding import corner_in, flat_shape
from treefold_workers.tasks.reducing import store_tile
from treefold_workers.tasks.sorting import blocks_of, slots_of
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Partial, Work

CellKey: TypeAlias = tuple[int, int]
"""A cell and a key."""


class KeyCounts(NamedTuple):
    """How often each key occurs in each cell, in ascending order of both."""

    cells: Array
    keys: Array
    counts: Array
    ceiling: CellKey | None = None
    """The entries from this one on found no room."""


class Standing(NamedTuple):
    """Each cell's counts and its commonest key, after the rounds so far."""

    count: Array  # type: ignore[assignment]
    nans: Array
    best_key: Array
    best_count: Array


def _part(work: Work) -> TallyPass:
    assert isinstance(work.part, TallyPass)
    return work.part


def tally(work: Work) -> Partial:
    part, floor = _part(work), work.task.detail
    tallies = [_counted(np.zeros(0, I64), np.zeros(0, U64))]
    for box, evaluator in walk(work, part.reading.blocks(part.spans(work.task.tile, work.task.reads))):
        for cells, keys in _elements(work, box, BlockTerms.of(evaluator, part.members[0], box)):
            is_wanted = _lie_within(cells, keys, floor, tallies[0].ceiling)
            tallies.append(_counted(cells[is_wanted], keys[is_wanted]))
            # Adding only when the new entries outnumber the known keeps the sorting near-linear.
            if sum(len(each.keys) for each in tallies[1:]) >= len(tallies[0].keys):
                tallies = [_added(tallies, part.entries)]
    return work.hand_on(_added(tallies, part.entries))


def pool(work: Work, *branches: KeyCounts) -> Partial:
    return work.hand_on(_added(branches, _part(work).entries))


def elect(work: Work, *branches: KeyCounts) -> Report:
    part, tile = _part(work), work.task.tile
    (member,) = part.members
    shape = flat_shape(member, tile)
    found = _added(branches, part.entries)
    nothing = Standing(*(np.zeros(math.prod(shape), dtype) for dtype in (I64, I64, U64, I64)))
    standing = _advanced(work, work.task.detail or nothing, found)
    if found.ceiling is not None:
        further = Graph()
        part.add_round(further, work.task.part, tile, found.ceiling, standing)
        return work.report(further.tasks)
    assert isinstance(member.method, Ranks)
    dtype = member.elements.operands[0].dtype
    ranking = Ranking(member.method, dtype, standing.count, standing.nans)
    ranking.take_commonest(_values(work, standing.best_key))
    store_tile(work, member, blocks_of(work, ranking, shape))
    storing.describe_if_first(work)
    return work.report()


def _elements(work: Work, box: Box, terms: BlockTerms) -> Iterator[tuple[Array, Array]]:
    """The cells and keys of those that are not left out, a few at a time."""
    (member,) = _part(work).members
    tile = work.task.tile
    shape = shape_of(box)
    x = operand(0, member.elements.operands[0].dtype)
    groups = tile[: len(member.keys)]
    key = to_key(x + 0 if x.dtype.kind not in "biu" else x)  # Both zeros are one value.
    keys, valid = terms.feed(work.cpu, groups).emit(work.cpu, (key, VALID), shape)
    slot_stride, *strides = dense_strides(flat_shape(member, tile))
    slots = np.broadcast_to(slots_of(terms.labels, groups), shape)
    dims, corner = member.elements.dims, corner_in(member, tile, box)
    for slab in slabs(shape, _part(work).entries):
        cells = picked(slots, slab).astype(I64) * slot_stride
        is_taken = picked(valid, slab) & (cells >= 0)
        for axis in set(range(len(box))) - set(member.axes):
            positions = np.arange(slab[axis].start, slab[axis].stop) + corner[axis]
            cells += aligned(positions * strides[axis], (dims[axis],), dims)
        yield cells[is_taken], picked(keys, slab)[is_taken]


def _lie_within(cells: Array, keys: Array, floor: CellKey | None, ceiling: CellKey | None) -> Array | slice:
    def lie_before(entry: CellKey) -> Array:
        return np.asarray((cells < entry[0]) | ((cells == entry[0]) & (keys < entry[1])))

    if floor is None:
        return slice(None) if ceiling is None else lie_before(ceiling)
    return ~lie_before(floor) & (True if ceiling is None else lie_before(ceiling))


def _counted(cells: Array, keys: Array) -> KeyCounts:
    if keys.itemsize == 8 or not keys.size:
        return _grouped(cells, keys.astype(U64), np.ones(len(keys), I64))
    # One word sorts many times as fast as two.
    words, counts = np.unique(cells.view(U64) << 32 | keys, return_counts=True)
    return KeyCounts((words >> 32).view(I64), words & 0xFFFFFFFF, counts)


def _grouped(cells: Array, keys: Array, counts: Array) -> KeyCounts:
    order = np.lexsort((keys, cells))
    cells, keys = cells[order], keys[order]
    starts = np.flatnonzero(_changes(cells) | _changes(keys))
    return KeyCounts(cells[starts], keys[starts], np.add.reduceat(counts[order], starts))


def _changes(values: Array) -> Array:
    return np.concatenate([np.ones(min(1, len(values)), bool), values[1:] != values[:-1]])


def _added(tallies: Sequence[KeyCounts], most: int) -> KeyCounts:
    """The first entries that all of them have counted in full."""
    ceiling = min((each.ceiling for each in tallies if each.ceiling), default=None)
    whole = _grouped(*map(np.concatenate, zip(*(each[:3] for each in tallies), strict=True)))
    is_complete = _lie_within(whole.cells, whole.keys, None, ceiling)
    cells, keys, counts = (each[is_complete] for each in whole[:3])
    if len(keys) > most:
        ceiling = int(cells[most]), int(keys[most])
    return KeyCounts(cells[:most].copy(), keys[:most].copy(), counts[:most].copy(), ceiling)


def _advanced(work: Work, standing: Standing, found: KeyCounts) -> Standing:
    """An earlier key is less, so it wins a tie."""
    count, nans, best_key, best_count = (each.copy() for each in standing)
    values = _values(work, found.keys)
    (is_nan,) = evaluate([isnan(var("x", values.dtype))], {"x": values})
    np.add.at(count, found.cells, found.counts)
    np.add.at(nans, found.cells, found.counts * is_nan)
    order = np.lexsort((-found.counts, found.cells))
    leaders = order[_changes(found.cells)]
    leaders = leaders[found.counts[leaders] > best_count[found.cells[leaders]]]
    best_key[found.cells[leaders]] = found.keys[leaders]
    best_count[found.cells[leaders]] = found.counts[leaders]
    return Standing(count, nans, best_key, best_count)


def _values(work: Work, keys: Array) -> Array:
    dtype = _part(work).members[0].elements.operands[0].dtype
    (values,) = evaluate(
        [from_key(var("key", key_dtype(dtype)), dtype)], {"key": keys.astype(key_dtype(dtype))}
    )
    return values.astype(dtype, copy=False)
