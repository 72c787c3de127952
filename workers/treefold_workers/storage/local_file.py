"""An open file on this machine."""

import mmap
import os
from contextlib import suppress

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.errors import TreefoldError, unreadable
from treefold_workers.storage.files import File, Stamp, changed

_POPULATE = getattr(mmap, "MAP_POPULATE", 0)
_LEAST_MAPPED = 128 * 1024
"""Below this, copying is quicker than mapping."""


class LocalFile(File):
    def __init__(self, name: str, descriptor: int, stamp: Stamp) -> None:
        self.name = name
        self.stamp = stamp
        self._descriptor = descriptor

    def read_into(self, start: int, out: Array) -> None:
        self.check_range(start, len(out))
        done = 0
        while done < len(out):
            try:
                count = os.preadv(self._descriptor, [out[done:].data], start + done)
            except OSError as error:
                raise cannot_read(self.name, error) from error
            if count == 0:
                raise changed(self.name)
            done += count

    def read(self, start: int, length: int) -> bytes:
        return self._copy(start, length).tobytes()

    def view(self, start: int, length: int, dense: bool = True) -> Array:
        """Large ranges are mapped, and unmapped when the last array over them is dropped."""
        self.check_range(start, length)
        if length >= _LEAST_MAPPED:
            skip = start % mmap.ALLOCATIONGRANULARITY
            flags = mmap.MAP_SHARED | (_POPULATE if dense else 0)
            with suppress(OSError, ValueError):  # Not every file system can map.
                pages = mmap.mmap(self._descriptor, skip + length, flags, mmap.PROT_READ, offset=start - skip)
                return np.frombuffer(pages, U8, length, skip)
        return self._copy(start, length)

    def _copy(self, start: int, length: int) -> Array:
        self.check_range(start, length)
        out = np.empty(length, U8)
        self.read_into(start, out)
        return out

    def check_unchanged(self) -> None:
        try:
            now = stamp_of(os.fstat(self._descriptor))
        except OSError as error:
            raise cannot_read(self.name, error) from error
        if now != self.stamp:
            raise changed(self.name)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_mtime_ns)


def cannot_read(path: str, error: OSError) -> TreefoldError:
    return unreadable(f"Cannot read {path[:300]}: {error.strerror or error}.")
