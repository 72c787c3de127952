"""Digests that tell whether two computations are the same one, and how far that can be relied on."""

import hashlib
import io
import pickle
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from treefold_workers.storage import Location


@dataclass(frozen=True)
class Fingerprint:
    digest: bytes
    caveat: str | None = None
    """Why the data could change and leave the digest as it is."""
    is_unverifiable: bool = False
    """Not even the file versions that a task notes would notice that."""
    has_changed: bool = False
    """Since the snapshots of the job that is being refreshed. The digest does not show it."""


def unverifiable(caveat: str) -> Fingerprint:
    return Fingerprint(b"", caveat, is_unverifiable=True)


def fingerprint_of(*parts: Any) -> Fingerprint:
    """Equal parts give one digest in any process. It inherits the caveats of fingerprints among them."""
    file = io.BytesIO()
    pickler = _Canonical(file)
    pickler.dump(parts)
    found = pickler.fingerprints
    return Fingerprint(
        hashlib.sha256(file.getvalue()).digest(),
        next((each.caveat for each in found if each.caveat), None),
        any(each.is_unverifiable for each in found),
        any(each.has_changed for each in found),
    )


class _Canonical(pickle.Pickler):
    """Its output is never loaded. It leaves out what objects have cached, and which of them are shared."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, 5)
        self.fast = True
        self.fingerprints: list[Fingerprint] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Fingerprint):
            self.fingerprints.append(value)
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
