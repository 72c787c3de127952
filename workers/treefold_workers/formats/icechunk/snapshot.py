"""One snapshot's keys, read by the icechunk library."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import icechunk
import numpy as np
from zarr.abc.store import RangeByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import collect_aiterator, sync

from treefold_engine.dtypes import U8, Array
from treefold_engine.errors import TreefoldError, brief, invalid, suggest, unreadable
from treefold_workers.formats.container import Revision
from treefold_workers.formats.icechunk.connecting import IS_VERSION_1, find_way_to, open_repository
from treefold_workers.formats.icechunk.sandboxing import check_links, check_virtual_chunks
from treefold_workers.open_files import request_permit
from treefold_workers.storage import Access, File, Location, S3Key, Stamp
from treefold_workers.storage.archives import Archive
from treefold_workers.storage.location import forbidden
from treefold_workers.storage.opened import pinned_snapshot
from treefold_workers.storage.retrying import RequestFailed

_SNAPSHOT_ID = re.compile(r"[0-9A-HJKMNP-TV-Z]{20}")
_CAUSES = {
    r"checksum of the object|[Pp]recondition": "a file that it refers to has changed since it was indexed",
    r"Expired": "the credentials have expired. Renew them",
    r"Denied|Forbidden|Unauthorized|Authenticat": "access was denied. Check the credentials",
    r"SlowDown|Too Many Requests|Service Unavailable": "the store is busy, and retries did not help",
    r"[Nn]ot [Ff]ound|NoSuchKey|No such file": "a file that it needs does not exist",
}


class Snapshot(Archive[Any]):
    """Its index is the library's store, which holds credentials and so must not travel with a job."""

    def __init__(self, location: Location, revision: Revision, access: Access) -> None:
        super().__init__(location)
        self.remote = True  # Each call waits for the library's own threads.
        self._one_in_each_bucket: dict[str, S3Key] = {}
        check_links(location)
        if IS_VERSION_1 and location.child("repo").stamp():
            raise unreadable(
                f"{location} is in Icechunk's format 2, which icechunk {icechunk.__version__} cannot read. "
                "Install icechunk 2, on Python 3.12 or newer."
            )
        with _reading(location):
            repository = open_repository(location)
            self._name = f"{location} {revision.kind} {revision.name}"
            self.id = pinned_snapshot(self._name, lambda: self._look_up(repository, revision))
            session = repository.readonly_session(snapshot_id=self.id)
            declared = (repository.config.virtual_chunk_containers or {}).values()
            self._containers = [(container.url_prefix, container.name) for container in declared]
            if self._containers:
                files = check_virtual_chunks(session.all_virtual_chunk_locations(), location, access)
                self._one_in_each_bucket = {file.bucket: file for file in files if isinstance(file, S3Key)}
            else:
                self._index = session.store
                self.version = "that of the job's snapshot"
        self.is_closed = not self._containers

    def changes(self, key: str, earlier: Mapping[str, str]) -> set[tuple[int, ...]] | None:
        """By the logs of the commits between the two. A branch that was reset or has expired has none."""
        before, path = earlier.get(self._name), f"/{key}"
        if before in (None, self.id):
            return None if before is None else set()
        try:
            diff = open_repository(self.location).diff(from_snapshot_id=before, to_snapshot_id=self.id)
        except (icechunk.IcechunkError, ValueError):
            return None
        if path in diff.new_arrays or path in diff.deleted_arrays or getattr(diff, "moved_nodes", None):
            return None
        return set(map(tuple, diff.updated_chunks.get(path, ())))

    def _look_up(self, repository: icechunk.Repository, revision: Revision) -> str:
        kind, name = revision
        if kind == "snapshot":
            try:
                return repository.lookup_snapshot(name).id
            except (icechunk.IcechunkError, ValueError) as error:
                if _SNAPSHOT_ID.fullmatch(name) and not re.search("not found|NoSuchKey", str(error)):
                    raise
            raise invalid(
                f"{self.location} has no snapshot {brief(name)}. Give the id that a commit returned."
            )
        known = repository.list_branches() if kind == "branch" else repository.list_tags()
        if name not in known:
            raise invalid(f"{self.location} has no {kind} {brief(name)}. {suggest(name, sorted(known))}")
        return repository.lookup_branch(name) if kind == "branch" else repository.lookup_tag(name)

    def _read_index(self) -> Any:
        for file in self._one_in_each_bucket.values():
            find_way_to(file)
        with _reading(self.location):
            repository = open_repository(self.location, self._containers)
            return repository.readonly_session(snapshot_id=self.id).store

    def folders(self, key: str) -> Iterable[str]:
        with _reading(self.location):
            return set(collect_aiterator(self.index.list_dir(key))) - {"zarr.json"}

    def open(self, key: str) -> File | None:
        if key.rpartition("/")[2].startswith("."):  # Zarr 2's, which the library takes for a mistake.
            return None
        name = f"{self.location}/{key}"
        store = self.index
        with _reading(name), request_permit():
            size = sync(_size_of(store, key))
        return None if size is None else _StoredValue(name, Stamp(size, self.id), store, key)


async def _size_of(store: Any, key: str) -> int | None:
    """Each call costs as much as decoding a chunk, and the library gives an absent chunk the size 0."""
    if key.endswith("zarr.json") and not await store.exists(key):
        return None
    size: int = await store.getsize(key)
    return size if size or await store.exists(key) else None


class _StoredValue(File):
    def __init__(self, name: str, stamp: Stamp, store: Any, key: str) -> None:
        self.name, self.stamp, self._store, self._key = name, stamp, store, key

    def view(self, start: int, length: int) -> Array:
        self.check_range(start, length)
        wanted = None if length == self.size else RangeByteRequest(start, start + length)
        with _reading(self.name), request_permit():
            content = sync(self._store.get(self._key, default_buffer_prototype(), wanted))
        if content is None or len(content) != length:
            raise unreadable(f"{self.name} is lost or truncated. Restore the repository's files.")
        return np.frombuffer(content.as_numpy_array(), U8)


@contextmanager
def _reading(what: object) -> Iterator[None]:
    """The library's errors may quote a signed URL, so none is passed on."""
    try:
        yield
    except TreefoldError:
        raise
    except RequestFailed as failure:
        raise unreadable(f"Cannot read {what}: {failure.reason}") from None
    except Exception as error:
        text = str(error)
    else:
        return
    if "virtual chunk container" in text:
        raise forbidden(f"{what} is a virtual chunk, in no container that the repository's config declares.")
    unknown = "the repository is damaged, or its store is out of reach"
    cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, text)), unknown)
    raise unreadable(f"Cannot read {what}: {cause}.")
