"""Walking a task's blocks: reading what each needs, and computing maps and nested reductions with kernels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from weakref import WeakKeyDictionary

import numpy as np

from treefold_engine.arrays.evaluation import Evaluator, overflow
from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, shape_of
from treefold_engine.decoding import with_gaps
from treefold_engine.dtypes import BOOL, has_nan
from treefold_engine.expr.functions import FALSE, not_a_value, where
from treefold_engine.inputs import Decoding
from treefold_engine.logical.elements import Formula, numbered
from treefold_engine.logical.maps import Scalar, scalar
from treefold_engine.logical.nodes import Map, Node, Table, Take
from treefold_engine.logical.reductions import Ranks, Reduce, Reduction, Result, Scan, Window
from treefold_engine.planning.blocks import below
from treefold_engine.planning.reading import Reading
from treefold_engine.reducers.reducer import VALID, operand
from treefold_workers.compute.kernels.feed import RawTerm, elements
from treefold_workers.tasks.folding import fold_at_once
from treefold_workers.tasks.pieces import Pieces
from treefold_workers.tasks.scanning import Scanner
from treefold_workers.tasks.sorting import sort_at_once
from treefold_workers.tasks.sorting_windows import sort_windows
from treefold_workers.tasks.storing import source_of
from treefold_workers.tasks.terms import BlockTerms
from treefold_workers.tasks.windowing import fold_windows
from treefold_workers.tasks.work import Work

_LEAST_BETWEEN_CUTS = 2**17
"""Elements. For fewer, gathering a lookup's values costs less than another launch."""


def walk(work: Work, boxes: Iterable[Box], reading: Reading | None = None) -> Iterator[tuple[Box, Evaluator]]:
    """Each box with its values, which last until the next is asked for."""
    reading, boxes = reading or work.part.reading, list(boxes)
    needs = list(map(reading.needs, boxes))
    scanner = Scanner(work)
    with ExitStack() as stack:
        readers = {}
        for node, stored in reading.stored.items():
            own = [each.get(node, []) for each in needs]
            pieces = Pieces(source_of(work, stored), own, node in reading.held, work.note_absent)
            readers[node] = stack.enter_context(closing(pieces))
        for box in boxes:
            work.check_cancelled()
            for reader in readers.values():
                reader.advance()
            yield box, _Kernels(work, readers, scanner)
        for reader in readers.values():
            reader.finish()
            work.bytes_read += reader.bytes_read
        work.bytes_held = max(work.bytes_held, sum(reader.peak_bytes for reader in readers.values()))


def lookup_keys(reading: Reading) -> list[Table]:
    """The keys of the pass's lookups that lie along one of its dimensions."""
    takes = (node for node in below(reading.roots, reading.stored) if isinstance(node, Take))
    keys = (key for take in takes for key in take.keys if isinstance(key, Table))
    frame = set(zip(reading.dims, reading.shape, strict=True))
    return [key for key in keys if len(key.dims) == 1 and key.sizes.items() <= frame]


def cut_at_changes(reading: Reading, keys: Sequence[Table], box: Box) -> list[Box]:
    """Within a part a key is constant, so its table is broadcast and not gathered."""
    borders: dict[int, set[int]] = {}
    for key in keys:
        axis = reading.dims.index(key.dims[0])
        span = box[axis]
        changes = np.flatnonzero(np.diff(key.values[span.start : span.stop])) + span.start + 1
        borders.setdefault(axis, {span.start, span.stop}).update(changes.tolist())
    parts = math.prod(len(each) - 1 for each in borders.values())
    if parts * _LEAST_BETWEEN_CUTS > math.prod(shape_of(box)):
        return [box]
    ends = (sorted(borders.get(axis, (span.start, span.stop))) for axis, span in enumerate(box))
    return list(itertools.product(*(itertools.starmap(range, itertools.pairwise(each)) for each in ends)))


class _Kernels(Evaluator):
    def __init__(self, work: Work, readers: dict[Node, Pieces], scanner: Scanner) -> None:
        super().__init__(readers, lambda node, need: readers[node].read(need))
        self._work, self._scanner = work, scanner
        self._results: dict[tuple[Reduction, Box], dict[str, Block]] = {}

    def _mapped(self, node: Map, box: Box) -> Block:
        if not node.terms:
            return super()._mapped(node, box)
        device, terms = self._work.device, _largest_first(node)
        blocks = [self.aligned(term, node.dims, box) for term in terms]
        raw = [RawTerm(device.upload(values), decoding) for values, decoding, _ in blocks]
        feed = elements(_formula(node), raw)
        value = operand(0, node.dtype)
        overflows = operand(1, BOOL) & VALID
        if (has_nan(node.dtype) or node.missing is FALSE) and node.overflow is FALSE:
            filled = where(VALID, value, not_a_value(node.dtype)) if has_nan(node.dtype) else value
            (values,) = feed.emit(device, (filled,), shape_of(box))
            return Block(values, Decoding(node.dtype))
        values, gaps, overflowed = feed.emit(device, (value, ~VALID, overflows), shape_of(box))
        if overflowed.any():
            raise overflow()
        return Block(*with_gaps(values, gaps))

    def _reduced(self, node: Node, box: Box) -> Block:
        assert isinstance(node, Result)
        reduction, cells = node.reduction, node.cells_of(box)
        if (reduction, cells) not in self._results:
            terms = BlockTerms.of(self, reduction, reduction.reads(cells))
            self._results[reduction, cells] = self._of_terms(reduction, cells, terms)
        values, decoding, _ = self._results[reduction, cells][node.name]
        own = box[0] if None in node.axes else None
        values = node.arranged(values)
        return Block(values if own is None else values[own.start : own.stop], decoding)

    def _of_terms(self, reduction: Reduction, cells: Box, terms: BlockTerms) -> dict[str, Block]:
        sorts = isinstance(reduction.method, Ranks)
        if isinstance(reduction, Scan):
            return self._scanner.scan(reduction, cells, terms)
        if isinstance(reduction, Window):
            return (sort_windows if sorts else fold_windows)(self._work, reduction, cells, terms)
        assert isinstance(reduction, Reduce)
        return (sort_at_once if sorts else fold_at_once)(self._work, reduction, cells, terms)


def _largest_first(node: Map) -> tuple[Node, ...]:
    return tuple(sorted(node.terms, key=lambda term: -term.size))


def _formula(node: Map) -> Formula:
    """Two operands: the map's value, and whether that overflowed."""
    if node not in _formulas:
        value, missing, overflows = numbered(scalar(node), _largest_first(node))
        _formulas[node] = Formula((Scalar(value, missing), Scalar(overflows, FALSE)), None, None, skipna=True)
    return _formulas[node]


_formulas: WeakKeyDictionary[Map, Formula] = WeakKeyDictionary()
