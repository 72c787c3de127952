"""Where a source's boxes lie in local files, through any selections and transpositions."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import Arranged, Selected
from treefold_engine.chunking import Box
from treefold_workers.formats.layouts.places import InFiles, in_files
from treefold_workers.storage import RealPaths

_FORWARDS = 0, slice(None, None, 1)


def source_in_files(source: Source, boxes: Iterable[Box], paths: RealPaths) -> Iterator[InFiles]:
    """It ends at the first box that must be read in Python. Boxes have no steps."""
    if isinstance(source, Selected):
        picked = takewhile(_is_plain, map(source.in_source, boxes))
        inner = source_in_files(source.source, (box for box, _ in picked), paths)
        return _with_axes(inner, [axis for axis, each in enumerate(source.index) if isinstance(each, range)])
    if isinstance(source, Arranged):
        places = [source.axes.index(axis) for axis in range(len(source.source.info.shape))]
        inner = source_in_files(
            source.source, (tuple(box[place] for place in places) for box in boxes), paths
        )
        return _with_axes(inner, source.axes)
    return in_files(source, boxes, paths)


def _is_plain(picked: tuple[Box, list[slice | int]]) -> bool:
    box, picks = picked
    return all(span.step == 1 for span in box) and all(pick in _FORWARDS for pick in picks)


def _with_axes(blocks: Iterator[InFiles], axes: Iterable[int | None]) -> Iterator[InFiles]:
    for block in blocks:
        yield block._replace(strides=tuple(0 if axis is None else block.strides[axis] for axis in axes))
