"""Small TIFF files in memory, made from parts of a real one. They are all that GDAL gets to open.

Given the file itself, GDAL would follow the paths and URLs in its metadata, outside the roots.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from uuid import uuid4

from treefold_engine.dtypes import Array

_SHORT, _LONG, _DOUBLE = 3, 4, 12
_WIDTH, _HEIGHT, _BITS, _PHOTOMETRIC, _SAMPLES, _EXTRA_SAMPLES, _FORMAT = 256, 257, 258, 262, 277, 338, 339
_STRIP_START, _STRIP_ROWS, _STRIP_BYTES = 273, 278, 279
_TILE_WIDTH, _TILE_HEIGHT, _TILE_START, _TILE_BYTES = 322, 323, 324, 325
_PIXEL_SCALE, _TIE_POINTS = 33550, 33922
_ENCODING_TAGS = (
    *(_BITS, _PHOTOMETRIC, _SAMPLES, _EXTRA_SAMPLES, _FORMAT),
    *(259, 266, 284, 317, 320, 332),  # Compression, bit order, interleaving, predictor, palette, inks.
    *(292, 293, 347, 50674),  # The settings of fax, JPEG and LERC.
    *(318, 529, 530, 531, 532),  # Those of Lab and YCbCr.
)
_HEADER_BYTES = 16


class _Tag(NamedTuple):
    type: int
    length: int
    content: bytes


@dataclass(frozen=True)
class PageEncoding:
    """How a page is encoded, and any other tags of it that were asked for."""

    byteorder: str
    is_tiled: bool
    tags: tuple[tuple[int, _Tag], ...]

    @classmethod
    def of(cls, page: Any, also: tuple[int, ...] = ()) -> PageEncoding:
        found = (page.tags[code].astuple() for code in (*_ENCODING_TAGS, *also) if code in page.tags)
        tags = tuple((code, _Tag(int(type), length, content)) for code, type, length, content, _ in found)
        return cls(page.parent.byteorder, page.is_tiled, tags)

    def one_plane(self) -> PageEncoding:
        """Of a page whose bands are stored apart."""
        tags = {code: tag for code, tag in self.tags if code not in (_SAMPLES, _EXTRA_SAMPLES)}
        for code in tags.keys() & {_BITS, _FORMAT}:
            tags[code] = tags[code]._replace(
                length=1, content=tags[code].content[: len(tags[code].content) // tags[code].length]
            )
        return replace(self, tags=tuple((tags | {_PHOTOMETRIC: self._tag(_SHORT, 1)}).items()))

    def decode(self, block: bytes, rows: int, columns: int) -> Array:
        """A tile's or a strip's rows, columns and bands."""
        with _opened(self._file(block, rows, columns), {}) as dataset:
            values: Array = dataset.read()
            return values.transpose(1, 2, 0)

    @contextmanager
    def without_pixels(self, sidecars: Mapping[str, bytes]) -> Iterator[Any]:
        """rasterio's dataset. Ask it for no pixels, masks or overviews: GDAL would look for other files."""
        with _opened(self._file(b"", 16, 16), sidecars) as dataset:
            yield dataset

    def _tag(self, type: int, *numbers: float) -> _Tag:
        letters = {_SHORT: "H", _LONG: "I", _DOUBLE: "d"}[type] * len(numbers)
        return _Tag(type, len(numbers), struct.pack(self.byteorder + letters, *numbers))

    def _file(self, block: bytes, rows: int, columns: int) -> bytes:
        """A BigTIFF of one block. tifffile writes only the encodings that it knows."""
        start = _HEADER_BYTES if block else 0
        sizes = {_WIDTH: columns, _HEIGHT: rows}
        if self.is_tiled:
            sizes |= {_TILE_WIDTH: columns, _TILE_HEIGHT: rows, _TILE_START: start, _TILE_BYTES: len(block)}
        else:
            sizes |= {_STRIP_ROWS: rows, _STRIP_START: start, _STRIP_BYTES: len(block)}
        tags = dict(self.tags) | {code: self._tag(_LONG, size) for code, size in sizes.items()}
        if block:  # rasterio warns of an image that has no place.
            tags[_PIXEL_SCALE] = self._tag(_DOUBLE, 2, 2, 0)
            tags[_TIE_POINTS] = self._tag(_DOUBLE, 0, 0, 0, 1, 1, 0)
        order, body, entries = self.byteorder, bytearray(block), []
        for code, (type, length, content) in sorted(tags.items()):
            field = content
            if len(content) > 8:
                field = struct.pack(f"{order}Q", _HEADER_BYTES + len(body))
                body += content
            entries.append(struct.pack(f"{order}HHQ8s", code, type, length, field))
        byte_order = b"II" if order == "<" else b"MM"
        header = struct.pack(f"{order}2sHHHQ", byte_order, 43, 8, 0, _HEADER_BYTES + len(body))
        return b"".join([header, body, struct.pack(f"{order}Q", len(entries)), *entries, bytes(8)])


@contextmanager
def _opened(content: bytes, sidecars: Mapping[str, bytes]) -> Iterator[Any]:
    from rasterio.io import MemoryFile

    folder = uuid4().hex
    with ExitStack() as stack:
        for suffix, sidecar in sidecars.items():
            stack.enter_context(MemoryFile(sidecar, dirname=folder, filename=f"scene{suffix}"))
        file = stack.enter_context(MemoryFile(content, dirname=folder, filename="scene.tif"))
        yield stack.enter_context(file.open(driver="GTiff"))
