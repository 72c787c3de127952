"""An array as a stream of `.npy` bytes, never holding more than a slab of it in a copy."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from treefold_engine.errors import unreadable
from treefold_engine.npy import header_of

SLAB_BYTES = 64 * 2**20


class NpyStream:
    """`array` has a shape and a dtype and can be sliced: NumPy's, or a lazy one from xarray or Dask."""

    def __init__(self, array: Any) -> None:
        is_fortran = isinstance(array, np.ndarray) and np.isfortran(array)
        self._header = header_of(array.shape, array.dtype, is_fortran)
        self._array = array.T if is_fortran else array
        self.size: int = len(self._header) + math.prod(array.shape) * array.dtype.itemsize

    def __call__(self) -> Iterator[bytes | memoryview]:
        yield self._header
        try:
            for slab in _slabs(self._array):
                yield np.ascontiguousarray(slab, self._array.dtype).reshape(-1).view(np.uint8).data
        except OSError as error:  # A lazy array's own file, which must not pass for a network failure.
            raise unreadable(f"Cannot read the array to upload it: {error}") from error


def _slabs(array: Any) -> Iterator[Any]:
    row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
    if not array.shape:
        yield array
    elif row_bytes > SLAB_BYTES:
        for row in range(array.shape[0]):
            yield from _slabs(array[row])
    elif row_bytes:
        rows = SLAB_BYTES // row_bytes
        yield from (array[start : start + rows] for start in range(0, array.shape[0], rows))
