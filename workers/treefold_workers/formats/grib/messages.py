"""Where messages and their sections lie. ecCodes could only tell by reading a whole local file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from treefold_engine.errors import TreefoldError, unreadable
from treefold_engine.settings import MIB
from treefold_workers.storage import File

START = re.compile(rb"GRIB...[\x01\x02]", re.DOTALL)
"""With the edition. A bulletin's heading or padding may come before it."""
_END = b"7777"
_HEADER_BYTES = 8 * 1024
_SMALL_MESSAGE = 64 * 1024
"""Below this it is quicker to read through messages than to skip from one to the next."""
_PRODUCT, _BITMAP, _DATA = 4, 6, 7
_EARLIER_BITMAP = 254
_COUNTS_BLOCKS = 0x800000


class Message(NamedTuple):
    start: int
    length: int
    fields: list[list[range]]
    """The sections of each. In GRIB 2 several fields may share a message, and some of its sections."""
    headers: list[bytes]
    """Each field's sections up to those of its values."""


class Messages:
    def __init__(self, file: File) -> None:
        self._file = file
        self._held, self._held_from, self._ahead = b"", 0, _HEADER_BYTES

    def after(self, position: int) -> Iterator[Message]:
        while (start := self._next_start(position)) is not None:
            message = self.at(start)
            self._ahead = MIB if message.length < _SMALL_MESSAGE else _HEADER_BYTES
            position = start + message.length
            if self._read(position - len(_END), len(_END)) != _END:
                raise self._damaged(start, "does not end where it says")
            yield message

    def at(self, start: int) -> Message:
        opening = self._read(start, 8)
        if not START.match(opening):
            raise self._damaged(start, "does not start with GRIB")
        message = self._first_edition(start) if opening[7] == 1 else self._second_edition(start)
        self._file.check_range(start, message.length)
        return message

    def alone(self, message: Message, number: int) -> bytes:
        """One of its fields, as a message of its own."""
        opening, *sections = (self._file.read(each.start, len(each)) for each in message.fields[number])
        length = sum(map(len, message.fields[number])) + len(_END)
        return b"".join([opening[:8], length.to_bytes(8), *sections, _END])

    def _first_edition(self, start: int) -> Message:
        length, flags = self._number(start + 4, 3), self._number(start + 15, 1)
        stop = start + 8 + self._number(start + 8, 3)
        if flags & 0x80:
            stop += self._number(stop, 3)
        if length & _COUNTS_BLOCKS:  # ECMWF's way to pass 8 MiB, if the values claim less than a block.
            values = stop + (self._number(stop, 3) if flags & 0x40 else 0)
            if (spare := self._number(values, 3)) < 120:
                length = 120 * (length - _COUNTS_BLOCKS) - spare + len(_END)
        if not start + 36 <= stop < start + length:
            raise self._damaged(start, "has a section of an impossible length")
        return Message(start, length, [[range(start, start + length)]], [self._read(start, stop - start)])

    def _second_edition(self, start: int) -> Message:
        message = Message(start, self._number(start + 8, 8), [], [])
        self._file.check_range(start, message.length)
        position, end = start + 16, start + message.length - len(_END)
        latest, bitmap = {0: range(start, position)}, None
        head = {0: self._read(start, 16)}
        while position < end:
            length, number = self._number(position, 4), self._number(position + 4, 1)
            if not (5 <= length <= end - position and 1 <= number <= _DATA):
                raise self._damaged(start, "has a section of an impossible length or number")
            latest[number] = range(position, position + length)
            if number <= _PRODUCT:
                head[number] = self._read(position, length)
            elif number == _BITMAP and (kind := self._number(position + 5, 1)) in (0, _EARLIER_BITMAP):
                bitmap = latest[number] = bitmap if kind and bitmap else latest[number]
            elif number == _DATA:
                message.fields.append([latest[each] for each in sorted(latest)])
                message.headers.append(b"".join(head[each] for each in sorted(head)))
            position += length
        if not message.fields or not {1, 3, _PRODUCT} <= head.keys():
            raise self._damaged(start, "lacks a section")
        return message

    def _next_start(self, position: int) -> int | None:
        last, count = b"", 256
        while position < self._file.size:
            text = self._read(position, min(count, self._file.size - position))
            found = START.search(text)
            last = (last + text[: found.start() if found else None]).rstrip(b"\0")[-8:]
            is_last = position + len(text) == self._file.size
            if (found or is_last) and (last.endswith(_END) or (not found and b"GRIB" in last)):
                raise self._damaged(position, "has lost its start or its end")
            if found or is_last:
                return position + found.start() if found else None
            position, count = position + len(text) - 7, min(4 * count, MIB)
        return None

    def _number(self, start: int, length: int) -> int:
        return int.from_bytes(self._read(start, length))

    def _read(self, start: int, length: int) -> bytes:
        skip = start - self._held_from
        if skip < 0 or skip + length > len(self._held):
            self._held = self._file.read(start, max(length, min(self._ahead, self._file.size - start)))
            self._held_from, skip = start, 0
        return self._held[skip : skip + length]

    def _damaged(self, start: int, fault: str) -> TreefoldError:
        return unreadable(
            f"{self._file.name} is truncated or corrupt: the message at byte {start:,} {fault}. "
            "Copy or write it again."
        )
