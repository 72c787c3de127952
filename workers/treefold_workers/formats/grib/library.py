"""ecCodes, given messages that we have read. It opens no file, and releases the GIL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from treefold_engine.dtypes import F64, Array
from treefold_workers.memory import borrow

_TO_FLOAT32 = ("grid_simple", "grid_ccsds")
"""It unpacks these straight to float32, but would round twice if they had a decimal scale."""


class Handle:
    def __init__(self, handle: int) -> None:
        import eccodes

        self._eccodes, self._handle = eccodes, handle

    def get(self, key: str, type: type | None = None) -> Any:
        """None for a key that the message lacks."""
        try:
            return self._eccodes.codes_get(self._handle, key, type)
        except (self._eccodes.KeyValueNotFoundError, self._eccodes.ArrayTooSmallError):
            return None

    def set(self, key: str, value: float) -> None:
        self._eccodes.codes_set(self._handle, key, value)

    def array(self, key: str) -> Array:
        return np.asarray(self._eccodes.codes_get_array(self._handle, key))

    def unpack(self, out: Array) -> None:
        """Into float32, with NaN where a value is missing. The Python calls would allocate anew each time."""
        import gribapi

        self.set("missingValue", np.nan)
        count = self._eccodes.codes_get_size(self._handle, "values")
        if count != len(out):
            raise ValueError(f"it has {count:,} values for {len(out):,} points")
        is_exact = self.get("packingType") in _TO_FLOAT32 and self.get("bitsPerValue") <= 24
        if is_exact and not self.get("decimalScaleFactor"):
            get, target = gribapi.lib.grib_get_float_array, out
        else:
            get, target = (
                gribapi.lib.grib_get_double_array,
                borrow(2 * out.nbytes)[: 2 * out.nbytes].view(F64),
            )
        ffi, handle = gribapi.ffi, gribapi.gribapi.get_handle(self._handle)
        memory = ffi.from_buffer("float[]" if target is out else "double[]", target)
        gribapi.GRIB_CHECK(get(handle, b"values", memory, ffi.new("size_t*", count)))
        if target is not out:
            out[:] = target


@contextmanager
def opened(content: bytes | memoryview, is_header: bool = False) -> Iterator[Handle]:
    """ecCodes' failures become ValueError."""
    import eccodes

    try:
        handle = eccodes.codes_new_from_message(content, partial=is_header)
        try:
            yield Handle(handle)
        finally:
            eccodes.codes_release(handle)
    except eccodes.GribInternalError as error:
        raise ValueError(f"ecCodes says: {error}") from error
