"""Finding what was saved of a stage. Nothing is used before it has been checked against the sources."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar

from treefold_engine.errors import TreefoldError
from treefold_engine.planning import Report, Task
from treefold_engine.planning.pruning import pruned
from treefold_engine.planning.tasks import LEAVES, TILES
from treefold_workers.formats.layouts.prefetch import prefetched, side_by_side
from treefold_workers.saving.checkpoints import Checkpoints
from treefold_workers.saving.naming import StateNames, place_of
from treefold_workers.saving.record_store import RecordStore, duplicate
from treefold_workers.saving.records import (
    Loading,
    SavedFile,
    SavedState,
    SavedTile,
    as_recalled,
    tile_stamp,
)
from treefold_workers.storage import Location, locate
from treefold_workers.storage.file_log import FileVersions, checksum_of
from treefold_workers.storage.local import sync_path
from treefold_workers.tasks.prepared import Prepared

T = TypeVar("T")
U = TypeVar("U")


def recall(
    prepared: Prepared,
    tasks: Sequence[Task],
    done: Collection[int],
    location: str,
    checkpoints: Checkpoints,
    check_cancelled: Callable[[], None],
) -> tuple[dict[int, Report], dict[int, Task]]:
    """The reports of the tiles that it restores to `location`, and the tasks that are left."""
    recalling = _Recall(prepared, tasks, checkpoints, check_cancelled)
    named = recalling.adopt()
    states, tiles = recalling.progress()
    reports = recalling.restore(tiles, done, location)
    finished = {*done, *reports}
    leaves = recalling.kept(named, finished) | recalling.covered(states)
    return reports, pruned(tasks, finished, leaves)


def leaves_under(tasks: Sequence[Task], position: int) -> list[int]:
    return [leaf for used in tasks[position].inputs for leaf in leaves_under(tasks, used)] or [position]


class _Recall:
    def __init__(
        self,
        prepared: Prepared,
        tasks: Sequence[Task],
        checkpoints: Checkpoints,
        check_cancelled: Callable[[], None],
    ) -> None:
        self._tasks, self._checkpoints, self._check_cancelled = tasks, checkpoints, check_cancelled
        self._names = StateNames(prepared, checkpoints.earlier.snapshots if checkpoints.earlier else None)
        self._stands = cache(_still_stands)

    def adopt(self) -> dict[int, Loading]:
        """The job's kept states, once it has copies of those of the earlier job that still hold."""
        own, earlier = self._checkpoints.states, self._checkpoints.earlier

        def copy(file: str) -> None:
            assert earlier
            with suppress(TreefoldError):  # It will then prove unsound.
                duplicate(earlier.states.file(file), own.file(file))

        names = enumerate(self._names.of_all(self._tasks))
        wanted = {
            at: Loading(name.file(self._checkpoints.read_digest), name)
            for at, name in names
            if name and name.is_kept
        }
        present = set(own.sizes() if wanted else ())
        if earlier and wanted:
            unchanged = {file for file, name in wanted.values() if name and not name.fingerprint.has_changed}
            new = sorted(unchanged.intersection(earlier.states.sizes()) - present)
            self._each(copy, new, own)
            present.update(new)
        return {at: loading for at, loading in wanted.items() if loading.file in present}

    def kept(self, named: dict[int, Loading], finished: Collection[int]) -> dict[int, Task | None]:
        """The largest sound ones, from the roots down."""
        tasks, store = self._tasks, self._checkpoints.states

        def is_sound(position: int) -> bool:
            record = store.read(named[position].file)
            return record is not None and self._all_stand(record.heading.versions)

        leaves: dict[int, Task | None] = {}
        level = [at for at, task in enumerate(tasks) if task.reports and at not in finished and named]
        while level:
            asked = [position for position in level if position in named]
            sound = {
                at for at, verdict in zip(asked, self._each(is_sound, asked, store), strict=True) if verdict
            }
            for position in sound:
                leaves |= self._stand_in(leaves_under(tasks, position), named[position])
            level = list({used: None for at in level if at not in sound for used in tasks[at].inputs})
        return leaves

    def progress(self) -> tuple[dict[str, SavedState], list[SavedTile]]:
        store = self._checkpoints.progress
        present = store.sizes()
        prefix = self._names.prefix(self._checkpoints.read_digest) if present else ""
        files = [file for file in present if file.startswith(prefix)]

        def heading_of(file: str) -> SavedState | list[SavedTile]:
            record = store.read(file)
            return record.heading if record else []

        headings = dict(zip(files, self._each(heading_of, files, store), strict=True))
        states = {file: each for file, each in headings.items() if isinstance(each, SavedState)}
        return states, [tile for each in headings.values() if isinstance(each, list) for tile in each]

    def covered(self, states: dict[str, SavedState]) -> dict[int, Task | None]:
        """Tries that ran side by side may have saved one leaf twice, and only one state may bring it."""
        tasks = enumerate(self._tasks if states else ())
        free = {place_of(task): position for position, task in tasks if task.kind in LEAVES}
        leaves: dict[int, Task | None] = {}
        for file, state in sorted(states.items(), key=lambda item: -len(item[1].covers)):
            if state.covers <= free.keys() and self._all_stand(state.versions):
                leaves |= self._stand_in(sorted(map(free.pop, state.covers)), Loading(file, None))
        return leaves

    def restore(self, tiles: list[SavedTile], done: Collection[int], location: str) -> dict[int, Report]:
        tasks = enumerate(self._tasks if tiles else ())
        wanted = {place_of(task): at for at, task in tasks if task.kind in TILES and at not in done}
        by_place: dict[bytes, list[SavedTile]] = {place: [] for place in wanted}
        for tile in tiles:
            by_place.get(tile.place, []).append(tile)
        target = locate(location)

        def restored(place: bytes) -> SavedTile | None:
            sound = (tile for tile in by_place[place] if self._all_stand(tile.versions))
            return next((tile for tile in sound if _restore(tile, target)), None)

        found = list(filter(None, self._each(restored, list(wanted), self._checkpoints.progress)))
        folders = {os.path.dirname(f"{target}/{file.name}") for tile in found for file in tile.files}
        if folders and not target.remote:
            for folder in (*folders, str(target), str(target.parent)):
                sync_path(folder)
        return {wanted[tile.place]: as_recalled(tile.report) for tile in found}

    def _stand_in(self, positions: list[int], loading: Loading) -> dict[int, Task | None]:
        first = self._tasks[positions[0]]
        return dict.fromkeys(positions) | {positions[0]: Task("load", first.part, first.tile, detail=loading)}

    def _all_stand(self, read: Iterable[FileVersions]) -> bool:
        return all(map(self._stands, read))

    def _each(self, function: Callable[[T], U], items: Sequence[T], store: RecordStore) -> list[U]:
        def call(item: T) -> U:
            self._check_cancelled()
            return function(item)

        # A few at a time, since each may hold a whole state.
        return list(prefetched(call, items, 2**23) if "://" in store.folder else map(call, items))


def _still_stands(versions: FileVersions) -> bool:
    folder, keys = versions.folder, versions.keys
    with suppress(TreefoldError):
        stamps = side_by_side(lambda key: folder.child(key).stamp(), keys, folder.remote)
        return FileVersions.of(folder, dict(zip(keys, stamps, strict=True))) == versions
    return False


def _restore(tile: SavedTile, target: Location) -> bool:
    folder = locate(tile.location)
    with suppress(TreefoldError):
        if all(_is_intact(folder.child(file.name), file) for file in tile.files):
            for file in tile.files:
                if file.content is not None:
                    target.child(file.name).write(file.content, durable=True)
                elif folder != target:
                    duplicate(folder.child(file.name), target.child(file.name), durable=True)
            return True
    return False


def _is_intact(location: Location, file: SavedFile) -> bool:
    if file.content is not None:
        return True
    if file.stamp is None or tile_stamp(location) != file.stamp:
        return False
    return file.checksum is None or checksum_of(location) == file.checksum
