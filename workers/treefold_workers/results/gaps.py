"""Missing elements in outputs of whole numbers, which have no NaN.

Tasks write a fill there. Only when all have run is it known whether a valid element holds the same number. If
one does, the output is stored again in a wider dtype, by the masks that the tasks left in scratch storage.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from treefold_engine.arrays.boxes import chunks_touched, overlap
from treefold_engine.chunking import Box, box_of, shape_of, slices_within
from treefold_engine.dtypes import BOOL, I8, Array, DType
from treefold_engine.errors import TreefoldError
from treefold_engine.outputs import Output
from treefold_workers.results.layout import key_for
from treefold_workers.results.scratch import scratch_folder
from treefold_workers.results.writer import array_for, write_box
from treefold_workers.storage import Location, locate
from treefold_workers.storage.file_log import write_noted

LIMIT_MARK = "treefold_missing"
"""An attribute: in results of earlier releases, what empty cells hold. A job that reads one leaves it out."""


def filled(location: str, output: Output, box: Box, values: Array, gaps: Array) -> tuple[Array, list[str]]:
    """The values to store, and their flags."""
    fill = _fill(output.dtype)
    if not gaps.any():
        return values, ["clash"] if (values == fill).any() else []
    flags = ["gap", "clash"] if ((values == fill) & ~gaps).any() else ["gap"]
    for chunk in chunks_touched(box, array_for(locate(location), output).chunks):
        own = np.asarray(gaps[slices_within(overlap(chunk, box), box)])
        if own.any():
            write_noted(_mask_file(location, output, chunk), [np.packbits(own)])
    return np.where(gaps, output.dtype.type(fill), values), flags


def finalised(location: str, output: Output, clashes: bool) -> tuple[Output, dict[str, Any]]:
    """An output that has gaps as it is finally stored, and the attributes that tell them."""
    if clashes or output.dtype == BOOL:
        output = _widened(location, output)
    return output, {"_FillValue": _fill(output.dtype)}


def _fill(dtype: DType) -> int:
    return 0 if dtype == BOOL else np.iinfo(dtype).max if dtype.kind == "u" else np.iinfo(dtype).min


def _mask_file(location: str, output: Output, chunk: Box) -> Location:
    corner = (str(span.start) for span in chunk)
    return scratch_folder(location).child(".".join(["gaps", key_for(output.name), *corner]))


def _widened(location: str, output: Output) -> Output:
    if output.dtype.itemsize == 8:
        raise TreefoldError(
            "overflow",
            f"{output.name!r} has missing elements, and holds {_fill(output.dtype)}, which would mark them. "
            "Make it a float, as in float64(x).",
        )
    wide = replace(output, dtype=I8 if output.dtype == BOOL else np.dtype(f"i{2 * output.dtype.itemsize}"))
    narrow = array_for(locate(location), output)
    whole = box_of(output.shape)
    # A task may run twice, so it reads from a copy that it makes first.
    copy = replace(narrow, group=scratch_folder(location).child("narrow"))
    for chunk in chunks_touched(whole, narrow.chunks):
        box = overlap(chunk, whole)
        mask = _mask_file(location, output, chunk)
        if not copy.file_of(chunk).exists():
            narrow.file_of(chunk).copy_to(copy.file_of(chunk))
        values = copy.read(box).astype(wide.dtype)
        if mask.exists():
            gaps = np.unpackbits(np.frombuffer(mask.read(), np.uint8), count=values.size).view(BOOL)
            values[gaps.reshape(shape_of(box))] = _fill(wide.dtype)
        write_box(location, wide, box, values)
    return wide
