"""A variable's fields as chunks: each is one range of the file, which ecCodes unpacks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from treefold_engine.dtypes import F32, Array
from treefold_engine.errors import invalid, unreadable
from treefold_workers.formats.grib.grids import Scanning
from treefold_workers.formats.grib.headers import Labels, Quantity, identify
from treefold_workers.formats.grib.library import opened
from treefold_workers.formats.grib.messages import Messages
from treefold_workers.formats.grib.variables import GribVariable
from treefold_workers.formats.layouts.chunked import Chunked, ChunkIndex
from treefold_workers.formats.layouts.codecs import Codecs, Transform
from treefold_workers.formats.layouts.extents import Extent
from treefold_workers.formats.layouts.layout import FileOrigin
from treefold_workers.storage import Location, MemoryFile, Stamp


@dataclass(frozen=True, eq=False)
class FieldStore:
    location: Location
    stamp: Stamp
    variable: str
    axes: dict[str, tuple[float, ...]]
    places: Array
    """Of the fields that there are, among all that the axes span. They rise."""
    messages: Array
    """For each, its message's start and length, and which of that one's fields it is."""
    scanning: Scanning
    promised: frozenset[Quantity] | None
    """What an index said that the messages hold, if it was taken at its word."""

    @property
    def remote(self) -> bool:
        return self.location.remote

    @property
    def origin(self) -> FileOrigin:
        return FileOrigin(((self.location, self.stamp),), self.variable)

    def open(self) -> _Finder:
        return _Finder(self)

    def name(self, index: ChunkIndex) -> str:
        return f"The field {index[: -len(self.scanning.shape)]} of {self.variable!r} in {self.location}"

    def unpack(self, place: int, part: int, content: Array, out: Array) -> None:
        messages = Messages(MemoryFile(str(self.location), content))
        if self.promised is not None:
            self._check(content, messages, place, part)
        message = messages.at(0)
        alone = messages.alone(message, part) if len(message.fields) > 1 else content[: message.length].data
        with opened(alone) as field:
            field.unpack(out.view(F32))
        self.scanning.put_in_order(out.view(F32))

    def _check(self, content: Array, messages: Messages, place: int, part: int) -> None:
        at = np.unravel_index(place, [len(labels) for labels in self.axes.values()])
        expected = {axis: labels[n] for (axis, labels), n in zip(self.axes.items(), at, strict=True)}
        headers = messages.at(0).headers if content[:4].tobytes() == b"GRIB" else []
        quantity, labels = identify(headers[part]) if part < len(headers) else (None, None)
        if quantity not in (self.promised or ()) or labels != tuple(map(expected.get, Labels._fields)):
            raise unreadable(
                f"The index beside {self.location} does not describe its messages. Delete the index, or "
                "fetch both again."
            )


class _Finder:
    def __init__(self, store: FieldStore) -> None:
        self._store, self._file = store, store.location.open(store.stamp)
        self._lengths = [len(labels) for labels in store.axes.values() if len(labels) > 1]

    def find(self, index: ChunkIndex) -> Extent | None:
        store, place = self._store, 0
        for position, length in zip(index, self._lengths, strict=False):
            place = place * length + position
        row = store.places.searchsorted(place)
        if row == len(store.places) or store.places[row] != place:
            return None
        start, length, part = store.messages[row].tolist()
        return Extent(
            self._file, start, length, Codecs(((Transform(partial(store.unpack, place, part)), 0),))
        )

    def check_unchanged(self, surely: bool) -> None:
        self._file.check_unchanged()

    def close(self) -> None:
        self._file.close()


def layout_of(variable: GribVariable, location: Location, stamp: Stamp, is_from_index: bool) -> Chunked:
    fields, axes, scanning = variable.fields, variable.axes, variable.grid.scanning
    positions = []
    for axis, labels in axes.items():
        numbers = {label: number for number, label in enumerate(labels)}
        positions.append([numbers[getattr(field.labels, axis)] for field in fields])
    places = np.ravel_multi_index(positions, [len(labels) for labels in axes.values()])
    order = np.argsort(places, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(places[order]) == 0)):
        first, second = (fields[order[repeats[0] + n]] for n in (0, 1))
        shown = {variable.usual_name(axis): getattr(first.labels, axis) for axis in axes}
        shown["time"] = np.datetime64(shown["time"], "s")
        raise invalid(
            f"{variable.name!r} comes twice in {location}, at bytes {first.start:,} and {second.start:,}, "
            f"for {', '.join(f'{axis} {label}' for axis, label in shown.items())}. "
            "Keep the messages that you want with `grib_copy -w`."
        )
    messages = np.array([field[2:] for field in fields])[order]
    promised = frozenset(field.quantity for field in fields) if is_from_index else None
    store = FieldStore(location, stamp, variable.name, axes, places[order], messages, scanning, promised)
    lengths = [len(axes[dim]) for dim in variable.dims]
    chunk = (*[1] * len(lengths), *scanning.shape)
    return Chunked(
        store, (*lengths, *scanning.shape), F32, chunk, F32.type("nan").tobytes(), reports_absent=False
    )
