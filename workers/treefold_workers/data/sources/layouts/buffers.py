"""A reader's scratch memory."""

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_workers.memory import KEPT_BYTES, borrow

__all__ = ["KEPT_BYTES", "Buffer"]


class Buffer:
    """Each `take` may overwrite the one before."""

    def __init__(self) -> None:
        self._memory: Array = np.empty(0, U8)

    def take(self, size: int, slack: int = 0) -> Array:
        """`slack` is added when the buffer must grow, for sizes that vary from call to call."""
        if size > len(self._memory):
            self._memory = np.empty(0, U8)
            self._memory = borrow(size + slack)
        return self._memory[:size]
