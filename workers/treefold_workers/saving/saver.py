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
from treefold_workers.saving.checkpoints import Checkpoints
from treefold_workers.saving.naming import StateName, StateNames, place_of
from treefold_workers.saving.records import Loading, SavedFile, SavedState, SavedTile
from treefold_workers.storage import locate
from treefold_workers.storage.file_log import FileLog, FileVersions, logging_files
from treefold_workers.tasks.prepared import Prepared
from treefold_workers.tasks.thread_pool import release_permit
from treefold_workers.tasks.work import Partial

WORK_PER_SAVE = 30
"""Work is saved once it has taken this many times as long as saving will, which so costs about 3%."""
_SECONDS_EACH = {False: 0.001, True: 0.03}
_BYTES_PER_SECOND = {False: 500e6, True: 100e6}
"""First guesses at a save's cost, on a disk and in a bucket. The last save corrects them."""


class Provenance(NamedTuple):
    """What has gone into a value."""

    covers: frozenset[bytes] = frozenset()
    """The places of its leaves."""
    versions: frozenset[FileVersions] = frozenset()
    unsaved: float = 0
    """The seconds of work that would be lost with it."""
    saves: tuple[str, ...] = ()
    """The records that hold parts of it."""
    name: StateName | None = None


class Carried(NamedTuple):
    """What one task hands to the next. A tuple, so that Dask can see the size of the arrays in it."""

    partial: Partial
    provenance: Provenance


@dataclass
class _Shared:
    """What the bundles of one attempt share on a worker."""

    names: StateNames
    slowness: float = 1
    """How many times as long as was guessed a save takes."""
    tiles: dict[int, list[tuple[SavedTile, Provenance]]] = field(default_factory=dict)
    """By `read_digest`, those to be saved together, since one may take less time than a save."""
    lock: threading.Lock = field(default_factory=threading.Lock)


_attempts: WeakKeyDictionary[Prepared, _Shared] = WeakKeyDictionary()


class Saver:
    """It serves one bundle, on all the threads that run it."""

    def __init__(self, prepared: Prepared, location: str, checkpoints: Checkpoints) -> None:
        self._prepared, self._location, self._checkpoints = prepared, location, checkpoints
        self._shared = _attempts.get(prepared) or _attempts.setdefault(
            prepared, _Shared(StateNames(prepared))
        )

    def run(
        self, task: Task, inputs: Sequence[Carried], check_cancelled: Callable[[], None]
    ) -> Carried | Report:
        if task.kind == "load":
            return self._load(task)
        started = time.perf_counter()
        with logging_files() as log, syncing_later() as unsynced:
            values = [each.partial for each in inputs]
            outcome = tasks.run_task(self._prepared, task, self._location, values, check_cancelled)
        if unsynced and self._checkpoints.outlasts_service:
            release_permit()
            sync(locate(self._location), unsynced)
        seconds = time.perf_counter() - started
        provenance = self._provenance(task, [each.provenance for each in inputs], log, seconds)
        if isinstance(outcome, Partial):
            return Carried(outcome, self._save_state(task, outcome, provenance))
        read_digest = sum(int.from_bytes(each.digest) for each in provenance.versions)
        report: Report = replace(outcome, read_digest=read_digest)
        if task.kind in TILES:
            self._note_tile(task, report, provenance, log)
        return report

    @property
    def _is_due(self) -> bool:
        return time.time() >= self._checkpoints.saves_from

    def _provenance(self, task: Task, inputs: list[Provenance], log: FileLog, seconds: float) -> Provenance:
        versions = log.versions().union(*(each.versions for each in inputs))
        # A count's input is the search so far, which its neighbours share.
        parts = [] if task.kind == "count" else inputs
        own = frozenset([place_of(task)] if task.kind in LEAVES else [])
        return Provenance(
            own.union(*(each.covers for each in parts)),
            versions,
            seconds + sum(each.unsaved for each in parts),
            tuple(save for each in parts for save in each.saves),
            self._shared.names.of(task, [each.name for each in inputs]),
        )

    def _load(self, task: Task) -> Carried:
        file, name = loading = task.detail
        assert isinstance(loading, Loading)
        record = (self._checkpoints.states if name else self._checkpoints.progress).read(file)
        if record is None:
            raise LostRecordError(file)
        covers, report, versions = record.heading
        value, part = record.body(), self._prepared.plan.passes[task.part]
        if name and isinstance(part, GrowingPass):
            value = records.all_groups(value, name, task, part)
        provenance = Provenance(covers, versions, 0, () if name else (file,), name)
        return Carried(Partial(value, records.as_recalled(report)), provenance)

    def _save_state(self, task: Task, partial: Partial, provenance: Provenance) -> Provenance:
        name, checkpoints = provenance.name, self._checkpoints
        heading = SavedState(provenance.covers, partial.report, provenance.versions)
        if name and name.is_kept:
            value = records.own_groups(partial.value, name, task)
            checkpoints.states.write(
                name.file(checkpoints.read_digest), heading._replace(covers=frozenset()), value
            )
            return provenance._replace(unsaved=0)
        is_made_of_kept = name is not None and name.fingerprint.caveat is None
        if task.kind not in LEAVES | MERGES or is_made_of_kept or not self._is_due:
            return provenance
        size = _size_of(partial.value)
        if not self._is_worth(provenance.unsaved, size):
            return provenance
        file = self._save(lambda: heading, partial.value, size, provenance.saves)
        return provenance._replace(unsaved=0, saves=(file,)) if file else provenance

    def _note_tile(self, task: Task, report: Report, provenance: Provenance, log: FileLog) -> None:
        start = len(self._location) + 1
        files = [SavedFile(url[start:], None, checksum, None) for url, checksum in log.written.items()]
        if report.further:
            size = sum(locate(url).size() for url in log.written) if self._is_due else math.inf
            if size > self._prepared.settings.task_memory or not self._is_worth(provenance.unsaved, size):
                return
            files = [SavedFile(url[start:], None, None, locate(url).read()) for url in log.written]
        tile = SavedTile(place_of(task), report, provenance.versions, self._location, tuple(files))
        with self._shared.lock:
            waiting = self._shared.tiles.setdefault(self._checkpoints.read_digest, [])
            waiting.append((tile, provenance))
            if not self._is_due or not self._is_worth(sum(each.unsaved for _, each in waiting), 0):
                return
            del self._shared.tiles[self._checkpoints.read_digest]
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
        store = self._checkpoints.progress
        file = f"{self._shared.names.prefix(self._checkpoints.read_digest)}-{uuid.uuid4().hex[:16]}"
        with self._timing(size), suppress(TreefoldError):
            store.write(file, heading(), body)
            for each in superseded:
                store.file(each).delete_tree()
            return file
        return None

    def _is_worth(self, unsaved: float, size: float) -> bool:
        return unsaved >= WORK_PER_SAVE * self._shared.slowness * self._guess(size)

    def _guess(self, size: float) -> float:
        remote = "://" in self._checkpoints.progress.folder
        return _SECONDS_EACH[remote] + size / _BYTES_PER_SECOND[remote]

    @contextmanager
    def _timing(self, size: int) -> Iterator[None]:
        started = time.perf_counter()
        yield
        latest = (time.perf_counter() - started) / self._guess(size)
        self._shared.slowness = (self._shared.slowness + latest) / 2


def _size_of(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return sum(map(_size_of, parts))
