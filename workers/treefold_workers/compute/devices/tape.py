"""Native calls that are made turn after turn without Python, each turn with words of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treefold_engine.dtypes import I64, Array
from treefold_workers.compute.compiler.routine import Routine
from treefold_workers.compute.compiler.targets import KERNEL, Kernel, linked
from treefold_workers.compute.devices.view import address_of


class Tape:
    def __init__(self, turns: int) -> None:
        self._turns = turns
        self._steps: list[tuple[int, int, int, bool]] = []
        self._owners: list[Any] = []

    def add(self, code: Kernel, words: Sequence[int | Array], may_fail: bool = False) -> None:
        """A word is the same in every turn, or an array with one for each."""
        table = np.empty((self._turns, len(words)), I64)
        table[:] = [0 if isinstance(word, np.ndarray) else word for word in words]
        for column, word in enumerate(words):
            if isinstance(word, np.ndarray):
                table[:, column] = word
        self.keep(code, table)
        self._steps.append((code.address, address_of(table), table.strides[0], may_fail))

    def keep(self, *owners: Any) -> None:
        """What the words point to."""
        self._owners += owners

    def play(self, turns: range) -> int:
        """Gives the turn in which a step failed, or else the end. No later step has run."""
        if not 0 <= turns.start <= turns.stop <= self._turns:
            raise IndexError(f"A tape of {self._turns} turns has no {turns}")
        steps = np.array(self._steps, I64)
        return _player().call(address_of(steps), len(steps), turns.start, turns.stop)


@linked
def _player() -> Routine:
    f = Routine(KERNEL, 4)
    steps, count, first, stop = f.arguments
    with f.each(first, stop) as turn, f.each(0, count) as number:
        code, table, stride, may_fail = (steps + number * 32).loads(4)
        words = table + turn * stride
        with f.provided(may_fail), f.provided(f.invoke(code, words) == 0):
            f.give(turn)
        with f.provided(may_fail == 0):
            f.do(f"call void {code.pointer}(ptr {words.pointer})")
    f.give(stop)
    return f
