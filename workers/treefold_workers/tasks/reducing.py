"""The tasks of a pass that reduces over axes or groups."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, shape_of
from treefold_engine.dtypes import Array
from treefold_engine.logical.reductions import Ranks, Reduce, Result
from treefold_engine.logical.regions import runs
from treefold_engine.logical.sparse import Sparse
from treefold_engine.planning import Report
from treefold_engine.planning.reducing import Doubtful, ReducePass
from treefold_engine.planning.stored import Runs
from treefold_engine.planning.tasks import Graph
from treefold_workers.compute.devices.view import View
from treefold_workers.compute.kernels import states
from treefold_workers.tasks import storing
from treefold_workers.tasks.blanks import without_blanks
from treefold_workers.tasks.evaluating import cut_at_changes, lookup_keys, walk
from treefold_workers.tasks.folding import (
    ExactFold,
    TileFold,
    doubtful_cells,
    exact_reducer,
    finished,
    flat_shape,
    settled,
)
from treefold_workers.tasks.pairing import SparseFold, gathered_pairs
from treefold_workers.tasks.sorting import Sorter
from treefold_workers.tasks.sorting_pairs import PairSorter
from treefold_workers.tasks.streaming import fold_streams
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Partial, Work

States: TypeAlias = Sequence[Sequence[Array]]
"""For each member of a pass, the fields of its state."""


def _part(work: Work) -> ReducePass:
    assert isinstance(work.part, ReducePass)
    return work.part


def _taker(work: Work, member: Reduce, spans: Runs) -> TileFold | Sorter | PairSorter:
    tile, sorts = work.task.tile, isinstance(member.method, Ranks)
    if isinstance(member, Sparse):
        return PairSorter(work, member, tile) if sorts else SparseFold(work, member, tile)
    return Sorter(work, member, tile, spans) if sorts else TileFold(work.device, member, member.reducer, tile)


def _read_leaf(work: Work, begun: States = ()) -> list[TileFold | Sorter | PairSorter]:
    part, tile = _part(work), work.task.tile
    spans = part.spans(tile, work.task.reads)
    takers = [_taker(work, each, spans) for each in part.members]
    for tile_fold, fields in zip(takers, begun, strict=False):
        assert isinstance(tile_fold, TileFold)
        tile_fold.go_on_from(fields)
    is_ordered = any(not isinstance(each.method, Ranks) and each.reducer.ordered for each in part.members)
    keys = [] if is_ordered else lookup_keys(part.reading)
    blocks = list(without_blanks(work, part.members, part.blocks(tile, spans)))
    folds = [each for each in takers if type(each) is TileFold]  # A sparse fold gathers its pairs in Python.
    if len(folds) == len(takers) and (part.is_order_free or not keys):
        del blocks[: fold_streams(work, folds, blocks)]
    for block, evaluator in walk(work, blocks) if blocks else ():
        for box in cut_at_changes(part.reading, keys, block) if keys else [block]:
            for member, taker in zip(part.members, takers, strict=True):
                taker.add(box, BlockTerms.of(evaluator, member, box))
    return takers


def _finish(work: Work, ends: Sequence[View | Sorter | PairSorter]) -> Report:
    part = _part(work)
    tile = work.task.tile
    further = Graph()
    for number, (member, end) in enumerate(zip(part.members, ends, strict=True)):
        if isinstance(end, Sorter | PairSorter):
            store_tile(work, member, end.finish())
            continue
        finishing = finished(work, work.device, member.reducer, end, flat_shape(member, tile))
        store_tile(work, member, finishing.blocks())
        cells = doubtful_cells(finishing)
        if cells is not None:
            part.add_exact_tasks(further, work.task.part, tile, _doubtful(part, number, tile, cells))
    storing.describe_if_first(work)
    return work.report(further.tasks)


def store_tile(work: Work, member: Reduce, blocks: dict[str, Block]) -> None:
    """Each block has the shape of the tile's states, after any axis of its own."""
    tile = work.task.tile
    for node in _results(work, member):
        values, decoding, _ = blocks[node.name]
        values = values.reshape((*values.shape[: node.axes.count(None)], *shape_of(tile)))
        storing.store(work, node, node.box_of(tile), Block(node.arranged(values), decoding))


def _results(work: Work, member: Reduce) -> list[Result]:
    return [node for node in work.part.made if isinstance(node, Result) and node.reduction is member]


def reduce_tile(work: Work) -> Report:
    return _finish(work, [each.state if isinstance(each, TileFold) else each for each in _read_leaf(work)])


def fold_leaf(work: Work, begun: States = ()) -> Partial:
    """Fold a leaf into new states, or in place into those that another leaf has `begun`."""
    folds = [each for each in _read_leaf(work, begun) if isinstance(each, TileFold)]
    return work.hand_on([tile_fold.fields() for tile_fold in folds])


def _merged(work: Work, branches: Sequence[States]) -> States:
    members, doubtful = _part(work).members, work.task.detail
    reducers = [exact_reducer(members[doubtful.member])] if doubtful else [each.reducer for each in members]
    by_member = zip(*branches, strict=True)
    return [states.merge(work.device, *each) for each in zip(reducers, by_member, strict=True)]


def merge(work: Work, *branches: States) -> Partial:
    return work.hand_on(_merged(work, branches))


def finish(work: Work, *branches: States) -> Report:
    return _finish(work, [work.device.upload(*fields) for fields in _merged(work, branches)])


def _doubtful(part: ReducePass, member: int, tile: Box, cells: Array) -> Doubtful:
    keys = len(part.members[member].keys)
    found = np.unravel_index(cells[0], shape_of(tile[:keys])) if keys else ()
    groups = tuple(span[at.min() : at.max() + 1] for span, at in zip(tile, found, strict=False))
    kept = tile[keys:]
    points = np.unique(cells[1:], axis=1) if kept else np.zeros((0, 1), int)
    points += np.array([span.start for span in kept], int)[:, None]
    cuts = part.reading.cuts([[span] for span in kept])
    blocks = [
        np.searchsorted([span.start for span in along], at, "right")
        for along, at in zip(cuts, points, strict=True)
    ]
    return Doubtful(member, groups, points[:, np.lexsort(blocks[::-1])] if kept else points)


def refold(work: Work) -> Partial:
    """Exact totals of the doubtful cells. Blocks that hold none of them are not read."""
    part, doubtful = _part(work), work.task.detail
    member, points = part.members[doubtful.member], doubtful.points
    exact = ExactFold(work.device, member, doubtful.groups, points.shape[1])
    found: dict[Box, list[range]] = {}

    def numbers_in(box: Box) -> list[range]:
        cells = tuple(range(1) if axis in member.axes else span for axis, span in enumerate(box))
        if cells not in found:
            starts = np.array([span.start for span in cells], int)[:, None]
            stops = np.array([span.stop for span in cells], int)[:, None]
            found[cells] = runs(np.flatnonzero(((points >= starts) & (points < stops)).all(axis=0)), 1)
        return found[cells]

    tile = work.task.tile
    blocks = part.blocks(tile, part.spans(tile, work.task.reads))
    for box, evaluator in walk(work, without_blanks(work, [member], filter(numbers_in, blocks))):
        corner = np.array([span.start for span in box], int)[:, None]
        terms = BlockTerms.of(evaluator, member, box)
        parts: Iterable[tuple[Box, BlockTerms]] = [(box, terms)]
        if isinstance(member, Sparse):
            parts = (each[:2] for each in gathered_pairs(work, tile, box, terms, is_flat=True, is_whole=True))
        for own, terms in parts:
            for numbers in numbers_in(box):
                exact.add(numbers, points[:, numbers.start : numbers.stop] - corner, own, terms)
    return work.hand_on([exact.fields()])


def settle(work: Work, *branches: States) -> Partial:
    doubtful = work.task.detail
    (state,) = _merged(work, branches)
    return work.hand_on((doubtful, settled(work, exact_reducer(_part(work).members[doubtful.member]), state)))


def patch(work: Work, *batches: tuple[Doubtful, dict[str, Array]]) -> Report:
    tile = work.task.tile
    for node in _results(work, _part(work).members[work.task.detail]):
        if node.name not in batches[0][1]:
            continue
        block = storing.load(work, node, node.box_of(tile))
        for doubtful, values in batches:
            *groups, numbers = np.ix_(*doubtful.groups, range(doubtful.points.shape[1]))
            cells = [*groups, *(along[numbers] for along in doubtful.points)]
            index = tuple(cells[axis] - tile[axis].start for axis in node.axes if axis is not None)
            settled_values = values[node.name].reshape((*shape_of(doubtful.groups), -1))
            block.values[np.newaxis][(numbers * 0, *index)] = settled_values
        storing.store(work, node, node.box_of(tile), block)
    return work.report()
