"""An amount of storage, by what it is for."""

from collections.abc import Iterable
from typing import NamedTuple

from treefold_engine.errors import human_bytes


class Usage(NamedTuple):
    """In bytes."""

    uploads: int = 0
    results: int = 0
    scratch: int = 0
    states: int = 0

    @property
    def total(self) -> int:
        return sum(self)

    @staticmethod
    def sum(parts: Iterable["Usage"]) -> "Usage":
        return Usage(*map(sum, zip(*parts, strict=True)))

    def less(self, other: "Usage") -> "Usage":
        return Usage(*(ours - theirs for ours, theirs in zip(self, other, strict=True)))

    def told(self) -> str:
        parts = [f"{kind} {human_bytes(size)}" for kind, size in self._asdict().items() if size]
        return human_bytes(self.total) + (f" ({', '.join(parts)})" if parts else "")
