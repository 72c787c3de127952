"""Where a box's values lie in local files, told so that native code can read them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from treefold_engine.chunking import Box
from treefold_engine.dtypes import DType
from treefold_engine.inputs import Decoding
from treefold_workers.storage import RealPaths, Stamp

COMPRESSORS = ("", "blosc", "lz4", "zstd", "zlib", "gzip")
WIDTHS = (2, 4, 8)


class Recipe(NamedTuple):
    """Codecs that native code can undo."""

    compressor: int = 0
    """Its number in `COMPRESSORS`."""
    width: int = 0
    """Of the values whose bytes were shuffled before that, if they were."""


@lru_cache(maxsize=64)
def recipe_of(names: tuple[str | None, ...]) -> Recipe | None:
    """From the codecs' names, in the order of encoding."""
    width = next((width for width in WIDTHS if names[:1] == (f"shuffle{width}",)), 0)
    compressor, *others = names[bool(width) :] or ("",)
    if others or compressor is None or compressor not in COMPRESSORS:
        return None
    return Recipe(COMPRESSORS.index(compressor), width)


class Place(NamedTuple):
    path: str
    """A real path that the job may read."""
    start: int
    length: int
    """-1 for all of the file."""
    size: int
    """Once decoded. With 0, only the file's stamp is checked."""
    stamp: Stamp | None
    note: tuple[dict[str, Stamp | None], str] | None = None
    """Where to note the stamp, and under which key, if none is expected."""


class InFiles(NamedTuple):
    """Places that are decoded one after another into a buffer, and how a box then lies in that."""

    places: list[Place]
    recipe: Recipe
    dtype: DType
    strides: tuple[int, ...]
    offset: int
    """This and the strides count elements."""
    is_assembled: bool
    """If so, reading it in Python would copy it together, in C order."""
    decoding: Decoding | None = None
    """A source adds this."""

    @property
    def form(self) -> tuple[object, ...]:
        """Equal where bytes become values in the same way. Equal scales may differ in their dtypes."""
        decoding = self.decoding
        return self.recipe, self.dtype, decoding, decoding and (type(decoding.scale), type(decoding.offset))


def in_files(holder: object, boxes: Iterable[Box], paths: RealPaths) -> Iterator[InFiles]:
    """Of a source or a layout. It ends at the first box that must be read in Python. Boxes have no steps."""
    find = getattr(holder, "in_files", None)
    return find(boxes, paths) if find else iter(())


@lru_cache(maxsize=64)
def side_by_side(
    box: Box, chunk_shape: tuple[int, ...], order: tuple[int, ...] | None
) -> tuple[list[tuple[int, ...]], tuple[int, ...], int] | None:
    """A box's chunks, and its strides and offset once they lie one after another.

    None if it has no strides then, or fills too little of them to be worth the memory.
    """
    numbers = [range(span.start // n, span[-1] // n + 1) for span, n in zip(box, chunk_shape, strict=True)]
    count, size = prod(map(len, numbers)), prod(chunk_shape)
    if count > 1 and (order or count * size > 2 * prod(map(len, box))):
        return None
    strides, offset, within, between = [0] * len(box), 0, 1, size
    for axis in reversed(order or range(len(box))):
        length = chunk_shape[axis]
        if len(numbers[axis]) > 1 and length > 1 and within * length != between:
            return None
        strides[axis] = (within if length > 1 else between) * (len(box[axis]) > 1)
        offset += box[axis].start % length * within
        within, between = within * length, between * len(numbers[axis])
    return list(product(*numbers)), tuple(strides), offset


def stacked(pieces: list[InFiles], lengths: list[int], axis: int, shape: tuple[int, ...]) -> InFiles | None:
    """Boxes that follow each other along an axis, as one of this shape. None as for `side_by_side`."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    form, itemsize = first.form, first.dtype.itemsize
    sizes = [sum([place.size for place in piece.places]) // itemsize for piece in pieces]
    stride = max(piece.strides[axis] for piece in pieces) or sizes[0]
    strides = (*first.strides[:axis], stride, *first.strides[axis + 1 :])
    flat = (*strides[:axis], 0, *strides[axis + 1 :])
    filled, position = 0, first.offset
    for piece, length, size in zip(pieces, lengths, sizes, strict=True):
        if piece.form != form or piece.strides != (strides if length > 1 else flat):
            return None
        if filled + piece.offset != position:
            return None
        filled, position = filled + size, position + length * stride
    if filled > 2 * prod(shape):
        return None
    places = [place for piece in pieces for place in piece.places]
    return first._replace(places=places, strides=strides, is_assembled=True)
