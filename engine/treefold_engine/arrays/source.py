"""What tasks need of any source."""

from collections.abc import Generator, Iterable
from typing import NamedTuple, Protocol

from treefold_engine.chunking import Box
from treefold_engine.dtypes import Array
from treefold_engine.inputs import ArrayInfo, Decoding


class Block(NamedTuple):
    values: Array
    """As stored: any byte order and strides, not yet decoded. Read-only."""
    decoding: Decoding
    absent: tuple[str, ...] = ()
    """The names of the chunks that were not there, and were read as the fill value."""


class Source(Protocol):
    """An array that can be read box by box. It is small, picklable, and safe to share between threads."""

    @property
    def info(self) -> ArrayInfo: ...

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        """Read each box in turn. A block's memory may be reused once the next is asked for.

        No box is empty or crosses a seam between files. `boxes` may be consumed ahead, to prefetch.
        """


class TakesSteps:
    """Marks a source whose boxes may have any positive step."""
