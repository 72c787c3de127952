"""NumPy's .npy files."""

import io
from collections.abc import Callable
from typing import Self

from treefold_engine.dtypes import BF16, DType
from treefold_engine.errors import unreadable
from treefold_engine.npy import LONGEST_HEADER, MAGIC, Header, read_header
from treefold_workers.formats.container import Candidate, Container, StoredArray
from treefold_workers.formats.layouts.contiguous import Contiguous, packed_strides
from treefold_workers.formats.layouts.layout import Layout


def contiguous(header: Header) -> tuple[tuple[int, ...], DType, tuple[int, ...]]:
    """The shape, dtype and strides of a file's values."""
    dtype = BF16 if header.is_bfloat16 else header.dtype
    return header.shape, dtype, packed_strides(header.shape, dtype.itemsize, header.is_fortran)


def described(title: str, header: Header, layout: Callable[[], Layout]) -> StoredArray:
    def unless_pickled() -> Layout:
        if header.dtype.hasobject:
            raise unreadable(f"{title} has dtype object, which is never unpickled. Save it as numbers.")
        return layout()

    return StoredArray(title, *contiguous(header)[:2], unless_pickled)


class Npy(Container):
    title = format = "npy"
    only = ""

    def __init__(self, candidate: Candidate, array: StoredArray) -> None:
        super().__init__(candidate)
        self._array = array

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        location, stamp, head = candidate.location, candidate.stamp, candidate.head
        if stamp is None or not head.startswith(MAGIC):
            return None

        header = read_header(io.BytesIO(head + _rest_of_header(candidate)).read)
        layout = Contiguous(location, stamp, header.length, *contiguous(header))
        if layout.end > stamp.size and not header.dtype.hasobject:
            raise unreadable(
                f"{location} is truncated: it has {stamp.size:,} bytes, but {header.dtype} of shape "
                f"{header.shape} needs {layout.end:,}. Copy or write it again."
            )
        return cls(candidate, described(str(location), header, lambda: layout))

    def _list_names(self) -> list[str]:
        return [""]

    def _read_array(self, name: str) -> StoredArray | None:
        return None if name else self._array


def _rest_of_header(candidate: Candidate) -> bytes:
    """A header ends with a line feed, and is rarely longer than what has been read."""
    if candidate.stamp is None or b"\n" in candidate.head[12:]:
        return b""
    stop = min(candidate.stamp.size, LONGEST_HEADER + 12)
    return candidate.location.read_range(len(candidate.head), stop) if stop > len(candidate.head) else b""
