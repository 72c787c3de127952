"""A way to compute something, by which the planner compares its choices."""

from dataclasses import replace
from typing import NamedTuple

from treefold_engine.planning.blocks import Budget
from treefold_engine.planning.passes import Pass


class Way(NamedTuple):
    """The passes that make it, after those that leave something in scratch storage for them."""

    before: list[Pass]
    passes: list[Pass]

    @property
    def bytes_read(self) -> int:
        return sum(each.bytes_read for each in (*self.before, *self.passes))

    @property
    def bytes_moved(self) -> int:
        return sum(each.bytes_read + each.bytes_written for each in (*self.before, *self.passes))

    def fits(self, budget: Budget) -> bool:
        return all(
            each.memory <= replace(budget, device=each.device).memory for each in (*self.before, *self.passes)
        )
