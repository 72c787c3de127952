"""Folding many of a leaf's blocks in one native call, each as it is read, while it is in the cache.

The launches are those that `walk` would make for each block, so the bits are too. They are recorded once on a
tape, with an offset for each block.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from treefold_engine.arrays.evaluation import Evaluator
from treefold_engine.chunking import Box, shape_of
from treefold_engine.dtypes import Array
from treefold_engine.logical.nodes import Along, Node, Table, Take
from treefold_engine.logical.reductions import Result
from treefold_engine.logical.regions import project, taken_from
from treefold_engine.planning.blocks import below
from treefold_engine.planning.reading import Reading
from treefold_engine.settings import MIB
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.tape import Tape
from treefold_workers.compute.devices.view import View, address_of, dense_strides
from treefold_workers.compute.kernels.feed import RawTerm
from treefold_workers.formats.layouts.places import InFiles
from treefold_workers.formats.native.reading import BlockReads, is_available
from treefold_workers.sources.in_files import source_in_files
from treefold_workers.storage import RealPaths
from treefold_workers.tasks.evaluating import walk
from treefold_workers.tasks.folding import TileFold
from treefold_workers.tasks.storing import source_of
from treefold_workers.tasks.work import Work

LEAST_ELEMENTS = 2**18
"""A smaller leaf does not repay loading the native reader."""
_BYTES_BETWEEN_CHECKS = 64 * MIB
"""So much is folded before a task looks whether it has been cancelled."""
_MOST_TURNS = 1024


class _Stream(NamedTuple):
    """An array that is read block by block, straight from a stored one."""

    base: Node
    sides: list[tuple[int, int] | range]
    """For each stored axis, the frame's axis and the shift from it, or the one position taken."""

    def stored_box(self, box: Box) -> Box:
        return tuple(
            side if isinstance(side, range) else _shifted(box[side[0]], side[1]) for side in self.sides
        )

    def strides(self, stored: Sequence[int], rank: int) -> list[int]:
        along = {side[0]: n for side, n in zip(self.sides, stored, strict=True) if isinstance(side, tuple)}
        return [along.get(axis, 0) for axis in range(rank)]


def _shifted(span: range, shift: int) -> range:
    return range(span.start + shift, span.stop + shift)


def fold_streams(work: Work, folds: Sequence[TileFold], boxes: Sequence[Box]) -> int:
    """Gives how many of the first boxes it has folded. The others are for `walk`."""
    reading, device = work.part.reading, work.device
    if not isinstance(device, Cpu) or sum(math.prod(map(len, box)) for box in boxes) < LEAST_ELEMENTS:
        return 0
    if any(fold.may_go_row_by_row for fold in folds):  # The tape would hold a launch for each.
        return 0
    hull = tuple(
        range(min(span.start for span in along), max(span.stop for span in along))
        for along in zip(*boxes, strict=True)
    )
    streams, others = _sorted_roots(reading, hull, work.part.is_order_free)
    if not streams or not is_available():
        return 0
    done = 0
    with closing(_runs(work, streams, boxes)) as runs:
        run = next(runs, None)
        for _, evaluator in walk(work, [hull], others) if run else ():
            while run:
                played = _play(work, device, folds, run, streams, evaluator, hull)
                done += played
                run = next(runs, None) if played == len(run) else None
    return done


def _sorted_roots(reading: Reading, hull: Box, is_order_free: bool) -> tuple[dict[Node, _Stream], Reading]:
    """The streams, and the reading of the other roots, which are small enough to work out for the whole leaf.

    There are no streams if some root is neither.
    """
    streams, others = {}, []
    for root in reading.roots:
        if stream := _stream(reading, root, hull):
            streams[root] = stream
        else:
            others.append(root)
    nodes = below(others, reading.stored)
    bases = {stream.base for stream in streams.values()}
    is_fit = len(bases) == len(streams) and bases.isdisjoint((*nodes, *reading.held))
    for node in nodes:
        lengths = shape_of(project(reading.dims, hull, node))
        is_fit &= math.prod(lengths) <= math.prod(reading.block)
        is_fit &= node in reading.stored or not isinstance(node, Result)
        # Strides decide the order of folding, and a block's part of a map has other ones than a copy.
        is_fit &= is_order_free or sum(length > 1 for length in lengths) < 2
    stored = {node: reading.stored[node] for node in nodes if node in reading.stored}
    return streams if is_fit else {}, replace(reading, roots=tuple(others), stored=stored, held=frozenset())


def _stream(reading: Reading, root: Node, hull: Box) -> _Stream | None:
    dims = reading.dims
    if shape_of(hull) != tuple(
        len(span) if dim in root.dims else 1 for dim, span in zip(dims, hull, strict=True)
    ):
        return None
    if root in reading.stored:
        return _Stream(root, [(dims.index(dim), 0) for dim in root.dims])
    if not isinstance(root, Take) or root.base not in reading.stored:
        return None
    sides: list[tuple[int, int] | range] = []
    for index, positions in zip(root.index, taken_from(root, project(dims, hull, root)), strict=True):
        if isinstance(index, Along) and index.positions.step == 1 and not index.has_gaps:
            sides.append((dims.index(index.dim), index.positions.start))
        elif isinstance(index, Table) and not index.dims and isinstance(positions, range) and positions:
            sides.append(positions)
        else:
            return None
    axes = [side[0] for side in sides if isinstance(side, tuple)]
    return _Stream(root.base, sides) if len(set(axes)) == len(axes) else None


class _Turn(NamedTuple):
    box: Box
    blocks: tuple[InFiles, ...]
    """One for each stream."""


def _runs(
    work: Work, streams: dict[Node, _Stream], boxes: Sequence[Box]
) -> Generator[list[_Turn], None, None]:
    """Neighbouring blocks that are laid out alike, and so share their launches."""

    def layout(turn: _Turn) -> object:
        blocks = [(each.form, each.strides) for each in turn.blocks]
        return shape_of(turn.box), blocks

    for _, alike in groupby(_turns(work, streams, boxes), layout):
        while run := list(islice(alike, _MOST_TURNS)):
            yield run


def _turns(work: Work, streams: dict[Node, _Stream], boxes: Sequence[Box]) -> Iterator[_Turn]:
    paths, stored, is_order_free = RealPaths(), work.part.reading.stored, work.part.is_order_free
    found = (
        source_in_files(source_of(work, stored[stream.base]), map(stream.stored_box, boxes), paths)
        for stream in streams.values()
    )
    turns = map(_Turn, boxes, zip(*found, strict=False))
    following = next(turns, None)
    while turn := following:
        following = next(turns, None)
        neighbours = zip(turn.blocks, following.blocks if following else (), strict=False)
        if any(ours.places[0][:2] == theirs.places[0][:2] for ours, theirs in neighbours):
            return  # The blocks lie in one chunk, which `walk` decodes once for them all.
        for stream, block in () if is_order_free else zip(streams.values(), turn.blocks, strict=True):
            if block.is_assembled and block.strides != dense_strides(shape_of(stream.stored_box(turn.box))):
                return
        yield turn


def _play(
    work: Work,
    device: Cpu,
    folds: Sequence[TileFold],
    run: list[_Turn],
    streams: dict[Node, _Stream],
    evaluator: Evaluator,
    hull: Box,
) -> int:
    """Gives how many turns were played."""
    tape, shape, dims = Tape(len(run)), shape_of(run[0].box), work.part.reading.dims
    corner: list[Array] = list(np.array([[span.start for span in turn.box] for turn in run]).T)
    terms, reads = dict[Node, RawTerm](), []
    for (root, stream), blocks in zip(
        streams.items(), zip(*(t.blocks for t in run), strict=True), strict=True
    ):
        reads.append(read := BlockReads(tape, blocks))
        _, _, dtype, strides, _, _, decoding = blocks[0]
        assert decoding is not None
        whole = View(
            read.buffer, (address_of(read.buffer),), (dtype,), (1,), 0, range(read.size // dtype.itemsize)
        )
        view = whole.at([np.array([block.offset for block in blocks])])
        terms[root] = RawTerm(view.strided(stream.strides(strides, len(dims))), decoding)

    def term(node: Node) -> RawTerm:
        if node not in terms:
            values, decoding, _ = evaluator.aligned(node, dims, hull)
            view = device.upload(values).at(at - span.start for at, span in zip(corner, hull, strict=True))
            strides = (stride * (length > 1) for stride, length in zip(view.strides, shape, strict=True))
            terms[node] = RawTerm(view.strided(strides), decoding)
        return terms[node]

    for fold in folds:
        fold.record(tape, corner, shape, term)
    played, step = 0, max(1, _BYTES_BETWEEN_CHECKS // sum(read.size for read in reads))
    for first in range(0, len(run), step):
        work.check_cancelled()
        turns = range(first, min(first + step, len(run)))
        if (played := tape.play(turns)) < turns.stop:
            break
    work.bytes_read += sum(read.finish(played) for read in reads)
    work.bytes_held = max(work.bytes_held, sum(read.peak_bytes for read in reads))
    return played
