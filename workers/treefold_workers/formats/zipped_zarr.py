"""A Zarr store in a zip file, as zarr-python writes one or as a zip tool packs its folder."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

import deflate
import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.errors import unreadable
from treefold_workers.formats.container import Candidate, parsing
from treefold_workers.formats.zarr.documents import METADATA_FILES
from treefold_workers.formats.zarr.store import Zarr
from treefold_workers.formats.zip_members import (
    HEADER_BYTES,
    check_method,
    damaged,
    data_start,
    header_length,
)
from treefold_workers.storage import File, Location, Stamp
from treefold_workers.storage.archives import Archive, ArchiveMember, folder_tree
from treefold_workers.storage.files import Span
from treefold_workers.storage.seekable import Seekable


class ZippedZarr(Zarr):
    title = "zipped Zarr"

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        if candidate.stamp is None or not candidate.head.startswith(b"PK\x03\x04"):
            return None
        archive = _ZipFile(candidate.location, candidate.stamp, candidate.limits.max_chunk_bytes)
        paths = (key.rpartition("/") for key in archive.index.members)
        nodes = {folder for folder, _, name in paths if name in METADATA_FILES}
        if not nodes:
            return None
        top = min(sorted(nodes), key=len)
        others = [node for node in nodes if top and not f"{node}/".startswith(f"{top}/")]
        if others:
            both = f"{top!r} and {min(others)!r}"
            raise unreadable(f"{archive.location} holds several stores, {both}. Zip each alone.")
        return cls.at(ArchiveMember(archive, top), candidate)


class _Directory(NamedTuple):
    members: dict[str, zipfile.ZipInfo]
    ends: dict[int, int]
    """Where the member that starts at each position must have ended."""
    folders: dict[str, set[str]]


class _ZipFile(Archive[_Directory]):
    def __init__(self, location: Location, stamp: Stamp, most_inflated: int) -> None:
        super().__init__(location)
        self._stamp, self._most_inflated = stamp, most_inflated
        self.version, self.is_closed = stamp, True

    def _read_index(self) -> _Directory:
        with (
            parsing(self.location, "zip"),
            self.location.open(self._stamp) as file,
            zipfile.ZipFile(Seekable(file, self.remote)) as archive,
        ):
            listed = archive.infolist()
            starts = sorted(member.header_offset for member in listed)
            ends = dict(zip(starts, [*starts[1:], archive.start_dir], strict=False))
        # A key that was written again is there twice, and the last counts.
        members = {m.filename.replace("\\", "/").removeprefix("./"): m for m in listed if not m.is_dir()}
        return _Directory(members, ends, folder_tree(members))

    def folders(self, key: str) -> Iterable[str]:
        return self.index.folders.get(key, ())

    def open(self, key: str) -> File | None:
        member, name = self.index.members.get(key), f"{self.location}/{key}"
        if member is None:
            return None
        check_method(member, name, "Zip it with deflate or no compression")
        if member.compress_type == zipfile.ZIP_DEFLATED:
            ArchiveMember(self, key).check_size(member.file_size, self._most_inflated)
        return _Zipped(name, self.location.open(self._stamp), member, self.index.ends[member.header_offset])


class _Zipped(File):
    """Read whole, as a chunk is, it takes one request and its checksum is verified."""

    def __init__(self, name: str, archive: File, member: zipfile.ZipInfo, end: int) -> None:
        self.name, self.stamp = name, Stamp(member.file_size, member.CRC)
        self._archive, self._member = archive, member
        self._whole = Span(archive, member.header_offset, end - member.header_offset, self._unpack)

    def span(self, start: int, length: int) -> Span:
        self.check_range(start, length)
        if length == self.size:
            return self._whole
        if self._member.compress_type == zipfile.ZIP_STORED:
            return self._archive.span(self._data_start + start, length)
        return Span(self, start, length)

    def view(self, start: int, length: int) -> Array:
        self.check_range(start, length)
        if length == self.size or self._member.compress_type == zipfile.ZIP_DEFLATED:
            return self._content[start : start + length]
        return self._archive.view(self._data_start + start, length)

    def close(self) -> None:
        self._archive.close()

    @cached_property
    def _data_start(self) -> int:
        return data_start(self._archive, self._member)

    @cached_property
    def _content(self) -> Array:
        return self._unpack(self._archive.view(self._whole.start, self._whole.length))

    def _unpack(self, stored: Array) -> Array:
        member = self._member
        content = stored[header_length(stored[:HEADER_BYTES].tobytes(), self.name) :][: member.compress_size]
        if member.compress_type == zipfile.ZIP_DEFLATED and member.file_size:
            try:
                content = np.frombuffer(deflate.deflate_decompress(content, member.file_size), U8)
            except deflate.DeflateError:
                raise damaged(self.name, "it does not inflate") from None
        if len(content) < member.file_size or deflate.crc32(content[: member.file_size]) != member.CRC:
            raise damaged(self.name, "its checksum does not match")
        return content[: member.file_size]
