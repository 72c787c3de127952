"""What every URL shares, whoever serves it: its parts, the roots, retries, and reads of one version."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from treefold_engine.dtypes import U8, Array
from treefold_engine.errors import TreefoldError, brief, invalid, unreadable
from treefold_workers.storage.files import Bytes, File, MemoryFile, Stamp, changed
from treefold_workers.storage.location import Denied, Location, forbidden, unwritable
from treefold_workers.storage.retrying import AnswerT, RequestFailed, Withheld, broke_off, retried
from treefold_workers.storage.sandbox import Sandbox

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Download(NamedTuple):
    stamp: Stamp
    content: Bytes


@dataclass(frozen=True, slots=True)
class ObjectKey(Location):
    bucket: str
    """Or the container, or the host and port."""
    key: str
    sandbox: Sandbox | None = None
    cache_scope: int = 0
    """Caches are keyed by location and stamp, so keys that differ in this share nothing in them."""

    remote = True
    scheme: ClassVar[str]
    server: ClassVar[str]
    """What messages call it."""

    @classmethod
    def parse(cls, url: str, field: str | None = None) -> Self:
        bucket, key = cls._split(url, field)
        key = key.rstrip("/")
        if _CONTROL.search(key):
            raise invalid(f"{brief(url)} holds a character that no key can.", field)
        if key and any(part in ("", ".", "..") for part in key.split("/")):
            raise forbidden(f"{brief(url)} has '.', '..' or an empty part. Give the plain key.", field)
        return cls(bucket, key)

    @classmethod
    @abstractmethod
    def _split(cls, url: str, field: str | None) -> tuple[str, str]:
        """The bucket and the key."""

    @abstractmethod
    def _head(self) -> Stamp | None:
        """One try, which may raise `RequestFailed`. So are the next two."""

    @abstractmethod
    def _get(self, most: int | None) -> Download | None: ...

    @abstractmethod
    def _get_range(self, start: int, stop: int, etag: str | None) -> Download | None:
        """None if the object is gone, has another ETag or ends before the range."""

    def __str__(self) -> str:
        return f"{self.scheme}{self.bucket}/{self.key}".rstrip("/")

    def child(self, name: str) -> Self:
        return type(self)(
            self.bucket, f"{self.key}/{name}" if self.key else name, self.sandbox, self.cache_scope
        )

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2] or self.bucket

    @property
    def parent(self) -> Self:
        return type(self)(self.bucket, self.key.rpartition("/")[0], self.sandbox, self.cache_scope)

    def stamp(self) -> Stamp | None:
        return self._request(self._head) if self.key else None

    def open(self, stamp: Stamp | None = None) -> ObjectFile:
        stamp = stamp or self.stamp()
        if stamp is None:
            raise self.missing()
        return ObjectFile(self, stamp)

    def fetch(self, most: int | None = None) -> File | None:
        def send() -> File | None:
            download = self._get(most)
            if download is None:
                return None
            file = MemoryFile(str(self), download.content)
            if file.size != download.stamp.size:
                raise broke_off(self.server)
            file.stamp = download.stamp
            return file

        return self._request(send)

    def download(self, start: int, length: int, stamp: Stamp) -> Array:
        """A range of the version that `stamp` names."""
        # If-Match compares strongly, so it would never match a weak ETag.
        etag = stamp.tag if isinstance(stamp.tag, str) and not stamp.tag.startswith("W/") else None

        def send() -> Array:
            download = self._get_range(start, start + length, etag)
            if download is None or download.stamp != stamp:
                raise changed(self)
            content = np.frombuffer(download.content, U8)
            if len(content) != length:
                raise broke_off(self.server)
            return content

        return self._request(send)

    def _request(self, send: Callable[[], AnswerT], writing: bool = False) -> AnswerT:
        self._check_roots()
        try:
            return retried(send)
        except RequestFailed as failure:
            reason, is_denied = failure.reason, isinstance(failure, Withheld)
        error = self._failure(reason, writing)  # Out here, it carries no library's error with it.
        raise Denied(error.code, error.detail) if is_denied else error

    def _check_roots(self) -> None:
        if self.sandbox is not None and not self.sandbox.admits(str(self)):
            raise forbidden(f"{self} is outside the roots.")

    def _failure(self, reason: str, writing: bool) -> TreefoldError:
        return unwritable(self, reason) if writing else unreadable(f"Cannot read {self}: {reason}")


class ObjectFile(File):
    """Two are equal if they are the same version of the same object."""

    def __init__(self, location: ObjectKey, stamp: Stamp) -> None:
        self.name = str(location)
        self.stamp = stamp
        self._location = location

    def view(self, start: int, length: int) -> Array:
        self.check_range(start, length)
        return self._location.download(start, length, self.stamp) if length else np.empty(0, U8)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ObjectFile):
            return False
        return (self._location, self.stamp) == (other._location, other.stamp)

    def __hash__(self) -> int:
        return hash((self.name, self.stamp))
