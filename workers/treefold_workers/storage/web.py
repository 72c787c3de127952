"""Files on a web server, which can only be read."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import quote, unquote, urljoin, urlsplit

from treefold_engine.errors import TreefoldError, brief, human_bytes, invalid
from treefold_engine.settings import MIB
from treefold_workers.storage.files import Bytes, Stamp
from treefold_workers.storage.location import CannotList, Entry, forbidden, unwritable
from treefold_workers.storage.objects import Download, ObjectKey
from treefold_workers.storage.retrying import DENIED, Busy, RequestFailed, broke_off, refusal
from treefold_workers.storage.web_client import answering, login_for
from treefold_workers.storage.web_index import Listing, listing_of

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

MOST_WITHOUT_RANGES = 16 * MIB
"""A server that ignores Range sends a file from its start for every read."""
_MOST_REDIRECTS = 10
_MOST_INDEX_BYTES = 64 * MIB
_HOST = re.compile(r"([a-z0-9_][a-z0-9._-]{0,252}|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?")
_CONTENT_RANGE = re.compile(r"bytes (\d{1,19})-\d+/(\d{1,19})")
_REDIRECTS = {301, 302, 303, 307, 308}
_ABSENT = {404, 410}
_ZARR_FILES = ("zarr.json", ".zgroup", ".zarray")
_READ_ONLY = "a web server can only be read. Use a folder or a bucket."


class _Folder(RequestFailed):
    """The server redirects to the same path with a slash."""


class HttpKey(ObjectKey):
    """`key` holds names as they are, and the URL holds them escaped."""

    __slots__ = ()

    scheme = "http://"
    server = "the web server"
    writable = False
    port: ClassVar[int] = 80

    @classmethod
    def _split(cls, url: str, field: str | None) -> tuple[str, str]:
        authority, _, path = url.removeprefix(cls.scheme).partition("/")
        host = _HOST.fullmatch(authority.lower())
        port = int(host[2] or cls.port) if host else 0
        if host is None or not 0 < port < 2**16:
            raise invalid(f"{brief(url)} names no host. Write {cls.scheme}host/path.", field)
        try:
            key = unquote(path, errors="strict")
        except UnicodeError:
            raise invalid(f"{brief(url)} has escapes that are not UTF-8.", field) from None
        if "\\" in key:  # Some servers take it for a slash.
            raise forbidden(f"{brief(url)} has a backslash. Use slashes.", field)
        return host[1] if port == cls.port else f"{host[1]}:{port}", key

    def __str__(self) -> str:
        return f"{self.scheme}{self.bucket}/{quote(self.key, safe='/=:,')}".rstrip("/")

    def unescape(self, part: str) -> str:
        return unquote(part)

    @contextmanager
    def _answer(self, headers: dict[str, str], suffix: str = "") -> Iterator[tuple[BaseHTTPResponse, str]]:
        """The answer at the end of the redirects, and its URL, which may hold a signature."""
        url = f"{self}{suffix}"
        for _ in range(_MOST_REDIRECTS):
            parts = urlsplit(url)
            stays_private = parts.scheme == "https" or self.scheme == "http://"
            login = login_for(parts.hostname or "") if stays_private else {}
            with answering("GET", url, headers | login, self.server) as answer:
                if answer.status not in _REDIRECTS or "Location" not in answer.headers:
                    yield answer, url
                    return
            url = self._redirected(url, answer.headers["Location"], is_folder=bool(suffix))
        raise RequestFailed(f"it is redirected over {_MOST_REDIRECTS} times. Give the final URL.")

    def _redirected(self, url: str, location: str, is_folder: bool) -> str:
        try:
            parts = urlsplit(urljoin(url, location))
            if not is_folder and unquote(parts.path) == f"{unquote(urlsplit(url).path)}/":
                raise _Folder("it is a folder where a file should be.")
            kind = HttpsKey if parts.scheme == "https" else HttpKey
            target = kind.parse(f"{parts.scheme}://{parts.netloc}{parts.path}")
        except (ValueError, TreefoldError):
            raise forbidden(f"{self} redirects to something other than a plain web URL.") from None
        if self.sandbox is not None and not self.sandbox.admits(str(target)):
            raise forbidden(f"{self} redirects to {target}, which is outside the roots. Add a root for it.")
        # A signature covers the path as the server wrote it.
        return f"{target.scheme}{target.bucket}{parts.path}?{parts.query}".removesuffix("?")

    def _check(self, answer: BaseHTTPResponse) -> None:
        if answer.status not in (200, 206):
            failure = refusal(self.server, answer.status, "", "the credentials in the NETRC file")
            if isinstance(failure, Busy):
                failure.asked_to_wait = _retry_after(answer)
            raise failure
        if answer.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise RequestFailed("it is sent with a Content-Encoding, unasked. Serve it as it is stored.")

    def _head(self) -> Stamp | None:
        """Servers that do not list answer for a folder with a redirect, a refusal or a page of their own."""
        try:
            stamp, is_page = self._probe()
        except _Folder:
            return None
        except RequestFailed as failure:
            if failure.status in DENIED and self._holds_zarr():
                return None
            raise
        return None if is_page and self._holds_zarr() else stamp

    def _probe(self) -> tuple[Stamp | None, bool]:
        """The stamp, and whether it is a web page's. Signed URLs and some servers do not allow HEAD."""
        with self._answer({"Range": "bytes=0-0"}) as (answer, _):
            if answer.status in _ABSENT:
                return None, False
            if answer.status != 416:  # An empty file has no first byte.
                self._check(answer)
                return _stamp_of(answer, _size_of(answer)), _is_page(answer)
        download = self._get(0)
        return download and download.stamp, False

    def _holds_zarr(self) -> bool:
        for name in _ZARR_FILES:
            try:
                stamp, is_page = self.child(name)._probe()
            except RequestFailed as failure:
                if failure.status not in DENIED and not isinstance(failure, _Folder):
                    raise
            else:
                if stamp is not None and not is_page:
                    return True
        return False

    def _get(self, most: int | None) -> Download | None:
        with self._answer({}) as (answer, _):
            if answer.status in _ABSENT:
                return None
            self._check(answer)
            content = self._body(answer, most)
            size = _size_of(answer) if answer.status == 206 else len(content)
            return Download(_stamp_of(answer, size), content)

    def _body(self, answer: BaseHTTPResponse, most: int | None) -> bytes:
        if answer.length_remaining is not None:
            self.check_size(answer.length_remaining, most)
            return answer.read()
        content = answer.read(None if most is None else most + 1)
        self.check_size(len(content), most)
        return content

    def _get_range(self, start: int, stop: int, etag: str | None) -> Download | None:
        headers = {"Range": f"bytes={start}-{stop - 1}"} | ({"If-Match": etag} if etag else {})
        with self._answer(headers) as (answer, _):
            if answer.status in (*_ABSENT, 412, 416):
                return None
            self._check(answer)
            if answer.status == 206:
                first, size = _range_of(answer)
                if first != start:
                    raise RequestFailed(f"{self.server} sent the bytes from {first:,}, not from {start:,}.")
                return Download(_stamp_of(answer, size), answer.read(stop - start))
            if (answer.length_remaining or 0) > MOST_WITHOUT_RANGES:
                raise _needs_ranges()
            content = _read_without_ranges(answer)
            return Download(_stamp_of(answer, len(content)), content[start:stop])

    def _index(self) -> Listing | None:
        with self._answer({}, "/") as (answer, url):
            if answer.status in (*_ABSENT, *DENIED, 400, 405):
                return None
            self._check(answer)
            if not _is_page(answer):
                return None
            page = self._body(answer, _MOST_INDEX_BYTES).decode(errors="replace")
            return listing_of(page, url, answer.headers)

    def _is_dir(self) -> bool:
        try:
            stamp, is_page = self._probe()
            if stamp is not None and not is_page:
                return False
        except _Folder:
            return True
        except RequestFailed as failure:
            if failure.status not in DENIED:
                raise
        return self._index() is not None or self._holds_zarr()

    def is_dir(self) -> bool:
        return not self.key or self._request(self._is_dir)

    def list(self) -> builtins.list[Entry]:
        listing = self._request(self._index)
        if listing is None:  # It may not exist, but to say so could drop files from a glob unseen.
            raise CannotList(
                "unreadable_source",
                f"The web server gives no list of {self}. Check the URL, or name the files one by one.",
            )
        if listing.flaw:
            raise CannotList(
                "unreadable_source",
                f"The list of {self} may be cut short: {listing.flaw}. Name the files one by one.",
            )
        return listing.entries

    def write_stream(self, pieces: Iterable[Bytes], durable: bool = False) -> int:
        raise unwritable(self, _READ_ONLY)

    def delete_tree(self) -> None:
        raise unwritable(self, _READ_ONLY)


class HttpsKey(HttpKey):
    __slots__ = ()

    scheme = "https://"
    port = 443


def _is_page(answer: BaseHTTPResponse) -> bool:
    return answer.headers.get("Content-Type", "").lower().startswith("text/html")


def _range_of(answer: BaseHTTPResponse) -> tuple[int, int]:
    """Where a partial answer starts, and the size of the whole."""
    found = _CONTENT_RANGE.fullmatch(answer.headers.get("Content-Range", ""))
    if found is None:
        raise RequestFailed("the web server sent a part of it without saying which.")
    return int(found[1]), int(found[2])


def _size_of(answer: BaseHTTPResponse) -> int:
    if answer.status == 206:
        return _range_of(answer)[1]
    return len(_read_without_ranges(answer)) if answer.length_remaining is None else answer.length_remaining


def _read_without_ranges(answer: BaseHTTPResponse) -> bytes:
    content = answer.read(MOST_WITHOUT_RANGES + 1)
    if len(content) > MOST_WITHOUT_RANGES:
        raise _needs_ranges()
    if answer.length_remaining:
        raise broke_off(HttpKey.server)
    return content


def _needs_ranges() -> RequestFailed:
    return RequestFailed(
        f"the web server ignores Range, and the file is over {human_bytes(MOST_WITHOUT_RANGES)}. "
        "Download it, or serve it with ranges."
    )


def _stamp_of(answer: BaseHTTPResponse, size: int) -> Stamp:
    # A date is no ETag, so it is marked as weak, which keeps it out of If-Match.
    return Stamp(size, answer.headers.get("ETag") or f"W/{answer.headers.get('Last-Modified', '')}")


def _retry_after(answer: BaseHTTPResponse) -> float:
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    with suppress(InvalidHeader):
        return Retry().get_retry_after(answer) or 0.0
    return 0.0
