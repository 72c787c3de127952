"""Digests that tell whether two computations are the same one, and how far that can be relied on."""

import hashlib
import io
import pickle
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from treefold_workers.storage import Location


@dataclass(frozen=True)
class Mark:
    digest: bytes
    doubt: str | None = None
    """Why the data could change and leave the digest as it is."""
    is_blind: bool = False
    """Not even a task's witnesses would notice that."""
    has_changed: bool = False
    """Since the snapshots of the job that is being refreshed. The digest does not show it."""


def blind(doubt: str) -> Mark:
    return Mark(b"", doubt, is_blind=True)


def mark_of(*parts: Any) -> Mark:
    """Equal parts give one digest in any process. It takes over the doubts of the marks among them."""
    file = io.BytesIO()
    pickler = _Canonical(file)
    pickler.dump(parts)
    found = pickler.marks
    return Mark(
        hashlib.sha256(file.getvalue()).digest(),
        next((each.doubt for each in found if each.doubt), None),
        any(each.is_blind for each in found),
        any(each.has_changed for each in found),
    )


class _Canonical(pickle.Pickler):
    """Its output is never loaded. It leaves out what objects have cached, and which of them are shared."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, 5)
        self.fast = True
        self.marks: list[Mark] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Mark):
            self.marks.append(value)
            return _itself, (value.digest,)
        if isinstance(value, Location):
            return _itself, (str(value),)
        if isinstance(value, np.ndarray):
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return _itself, (str(value.dtype), value.shape, content)
        if is_dataclass(value) and not isinstance(value, type):
            return _itself, (type(value).__qualname__, *(getattr(value, each.name) for each in fields(value)))
        return NotImplemented


def _itself(*parts: Any) -> Any:
    return parts
