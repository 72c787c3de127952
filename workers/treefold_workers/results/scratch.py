"""Arrays that one pass stores for another, in a folder of the job's that goes when the job ends.

Each piece is a file: four bytes that give a header's length, the header in JSON, and whole chunks in C order.
"""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from treefold_engine.arrays.boxes import chunks_touched, overlap
from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box, box_of, ceil_div, part_of, shape_of, slices_within
from treefold_engine.dtypes import Array, DType, native
from treefold_engine.errors import TreefoldError
from treefold_engine.inputs import ArrayInfo, Decoding
from treefold_engine.planning.stored import Scratch
from treefold_workers.formats.layouts.chunked import Chunked, ChunkIndex
from treefold_workers.formats.layouts.codecs import Codecs
from treefold_workers.formats.layouts.extents import Extent
from treefold_workers.storage import File, Location, locate
from treefold_workers.storage.file_log import write_noted

SCRATCH_VERSION = 1
_RULES = ("valid_min", "valid_max", "scale", "offset")


def scratch_folder(location: str) -> Location:
    return locate(location).child(".scratch")


@dataclass(frozen=True)
class ScratchArray:
    folder: Location
    scratch: Scratch
    info: ArrayInfo

    def write(self, piece: Box, block: Block) -> None:
        values, decoding, _ = block
        numbers = {
            rule: _text(getattr(decoding, rule)) for rule in _RULES if getattr(decoding, rule) is not None
        }
        missing = list(map(_text, decoding.missing))
        fields = {"version": SCRATCH_VERSION, "dtype": values.dtype.name, "missing": missing, **numbers}
        header = json.dumps(fields).encode()
        start = [len(header).to_bytes(4, "little"), header]
        write_noted(self._file(self._piece_at(piece)), itertools.chain(start, self._chunks(values)))

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        for piece, inside in itertools.groupby(boxes, self._piece_at):
            location = self._file(piece)
            with location.open() as file:
                start = 4 + int.from_bytes(file.read(0, 4), "little")
                dtype, decoding = self._parsed(json.loads(file.read(4, start - 4)))
                store = _Chunks(
                    file, start, shape_of(piece), self.scratch.chunk, dtype.itemsize, location.remote
                )
                layout = Chunked(store, shape_of(piece), dtype, self.scratch.chunk, bytes(dtype.itemsize))
                moved = (
                    tuple(range(at.start, at.stop) for at in slices_within(box, piece)) for box in inside
                )
                with closing(layout.read(moved)) as read:
                    yield from (Block(values, decoding) for values, _ in read)

    def _piece_at(self, box: Box) -> Box:
        sides = zip(box, self.scratch.piece, self.scratch.shape, strict=True)
        return tuple(
            range(at.start // n * n, min(length, (at.start // n + 1) * n)) for at, n, length in sides
        )

    def _file(self, piece: Box) -> Location:
        return self.folder.child(".".join(map(str, (self.scratch.number, *(span.start for span in piece)))))

    def _chunks(self, values: Array) -> Iterator[Array]:
        whole = box_of(values.shape)
        buffer = np.zeros(self.scratch.chunk, native(values.dtype))
        for chunk in chunks_touched(whole, self.scratch.chunk):
            part = overlap(chunk, whole)
            if self.folder.remote:  # An upload holds on to what it is given.
                buffer = buffer.copy()
            buffer[slices_within(part, chunk)] = part_of(values, slices_within(part, whole))
            yield buffer

    def _parsed(self, header: dict[str, Any]) -> tuple[DType, Decoding]:
        if header["version"] != SCRATCH_VERSION:
            raise TreefoldError(
                "storage_failed", "Another release wrote this job's scratch files. Run it again."
            )
        numbers: dict[str, Any] = {rule: _number(header[rule]) for rule in _RULES if rule in header}
        return np.dtype(header["dtype"]), Decoding(
            self.info.dtype, tuple(map(_number, header["missing"])), **numbers
        )


def _text(number: np.generic) -> list[str]:
    return [number.dtype.name, number.tobytes().hex()]


def _number(text: list[str]) -> Any:
    return np.frombuffer(bytes.fromhex(text[1]), text[0])[0]


@dataclass(frozen=True)
class _Chunks:
    """Those of one open file."""

    file: File
    start: int
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    itemsize: int
    remote: bool

    def open(self) -> _Chunks:
        return self

    def name(self, index: ChunkIndex) -> str:
        return f"The scratch file {self.file.name}"

    def find(self, index: ChunkIndex) -> Extent:
        number = 0
        for at, count in zip(index, map(ceil_div, self.shape, self.chunk), strict=True):
            number = number * count + at
        size = math.prod(self.chunk) * self.itemsize
        return Extent(self.file, self.start + number * size, size, Codecs(()))

    def check_unchanged(self, surely: bool) -> None:
        """A task that runs twice writes the same bytes."""

    def close(self) -> None:
        """The file is its opener's to close."""
