"""The identity of the data in a box of a source, from its metadata and labels alone.

A kind of source or layout that is not known here has none, so no state that was made from it is used again.
"""

from collections.abc import Mapping
from functools import cache
from itertools import product
from typing import Any

from treefold_engine.arrays.boxes import slices_of
from treefold_engine.arrays.gathered import Gathered
from treefold_engine.arrays.in_memory import MemorySource
from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import Arranged, Selected
from treefold_engine.chunking import Box, ceil_div, part_of
from treefold_engine.errors import TreefoldError
from treefold_engine.inputs import Decoding
from treefold_workers.formats.layouts.chunked import Chunked
from treefold_workers.formats.layouts.layout import InMemory, Layout, origin_of
from treefold_workers.formats.zarr.chunks import ZarrChunks
from treefold_workers.saving.fingerprints import Fingerprint, fingerprint_of, unverifiable
from treefold_workers.saving.store_labels import StoreLabels, labels_of
from treefold_workers.sources.joined import Joined
from treefold_workers.sources.placed import Placed
from treefold_workers.sources.stored import ArraySource
from treefold_workers.storage import Stamp
from treefold_workers.storage.archives import ArchiveMember

_UNKNOWN = unverifiable("nothing tells whether this kind of source has changed")
_MAY_BE_REWRITTEN = "a Zarr store's chunks may have been rewritten. If it only grows, set 'append_only'"
_UNPROVEN = Fingerprint(b"", _MAY_BE_REWRITTEN)
_UNTAGGED = unverifiable("its server gives neither an ETag nor a date")
_UNDATED = unverifiable("its dates cannot be read, so nothing tells whether they have moved")
_UNCHANGED, _CHANGED = Fingerprint(b""), Fingerprint(b"", has_changed=True)


class Identities:
    """An identity is parts for a fingerprint. They are plain values, as a source may have 100,000 files."""

    def __init__(self, earlier: Mapping[str, str] | None = None) -> None:
        """`earlier` has the snapshots of the job that is being refreshed."""
        self._earlier = earlier
        self._of_store = cache(lambda layout: fingerprint_of(_of_zarr(layout, layout.store)))
        self._changes = cache(self._changed_chunks)
        self._labels = cache(_labels_to_keep)

    def of(self, source: Source, box: Box) -> Any:
        """The box is not empty, and its ranges rise."""
        if isinstance(source, ArraySource):
            # States that were saved once a suspect was settled must not spare a job its refusal.
            meaning = (
                _of_decoding(source.decoding),
                source.seen_as,
                [each.refusal for each in source.suspects],
            )
            return self._of_layout(source.layout, box), *meaning
        if isinstance(source, MemorySource):
            return part_of(source.values, slices_of(box))
        if isinstance(source, Joined):
            return source.axis, source.info.dtype, self._of_files(source, box)
        if isinstance(source, Placed):
            shares = [
                (self.of(source.parts[each.number], each.box), each.place) for each in source.shares(box)
            ]
            return source.info.dtype, shares
        if isinstance(source, Selected):
            theirs, pick = source.in_source(box)
            return self.of(source.source, theirs), pick
        if isinstance(source, Arranged):
            return self.of(source.source, source.in_source(box)), source.axes
        if isinstance(source, Gathered):
            wanted = source.positions[slices_of(box)[source.axis]]
            return self.of(source.source, source.in_source(box)), source.axis, wanted
        inner, change = getattr(source, "wraps", (None, None))
        return _UNKNOWN if inner is None else (self.of(inner, box), change)

    def _of_files(self, source: Joined, box: Box) -> list[Any]:
        axis, span = source.axis, box[source.axis]
        found = []
        for stretch in source.info.chunks[axis].by_file(range(span[0], span[-1] + 1)):
            first, last = (ceil_div(end - span.start, span.step) for end in (stretch.start, stretch.stop))
            if inside := span[first:last]:
                found.append(self.of(*source.in_part((*box[:axis], inside, *box[axis + 1 :]))))
        return found

    def _of_layout(self, layout: Layout, box: Box) -> Any:
        if isinstance(layout, InMemory):
            return part_of(layout.values, slices_of(box)), layout.absent
        ends = [(span[0], span[-1], len(span)) for span in box]
        if isinstance(layout, Chunked) and isinstance(layout.store, ZarrChunks):
            labels = self._labels(layout)
            dates = _UNDATED if labels is None else [each.within(box) for each in labels]
            return self._of_store(layout), ends, dates, _UNCHANGED if self._stands(layout, box) else _CHANGED
        origin = origin_of(layout)
        if origin is None:
            return _UNKNOWN
        files = [
            (str(location), *stamp) if stamp.is_tagged else _UNTAGGED for location, stamp in origin.files
        ]
        return files, origin.place, ends

    def _stands(self, layout: Chunked, box: Box) -> bool:
        assert isinstance(layout.store, ZarrChunks)
        changed, sharding = self._changes(layout), layout.store.sharding
        if not changed:
            return changed is not None
        widths = map(int.__mul__, layout.chunk_shape, sharding.chunks if sharding else (1,) * len(box))
        touched = (range(span[0] // n, span[-1] // n + 1) for span, n in zip(box, widths, strict=True))
        return changed.isdisjoint(product(*touched))

    def _changed_chunks(self, layout: Chunked) -> set[tuple[int, ...]] | None:
        assert isinstance(layout.store, ZarrChunks)
        folder = layout.store.folder
        if self._earlier is None or not isinstance(folder, ArchiveMember):
            return set()
        return folder.archive.changes(folder.key, self._earlier)


def _of_decoding(decoding: Decoding) -> Any:
    numbers = (decoding.valid_min, decoding.valid_max, decoding.scale, decoding.offset, *decoding.missing)
    return decoding.dtype.str, [
        None if each is None else (each.dtype.str, each.tobytes()) for each in numbers
    ]


def _is_on_trust(store: ZarrChunks) -> bool:
    return store.append_only and not store.is_in_closed_archive


def _labels_to_keep(layout: Chunked) -> list[StoreLabels] | None:
    """The promise that a store only grows is believed where its dates stand. None if they cannot be read."""
    assert isinstance(layout.store, ZarrChunks)
    try:
        return labels_of(layout.store.folder) if _is_on_trust(layout.store) else []
    except TreefoldError:
        return None


def _of_zarr(layout: Chunked, store: ZarrChunks) -> Any:
    """Without its shape, which may grow."""
    keys = store.folder, store.key_prefix, store.separator
    meaning = store.codecs, store.sharding, layout.dtype, layout.chunk_shape, layout.fill, layout.order
    archive = store.folder.archive if isinstance(store.folder, ArchiveMember) else None
    if _is_on_trust(store):
        return keys, meaning
    if archive is None:
        return keys, meaning, store.stamp if store.stamp.is_tagged else _UNTAGGED, _UNPROVEN
    if archive.version is None:
        return _UNKNOWN
    if isinstance(archive.version, Stamp) and not archive.version.is_tagged:
        return _UNTAGGED
    return keys, meaning, archive.version, None if archive.is_closed else _UNPROVEN
