"""NumPy's .npy files."""

import ast
import struct
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from treefold_engine.dtypes import BF16, DType
from treefold_engine.errors import unreadable
from treefold_workers.data.sources.formats.container import Candidate, Container, StoredArray
from treefold_workers.data.sources.layouts.contiguous import Contiguous, packed_strides
from treefold_workers.data.sources.layouts.layout import Layout

MAGIC = b"\x93NUMPY"
_LONGEST_HEADER = 65_536


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    length: int


def read_header(read: Callable[[int, int], bytes], title: str) -> Header:
    """NumPy's own reader is not public for format 3, and makes a void of bfloat16."""
    magic, version, length = struct.unpack("<6sBxI", read(0, 12))
    if magic != MAGIC:
        raise ValueError("the magic string is missing")
    if version not in (1, 2, 3):
        raise unreadable(f"{title} is in version {version} of the .npy format; 1 to 3 can be read.")
    start, length = (10, length & 0xFFFF) if version == 1 else (12, length)
    if length > _LONGEST_HEADER:
        raise ValueError(f"its header claims {length:,} bytes")
    fields = ast.literal_eval(read(start, length).decode("utf-8" if version == 3 else "latin-1"))
    shape, fortran = tuple(fields["shape"]), fields["fortran_order"]
    if not all(type(size) is int and size >= 0 for size in shape) or not isinstance(fortran, bool):
        raise ValueError(f"its header gives the shape {shape} and the order {fortran}")
    description = fields["descr"]
    dtype = BF16 if description in ("<V2", "|V2") else np.lib.format.descr_to_dtype(description)
    return Header(shape, dtype, packed_strides(shape, dtype.itemsize, fortran), start + length)


def described(title: str, header: Header, layout: Callable[[], Layout]) -> StoredArray:
    def unless_pickled() -> Layout:
        if header.dtype.hasobject:
            raise unreadable(f"{title} has dtype object, which is never unpickled. Save it as numbers.")
        return layout()

    return StoredArray(title, header.shape, header.dtype, unless_pickled)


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

        def read(start: int, length: int) -> bytes:
            if start + length <= len(head):
                return head[start : start + length]
            return location.read_range(start, start + length)

        header = read_header(read, str(location))
        layout = Contiguous(location, stamp, header.length, header.shape, header.dtype, header.strides)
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
