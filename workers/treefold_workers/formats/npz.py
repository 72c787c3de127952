"""NumPy's .npz files: a zip archive of .npy files, each stored or deflated."""

from __future__ import annotations

import io
import zipfile
from functools import partial
from typing import Self

import deflate

from treefold_engine.errors import unreadable
from treefold_engine.npy import LONGEST_HEADER, read_header
from treefold_engine.settings import MIB
from treefold_workers.formats.container import Candidate, Container, StoredArray
from treefold_workers.formats.layouts.contiguous import Contiguous
from treefold_workers.formats.layouts.inflated import Deflated
from treefold_workers.formats.npy import contiguous, described
from treefold_workers.formats.zip_members import check_method, data_start
from treefold_workers.storage import File
from treefold_workers.storage.seekable import Seekable

_MOST_VERIFIED = 64 * MIB
"""A stored array's checksum covers all of it, so checking a large one would read it twice."""


class Npz(Container):
    title = format = "npz"

    def __init__(self, candidate: Candidate, file: File) -> None:
        super().__init__(candidate)
        self._stamp = file.stamp
        with zipfile.ZipFile(Seekable(file, candidate.location.remote)) as archive:
            members = archive.infolist()
        self._members = {m.filename.removesuffix(".npy"): m for m in members if m.filename.endswith(".npy")}
        if members and not self._members:
            raise unreadable(
                f"{self.location} is a zip archive with no .npy file or Zarr store in it. Unzip it first."
            )

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        if candidate.head[:4] not in (b"PK\x03\x04", b"PK\x05\x06"):
            return None
        with candidate.location.open(candidate.stamp) as file:
            return cls(candidate, file)

    def _list_names(self) -> list[str]:
        return list(self._members)

    def _read_array(self, name: str) -> StoredArray | None:
        member, title = self._members.get(name), self.title_of(name)
        if member is None:
            return None
        check_method(member, title, "Save it with numpy.savez")
        with self.location.open(self._stamp) as file:
            start = data_start(file, member)
            file.check_range(start, member.compress_size)
            stream = None
            if member.compress_type == zipfile.ZIP_DEFLATED:
                stream = Deflated(start, member.compress_size, member.file_size, member.CRC)
            content, base = (stream(file), 0) if stream else (file, start)
            beginning = content.read(base, min(member.file_size, LONGEST_HEADER + 12))
        header = read_header(io.BytesIO(beginning).read)
        shape, dtype, strides = contiguous(header)
        layout = Contiguous(self.location, self._stamp, base + header.length, shape, dtype, strides, stream)
        if layout.end > base + member.file_size and not dtype.hasobject:
            raise unreadable(
                f"{title} is truncated: {member.file_size:,} bytes cannot hold {dtype} of shape {shape}."
            )
        return described(title, header, partial(self._verified, layout, member, start))

    def _verified(self, layout: Contiguous, member: zipfile.ZipInfo, start: int) -> Contiguous:
        if layout.unwrap is None and member.file_size <= _MOST_VERIFIED:
            with self.location.open(self._stamp) as file:
                if deflate.crc32(file.read(start, member.file_size)) != member.CRC:
                    raise unreadable(
                        f"{self.title_of(member.filename)} is corrupt: its checksum does not match."
                    )
        return layout
