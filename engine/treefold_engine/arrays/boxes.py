"""Cutting arrays into boxes."""

from collections.abc import Iterable, Iterator
from itertools import product

from treefold_engine.chunking import Box, box_of, ceil_div


def chunks_touched(box: Box, chunks: tuple[int, ...]) -> Iterator[Box]:
    """The whole chunks of a regular grid that `box` touches, in C order."""
    if not all(box):  # The other axes may be too long to list.
        return iter(())
    return product(
        *(
            [range(i * c, (i + 1) * c) for i in range(r.start // c, ceil_div(r.stop, c))]
            for r, c in zip(box, chunks, strict=True)
        )
    )


def overlap(a: Box, b: Box) -> Box:
    return tuple(range(max(r.start, s.start), min(r.stop, s.stop)) for r, s in zip(a, b, strict=True))


def slab_shape(shape: tuple[int, ...], elements: int) -> tuple[int, ...]:
    """The largest chunk of at most `elements` whose copies follow one another in C order."""
    slab = []
    for length in reversed(shape):
        slab.append(max(1, min(length, elements)))
        elements //= max(1, length)
    return tuple(reversed(slab))


def slabs(shape: tuple[int, ...], elements: int) -> Iterator[Box]:
    """Boxes of at most `elements` that cover an array in C order."""
    whole = box_of(shape)
    return (overlap(chunk, whole) for chunk in chunks_touched(whole, slab_shape(shape, elements)))


def slices_of(box: Box) -> tuple[slice, ...]:
    return tuple(slice(axis.start, axis.stop, axis.step) for axis in box)


CONTIGUOUS_BYTES = 8 * 2**20
"""Large enough to hide the cost of requesting a range, small enough to share out."""


def contiguous_chunks(shape: tuple[int, ...], itemsize: int, order: Iterable[int]) -> tuple[int, ...]:
    """A chunk shape for an array that has none. `order` lists the axes from slowest to fastest."""
    axes = list(order)
    slab = slab_shape(tuple(shape[axis] for axis in axes), CONTIGUOUS_BYTES // max(1, itemsize))
    return tuple(slab[axes.index(axis)] for axis in range(len(shape)))
