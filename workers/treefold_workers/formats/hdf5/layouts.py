"""Reading a dataset's values: past HDF5 and its one lock where the filters are common, else through it."""

from __future__ import annotations

import threading
from array import array
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from operator import mul
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from treefold_engine.arrays.boxes import chunks_touched, contiguous_chunks, slices_of
from treefold_engine.chunking import Box, ceil_div, shape_of
from treefold_engine.dtypes import I64, U8, Array, DType
from treefold_engine.errors import unreadable
from treefold_engine.settings import MIB
from treefold_workers.formats.hdf5.library import Hdf5File
from treefold_workers.formats.layouts.bounded import COMPRESSORS, check_at_most, decompress
from treefold_workers.formats.layouts.chunked import Chunked, ChunkIndex, most_encoded
from treefold_workers.formats.layouts.codecs import (
    CHECKSUM_BYTES,
    CODECS,
    DECLARED_SIZES,
    Codec,
    Codecs,
    CorruptChunk,
    shuffle,
    unpack_header,
)
from treefold_workers.formats.layouts.contiguous import Contiguous, packed_strides
from treefold_workers.formats.layouts.extents import Extent
from treefold_workers.formats.layouts.layout import FileOrigin, Layout, RawBlock
from treefold_workers.formats.layouts.places import Place, Recipe, recipe_of
from treefold_workers.memory import Buffer
from treefold_workers.storage import RealPaths

_SHUFFLE, _BLOSC = 2, 32001
_SNAPPY = 3
"""Of Blosc's compressors, the one that only HDF5's plugin has."""
_FILTERS = {1: "zlib", 3: "fletcher32", 307: "bz2", 32001: "blosc", 32015: "zstd"}
_LZ4, _BITSHUFFLE = 32004, 32008
_INDEX_CACHE_BYTES = 256 * MIB
_MOST_LISTED = 64


def layout_of(
    file: Hdf5File, dataset: Any, shape: tuple[int, ...], title: str, unwritten: np.generic | None = None
) -> Layout:
    """`shape` exceeds the dataset's where NetCDF has grown a dimension without writing to this variable.

    `unwritten` is what NetCDF reads there, even if filling was turned off.
    """
    import h5py

    dtype = np.dtype(dataset.dtype.str)
    fill = np.array(dataset.fillvalue if unwritten is None else unwritten).astype(dtype).tobytes()
    properties = dataset.id.get_create_plist()
    filters = [properties.get_filter(number) for number in range(properties.get_nfilters())]
    # HDF5 can describe numbers that NumPy cannot, and its versions differ on where a user block puts chunks.
    is_plain = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True)
    if is_plain and not dataset.file.userblock_size:
        if dataset.chunks is None and (offset := dataset.id.get_offset()) is not None:
            return Contiguous(
                file.location, file.stamp, offset, shape, dtype, packed_strides(shape, dtype.itemsize)
            )
        chain = _direct_chain(filters, dtype)
        if (
            dataset.chunks is not None
            and chain is not None
            and shape == dataset.shape
            and _can_index(dataset)
        ):
            store = Hdf5Chunks(file, dataset.name, title, chain, shape, dataset.chunks)
            if prod(map(ceil_div, shape, dataset.chunks)) <= _MOST_LISTED:
                store = replace(store, listed=_list_chunks(store, dataset).tobytes())
            return Chunked(store, shape, dtype, dataset.chunks, fill, reports_absent=False)
    for code, _, _, name in filters:
        if not _is_available(code):
            raise unreadable(
                f"{title} uses the HDF5 filter {code} ({name.decode(errors='replace')[:40] or 'unnamed'}), "
                "which is not supported. Write it with deflate, zstd or no compression."
            )
    # With a compressor, bitshuffle frames a chunk as the LZ4 filter does.
    codes = tuple(
        _LZ4 if code == _BITSHUFFLE and any(values[4:5]) else code for code, _, values, _ in filters
    )
    return ThroughLibrary(file, dataset.name, shape, dtype, dataset.chunks, fill, codes)


def _direct_chain(filters: list[Any], dtype: DType) -> tuple[Codec, ...] | None:
    codes = [code for code, *_ in filters]
    # Edge chunks may be stored unfiltered with no mark. After a shuffle alone, that would go unseen.
    if codes == [_SHUFFLE] or not all(code == _SHUFFLE or code in _FILTERS for code in codes):
        return None
    if any(code == _BLOSC and values[6:7] == (_SNAPPY,) for code, _, values, _ in filters):
        return None
    chain = tuple(
        shuffle(values[0] if values else dtype.itemsize) if code == _SHUFFLE else CODECS[_FILTERS[code]]
        for code, _, values, _ in filters
    )
    return None if Codecs.chain(chain) is None else chain


def _can_index(dataset: Any) -> bool:
    """HDF5 2.0 lists wrong positions for chunks if the one unlimited axis is not the first."""
    return bool(dataset.maxshape.count(None) != 1 or dataset.maxshape[0] is None)


def _is_available(code: int) -> bool:
    import h5py

    if not h5py.h5z.filter_avail(code):
        import hdf5plugin  # noqa: F401 (registers its filters)
    return bool(h5py.h5z.filter_avail(code))


@dataclass(frozen=True)
class Hdf5Chunks:
    file: Hdf5File
    path: str
    title: str
    chain: tuple[Codec, ...]
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    listed: bytes | None = None
    """The table of a few chunks travels with them, so that no task opens a small file with h5py."""

    @property
    def origin(self) -> FileOrigin:
        return FileOrigin(((self.file.location, self.file.stamp),), self.path)

    @property
    def remote(self) -> bool:
        return self.file.location.remote

    def open(self) -> _Hdf5Finder:
        return _Hdf5Finder(self)

    def placer(self, paths: RealPaths, chunk_bytes: int) -> _Hdf5Placer | None:
        recipe, path = (
            recipe_of(tuple([codec.name for codec in self.chain])),
            paths.of_file(self.file.location),
        )
        return None if recipe is None or path is None else _Hdf5Placer(self, recipe, path, chunk_bytes)

    def name(self, index: ChunkIndex) -> str:
        return f"Chunk {list(index)} of {self.title}"

    @property
    def weights(self) -> tuple[int, ...]:
        """Turn a chunk's index into its number in C order."""
        return _weights(self.shape, self.chunk_shape)

    def lookup(self) -> Callable[[ChunkIndex], list[int] | None]:
        """Gives a chunk's offset, length and skipped filters, if it was written."""
        table = _chunk_table(self).ravel().data if self.listed is None else memoryview(self.listed)
        cells, weights = table.cast("B").cast("q") if table else [], self.weights
        count = len(cells) // 4

        def find(index: ChunkIndex) -> list[int] | None:
            number = sum(map(mul, index, weights))
            column = bisect_left(cells, number, 0, count)
            return (
                list(cells[count + column :: count]) if column < count and cells[column] == number else None
            )

        return find


@lru_cache(maxsize=64)
def _weights(shape: tuple[int, ...], chunk_shape: tuple[int, ...]) -> tuple[int, ...]:
    return packed_strides(tuple(map(ceil_div, shape, chunk_shape)), 1)


@cached(
    LRUCache(_INDEX_CACHE_BYTES, getsizeof=lambda table: min(_INDEX_CACHE_BYTES, table.nbytes + 4096)),
    key=lambda store: (store.file, store.path),
    condition=threading.Condition(),
)
def _chunk_table(store: Hdf5Chunks) -> Array:
    with store.file.open() as root:
        return _list_chunks(store, store.file.dataset(root, store.path))


def _list_chunks(store: Hdf5Chunks, dataset: Any) -> Array:
    """Rows of the written chunks' numbers (ascending), offsets, lengths and skipped filters."""
    cells = array("q")
    dataset.id.chunk_iter(lambda c: cells.extend((*c.chunk_offset, c.byte_offset, c.size, c.filter_mask)))
    chunks = np.frombuffer(cells, I64).reshape(-1, len(store.shape) + 3)
    if (chunks[:, :-3] >= store.shape).any():
        raise unreadable(f"{store.title} is corrupt or still being written: it has chunks outside its shape.")
    numbers = (chunks[:, :-3] // store.chunk_shape) @ np.array(store.weights, I64)
    return np.ascontiguousarray(np.vstack([numbers, chunks[:, -3:].T])[:, np.argsort(numbers)])


class _Hdf5Placer:
    def __init__(self, store: Hdf5Chunks, recipe: Recipe, path: str, size: int) -> None:
        self.recipe, self._path, self._size = recipe, path, size
        self._lookup, self._stamp = store.lookup(), store.file.stamp

    def places(self, indexes: list[ChunkIndex]) -> list[Place] | None:
        places = []
        for found in map(self._lookup, indexes):
            if found is None or found[2]:
                return None
            places.append(Place(self._path, found[0], found[1], self._size, self._stamp))
        return places

    def close(self) -> None:
        pass


class _Hdf5Finder:
    def __init__(self, store: Hdf5Chunks) -> None:
        self._chain, self._lookup = store.chain, store.lookup()
        self._codecs: dict[int, Codecs] = {}
        self._file = store.file.location.open(store.file.stamp)

    def find(self, index: ChunkIndex) -> Extent | None:
        if (found := self._lookup(index)) is None:
            return None
        start, length, skipped = found
        if skipped not in self._codecs:
            codecs = Codecs.chain(codec for bit, codec in enumerate(self._chain) if not skipped >> bit & 1)
            assert codecs is not None
            self._codecs[skipped] = codecs
        return Extent(self._file, start, length, self._codecs[skipped])

    def check_unchanged(self, surely: bool) -> None:
        self._file.check_unchanged()

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class ThroughLibrary:
    file: Hdf5File
    path: str
    shape: tuple[int, ...]
    dtype: DType
    chunks: tuple[int, ...] | None
    fill: bytes
    filters: tuple[int, ...]

    @property
    def origin(self) -> FileOrigin:
        return FileOrigin(((self.file.location, self.file.stamp),), self.path)

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return self.chunks or contiguous_chunks(self.shape, self.dtype.itemsize, range(len(self.shape)))

    @property
    def chunk_bytes(self) -> int:
        return prod(self.chunks) * self.dtype.itemsize if self.chunks else 0

    def read(self, boxes: Iterable[Box]) -> Generator[RawBlock, None, None]:
        for code in self.filters:
            _is_available(code)
        buffer, previous = Buffer(), None
        with self.file.open(rdcc_nbytes=self.chunk_bytes + MIB) as root:
            dataset = self.file.dataset(root, self.path)
            for box in boxes:
                if box != previous:
                    previous, values = box, self._read_box(dataset, box, buffer)
                self.file.check_unchanged()
                yield values, ()

    def _read_box(self, dataset: Any, box: Box, buffer: Buffer) -> Array:
        shape = shape_of(box)
        values: Array = np.ndarray(shape, self.dtype, buffer.take(prod(shape) * self.dtype.itemsize))
        written = tuple(
            range(r.start, min(r.stop, n), r.step) for r, n in zip(box, dataset.shape, strict=True)
        )
        # HDF5 leaves the memory as it is for chunks that were never written, if the file has no fill value.
        values[...] = np.frombuffer(self.fill, self.dtype)[0]
        if all(written):
            compressing = (code == _LZ4 or _FILTERS.get(code) in COMPRESSORS for code in self.filters)
            if self.chunks and any(compressing):
                for chunk in chunks_touched(written, self.chunks):
                    self._check_expansion(dataset, tuple(span.start for span in chunk))
            dataset.read_direct(values, slices_of(written), tuple(map(slice, shape_of(written))))
        return values

    def _check_expansion(self, dataset: Any, corner: tuple[int, ...]) -> None:
        """HDF5 decodes a chunk to its end, however far that lies past the chunk's size."""
        try:
            skipped, content = dataset.id.read_direct_chunk(corner)
        except (RuntimeError, OSError):  # It was never written.
            return
        data = np.frombuffer(content, U8)
        most = most_encoded(self.chunk_bytes)
        try:
            for bit, code in reversed(list(enumerate(self.filters))):
                name = None if skipped >> bit & 1 else _FILTERS.get(code, "unknown")
                if name == "blosc":
                    check_at_most(DECLARED_SIZES[name](data) or 0, most)
                if name == "unknown" and code == _LZ4:
                    check_at_most(unpack_header(">Q", data)[0], most)
                if name in ("blosc", "unknown"):
                    return
                if name is not None:
                    data = decompress(name, {}, data, most) if name in COMPRESSORS else data[:-CHECKSUM_BYTES]
        except CorruptChunk as error:
            raise unreadable(
                f"The chunk at {list(corner)} of {self.path!r} in {self.file.location} is corrupt: {error}."
            ) from error
