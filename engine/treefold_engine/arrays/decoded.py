"""Reading decoded values into memory, for coordinates and labels. Kernels decode operands themselves."""

from itertools import product

import numpy as np

from treefold_engine.arrays.absences import note_absent
from treefold_engine.arrays.progress import tick
from treefold_engine.arrays.source import Block, Source
from treefold_engine.chunking import AxisChunks, Box, box_of, part_of, shape_of, slices_within
from treefold_engine.decoding import decode_array
from treefold_engine.dtypes import Array, has_nan, kind


def read_decoded(source: Source, box: Box | None = None) -> tuple[Array, Array]:
    """The values in a box (default: all) and which of them are missing, NaN and NaT included.

    Missing cells hold NaN or NaT where the dtype has one.
    """
    info = source.info
    box = box_of(info.shape) if box is None else box
    values = np.empty(shape_of(box), info.dtype)
    missing = np.zeros(shape_of(box), bool)
    parts = list(product(*map(AxisChunks.by_file, info.chunks, box)))
    if parts:
        for block, part in zip(source.blocks(parts), parts, strict=True):
            note_absent(block.absent)
            tick()
            place = slices_within(part, box)
            _decode(block, part_of(values, place), part_of(missing, place))
    return values, missing


def _decode(block: Block, values: Array, missing: Array) -> None:
    values[...], missing[...] = decode_array(block.values, block.decoding)
    if has_nan(values.dtype):
        missing |= np.isnan(values)
        values[missing] = "NaT" if kind(values.dtype) in "mM" else np.nan
