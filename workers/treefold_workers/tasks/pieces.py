"""Reading what each of a task's blocks needs of one array, decoding no chunk again while it is held."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from treefold_engine.arrays.boxes import overlap
from treefold_engine.arrays.evaluation import as_array, picked
from treefold_engine.arrays.source import Block, Source
from treefold_engine.chunking import AxisChunks, Box, part_of, shape_of, slices_within
from treefold_engine.logical.regions import Ascending, Need, runs
from treefold_engine.planning.stored import Runs, bytes_decoded, hull_of, runs_of
from treefold_workers.tasks.assembly import Assembly


class Pieces:
    """One array's reader. It loads pieces: chunks if the array is held, and else just what a block needs."""

    def __init__(
        self, source: Source, needs: Sequence[list[Need]], hold: bool, note: Callable[[Sequence[str]], None]
    ) -> None:
        self._info, self._note = source.info, note
        self._hull = hull_of(runs_of([need for each in needs for need in each], self._info)) if hold else None
        wanted = [dict.fromkeys(piece for need in each for piece in self._pieces(need)) for each in needs]
        schedule = _schedule(wanted, hold)
        self._wanted = iter(wanted)
        self._schedule = iter(schedule)
        parts = (part for loads, _ in schedule for piece in loads for part in self._parts(piece))
        self._stream = source.blocks(parts)
        self._loaded: dict[Box, Block] = {}
        self._current: list[Box] = []
        self._spent: list[Box] = []
        self._last_chunk: tuple[int, ...] | None = None
        self._held_bytes = 0
        self.bytes_read = 0
        self.peak_bytes = 0

    def advance(self) -> None:
        """Go on to the next block."""
        for piece in self._spent:
            self._held_bytes -= self._loaded.pop(piece).values.nbytes
        loads, self._spent = next(self._schedule)
        self._current = list(next(self._wanted))
        for piece in loads:
            # The source may use a block's memory again for the next.
            is_passing = piece is loads[-1] and piece in self._spent
            self._loaded[piece] = self._load(piece, copy=not is_passing)
            self._held_bytes += self._loaded[piece].values.nbytes
        self.peak_bytes = max(self.peak_bytes, self._held_bytes + self._info.chunk_bytes)

    def read(self, need: Need) -> Block:
        """Any part of what the present block needs."""
        if all(isinstance(at, range) for at in need) and need in self._loaded:
            return self._loaded[need]  # type: ignore[index]
        spans = [runs(at, chunks.width) for at, chunks in zip(need, self._info.chunks, strict=True)]
        values, decoding, _ = self._joined(spans)
        return Block(picked(values, tuple(map(_within, need, spans))), decoding)

    def finish(self) -> None:
        next(self._stream, None)  # At its end, a reader checks that its file has not changed.

    def close(self) -> None:
        self._stream.close()

    def _pieces(self, need: Need) -> itertools.product[Box]:
        spans = [runs(at, chunks.width) for at, chunks in zip(need, self._info.chunks, strict=True)]
        if self._hull is None:
            return itertools.product(*spans)
        return itertools.product(*map(_chunks_met, spans, self._info.chunks, self._hull))

    def _parts(self, piece: Box) -> list[Box]:
        """A source reads from one file at a time."""
        sides = (chunks.by_file(span) for chunks, span in zip(self._info.chunks, piece, strict=True))
        return list(itertools.product(*sides))

    def _load(self, piece: Box, copy: bool) -> Block:
        parts = self._parts(piece)
        if len(parts) == 1 and not copy:
            return self._next(piece)
        whole = Assembly(shape_of(piece))
        for part in parts:
            whole.put(slices_within(part, piece), self._next(part))
        return whole.block()

    def _next(self, part: Box) -> Block:
        block = next(self._stream)
        self._note(block.absent)
        info = self._info
        size = bytes_decoded([[span] for span in part], info)
        first = tuple(chunks.chunk_at(span.start) for chunks, span in zip(info.chunks, part, strict=True))
        is_still_decoded = size == info.chunk_bytes and first == self._last_chunk
        self._last_chunk = first if size == info.chunk_bytes else None
        self.bytes_read += 0 if is_still_decoded else size
        return block

    def _joined(self, spans: Runs) -> Block:
        """The spans side by side."""
        starts = [list(itertools.accumulate(map(len, along), initial=0)) for along in spans]
        whole = Assembly(tuple(each[-1] for each in starts))
        for numbers in itertools.product(*(range(len(along)) for along in spans)):
            box = tuple(along[number] for along, number in zip(spans, numbers, strict=True))
            for piece in [box] if box in self._loaded else self._current:
                shared = overlap(piece, box)
                if not all(shared):
                    continue
                values, decoding, _ = self._loaded[piece]
                part = Block(part_of(values, slices_within(shared, piece)), decoding)
                if shared == box and all(len(along) == 1 for along in spans):
                    return part
                moved = zip(slices_within(shared, box), starts, numbers, strict=True)
                whole.put(tuple(slice(at.start + s[n], at.stop + s[n]) for at, s, n in moved), part)
        return whole.block()


def _schedule(wanted: Sequence[Collection[Box]], hold: bool) -> list[tuple[list[Box], list[Box]]]:
    """For each block, the pieces to load before it and those to drop after it."""
    last_use = {piece: number for number, pieces in enumerate(wanted) for piece in pieces}
    resident: set[Box] = set()
    schedule = []
    for number, (pieces, following) in enumerate(itertools.pairwise([*wanted, ()])):
        loads = [piece for piece in pieces if piece not in resident]
        if hold:
            spent = [piece for piece in pieces if last_use[piece] == number]
        else:
            spent = [piece for piece in pieces if piece not in following]
        schedule.append((loads, spent))
        resident.update(pieces)
        resident.difference_update(spent)
    return schedule


def _chunks_met(spans: list[range], chunks: AxisChunks, hull: range) -> Iterator[range]:
    """Each chunk that a span meets, cut to the hull."""
    for span in spans:
        for number in range(chunks.chunk_at(span.start), chunks.chunk_at(span[-1]) + 1):
            yield range(max(chunks.border(number), hull.start), min(chunks.border(number + 1), hull.stop))


def _within(positions: Ascending, spans: list[range]) -> Ascending:
    """Where the positions lie once the spans are side by side."""
    if len(spans) == 1 and isinstance(positions, range):
        return range(0, len(spans[0]), positions.step)
    at = as_array(positions)
    firsts = np.array([span.start for span in spans])
    numbers = np.searchsorted(firsts, at, "right") - 1
    return np.asarray(at - firsts[numbers] + np.cumsum([0, *map(len, spans)])[numbers])
