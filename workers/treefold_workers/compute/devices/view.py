"""A strided window on a device's memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import I64, Array, DType


class View(NamedTuple):
    """Arrays that are walked together, such as a state's fields. Strides and offsets count elements.

    It has no shape: a launch brings that, and is checked against `bounds`, since machine code checks nothing.
    """

    memory: Any
    """What keeps the addresses alive; None for an index, whose offset is its value."""
    addresses: tuple[int, ...]
    dtypes: tuple[DType, ...]
    strides: tuple[int, ...]
    offset: Any
    """An int. For a tape it may be an array, with one for each turn."""
    bounds: range

    def at(self, corner: Iterable[int | Array]) -> View:
        offset = self.offset + sum(map(mul, corner, self.strides))
        return View(self.memory, self.addresses, self.dtypes, self.strides, offset, self.bounds)

    def shifted(self, shift: int) -> View:
        return self.strided(self.strides, shift) if shift else self

    def strided(self, strides: Iterable[int], shift: int = 0) -> View:
        return View(
            self.memory, self.addresses, self.dtypes, tuple(strides), self.offset + shift, self.bounds
        )

    def arrays(self, raw: Array, base: int, shape: Sequence[int]) -> tuple[Array, ...]:
        """The fields within `raw`, host bytes that mirror the memory from address `base` on."""
        return tuple(
            np.ndarray(
                shape, d, raw, at - base + self.offset * d.itemsize, [s * d.itemsize for s in self.strides]
            )
            for at, d in zip(self.addresses, self.dtypes, strict=True)
        )


def index_view(strides: Sequence[int], offset: int = 0) -> View:
    return View(None, (0,), (I64,), tuple(strides), offset, range(-(2**63), 2**63))


def reach(shape: Sequence[int], strides: Sequence[int]) -> range:
    """The offsets from the lowest that a walk touches to the highest."""
    ends = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return range(sum(end for end in ends if end < 0), sum(end for end in ends if end > 0) + 1)


def memory_order(strides: Sequence[int]) -> list[int]:
    """The axes from outermost to innermost."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> tuple[int, ...]:
    """Strides with no gaps, for axes in `order` from outermost in. An axis of length 1 broadcasts."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = step if shape[axis] > 1 else 0
        step *= shape[axis]
    return tuple(strides)


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def element_strides(array: Array) -> tuple[int, ...]:
    return in_elements(array.shape, array.strides, array.itemsize)


def in_elements(shape: Sequence[int], byte_strides: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """An axis of length 1 broadcasts."""
    return tuple(stride // itemsize if n > 1 else 0 for n, stride in zip(shape, byte_strides, strict=True))
