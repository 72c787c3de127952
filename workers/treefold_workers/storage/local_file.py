"""An open file on this machine."""

import os

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.errors import TreefoldError, unreadable
from treefold_engine.settings import GIB
from treefold_workers.storage.files import File, Stamp, changed

_LONGEST_READ = GIB
"""macOS refuses one of 2 GiB, where Linux cuts it short."""


class LocalFile(File):
    def __init__(self, name: str, descriptor: int, stamp: Stamp) -> None:
        self.name = name
        self.stamp = stamp
        self.descriptor = descriptor

    def read_into(self, start: int, out: Array) -> None:
        self.check_range(start, len(out))
        done = 0
        while done < len(out):
            try:
                count = os.preadv(self.descriptor, [out[done : done + _LONGEST_READ].data], start + done)
            except OSError as error:
                raise cannot_read(self.name, error) from error
            if count == 0:
                raise changed(self.name)
            done += count

    def view(self, start: int, length: int) -> Array:
        """A copy: mapping costs twice as much, and kills the process if the file is cut short meanwhile."""
        self.check_range(start, length)
        out = np.empty(length, U8)
        self.read_into(start, out)
        return out

    def check_unchanged(self) -> None:
        try:
            now = stamp_of(os.fstat(self.descriptor))
        except OSError as error:
            raise cannot_read(self.name, error) from error
        if now != self.stamp:
            raise changed(self.name)

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1


def stamp_of(status: os.stat_result) -> Stamp:
    """Without the inode, which a mounted bucket numbers differently on each machine."""
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def cannot_read(path: str, error: OSError) -> TreefoldError:
    return unreadable(f"Cannot read {path[:300]}: {error.strerror or error}.")
