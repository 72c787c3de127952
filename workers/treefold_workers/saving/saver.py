"""Running a bundle's tasks, and saving what would take long to do again."""

import math
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from treefold_engine.errors import TreefoldError
from treefold_engine.planning import Report, Task
from treefold_engine.planning.growing import GrowingPass
from treefold_engine.planning.tasks import LEAVES, MERGES, TILES
from treefold_workers import tasks
from treefold_workers.errors import LostRecordError
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.results.durable import sync, syncing_later
from treefold_workers.saving import records
from treefold_workers.saving.naming import Name, Names, place_of
from treefold_workers.saving.records import Loading, SavedFile, SavedState, SavedTile
from treefold_workers.saving.shelves import Shelves
from treefold_workers.storage import locate
from treefold_workers.storage.witnessing import Log, Witness, logging_files
from treefold_workers.tasks.crew import give_up_seat
from treefold_workers.tasks.prepared import Prepared
from treefold_workers.tasks.work import Partial

WORK_PER_SAVE = 30
"""Work is saved once it has taken this many times as long as saving will, which so costs about 3%."""
_SECONDS_EACH = {False: 0.001, True: 0.03}
_BYTES_PER_SECOND = {False: 500e6, True: 100e6}
"""First guesses at a save's cost, on a disk and in a bucket. The last save corrects them."""


class Past(NamedTuple):
    """What has gone into a value."""

    covers: frozenset[bytes] = frozenset()
    """The places of its leaves."""
    witnesses: frozenset[Witness] = frozenset()
    unsaved: float = 0
    """The seconds of work that would be lost with it."""
    saves: tuple[str, ...] = ()
    """The records that hold parts of it."""
    name: Name | None = None


class Carried(NamedTuple):
    """What one task hands to the next. A tuple, so that Dask can see the size of the arrays in it."""

    partial: Partial
    past: Past


@dataclass
class _Memory:
    """What the bundles of one attempt share on a worker."""

    names: Names
    slowness: float = 1
    """How many times as long as was guessed a save takes."""
    tiles: dict[int, list[tuple[SavedTile, Past]]] = field(default_factory=dict)
    """By lineage, those that wait to be saved together, since one may take less time than a save."""
    lock: threading.Lock = field(default_factory=threading.Lock)


_memories: WeakKeyDictionary[Prepared, _Memory] = WeakKeyDictionary()


class Saver:
    """It serves one bundle, on all the threads that run it."""

    def __init__(self, prepared: Prepared, location: str, shelves: Shelves) -> None:
        self._prepared, self._location, self._shelves = prepared, location, shelves
        self._memory = _memories.get(prepared) or _memories.setdefault(prepared, _Memory(Names(prepared)))

    def run(self, task: Task, inputs: Sequence[Carried], checkpoint: Callable[[], None]) -> Carried | Report:
        if task.kind == "load":
            return self._load(task)
        started = time.perf_counter()
        with logging_files() as log, syncing_later() as unsynced:
            values = [each.partial for each in inputs]
            outcome = tasks.run_task(self._prepared, task, self._location, values, checkpoint)
        if unsynced and self._shelves.outlasts_service:
            give_up_seat()
            sync(locate(self._location), unsynced)
        past = self._past(task, [each.past for each in inputs], log, time.perf_counter() - started)
        if isinstance(outcome, Partial):
            return Carried(outcome, self._save_state(task, outcome, past))
        report: Report = replace(outcome, seen=sum(int.from_bytes(each.digest) for each in past.witnesses))
        if task.kind in TILES:
            self._note_tile(task, report, past, log)
        return report

    @property
    def _is_due(self) -> bool:
        return time.time() >= self._shelves.saves_from

    def _past(self, task: Task, inputs: list[Past], log: Log, seconds: float) -> Past:
        witnesses = log.witnesses().union(*(each.witnesses for each in inputs))
        # A count's input is the search so far, which its neighbours share.
        parts = [] if task.kind == "count" else inputs
        own = frozenset([place_of(task)] if task.kind in LEAVES else [])
        return Past(
            own.union(*(each.covers for each in parts)),
            witnesses,
            seconds + sum(each.unsaved for each in parts),
            tuple(save for each in parts for save in each.saves),
            self._memory.names.of(task, [each.name for each in inputs]),
        )

    def _load(self, task: Task) -> Carried:
        file, name = loading = task.detail
        assert isinstance(loading, Loading)
        record = (self._shelves.states if name else self._shelves.progress).read(file)
        if record is None:
            raise LostRecordError(file)
        covers, report, witnesses = record.heading
        value, part = record.body(), self._prepared.plan.passes[task.part]
        if name and isinstance(part, GrowingPass):
            value = records.all_groups(value, name, task, part)
        past = Past(covers, witnesses, 0, () if name else (file,), name)
        return Carried(Partial(value, records.as_recalled(report)), past)

    def _save_state(self, task: Task, partial: Partial, past: Past) -> Past:
        name, shelves = past.name, self._shelves
        heading = SavedState(past.covers, partial.report, past.witnesses)
        if name and name.is_kept:
            value = records.own_groups(partial.value, name, task)
            shelves.states.write(name.file(shelves.lineage), heading._replace(covers=frozenset()), value)
            return past._replace(unsaved=0)
        is_made_of_kept = name is not None and name.mark.doubt is None
        if task.kind not in LEAVES | MERGES or is_made_of_kept or not self._is_due:
            return past
        size = _size_of(partial.value)
        if not self._is_worth(past.unsaved, size):
            return past
        file = self._save(lambda: heading, partial.value, size, past.saves)
        return past._replace(unsaved=0, saves=(file,)) if file else past

    def _note_tile(self, task: Task, report: Report, past: Past, log: Log) -> None:
        start = len(self._location) + 1
        files = [SavedFile(url[start:], None, checksum, None) for url, checksum in log.written.items()]
        if report.further:
            size = sum(locate(url).size() for url in log.written) if self._is_due else math.inf
            if not self._is_worth(past.unsaved, size):
                return
            files = [SavedFile(url[start:], None, None, locate(url).read()) for url in log.written]
        tile = SavedTile(place_of(task), report, past.witnesses, self._location, tuple(files))
        with self._memory.lock:
            waiting = self._memory.tiles.setdefault(self._shelves.lineage, [])
            waiting.append((tile, past))
            if not self._is_due or not self._is_worth(sum(each.unsaved for _, each in waiting), 0):
                return
            del self._memory.tiles[self._shelves.lineage]
        size = sum(len(file.content or b"") for tile, _ in waiting for file in tile.files)
        superseded = [save for _, each in waiting for save in each.saves]
        self._save(lambda: [self._stamped(tile) for tile, _ in waiting], None, size, superseded)

    def _stamped(self, tile: SavedTile) -> SavedTile:
        folder = locate(tile.location)

        def stamped(file: SavedFile) -> SavedFile:
            if file.content is not None:
                return file
            return file._replace(stamp=records.tile_stamp(folder.child(file.name)))

        return tile._replace(files=tuple(side_by_side(stamped, tile.files, folder.remote)))

    def _save(
        self, heading: Callable[[], Any], body: Any, size: int, superseded: Iterable[str]
    ) -> str | None:
        """Gives the record's name. A job does not fail for want of it."""
        shelf = self._shelves.progress
        file = f"{self._memory.names.prefix(self._shelves.lineage)}-{uuid.uuid4().hex[:16]}"
        with self._timing(size), suppress(TreefoldError):
            shelf.write(file, heading(), body)
            for each in superseded:
                shelf.file(each).delete_tree()
            return file
        return None

    def _is_worth(self, unsaved: float, size: float) -> bool:
        return unsaved >= WORK_PER_SAVE * self._memory.slowness * self._guess(size)

    def _guess(self, size: float) -> float:
        remote = "://" in self._shelves.progress.folder
        return _SECONDS_EACH[remote] + size / _BYTES_PER_SECOND[remote]

    @contextmanager
    def _timing(self, size: int) -> Iterator[None]:
        started = time.perf_counter()
        yield
        latest = (time.perf_counter() - started) / self._guess(size)
        self._memory.slowness = (self._memory.slowness + latest) / 2


def _size_of(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return sum(map(_size_of, parts))
