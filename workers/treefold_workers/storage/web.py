"""Files on a web server, which can only be read."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import quote, unquote, urljoin, urlsplit

from treefold_engine.errors import TreefoldError, brief, human_bytes, invalid
from treefold_engine.settings import MIB
from treefold_workers.storage.files import Bytes, Stamp
from treefold_workers.storage.location import CannotList, Entry, forbidden, unwritable
from treefold_workers.storage.objects import Download, ObjectKey
from treefold_workers.storage.retrying import DENIED, Busy, RequestFailed, Withheld, broke_off, refusal
from treefold_workers.storage.web_index import Listing, listing_of
from treefold_workers.storage.web_limits import asked_to_wait
from treefold_workers.storage.web_logins import logins
from treefold_workers.storage.web_redirects import SERVER, Arrival, Route, shortcut_to

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

MOST_WITHOUT_RANGES = 16 * MIB
"""A server that ignores Range sends a file from its start for every read."""
_MOST_INDEX_BYTES = 64 * MIB
_HOST = re.compile(r"([a-z0-9_][a-z0-9._-]{0,252}|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?")
_CONTENT_RANGE = re.compile(r"bytes (\d{1,19})-\d+/(\d{1,19})")
_NO_ENCODING = re.compile(r"|identity|aws-chunked|none|binary|[78]bit|utf-?8|(us-)?ascii|iso-8859-\d+")
"""S3 repeats whatever an uploader said, which is often how it sent the file, or a character set."""
_HTML = re.compile(
    rb"(\xef\xbb\xbf)?(<\?xml[^>]*>)?\s*<(!--|(!doctype|html|head|body|meta|title|script|form|div|pre|p|h1|a)\b)",
    re.IGNORECASE,
)
_HTML_SHOWS_WITHIN = 1024
_ABSENT = {404, 410}
_ZARR_FILES = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")
_READ_ONLY = "a web server can only be read. Use a folder or a bucket."


class _Folder(RequestFailed):
    """The server redirects to the same path with a slash."""


class HttpKey(ObjectKey):
    """`key` holds names as they are, and the URL holds them escaped."""

    __slots__ = ()

    scheme = "http://"
    server = SERVER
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

    def _route(self, suffix: str = "") -> Route:
        return Route(f"{self}{suffix}", partial(self._redirected, is_folder=bool(suffix)))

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

    def _is_absent(self, arrival: Arrival) -> bool:
        if arrival.answer.status not in _ABSENT:
            return False
        if unquote(urlsplit(arrival.url).path).rpartition("/")[2] != self.key.rpartition("/")[2]:
            # What is lost may be a login's page, and then the file must not read as fill values.
            raise Withheld(f"it redirects to something on {_host_of(arrival)} that does not exist.")
        return True

    def _check(self, arrival: Arrival) -> None:
        answer = arrival.answer
        if answer.status not in (200, 206):
            header, credentials = logins().authorization(arrival.url)
            failure = refusal(self.server, answer.status, "", credentials)
            if isinstance(failure, Busy):
                failure.asked_to_wait = asked_to_wait(answer)
            if answer.status == 401 and (header or arrival.url.rstrip("/") != str(self)):
                raise RequestFailed(failure.reason, 401)  # A login has failed, whatever the file.
            raise failure
        encodings = answer.headers.get("Content-Encoding", "").lower().split(",")
        if not all(_NO_ENCODING.fullmatch(encoding.strip()) for encoding in encodings):
            raise RequestFailed("it is sent with a Content-Encoding, unasked. Serve it as it is stored.")

    def _head(self) -> Stamp | None:
        """Servers that do not list answer for a folder with a redirect, a refusal or a page of their own."""
        try:
            return self._probe()
        except _Folder:
            return None
        except Withheld:
            if self._holds_zarr():
                return None
            raise

    def _probe(self) -> Stamp | None:
        """Signed URLs and some servers do not allow HEAD. It takes no shortcut, which would hide a change."""
        with self._route().follow({"Range": "bytes=0-0"}) as arrival:
            answer = arrival.answer
            if self._is_absent(arrival):
                return None
            if answer.status != 416:  # An empty file has no first byte.
                self._check(arrival)
                shortcut_to(self).url = arrival.url if answer.status == 206 else str(self)
                if not _is_called_page(answer):
                    return _stamp_of(answer, _size_of(answer))
        download = self._get(0) if answer.status == 416 else self._get_range(0, _HTML_SHOWS_WITHIN, None)
        return download and download.stamp

    def _holds_zarr(self) -> bool:
        for name in _ZARR_FILES:
            with suppress(Withheld, _Folder):
                if self.child(name)._probe() is not None:
                    return True
        return False

    def _get(self, most: int | None) -> Download | None:
        with self._route().follow({}) as arrival:
            answer = arrival.answer
            if self._is_absent(arrival):
                return None
            self._check(arrival)
            is_doubtful = most is not None and _is_called_page(answer)
            content = self._body(answer, max(most or 0, _MOST_INDEX_BYTES) if is_doubtful else most)
            _refuse_page(arrival, content)
            self.check_size(len(content), most)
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
        with self._route().follow_once(headers, shortcut_to(self)) as arrival:
            answer = arrival.answer
            if self._is_absent(arrival) or answer.status in (412, 416):
                return None
            self._check(arrival)
            if answer.status == 206:
                first, size = _range_of(answer)
                if first != start:
                    raise RequestFailed(f"{self.server} sent the bytes from {first:,}, not from {start:,}.")
                content = answer.read(stop - start)
                if start == 0:
                    _refuse_page(arrival, content)
                return Download(_stamp_of(answer, size), content)
            if (answer.length_remaining or 0) > MOST_WITHOUT_RANGES:
                raise _needs_ranges()
            content = _read_without_ranges(answer)
            _refuse_page(arrival, content)
            return Download(_stamp_of(answer, len(content)), content[start:stop])

    def _index(self) -> Listing | None:
        with self._route("/").follow({}) as arrival:
            answer = arrival.answer
            if answer.status in (*_ABSENT, *DENIED, 400, 405):
                return None
            self._check(arrival)
            if not _is_called_page(answer):
                return None
            page = self._body(answer, _MOST_INDEX_BYTES).decode(errors="replace")
            return listing_of(page, arrival.url, answer.headers)

    def _is_dir(self) -> bool:
        try:
            if self._probe() is not None:
                return False
        except _Folder:
            return True
        except Withheld:
            pass
        return self._index() is not None or self._holds_zarr()

    def is_dir(self) -> bool:
        return not self.key or self._request(self._is_dir)

    def list(self) -> builtins.list[Entry]:
        listing = self._request(self._index)
        if listing is None:  # It may not exist, but to say so could drop files from a glob unseen.
            raise CannotList(
                "unreadable_source",
                f"The web server gives no list of {self}. "
                "Check the URL and the credentials in ~/.netrc or NETRC, or name the files one by one.",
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


def _host_of(arrival: Arrival) -> str:
    return urlsplit(arrival.url).hostname or ""


def _is_called_page(answer: BaseHTTPResponse) -> bool:
    """Some servers say so of any file whose ending they do not know."""
    return answer.headers.get("Content-Type", "").lower().startswith("text/html")


def _refuse_page(arrival: Arrival, content: bytes) -> None:
    if _is_called_page(arrival.answer) and _HTML.match(content):
        raise Withheld(
            f"{_host_of(arrival)} sends a web page instead, as for a login, a folder or an absent file. "
            f"Check that the URL is the file's own, and {logins().authorization(arrival.url)[1]}."
        )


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
