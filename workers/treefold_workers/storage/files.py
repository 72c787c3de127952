"""An open file that is read by ranges, wherever it is kept."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.errors import TreefoldError, unreadable

Bytes: TypeAlias = bytes | bytearray | memoryview | Array


class Stamp(NamedTuple):
    """One version of a file."""

    size: int
    tag: int | str
    """Its modification time or ETag."""
    ctime: int = 0
    """When a local file last changed in any way. Unlike the modification time, no program can set it back."""

    @property
    def is_tagged(self) -> bool:
        """Some web servers give neither."""
        return self.tag != "W/"


def changed(name: object) -> TreefoldError:
    return unreadable(
        f"{name} changed or was removed while the job was reading it. "
        "Submit the job again once nothing writes to it."
    )


class Span(NamedTuple):
    """The stored bytes behind a range of a file, which may lie inside another file."""

    file: File
    start: int
    length: int
    unpack: Callable[[Array], Array] | None = None
    """Gives the range from them, if they are not the range itself."""

    @property
    def stop(self) -> int:
        return self.start + self.length


class File(ABC):
    """Every read gives all the bytes asked for, or raises."""

    name: str
    stamp: Stamp

    @property
    def size(self) -> int:
        return self.stamp.size

    @abstractmethod
    def view(self, start: int, length: int) -> Array:
        """A range as uint8, without a copy where that can be done."""

    def read(self, start: int, length: int) -> bytes:
        return self.view(start, length).tobytes()

    def read_into(self, start: int, out: Array) -> None:
        out[:] = self.view(start, len(out))

    def span(self, start: int, length: int) -> Span:
        self.check_range(start, length)
        return Span(self, start, length)

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise if the file has changed since it was opened, unless each read would notice by itself."""

    def close(self) -> None:  # noqa: B027
        """Views stay valid."""

    def check_range(self, start: int, length: int) -> None:
        if start < 0 or length < 0 or start + length > self.stamp.size:
            raise unreadable(
                f"{self.name} is truncated or corrupt: it has {self.size:,} bytes, "
                f"but should hold data up to byte {start + length:,}. Copy or write it again."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class MemoryFile(File):
    def __init__(self, name: str, content: Bytes) -> None:
        self._content = np.frombuffer(content, U8)
        self.name = name
        self.stamp = Stamp(len(self._content), 0)

    def view(self, start: int, length: int) -> Array:
        self.check_range(start, length)
        return self._content[start : start + length]


class FileRange(File):
    """A range of a file, as a file of its own."""

    def __init__(self, name: str, whole: File, start: int, length: int) -> None:
        whole.check_range(start, length)
        self.name, self.stamp = name, whole.stamp._replace(size=length)
        self._whole, self._start = whole, start

    def view(self, start: int, length: int) -> Array:
        self.check_range(start, length)
        return self._whole.view(self._start + start, length)

    def read_into(self, start: int, out: Array) -> None:
        self.check_range(start, len(out))
        self._whole.read_into(self._start + start, out)

    def span(self, start: int, length: int) -> Span:
        self.check_range(start, length)
        return self._whole.span(self._start + start, length)

    def close(self) -> None:
        self._whole.close()
