"""The tasks that find quantiles without sorting: rounds that count keys by a digit, and narrow the search."""

from typing import Any, TypeAlias

import numpy as np

from treefold_engine.chunking import shape_of
from treefold_engine.dtypes import U64, Array, DType
from treefold_engine.logical.reductions import Ranks
from treefold_engine.planning import Report
from treefold_engine.planning.counting import CountPass
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.kernels import order
from treefold_workers.compute.kernels.ranking import Ranking, picks_of
from treefold_workers.compute.kernels.states import dtypes_of
from treefold_workers.tasks import storing
from treefold_workers.tasks.evaluating import walk
from treefold_workers.tasks.folding import TileFold, corner_in, flat_shape
from treefold_workers.tasks.reducing import store_tile
from treefold_workers.tasks.sorting import blocks_of
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.work import Partial, Work

DigitCounts: TypeAlias = dict[Any, Array]
"""Histograms by the number of their rank, and the census under "count" and "nans"."""


def _part(work: Work) -> CountPass:
    assert isinstance(work.part, CountPass)
    return work.part


def _method(work: Work) -> Ranks:
    method = _part(work).members[0].method
    assert isinstance(method, Ranks)
    return method


def _dtype(work: Work) -> DType:
    return _part(work).members[0].elements.operands[0].dtype


def count(work: Work, search: order.Search | None = None) -> Partial:
    """A histogram of the next digit for each distinct prefix. The first round takes the census too."""
    work.bytes_read = 0  # The search goes on to the next round by itself, with what it has read.
    device = work.device
    dtype = _dtype(work)
    part = _part(work)
    tile = work.task.tile
    (member,) = part.members
    cells = flat_shape(member, tile)
    undecided = search.undecided if search else 8 * dtype.itemsize
    bits = min(part.digit_bits, undecided)
    state, step, slot = order.digit_counter(
        dtype, bits, len(member.keys), member.elements.weights is not None
    )
    shape, histograms = (*cells, 2**bits), {}
    for number in set(search.distinct()) if search else [0]:
        # Groups and digits lie last, so that together they are one range of slots.
        histograms[number] = device.allocate(dtypes_of(state), shape, [*range(1, len(cells)), 0, len(cells)])
        counts, prefixes = device.download(histograms[number], shape)
        counts[...], prefixes[...] = 0, search.prefixes[number][..., None] if search else 0
    census = None if search else TileFold(device, member, order.census(dtype), tile)
    for box, evaluator in walk(work, part.reading.blocks(part.spans(tile, work.task.reads))):
        feed = BlockTerms.of(evaluator, member, box).feed(device, tile[: len(member.keys)])
        if census:
            census.add_feed(box, feed)
        feed = feed.given(order.UNDECIDED, U64.type(undecided - bits))
        loop = Loop(feed.inputs, feed.scalars, state, feed.express(step), slot=feed.express([slot])[0])
        for histogram in histograms.values():
            views = [*feed.views, histogram.strided(histogram.strides[1:-1]).at(corner_in(member, tile, box))]
            device.launch(loop, shape_of(box), views, member.axes, feed.scalar_bits, (cells[0] << bits, 1))
    found: DigitCounts = {
        number: device.download(view, shape)[0].copy() for number, view in histograms.items()
    }
    if census:
        found["count"], found["nans"] = device.download(census.state, cells)
    return work.hand_on(found)


def _total(branches: tuple[DigitCounts, ...]) -> DigitCounts:
    return {key: sum((branch[key] for branch in branches[1:]), first) for key, first in branches[0].items()}


def add(work: Work, *branches: DigitCounts) -> Partial:
    return work.hand_on(_total(branches))


def _narrowed(work: Work, inputs: tuple[Any, ...]) -> order.Search:
    if isinstance(inputs[-1], order.Search):
        search, counts = inputs[-1], _total(inputs[:-1])
    else:
        counts = _total(inputs)
        search = _first_search(work, counts)
    return search.narrowed(counts, min(_part(work).digit_bits, search.undecided))


def _first_search(work: Work, counts: DigitCounts) -> order.Search:
    picks = picks_of(_method(work))
    bits = 8 * _dtype(work).itemsize
    ranks, _ = order.neighbours(counts["count"], picks)
    search = order.Search(counts["count"], counts["nans"], np.zeros(ranks.shape, U64), ranks, bits)
    if _part(work).members[0].elements.weights is None:
        return search
    order.refuse_negative(counts[0])
    weight = counts[0].sum(axis=-1)
    valid = np.where((weight > 0) & np.isfinite(weight), search.valid, 0)
    return search._replace(
        valid=valid, ranks=np.zeros(ranks.shape), weight=weight, qs=[p.q for p in picks] * 2
    )


def narrow(work: Work, *inputs: Any) -> Partial:
    return work.hand_on(_narrowed(work, inputs))


def pick(work: Work, *inputs: Any) -> Report:
    search = _narrowed(work, inputs)
    ranking = Ranking(_method(work), _dtype(work), search.valid.ravel(), search.nans.ravel())
    ranking.found[...] = search.prefixes.reshape(ranking.found.shape)
    store_tile(work, _part(work).members[0], blocks_of(work, ranking, search.valid.shape))
    storing.describe_if_first(work)
    return work.report()
