"""What one visit to a file learns of some of its arrays, in a form that can be sent and kept."""

import hashlib
import io
import pickle
from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, cast

from treefold_engine.errors import TreefoldError
from treefold_engine.labels.dates import is_cf_time
from treefold_engine.settings import MIB, Limits
from treefold_workers.formats import open_container
from treefold_workers.formats.container import StoredArray
from treefold_workers.formats.hdf5.library import keeping_open
from treefold_workers.formats.layouts.layout import Layout, in_memory
from treefold_workers.storage import LocalPath, Location

_MOST_DIGESTED_BYTES = 64 * MIB
_MOST_KEPT = 64
_MOST_TIMES_KEPT = 2**14
"""Labels. Times differ from file to file, and a join reads them all."""


class Wanted(NamedTuple):
    """Arrays, by their paths."""

    data: tuple[str, ...]
    labels: tuple[str, ...]
    """Their values are read too, since a join compares them."""


class Survey(NamedTuple):
    format: str
    attrs: dict[str, Any]
    """Those of the file's that bear on its variables."""
    signature: Hashable
    arrays: dict[str, StoredArray | None]


@dataclass(frozen=True)
class _Known:
    layout: Layout

    def __call__(self) -> Layout:
        return self.layout


def take_survey(location: Location, limits: Limits, wanted: Wanted) -> bytes | None:
    """A packed `Survey`. None for a file that must be opened in the ordinary way, if only to say why not."""
    try:
        with keeping_open():
            container = open_container(location, limits)
            if not container.stands_alone:
                return None
            arrays = {path: _laid_out(container.array(path)) for path in wanted.data}
            arrays |= {path: _read(_laid_out(container.array(path))) for path in wanted.labels}
            signature, attrs = container.signature, container.some_attrs(["coordinates"])
    except TreefoldError:
        return None
    packer = _Packer(packed := io.BytesIO())
    packer.location = location
    packer.dump(Survey(container.format, attrs, signature, arrays))
    return packed.getvalue()


def unpacked(survey: bytes, location: Location) -> Survey:
    unpacker = _Unpacker(io.BytesIO(survey))
    unpacker.location = location
    return cast(Survey, unpacker.load())


class _Packer(pickle.Pickler):
    """It leaves out a local file's location, which holds what one job may read. The next brings its own."""

    location: Location

    def persistent_id(self, value: object) -> str | None:
        return "location" if type(value) is LocalPath and value == self.location else None


class _Unpacker(pickle.Unpickler):
    location: Location

    def persistent_load(self, _: object) -> Location:
        return self.location


def _laid_out(array: StoredArray | None) -> StoredArray | None:
    return array and replace(array, layout=_Known(array.layout()))


def _read(array: StoredArray | None) -> StoredArray | None:
    if array is None:
        return None
    layout, size = array.layout(), prod(array.shape)
    if not 0 < size * layout.dtype.itemsize <= _MOST_DIGESTED_BYTES:
        return array
    held = in_memory(layout)
    values = held.values
    meaning = pickle.dumps((values.dtype.str, values.shape, array.attrs, array.default_fill))
    digest = hashlib.sha256(meaning + values.tobytes()).digest()
    if size <= (_MOST_TIMES_KEPT if is_cf_time(array.attrs) else _MOST_KEPT):
        layout = held
    return replace(array, layout=_Known(layout), digest=digest)
