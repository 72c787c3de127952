"""Memory that a thread uses again and again: touching fresh pages costs as much as decoding into them."""

import threading
import weakref
from dataclasses import dataclass

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.settings import MIB

KEPT_BYTES = 96 * MIB
"""The most that one thread keeps between reads."""
_LEAST_KEPT = 64 * 1024
_MOST_SLABS = 16
_CACHE_LINE = 64


@dataclass(eq=False)
class _Slab:
    memory: memoryview
    loan: weakref.ref[Array]
    """Every view of the slab holds this array, so the slab is free exactly when it has died."""


class _Pool(threading.local):
    def __init__(self) -> None:
        self.slabs: list[_Slab] = []
        self.keeps = True

    def lend(self, size: int) -> Array:
        if not (self.keeps and _LEAST_KEPT <= size <= KEPT_BYTES):
            return _aligned(size)
        fitting = [slab for slab in self.slabs if size <= len(slab.memory) and slab.loan() is None]
        if fitting:
            best = min(fitting, key=lambda slab: len(slab.memory))
            self.slabs.remove(best)
            memory = best.memory
        else:
            # Compressed chunks differ a little in size, so slabs that are nearly large enough would pile up.
            self.slabs = [s for s in self.slabs if s.loan() is not None or len(s.memory) < 0.8 * size]
            memory = _aligned(size).data
        loan = np.frombuffer(memory, U8)
        self.slabs.append(_Slab(memory, weakref.ref(loan)))
        while len(self.slabs) > _MOST_SLABS or sum(len(slab.memory) for slab in self.slabs) > KEPT_BYTES:
            del self.slabs[0]
        return loan


_pool = _Pool()


def keep_nothing() -> None:
    """For a thread of which there may be a hundred."""
    _pool.keeps = False


class Buffer:
    """Scratch memory for one reader. Each `take` may overwrite the one before."""

    def __init__(self) -> None:
        self._memory: Array = np.empty(0, U8)

    def take(self, size: int, slack: int = 0) -> Array:
        """`slack` is added when the buffer must grow, for sizes that vary from call to call."""
        if size > len(self._memory):
            self._memory = np.empty(0, U8)
            self._memory = _pool.lend(size + slack)
        return self._memory[:size]


def _aligned(size: int) -> Array:
    memory = np.empty(size + _CACHE_LINE, U8)
    skip = -memory.ctypes.data % _CACHE_LINE
    return memory[skip : skip + size]
