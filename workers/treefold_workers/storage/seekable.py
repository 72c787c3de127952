"""A `File` as the file object that h5py and zipfile expect."""

import io
import threading
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from treefold_engine.dtypes import U8
from treefold_workers.storage.files import File

_PAGE_BYTES = 256 * 1024
_CACHED_PAGES = 256


@cached(LRUCache(_CACHED_PAGES), lock=threading.Lock())
def _page(file: File, page: int) -> bytes:
    start = page * _PAGE_BYTES
    return file.read(start, min(_PAGE_BYTES, file.size - start))


class Seekable(io.RawIOBase):
    """With `paged`, the many small reads of a parser share few requests."""

    def __init__(self, file: File, paged: bool) -> None:
        self._file, self._paged, self._position = file, paged, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        out = np.frombuffer(buffer, U8)[: max(0, self._file.size - self._position)]
        if self._paged and len(out) <= _PAGE_BYTES:
            done = 0
            while done < len(out):
                page, skip = divmod(self._position + done, _PAGE_BYTES)
                content = _page(self._file, page)[skip : skip + len(out) - done]
                out.data[done : done + len(content)] = content
                done += len(content)
        elif len(out):
            self._file.read_into(self._position, out)
        self._position += len(out)
        return len(out)
