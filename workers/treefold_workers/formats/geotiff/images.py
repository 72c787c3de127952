"""The images in a TIFF file, and where their tiles or strips are.

tifffile parses them. The common forms are decoded here or by tifffile, and all others by GDAL.
"""

from __future__ import annotations

import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import IO, Any, NamedTuple, cast

import numpy as np
from cachetools import LRUCache, cached

from treefold_engine.chunking import ceil_div
from treefold_engine.dtypes import I64, Array, DType
from treefold_engine.errors import unreadable
from treefold_engine.settings import MIB
from treefold_workers.formats.causes import cause_of
from treefold_workers.formats.container import parsing
from treefold_workers.formats.geotiff.meaning import Meaning
from treefold_workers.formats.geotiff.page_encoding import PageEncoding
from treefold_workers.formats.layouts.chunked import Chunked, ChunkIndex
from treefold_workers.formats.layouts.codecs import CODECS, Codecs, CorruptChunk, Transform
from treefold_workers.formats.layouts.contiguous import Contiguous, packed_strides
from treefold_workers.formats.layouts.extents import Extent
from treefold_workers.formats.layouts.layout import FileOrigin, Layout
from treefold_workers.storage import File, Location, Stamp
from treefold_workers.storage.seekable import Seekable

_DIRECT = {
    "NONE": [],
    "ADOBE_DEFLATE": [CODECS["zlib"]],
    "DEFLATE": [CODECS["zlib"]],
    "ZSTD": [CODECS["zstd"]],
}
_COMMON = {*_DIRECT, "LZW", "PACKBITS", "LZMA"}
_OLD_JPEG = 6
_NO_PREDICTOR, _HORIZONTAL = 1, 2
_MOST_PAGES = 1000
_INDEX_CACHE_BYTES = 128 * MIB


@contextmanager
def reading_pages(location: Location, stamp: Stamp) -> Iterator[list[Any]]:
    import tifffile

    with (
        parsing(location, "TIFF"),
        location.open(stamp) as file,
        tifffile.TiffFile(cast(IO[bytes], Seekable(file, location.remote)), size=file.size) as tiff,
    ):
        pages = [page.aspage() for _, page in zip(range(_MOST_PAGES), tiff.pages, strict=False)]
        _check_whole(file, tiff.tiff, pages)
        yield pages


def _check_whole(file: File, form: Any, pages: list[Any]) -> None:
    """tifffile passes over what it cannot read, which could be the mask or the nodata value."""
    following = 1
    for page in pages:
        (tags,) = struct.unpack(form.tagnoformat, file.read(page.offset, form.tagnosize))
        if tags != len(page.tags):
            raise ValueError("a tag cannot be read")
        end = page.offset + form.tagnosize + tags * form.tagsize
        (following,) = struct.unpack(form.offsetformat, file.read(end, form.offsetsize))
    if following and len(pages) < _MOST_PAGES:
        raise ValueError("an image's directory cannot be read")


@dataclass(frozen=True)
class Image:
    """One page, as an array of planes, rows, columns and samples. Its bands are the planes or the samples."""

    location: Location
    stamp: Stamp
    page: int
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    dtype: DType
    contiguous: Contiguous | None
    is_common: bool

    @classmethod
    def of(cls, page: Any, meaning: Meaning, location: Location, stamp: Stamp) -> Image:
        planes, depth, rows, columns, samples = page.shaped
        # These need more than a block's own bytes to decode it.
        if depth != 1 or page.compression == _OLD_JPEG or (meaning.is_converted and planes > 1):
            raise unreadable(
                f"{location} has a depth, old-style JPEG, or colours other than RGB in separate planes. "
                "Write it again with gdal_translate."
            )
        dtype, is_common = meaning.dtype, _is_common(page, meaning)
        samples = len(meaning.bands) // planes
        shape = (planes, rows, columns, samples)
        block = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, columns)
        contiguous = None
        is_plain = is_common and page.is_final and _has_whole_samples(page)
        if is_plain and sum(page.databytecounts) >= page.nbytes:
            stored = dtype.newbyteorder(page.parent.byteorder)
            strides = packed_strides(shape, dtype.itemsize)
            contiguous = Contiguous(location, stamp, page.dataoffsets[0], shape, stored, strides)
        return cls(location, stamp, page.index, shape, (1, *block, samples), dtype, contiguous, is_common)

    @property
    def origin(self) -> FileOrigin:
        return FileOrigin(((self.location, self.stamp),), (self.page, self.is_common))

    @property
    def bands(self) -> int:
        return self.shape[0] * self.shape[-1]

    def layout(self, fill: np.generic) -> Layout:
        """A writer leaves out the tiles that hold only `fill`."""
        return self.contiguous or Chunked(
            self, self.shape, self.dtype, self.chunk_shape, fill.tobytes(), reports_absent=False
        )

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(ceil_div, self.shape, self.chunk_shape))

    @property
    def remote(self) -> bool:
        return self.location.remote

    def open(self) -> _TiffFinder:
        return _TiffFinder(self)

    def name(self, index: ChunkIndex) -> str:
        return f"Block {list(index[:3])} of {self.location}"


def _is_common(page: Any, meaning: Meaning) -> bool:
    if getattr(page.compression, "name", None) not in _COMMON or meaning.is_converted or page.dtype is None:
        return False
    is_mask = page.bitspersample == page.samplesperpixel == 1
    is_real = page.dtype == meaning.dtype and page.dtype.kind != "c"
    return bool(is_mask or (is_real and _has_whole_samples(page)))


def _has_whole_samples(page: Any) -> bool:
    return bool(page.bitspersample == 8 * page.dtype.itemsize)


class _Blocks(NamedTuple):
    starts: Array
    lengths: Array
    direct: Codecs | None
    """For all but a last strip, which may be short."""
    is_tiled: bool
    decode: Callable[[bytes, ChunkIndex], Array]
    """Gives a plane, rows, columns and samples."""


@cached(
    LRUCache(_INDEX_CACHE_BYTES, getsizeof=lambda b: min(_INDEX_CACHE_BYTES, 6 * b.starts.nbytes + 2**15)),
    condition=threading.Condition(),
)
def _blocks_of(image: Image) -> _Blocks:
    with reading_pages(image.location, image.stamp) as pages:
        page = pages[image.page]
        starts = np.array(page.dataoffsets, I64).reshape(image.grid)
        lengths = np.array(page.databytecounts, I64).reshape(image.grid)
        if image.is_common:
            decode = partial(_by_tifffile, page.decode, image)
            return _Blocks(starts, lengths, _direct(page, image), page.is_tiled, decode)
        encoding = PageEncoding.of(page) if image.shape[0] == 1 else PageEncoding.of(page).one_plane()
        return _Blocks(starts, lengths, None, page.is_tiled, partial(_by_gdal, encoding, image))


def _by_tifffile(decode: Callable[..., Any], image: Image, block: bytes, index: ChunkIndex) -> Array:
    values: Array = decode(block, int(np.ravel_multi_index(index, image.grid)))[0]
    return values


def _by_gdal(encoding: PageEncoding, image: Image, block: bytes, index: ChunkIndex) -> Array:
    rows, columns = image.chunk_shape[1:3]
    if not encoding.is_tiled:
        rows = min(rows, image.shape[1] - index[1] * rows)
    return encoding.decode(block, rows, columns)[None]


def _direct(page: Any, image: Image) -> Codecs | None:
    chain = _DIRECT.get(page.compression.name)
    is_plain = _has_whole_samples(page) and page.parent.byteorder == "<" and page.fillorder == 1
    if chain is None or not is_plain:
        return None
    if page.predictor == _HORIZONTAL and image.dtype.kind in "iu":
        summing = partial(_sum_along_rows, image.chunk_shape, image.dtype)
        return Codecs.chain([Transform(summing, keeps_size=True), *chain])
    return Codecs.chain(chain) if page.predictor == _NO_PREDICTOR else None


def _sum_along_rows(shape: tuple[int, ...], dtype: DType, data: Array, out: Array) -> None:
    from imagecodecs import delta_decode

    delta_decode(data.view(dtype).reshape(shape), axis=2, out=out.view(dtype).reshape(shape))


class _TiffFinder:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._blocks = _blocks_of(image)
        self._file = image.location.open(image.stamp)

    def find(self, index: ChunkIndex) -> Extent | None:
        image, blocks = self._image, self._blocks
        start = int(blocks.starts[index])
        length = int(blocks.lengths[index])
        if length == 0:
            return None
        is_short = not blocks.is_tiled and (index[1] + 1) * image.chunk_shape[1] > image.shape[1]
        if blocks.direct is not None and not is_short:
            return Extent(self._file, start, length, blocks.direct)
        return Extent(self._file, start, length, Codecs(((Transform(partial(self._decode, index)), 0),)))

    def _decode(self, index: ChunkIndex, data: Array, out: Array) -> None:
        image = self._image
        try:
            values = self._blocks.decode(data.tobytes(), index)
        except Exception as error:
            raise CorruptChunk(cause_of(error)) from error
        chunk = out.view(image.dtype).reshape(image.chunk_shape)
        within = zip(index, image.chunk_shape, image.shape, strict=True)
        needed = tuple(min(size, length - number * size) for number, size, length in within)
        if any(found < least for found, least in zip(values.shape, needed, strict=True)):
            raise CorruptChunk(f"it decodes to {values.size:,} values, not {prod(needed):,}")
        inside = tuple(map(slice, needed))
        chunk[inside] = values[inside]

    def check_unchanged(self, surely: bool) -> None:
        self._file.check_unchanged()

    def close(self) -> None:
        self._file.close()
