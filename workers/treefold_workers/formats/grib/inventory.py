"""The fields of a file, from every header or from an index and a few. Nothing is written beside the file."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import LRUCache

from treefold_engine.arrays.progress import tick
from treefold_engine.errors import TreefoldError
from treefold_workers.formats.grib.headers import Field, Quantity, identify
from treefold_workers.formats.grib.indexes import Entry, read_index
from treefold_workers.formats.grib.messages import Message, Messages
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.storage import File, Location, Stamp

_FIELDS_REMEMBERED = 2**19


@dataclass
class Inventory:
    fields: list[Field] = field(default_factory=list)
    headers: dict[Quantity, bytes] = field(default_factory=dict)
    """One of each."""
    is_from_index: bool = False

    def read(self, message: Message) -> Iterator[Field]:
        for part, header in enumerate(message.headers):
            quantity, labels = identify(header)
            self.headers.setdefault(quantity, header)
            yield Field(quantity, labels, message.start, message.length, part)


_cache = LRUCache[tuple[Location, Stamp], Inventory](
    _FIELDS_REMEMBERED,
    getsizeof=lambda each: min(_FIELDS_REMEMBERED, len(each.fields) + 4 * len(each.headers)),
)
_cache_lock = threading.Lock()


def inventory_of(location: Location, stamp: Stamp) -> Inventory:
    with _cache_lock:
        inventory = _cache.get((location, stamp))
    if inventory is None:
        with location.open(stamp) as file:
            inventory = _from_index(file, location) or _scanned(file)
        if stamp.is_tagged:
            with _cache_lock:
                _cache[location, stamp] = inventory
    return inventory


def _scanned(file: File) -> Inventory:
    inventory = Inventory()
    for message in Messages(file).after(0):
        tick()
        inventory.fields += inventory.read(message)
    return inventory


def _from_index(file: File, location: Location) -> Inventory | None:
    """None unless the headers that it reads bear the index out. The others are checked with their values."""
    entries = read_index(location)
    if entries and entries[0].start == 0:
        with suppress(TreefoldError, ValueError):
            return _indexed(file, entries, location.remote)
    return None


def _indexed(file: File, entries: list[Entry], remote: bool) -> Inventory | None:
    inventory = Inventory(is_from_index=True)
    starts = _samples(entries)
    messages = dict(zip(starts, side_by_side(lambda at: Messages(file).at(at), starts, remote), strict=True))
    last = messages[entries[-1].start]
    stops = [*(entry.start for entry in entries[1:]), last.start + last.length]
    if next(Messages(file).after(stops[-1]), None):
        return None
    models: dict[str | None, Field] = {}
    for entry, stop in zip(entries, stops, strict=True):
        if entry.start in messages:
            fields = list(inventory.read(messages[entry.start]))
            models.setdefault(entry.kind, fields[0])
            is_as_listed = len(fields) == 1 and fields[0].labels == fields[0].labels._replace(**entry.labels)
            if (entry.kind and not is_as_listed) or not 0 <= stop - entry.start - fields[0].length < 120:
                return None
            inventory.fields += fields
        else:
            quantity, labels, *_ = models[entry.kind]
            labels = labels._replace(**entry.labels)
            inventory.fields.append(Field(quantity, labels, entry.start, stop - entry.start, 0))
    return inventory


def _samples(entries: list[Entry]) -> list[int]:
    """The first message of each kind, the last of all, and those that the index does not tell apart."""
    described = [(entry.kind, *entry.labels.values()) for entry in entries]
    counts = Counter(described)
    firsts = {entry.kind: entry.start for entry in reversed(entries)}
    unclear = (e.start for e, key in zip(entries, described, strict=True) if not e.kind or counts[key] > 1)
    return sorted({*firsts.values(), entries[-1].start, *unclear})
