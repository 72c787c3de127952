"""What NetCDF 3 and 4 have in common."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from treefold_engine.arrays.text import as_text_array
from treefold_engine.dtypes import Array, DType, native
from treefold_engine.errors import human_bytes, too_large
from treefold_engine.settings import MIB
from treefold_workers.formats.container import StoredArray
from treefold_workers.formats.layouts.layout import InMemory, Layout, in_memory

_MOST_TEXT_BYTES = 256 * MIB
_DEFAULT_FILLS = {
    "int8": -127,
    "uint8": 255,
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
}


def default_fill(dtype: DType, is_padded: bool = False, is_dimension: bool = False) -> np.generic | None:
    """What cells that were never written hold.

    Bytes have too few values to give one up, and so have a dimension's labels of two bytes, unless the
    variable is known to be shorter than its dimension.
    """
    if dtype.name not in _DEFAULT_FILLS or (dtype.itemsize <= (2 if is_dimension else 1) and not is_padded):
        return None
    fill: np.generic = native(dtype).type(_DEFAULT_FILLS[dtype.name])
    return fill


def attribute(value: Any) -> Any:
    """Text as str, and a single number as a scalar of its dtype."""
    if isinstance(value, np.ndarray):
        if value.size == 1:
            return attribute(value.reshape(())[()])
        return list(map(attribute, value.ravel())) if value.dtype.kind in "SO" else value
    return value.decode(errors="replace").rstrip("\0") if isinstance(value, bytes) else value


def as_text(array: StoredArray, read: Callable[[], Array] | None = None) -> StoredArray:
    """An array of strings, which is read at once. NetCDF spells them out along a last axis of characters."""
    is_spelled = array.is_netcdf and array.dtype == "S1" and bool(array.shape)

    def layout() -> Layout:
        size = prod(array.shape) * array.dtype.itemsize
        if size > _MOST_TEXT_BYTES:
            limit = human_bytes(_MOST_TEXT_BYTES)
            raise too_large(f"{array.title} holds {human_bytes(size)} of text; the limit is {limit}.")
        if size == 0:
            return InMemory(np.full(text.shape, ""))
        values = read() if read else in_memory(array.layout()).values
        if is_spelled:
            values = values.view(f"S{array.shape[-1]}")[..., 0]
        return InMemory(as_text_array(values, array.title))

    text = replace(array, dtype=np.dtype(str), layout=layout, chunks=None)
    if is_spelled:
        text = replace(text, shape=array.shape[:-1], dims=array.dims and array.dims[:-1])
    return text
