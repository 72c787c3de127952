"""A step of a tape that opens the files of one block in each turn, and decodes its chunks into a buffer."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from treefold_engine.dtypes import I64, U8, Array
from treefold_workers.compute.compiler.routine import Routine, Word
from treefold_workers.compute.compiler.targets import KERNEL, linked
from treefold_workers.compute.devices.tape import Tape
from treefold_workers.compute.devices.view import address_of
from treefold_workers.formats.layouts.places import InFiles
from treefold_workers.formats.native.decoding import decoder, functions, scratch_bytes
from treefold_workers.memory import borrow
from treefold_workers.storage import Stamp

_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW | os.O_CLOEXEC
_LONGEST_PATH = 4096
_UNKNOWN = (-1, -1, -1)
_ROW = 7
"""A place's words: its path, start, length and decoded size, then the three of its file's stamp."""

# From Linux's `struct statx`, which is the same on every processor.
_AT_EMPTY_PATH, _WANTED = 0x1000, 0x2C1
_MODE, _SIZE, _CTIME, _MTIME, _STATX_BYTES = 28, 40, 96, 112, 256
_KIND, _REGULAR = 0o170000, 0o100000


@cache
def is_available() -> bool:
    """Only Linux says what an open file's real path is, and so whether it lies under a root."""
    return hasattr(ctypes.CDLL(None), "statx") and os.path.isdir("/proc/self/fd")


def warm_up() -> None:
    functions()
    decoder()
    _reader()
    Tape(0).play(range(0))


class BlockReads:
    """Blocks that all have one recipe. Each takes the place of the one before, in `buffer`."""

    def __init__(self, tape: Tape, blocks: Sequence[InFiles]) -> None:
        self._blocks = blocks
        places = [place for block in blocks for place in block.places]
        paths = dict.fromkeys(place.path for place in places)
        text = np.frombuffer(os.fsencode("\0".join(paths) + "\0"), U8)
        starts = np.append(0, np.flatnonzero(text == 0)[:-1] + 1) + address_of(text)
        addresses = dict(zip(paths, starts.tolist(), strict=True))
        words = [
            word
            for path, start, length, size, stamp, _ in places
            for word in (addresses[path], start, length, size, *(stamp or _UNKNOWN))
        ]
        self._table = np.array(words, I64).reshape(-1, _ROW)
        self._ends = np.array([0, *accumulate(len(block.places) for block in blocks)])
        self._filled = np.append(0, np.cumsum(self._table[:, 3]))[self._ends]

        recipe = blocks[0].recipe
        self.size = int(np.diff(self._filled).max())
        self.buffer: Array = borrow(self.size)[: self.size]
        room = scratch_bytes(recipe, int(self._table[:, 3].max()))
        scratch = borrow(room)
        self.peak_bytes = self.size + room
        rows = address_of(self._table) + self._ends[:-1] * _ROW * 8
        memory = address_of(self.buffer), self.size, address_of(scratch), room
        tape.keep(text, self._table, self.buffer, scratch, found := functions())
        library = decoder().address, address_of(found)
        tape.add(_reader(), [rows, np.diff(self._ends), *memory, *recipe, *library], may_fail=True)

    def finish(self, turns: int) -> int:
        """Note the versions of the files that so many turns have read. Gives the bytes that they decoded."""
        stamps = iter(self._table[: self._ends[turns], 4:].tolist())
        for block in self._blocks[:turns]:
            for place, stamp in zip(block.places, stamps, strict=False):
                if place.note:
                    place.note[0].setdefault(place.note[1], Stamp(*stamp))
        return int(self._filled[turns])


@linked
def _reader() -> Routine:
    f = Routine(KERNEL, 1)
    (words,) = f.arguments
    rows, count = words.loads(2)
    position, filled, from_file = f.local(), f.local(), _from_file()
    position.store(0)
    filled.store(0)
    with f.each(0, count) as number, f.provided(number == position.load()):
        path = (rows + number * (8 * _ROW)).load()
        file = f.as_int(f.invoke("open", path, _FLAGS, fixed=2))
        f.require(file != -1)
        succeeded = f.invoke(from_file, file, path, words, position, filled)
        f.invoke("close", file)
        f.require(succeeded)
    return f


def _from_file() -> Routine:
    """Decode the places from `position` on, for as long as they lie in this file."""
    f = Routine("from_file", 5)
    file, path, words, position, filled = f.arguments
    rows, count, buffer, capacity, scratch, room, compressor, width, decode, library = words.loads(10)
    _require_real_path(f, file, path)
    before = _stamp(f, file)
    with f.each(position.load(), count) as number:
        row = rows + number * (8 * _ROW)
        its_path, start, length, size, *expected = row.loads(_ROW)
        with f.provided((its_path == path) & (number == position.load())):
            for field, (found, wanted) in enumerate(zip(before, expected, strict=True), 4):
                f.require((expected[0] == -1) | (found == wanted))
                (row + 8 * field).store(found)
            length = f.choose(length == -1, before[0], length)
            f.require(start <= before[0], length <= before[0] - start, size <= capacity - filled.load())
            with f.provided(size):
                memory = buffer + filled.load(), size, scratch, room
                f.require(f.invoke(decode, file, start, length, *memory, compressor, width, library))
            filled.store(filled.load() + size)
            position.store(number + 1)
    f.require(*(a == b for a, b in zip(before, _stamp(f, file), strict=True)))
    return f


def _require_real_path(f: Routine, file: Word, path: Word) -> None:
    """The path was found under a root. If no link lay on its way just now, the file is there too."""
    link, real = f.local(64), f.local(_LONGEST_PATH)
    f.invoke("snprintf", link, 64, f.text("/proc/self/fd/%ld"), file, fixed=3)
    length = f.invoke("readlink", link, real, _LONGEST_PATH)
    f.require(length == f.invoke("strlen", path), length != _LONGEST_PATH)
    f.require(f.as_int(f.invoke("memcmp", real, path, length)) == 0)


def _stamp(f: Routine, file: Word) -> list[Word]:
    status = f.local(_STATX_BYTES)
    f.require(f.as_int(f.invoke("statx", file, f.text(""), _AT_EMPTY_PATH, _WANTED, status)) == 0)
    f.require((status.load(4) & _WANTED) == _WANTED, ((status + _MODE).load(2) & _KIND) == _REGULAR)
    times = ((status + at).load() * 10**9 + (status + at + 8).load(4) for at in (_MTIME, _CTIME))
    return [(status + _SIZE).load(), *times]
