"""The header of a `.npy` file. NumPy's own reader is not public for format 3."""

import ast
import io
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

MAGIC = b"\x93NUMPY"
LONGEST_HEADER = 65_536


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran: bool
    length: int

    @property
    def is_bfloat16(self) -> bool:
        """NumPy saves it as two bytes of no type."""
        return self.dtype == np.dtype("V2")

    @property
    def file_size(self) -> int:
        return self.length + math.prod(self.shape) * self.dtype.itemsize


def read_header(read: Callable[[int], bytes]) -> Header:
    """`read` gives a file's next bytes, and is left at its first value. Raises ValueError with the cause."""
    start = read(8)
    if len(start) < 8 or not start.startswith(MAGIC):
        raise ValueError("it does not start as a .npy file does")
    version = start[6]
    if version not in (1, 2, 3):
        raise ValueError(f"it is in version {version} of the format; 1 to 3 can be read")
    width = 2 if version == 1 else 4
    length = int.from_bytes(read(width), "little")
    if length > LONGEST_HEADER:
        raise ValueError(f"its header claims {length:,} bytes")
    text = read(length)
    try:
        fields = ast.literal_eval(text.decode("utf-8" if version == 3 else "latin-1"))
        shape, is_fortran = tuple(fields["shape"]), fields["fortran_order"]
        dtype = np.lib.format.descr_to_dtype(fields["descr"])
    except Exception as error:  # Python's parser and NumPy's raise half a dozen kinds.
        raise ValueError("its header does not give a dtype, an order and a shape") from error
    if len(text) < length:
        raise ValueError("its header is cut short")
    if not all(type(size) is int and size >= 0 for size in shape) or not isinstance(is_fortran, bool):
        raise ValueError(f"its header gives the shape {shape} and the order {is_fortran}")
    return Header(shape, dtype, is_fortran, len(start) + width + length)


def header_of(shape: tuple[int, ...], dtype: np.dtype[Any], is_fortran: bool = False) -> bytes:
    descr = "|V2" if dtype.name == "bfloat16" else dtype.str
    fields = {"descr": descr, "fortran_order": is_fortran, "shape": tuple(map(int, shape))}
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()
