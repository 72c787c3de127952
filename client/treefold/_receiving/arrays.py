"""Outputs as NumPy arrays, bit for bit."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from treefold_engine.errors import TreefoldError, human_bytes, too_large
from treefold_engine.npy import read_header

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

Array = np.ndarray[Any, np.dtype[Any]]

READ_AT_ONCE = 2**18
"""urllib3 reads into a buffer of its own. One of this size is still in the cache when it is copied."""


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        from treefold_engine.dtypes import BF16

        return BF16
    return np.dtype(name)


def size_in_bytes(output: dict[str, Any]) -> int:
    return int(math.prod(output["shape"]) * dtype_named(output["dtype"]).itemsize)


def from_values(output: dict[str, Any]) -> Array | None:
    """The array that a job's own record spells out, if it does."""
    if output.get("values") is None:
        return None
    return from_json(output["values"], dtype_named(output["dtype"])).reshape(output["shape"])


def from_json(values: Any, dtype: np.dtype[Any]) -> Array:
    if dtype.kind in "biumMUO":
        return np.array(values, dtype)
    # Every narrower float is a float64 too, and `float` reads "NaN" and "Infinity".
    numbers: Array = np.array(values, object).astype(np.float64)
    if dtype.kind == "c" and numbers.size:
        numbers = numbers.view(np.complex128)[..., 0]
    return numbers.astype(dtype)


def read_npy(response: BaseHTTPResponse, output: dict[str, Any]) -> Array:
    """Read a `.npy` body into the array, with no second copy of the whole."""
    _check_fits(size_in_bytes(output))
    try:
        shape, stored, is_fortran, _ = read_header(response.read)
    except ValueError:
        raise ConnectionError("the download broke off") from None
    dtype = dtype_named(output["dtype"])
    if list(shape) != output["shape"] or stored.itemsize != dtype.itemsize or stored.hasobject:
        raise TreefoldError("bad_response", f"Expected {dtype} {output['shape']}, but got {stored} {shape}.")
    array = np.empty(shape[::-1] if is_fortran else shape, dtype if stored.kind == "V" else stored)
    unfilled = array.reshape(-1).view(np.uint8).data
    while unfilled.nbytes:
        if not (count := response.readinto(unfilled[:READ_AT_ONCE])):
            raise ConnectionError("the download broke off")
        unfilled = unfilled[count:]
    return (array.T if is_fortran else array).astype(dtype, copy=False)


def _check_fits(size: int) -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > memory:
        raise too_large(
            f"The output is {human_bytes(size)} and this machine has {human_bytes(memory)} of memory. "
            "Give the job an 'output' location, or use client.submit(...).save(path)."
        )


def preview(array: Array) -> str:
    """The values on one line, or the first and last few of them."""
    if array.ndim == 0:
        return str(array[()])
    if array.size <= 12:
        return " ".join(str(value) for value in array.flat)
    return f"{preview(array.flat[:3])} ... {preview(array.flat[-3:])}"
