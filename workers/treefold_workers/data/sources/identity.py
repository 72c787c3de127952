"""The identity of the data in a box of a source, from its metadata alone.

A kind of source or layout that is not known here has none, so no state that was made from it is used again.
"""

from collections.abc import Mapping
from functools import cache
from itertools import product
from typing import Any

from treefold_engine.chunking import Box, ceil_div
from treefold_workers.data.marks import Mark, blind, mark_of
from treefold_workers.data.sources.formats.zarr.chunks import ZarrChunks
from treefold_workers.data.sources.gathered import Gathered
from treefold_workers.data.sources.joined import Joined
from treefold_workers.data.sources.layouts.chunked import Chunked
from treefold_workers.data.sources.layouts.layout import InMemory, Layout, part_of, slices_of
from treefold_workers.data.sources.protocol import Source
from treefold_workers.data.sources.stored import ArraySource
from treefold_workers.data.sources.views import Arranged, Selected
from treefold_workers.data.storage.archives import Member

_UNKNOWN = blind("nothing tells whether this kind of source has changed")
_UNPROVEN = Mark(b"", "a Zarr store's chunks may have been rewritten. If it only grows, set 'append_only'")
_CHANGED = Mark(b"", has_changed=True)


class Identities:
    def __init__(self, earlier: Mapping[str, str] | None = None) -> None:
        """`earlier` has the snapshots of the job that is being refreshed."""
        self._earlier = earlier
        self._of_whole = cache(self._of_whole_array)
        self._changes = cache(self._changed_chunks)

    def of(self, source: Source, box: Box) -> Mark:
        """The box is not empty, and its ranges rise."""
        if isinstance(source, ArraySource):
            return mark_of(self._of_whole(source), self._of_part(source, box))
        if isinstance(source, Joined):
            return mark_of(source.axis, source.info.dtype, [*self._of_files(source, box)])
        if isinstance(source, Selected):
            theirs, pick = source.in_source(box)
            return mark_of(self.of(source.source, theirs), pick)
        if isinstance(source, Arranged):
            own = tuple(box[source.axes.index(axis)] for axis in range(len(source.source.info.shape)))
            return mark_of(self.of(source.source, own), source.axes)
        if isinstance(source, Gathered):
            axis, wanted = source.axis, source.positions[slices_of(box)[source.axis]]
            cover = (*box[:axis], range(int(wanted.min()), int(wanted.max()) + 1), *box[axis + 1 :])
            return mark_of(self.of(source.source, cover), axis, wanted)
        inner, change = getattr(source, "wraps", (None, None))
        return _UNKNOWN if inner is None else mark_of(self.of(inner, box), change)

    def _of_files(self, source: Joined, box: Box) -> list[Mark]:
        axis, span = source.axis, box[source.axis]
        marks = []
        for stretch in source.info.chunks[axis].by_file(range(span[0], span[-1] + 1)):
            first, last = (ceil_div(end - span.start, span.step) for end in (stretch.start, stretch.stop))
            if inside := span[first:last]:
                marks.append(self.of(*source.in_part((*box[:axis], inside, *box[axis + 1 :]))))
        return marks

    def _of_whole_array(self, source: ArraySource) -> Mark:
        return mark_of(_of_layout(source.layout), source.decoding, source.seen_as)

    def _of_part(self, source: ArraySource, box: Box) -> Any:
        layout = source.layout
        if isinstance(layout, InMemory):
            return part_of(layout.values, slices_of(box)), layout.absent
        ends = [(span[0], span[-1], len(span)) for span in box]
        if self._earlier is None or not (
            isinstance(layout, Chunked) and isinstance(layout.store, ZarrChunks)
        ):
            return ends, Mark(b"")
        changed, sharding = self._changes(source), layout.store.sharding
        counts = sharding.chunks if sharding else (1,) * len(box)
        widths = map(int.__mul__, layout.chunk_shape, counts)
        touched = (range(span[0] // n, span[-1] // n + 1) for span, n in zip(box, widths, strict=True))
        stands = changed is not None and (not changed or changed.isdisjoint(product(*touched)))
        return ends, Mark(b"") if stands else _CHANGED

    def _changed_chunks(self, source: ArraySource) -> set[tuple[int, ...]] | None:
        assert isinstance(source.layout, Chunked) and isinstance(source.layout.store, ZarrChunks)
        folder = source.layout.store.folder
        return (
            folder.archive.changes(folder.key, self._earlier or {}) if isinstance(folder, Member) else set()
        )


def _of_layout(layout: Layout) -> Any:
    if isinstance(layout, InMemory):
        return None
    if isinstance(layout, Chunked) and isinstance(layout.store, ZarrChunks):
        return _of_zarr(layout, layout.store)
    holder = layout.store if isinstance(layout, Chunked) else layout
    return layout if getattr(holder, "is_stamped", False) else _UNKNOWN


def _of_zarr(layout: Chunked, store: ZarrChunks) -> Any:
    """Without its shape, which may grow."""
    keys = store.folder, store.key_prefix, store.separator
    meaning = store.codecs, store.sharding, layout.dtype, layout.chunk_shape, layout.fill, layout.order
    archive = store.folder.archive if isinstance(store.folder, Member) else None
    if store.append_only:
        return keys, meaning
    if archive is None:
        return keys, meaning, store.stamp, _UNPROVEN
    if archive.version is None:
        return _UNKNOWN
    return keys, meaning, archive.version, None if archive.is_closed else _UNPROVEN
