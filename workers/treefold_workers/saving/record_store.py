"""A job's saved records.

A record is a file: the format's name and version, a signature, the length of a heading, and then the heading
and a body as pickles. The signature covers the file's name and content, with a secret of the job's. So a file
that is damaged, another job's or a stranger's is never unpickled.
"""

import hmac
import io
import os
import pickle
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import Array, DType
from treefold_engine.errors import TreefoldError
from treefold_engine.settings import GIB
from treefold_workers.storage import Location, locate

FORMAT = b"treefold state 2\n"
"""Raise it when a pickled class changes or moves. Work in another format is then done again."""
_SIGNATURE_BYTES = 32
_WORTH_PACKING = range(2**12, GIB)
"""An array's bytes. Blosc takes no more."""


class Record(NamedTuple):
    heading: Any
    packed_body: memoryview

    def body(self) -> Any:
        return pickle.loads(self.packed_body)


@dataclass(frozen=True)
class RecordStore:
    folder: str
    secret: str = field(repr=False)

    def file(self, name: str) -> Location:
        return locate(self.folder).child(name)

    def sizes(self) -> dict[str, int]:
        """By name."""
        return {entry.name: entry.size or 0 for entry in locate(self.folder).list()}

    def write(self, name: str, heading: Any, body: Any = None) -> None:
        """Not durably: a record that a power cut spoils is computed again."""
        content = io.BytesIO()
        packed_heading = pickle.dumps(heading)
        content.write(len(packed_heading).to_bytes(8, "little") + packed_heading)
        _Compressing(content, 5).dump(body)
        self.file(name).write_stream(
            [FORMAT, self._signature(name, content.getbuffer()), content.getbuffer()]
        )

    def read(self, name: str) -> Record | None:
        """None unless it is there, whole and ours."""
        try:
            whole = memoryview(self.file(name).read())
        except TreefoldError:
            return None
        start = len(FORMAT) + _SIGNATURE_BYTES
        content = whole[start:]
        if not hmac.compare_digest(whole[:start], FORMAT + self._signature(name, content)):
            return None
        end = 8 + int.from_bytes(content[:8], "little")
        return Record(pickle.loads(content[8:end]), content[end:])

    def _signature(self, name: str, content: memoryview) -> bytes:
        signing = hmac.new(self.secret.encode(), f"{name}\n".encode(), "sha256")
        signing.update(content)
        return signing.digest()


def duplicate(source: Location, target: Location, durable: bool = False) -> None:
    """On a disk with hard links this takes no space. Files are only ever replaced, so neither can change."""
    if not source.remote:
        with suppress(OSError):
            os.makedirs(str(target.parent), exist_ok=True)
            os.link(str(source), str(target))
            return
    source.copy_to(target, durable)


class _Compressing(pickle.Pickler):
    """Counts and error terms are mostly alike, so a state shrinks to a fraction."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.nbytes not in _WORTH_PACKING:
            return NotImplemented
        from numcodecs import Blosc

        order = sorted(range(value.ndim), key=lambda axis: -value.strides[axis])
        dense = np.ascontiguousarray(value.transpose(order))
        packed = Blosc("lz4", 5).encode(dense.reshape(-1).view(f"u{min(8, value.itemsize)}"))
        return _unpacked, (packed, value.dtype, dense.shape, order)


def _unpacked(packed: bytes, dtype: DType, shape: tuple[int, ...], order: list[int]) -> Array:
    from numcodecs import Blosc

    dense = np.empty(shape, dtype)
    Blosc().decode(packed, dense.reshape(-1).view(np.uint8))
    return dense.transpose(np.argsort(order))
