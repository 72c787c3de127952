"""What a task has read that no metadata vouches for, and what it has written, so that both can be checked."""

import hashlib
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field

from treefold_engine.context import setting
from treefold_workers.storage.files import Bytes, Stamp
from treefold_workers.storage.location import Location, flat


@dataclass(frozen=True)
class FileVersions:
    """Some files of a folder, as they were when they were read. Some may have been absent."""

    digest: bytes
    folder: Location = field(compare=False)
    packed_keys: bytes = field(compare=False)

    @staticmethod
    def of(folder: Location, stamps: dict[str, Stamp | None]) -> "FileVersions":
        keys = sorted(stamps)
        digest = hashlib.sha256(repr((str(folder), keys, [stamps[key] for key in keys])).encode()).digest()
        if any(stamp and not stamp.is_tagged for stamp in stamps.values()):
            digest = os.urandom(len(digest))
        return FileVersions(digest, folder, zlib.compress("\n".join(keys).encode(), 1))

    @property
    def keys(self) -> list[str]:
        return zlib.decompress(self.packed_keys).decode().split("\n")


class FileLog:
    def __init__(self) -> None:
        self.seen: dict[Location, dict[str, Stamp | None]] = defaultdict(dict)
        self.written: dict[str, int | None] = {}
        """By URL. A file that a power cut could spoil has its checksum."""

    def versions(self) -> frozenset[FileVersions]:
        return frozenset(FileVersions.of(folder, stamps) for folder, stamps in self.seen.items() if stamps)


_log: ContextVar[FileLog | None] = ContextVar("a task's log", default=None)


def logging_files() -> AbstractContextManager[FileLog]:
    return setting(_log, FileLog())


def stamps_seen_in(folder: Location) -> dict[str, Stamp | None]:
    """Where a reader notes the version of each file that it reads, by its key."""
    log = _log.get()
    return {} if log is None else log.seen[folder]


def note_written(file: Location) -> None:
    """Every kind of location calls this, so that no file of a tile can be overlooked."""
    if (log := _log.get()) is not None:
        log.written[str(file)] = None


def write_noted(file: Location, pieces: Iterable[Bytes]) -> None:
    """Write a file that is not worth waiting for the disk."""
    log, checksum = _log.get(), 0

    def summed() -> Iterator[Bytes]:
        nonlocal checksum
        for piece in pieces:
            checksum = _crc32(flat(piece), checksum)
            yield piece

    is_at_risk = log is not None and not file.remote
    file.write_stream(summed() if is_at_risk else pieces)
    if log is not None and is_at_risk:
        log.written[str(file)] = checksum


def checksum_of(file: Location) -> int:
    checksum = 0
    for piece in file.stream():
        checksum = _crc32(piece, checksum)
    return checksum


def _crc32(content: Bytes, checksum: int) -> int:
    import deflate  # Here, so that the kernels' tests run on a GPU machine that lacks it.

    return int(deflate.crc32(content, checksum))
