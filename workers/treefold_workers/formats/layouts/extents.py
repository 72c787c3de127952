"""Downloading chunks, with one request for those that are neighbours in a file."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from treefold_engine.settings import MIB
from treefold_workers.formats.layouts.codecs import Codecs
from treefold_workers.formats.layouts.prefetch import prefetched
from treefold_workers.storage import File, MemoryFile
from treefold_workers.storage.files import Span

RUN_BYTES = 2 * MIB
"""One connection to a store carries about this much in the time that a request takes to start."""
_WIDEST_GAP = 64 * 1024
"""Headers and indexes lie between chunks."""
_MOST_IN_RUN = 1024


class Extent(NamedTuple):
    """Where a chunk's encoded bytes are."""

    file: File
    start: int
    length: int
    codecs: Codecs


class _ChunkRun:
    """Chunks in the order that they are wanted. Those that are not at hand lie in one range of one file."""

    def __init__(self) -> None:
        self._chunks: list[tuple[Extent | None, Span | None]] = []
        self._range: Span | None = None
        self._held = 0

    def add(self, extent: Extent | None) -> bool:
        """False if the chunk does not belong, which the first always does."""
        if len(self._chunks) == _MOST_IN_RUN or self._held >= RUN_BYTES:
            return False
        if extent is None or _is_at_hand(extent):
            span = None
        else:
            span = extent.file.span(extent.start, extent.length)
        if span is not None:
            widened = span if self._range is None else _both(self._range, span)
            if widened is None:
                return False
            self._range = widened
        self._chunks.append((extent, span))
        self._held += extent.length if extent else 0
        return True

    def download(self) -> list[Extent | None]:
        if self._range is None:
            return [extent for extent, _ in self._chunks]
        file, start, length, _ = self._range
        content = file.view(start, length)
        extents = []
        for extent, span in self._chunks:
            if extent is not None and span is not None:
                stored = content[span.start - start : span.stop - start]
                chunk = MemoryFile(extent.file.name, span.unpack(stored) if span.unpack else stored)
                extent = Extent(chunk, 0, chunk.size, extent.codecs)
            extents.append(extent)
        return extents


def downloaded(extents: Iterator[Extent | None], chunk_bytes: int) -> Generator[Extent | None, None, None]:
    """The same chunks, in memory."""
    for first in extents:
        if first is not None and not _is_at_hand(first):
            break
        yield first  # Finding a chunk that has an object to itself has fetched it.
    else:
        return
    runs = _runs(chain([first], extents))
    with closing(prefetched(_ChunkRun.download, runs, max(chunk_bytes, RUN_BYTES))) as batches:
        for batch in batches:
            yield from batch


def _is_at_hand(extent: Extent) -> bool:
    return isinstance(extent.file, MemoryFile)


def _runs(extents: Iterable[Extent | None]) -> Iterator[_ChunkRun]:
    run = _ChunkRun()
    for extent in extents:
        if not run.add(extent):
            yield run
            run = _ChunkRun()
            run.add(extent)
    yield run


def _both(first: Span, second: Span) -> Span | None:
    """The range that covers them, if they are neighbours."""
    start = min(first.start, second.start)
    stop = max(first.stop, second.stop)
    gap = stop - start - first.length - second.length
    if first.file != second.file or gap > _WIDEST_GAP or stop - start > 2 * RUN_BYTES:
        return None
    return Span(first.file, start, stop - start)
