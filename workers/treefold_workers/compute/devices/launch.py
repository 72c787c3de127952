"""A loop that is ready to run, and the check that it stays within its memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from treefold_workers.compute.devices.view import View

Launcher: TypeAlias = Callable[[list[int], Sequence[View]], None]
"""Takes a launch's words, without the header's counts and tables, and the views that they point into."""


class Launch(NamedTuple):
    """Its strides are fixed, so it serves any views that are laid out like those it was prepared for."""

    runner: Launcher
    first_words: list[int]
    reaches: Sequence[range]
    """The offsets that it touches in each view."""
    scalar_count: int

    def run(self, views: Sequence[View], scalars: Sequence[int] = ()) -> None:
        """`scalars` are bits."""
        if len(scalars) != self.scalar_count:
            raise TypeError(f"A kernel for {self.scalar_count} scalars got {len(scalars)}")
        words = self.first_words.copy()
        for number, (view, touched) in enumerate(zip(views, self.reaches, strict=True)):
            memory, addresses, dtypes, _, offset, bounds = view
            low, high = (offset, offset) if isinstance(offset, int) else (offset.min(), offset.max())
            if low + touched.start < bounds.start or high + touched.stop > bounds.stop:
                raise IndexError(f"A kernel would leave view {number}: {touched} from {offset} of {bounds}")
            if memory is None:
                words.append(offset)
            else:
                for address, dtype in zip(addresses, dtypes, strict=True):
                    words.append(address + offset * dtype.itemsize)
        words += scalars
        self.runner(words, views)
