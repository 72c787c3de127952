"""Objects in S3, or in a store that speaks its protocol."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.errors import TreefoldError, brief, invalid, unreadable
from treefold_engine.settings import GIB, MIB
from treefold_workers.data.storage.files import Bytes, File, MemoryFile, Stamp, changed
from treefold_workers.data.storage.location import Entry, Fence, Location, flat, forbidden, unwritable
from treefold_workers.data.storage.s3_client import client_for

if TYPE_CHECKING:
    from obstore import GetOptions, GetResult, ObjectMeta
    from obstore.store import S3Store

SCHEME = "s3://"
_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,254}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_PART_BYTES = 16 * MIB
_MOST_COPIED = 5 * GIB
"""The most that S3 copies by itself in one request."""


class S3File(File):
    def __init__(self, location: S3Key, stamp: Stamp) -> None:
        self.name = str(location)
        self.stamp = stamp
        self._location = location

    def view(self, start: int, length: int) -> Array:
        self.check_range(start, length)
        if length == 0:
            return np.empty(0, U8)
        from obstore.exceptions import PreconditionError

        options: GetOptions = {"range": (start, start + length)}
        if isinstance(self.stamp.tag, str):
            options["if_match"] = self.stamp.tag
        with self._location.calling() as client:
            try:
                answer = client.get(self._location.key, options=options)
            except (FileNotFoundError, PreconditionError):
                raise changed(self.name) from None
            if _stamp_of(answer.meta) != self.stamp:
                raise changed(self.name)
            content = np.frombuffer(_content(answer), U8)
        if len(content) != length:
            raise unreadable(f"S3 sent {len(content):,} bytes of {self.name} when asked for {length:,}.")
        return content


@dataclass(frozen=True, slots=True)
class S3Key(Location):
    bucket: str
    key: str
    fence: Fence | None = None

    remote = True

    @classmethod
    def parse(cls, url: str, field: str | None = None) -> S3Key:
        bucket, _, key = url.removeprefix(SCHEME).partition("/")
        key = key.rstrip("/")
        if not _BUCKET.fullmatch(bucket) or _CONTROL.search(key):
            raise invalid(f"{brief(url)} is not an S3 URL. Write s3://bucket/key.", field)
        if key and any(part in ("", ".", "..") for part in key.split("/")):
            raise forbidden(f"{brief(url)} has '.', '..' or an empty part. Give the plain key.", field)
        return cls(bucket, key)

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}".rstrip("/")

    def child(self, name: str) -> S3Key:
        return S3Key(self.bucket, f"{self.key}/{name}" if self.key else name, self.fence)

    @property
    def parent(self) -> S3Key:
        return S3Key(self.bucket, self.key.rpartition("/")[0], self.fence)

    @contextmanager
    def calling(self, writing: bool = False) -> Iterator[S3Store]:
        """The client, whose errors become ours. It has retried by then."""
        from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

        if self.fence is not None and not self.fence.admits(str(self)):
            raise forbidden(f"{self} is outside the roots.")
        try:
            yield client_for(self.bucket)
        except (PermissionDeniedError, UnauthenticatedError) as error:
            raise self._failure(
                "S3 denied access. Check the service's AWS_* credentials.", writing
            ) from error
        except FileNotFoundError as error:
            raise self._failure("the bucket or key does not exist.", writing) from error
        except (BaseError, OSError, ValueError) as error:
            cause = str(error).partition("\n")[0][:300]
            reason = f"the request to S3 failed ({cause}). Check the endpoint and bucket, then try again."
            raise self._failure(reason, writing) from error

    def _failure(self, reason: str, writing: bool) -> TreefoldError:
        return unwritable(self, reason) if writing else unreadable(f"Cannot read {self}: {reason}")

    def stamp(self) -> Stamp | None:
        with self.calling() as client:
            try:
                return _stamp_of(client.head(self.key)) if self.key else None
            except FileNotFoundError:
                return None

    def is_dir(self) -> bool:
        with self.calling() as client:
            return any(client.list(self.key or None, chunk_size=1)) or not self.key

    def list(self) -> builtins.list[Entry]:
        with self.calling() as client:
            found = client.list_with_delimiter(self.key or None)
        folders = [Entry(prefix.rpartition("/")[2], True, 0) for prefix in found["common_prefixes"]]
        objects = (meta for meta in found["objects"] if meta["path"] != self.key)
        return sorted(folders + [Entry(o["path"].rpartition("/")[2], False, o["size"]) for o in objects])

    def open(self, stamp: Stamp | None = None) -> S3File:
        stamp = stamp or self.stamp()
        if stamp is None:
            raise self.missing()
        return S3File(self, stamp)

    def fetch(self, most: int | None = None) -> File | None:
        with self.calling() as client:
            try:
                answer = client.get(self.key)
            except FileNotFoundError:
                return None
            stamp = _stamp_of(answer.meta)
            self.check_size(stamp.size, most)
            file = MemoryFile(str(self), _content(answer))
        if file.size != stamp.size:
            raise unreadable(f"S3 sent {file.size:,} of the {stamp.size:,} bytes of {self}.")
        file.stamp = stamp
        return file

    def write(self, content: Bytes, durable: bool = False) -> None:
        with self.calling(writing=True) as client:
            client.put(self.key, flat(content), chunk_size=_PART_BYTES)

    def write_stream(self, pieces: Iterable[Bytes], durable: bool = False) -> int:
        size, waiting = 0, iter(pieces)
        failure: BaseException | None = None

        def counted() -> Iterator[bytes]:
            nonlocal size, failure
            try:
                # obstore cannot be called from inside itself, and `pieces` may be reading S3.
                with ThreadPoolExecutor(1) as thread:
                    while (piece := thread.submit(next, waiting, None).result()) is not None:
                        content = bytes(flat(piece))
                        size += len(content)
                        yield content
            except Exception as error:
                failure = error
                raise

        try:
            with self.calling(writing=True) as client:
                client.put(self.key, counted(), chunk_size=_PART_BYTES, max_concurrency=4)
        finally:
            if failure is not None:
                raise failure  # The caller's own error, which obstore would have wrapped.
        return size

    def copy_to(self, target: Location, durable: bool = False) -> None:
        if not (isinstance(target, S3Key) and target.bucket == self.bucket and self.size() <= _MOST_COPIED):
            Location.copy_to(self, target, durable)
            return
        with target.calling(writing=True) as client:
            client.copy(self.key, target.key)

    def delete_tree(self) -> None:
        with self.calling(writing=True) as client:
            for page in client.list(self.key or None, chunk_size=1000):
                client.delete([meta["path"] for meta in page])
            if self.stamp() is not None:
                client.delete(self.key)


def _content(answer: GetResult) -> memoryview:
    buffer: Any = answer.bytes()
    return memoryview(buffer)


def _stamp_of(meta: ObjectMeta) -> Stamp:
    return Stamp(meta["size"], meta["e_tag"] or int(meta["last_modified"].timestamp()))
