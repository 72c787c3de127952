"""Files that have no path of their own: the members of a zip file, or the keys of a set of references."""

from __future__ import annotations

import builtins
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from treefold_workers.storage.files import Bytes, File, Stamp, changed
from treefold_workers.storage.location import Entry, Location, unwritable

IndexT = TypeVar("IndexT")


class Archive(ABC, Generic[IndexT]):
    """Its index may be large, so it does not travel with a job. Each process reads it once."""

    remote: bool
    """Whether any of its files may be slow to read."""
    version: Hashable = None
    """With `changes`, it tells its index from any other. None if nothing does."""
    is_closed = False
    """Whether its files lie within it, and so cannot change by themselves."""

    def __init__(self, location: Location) -> None:
        self.location, self.remote = location, location.remote
        self._index: IndexT | None = None
        self._lock = threading.Lock()

    @abstractmethod
    def _read_index(self) -> IndexT: ...

    @abstractmethod
    def open(self, key: str) -> File | None:
        """None if there is no such file."""

    @abstractmethod
    def folders(self, key: str) -> Iterable[str]:
        """The names of the folders in a folder."""

    def changes(self, key: str, earlier: Mapping[str, str]) -> set[tuple[int, ...]] | None:
        """The chunks of an array that differ from those in an earlier job's snapshots. None if any may."""
        return set()

    @property
    def index(self) -> IndexT:
        with self._lock:
            if self._index is None:
                self._index = self._read_index()
            return self._index

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_index": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


def folder_tree(keys: Iterable[str]) -> dict[str, set[str]]:
    """The names of the folders in each folder."""
    tree = defaultdict(set)
    for folder in {key.rpartition("/")[0] for key in keys}:
        while folder:
            folder, _, name = folder.rpartition("/")
            tree[folder].add(name)
    return dict(tree)


@dataclass(frozen=True, slots=True)
class ArchiveMember(Location):
    archive: Archive[Any]
    key: str = ""

    writable = False

    @property
    def remote(self) -> bool:  # type: ignore[override]
        return self.archive.remote

    def __str__(self) -> str:
        return f"{self.archive.location}/{self.key}".rstrip("/")

    def child(self, name: str) -> ArchiveMember:
        return ArchiveMember(self.archive, f"{self.key}/{name}" if self.key else name)

    @property
    def parent(self) -> Location:
        return ArchiveMember(self.archive, self.key.rpartition("/")[0])

    def stamp(self) -> Stamp | None:
        file = self.archive.open(self.key)
        if file is None:
            return None
        with file:
            return file.stamp

    def is_dir(self) -> bool:
        above, _, name = self.key.rpartition("/")
        return not name or name in self.archive.folders(above)

    def list(self) -> builtins.list[Entry]:
        """Folders alone. The files are chunks, of which there may be millions."""
        return [Entry(name, True, 0) for name in sorted(self.archive.folders(self.key))]

    def open(self, stamp: Stamp | None = None) -> File:
        file = self.archive.open(self.key)
        if file is None:
            raise self.missing()
        if stamp is not None and file.stamp != stamp:
            file.close()
            raise changed(self)
        return file

    def fetch(self, most: int | None = None) -> File | None:
        file = self.archive.open(self.key)
        if file is not None and most is not None and file.size > most:
            file.close()
            self.check_size(file.size, most)
        return file

    def write_stream(self, pieces: Iterable[Bytes], durable: bool = False) -> int:
        raise unwritable(self, "it is inside an archive.")

    def delete_tree(self) -> None:
        raise unwritable(self, "it is inside an archive.")
