"""Objects in a cloud's store, read and written through obstore."""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

from treefold_engine.errors import brief, invalid
from treefold_engine.settings import GIB, MIB
from treefold_workers.open_files import request_permit
from treefold_workers.storage.cloud_clients import Cloud
from treefold_workers.storage.cloud_failures import UnlistableKey, failure_of
from treefold_workers.storage.file_log import note_written
from treefold_workers.storage.files import Bytes, Stamp
from treefold_workers.storage.location import Entry, Location, flat
from treefold_workers.storage.objects import Download, ObjectKey
from treefold_workers.storage.retrying import AnswerT, RequestFailed

if TYPE_CHECKING:
    from obstore import GetOptions, GetResult, ObjectMeta
    from obstore.store import ObjectStore

_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,254}")
_PART_BYTES = 16 * MIB
_ANOTHER_VERSION = {404, 412, 416}


class CloudKey(ObjectKey):
    __slots__ = ()

    cloud: ClassVar[Cloud]
    most_copied: ClassVar[int] = 5 * GIB
    """The most that the store copies by itself in one request."""

    def _client(self, patient: bool) -> ObjectStore:
        """A `patient` one waits for a busy server by itself, for calls that cannot be made again."""
        return self.cloud.client(self.bucket, patient)

    @classmethod
    def _split(cls, url: str, field: str | None) -> tuple[str, str]:
        bucket, _, key = url.removeprefix(cls.scheme).partition("/")
        if not _BUCKET.fullmatch(bucket):
            raise invalid(f"{brief(url)} names no bucket. Write {cls.scheme}bucket/key.", field)
        return bucket, key

    def _send(self, call: Callable[[ObjectStore], AnswerT]) -> AnswerT:
        return self._send_with(self._client(patient=False), call)

    def _send_with(self, client: ObjectStore, call: Callable[[ObjectStore], AnswerT]) -> AnswerT:
        try:
            with request_permit():
                return call(client)
        except _library_errors() as error:
            raise failure_of(error, self.server, self.cloud.whose_credentials) from None

    def _send_if_there(self, call: Callable[[ObjectStore], AnswerT], absent: set[int]) -> AnswerT | None:
        try:
            return self._send(call)
        except RequestFailed as failure:
            if failure.status in absent:
                return None
            raise

    def _call(self, call: Callable[[ObjectStore], AnswerT], writing: bool = False) -> AnswerT:
        return self._request(lambda: self._send(call), writing)

    @contextmanager
    def calling(self, writing: bool = False) -> Iterator[ObjectStore]:
        """The client, for a call that cannot be made again. Its errors become ours."""
        client = self._request(lambda: self._client(patient=True), writing)
        try:
            yield client
        except _library_errors() as error:
            failure = failure_of(error, self.server, self.cloud.whose_credentials)
            raise self._failure(failure.reason, writing) from None

    def _head(self) -> Stamp | None:
        return self._send_if_there(lambda client: _stamp_of(client.head(self.key)), {404})

    def _get(self, most: int | None) -> Download | None:
        def get(client: ObjectStore) -> Download:
            answer = client.get(self.key)
            self.check_size(answer.meta["size"], most)
            return _download(answer)

        return self._send_if_there(get, {404})

    def _get_range(self, start: int, stop: int, etag: str | None) -> Download | None:
        options: GetOptions = {"range": (start, stop)}
        if etag is not None:
            options["if_match"] = etag
        return self._send_if_there(
            lambda client: _download(client.get(self.key, options=options)), _ANOTHER_VERSION
        )

    def is_dir(self) -> bool:
        def has_keys() -> bool:
            try:
                return self._send(lambda client: any(client.list(self.key or None, chunk_size=1)))
            except UnlistableKey:
                return True

        return self._request(has_keys) or not self.key

    def list(self) -> builtins.list[Entry]:
        found = self._call(lambda client: client.list_with_delimiter(self.key or None))
        folders = [Entry(prefix.rpartition("/")[2], True, 0) for prefix in found["common_prefixes"]]
        objects = (meta for meta in found["objects"] if meta["path"] != self.key)
        return sorted(folders + [Entry(o["path"].rpartition("/")[2], False, o["size"]) for o in objects])

    def write(self, content: Bytes, durable: bool = False) -> None:
        self._call(lambda client: client.put(self.key, flat(content), chunk_size=_PART_BYTES), writing=True)
        note_written(self)

    def write_stream(self, pieces: Iterable[Bytes], durable: bool = False) -> int:
        waiting = (bytes(flat(piece)) for piece in pieces)
        start = bytearray()
        for piece in waiting:
            start += piece
            if len(start) > _PART_BYTES:
                return self._write_in_parts(chain([bytes(start)], waiting))
        self.write(start)
        return len(start)

    def _write_in_parts(self, pieces: Iterator[bytes]) -> int:
        size = 0
        failure: BaseException | None = None

        def counted() -> Iterator[bytes]:
            nonlocal size, failure
            try:
                # obstore cannot be called from inside itself, and `pieces` may be reading a store.
                with ThreadPoolExecutor(1) as thread:
                    while (piece := thread.submit(next, pieces, None).result()) is not None:
                        size += len(piece)
                        yield piece
            except Exception as error:
                failure = error
                raise

        # This finds the bucket's region, and spares the patient client a store that is out of reach.
        self._request(self._head, writing=True)
        try:
            with self.calling(writing=True) as client:
                client.put(self.key, counted(), chunk_size=_PART_BYTES, max_concurrency=4)
        finally:
            if failure is not None:
                raise failure  # The caller's own error, which obstore would have wrapped.
        note_written(self)
        return size

    def copy_to(self, target: Location, durable: bool = False) -> None:
        if not (
            isinstance(target, CloudKey)
            and (target.scheme, target.bucket) == (self.scheme, self.bucket)
            and self.most_copied
            and self.size() <= self.most_copied
        ):
            Location.copy_to(self, target, durable)
            return
        target._call(lambda client: client.copy(self.key, target.key), writing=True)

    def delete_tree(self) -> None:
        def delete(client: ObjectStore) -> None:
            for page in client.list(self.key or None, chunk_size=1000):
                _delete(client, [meta["path"] for meta in page])

        self._call(delete, writing=True)
        if self.key and self._request(self._head, writing=True) is not None:
            self._call(lambda client: _delete(client, [self.key]), writing=True)


def _delete(client: ObjectStore, keys: list[str]) -> None:
    """GCS and Azure stop at a key that is gone: another process is deleting too, or it marks a folder."""
    try:
        client.delete(keys)
    except FileNotFoundError:
        if len(keys) > 1:
            for key in keys:
                _delete(client, [key])


def _library_errors() -> tuple[type[Exception], ...]:
    from obstore.exceptions import BaseError

    return BaseError, OSError, ValueError


def _download(answer: GetResult) -> Download:
    stamp = _stamp_of(answer.meta)
    buffer: Any = answer.bytes()
    return Download(stamp, memoryview(buffer))


def _stamp_of(meta: ObjectMeta) -> Stamp:
    return Stamp(meta["size"], meta["e_tag"] or int(meta["last_modified"].timestamp()))
