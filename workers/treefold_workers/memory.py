"""Memory that a thread uses again and again: touching fresh pages costs as much as decoding into them."""

import threading
import weakref
from dataclasses import dataclass

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.settings import MIB

KEPT_BYTES = 96 * MIB
"""The most that one thread keeps while it has no work."""
_LEAST_KEPT = 64 * 1024
_MOST_SLABS = 32
_CACHE_LINE = 64


@dataclass(eq=False)
class _Slab:
    memory: memoryview
    loan: weakref.ref[Array]
    """Every view of the slab holds this array, so the slab is free exactly when it has died."""


class _Pool(threading.local):
    def __init__(self) -> None:
        self.slabs: list[_Slab] = []
        """The one that was lent longest ago comes first."""
        self.keeps = True

    def lend(self, size: int) -> Array:
        if not (self.keeps and _LEAST_KEPT <= size <= KEPT_BYTES):
            self._make_room(size)
            return _aligned(size)
        fitting = [
            slab for slab in self.slabs if size <= len(slab.memory) <= 2 * size and slab.loan() is None
        ]
        if fitting:
            best = min(reversed(fitting), key=lambda slab: len(slab.memory))
            self.slabs.remove(best)
            memory = best.memory
        else:
            self._make_room(size)
            memory = _aligned(size).data
        loan = np.frombuffer(memory, U8)
        self.slabs = [*self.slabs[1 - _MOST_SLABS :], _Slab(memory, weakref.ref(loan))]
        return loan

    def _make_room(self, size: int) -> None:
        """Past what is always kept, the pool grows only as far as its slabs are in use together."""
        excess = min(size, self.size + size - KEPT_BYTES) if size >= _LEAST_KEPT else 0
        for slab in [slab for slab in self.slabs if slab.loan() is None] if excess > 0 else ():
            if excess > 0:
                self.slabs.remove(slab)
                excess -= len(slab.memory)

    @property
    def size(self) -> int:
        return sum(len(slab.memory) for slab in self.slabs)


_pool = _Pool()


def borrow(size: int) -> Array:
    """At least `size` bytes that hold anything. They go back when the last view of them dies."""
    return _pool.lend(size)


def keep_little() -> None:
    """For a thread that has run out of work."""
    while _pool.size > KEPT_BYTES:
        del _pool.slabs[0]


def keep_nothing() -> None:
    """For a thread of which there may be a hundred."""
    _pool.keeps = False


def _aligned(size: int) -> Array:
    memory = np.empty(size + _CACHE_LINE, U8)
    skip = -memory.ctypes.data % _CACHE_LINE
    return memory[skip : skip + size]


class Buffer:
    """A reader's scratch memory. Each `take` may overwrite the one before."""

    def __init__(self) -> None:
        self._memory: Array = np.empty(0, U8)

    def take(self, size: int, slack: int = 0) -> Array:
        """`slack` is added when the buffer must grow, for sizes that vary from call to call."""
        if size > len(self._memory):
            self._memory = np.empty(0, U8)
            self._memory = borrow(size + slack)
        return self._memory[:size]
