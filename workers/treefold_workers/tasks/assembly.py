"""Putting one block together from parts, which may be packed in different ways."""

import math
from collections.abc import Hashable

import numpy as np

from treefold_engine.arrays.source import Block
from treefold_engine.decoding import decode_array, form_of, with_gaps
from treefold_engine.dtypes import Array, DType, native
from treefold_workers.memory import borrow


def empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """In memory that the thread has used before, if it can."""
    return np.ndarray(shape, dtype, borrow(math.prod(shape) * dtype.itemsize))


class Assembly:
    """Values stay as they are stored while all the parts agree on what they mean."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._whole: Block | None = None
        self._gaps: Array | None = None

    def put(self, place: tuple[slice, ...], part: Block) -> None:
        if self._whole is None:
            self._whole = Block(empty(self._shape, native(part.values.dtype)), part.decoding)
        if self._gaps is None and _meaning(part) != _meaning(self._whole):
            with np.errstate(all="ignore"):  # What has not been put yet holds anything.
                values, self._gaps = map(np.array, decode_array(*self._whole[:2]))
            self._whole = Block(values, part.decoding)
        if self._gaps is None:
            self._whole.values[place] = part.values
        else:
            self._whole.values[place], self._gaps[place] = decode_array(*part[:2])

    def block(self) -> Block:
        assert self._whole is not None
        return self._whole if self._gaps is None else Block(*with_gaps(self._whole.values, self._gaps))


def _meaning(block: Block) -> Hashable:
    form, numbers = form_of(block.values.dtype, block.decoding)
    return form, tuple(number.tobytes() for number in numbers)
