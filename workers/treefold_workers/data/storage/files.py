"""An open file that is read by ranges, wherever it is kept."""

from abc import ABC, abstractmethod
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


def changed(name: object) -> TreefoldError:
    return unreadable(
        f"{name} changed or was removed while the job was reading it. "
        "Submit the job again once nothing writes to it."
    )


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
