"""Reading a source as labels: numbers, dates or text that NumPy can compare."""

import numpy as np

from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.arrays.source import Source
from treefold_engine.arrays.text import as_text_array
from treefold_engine.chunking import Box
from treefold_engine.dtypes import BF16, F32, Array, native


def read_labels(source: Source, box: Box | None = None) -> Array:
    """Decoded labels, with NaN, NaT or "" for a missing one. Integers with a gap become floats."""
    values, missing = read_with_gaps(source, box)
    if values.dtype.kind == "U" or not missing.any():
        return values
    return np.where(missing, np.array("NaT", values.dtype) if values.dtype.kind in "mM" else np.nan, values)


def read_with_gaps(source: Source, box: Box | None = None) -> tuple[Array, Array]:
    """Decoded labels in a dtype that NumPy can sort, and which of them are missing."""
    values, declared = read_decoded(source, box)
    values = np.asarray(values)
    if values.dtype.kind in "USOT":
        values = _as_text(values)
        return values, np.asarray(values == "")
    values = values.astype(F32 if values.dtype == BF16 else native(values.dtype), copy=False)
    return values, np.asarray((values != values) | (False if declared is None else declared))


def _as_text(values: Array) -> Array:
    if values.dtype.kind == "U":
        return values.astype(native(values.dtype), copy=False)
    return as_text_array(values, "the source")
