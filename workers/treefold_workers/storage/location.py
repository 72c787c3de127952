"""What can be done with a path or a URL."""

from __future__ import annotations

import builtins
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from treefold_engine.dtypes import U8
from treefold_engine.errors import TreefoldError, brief, human_bytes, too_large, unreadable
from treefold_engine.settings import MIB
from treefold_workers.storage.files import Bytes, File, Stamp


class Entry(NamedTuple):
    name: str
    is_dir: bool
    size: int | None
    """None where a listing does not say."""


class CannotList(TreefoldError):
    """The folder may hold files, but its server does not tell which."""


class Denied(TreefoldError):
    """The server refuses, or sends a web page instead. Some do so for a file that does not exist."""


def forbidden(detail: str, field: str | None = None) -> TreefoldError:
    return TreefoldError("forbidden", detail, field)


def unwritable(location: object, reason: str) -> TreefoldError:
    return TreefoldError("storage_failed", f"Cannot write {location}: {reason}")


def flat(content: Bytes) -> memoryview:
    """The bytes of any buffer in C order. Arrays of dates or bfloat16 do not offer them by themselves."""
    if isinstance(content, np.ndarray):
        return np.ascontiguousarray(content).reshape(-1).view(U8).data
    return memoryview(content).cast("B") if len(content) else memoryview(b"")


class Location(ABC):
    """A file or folder that may or may not exist. It is picklable, and `str` gives its URL.

    Failures are TreefoldErrors: `unreadable_source` or `forbidden` in reading, `storage_failed` in writing.
    """

    remote: ClassVar[bool]
    """Whether reads take long enough to be worth running side by side."""
    writable: ClassVar[bool] = True
    """Whether locations of this kind can be written at all."""

    def __truediv__(self, name: str) -> Location:
        if "\0" in name or any(part in ("", ".", "..") for part in name.split("/")):
            raise forbidden(f"{brief(name)} is not a name inside {self}. Leave out '..' and empty parts.")
        return self.child(name)

    @abstractmethod
    def child(self, name: str) -> Location:
        """As `/`, for a name that the program made itself."""

    def unescape(self, part: str) -> str:
        """The name that a part of a path or URL below this one stands for."""
        return part

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    @abstractmethod
    def parent(self) -> Location:
        """The folder above. Outside the roots, using it raises `forbidden`."""

    @abstractmethod
    def stamp(self) -> Stamp | None:
        """The file's present version; None for a folder or for nothing."""

    @abstractmethod
    def is_dir(self) -> bool: ...

    def exists(self) -> bool:
        return self.stamp() is not None or self.is_dir()

    def size(self) -> int:
        with self.open() as file:
            return file.size

    @abstractmethod
    def list(self) -> builtins.list[Entry]:
        """A folder's entries by name; none if there is no such folder."""

    @abstractmethod
    def open(self, stamp: Stamp | None = None) -> File:
        """Open the file for ranged reads. With a `stamp`, any other version is an error."""

    @abstractmethod
    def fetch(self, most: int | None = None) -> File | None:
        """Open a file that will be read whole and may hold `most` bytes; None if it is not there."""

    def read(self, most: int | None = None) -> bytes:
        file = self.fetch(most)
        if file is None:
            raise self.missing()
        with file:
            return file.read(0, file.size)

    def read_range(self, start: int, stop: int) -> bytes:
        with self.open() as file:
            return file.read(start, stop - start)

    def stream(self, piece: int = 8 * MIB) -> Iterator[bytes]:
        with self.open() as file:
            for start in range(0, file.size, piece):
                yield file.read(start, min(piece, file.size - start))

    def write(self, content: Bytes, durable: bool = False) -> None:
        """Replace the file atomically, making its folders. `durable`: it survives a power cut."""
        self.write_stream([content], durable)

    @abstractmethod
    def write_stream(self, pieces: Iterable[Bytes], durable: bool = False) -> int:
        """As `write`, piece by piece; gives the size. If `pieces` raises, nothing is left behind."""

    def copy_to(self, target: Location, durable: bool = False) -> None:
        target.write_stream(self.stream(), durable)

    @abstractmethod
    def delete_tree(self) -> None:
        """Remove the file, or the folder and all in it, if it exists. Links are not followed."""

    def missing(self) -> TreefoldError:
        return unreadable(f"{self} does not exist. Check the path.")

    def check_size(self, size: int, most: int | None) -> None:
        if most is not None and size > most:
            raise too_large(f"{self} holds {human_bytes(size)}, over the {human_bytes(most)} that it may.")
